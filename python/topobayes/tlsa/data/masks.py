"""Selecting the voxels to fit."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._formats.nifti import Volumes, is_image
from ..._formats.voxel_grid import VoxelGrid
from ..._utils.optional import require_extra
from ..._utils.types import Bools, Floats, Ints
from ..._utils.warnings import emit_warning
from ...exceptions import Argument, DataWarning, InputError, ParameterError
from .mni import compute_mni_mask

# A brain fills about half of its bounding box, and a slice of one about three quarters.
_WARNING_FILL, _MAX_FILL = 0.5, 0.75
_RAW_POSITIVE_FRACTION = 0.99  # of the voxel means; a centred series has about 0.5
_MAX_BACKGROUND_RATIO = 1 / 3  # without a dark background, the intensity threshold falls inside the brain
_MIN_SIZE_FOR_OPENING = 16  # voxels along each axis; erosion would erase a thinner slab
_MASK_ZERO_TOLERANCE = 1e-6  # of the largest value; resampling leaves rounding errors in place of 0
_MASKER_SETTINGS = (
    "smoothing_fwhm",
    "standardize",
    "detrend",
    "low_pass",
    "high_pass",
    "high_variance_confounds",
)
_MASK_HINT = ("Give ", Argument("mask"), ' a file, "mni" for images in MNI space, or "all" for all the data')


@dataclass(frozen=True)
class Mask:
    """A keyword, or images to intersect. With neither, the mask is computed from the data."""

    keyword: str | None = None
    images: Sequence[Volumes] = ()


def parse_mask(mask: Any, volumes: Volumes, resample: bool) -> Mask:
    """Validate `mask` against the headers of `volumes`."""
    if mask is None or (isinstance(mask, str) and mask.lower() in ("mni", "all")):
        return Mask(mask and mask.lower())
    images = []
    for item in mask if isinstance(mask, list | tuple) and mask else [mask]:
        item = _get_masker_image(item) if is_masker(item) else item
        if not is_image(item):
            raise ParameterError("mask", type(item).__name__, "an image", *_MASK_HINT, attribute="type")
        if isinstance(item, str) and "." not in item:
            raise ParameterError("mask", item, 'a file, "mni" or "all"')
        images.append(image := Volumes([item], volumes.orientation))
        if not resample:
            volumes.grid.check_equal(
                volumes.name, image.grid, "mask", "give ", Argument("resample_mask", True)
            )
        if len(image) != 1:
            raise InputError(Argument("mask", image.name), f" has {len(image)} volumes; expected 1")
    return Mask(None, images)


def is_masker(value: object) -> bool:
    """Return whether `value` is one of nilearn's voxel maskers, without importing nilearn."""
    return hasattr(value, "mask_img") and hasattr(value, "mask_strategy")


def _get_masker_image(masker: Any) -> Any:
    image = getattr(masker, "mask_img_", masker.mask_img)
    if image is None:
        raise InputError(Argument("mask"), " is a masker with no mask image; call its fit method first")
    if settings := [name for name in _MASKER_SETTINGS if getattr(masker, name, None)]:
        emit_warning(
            DataWarning("only the image of the masker ", Argument("mask"), f" is used, not its {settings}")
        )
    return image


def _read_mask(mask: Volumes, grid: VoxelGrid) -> Bools:
    """Return whether each voxel of `grid`, in C order, has its centre in a nonzero voxel of `mask`."""
    [(_, [values])] = mask.read([np.array([0])], np.arange(np.prod(mask.grid.shape)))
    values = np.abs(np.where(np.isfinite(values), values, 0).astype(float))
    is_inside = values > _MASK_ZERO_TOLERANCE * values.max()
    if n_partial := int((is_inside & (values < min(values.max(), 1) / 2)).sum()):
        problem = (
            f"the mask {mask.name} is not binary, and its {n_partial} voxels with small values are included"
        )
        emit_warning(DataWarning(f"{problem}. If it is interpolated or probabilistic, threshold it"))
    if grid.is_equal(mask.grid):
        return is_inside
    from scipy.ndimage import affine_transform

    transform, image = np.linalg.solve(mask.grid.affine, grid.affine), is_inside.reshape(mask.grid.shape)
    return (
        affine_transform(
            image.view(np.uint8), transform, 0, grid.shape, order=0, mode="grid-constant"
        ).ravel()
        != 0
    )


