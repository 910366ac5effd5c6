"""Neurodata Without Borders files."""

import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._formats.tables import wrap_parse_errors
from .._utils.optional import require_extra
from .._utils.types import Floats, PathLike
from .._utils.warnings import emit_warning
from ..exceptions import Argument, DataWarning, InputError
from ..spikes import FlatSpikes
from ..spikes.data.intervals import complement_intervals, intersect_intervals, merge_intervals, sum_durations
from ._curation import LABEL_COLUMNS, merge_label_columns, select_units
from ._messages import build_listing_error, logger, reject_options
from ._names import NON_POSITION_NAME, Names, expand_column_range, parse_ids, parse_names
from ._pose import DEFAULT_MIN_CONFIDENCE, mask_low_confidence
from ._times import convert_to_seconds, find_impossible_times

_AXIS_SERIES = re.compile(r"(?:pos(?:ition)?[_ ]?)?([xyz])(?:[_ ]?pos(?:ition)?)?", re.I)


def is_nwb(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".nwb"


def read_nwb_units(path: PathLike, select: Names, tick_rate: float | None, labels: Names) -> FlatSpikes:
    """Return the spikes of a units table, with its observation intervals less the file's invalid times."""
    with open_objects(path) as objects:
        name = _select_object(path, objects, "units table", filter_by_type(objects, "Units"), select)
        table = objects[name]
        if "spike_times" not in table.colnames or not len(table.spike_times):
            raise build_listing_error(path, f"has no spike times in {name}", table.colnames)
        ticks = np.asarray(table.spike_times.data[:])
        counts = np.diff(table.spike_times_index.data[:].astype(np.int64), prepend=0)
        row_ids, unit_names = np.asarray(table.id.data[:]), _read_unit_names(table)
        label_columns = {
            column: list(map(",".join, rows))
            for column in LABEL_COLUMNS
            if (rows := _read_text_column(table, column))
        }
        observed = table["obs_intervals"][:] if "obs_intervals" in table.colnames else [[]] * len(counts)
        invalid = _read_bounds(objects["invalid_times"]) if "invalid_times" in objects else np.empty((0, 2))
    ids = _choose_unit_ids(path, unit_names, row_ids)
    units = np.repeat(ids, counts)
    logger.info("Took spikes from %s in %s.", name, Path(path).name)
    unit_labels = merge_label_columns(label_columns, len(ids))
    is_selected = select_units(path, unit_labels, labels)
    if not is_selected.all():
        is_spike_selected = np.repeat(is_selected, counts)
        ticks, units = ticks[is_spike_selected], units[is_spike_selected]
    times = convert_to_seconds(path, name, ticks, tick_rate, allow_integers=True)
    valid = {
        unit: _merge_finite_intervals(intervals) / (tick_rate or 1)
        for unit, intervals, keep in zip(ids.tolist(), observed, is_selected)
        if keep and len(intervals)
    }
    if len(invalid := _merge_finite_intervals(invalid) / (tick_rate or 1)) and len(times):
        logger.warning("Left out %.4g s that the file lists as invalid times.", sum_durations(invalid))
        # Invalid times say nothing about the time before the first spike or after the last.
        possible = times if (is_impossible := find_impossible_times(times)) is None else times[~is_impossible]
        span = np.array([[possible.min(), np.nextafter(possible.max(), np.inf)]], np.float64)
        valid = {
            unit: intersect_intervals(valid.get(unit, span), complement_intervals(invalid))
            for unit in ids[is_selected].tolist()
        }
    return FlatSpikes(times, units, valid or None)


def read_nwb_series(
    path: PathLike, select: Names, tick_rate: float | None, min_confidence: float | None
) -> tuple[NDArray[Any], Floats, str]:
    """Return the times (n,), the converted values (n, D) and the unit of the selected series."""
    with open_objects(path) as objects:
        names = parse_names(select) or _find_position_series(path, objects)
        selections = [one.partition(":")[::2] for name in names for one in expand_column_range(name)]
        parts = [
            _read_series_columns(path, objects, name, [c for n, c in selections if n == name], min_confidence)
            for name in dict(selections)
        ]
    ticks, _, unit = parts[0]
    if not all(np.array_equal(ticks, other, equal_nan=True) and unit == its for other, _, its in parts[1:]):
        raise InputError(
            f"{path}: {' and '.join(names)} have different timestamps or units; expected the same"
        )
    logger.info("Took position from %s in %s.", " and ".join(names), Path(path).name)
    values = parts[0][1] if len(parts) == 1 else np.hstack([values for _, values, _ in parts])
    return convert_to_seconds(path, names[0], ticks, tick_rate, allow_integers=True), values, unit


def read_nwb_intervals(
    path: PathLike, select: Names, tick_rate: float | None
) -> tuple[Floats, list[list[str]]]:
    """Return the (n, 2) starts and stops of a table of intervals, and each row's text cells."""
    with open_objects(path) as objects:
        names = [n for n in filter_by_type(objects, "TimeIntervals") if select or n != "invalid_times"]
        name = _select_object(path, objects, "table of intervals", names, select)
        table = objects[name]
        bounds = _read_bounds(table)
        columns = [rows for column in table.colnames if (rows := _read_text_column(table, column))]
    logger.info("Took epochs from %s in %s.", name, Path(path).name)
    row_labels = [[label for rows in columns for label in rows[row]] for row in range(len(bounds))]
    return convert_to_seconds(path, name, bounds, tick_rate, allow_integers=True), row_labels


def _read_unit_names(table: Any) -> list[str]:
    """Return the column in which NeuroConv stores the sorter's ids, if the table has it."""
    return list(map(_decode_text, table["unit_name"][:])) if "unit_name" in table.colnames else []


def _choose_unit_ids(path: PathLike, unit_names: list[str], row_ids: NDArray[Any]) -> NDArray[Any]:
    """Return the first that is distinct of `unit_names`, `row_ids` and the row indices."""
    if all(unit_names) and len(np.unique(ids := parse_ids(unit_names))) == len(row_ids):
        logger.info("Took unit ids from unit_name.")
        return ids
    if len(np.unique(row_ids)) == len(row_ids):
        return row_ids
    emit_warning(DataWarning(f"{path} gives several units the same id, so they are numbered by row, from 0"))
    return np.arange(len(row_ids))


def _find_position_series(path: PathLike, objects: dict[str, Any]) -> list[str]:
    """Return the one series that is position, or the series x, y and any z of one container."""
    names = [
        name
        for name in filter_by_type(objects, "TimeSeries")
        if not NON_POSITION_NAME.search(f"{name} {type(objects[name].parent).__name__}")
    ]
    axes = {name: match[1].lower() for name in names if (match := _AXIS_SERIES.fullmatch(objects[name].name))}
    spatial_names = [name for name in names if _has_type(objects[name], "SpatialSeries")]
    position_names = [name for name in spatial_names if _has_type(objects[name].parent, "Position")]
    if "".join(sorted(axes.values())) in ("xy", "xyz") and set(position_names) <= set(axes):
        return sorted(axes, key=axes.__getitem__)
    return [_select_object(path, objects, "position (SpatialSeries)", position_names or spatial_names, None)]


def _read_series_columns(
    path: PathLike, objects: dict[str, Any], select: str, columns: list[str], min_confidence: float | None
) -> tuple[NDArray[Any], Floats, str]:
    """Read `columns`, numbered from 1, of a series, or of a Position's consecutive series end to end."""
    series_names = filter_by_type(objects, "TimeSeries")
    is_series = any(f"/{name}".endswith(f"/{select}") for name in series_names)
    candidates = series_names if is_series else [*series_names, *filter_by_type(objects, "Position")]
    name = _select_object(path, objects, "series", candidates, select)
    segments = [objects[n] for n in series_names if name in (n, n.rpartition("/")[0])]
    parts = [_read_series(path, name, series, columns, min_confidence) for series in segments]
    parts = sorted((part for part in parts if len(part[0])), key=lambda part: part[0][0])
    if not parts:
        raise InputError(f"{path}: {name} has no samples")
    if any(a[0][-1] > b[0][0] or a[2] != b[2] for a, b in pairwise(parts)):
        example = Argument("select", f"{name}/{segments[0].name}")
        raise InputError(
            f"{path}: the series in {name} overlap or differ in unit. Choose one, as in ", example
        )
    if len(parts) == 1:
        return parts[0]
    return (
        np.concatenate([part[0] for part in parts]),
        np.concatenate([part[1] for part in parts]),
        parts[0][2],
    )


def _read_series(
    path: PathLike, name: str, series: Any, columns: list[str], min_confidence: float | None
) -> tuple[NDArray[Any], Floats, str]:
    shape = series.data.shape
    width = int(np.prod(shape[1:]))
    numbers = (
        list(range(1, width + 1)) if columns == [""] else [int(c) if c.isdecimal() else 0 for c in columns]
    )
    if len(shape) > 2 or len(numbers) > 3 or not all(0 < number <= width for number in numbers):
        raise InputError(
            f"{path}: {name} has shape {shape} and the description {series.description[:100]!r}."
            " Choose up to three of its columns, as in ",
            Argument("select", f"{name}:1-{min(width, 2)}"),
        )
    if series.timestamps is None:
        ticks = np.arange(shape[0]) / float(series.rate) + float(series.starting_time)
    elif len(ticks := np.asarray(series.timestamps[:])) != shape[0]:
        raise InputError(f"{path} has {len(ticks)} timestamps for the {shape[0]} samples of {name}")
    values = np.empty((shape[0], len(numbers)))
    for index, number in enumerate(numbers):
        values[:, index] = series.data[:, number - 1] if len(shape) == 2 else series.data[:]
    values *= series.conversion
    values += series.offset
    if (confidence := getattr(series, "confidence", None)) is None:  # a field of ndx-pose's series
        reject_options(path, f"has no confidence in {name}", min_confidence=min_confidence or None)
    else:
        threshold = DEFAULT_MIN_CONFIDENCE["confidence"] if min_confidence is None else min_confidence
        mask_low_confidence(values, confidence[:], threshold)
    return ticks, values, series.unit


def _read_bounds(table: Any) -> NDArray[Any]:
    return np.column_stack([table["start_time"][:], table["stop_time"][:]])


def _merge_finite_intervals(intervals: Any) -> Floats:
    intervals = np.asarray(intervals, np.float64).reshape(-1, 2)
    return merge_intervals(
        intervals[np.isfinite(intervals).all(axis=1) & (intervals[:, 0] < intervals[:, 1])]
    )


def _read_text_column(table: Any, name: str) -> list[list[str]]:
    """Return each row's strings in the column `name`, or [] if it is absent or does not hold text."""
    if name not in table.colnames:
        return []
    data = getattr(table[name], "target", table[name]).data  # a ragged column is an index into its target
    if (
        not len(data)
        or not isinstance(data[0], str | bytes | np.ndarray)
        or np.asarray(data[0]).dtype.kind in "biuf"
    ):
        return []
    return [list(map(_decode_text, np.ravel(cell))) for cell in table[name][:]]


def _decode_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


@contextmanager
def open_objects(path: PathLike) -> Iterator[dict[str, Any]]:
    """Open the file and yield its objects by path."""
    with require_extra("io"):
        import pynwb

    with wrap_parse_errors(path, "an NWB file"), ExitStack() as stack:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of schema versions and metadata, which the readers do not use
            file = stack.enter_context(pynwb.NWBHDF5IO(str(path), "r")).read()
        yield {_get_object_path(item): item for item in file.objects.values() if item is not file}


def _get_object_path(item: Any) -> str:
    return item.name if item.parent.parent is None else f"{_get_object_path(item.parent)}/{item.name}"


def _has_type(item: Any, type_name: str) -> bool:
    return any(cls.__name__ == type_name for cls in type(item).__mro__)


def filter_by_type(objects: dict[str, Any], type_name: str) -> list[str]:
    return [name for name in sorted(objects) if _has_type(objects[name], type_name)]


def _select_object(
    path: PathLike, objects: dict[str, Any], description: str, candidates: list[str], select: Names
) -> str:
    """Return the only one of `candidates`, or the one whose path is or ends with `select`."""
    suffix = ",".join(parse_names(select))
    matches = [name for name in candidates if not suffix or f"/{name}".endswith(f"/{suffix}")]
    if suffix in matches or len(matches) == 1:
        return suffix if suffix in matches else matches[0]
    sizes = {
        name: " × ".join(map(str, np.shape(objects[name].data)))
        if "Series" in kind
        else f"{len(objects[name])} rows"
        for kind in ("SpatialSeries", "Units", "TimeIntervals", "TimeSeries")
        for name in filter_by_type(objects, kind)
    }
    items = [f"{name}: {type(objects[name]).__name__} of {size}" for name, size in sizes.items()]
    problem = f"has more than one {description}" if matches else f"has no {description}"
    if suffix:
        problem += f" called {suffix!r}"
    examples = (
        matches or candidates or (filter_by_type(objects, "TimeSeries") if "Series" in description else [])
    )
    if not examples:
        raise build_listing_error(path, problem, items, "Give a file that has one.")
    raise build_listing_error(
        path, problem, items, "Choose one, as in ", Argument("select", examples[0]), "."
    )
