"""Correcting for the search that located the sources.

Within one subject, sources are fitted where the tested effect is large. Each is therefore also compared with
the maximum over Gaussians of every position and width. That family depends only on the coordinates, so a
bound on its maximum statistic holds for its members however they were selected.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._utils.types import Floats
from .permutation import Regression, compute_max_statistics, compute_tail_p

_MIN_WIDTH_CELLS, _WIDTH_RATIO = 0.6, 1.5  # the geometric series of widths
_MAX_CELLS_PER_FEATURE, _MAX_CELLS_PER_AXIS = 16, 2048
_MIN_KERNEL_NORM = 0.5  # a Gaussian with less is far from every feature
_SOURCES_PER_BLOCK = 32
_PRIOR_DEGREES_OF_FREEDOM = 20


def compute_search_p(
    regression: Regression, null: Floats, maps: Floats, effects: Floats, coords: Floats, has_time: bool
) -> Floats:
    """Return the family-wise p, in `maps` (n, V), of the Gaussian most similar to each of `effects` (K, V).

    Each of `effects` is a source with the sign of its estimate. It gets 1 if the Gaussian's sign differs.
    """
    lattice = _SmoothingLattice(coords, has_time)
    binned_maps = lattice.bin_images(maps)
    max_similarity, statistics = np.zeros(len(effects)), np.zeros(len(effects))
    maxima = np.zeros(null.shape[1])
    for kernels in lattice.generate_kernels():
        norms = np.sqrt(_apply_kernels(lattice.counts, [kernel**2 for kernel in kernels])[0])
        members = np.flatnonzero(norms > _MIN_KERNEL_NORM)
        if not len(members):
            continue
        directions = _compute_moderated_directions(
            regression, _apply_kernels(binned_maps, kernels)[:, members] / norms[members]
        )
        maxima = np.maximum(maxima, compute_max_statistics(null, directions))
        observed = null[:, 0] @ directions
        for start in range(0, len(effects), _SOURCES_PER_BLOCK):
            block = lattice.bin_images(effects[start : start + _SOURCES_PER_BLOCK])
            for k, similarity in enumerate(
                _apply_kernels(block, kernels)[:, members] / norms[members], start
            ):
                best = np.abs(similarity).argmax()
                if abs(similarity[best]) > max_similarity[k]:
                    max_similarity[k] = abs(similarity[best])
                    statistics[k] = np.sign(similarity[best]) * observed[best]
    return compute_tail_p(maxima, statistics)


def _compute_moderated_directions(regression: Regression, data: NDArray[Any]) -> Floats:
    """Return directions for a moderated t, whose variances shrink toward the median at this width.

    With few runs, the largest plain t among thousands mostly marks a variance that was small by chance.
    No permutation changes these lengths, so the test stays exact.
    """
    residuals = regression.remove_nuisance(data)
    squares = np.einsum("nm,nm->m", residuals, residuals)
    squares += _PRIOR_DEGREES_OF_FREEDOM * np.median(squares) / (regression.degrees_of_freedom + 1)
    return residuals / np.sqrt(np.where(squares > 0, squares, np.inf))


class _SmoothingLattice:
    """Features binned on a regular lattice, where smoothing is one product for each axis."""

    def __init__(self, coords: Floats, has_time: bool) -> None:
        from scipy.sparse import csr_array

        # The axes of one group share a unit, and so a width.
        self._axis_groups = (
            [coords.shape[1] - 1, 1] if has_time and coords.shape[1] > 1 else [coords.shape[1]]
        )
        parts = np.split(coords, np.cumsum(self._axis_groups)[:-1], axis=1)
        cells = (coords - coords.min(axis=0)) / np.repeat(
            [_estimate_spacing(part) for part in parts], self._axis_groups
        )
        cells /= max(1, cells.max() / _MAX_CELLS_PER_AXIS)
        while np.prod(np.rint(cells.max(axis=0)) + 1) > _MAX_CELLS_PER_FEATURE * max(len(coords), 4096):
            cells /= 1.25
        index = np.rint(cells).astype(int)
        self._shape = tuple(index.max(axis=0) + 1)
        entries = (np.ravel_multi_index(tuple(index.T), self._shape), np.arange(len(coords)))
        ones = np.ones(len(coords), np.float32)
        self._binning = csr_array((ones, entries), (np.prod(self._shape), len(coords)))
        self.counts = self.bin_images(np.ones((1, len(coords))))

    def bin_images(self, images: Floats) -> NDArray[Any]:
        """Return `images` (n, V) summed within cells, as (*shape, n), in float32 and on a common scale."""
        scaled = images.T / (np.abs(images).max() or 1)
        return (self._binning @ scaled.astype(np.float32)).reshape(*self._shape, len(images))

    def generate_kernels(self) -> Iterator[list[NDArray[Any]]]:
        """For each width, yield each axis's Gaussians as (cells, centres). Wider ones need fewer centres."""
        width_series = []
        for lengths in np.split(np.array(self._shape), np.cumsum(self._axis_groups)[:-1]):
            n_steps = np.log(max(lengths.max() / 2 / _MIN_WIDTH_CELLS, 1)) / np.log(_WIDTH_RATIO)
            width_series.append(_MIN_WIDTH_CELLS * _WIDTH_RATIO ** np.arange(int(n_steps) + 1))
        for widths in itertools.product(*width_series):
            yield [_build_kernel(*axis) for axis in zip(self._shape, np.repeat(widths, self._axis_groups))]


def _estimate_spacing(points: Floats) -> float:
    from scipy.spatial import KDTree

    distinct = np.unique(points, axis=0)
    sample = distinct[:: len(distinct) // 1000 + 1]
    return float(np.median(KDTree(distinct).query(sample, 2)[0][:, 1])) if len(distinct) > 1 else 1.0


def _build_kernel(length: int, width: float) -> NDArray[Any]:
    distances = (np.arange(length)[:, None] - np.arange(0, length, max(1, int(width / 1.5)))) / width
    return np.where(np.abs(distances) < 5, np.exp(-(distances**2) / 2), 0).astype(np.float32)


def _apply_kernels(cells: NDArray[Any], kernels: list[NDArray[Any]]) -> NDArray[Any]:
    """Each product contracts the first axis and appends its centres, so (*shape, n) ends as (n, centres)."""
    n = cells.shape[-1]
    for kernel in kernels:
        cells = cells.reshape(len(kernel), -1).T @ kernel
    return cells.reshape(n, -1)
