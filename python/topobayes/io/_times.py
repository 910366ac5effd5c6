"""Conversion of times to seconds, and checks of their resolution and order."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._formats.table_layout import DATETIME_PATTERN, DURATION_PATTERN, MISSING_NUMBERS
from .._formats.tables import normalize_name
from .._utils.types import Bools, Floats, Ints, PathLike
from .._utils.validation import check_positive
from ..exceptions import Argument, InputError
from ._messages import logger
from ._names import COUNT_UNITS, TICK_RATES, split_unit

MAX_RESOLUTION_SECONDS = 0.01
"""Coarser floating-point times are refused. float32 passes this at 131,072 s."""
MAX_JITTER_SECONDS = 1.0
"""A smaller step back in time is jitter, not a clock fault."""
MAX_RESTART_FRACTION = 0.25
"""Times with a larger fraction of steps back are unsorted: a shuffle gives 0.5."""
MIN_RESTART_OVERLAP = 0.1
"""Ascending runs that share less of the shorter one's duration are a clock correction, not a restart."""
OUTLIER_SPAN_RATIO = 1e4
"""A time this many 10-90% spans from the median, and over a day from it, is impossible."""
MEDIAN_FILTER_SIZE = 21
"""Up to 10 consecutive corrupt timestamps are detected."""

_SECONDS_PER_DAY = 86_400
_SAMPLE_SIZE = 1000


def is_integral(values: NDArray[Any]) -> bool:
    """Return whether every finite value is an integer."""
    return values.dtype.kind in "iub" or not any(
        ((part != np.round(part)) & np.isfinite(part)).any() for part in (values[:_SAMPLE_SIZE], values)
    )


def convert_to_seconds(
    path: PathLike, name: str, ticks: NDArray[Any], tick_rate: float | None, *, allow_integers: bool = False
) -> NDArray[Any]:
    """Divide `ticks` by `tick_rate`, or by the rate of the unit in `name`. float32 seconds stay float32.

    With neither, integers are ambiguous and are refused unless `allow_integers`.
    """
    unit = split_unit(name)[1]
    rate = TICK_RATES.get(unit) if tick_rate is None else check_positive("tick_rate", tick_rate)
    if (
        rate is None
        and np.isfinite(ticks).any()
        and (
            unit in COUNT_UNITS
            or (not allow_integers and normalize_name(name) != "seconds" and is_integral(ticks))
        )
    ):
        raise InputError(
            f"{path}: the times in {name!r} are whole numbers ({np.nanmin(ticks):.0f} to"
            f" {np.nanmax(ticks):.0f}), so they may be samples, frames or milliseconds."
            " Give their number per second, such as ",
            Argument("tick_rate", 30000),
            ", or ",
            Argument("tick_rate", 1),
            " for seconds",
        )
    is_low_precision = ticks.dtype.kind == "f" and ticks.dtype.itemsize < 8
    if is_low_precision and tick_rate != 1:
        largest = np.abs(ticks).max(initial=0, where=np.isfinite(ticks))
        if (resolution := float(np.spacing(largest)) / (rate or 1)) > MAX_RESOLUTION_SECONDS:
            raise InputError(
                f"{path}: the times in {name!r} are {ticks.dtype} and reach {largest:.4g}, so their"
                f" resolution is {resolution:.3g} s. Export them as float64, or accept them with ",
                Argument("tick_rate", 1),
            )
    if rate in (None, 1):
        return ticks if is_low_precision else np.asarray(ticks, np.float64)
    logger.info("Divided the times in %s by %g to get seconds.", Path(path).name, rate)
    return np.divide(ticks, rate, dtype=np.float64)


