"""The likelihood of an image's covariates, as a linear summary under white or learned noise.

Noise in real images is correlated across features, and a decoder fitted to few images is overconfident. So
the noise covariance is shrunk, and both the shrinkage and the likelihood's scale are set by cross-validation
within the training images.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._utils.types import Floats, Ints
from .calibration import HeldOutSummaries, calibrate_baseline_volumes, calibrate_exponent, has_categories

_FOLD_COUNT, _BLOCK_COUNT = 5, 20
_MIN_RESIDUAL_DOF = 10
_RANK_TOLERANCE = 1e-10
_VARIANCE_FLOOR_FRACTION = 0.02  # of the mean residual variance

# The search grid: the diagonal's weight relative to the sample covariance, and the weight of the effects
# outside the sources' span.
_SHRINKAGES = (np.inf, 3.0, 1.0, 0.3, 0.1, 0.01)
_REMAINDER_WEIGHTS = (0.0, 0.5, 1.0)


class TrainingSample(NamedTuple):
    """The statistics and sample of a subject's N training images from which a decoder is fitted."""

    design: Floats
    products: Floats
    """XᵀY over all the images."""
    mean_image: Floats
    sample: NDArray[np.float32]
    """(n, V): evenly spaced images."""
    rows: Ints
    """(n,): each sampled image's row in the design."""
    units: Ints


class CovariateLikelihood(NamedTuple):
    """log p(y | x) = x · t − ½ xᵀ precision x + constant, with t = filters (y − mean_image) + offset."""

    filters: Floats
    mean_image: Floats
    offset: Floats
    precision: Floats

    def summarize(self, images: Floats) -> Floats:
        """Return t (N, C) for `images` (N, V)."""
        return (images - self.mean_image) @ self.filters.T + self.offset


class DecodingModel(NamedTuple):
    """The training covariates' mean and covariance, and the likelihood if enough images determine it."""

    covariate_mean: Floats
    covariate_cov: Floats
    likelihood: CovariateLikelihood | None
    baseline_volumes: float | None = None
    """c in the exponent n / (n + c) of volume n under a running baseline, if it was calibrated."""


def compute_design_axes(design: Floats, sizes: Floats | None = None) -> Floats:
    """Return (C, rank) weights that make the columns orthonormal. Rank is relative to the norms `sizes`."""
    sizes = np.linalg.norm(design, axis=0) if sizes is None else sizes
    sizes = np.where(sizes > 0, sizes, 1)
    _, values, axes = np.linalg.svd(design / sizes, full_matrices=False)
    is_retained = values > _RANK_TOLERANCE**0.8
    return np.ascontiguousarray(axes[is_retained].T / values[is_retained] / sizes[:, None])


def build_white_likelihood(
    effects: Floats, noise_precision: float, design_offset: Floats
) -> CovariateLikelihood:
    """Return the generative model's likelihood: y = (x − design_offset) `effects` + white noise."""
    precision = noise_precision * effects @ effects.T
    return CovariateLikelihood(
        noise_precision * effects, np.zeros(effects.shape[1]), precision @ design_offset, precision
    )


