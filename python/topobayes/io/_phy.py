"""Phy and Kilosort directories."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import spikes as core
from .._formats.tables import find_column, parse_numbers, read_table, wrap_parse_errors
from .._utils.types import PathLike
from .._utils.validation import check_positive
from ..exceptions import Argument, InputError
from ..spikes import FlatSpikes
from ._curation import UNLABELLED, select_units
from ._messages import build_listing_error, logger
from ._names import Names, parse_ids
from ._times import is_integral

# In order of precedence: a curator's labels come before Kilosort's.
_LABEL_SOURCES = (
    ("cluster_group.tsv", ("group", "KSLabel")),  # Kilosort writes this file with the second header
    ("cluster_groups.csv", ("group",)),
    ("cluster_info.tsv", ("group",)),
    ("cluster_quality.tsv", ("quality",)),  # SpikeInterface's export of an earlier curation
    ("cluster_info.tsv", ("KSLabel",)),
    ("cluster_KSLabel.tsv", ("KSLabel",)),
)
_SAMPLE_RATE = re.compile(rb"^sample_rate\s*=\s*(?:[\w.]+\()?([\d.eE+_]+)\)?\s*(?:#.*)?$", re.MULTILINE)
_MAX_CLUSTER_ID = 10_000_000


def find_phy_directory(path: PathLike) -> Path | None:
    """Return `path` if it is a directory, or its parent if it is one of Phy's files."""
    path = Path(path)
    if path.name in ("params.py", "spike_times.npy", "spike_clusters.npy") and path.is_file():
        return path.parent
    return path if path.is_dir() else None


def read_phy_spikes(directory: Path, tick_rate: float | None, labels: Names) -> FlatSpikes:
    """Return the spikes of the clusters that `labels` selects."""
    samples = load_vector(directory, "spike_times.npy")
    clusters = load_vector(directory, "spike_clusters.npy", "spike_templates.npy")  # the second, if uncurated
    if len(samples) != len(clusters):
        raise InputError(f"{directory} has {len(samples)} spike times but {len(clusters)} cluster ids")
    rate = read_sample_rate(directory) if tick_rate is None else check_positive("tick_rate", tick_rate)
    logger.info("Took spikes from the Phy directory %s, sampled at %g Hz.", directory.resolve().name, rate)
    if clusters.min() < 0 or (largest := int(clusters.max())) > _MAX_CLUSTER_ID:
        raise InputError(
            f"{directory} has cluster ids from {clusters.min()} to {clusters.max()};"
            f" expected 0 to {_MAX_CLUSTER_ID}"
        )

    cluster_labels = _read_cluster_labels(directory)
    sorter_ids = _read_cluster_column(directory / "cluster_si_unit_ids.tsv", "si_unit_id")
    is_selected = np.full(largest + 2, labels is None and not sorter_ids)
    if is_selected[0]:  # unlabelled clusters are kept, so one spare id stands for them and saves a pass
        cluster_ids = [*(cluster for cluster in cluster_labels if 0 <= cluster <= largest), largest + 1]
    else:
        cluster_ids = np.flatnonzero(np.bincount(clusters)).tolist()
    is_selected[cluster_ids] = select_units(
        directory, [cluster_labels.get(c, "") for c in cluster_ids], labels
    )
    times, units = core.select_spikes(samples, clusters, is_selected, rate)
    if sorter_ids:
        logger.info("Took unit ids from cluster_si_unit_ids.tsv.")
        units = _assign_sorter_ids(cluster_ids, sorter_ids)[np.searchsorted(cluster_ids, units)]
    return FlatSpikes(times, units)


def _read_cluster_labels(directory: Path) -> dict[int, str]:
    """Return the first of `_LABEL_SOURCES` that labels a cluster as anything but unsorted."""
    for name, headers in _LABEL_SOURCES:
        labels = _read_cluster_column(directory / name, *headers)
        if set(labels.values()) - {UNLABELLED}:
            return labels
    return {}


def _assign_sorter_ids(cluster_ids: list[int], sorter_ids: dict[int, str]) -> NDArray[Any]:
    """Return each cluster's SpikeInterface id. A cluster split or merged since the export gets a new id."""
    parsed = dict(zip(sorter_ids, parse_ids(sorter_ids.values()).tolist()))
    counts, largest = Counter(parsed.get(cluster) for cluster in cluster_ids), max(parsed.values())
    unit_ids = []
    for cluster in cluster_ids:
        if cluster in parsed and counts[parsed[cluster]] == 1:
            unit_ids.append(parsed[cluster])
        else:
            unit_ids.append(f"cluster {cluster}" if isinstance(largest, str) else largest + 1 + cluster)
    return np.array(unit_ids)


def load_vector(directory: Path, *names: str) -> NDArray[Any]:
    """Memory-map the first of the files `names` that exists, as signed integers."""
    file = next((directory / name for name in names if (directory / name).exists()), None)
    if file is None:
        entries = sorted(entry.name for entry in directory.iterdir())
        hint = "Give the directory that Kilosort wrote, or a file."
        raise build_listing_error(directory, f"has no {names[0]}", entries, hint)
    with wrap_parse_errors(file, "a NumPy array"):
        values = np.asarray(np.load(file, mmap_mode="r", allow_pickle=False))
    is_vector = 0 < values.size == max(values.shape, default=0)
    if values.dtype.kind not in "iuf" or not is_vector or not is_integral(values):
        raise InputError(f"{file} has shape {values.shape} and dtype {values.dtype}; expected n integers")
    # A view needs no copy, and restores times that underflowed below 0.
    if values.dtype == np.uint64 or (values.dtype == np.uint32 and values.max() < 2**31):
        values = values.view(f"i{values.itemsize}")
    return values.ravel() if values.dtype.kind == "i" else values.ravel().astype(np.int64)


def read_sample_rate(directory: Path) -> float:
    """Return the rate in params.py, which is searched as text and never executed."""
    params = directory / "params.py"
    rates = _SAMPLE_RATE.findall(params.read_bytes().removeprefix(b"\xef\xbb\xbf")) if params.exists() else []
    if not rates:
        raise InputError(
            f"{directory} has no params.py with a line such as 'sample_rate = 30000.0'. Give it, as in ",
            Argument("tick_rate", 30000),
        )
    with wrap_parse_errors(params, "Phy's parameters"):
        return check_positive(f"sample_rate in {params}", float(rates[-1]))


def _read_cluster_column(file: Path, *headers: str) -> dict[int, str]:
    """Return the non-empty cells by cluster id of the first of the columns `headers`, if `file` has one."""
    if not file.exists() or len(file.read_bytes().strip().splitlines()) < 2:  # Phy writes a header at once
        return {}
    table = read_table(file, header=True, as_text=True)
    if (id_column := find_column(table, "cluster_id", "id")) is None:
        raise build_listing_error(file, "has no column cluster_id", table.columns)
    if (column := find_column(table, *headers)) is None:
        return {}
    table = table[table[column].notna() & table[id_column].notna()]
    return dict(zip(parse_numbers(table, id_column).astype(int).tolist(), table[column]))
