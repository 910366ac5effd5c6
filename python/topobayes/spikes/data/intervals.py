"""Sets of half-open time intervals, as (n, 2) arrays of starts and stops."""

import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..._utils.validation import as_float_array
from ...exceptions import Argument, InputError, ParameterError


def as_intervals(name: str, value: object, *, allow_empty: bool = False) -> Floats:
    """Return (n, 2) intervals in their given order, from an array, one pair or a pynapple IntervalSet."""
    if hasattr(value, "start") and hasattr(value, "end"):
        value = np.column_stack([value.start, value.end])
    intervals = as_float_array(name, value)
    if intervals.shape == (2,) or (allow_empty and intervals.size == 0):
        intervals = intervals.reshape(-1, 2)
    if intervals.ndim != 2 or intervals.shape[1] != 2 or not (allow_empty or len(intervals)):
        raise ParameterError(name, intervals.shape, "(n, 2) starts and stops in seconds", attribute="shape")
    backward = np.flatnonzero(intervals[:, 1] < intervals[:, 0])
    if len(backward):
        raise InputError(
            Argument(name), f"[{backward[0]}] is {intervals[backward[0]]}, which stops before it starts"
        )
    return intervals


def merge_intervals(intervals: Floats) -> Floats:
    """Return the union of `intervals` as sorted, disjoint intervals."""
    if not len(intervals):
        return intervals
    starts, stops = np.sort(intervals, axis=0).T
    is_separate = starts[1:] > stops[:-1]
    return np.column_stack([starts[np.r_[True, is_separate]], stops[np.r_[is_separate, True]]])


def intersect_intervals(a: Floats, b: Floats) -> Floats:
    """Return the intersection of two sets of sorted, disjoint intervals."""
    first = np.searchsorted(b[:, 1], a[:, 0], side="right")
    overlaps = np.maximum(np.searchsorted(b[:, 0], a[:, 1]) - first, 0)
    a_indices = np.repeat(np.arange(len(a)), overlaps)
    b_indices = first[a_indices] + compute_group_indices(overlaps)
    overlap = np.column_stack(
        [np.maximum(a[a_indices, 0], b[b_indices, 0]), np.minimum(a[a_indices, 1], b[b_indices, 1])]
    )
    return overlap[overlap[:, 1] > overlap[:, 0]]


def complement_intervals(intervals: Floats) -> Floats:
    """Return the complement of sorted, disjoint intervals."""
    return np.r_[-np.inf, intervals.ravel(), np.inf].reshape(-1, 2)


def contains_times(intervals: Floats, times: Floats) -> Bools:
    """Whether each time lies in one of the sorted, disjoint intervals."""
    return np.searchsorted(intervals.ravel(), times, side="right") % 2 == 1


def sum_durations(intervals: Floats) -> float:
    return float(np.diff(intervals).sum())


def compute_cumulative_duration(intervals: Floats, times: Floats) -> Floats:
    """Return the total duration of the finite, sorted, disjoint `intervals` before each of `times`."""
    if not len(intervals):
        return np.zeros_like(times)
    return np.interp(times, intervals.ravel(), np.repeat(np.r_[0, np.cumsum(np.diff(intervals))], 2)[1:-1])


def compute_group_indices(sizes: Ints) -> Ints:
    """Return each element's index within its group, for consecutive groups of these `sizes`."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def find_runs(mask: Bools) -> Ints:
    """The (n, 2) first and past-the-last indices of each run of True."""
    return np.flatnonzero(np.diff(np.r_[False, mask, False])).reshape(-1, 2)
