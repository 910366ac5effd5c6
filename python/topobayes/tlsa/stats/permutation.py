"""Tests of one regressor across independent units, corrected by the maximum statistic under permutation.

With the nuisance removed from a regressor u and from data x, and both of unit length, t is an increasing
function of the correlation u·x. A whole null distribution is therefore one matrix product.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._utils.types import Floats
from ...exceptions import InputError
from ..data.runs import compute_column_space, is_in_span

# With fewer units, sign flips and permutations are too few to reach p = 0.05.
_MIN_UNITS_FOR_FLIPS, _MIN_UNITS_FOR_PERMUTATIONS = 6, 8
_TIE_TOLERANCE = 1e-6
_PRODUCTS_PER_BLOCK = 1 << 18


@dataclass(frozen=True)
class Regression:
    """A `regressor` (n,) to test, orthogonal to the orthonormal `nuisance` (n, q)."""

    regressor: Floats
    nuisance: Floats

    @classmethod
    def from_design(cls, design: Floats, contrast: Floats) -> "Regression":
        """Split `design` (n, C) into the regressor of an estimable `contrast` and the nuisance."""
        span = compute_column_space(design)
        # In the orthonormal span, the estimate of the contrast is a·(spanᵀy).
        a = np.linalg.lstsq(design.T @ span, contrast, rcond=None)[0]
        return cls(span @ a / (a @ a), span @ np.linalg.svd(a[None])[2][1:].T)

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.regressor) - 1 - self.nuisance.shape[1]

    def check_degrees_of_freedom(self, unit: str) -> None:
        if self.degrees_of_freedom < 1:
            raise InputError(f"{len(self.regressor)} {unit}s are too few: the test has no degree of freedom")

    def compute_slope(self, data: Floats) -> Floats:
        """Return the estimate of the contrast in each column of `data` (n, m)."""
        return self.regressor @ data / (self.regressor @ self.regressor)

    def compute_t(self, data: Floats) -> Floats:
        """Return Student's t of each column of `data`."""
        r = self.regressor @ self.compute_directions(data) / np.linalg.norm(self.regressor)
        return r * np.sqrt(self.degrees_of_freedom / np.maximum(1 - r**2, np.finfo(float).eps))

    def remove_nuisance(self, data: NDArray[Any]) -> Floats:
        """Return the residuals of the columns of `data` on the nuisance."""
        return data - self.nuisance @ (self.nuisance.T @ data)

    def compute_directions(self, data: NDArray[Any]) -> Floats:
        """Return the residuals normalized to length 1, or 0 where they are rounding error."""
        residuals = self.remove_nuisance(data)
        lengths = np.linalg.norm(residuals, axis=0)
        return residuals / np.where(lengths > 1e-10 * np.linalg.norm(data, axis=0), lengths, np.inf)

    def sample_null(self, count: int, rng: "np.random.Generator") -> Floats:
        """Return the regressor's direction, then others that are exchangeable with it: (n, at most count)."""
        n = len(self.regressor)
        has_intercept = is_in_span(np.ones(n), self.nuisance)
        if n < (_MIN_UNITS_FOR_PERMUTATIONS if has_intercept else _MIN_UNITS_FOR_FLIPS):
            draws = rng.normal(size=(count, n))  # rotations, exact for Gaussian units
        elif has_intercept:
            draws = rng.permuted(np.tile(self.regressor, (count, 1)), axis=1)
        elif 2 ** (n - 1) <= count:
            draws = self.regressor * (1 - 2 * (np.arange(2 ** (n - 1))[:, None] >> np.arange(n) & 1))
        else:
            draws = self.regressor * rng.choice([-1, 1], (count, n))
        draws[0] = self.regressor
        return self.compute_directions(draws.T)


def compute_step_down_p(null: Floats, directions: Floats) -> Floats:
    """Return Westfall and Young's corrected two-sided p for each column of `directions`."""
    statistics = np.abs(null.T @ directions)
    order = np.argsort(statistics[0])
    running_max = np.maximum.accumulate(statistics[:, order], axis=1)
    p = np.empty(len(order))
    p[order] = np.maximum.accumulate(
        (running_max >= statistics[0, order] - _TIE_TOLERANCE).mean(axis=0)[::-1]
    )[::-1]
    return p


def compute_directed_p(null: Floats, directions: Floats) -> Floats:
    """Return the uncorrected two-sided p of each column of `directions`, or 1 for a negative correlation."""
    statistics = null.T @ directions
    return (np.abs(statistics) >= statistics[0] - _TIE_TOLERANCE).mean(axis=0)


def compute_max_statistics(null: Floats, directions: Floats) -> Floats:
    """Return the maximum |correlation| with any column of `directions`, for each column of `null`."""
    draws, rows = np.ascontiguousarray(null, np.float32), np.ascontiguousarray(directions.T, np.float32)
    maxima, step = np.zeros(null.shape[1]), max(1, _PRODUCTS_PER_BLOCK // null.shape[1])
    for start in range(0, len(rows), step):
        products = rows[start : start + step] @ draws
        np.maximum(maxima, np.abs(products, out=products).max(axis=0), out=maxima)
    return maxima


def compute_tail_p(maxima: Floats, statistics: Floats) -> Floats:
    """Return the fraction of the null `maxima` that reach each of `statistics`."""
    return np.maximum((maxima[:, None] >= statistics - _TIE_TOLERANCE).mean(axis=0), 1 / len(maxima))
