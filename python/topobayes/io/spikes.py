"""Reading spikes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.types import Ints, PathLike
from ..exceptions import Argument, InputError, ParameterError
from ..spikes import FlatSpikes
from ._curation import LABEL_COLUMNS, merge_label_columns, select_units
from ._messages import format_names, logger, reject_options, warn_dropped
from ._names import TIME_NAMES, Names
from ._nwb import is_nwb, read_nwb_units
from ._phy import find_phy_directory, read_phy_spikes
from ._sources import ArraySource, DataSource, open_source
from ._times import find_descents, find_impossible_times, find_restart, is_integral

PROBE_ID_STRIDE = 1_000_000
"""Unit u of the k-th of several paths gets the id k * PROBE_ID_STRIDE + u."""

_RESTART_SAMPLE_COUNT = 9
_SPIKE_NAMES = ("spike_times", "spike_time", "spk_times", "spike_timestamps", "spike_trains", "st", "spikes")
_UNIT_NAMES = (
    *(
        f"{prefix}{word}{suffix}"
        for word in ("unit", "cluster", "neuron", "cell")
        for prefix in ("spike_", "")
        for suffix in ("", "s", "_id", "_ids", "_name", "_number", "_index")
    ),
    *("clu", "spike_ids", "id", "ids"),
)
_GROUP_NAMES = tuple(
    f"{word}{suffix}"
    for word in ("tetrode", "tt", "shank", "probe", "electrode", "channel")
    for suffix in ("", "_id")
)


def read_spikes(
    path: PathLike | Sequence[PathLike],
    select: Names = None,
    *,
    tick_rate: float | None = None,
    labels: Names = None,
    allow_restart: bool = False,
) -> FlatSpikes:
    """Read spike times and their units from NWB, Phy or Kilosort, MATLAB, NumPy, a spreadsheet or text.

    Parameters
    ----------
    path
        The file or directory, or one for each probe on a common clock. Unit 7 of the second of several
        paths gets the id 2000007 or, if any id is not an integer from 0 to 999999, ``"2-7"``.
    select
        What to read, where the file leaves a choice: the names of the times and the units, as in
        ``"time,cluster"``; one cell array with a vector of times for each unit; or a table of an NWB file.
        Several names after the times form one id, as in ``"time,tetrode,cluster"``.
    tick_rate
        The file's time units per second, if they are not seconds and the file does not state them.
    labels
        The curation labels to keep, as in ``"good,mua"``. By default all but noise, reject and artifact.
    allow_restart
        Accept units whose times step back and overlap earlier ones, as sorted pieces on one clock do.

    Returns
    -------
    FlatSpikes
        Times in seconds and unit ids, in the file's order, with any intervals that the file gives as valid.

    Raises
    ------
    InputError
        If the file is damaged or ambiguous, or its clock restarts.

    Warns
    -----
    DataWarning
        If spikes are dropped because their time or unit is missing or impossible.

    Examples
    --------
    >>> spikes = read_spikes(["imec0/kilosort", "imec1/kilosort"], labels="good")  # doctest: +SKIP
    """
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    if len({(find_phy_directory(one) or Path(one)).resolve() for one in paths}) < max(len(paths), 1):
        raise ParameterError("path", list(map(str, paths)), "one or more distinct paths")
    probes = []
    for probe_path in paths:
        spikes = _read_probe(probe_path, select, tick_rate, labels)
        probes.append(_check_spike_times(probe_path, spikes, allow_restart))
    return probes[0] if len(probes) == 1 else _merge_probes(paths, probes)


def _read_probe(path: PathLike, select: Names, tick_rate: float | None, labels: Names) -> FlatSpikes:
    if is_nwb(path):
        return read_nwb_units(path, select, tick_rate, labels)
    if directory := find_phy_directory(path):
        reject_options(path, "is a Phy directory", select=select)
        return read_phy_spikes(directory, tick_rate, labels)

    source = open_source(path, "Choose the spike times and then their units")
    names = source.resolve_selection(select) or _find_spike_names(source)
    if len(names) == 1 and len(columns := source.list_columns(names[0])) == 2:
        names = _order_unnamed_columns(source, columns)
    if len(names) == 1 and len(source.get_parts(names[0])) == 1:
        raise source.build_error(f"does not say which unit fired each spike of {names[0]!r}")
    times = source.get_seconds(names[0], tick_rate)
    logger.info("Took spike times and their units from %s in %s.", format_names(names), Path(path).name)
    label_names = {
        column: name
        for column in LABEL_COLUMNS
        if (name := source.find_name([column], len(times))) and name not in names and source.is_text(name)
    }
    if len(names) == 2 and not (label_names or labels or any(map(source.is_text, names))):
        units = source.get_vector(names[1])
        if units.dtype.kind == "i" and len(units) == len(times) and len(source.get_parts(names[0])) == 1:
            return FlatSpikes(
                times, units, _read_time_support(source, times)
            )  # complete ids need no encoding

    codes, ids = _encode_units(source, names)
    keep = codes >= 0
    warn_dropped(path, (~keep).sum(), "spike", "no unit")
    label_columns = {}
    for column, name in label_names.items():
        label_codes, label_values = source.encode_ids(name)
        unit_codes = np.full(len(ids), -1)
        unit_codes[codes[keep]] = label_codes[keep]
        if (unit_codes[codes] == label_codes)[keep].all():  # a label that varies within a unit is no curation
            label_columns[column] = np.append(label_values, "")[unit_codes].tolist()
    if label_columns:
        keep &= select_units(path, merge_label_columns(label_columns, len(ids)), labels)[codes]
    else:
        reject_options(path, "has no curation labels", labels=labels)
    return FlatSpikes(times[keep], ids[codes[keep]], _read_time_support(source, times))


def _read_time_support(source: DataSource, times: NDArray[Any]) -> dict[Any, Any] | None:
    """Return a pynapple TsGroup's support for each unit, unless it is the default: first to last spike."""
    if not isinstance(source, ArraySource) or not {"time_support", "keys"} <= set(source.names):
        return None
    support = source.get_matrix("time_support").reshape(-1, 2)
    if np.allclose(support, [times.min(), times.max()], rtol=0, atol=1e-6):
        return None
    return dict.fromkeys(source.get_vector("keys").tolist(), support)