def select_voxels(volumes: Volumes, mask: Mask, runs: Sequence[Ints] | None) -> tuple[Ints, int]:
    """Return the usable voxels of `mask`, and the number excluded. `runs` is None for statistic maps."""
    voxels, keyword = np.arange(np.prod(volumes.grid.shape)), mask.keyword
    if keyword == "mni":
        voxels = voxels[compute_mni_mask(volumes, is_series=runs is not None)]
    elif mask.images:
        voxels = voxels[np.all([_read_mask(image, volumes.grid) for image in mask.images], axis=0)]
    if not len(voxels):
        raise InputError(Argument("mask"), f" contains no voxel of {volumes.name}. ", *_MASK_HINT)

    has_data, is_usable, mean = _summarize_voxels(volumes, voxels, runs)
    in_mask = has_data if keyword == "all" else np.ones(len(voxels), bool)
    if not (keyword or mask.images):
        in_mask = _estimate_mask(volumes, has_data, mean, is_series=runs is not None)
    if not (in_mask & is_usable).any():
        raise InputError(f"every voxel of {volumes.name} in the mask is constant or not finite")
    if n_excluded := int((in_mask & ~is_usable).sum()):
        count = f"{n_excluded} of {in_mask.sum()} voxels"
        emit_warning(DataWarning(f"excluded {count} of {volumes.name}: constant or not finite"))
    return voxels[in_mask & is_usable], n_excluded


def _summarize_voxels(
    volumes: Volumes, voxels: Ints, runs: Sequence[Ints] | None
) -> tuple[Bools, Bools, Floats]:
    """Return which voxels are ever nonzero, which are finite and vary in every run, and their means."""
    has_data, is_usable = np.zeros(len(voxels), bool), np.ones(len(voxels), bool)
    total, varies = np.zeros(len(voxels)), np.ones(len(voxels), bool)
    current_run, first_volume = -1, total
    for run, block in volumes.read(runs or [np.arange(len(volumes))], voxels):
        if run != current_run:
            is_usable &= varies
            current_run, first_volume, varies = run, block[0], np.zeros(len(voxels), bool)
        is_finite = np.isfinite(block)
        is_usable &= is_finite.all(axis=0)
        varies |= (block != first_volume).any(axis=0)
        has_data |= (is_finite & (block != 0)).any(axis=0)
        total += block.sum(axis=0, dtype=float, where=is_finite)
    return has_data, is_usable & (varies if len(volumes) > 1 else has_data), total / len(volumes)


def _estimate_mask(volumes: Volumes, has_data: Bools, mean: Floats, is_series: bool) -> Bools:
    """Return the voxels with data if the background is empty, and else the bright part of a raw series."""
    mask, is_raw = has_data, (mean[has_data] > 0).sum() > _RAW_POSITIVE_FRACTION * has_data.sum()
    if mask.mean() > _MAX_FILL and is_series and is_raw:
        with require_extra("images"):
            from nilearn.masking import compute_epi_mask
        opening = 2 if min(volumes.grid.shape) >= _MIN_SIZE_FOR_OPENING else 0
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Computed an empty mask")
            image = compute_epi_mask(volumes.grid.build_image(mean, np.arange(len(mean))), opening=opening)
        is_bright = np.asarray(image.dataobj).ravel() != 0
        is_split = 0 < is_bright.sum() < len(is_bright)
        if is_split and np.median(mean[~is_bright]) < _MAX_BACKGROUND_RATIO * np.median(mean[is_bright]):
            mask = is_bright
    problem = f"the mask computed for {volumes.name} fills {mask.mean():.0%} of the volume"
    if mask.mean() > _MAX_FILL:
        raise InputError(f"{problem}, so it is not a brain. ", *_MASK_HINT)
    if mask.mean() > _WARNING_FILL:
        emit_warning(DataWarning(f"{problem}, so it may include more than the brain. ", *_MASK_HINT))
    return mask