def fit_decoding_model(
    training: TrainingSample,
    project_onto_sources: Callable[[Floats], Floats],
    design_offset: Floats,
    n_volumes: int = 0,
) -> DecodingModel:
    """Learn the noise. `project_onto_sources` projects images (n, V) onto the sources' span.

    `n_volumes` is the total length of the training runs, with the volumes that were not fitted.
    """
    n_images, mean = len(training.design), training.design.mean(axis=0)
    centered = training.design - mean
    # In these coordinates the training covariates have mean 0 and covariance I.
    axes = compute_design_axes(centered, np.linalg.norm(training.design, axis=0)) * np.sqrt(n_images)
    covariates = (centered @ axes)[training.rows]
    moments = mean + design_offset, centered.T @ centered / n_images
    if not axes.size or len(covariates) < axes.shape[1] + _MIN_RESIDUAL_DOF:
        return DecodingModel(*moments, None)

    effects = axes.T @ (training.products / n_images - np.outer(mean, training.mean_image))
    images = training.sample - training.mean_image
    residual = covariates @ effects
    residual -= images
    variance = np.einsum("nv,nv->v", residual, residual) / len(images)
    # The floors keep features with almost no residual from dominating the filters.
    scale = np.sqrt(variance + _VARIANCE_FLOOR_FRACTION * variance.mean() + 1e-12 * np.square(effects).mean())
    if not scale.all():
        return DecodingModel(*moments, None)
    images /= scale
    sample = _ScaledSample(
        images, images @ images.T, covariates, lambda rows: project_onto_sources(rows * scale) / scale
    )

    folds = _split_folds(training.units)
    held_out = [sample.evaluate_fold(rows) for rows in folds]
    calibrations = [_calibrate_outputs(results) for results in zip(*held_out)]
    best = int(np.argmin([calibration.error for calibration in calibrations]))
    patterns, overlaps = sample.split_patterns(effects / scale)
    pattern_weights, image_weights, root = list(
        sample.build_filters(np.arange(len(images)), patterns, overlaps)
    )[best]
    filters = pattern_weights @ patterns + image_weights @ images
    design = training.design[training.rows] + design_offset
    candidates = (np.eye(len(mean)) - moments[0]) @ axes if has_categories(design) else None
    summaries = _summarize_folds(
        [fold[best] for fold in held_out], folds, calibrations[best], candidates, design.argmax(axis=1)
    )
    exponent = calibrate_exponent(summaries)
    baseline_volumes = calibrate_baseline_volumes(
        summaries, exponent, training.units, max(n_volumes, n_images) / len(images)
    )
    signal = calibrations[best].gain * root @ axes.T
    weighted = exponent * np.linalg.solve(calibrations[best].noise, signal).T
    precision = weighted @ signal
    return DecodingModel(
        *moments,
        CovariateLikelihood(
            weighted @ filters / scale, training.mean_image, precision @ moments[0], precision
        ),
        baseline_volumes,
    )


class _HeldOutOutputs(NamedTuple):
    """Held-out images' filter outputs, the outputs that the fitted effects predict, and the covariates."""

    outputs: Floats
    expected: Floats
    covariates: Floats
    root: Floats


class _Calibration(NamedTuple):
    """outputs = gain · expected + N(0, noise), and the error of the covariates decoded with that."""

    gain: float
    noise: Floats
    error: float


class _FactoredFilter(NamedTuple):
    """Filters (R, V) whose outputs are `covariates @ root` plus white noise.

    They equal `pattern_weights @ patterns + image_weights @ images`, so evaluation needs no pass over V.
    """

    pattern_weights: Floats
    image_weights: Floats
    root: Floats


