"""The MNI152 brain mask, and checks that images are in its space."""

import functools
import itertools

import numpy as np

from ..._formats.bids_entities import get_label
from ..._formats.nifti import Volumes
from ..._formats.voxel_grid import VoxelGrid
from ..._utils.optional import require_extra
from ..._utils.types import Bools, Floats
from ...exceptions import Argument, InputError

_NATIVE_SPACES = ("T1w", "T2w", "anat", "func", "individual")
_MAX_OBLIQUITY = 1.01  # the L1 norm of a voxel axis over its largest component
_MIN_COVERAGE, _MIN_FILL = 0.5, 0.12  # the brain fills a quarter of its usual grid, and more of a crop
_MIN_OVERLAP = 0.75  # that of a brain displaced by 3 cm
_SEARCH_OFFSETS_MM, _SEARCH_VOXEL_COUNT = range(-30, 31, 10), 5000
_MIN_DISPLACEMENT_MM = 15  # templates, and the extents of brain masks, differ by less
_MIN_MISMATCH = 0.03  # of the brain, on each of two opposite sides
_MIN_ALIGNED_DICE = 0.75  # below it, the foreground does not have the shape of a brain
_MAX_FOREGROUND_FILL, _MAGNITUDE_VOLUME_COUNT, _MAGNITUDE_SMOOTHING_MM = 0.9, 8, 6
_MAX_RAW_NEGATIVE_FRACTION = 0.01


def compute_mni_mask(volumes: Volumes, is_series: bool) -> Bools:
    """Return whether each voxel's centre, in C order, is in the MNI brain. Reject images in another space."""
    from scipy.ndimage import affine_transform

    grid, (template, affine) = volumes.grid, _load_template()
    transform, mask = np.linalg.solve(affine, grid.affine), np.ones(np.prod(grid.shape), bool)
    # A centre on the face between two template voxels must be in the brain on both sides.
    for offset in (transform[:3, 3] - 1e-4, transform[:3, 3] + 1e-4):
        side = affine_transform(template.view(np.uint8), transform[:3, :3], offset, grid.shape, order=0)
        mask &= side.ravel() != 0
    coverage = mask.sum() / template.sum() * abs(np.linalg.det(transform))
    [(_, [first_volume])] = volumes.read([np.array([0])], np.arange(len(mask)))
    first_volume = np.where(np.isfinite(first_volume), first_volume, 0)
    is_raw = is_series and (first_volume < 0).mean() < _MAX_RAW_NEGATIVE_FRACTION
    foreground = first_volume > first_volume.mean() / 2 if is_raw else first_volume != 0
    n_shared, axes = (foreground & mask).sum(), np.abs(grid.affine[:3, :3])
    if (space := get_label(volumes.name, "space")) in _NATIVE_SPACES:
        reason = f"its name has space-{space}"
    elif (axes.sum(axis=0) > _MAX_OBLIQUITY * axes.max(axis=0)).any():
        reason = "its grid is oblique"
    elif coverage < _MIN_COVERAGE and mask.mean() < _MIN_FILL:
        reason = f"its grid covers only {coverage:.0%} of the MNI brain"
    # A head with a scalp contains the MNI brain and a slab lies within it, so compare with the smaller.
    elif n_shared < _MIN_OVERLAP * min(foreground.sum(), mask.sum()):
        reason = f"only {n_shared / foreground.sum():.0%} of its brain lies in the MNI brain"
    elif displacement := _estimate_displacement(grid, _find_brain(volumes, foreground, mask)):
        reason = f"its brain lies about {displacement:.0f} mm from the MNI brain"
    else:
        return mask
    problem = f" was given, but {volumes.name} is not in MNI space: {reason}"
    raise InputError(Argument("mask", "mni"), f"{problem}. Register it, or give a mask file")


def _find_brain(volumes: Volumes, foreground: Bools, mask: Bools) -> Bools:
    """Return `foreground` or, if the background is not empty, the voxels with the largest magnitudes."""
    if foreground.mean() < _MAX_FOREGROUND_FILL:
        return foreground
    from scipy.ndimage import gaussian_filter

    blocks = volumes.read([np.arange(min(len(volumes), _MAGNITUDE_VOLUME_COUNT))], np.arange(len(mask)))
    magnitude = sum(
        np.sqrt(np.abs(np.where(np.isfinite(b), b, 0).astype(float))).sum(axis=0) for _, b in blocks
    )
    sigma = _MAGNITUDE_SMOOTHING_MM / np.linalg.norm(volumes.grid.affine[:3, :3], axis=0)
    magnitude = gaussian_filter(np.reshape(magnitude, volumes.grid.shape), sigma).ravel()
    return magnitude > np.quantile(magnitude, 1 - mask.mean())


def _estimate_displacement(grid: VoxelGrid, foreground: Bools) -> float:
    """Return the length in mm of the translation that best aligns the MNI brain, or 0 if it is aligned.

    A scalp only adds to the MNI brain and a partial mask only subtracts from it, but a translation does both.
    """
    from scipy.ndimage import map_coordinates

    template, affine = _load_template()
    voxels = np.random.default_rng(0).integers(len(foreground), size=_SEARCH_VOXEL_COUNT)
    offsets = np.array([(0, 0, 0), *itertools.product(_SEARCH_OFFSETS_MM, repeat=3)])
    points = (grid.compute_coords(voxels) - offsets[:, None] - affine[:3, 3]) @ np.linalg.inv(
        affine[:3, :3]
    ).T
    in_brain = map_coordinates(template.view(np.uint8), np.moveaxis(points, -1, 0), order=0) != 0
    is_foreground = foreground[voxels]
    extra, missing = (is_foreground & ~in_brain).sum(axis=1), (in_brain & ~is_foreground).sum(axis=1)
    dice = 1 - (extra + missing) / np.maximum(is_foreground.sum() + in_brain.sum(axis=1), 1)
    best = dice.argmax()
    distance = float(np.linalg.norm(offsets[best]))
    is_two_sided = min(extra[0], missing[0]) > _MIN_MISMATCH * in_brain[0].sum()
    is_better = dice[best] > max(_MIN_ALIGNED_DICE, dice[0] + _MIN_MISMATCH)
    return distance if distance > _MIN_DISPLACEMENT_MM and is_two_sided and is_better else 0.0


@functools.cache
def _load_template() -> tuple[Bools, Floats]:
    with require_extra("images"):
        from nilearn.datasets import load_mni152_brain_mask
    image = load_mni152_brain_mask()
    return np.asarray(image.dataobj) != 0, image.affine
