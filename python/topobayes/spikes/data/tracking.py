"""Tracked position as a function of time."""

import math
import numbers
from collections.abc import Container
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._utils.types import Bools, Floats, Ints
from ..._utils.validation import as_float_array, as_numeric_array
from ...exceptions import Argument, InputError, ParameterError
from ..state_space.grid import AxisIndices, Period, check_axis_types, wrap_differences
from ..state_space.track_graph import TrackGraph
from .intervals import compute_group_indices, contains_times, find_runs
from .sentinels import find_sentinels

MAX_DROPOUT_SECONDS = 0.5  # seconds of lost tracking that are interpolated
SPEED_WINDOW_SECONDS = 0.6  # seconds over which displacement is measured, which averages out tracking jitter
# A jump covers this fraction of the extent in one step, this many times faster than nearby steps.
JUMP_EXTENT_FRACTION, JUMP_SPEED_RATIO = 0.05, 4
JUMP_NEIGHBOR_COUNT = 7  # steps whose median is the nearby speed
MAX_DROPOUT_SAMPLES = (
    2.5  # sample intervals that are interpolated, if that is longer than the limit in seconds
)
EXTENT_QUANTILES, EXTENT_SAMPLE_SIZE = (0.02, 0.98), 10_000
MAX_GLITCH_FRACTION = 0.5  # of the samples; more are the signal itself
MAX_TIMESTAMP_REPEATS = 10  # on average; more mean that the times were rounded
# On a circular axis, a longer step or a smaller range, in periods, means a mix of degrees and radians.
MAX_CIRCULAR_STEP, MIN_CIRCULAR_RANGE = 2, 0.02
# Tracking is decimated towards this many samples, but not to a longer interval in seconds.
MAX_SAMPLE_COUNT, MAX_DECIMATED_INTERVAL = 500_000, 0.02