def _find_spike_names(source: DataSource) -> list[str]:
    if len(columns := source.list_unnamed_columns()) == 2:
        return _order_unnamed_columns(source, columns)
    times = source.find_name((*_SPIKE_NAMES, *TIME_NAMES))
    if times is None:
        cell_arrays = [n for n in source.names if not source.is_text(n) and len(source.get_parts(n)) > 1]
        if len(cell_arrays) != 1:
            raise source.build_error("has nothing with a standard name for spike times")
        times = cell_arrays[0]
    if isinstance(source, ArraySource) and (len(source.get_parts(times)) > 1 or source.list_columns(times)):
        return [times]
    units = source.find_name(_UNIT_NAMES, source.count_rows(times))
    if units is None:
        raise source.build_error(f"has times in {times!r}, but no units of that length with a standard name")
    group = source.find_name(_GROUP_NAMES, source.count_rows(times))
    if group and len(_encode_units(source, [times, group, units])[1]) > len(source.encode_ids(units)[1]):
        raise InputError(
            f"{source.path} has the same {units!r} on more than one {group!r}. If each {group} numbers its"
            " own units, use ",
            Argument("select", f"{times},{group},{units}"),
            "; if not, ",
            Argument("select", f"{times},{units}"),
        )
    return [times, units]


def _order_unnamed_columns(source: DataSource, columns: list[str]) -> list[str]:
    """Return two columns as times, units. Units are text or integers, with fewer distinct values."""
    candidates = [
        name
        for name in columns
        if not source.is_clock_time(name) and (source.is_text(name) or is_integral(source.get_vector(name)))
    ]
    if not candidates:
        raise source.build_error("has two columns with no names, and neither looks like unit ids")
    units = candidates[0]
    if len(candidates) == 2:
        units = min(reversed(columns), key=lambda name: len(source.encode_ids(name)[1]))
    return columns[::-1] if units == columns[0] else columns


