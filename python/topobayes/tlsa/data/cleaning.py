"""Removing each run's baseline, drift and confounds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._utils.optional import require_extra
from ..._utils.types import Bools, Floats
from ..._utils.warnings import emit_warning
from ...exceptions import DataWarning
from .runs import compute_column_space

_VALUES_PER_BLOCK = 1 << 16  # fits in the cache
_JUMP_SAMPLE_VOXELS = 128
_MIN_JUMP_RATIO = 4  # to the median step between volumes; within real runs the maximum is about 2
_MIN_JUMP_VOLUMES = 5  # compared on each side, so that a transient is not a jump


@dataclass(frozen=True)
class Cleaning:
    """The cleaning options of `Scans`. Each voxel's mean is always removed."""

    detrend: bool
    standardize: bool
    high_pass: float | None  # hertz
    tr: float | None  # seconds; None without `high_pass`
    detect_dummy_scans: bool = False

    def build_nuisance_basis(
        self, n_volumes: int, confounds: Floats | None, kept: Bools | slice = slice(None)
    ) -> Floats:
        """Return an orthonormal basis of the signals that are removed from a run's `kept` volumes."""
        columns: list[Any] = [np.ones(n_volumes)]
        if self.detrend:
            columns.append(np.arange(n_volumes) - (n_volumes - 1) / 2)
        if self.high_pass and self.tr and n_volumes > 1:
            with require_extra("images"):
                from nilearn.glm.first_level import make_first_level_design_matrix
            times = np.arange(n_volumes) * self.tr
            columns.append(make_first_level_design_matrix(times, high_pass=self.high_pass).to_numpy())
        if confounds is not None:
            columns.append(confounds - confounds.mean(axis=0))
        return compute_column_space(np.column_stack(columns)[kept])

    def clean_run(self, images: Floats, nuisance: Floats) -> None:
        """Clean `images` (n, V) in place. A voxel whose residual is rounding error becomes 0."""
        width = max(_VALUES_PER_BLOCK // len(images), 64)
        for start in range(0, images.shape[1], width):
            block = images[:, start : start + width]
            coefficients = nuisance.T @ block
            block -= nuisance @ coefficients
            if self.standardize:
                squares = np.einsum("nv,nv->v", block, block)
                has_residual = squares > 1e-24 * np.einsum("nv,nv->v", coefficients, coefficients)
                block *= np.sqrt(len(block) / np.where(has_residual, squares, np.inf))


def warn_of_baseline_jump(name: str, images: Floats) -> None:
    """Warn if most voxels have a persistent step in their baseline, as between concatenated runs."""
    sample, margin = images[:, :: max(images.shape[1] // _JUMP_SAMPLE_VOXELS, 1)], _MIN_JUMP_VOLUMES
    steps = np.median(np.abs(np.diff(sample, axis=0)), axis=1)
    threshold = _MIN_JUMP_RATIO * np.median(steps)
    for index in np.flatnonzero(steps > threshold) + 1:
        if threshold and margin <= index <= len(sample) - margin:
            before, after = np.median(np.split(sample[index - margin : index + margin], 2), axis=1)
            if np.median(np.abs(after - before)) > threshold:
                problem = f"the baseline of {name} jumps at volume {index + 1}, and is cleaned as one run"
                emit_warning(DataWarning(f"{problem}. If it has several runs, give the run of each volume"))
                return
