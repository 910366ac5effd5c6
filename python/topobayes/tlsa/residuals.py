"""The correlation of a fit's residual in space and time, and source activity that is corrected for it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._utils.types import Floats, Ints

# The residual is sampled in neighborhoods of evenly spaced features.
_NEIGHBORHOOD_COUNT, _NEIGHBORHOOD_SIZE = 96, 32
_KERNEL_WIDTH_COUNT = 48
# Smaller products of autocorrelations are sampling error, and end the sum over lags.
_MIN_AUTOCORRELATION_PRODUCT = 0.01
# An axis with more distinct coordinates is quantized, as in an oblique grid, to bound the lattice's size.
_MAX_LATTICE_SIZE, _MAX_EXACT_AXIS_LENGTH = 1 << 19, 256
_RELATIVE_EIGENVALUE_CUTOFF = 1e-10


class ResidualSample(NamedTuple):
    """The centered residual (N, n, m) in n neighborhoods, and each feature's distance (n, m) to the first."""

    values: Floats
    distances: Floats


def sample_residual(images: Floats, activity: Floats, basis: Floats, coords: Floats) -> ResidualSample:
    """Sample `images` (N, V) minus `activity` (N, K) times `basis` (K, V), at `coords` (V, D)."""
    size, count = min(_NEIGHBORHOOD_SIZE, len(coords)), min(_NEIGHBORHOOD_COUNT, len(coords))
    indices, distances = np.empty((count, size), np.int64), np.empty((count, size))
    axes = np.ascontiguousarray(coords.T)
    for row, center in enumerate(coords[np.arange(count) * len(coords) // count]):
        squares = np.square(axes - center[:, None]).sum(axis=0)
        nearest = np.argpartition(squares, size - 1)[:size]
        indices[row] = nearest[np.argsort(squares[nearest])]
        distances[row] = np.sqrt(squares[indices[row]])
    values = images[:, indices.ravel()] - activity @ basis[:, indices.ravel()]
    return ResidualSample((values - values.mean(axis=0)).reshape(-1, count, size), distances)


def compute_temporal_inflation(residual: ResidualSample, activity: Floats) -> float:
    """Return Bartlett's factor 1 + 2 Σ r_activity(lag) r_residual(lag) for the sources' variance."""
    noise, inflation = residual.values[:, :, 0], 1.0
    scale = np.square(activity).sum() * np.square(noise).sum()
    for lag in range(1, len(activity) // 4 if scale > 0 else 0):
        product = (activity[lag:] * activity[:-lag]).sum() * (noise[lag:] * noise[:-lag]).sum() / scale
        if product < _MIN_AUTOCORRELATION_PRODUCT:
            break
        inflation += 2 * product
    return inflation


def compute_noise_gram(residual: ResidualSample, basis: Floats, coords: Floats) -> Floats:
    """Return F C Fᵀ (K, K) for `basis` F, with the noise correlation C = (1 − p) I + p exp(−d² / 2h²)."""
    fraction, width = _fit_noise_kernel(residual)
    gram = basis @ basis.T
    if fraction == 0:
        return gram
    return (1 - fraction) * gram + fraction * _compute_kernel_gram(basis, coords, width)


def whiten_projections(projections: Floats, noise_gram: Floats) -> Floats:
    """Return the series (N, K) nearest to `projections` in which noise of `noise_gram` is uncorrelated."""
    scales = np.sqrt(np.diag(noise_gram))
    scales = np.where(scales > 0, scales, np.inf)
    values, vectors = np.linalg.eigh(noise_gram / scales / scales[:, None])
    values = np.where(values > _RELATIVE_EIGENVALUE_CUTOFF * values[-1], values, np.inf)
    return projections / scales @ (vectors / np.sqrt(values) @ vectors.T)


def standardize_series(series: Floats) -> Floats:
    """Return the columns of `series` (..., N, K) with mean 0 and length 1, or 0 if they are constant."""
    centered = series - series.mean(axis=-2, keepdims=True)
    norms = np.linalg.norm(centered, axis=-2, keepdims=True)
    return centered / np.where(norms > 0, norms, 1)


def compute_correlation(series: Floats) -> Floats:
    """Return the correlations (K, K) of `series` (N, K). A constant column has 0 with the others."""
    standardized = standardize_series(series)
    correlation = (standardized.T @ standardized).clip(-1, 1)
    np.fill_diagonal(correlation, 1)
    return correlation


def _fit_noise_kernel(residual: ResidualSample) -> tuple[float, float]:
    """Return the least-squares smooth fraction p and width h of the neighbors' correlations."""
    is_pair = residual.distances > 0
    if not is_pair.any():
        return 0.0, 1.0
    series = standardize_series(residual.values.reshape(len(residual.values), -1))
    series = series.reshape(residual.values.shape)
    correlations = np.einsum("tn,tnm->nm", series[:, :, 0], series)[is_pair]
    distances = residual.distances[is_pair]
    widths = np.geomspace(distances.min() / 3, 2 * distances.max(), _KERNEL_WIDTH_COUNT)
    kernels = np.exp(-np.square(distances / widths[:, None]) / 2)
    fractions = (kernels @ correlations / np.square(kernels).sum(axis=1)).clip(0, 1)
    best = np.square(correlations - fractions[:, None] * kernels).sum(axis=1).argmin()
    return float(fractions[best]), float(widths[best])


def _compute_kernel_gram(basis: Floats, coords: Floats, width: float) -> Floats:
    """Return F C Fᵀ for a Gaussian kernel C, which is separable on the lattice of the coordinates."""
    levels, indices = zip(*map(partial(_index_axis, axis_count=coords.shape[1]), coords.T))
    shape = tuple(map(len, levels))
    cells = np.ravel_multi_index(indices, shape)
    kernels = [np.exp(-np.square((axis[:, None] - axis) / width) / 2) for axis in levels]
    gram = np.empty((len(basis), len(basis)))
    for row, image in zip(gram, basis):
        lattice = np.bincount(cells, image, int(np.prod(shape)))
        for kernel in kernels:  # each product moves the first axis to the end
            lattice = lattice.reshape(len(kernel), -1).T @ kernel
        row[:] = basis @ lattice.ravel()[cells]
    return (gram + gram.T) / 2


def _index_axis(values: Floats, axis_count: int) -> tuple[Floats, Ints]:
    """Return the lattice's coordinates along one axis, and the index of each of `values` among them."""
    levels, indices = np.unique(values, return_inverse=True)
    length = min(int(_MAX_LATTICE_SIZE ** (1 / axis_count)), _MAX_EXACT_AXIS_LENGTH)
    is_regular = len(levels) < 3 or np.allclose(np.diff(levels), levels[1] - levels[0], rtol=1e-3, atol=0)
    if len(levels) <= (_MAX_EXACT_AXIS_LENGTH if is_regular and axis_count <= 3 else length):
        return levels, indices
    levels = np.linspace(levels[0], levels[-1], length)
    return levels, np.rint((values - levels[0]) / (levels[1] - levels[0])).astype(np.int64)
