"""Detection of the constants that trackers write in place of a lost position."""

import numpy as np

from ..._utils.types import Bools, Floats
from ..._utils.warnings import emit_warning
from ...exceptions import Argument, DataWarning
from ..state_space.grid import wrap_differences

DISCONTINUITY_RATIO = 4  # a discontinuous step is this many times faster than ordinary ones
FAST_STEP_QUANTILE = 0.9  # of the speeds of nonzero steps: the reference for ordinary ones
MIN_RUN_COUNT = 3  # a value within the range of the other samples must recur this often
MAX_CANDIDATE_COUNT = 3  # the most frequent suspect values are tested


def find_sentinels(times: Floats, position: Floats, period: list[float | None]) -> Bools:
    """Return a mask of the samples with a value that is mostly both reached and left discontinuously.

    An immobile animal arrives continuously, and a teleported one leaves continuously. Whole rows are tested
    first, and then each axis alone.
    """
    is_lost, axis_count = np.zeros(len(times), bool), position.shape[1]
    for axes in [list(range(axis_count)), *([axis] for axis in range(axis_count) if axis_count > 1)]:
        rows = np.flatnonzero(~is_lost)
        is_lost[rows] = _find_in_axes(times[rows], position[rows][:, axes], [period[a] for a in axes])
    return is_lost


def _find_in_axes(times: Floats, position: Floats, period: list[float | None]) -> Bools:
    is_lost = np.zeros(len(times), bool)
    steps = np.diff(position, axis=0)
    changes = np.flatnonzero(steps.any(1))
    if not len(changes):
        return is_lost
    speeds = np.linalg.norm(wrap_differences(steps[changes], tuple(period)), axis=1) / np.diff(times)[changes]
    # Run i of equal samples is entered by step i − 1 and left by step i.
    starts = np.r_[0, changes + 1]
    values, lengths = position[starts], np.diff(starts, append=len(times))
    is_fast = np.r_[True, speeds > DISCONTINUITY_RATIO * np.median(speeds), True]
    suspects = np.flatnonzero(is_fast[:-1] & is_fast[1:])
    candidates, inverse = np.unique(values[suspects], axis=0, return_inverse=True)
    sample_counts = np.bincount(inverse.ravel(), lengths[suspects])
    for index in np.argsort(-sample_counts)[:MAX_CANDIDATE_COUNT]:
        value = candidates[index]
        is_match = (values == value).all(1)
        entries, exits = speeds[is_match[1:]], speeds[is_match[:-1]]
        ordinary, others = speeds[~is_match[1:] & ~is_match[:-1]], values[~is_match]
        if sample_counts[index] < MIN_RUN_COUNT or len(ordinary) < MIN_RUN_COUNT:
            continue
        limit = DISCONTINUITY_RATIO * np.quantile(ordinary, FAST_STEP_QUANTILE)
        is_discontinuous = all(np.median(each) > limit for each in (entries, exits) if len(each))
        is_outside = ((value < others.min(0)) | (value > others.max(0))).any()
        if is_discontinuous and (is_outside or is_match.sum() >= MIN_RUN_COUNT):
            is_lost |= np.repeat(is_match, lengths)
            emit_warning(
                DataWarning(
                    Argument("position"),
                    f" jumps to and from the constant {', '.join(f'{x:g}' for x in value)} in"
                    f" {lengths[is_match].sum()} samples, which are treated as lost tracking; ",
                    Argument("skip_checks", "sentinels"),
                    " keeps them",
                )
            )
    return is_lost
