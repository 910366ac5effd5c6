"""Sources of a subject's images: an array in memory, or the masked voxels of files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ..._formats.nifti import Volumes
from ..._formats.voxel_grid import VoxelGrid
from ..._utils.types import Floats, Ints
from ..._utils.warnings import emit_warning
from ...exceptions import DataWarning
from .masks import Mask, select_voxels


@dataclass(frozen=True)
class FeatureSpace:
    """The fields of a `Layout` that locate its features."""

    coords: Floats
    grid: VoxelGrid | None = None
    voxels: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    left_out: int = 0
    channels: tuple[str, ...] = ()


class Features(Protocol):
    """A source of images, as rows of features."""

    @property
    def space(self) -> FeatureSpace:
        """The features' positions. The first access may read every image."""

    def read_batches(self, batches: Sequence[Ints]) -> Iterator[Floats]:
        """Yield the finite images (n, V) of each batch of increasing row indices."""


@dataclass(frozen=True)
class ArrayFeatures:
    """Finite images (N, V) in memory, converted to float64 one batch at a time."""

    images: NDArray[Any]
    space: FeatureSpace
    always_copy: bool = False  # for batches that are cleaned in place

    def read_batches(self, batches: Sequence[Ints]) -> Iterator[Floats]:
        for rows in batches:
            is_view = rows[-1] - rows[0] + 1 == len(rows) and not self.always_copy
            batch = self.images[rows[0] : rows[-1] + 1] if is_view else self.images[rows]
            yield np.ascontiguousarray(batch, np.float64)


class VoxelFeatures:
    """The usable voxels of a mask, or the `voxels` of an earlier fit, read from files on demand."""

    def __init__(
        self, volumes: Volumes, mask: Mask, runs: Sequence[Ints] | None, voxels: Ints | None
    ) -> None:
        self._volumes, self._mask, self._runs = volumes, mask, runs
        self._selection = None if voxels is None else (voxels, 0)

    def _select_voxels(self) -> tuple[Ints, int]:
        self._selection = self._selection or select_voxels(self._volumes, self._mask, self._runs)
        return self._selection

    @property
    def space(self) -> FeatureSpace:
        grid, (voxels, n_excluded) = self._volumes.grid, self._select_voxels()
        return FeatureSpace(grid.compute_coords(voxels), grid, voxels, n_excluded)

    def read_batches(self, batches: Sequence[Ints]) -> Iterator[Floats]:
        voxels, n_filled = self._select_voxels()[0], 0
        for batch_index, block in self._volumes.read(batches, voxels):
            if n_filled == 0:
                images, is_finite = np.empty((len(batches[batch_index]), len(voxels))), True
            is_finite &= bool(np.isfinite(block).all())
            images[n_filled : n_filled + len(block)] = block
            n_filled += len(block)
            if n_filled == len(images):
                n_filled = 0
                yield images if is_finite else self._zero_missing_voxels(images)

    def _zero_missing_voxels(self, images: Floats) -> Floats:
        """Only new images reach this, since the fit selected finite voxels."""
        is_missing = ~np.isfinite(images)
        voxels, name = is_missing.any(axis=0), self._volumes.name
        emit_warning(DataWarning(f"{voxels.sum()} fitted voxels are not finite in {name}; they are set to 0"))
        images[is_missing if self._runs is None else np.s_[:, voxels]] = 0
        return images