class _ScaledSample(NamedTuple):
    images: Floats
    gram: Floats
    covariates: Floats
    project_onto_sources: Callable[[Floats], Floats]

    def split_patterns(self, effects: Floats) -> tuple[Floats, Floats]:
        """Return `effects` within and outside the sources' span (2R, V), and its products with the images."""
        explained = self.project_onto_sources(effects)
        patterns = np.vstack([explained, effects - explained])
        return patterns, patterns @ self.images.T

    def build_filters(self, rows: Ints, patterns: Floats, overlaps: Floats) -> Iterator[_FactoredFilter]:
        """Yield the filters fitted to the images `rows`, for each grid point."""
        regressors = np.column_stack([self.covariates[rows], np.ones(len(rows))])
        coefficients = np.linalg.pinv(regressors, _RANK_TOLERANCE)

        def regress_out(products: Floats) -> Floats:
            return products - products @ regressors @ coefficients

        gram = regress_out(regress_out(self.gram[np.ix_(rows, rows)]).T)
        loadings = regress_out(overlaps[:, rows])
        # Woodbury's identity for (I + EᵀE / (shrinkage · n))⁻¹, with E the residuals.
        shrunk = [
            regress_out(_solve_ridge(loadings, gram, shrinkage * len(rows))) for shrinkage in _SHRINKAGES
        ]
        pattern_gram, identity = patterns @ patterns.T, np.eye(len(patterns) // 2)
        for remainder_weight in _REMAINDER_WEIGHTS:
            mix = np.hstack([identity, remainder_weight * identity])
            for image_weights in shrunk:
                values, vectors = np.linalg.eigh(mix @ (pattern_gram - image_weights @ loadings.T) @ mix.T)
                is_retained = values > _RANK_TOLERANCE * abs(values[-1])
                roots, vectors = np.sqrt(values[is_retained]), vectors[:, is_retained]
                whiten = (vectors / roots) @ vectors.T
                yield _FactoredFilter(
                    whiten @ mix, -whiten @ mix @ image_weights, (vectors * roots) @ vectors.T
                )

    def evaluate_fold(self, held_out: Ints) -> list[_HeldOutOutputs]:
        """Return, for each grid point, the outputs on `held_out` of filters fitted to the other images."""
        rows = np.setdiff1d(np.arange(len(self.images)), held_out)
        centered = self.covariates - self.covariates[rows].mean(axis=0)
        regression = np.zeros(centered.T.shape)
        regression[:, rows] = np.linalg.pinv(centered[rows], _RANK_TOLERANCE)
        patterns, overlaps = self.split_patterns(regression @ self.images)
        pattern_products, image_products = (
            products[:, held_out] - products[:, rows].mean(axis=1, keepdims=True)
            for products in (overlaps, self.gram[rows])
        )
        covariates = centered[held_out]
        return [
            _HeldOutOutputs(
                (pattern_weights @ pattern_products + image_weights @ image_products).T,
                covariates @ root,
                covariates,
                root,
            )
            for pattern_weights, image_weights, root in self.build_filters(rows, patterns, overlaps)
        ]


def _solve_ridge(rows: Floats, gram: Floats, ridge: float) -> Floats:
    """rows (gram + ridge · I)⁻¹"""
    if ridge == np.inf:
        return np.zeros_like(rows)
    regularized = gram.copy()
    regularized.flat[:: len(gram) + 1] += ridge
    return np.linalg.solve(regularized.T, rows.T).T.astype(float, copy=False)


def _split_folds(units: Ints) -> list[Ints]:
    """Split by run if there are several, or else into contiguous blocks, since noise is autocorrelated."""
    runs = np.unique(units, return_inverse=True)[1]
    if not 3 <= runs.max() + 1 <= len(units) // 2:
        runs = np.arange(len(units)) * min(_BLOCK_COUNT, len(units)) // len(units)
    return [np.flatnonzero(runs % _FOLD_COUNT == fold) for fold in range(min(_FOLD_COUNT, runs.max() + 1))]


def _summarize_folds(
    outputs: list[_HeldOutOutputs],
    folds: list[Ints],
    calibration: _Calibration,
    candidates: Floats | None,
    classes: Ints,
) -> HeldOutSummaries:
    """Return the likelihoods of the held-out images, in the order of the sample."""
    signals = calibration.gain * np.array([fold.root for fold in outputs])
    weighted, order = np.linalg.solve(calibration.noise, signals), np.argsort(np.concatenate(folds))
    return HeldOutSummaries(
        np.vstack([fold.outputs @ weights for fold, weights in zip(outputs, weighted)])[order],
        signals @ weighted,
        np.repeat(np.arange(len(folds)), list(map(len, folds)))[order],
        np.vstack([fold.covariates for fold in outputs])[order],
        candidates,
        classes,
    )


def _calibrate_outputs(folds: tuple[_HeldOutOutputs, ...]) -> _Calibration:
    outputs, expected = np.vstack([f.outputs for f in folds]), np.vstack([f.expected for f in folds])
    (n, rank), tiny = outputs.shape, np.finfo(float).tiny
    gain = max(np.vdot(outputs, expected) / (np.vdot(expected, expected) + tiny), 0)
    residuals = outputs - gain * expected
    # Shrink the covariance toward its mean variance, with the weight of 2 · rank images.
    average = np.square(residuals).mean() + 1e-12
    noise = (residuals.T @ residuals + 2 * rank * average * np.eye(rank)) / (n + rank)
    error = 0.0
    for fold in folds:
        weighted = np.linalg.solve(noise, gain * fold.root)
        decoded = np.linalg.solve(np.eye(rank) + gain * fold.root @ weighted, (fold.outputs @ weighted).T).T
        error += np.square(decoded - fold.covariates).sum()
    return _Calibration(gain, noise, error)
