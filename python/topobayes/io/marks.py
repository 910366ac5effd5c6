"""Reading unsorted spikes with their marks."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from .._utils.types import Floats, PathLike
from .._utils.validation import check_positive
from ..exceptions import InputError
from ..spikes import MarkedSpikes
from ._messages import format_names, logger, reject_options, warn_dropped
from ._names import Names
from ._nwb import filter_by_type, is_nwb, open_objects
from ._phy import find_phy_directory, load_vector, read_sample_rate
from ._sources import open_source

GROUP_SIZE_UM = 200  # Kilosort's spikes are grouped into squares of this side on the probe
_TIME_NAMES = ("spike_times", "spike_time", "times", "time", "timestamps", "timestamp", "t")
_GROUP_NAMES = tuple(
    f"{prefix}{word}{suffix}"
    for word in ("group", "electrode_group", "tetrode", "tt", "shank")
    for prefix in ("spike_", "")
    for suffix in ("", "s", "_id", "_ids")
)
_MATRIX_NAMES = ("spike_marks", "marks", "features", "amplitudes")
_MARK_COLUMN = re.compile(r"(mark|amp|amplitude|peak|feature|pc|ch|channel)[ _]?\d+", re.IGNORECASE)
_WAVEFORMS_PER_READ = 100_000


def read_marks(path: PathLike, select: Names = None, *, tick_rate: float | None = None) -> MarkedSpikes:
    """Read unsorted spikes from NWB, Kilosort, MATLAB, NumPy, a spreadsheet or text.

    Parameters
    ----------
    path
        In NWB, each FeatureExtraction, or else each SpikeEventSeries, is a group, numbered in the order of
        their names; a waveform's marks are its channels' values at its largest deflection. From a Kilosort 4
        directory the marks are each spike's position and amplitude.
    select
        For tables and arrays, the names of the times, the groups and then the marks, as in
        ``"time,tetrode,a,b,c,d"``. By default the marks are a matrix `marks`, or numbered columns such as
        ``amp1`` or ``ch0``.
    tick_rate
        The file's time units per second, if they are not seconds and the file does not state them.

    Returns
    -------
    MarkedSpikes
    """
    if is_nwb(path):
        reject_options(path, "is an NWB file", select=select, tick_rate=tick_rate)
        return _read_nwb_marks(path)
    if directory := find_phy_directory(path):
        reject_options(path, "is a Kilosort directory", select=select)
        return _read_kilosort_marks(directory, tick_rate)

    source = open_source(path, "Choose the times, the groups and then the marks")
    names = source.resolve_selection(select)
    if not names:
        matrix = source.find_name(_MATRIX_NAMES)
        columns = [matrix] if matrix else [name for name in source.names if _MARK_COLUMN.match(name)]
        found = [source.find_name(_TIME_NAMES), source.find_name(_GROUP_NAMES)]
        names = [name for name in found if name] + columns if all(found) else []
    if len(names) < 3:
        raise source.build_error("does not have spike times, groups and marks under standard names")
    times, groups = source.get_seconds(names[0], tick_rate), source.get_vector(names[1])
    marks = [source.get_matrix(name) for name in names[2:]]
    if {len(groups), *map(len, marks)} != {len(times)}:
        raise source.build_error(f"has different numbers of values in {format_names(names)}")
    logger.info("Took spike times, groups and marks from %s in %s.", format_names(names), Path(path).name)
    is_complete = np.isfinite(times) & np.isfinite(groups)
    warn_dropped(path, (~is_complete).sum(), "spike", "no time or group")
    return MarkedSpikes(times[is_complete], groups[is_complete], np.hstack(marks)[is_complete])


def _read_nwb_marks(path: PathLike) -> MarkedSpikes:
    with open_objects(path) as objects:
        if names := filter_by_type(objects, "FeatureExtraction"):
            groups = [(objects[name].times[:], objects[name].features[:]) for name in names]
        else:
            names = filter_by_type(objects, "SpikeEventSeries")
            groups = [(objects[name].timestamps[:], _read_peaks(objects[name])) for name in names]
    if not groups:
        raise InputError(f"{path} has no FeatureExtraction or SpikeEventSeries, so it holds no marks")
    logger.info("Took groups 0 to %d from %s in %s.", len(names) - 1, format_names(names), Path(path).name)
    widths = [int(np.prod(marks.shape[1:])) for _, marks in groups]
    padded = [
        np.pad(
            marks.reshape(len(marks), width).astype(float),
            ((0, 0), (0, max(widths) - width)),
            constant_values=np.nan,
        )
        for (_, marks), width in zip(groups, widths)
    ]
    group_ids = np.repeat(np.arange(len(groups)), [len(times) for times, _ in groups])
    return MarkedSpikes(np.concatenate([times for times, _ in groups]), group_ids, np.vstack(padded))


def _read_peaks(series: Any) -> Floats:
    """Return each channel's value at the largest deflection of (spikes, [channels,] samples) waveforms."""
    channel_count, peaks = series.data.shape[1] if series.data.ndim == 3 else 1, []
    for first in range(0, len(series.data), _WAVEFORMS_PER_READ):
        waveforms = series.data[first : first + _WAVEFORMS_PER_READ].astype(np.float32)
        waveforms = waveforms.reshape(len(waveforms), channel_count, -1)
        peaks.append(waveforms[np.arange(len(waveforms)), :, np.abs(waveforms).max(1).argmax(1)])
    return np.vstack([np.empty((0, channel_count)), *peaks]) * series.conversion


def _read_kilosort_marks(directory: Path, tick_rate: float | None) -> MarkedSpikes:
    files = [directory / "spike_positions.npy", directory / "amplitudes.npy"]
    if missing := [file.name for file in files if not file.exists()]:
        raise InputError(f"{directory} has no {missing[0]}, which Kilosort 4 writes and the marks need")
    samples, (positions, amplitudes) = load_vector(directory, "spike_times.npy"), map(np.load, files)
    if positions.shape != (len(samples), 2) or amplitudes.size != len(samples):
        raise InputError(
            f"{directory} has {len(samples)} spike times, positions of shape {positions.shape}"
            f" and {amplitudes.size} amplitudes"
        )
    rate = read_sample_rate(directory) if tick_rate is None else check_positive("tick_rate", tick_rate)
    logger.info("Took spike positions and amplitudes from %s.", directory.resolve().name)
    is_located = np.isfinite(positions).all(1)
    warn_dropped(directory, (~is_located).sum(), "spike", "no position")
    group_ids = positions[is_located] // GROUP_SIZE_UM @ [1000, 1]
    return MarkedSpikes(
        samples[is_located] / rate, group_ids, np.column_stack([positions, amplitudes.ravel()])[is_located]
    )
