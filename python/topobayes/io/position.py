"""Reading position."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._formats.tables import normalize_name
from .._utils.types import Bools, Floats, Ints, PathLike
from .._utils.validation import check_positive
from ..exceptions import Argument, InputError
from ._messages import format_names, logger, reject_options, warn_dropped
from ._names import NON_POSITION_NAME, TIME_NAMES, Names, parse_names, split_unit
from ._nwb import is_nwb, read_nwb_series
from ._pose import DEFAULT_MIN_CONFIDENCE, mask_low_confidence
from ._sources import DataSource, open_source
from ._times import find_impossible_times, find_misordered_times, find_restart

MAX_SHARED_TIME_FRACTION = 0.01
"""Tracks that share more of their timestamps are different individuals, not pieces of one track."""
MAX_SIMULTANEOUS_DISTANCE_RATIO = 5
"""Simultaneous samples this many times farther apart than consecutive ones are different points."""
MAX_DESCENT_FRACTION = 0.01
"""An unnamed first column that decreases in more of its steps is not time."""

_SAMPLE_SIZE = 100_000
_FRAME_NAMES = ("frame", "frame_idx", "frame_index", "frame_number")
_TIME_NAMES = (
    "position_times",
    "position_time",
    "pos_times",
    "pos_time",
    "pos_t",
    *TIME_NAMES,
    *_FRAME_NAMES,
)
_MATRIX_NAMES = ("position", "positions", "pos", "xy", "linear_position", "head_direction", "angle")
_IDENTITY_NAMES = ("track", "individual", "animal", "subject", "mouse", "rat", "led", "marker", "instance")
_IDENTITY_KEYS = {"id", *(name + suffix for name in _IDENTITY_NAMES for suffix in ("", "s", "id"))}
_AXIS_PATTERNS = ("{}", "pos_{}", "position_{}", "{}_pos", "{}_position")
_POINT_COORDINATE = re.compile(r"(.+?)[_. ]([xyz])(?:[_ .](?:[cm]?m|px|pixels)|\s*[(\[].*)?", re.I)
_UNIT_SYMBOLS = {"meters": "m", "meter": "m", "metres": "m", "centimeters": "cm", "pixels": "px", "n.a.": ""}
_UNIT_SYMBOLS |= {"radians": "rad", "radian": "rad", "degrees": "deg", "degree": "deg", "unknown": ""}
_PERIODS = {"rad": 2 * math.pi, "deg": 360.0}


@dataclass(frozen=True)
class Position:
    """The result of `read_position`.

    Attributes
    ----------
    times
        Shape (n,), in seconds.
    values
        Shape (n, D), with NaN where tracking was lost.
    unit
        As the file states it, such as "cm"; empty if it does not.
    """

    times: Floats
    values: Floats
    unit: str = ""

    @property
    def period(self) -> float | None:
        """2π or 360 for one variable that spans that range and either has that unit or wraps; else None."""
        if self.values.shape[1] > 1 or len(angles := self.values[np.isfinite(self.values)]) < 2:
            return None
        for unit, period in _PERIODS.items():
            wrap_count = np.count_nonzero(np.abs(np.diff(angles)) > 0.9 * period)
            is_angle = self.unit == unit or (wrap_count > 1 and not self.unit)
            if is_angle and 0.97 < np.ptp(angles) / period < 1.001:
                return period
        return None


def read_position(
    path: PathLike,
    select: Names = None,
    *,
    tick_rate: float | None = None,
    individual: Names = None,
    min_confidence: float | None = None,
) -> Position:
    """Read position, or another variable over time, from NWB, MATLAB, NumPy, a pose estimator or a table.

    Parameters
    ----------
    path
        The file.
    select
        What to read, where the file leaves a choice: the names of the times and then of each coordinate, as
        in ``"time,head_x,head_y"``; a body part, as in ``"nose"``; or NWB series and their columns, as in
        ``"series_0:1-2"``.
    tick_rate
        The file's time units per second, if they are not seconds and the file does not state them.
    individual
        The animal, track or LED to read from a table that has several.
    min_confidence
        Samples with a lower confidence are NaN. By default 0.6 for a column of likelihood or confidence, and
        0.2 for SLEAP's scores. 0 keeps all.

    Returns
    -------
    Position

    Raises
    ------
    InputError
        If the file is damaged or ambiguous, or its clock restarts.

    Warns
    -----
    DataWarning
        If samples are dropped because their time is missing or impossible.

    Examples
    --------
    >>> position = read_position("pose.csv", "nose", tick_rate=30, individual="mouse1")  # doctest: +SKIP
    """
    if min_confidence is not None:
        min_confidence = check_positive("min_confidence", min_confidence, allow_zero=True)
    if is_nwb(path):
        reject_options(path, "is an NWB file", individual=individual)
        times, values, unit = read_nwb_series(path, select, tick_rate, min_confidence)
    else:
        source = open_source(path, "Choose the times and then each coordinate")
        times, values, unit = _read_columns(
            source, select, tick_rate, parse_names(individual), min_confidence
        )
    if values.shape[1] > 3:
        raise InputError(
            f"{path} has {values.shape[1]} coordinates; expected at most 3. Choose columns with ",
            Argument("select"),
            ', as in "t,position:1-2"',
        )
    times = np.asarray(times, np.float64)
    for find_invalid in (find_impossible_times, find_misordered_times):
        if (is_invalid := find_invalid(times)) is not None:
            warn_dropped(path, is_invalid.sum(), "sample", "a missing or impossible time")
            times, values = times[~is_invalid], values[~is_invalid]
    values[np.isinf(values)] = np.nan
    if not np.isfinite(values).all(axis=1).any():
        raise InputError(f"{path} has no sample in which the time and every coordinate are known")
    _check_single_point(path, times, values)
    if restart := find_restart([times]):
        raise InputError(
            f"{path}: the times of position restart, from {restart[0]:.6g} s to {restart[1]:.6g} s."
            " Shift each session onto one clock or, if they are on one, sort the rows by time"
        )
    return Position(times, values, _UNIT_SYMBOLS.get(unit.lower(), unit))


def _check_single_point(path: PathLike, times: Floats, values: Floats) -> None:
    """Raise an error if rows with equal times are different animals or LEDs, and not a coarse clock."""
    is_repeat = times[1:] == times[:-1]
    if np.count_nonzero(is_repeat) <= MAX_SHARED_TIME_FRACTION * len(times):
        return
    repeats, firsts = np.flatnonzero(is_repeat), np.flatnonzero(np.r_[True, ~is_repeat])

    def compute_lower_quartile(rows: Ints, other_rows: Ints) -> float:
        distances = np.abs(values[rows[:_SAMPLE_SIZE]] - values[other_rows[:_SAMPLE_SIZE]]).sum(axis=1)
        distances = distances[distances > 0]
        is_common = len(distances) > MAX_SHARED_TIME_FRACTION * min(len(times), _SAMPLE_SIZE)
        return float(np.quantile(distances, 0.25)) if is_common else math.nan

    # Between consecutive times, the lower quartile is one point's step, even if points swap rows at random.
    distance = compute_lower_quartile(repeats, repeats + 1)
    if distance > MAX_SIMULTANEOUS_DISTANCE_RATIO * compute_lower_quartile(firsts[:-1], firsts[1:]):
        raise InputError(
            f"{path} has {len(repeats)} repeated times whose positions are {distance:.3g} or more apart,"
            " as for several animals or LEDs. Identify them in a column 'track', and choose one with ",
            Argument("individual"),
        )


def _read_columns(
    source: DataSource,
    select: Names,
    tick_rate: float | None,
    individuals: list[str],
    min_confidence: float | None,
) -> tuple[NDArray[Any], Floats, str]:
    points = _group_points(source)
    # DeepLabCut prefixes columns with the individual; other tables have a column of identities.
    for name in list(individuals):
        if own := {
            key[len(name) + 1 :]: axes for key, axes in points.items() if f"{key}_".startswith(f"{name}_")
        }:
            points = own
            individuals.remove(name)
            if other_columns := [
                n for n in parse_names(select)[1:] if not "".join(source.resolve_name(n)).startswith(name)
            ]:
                raise InputError(
                    f"{source.path}: {other_columns[0]!r} is not a column of ", Argument("individual", name)
                )
    time_name, *names = _select_position_names(source, select, points)
    times = source.get_seconds(time_name, tick_rate)
    columns = []
    for name in names:
        matrix = source.get_matrix(name)
        if len(times) not in matrix.shape:
            raise source.build_error(
                f"has {len(times)} times in {time_name!r} but {max(matrix.shape)} values in {name!r}"
            )
        columns.append(matrix if len(matrix) == len(times) else matrix.T)
    values = np.hstack(columns, dtype=np.float64)
    logger.info(
        "Took times and position from %s in %s.", format_names([time_name, *names]), Path(source.path).name
    )

    rows = _select_individual_rows(source, {time_name, *names}, times, values, individuals)
    times, values = times[rows], values[rows]
    confidence_names = _find_confidence_names(source, names)
    if not confidence_names:
        reject_options(source.path, "has no column of confidence", min_confidence=min_confidence or None)
    for name, default in confidence_names.items():
        threshold = default if min_confidence is None else min_confidence
        mask_low_confidence(values, source.get_vector(name)[rows], threshold)
        if np.isnan(values).any(axis=1).all():
            raise InputError(
                f"{source.path} has no position whose {name!r} reaches ",
                Argument("min_confidence", threshold),
            )
    units = {split_unit(name)[1] for name in names}
    if len(units & {"m", "cm", "mm", "px"}) > 1:
        raise InputError(
            f"{source.path}: {format_names(names)} have different units; expected one unit of length"
        )
    return times, values, units.pop() if len(units) == 1 else ""


def _group_points(source: DataSource) -> dict[str, list[str]]:
    """Return the coordinate columns of each named point, such as {"nose": ["nose_x", "nose_y"]}."""
    points: dict[str, dict[str, str]] = {}
    for name in source.names:
        if match := _POINT_COORDINATE.fullmatch(name):
            points.setdefault(match[1], {}).setdefault(match[2].lower(), name)
    return {
        point: [axes[axis] for axis in sorted(axes)]
        for point, axes in points.items()
        if {"x", "y"} <= set(axes)
    }


def _select_position_names(source: DataSource, select: Names, points: dict[str, list[str]]) -> list[str]:
    """Return the name of the times, and then of each coordinate."""
    selection = parse_names(select)
    if len(selection) in (1, 2) and not source.resolve_name(point := selection[-1]):
        points = {key: axes for key, axes in points.items() if f"_{key}".endswith(f"_{point}")}
        if points:
            coordinates = _get_only_point(source, points)
            return (
                source.resolve_selection(selection[:-1]) or _find_time_name(source, coordinates)
            ) + coordinates
    if names := source.resolve_selection(select):
        if len(names) == 1 and not (names := source.list_columns(names[0])):
            raise source.build_error("was asked for one vector, but position needs times and a coordinate")
        return names

    axes = [source.find_name([pattern.format(axis) for pattern in _AXIS_PATTERNS]) for axis in "xyz"]
    coordinates = [name for name in (axes if axes[0] else [source.find_name(_MATRIX_NAMES)]) if name]
    columns = source.list_unnamed_columns()
    if len(columns) in (2, 3):
        steps = np.diff(source.get_seconds(columns[0], 1))
        if np.count_nonzero(steps < 0) > MAX_DESCENT_FRACTION * len(steps):
            raise source.build_error(
                "has no column names, and its first column does not increase as times do"
            )
        return columns
    if not coordinates and not points:
        raise source.build_error("has nothing with a standard name for position, such as x and y")
    coordinates = coordinates or _get_only_point(source, points)
    if NON_POSITION_NAME.search(coordinates[0]):
        raise source.build_error(f"has coordinates in {', '.join(coordinates)}, which may not be position")
    return _find_time_name(source, coordinates) + coordinates


def _get_only_point(source: DataSource, points: dict[str, list[str]]) -> list[str]:
    if len(points) > 1:
        raise InputError(
            f"{source.path} tracks several points: {', '.join(points)}. Choose one, as in ",
            Argument("select", next(iter(points))),
        )
    return next(iter(points.values()))


def _find_time_name(source: DataSource, coordinates: list[str]) -> list[str]:
    if name := source.find_name(_TIME_NAMES, source.count_rows(coordinates[0])):
        return [name]
    raise source.build_error(
        f"has position in {', '.join(coordinates)}, but no times of that length with a standard name"
    )


def _find_confidence_names(source: DataSource, coordinates: list[str]) -> dict[str, float]:
    """Return the confidence column of each point among `coordinates`, with its default threshold."""
    prefixes = {match[1] if (match := _POINT_COORDINATE.fullmatch(name)) else "" for name in coordinates}
    keys = {normalize_name(name): name for name in source.names if name not in coordinates}
    row_count, names = source.count_rows(coordinates[0]), {}
    for prefix in sorted(prefixes):
        # A bare "score" could be anything, such as a behavioural score.
        candidates = [(prefix + word, word) for word in DEFAULT_MIN_CONFIDENCE if prefix]
        candidates += [(word, word) for word in DEFAULT_MIN_CONFIDENCE if word != "score"]
        for candidate, word in candidates:
            if (name := keys.get(normalize_name(candidate))) and source.count_rows(name) == row_count:
                names[name] = DEFAULT_MIN_CONFIDENCE[word]
                break
    return names


def _select_individual_rows(
    source: DataSource, used_names: set[str], times: NDArray[Any], values: Floats, individuals: list[str]
) -> Bools | slice:
    """Return the rows of `individuals`. Raise an error if those still mix several simultaneous tracks."""
    if not individuals and (times[1:] > times[:-1]).all():
        return slice(None)
    import pandas as pd

    identities = {
        name: source.encode_ids(name)
        for name in source.names
        if name not in used_names
        and (source.is_text(name) or normalize_name(name) in _IDENTITY_KEYS)
        and source.count_rows(name) == len(times)
    }
    if not identities and not individuals:
        return slice(None)
    is_selected, unmatched = np.ones(len(times), bool), set(individuals)
    for codes, ids in identities.values():
        if (is_requested := np.isin(ids.astype(str), individuals)).any():
            is_selected &= np.append(is_requested, False)[codes]
            unmatched -= set(ids.astype(str).tolist())
    if unmatched:
        raise source.build_error(f"has no individual called {min(unmatched)!r}")

    samples = pd.DataFrame(np.column_stack([times, values])[is_selected]).dropna().drop_duplicates()
    shared_count = samples[0].duplicated().sum()
    for name, (codes, ids) in identities.items():
        pairs = pd.DataFrame({"time": samples[0], "code": codes[is_selected][samples.index]})
        if shared_count - pairs.duplicated().sum() > MAX_SHARED_TIME_FRACTION * len(samples):
            raise InputError(
                f"{source.path} has positions at the same times for several values of {name!r}:"
                f" {', '.join(map(str, ids[:10]))}. Choose one, as in ",
                Argument("individual", ",".join([*individuals, str(ids[0])])),
            )
    return is_selected
