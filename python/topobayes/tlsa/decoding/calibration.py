"""Calibrating a decoder's confidence on training images that were held out by run."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._utils.types import Floats, Ints

_BISECTION_STEPS = 20
_MIN_EXPONENT = 0.05
_MAX_BASELINE_VOLUMES = 1000.0
_MIN_CLASS_FRACTION = 0.9  # of the design's rows, nearest to an indicator row, for a design of categories


class HeldOutSummaries(NamedTuple):
    """log p(y | x) = x · summary − ½ xᵀ precision x for n images, in R whitened covariates."""

    summaries: Floats  # (n, R)
    precisions: Floats  # (folds, R, R)
    folds: Ints  # (n,)
    covariates: Floats  # (n, R)
    candidates: Floats | None  # (C, R): the indicator rows, if the design has categories
    classes: Ints  # (n,)

    def compute_overconfidence(self, summaries: Floats, weights: Floats) -> float:
        """Return a statistic that is 0 if likelihoods with the exponents `weights` (n,) are calibrated.

        For categories it is the mean confidence minus the accuracy. Otherwise it is the mean squared error
        in posterior standard deviations, minus 1.
        """
        if self.candidates is not None:
            energies = np.einsum("cr,frs,cs->fc", self.candidates, self.precisions, self.candidates) / 2
            scores = summaries @ self.candidates.T - energies[self.folds]
            relative = weights[:, None] * (scores - scores.max(axis=1, keepdims=True))
            accuracy = np.mean(scores.argmax(axis=1) == self.classes)
            return float(np.mean(1 / np.exp(relative).sum(axis=1)) - accuracy)
        total = 0.0
        for fold, (gains, modes) in enumerate(zip(*np.linalg.eigh(self.precisions))):
            rows = self.folds == fold
            precision = 1 + weights[rows, None] * gains
            errors = (
                weights[rows, None] * (summaries[rows] @ modes) / precision - self.covariates[rows] @ modes
            )
            total += (precision * np.square(errors)).sum()
        return total / self.covariates.size - 1


def has_categories(design: Floats) -> bool:
    """Return whether the rows of a cleaned design are close to indicators of its columns."""
    is_indicator = ((design > 0.5).sum(axis=1) == 1) & (np.abs(design.max(axis=1) - 1) < 0.5)
    return design.shape[1] > 1 and bool(is_indicator.mean() > _MIN_CLASS_FRACTION)


def calibrate_exponent(held_out: HeldOutSummaries) -> float:
    """Return the largest exponent, up to 1, at which confidence is within a standard error of accuracy.

    Real noise has heavier tails than the Gaussian model, which already calibrates squared errors. The
    margin keeps the sampling noise of the accuracy from tempering a model that is correct.
    """
    if held_out.candidates is None:
        return 1.0
    ones = np.ones(len(held_out.summaries))
    margin = 0.5 / np.sqrt(len(ones))  # the largest binomial standard error
    return _find_root(
        lambda exponent: held_out.compute_overconfidence(held_out.summaries, exponent * ones) - margin,
        _MIN_EXPONENT,
        1,
    )


def calibrate_baseline_volumes(
    held_out: HeldOutSummaries, exponent: float, units: Ints, stride: float
) -> float:
    """Return c such that the exponent n / (n + c) calibrates volume n of a run under a running baseline.

    The summaries are linear in the images, so subtracting their running mean replays each run as it would
    arrive. They are of every `stride`-th volume.
    """
    summaries, counts = held_out.summaries.copy(), np.zeros(len(units))
    for unit in np.unique(units):
        rows = np.flatnonzero(units == unit)
        counts[rows] = np.arange(len(rows)) + 1
        summaries[rows] -= np.cumsum(summaries[rows], axis=0) / counts[rows, None] - summaries[rows].mean(
            axis=0
        )
    counts *= stride

    def compute_underconfidence(volumes: float) -> float:
        return -held_out.compute_overconfidence(summaries, exponent * counts / (counts + volumes))

    return _find_root(compute_underconfidence, 1, _MAX_BASELINE_VOLUMES)


def _find_root(function: Callable[[float], float], lower: float, upper: float) -> float:
    """Return the zero of an increasing `function` within positive bounds, or else the nearer bound."""
    if function(upper) <= 0:
        return upper
    for _ in range(_BISECTION_STEPS):
        middle = (lower * upper) ** 0.5
        lower, upper = (middle, upper) if function(middle) < 0 else (lower, middle)
    return lower
