"""Posteriors over the covariates of new images."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._core import tlsa as core
from ..._utils.threads import limit_blas_threads
from ..._utils.types import Floats
from ..._utils.validation import as_float_array, as_numeric_array
from ...exceptions import Argument, InputError, ParameterError
from .noise_model import CovariateLikelihood


class CovariatePosterior(NamedTuple):
    """A Gaussian posterior over the covariates of each image."""

    mean: Floats
    """(N, C)"""
    cov: Floats
    """(C, C), the same for every image."""


def check_candidates(candidates: ArrayLike, prior: ArrayLike | None, n_columns: int) -> tuple[Floats, Floats]:
    """Return the candidates (I, C) and their unnormalized log prior (I,)."""
    rows = as_float_array("candidates", candidates)
    rows = rows[:, None] if rows.ndim == 1 and n_columns == 1 else rows
    if rows.ndim != 2 or rows.shape[1] != n_columns or not len(rows):
        raise ParameterError(
            "candidates", rows.shape, f"(candidates, {n_columns}), like a design", attribute="shape"
        )
    weights = np.ones(len(rows)) if prior is None else as_float_array("prior", prior)
    if weights.shape != (len(rows),) or weights.min() < 0 or not weights.any():
        expected = f"{len(rows)} non-negative probabilities with a positive sum, one per candidate"
        raise ParameterError("prior", weights, expected)
    with np.errstate(divide="ignore"):
        return rows, np.log(weights)


def decode_discrete(
    likelihood: CovariateLikelihood, images: Floats, candidates: Floats, log_prior: Floats
) -> Floats:
    """Return the log posterior (N, I) of `images` (N, V) over `candidates` (I, C)."""
    return core.decode_discrete(likelihood.summarize(images), likelihood.precision, candidates, log_prior)


def check_gaussian_prior(mean: ArrayLike, cov: ArrayLike, n_columns: int) -> tuple[Floats, Floats]:
    """Return the prior's mean (C,) and covariance (C, C). Scalars and C variances are expanded."""
    center, spread = as_float_array("prior_mean", mean), as_float_array("prior_cov", cov)
    if center.shape not in ((), (n_columns,)):
        raise ParameterError(
            "prior_mean", center.shape, f"({n_columns},), like a design row", attribute="shape"
        )
    if spread.shape in ((), (n_columns,)):
        spread = spread * np.eye(n_columns)
    if spread.shape != (n_columns, n_columns):
        raise ParameterError("prior_cov", spread.shape, f"({n_columns}, {n_columns})", attribute="shape")
    tolerance = 1e-9 * np.abs(spread).max()
    if np.abs(spread - spread.T).max() > tolerance or np.linalg.eigvalsh(spread)[0] < -tolerance:
        raise ParameterError("prior_cov", spread, "a symmetric, positive semi-definite matrix")
    return np.broadcast_to(center, n_columns), spread


def compute_prior_modes(likelihood: CovariateLikelihood, prior_cov: Floats) -> tuple[Floats, Floats]:
    """Return B (C, C) and d (C,) such that prior_cov = B Bᵀ and Bᵀ P B = diag(d)."""
    spread = np.sqrt(np.diag(prior_cov).clip(0))
    scale = np.where(spread > 0, spread, 1)  # preserves precision across very different units
    variances, axes = np.linalg.eigh(prior_cov / np.outer(scale, scale))
    root = spread[:, None] * axes * np.sqrt(variances.clip(0))
    gains, rotation = np.linalg.eigh(root.T @ likelihood.precision @ root)
    return root @ rotation, gains.clip(0)


def decode_continuous(
    likelihood: CovariateLikelihood, images: Floats, mean: Floats, cov: Floats
) -> CovariatePosterior:
    """Return the posterior of `images` (N, V) under a Gaussian prior with `mean` (C,) and `cov` (C, C)."""
    summaries, modes = likelihood.summarize(images), compute_prior_modes(likelihood, cov)
    return CovariatePosterior(*core.decode_continuous(summaries, likelihood.precision, mean, *modes))


def decode_map(
    likelihood: CovariateLikelihood,
    images: Floats,
    log_prior: Callable[[Floats], float] | None,
    bounds: ArrayLike | None,
    initial: CovariatePosterior,
    fallback: Floats,
) -> Floats:
    """Return each posterior's local maximum (N, C), from `initial` or, where the prior is 0, `fallback`."""
    from scipy.optimize import minimize

    lower, upper = _check_bounds(bounds, len(fallback))
    # The optimiser works in posterior standard deviations, so that covariates' units do not matter.
    scale = np.sqrt(np.diag(initial.cov).clip(0))
    scale = np.where(scale > 1e-9 * np.abs(fallback), scale, 1.0)
    prior = log_prior or (lambda _: 0.0)

    def maximize_posterior(summary: Floats, estimate: Floats) -> Floats:
        starts = (np.clip(point, lower, upper) for point in (estimate, fallback))
        origin = next((point for point in starts if np.isfinite(prior(point))), None)
        if origin is None:
            raise InputError(
                Argument("log_prior"),
                f" is not finite at {estimate} or {fallback}; give ",
                Argument("bounds"),
                " within its support",
            )
        gradient, origin_log_prior = summary - likelihood.precision @ origin, prior(origin)

        def compute_cost(steps: Floats) -> float:
            offset = steps * scale
            gain = (
                offset @ (gradient - likelihood.precision @ offset / 2)
                + prior(origin + offset)
                - origin_log_prior
            )
            # A large finite penalty lets the line search backtrack from where the prior is 0.
            return float(-gain if np.isfinite(gain) else 1e3 * (1 + steps @ steps))

        limits = np.column_stack([lower - origin, upper - origin]) / scale[:, None]
        result = minimize(
            compute_cost, np.zeros(len(scale)), method="L-BFGS-B", jac="3-point", bounds=limits, tol=1e-12
        )
        return np.clip(origin + result.x * scale, lower, upper)

    with limit_blas_threads:
        return np.array(
            [maximize_posterior(*each) for each in zip(likelihood.summarize(images), initial.mean)]
        )


def _check_bounds(bounds: ArrayLike | None, n_columns: int) -> tuple[Floats, Floats]:
    limits = as_numeric_array("bounds", (-np.inf, np.inf) if bounds is None else bounds).astype(float)
    if limits.shape not in ((2,), (2, n_columns)) or not (limits[0] <= limits[1]).all():
        expected = f"(lower, upper) with lower <= upper, each a number or {n_columns} of them"
        raise ParameterError("bounds", bounds, expected, "Use ±inf for no bound")
    return np.broadcast_to(limits[0], n_columns), np.broadcast_to(limits[1], n_columns)