def _encode_units(source: DataSource, names: list[str]) -> tuple[Ints, NDArray[Any]]:
    """Return each spike's index into the unit ids, or -1 if it has none, and those ids."""
    sizes = [p.size for p in source.get_parts(names[0])] if isinstance(source, ArraySource) else []
    if len(names) == 1:  # numbered from 1, as MATLAB numbers cells
        return np.repeat(np.arange(len(sizes)), sizes), np.arange(1, len(sizes) + 1)
    spike_count = source.count_rows(names[0])
    columns = []
    for name in names[1:]:
        codes, ids = source.encode_ids(name)
        if len(codes) == len(sizes) > 1:  # one id for each cell
            codes = np.repeat(codes, sizes)
        if len(codes) != spike_count or not len(ids):
            raise source.build_error(
                f"has {spike_count} times in {names[0]!r} but {(codes >= 0).sum()} units in {name!r}"
            )
        columns.append((codes, ids))
    codes, ids = columns[0]
    for next_codes, next_ids in columns[1:]:
        is_complete = (codes >= 0) & (next_codes >= 0)
        pairs, inverse = np.unique((codes * len(next_ids) + next_codes)[is_complete], return_inverse=True)
        ids = np.array([f"{ids[k // len(next_ids)]}-{next_ids[k % len(next_ids)]}" for k in pairs])
        codes = np.full(spike_count, -1)
        codes[is_complete] = inverse
    return codes, ids


def _check_spike_times(path: PathLike, spikes: FlatSpikes, allow_restart: bool) -> FlatSpikes:
    """Return `spikes` without impossible times. Raise an error if none is left, or the clock restarts."""
    descents = find_descents(spikes.times)
    if (is_impossible := find_impossible_times(spikes.times, descents)) is not None:
        if is_impossible.all():
            raise InputError(f"{path} has no spike with a time and a unit that is not noise")
        warn_dropped(path, is_impossible.sum(), "spike", "a missing or impossible time")
        spikes = FlatSpikes(spikes.times[~is_impossible], spikes.units[~is_impossible], spikes.valid)
        descents = find_descents(spikes.times)
    if len(descents) and not allow_restart:
        _check_no_restart(path, spikes.times, spikes.units, descents)
    return spikes


def _check_no_restart(path: PathLike, times: NDArray[Any], units: NDArray[Any], descents: Ints) -> None:
    last_indices = np.flatnonzero(units[:-1] != units[1:])
    if len(last_indices) == len(descents) == len(np.unique(units[np.r_[descents, -1]])) - 1 and (
        np.array_equal(last_indices, descents)
    ):
        return  # one ascending block for each unit
    # Units drawn in proportion to their spike counts stand for the population.
    sample = np.unique(units[np.linspace(0, len(units) - 1, _RESTART_SAMPLE_COUNT).astype(int)])
    if restart := find_restart([times[units == unit] for unit in sample]):
        raise InputError(
            f"{path}: most units' spike times restart, as from {restart[0]:.6g} s to {restart[1]:.6g} s."
            " Shift each session or trial onto one clock or, if the times are only unsorted, use ",
            Argument("allow_restart", True),
        )


def _merge_probes(paths: list[PathLike], probes: list[FlatSpikes]) -> FlatSpikes:
    id_arrays = [np.asarray(ids) for probe in probes for ids in (probe.units, list(probe.valid or [0]))]
    is_numeric = all(
        ids.dtype.kind in "iu" and 0 <= ids.min() <= ids.max() < PROBE_ID_STRIDE for ids in id_arrays
    )

    def prefix_ids(number: int, ids: NDArray[Any]) -> NDArray[Any]:
        if is_numeric:
            return np.add(ids, number * PROBE_ID_STRIDE, dtype=np.int64, casting="unsafe")
        distinct, codes = np.unique(ids, return_inverse=True)
        return np.array([f"{number}-{unit}" for unit in distinct])[codes]

    units = []
    valid: dict[Any, Any] = {}
    for number, (path, probe) in enumerate(zip(paths, probes), 1):
        units.append(prefix_ids(number, probe.units))
        if probe.valid:
            valid.update(zip(prefix_ids(number, np.array(list(probe.valid))).tolist(), probe.valid.values()))
        logger.info("Unit %s of %s is unit %s.", probe.units[0], path, units[-1][0])
    return FlatSpikes(np.concatenate([probe.times for probe in probes]), np.concatenate(units), valid or None)