class Tracking:
    """Sorted position samples without NaN, duplicates or glitches, and the intervals that they cover.

    Position is interpolated linearly, except at jumps and on categorical axes, which use the
    nearest sample. With a `track`, samples are projected onto it, and those far from it are dropped.
    `clock_offset` is subtracted from `times`.
    """

    times: Floats
    position: Floats
    seconds: Floats
    steps: Floats
    tracked_intervals: Floats
    period: tuple[float | None, ...]
    categorical: tuple[int, ...]
    _cumulative_displacement: Floats

    def __init__(
        self,
        times: ArrayLike,
        position: ArrayLike | None = None,
        period: Period = None,
        categorical: AxisIndices = (),
        track: TrackGraph | None = None,
        clock_offset: float = 0.0,
        skipped_checks: Container[str] = (),
    ) -> None:
        if not isinstance(clock_offset, numbers.Real) or not math.isfinite(clock_offset):
            raise ParameterError("clock_offset", clock_offset, "a finite number of seconds")
        self.times, self.position = _clean_samples(times, position)
        self.times -= float(clock_offset)
        self.period, self.categorical = check_axis_types(self.position.shape[1], period, categorical)
        axes = [a for a in range(self.position.shape[1]) if a not in self.categorical]
        if axes and "sentinels" not in skipped_checks:
            is_valid = ~find_sentinels(self.times, self.position[:, axes], [self.period[a] for a in axes])
            self.times, self.position = self.times[is_valid], self.position[is_valid]
        is_valid = ~self._find_glitches()
        self.times, self.position = self.times[is_valid], self.position[is_valid]
        if track:
            is_valid = track.find_points_on_track(self.position)
            self.times, self.position = self.times[is_valid], self.position[is_valid]
        self._check_axis_values()
        self.seconds = np.diff(self.times)
        tracked = self.seconds <= max(
            MAX_DROPOUT_SECONDS, MAX_DROPOUT_SAMPLES * float(np.median(self.seconds))
        )
        self.tracked_intervals = self.times[find_runs(tracked)]
        if track:
            is_continuous = tracked.copy()
            is_continuous[self._find_jumps(np.linalg.norm(np.diff(self.position, axis=0), axis=1))] = False
            self.position = track.project_trajectory(self.position, self.seconds, is_continuous)

        self.steps = self._compute_differences(self.position[:-1], self.position[1:]) * tracked[:, None]
        lengths = np.linalg.norm(self.steps, axis=1)
        self.steps[self._find_jumps(lengths)] = 0
        self._cumulative_displacement = np.vstack(
            [np.zeros_like(self.steps[:1]), np.cumsum(self.steps, axis=0)]
        )
        # Sample-and-hold updates count as displacement, but are not interpolated.
        self.steps[self._is_outlier_step(lengths, self.seconds)] = 0

    def is_tracked(self, times: Floats) -> Bools:
        return contains_times(self.tracked_intervals, times)

    def interpolate_position(self, times: Floats) -> Floats:
        """The (n, D) position at `times`; NaN where there is no tracking."""
        i = np.clip(np.searchsorted(self.times, times, side="right") - 1, 0, len(self.steps) - 1)
        fraction = (times - self.times[i]) / self.seconds[i]
        is_second_half = fraction >= 0.5
        position = self.position[i + is_second_half] + (fraction - is_second_half)[:, None] * self.steps[i]
        position[~self.is_tracked(times)] = np.nan
        return position

    def compute_displacement(self, starts: Floats, stops: Floats) -> Floats:
        """Return the (n, D) net displacement from `starts` to `stops`, excluding jumps and gaps."""
        axes = self._cumulative_displacement.T
        return np.column_stack(
            [np.interp(stops, self.times, x) - np.interp(starts, self.times, x) for x in axes]
        )

    def speed(self, times: Floats) -> Floats:
        """The speed at `times`; NaN where there is no tracking."""
        interval = self.tracked_intervals[np.searchsorted(self.tracked_intervals[1:, 0], times, side="right")]
        starts = np.maximum(times - SPEED_WINDOW_SECONDS / 2, interval[:, 0])
        stops = np.minimum(times + SPEED_WINDOW_SECONDS / 2, interval[:, 1])
        seconds = np.where(self.is_tracked(times), stops - starts, np.nan)
        return np.linalg.norm(self.compute_displacement(starts, stops), axis=1) / seconds

    def compute_segment_edges(self, spacing: Floats, max_segments: int = 64) -> Floats:
        """Return times between which position moves less than half of `spacing`."""
        segment_counts = 2 * np.clip(
            np.ceil(np.abs(self.steps / spacing).max(1)), 1, max_segments // 2
        ).astype(np.int64)
        inner = np.repeat(self.seconds / segment_counts, segment_counts) * compute_group_indices(
            segment_counts
        )
        return np.r_[np.repeat(self.times[:-1], segment_counts) + inner, self.times[-1]]

    def _compute_differences(self, before: Floats, after: Floats) -> Floats:
        differences = wrap_differences(after - before, self.period)
        differences[:, list(self.categorical)] = 0
        return differences

    @cached_property
    def _extent(self) -> float:
        """The diagonal of the box between the `EXTENT_QUANTILES` of position."""
        subsample = np.delete(
            self.position[:: len(self.position) // EXTENT_SAMPLE_SIZE + 1], self.categorical, axis=1
        )
        return float(np.linalg.norm(np.ptp(np.quantile(subsample, EXTENT_QUANTILES, axis=0), axis=0)))

    def _is_outlier_step(self, lengths: Floats, seconds: Floats) -> Bools:
        """Return a mask of the steps that are long and much faster than the median of their neighbours."""
        is_long, speed = lengths > JUMP_EXTENT_FRACTION * self._extent, lengths / seconds
        size = min(JUMP_NEIGHBOR_COUNT, len(speed)) or 1
        nearby = (np.flatnonzero(is_long) - JUMP_NEIGHBOR_COUNT // 2).clip(0, len(speed) - size)[
            :, None
        ] + np.arange(size)
        is_long[is_long.nonzero()] = speed[is_long] > JUMP_SPEED_RATIO * np.median(speed[nearby], axis=1)
        return is_long

    def _find_jumps(self, lengths: Floats) -> Ints:
        """Return the indices of the outliers among the steps of nonzero length."""
        changes = np.flatnonzero(lengths)
        return changes[self._is_outlier_step(lengths[changes], np.diff(self.times[np.r_[0, changes + 1]]))]

    def _find_glitches(self) -> Bools:
        """Return a mask of brief excursions: a jump and, except at either end of the data, a jump back."""
        position, last = self.position, len(self.position) - 1
        jumps = self._find_jumps(
            np.linalg.norm(self._compute_differences(position[:-1], position[1:]), axis=1)
        )
        starts, stops = np.r_[0, jumps + 1], np.r_[jumps, last]
        before, after = (
            np.where(starts > 0, starts - 1, stops + 1).clip(0, last),
            np.where(stops < last, stops + 1, starts - 1),
        )
        gap_distance, jump_distance = (
            np.linalg.norm(self._compute_differences(position[before], position[to]), axis=1)
            for to in (after, starts)
        )
        is_brief = (self.times[stops] - self.times[starts] < MAX_DROPOUT_SECONDS) & (
            gap_distance < jump_distance / 2
        )
        glitches = np.repeat(is_brief & (len(jumps) > 0), stops - starts + 1)
        return glitches & (glitches.mean() < MAX_GLITCH_FRACTION)

    def _check_axis_values(self) -> None:
        for a, (x, length) in enumerate(zip(self.position.T, self.period)):
            if a in self.categorical and (x != np.rint(x)).any():
                raise InputError(
                    Argument("position"),
                    f" axis {a} is ",
                    Argument("categorical"),
                    " but holds fractions; expected integers",
                )
            if length and (
                (np.abs(np.diff(x)) > MAX_CIRCULAR_STEP * length).any()
                or 0 < np.ptp(x) < MIN_CIRCULAR_RANGE * length
            ):
                raise InputError(
                    Argument("position"),
                    f" axis {a} runs from {x.min():g} to {x.max():g}, but its ",
                    Argument("period"),
                    f" is {length:g}. Is one in degrees and the other in radians?",
                )


def _clean_samples(position_times: Any, positions: ArrayLike | None) -> tuple[Floats, Floats]:
    if positions is None:
        if not hasattr(position_times, "t"):
            raise ParameterError(
                "position", None, "an array, unless position_times is a pynapple Tsd or TsdFrame"
            )
        position_times, positions = position_times.t, position_times.values
    times = np.atleast_1d(np.squeeze(as_float_array("position_times", position_times, allow_nan=True)))
    position = as_numeric_array("position", positions)
    if times.ndim != 1:
        raise ParameterError("position_times", times.shape, "(samples,)", attribute="shape")
    if position.ndim not in (1, 2) or len(position) != len(times) or not position.size:
        hint = ". Is it transposed?" if position.shape[-1:] == times.shape and position.ndim == 2 else ""
        raise InputError(
            Argument("position"),
            f" has shape {position.shape} but ",
            Argument("position_times"),
            f" has {len(times)} samples; expected ({len(times)}, dimensions){hint}",
        )
    position = position.reshape(len(times), -1)
    is_finite = ~np.isnan(times) & np.isfinite(position).all(1)
    rows = np.flatnonzero(is_finite)
    times = times[rows]
    if (times[1:] < times[:-1]).any():
        rows = rows[np.argsort(times, kind="stable")]
        times.sort()
    is_first = np.r_[True, times[1:] > times[:-1]][: len(times)]
    if not is_first.all():
        times, rows = times[is_first], rows[is_first]
    if len(times) < 2:
        raise InputError(
            Argument("position"),
            f" has {len(times)} samples that are not NaN or repeats; expected at least 2",
        )
    if MAX_TIMESTAMP_REPEATS * len(times) < is_finite.sum():
        raise InputError(
            Argument("position_times"),
            f" has only {len(times)} distinct values in {is_finite.sum()} samples. Were they"
            " rounded, or stored as float32?",
        )
    stride = math.ceil(len(times) / MAX_SAMPLE_COUNT)
    if stride > 1:
        interval = np.median(times[1::stride] - times[:-1:stride])
        stride = int(np.clip(np.rint(MAX_DECIMATED_INTERVAL / interval), 1, stride))
    return times[::stride].copy(), position[rows[::stride]].astype(float, copy=False)