def parse_clock_times(path: PathLike, cells: Any) -> Floats:
    """Convert a Series of ``hh:mm:ss`` to seconds, or of ISO 8601 to POSIX time."""
    import pandas as pd

    cells = cells.mask(cells.isin(MISSING_NUMBERS))
    text = cells.str.replace(",", ".")
    if cells.dropna().head(1).str.fullmatch(DATETIME_PATTERN).all():
        dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
        seconds = ((dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1)).to_numpy(np.float64)
    else:
        fields = cells.str.extract(f"^{DURATION_PATTERN}$").fillna({0: "0"}).replace(",", ".", regex=True)
        seconds = fields.astype(float).to_numpy() @ [_SECONDS_PER_DAY, 3600, 60, 1]
        known = seconds[np.isfinite(seconds)]
        if ((known[:-1] // 3600 == 23) & (known[1:] < 3600)).any():
            raise InputError(
                f"{path}: column {cells.name!r} passes midnight; expected dates too, in ISO 8601"
            )
    if (is_invalid := np.isnan(seconds) & cells.notna().to_numpy()).any():
        row = int(is_invalid.argmax())
        raise InputError(
            f"{path}: column {cells.name!r} holds {cells.iloc[row]!r} in data row {row + 1}; expected"
            " seconds, hh:mm:ss or ISO 8601 such as 2024-01-31T10:00:00, in the same form in every row"
        )
    return seconds


def find_descents(times: NDArray[Any]) -> Ints:
    """Return each index i at which times[i] <= times[i + 1] is false, as it is for NaN."""
    is_ascending = times[:-1] <= times[1:]
    return np.flatnonzero(np.logical_not(is_ascending, out=is_ascending))


def find_impossible_times(times: NDArray[Any], descents: Ints | None = None) -> Bools | None:
    """Return a mask of the times that are not finite or are extreme outliers, or None if there are none.

    `descents`, from `find_descents`, locate the extremes without a pass over `times`.
    """
    sample = times[:: len(times) // _SAMPLE_SIZE + 1]
    if not len(sample := sample[np.isfinite(sample)].astype(np.float64)):
        return ~np.isfinite(times)
    low, median, high = np.quantile(sample, [0.1, 0.5, 0.9], method="nearest")
    radius = max(OUTLIER_SPAN_RATIO * (high - low), _SECONDS_PER_DAY)
    extremes = times if descents is None else times[np.r_[0, descents, descents + 1, -1]]
    if median - radius <= extremes.min() and extremes.max() <= median + radius:
        return None
    return ~((times >= median - radius) & (times <= median + radius))


def find_misordered_times(times: Floats) -> Bools | None:
    """Return a mask of the isolated timestamps that break the order of a series, or None."""
    steps = np.diff(times)
    if not 0 < np.count_nonzero(steps < -MAX_JITTER_SECONDS) < MAX_RESTART_FRACTION * len(steps):
        return None
    from scipy.ndimage import median_filter

    # A median filter leaves an ordered series unchanged. Detrending lets its ends be mirrored.
    step, half = float(np.median(steps)), MEDIAN_FILTER_SIZE // 2
    detrended = times - step * np.arange(len(times))
    tolerance = max(MAX_JITTER_SECONDS, 2 * half * abs(step))
    is_outlier = np.abs(detrended - median_filter(detrended, MEDIAN_FILTER_SIZE, mode="mirror")) > tolerance
    # Samples beside a real gap deviate too, but are in order with the rest.
    previous = np.maximum.accumulate(np.where(is_outlier, -np.inf, times))
    following = np.minimum.accumulate(np.where(is_outlier, np.inf, times)[::-1])[::-1]
    return is_outlier & ((times < previous) | (times > following))


def find_restart(series: Sequence[NDArray[Any]]) -> tuple[float, float] | None:
    """Return a step back (from, to) if most of `series` consist of ascending runs that overlap in time."""
    restarts = []
    series = [times for times in series if len(times) > 1 / MAX_RESTART_FRACTION]
    for times in series:
        starts = np.flatnonzero(times[1:] < times[:-1] - MAX_JITTER_SECONDS) + 1
        if 0 < len(starts) < MAX_RESTART_FRACTION * len(times):
            runs = np.c_[times[np.r_[0, starts]], times[np.r_[starts - 1, -1]]]
            runs = runs[np.argsort(runs[:, 0])]
            durations = runs[:, 1] - runs[:, 0]
            min_overlaps = MIN_RESTART_OVERLAP * np.minimum(durations[:-1], durations[1:])
            if (runs[:-1, 1] - runs[1:, 0] > np.maximum(min_overlaps, MAX_JITTER_SECONDS)).any():
                restarts.append((float(times[starts[0] - 1]), float(times[starts[0]])))
    return restarts[0] if 2 * len(restarts) > len(series) else None
