"""The significance level and tail probabilities that the data checks share."""

import math

import numpy as np

from ..._utils.types import Floats

FALSE_ALARM_RATE = 1e-3  # of each check in one call, under its null hypothesis


def compute_normal_tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


def compute_centered_ranks(values: Floats) -> Floats:
    """Return ranks with a mean of 0; ties share their mean rank."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, side="right") - len(values)) / 2


def compute_signed_rank_tail(values: Floats) -> float:
    """Return the p-value of Wilcoxon's signed-rank test against a positive median, as a t test on ranks."""
    return compute_t_tail(np.sign(values) * (compute_centered_ranks(np.abs(values)) + (len(values) + 1) / 2))


def compute_t_tail(values: Floats) -> float:
    """Return the p-value of Student's t test against a positive mean, by Wallace's (1959) approximation."""
    if (degrees := len(values) - 1) < 1 or not (variance := values.var(ddof=1)):
        return 1.0
    t = values.mean() / math.sqrt(variance / len(values))
    z = (8 * degrees + 1) / (8 * degrees + 3) * math.sqrt(degrees * math.log1p(t * t / degrees))
    return compute_normal_tail(math.copysign(z, t))


def compute_silence_surprisal(expected_counts: Floats, shape: float) -> Floats:
    """Return −log P(no spike) for Poisson counts whose gain has a gamma distribution of this `shape`."""
    return shape * np.log1p(expected_counts / shape)
