"""Voxel grids in millimetres."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils.optional import require_extra
from .._utils.types import Floats, Ints
from ..exceptions import Argument, InputError

AFFINE_TOLERANCE_MM = 1e-3  # headers store float32 affines or quaternions, so equal grids differ by rounding
_AFNI_TIME_UNITS = {77001: "msec", 77002: "sec"}
_MILLIMETRES_PER_UNIT = {"meter": 1000.0, "micron": 0.001}


def get_header_units(image: Any) -> tuple[str, str]:
    """Return the spatial and temporal units of a NIfTI or AFNI header. Analyze headers have none."""
    if time_axis := getattr(image.header, "info", {}).get("TAXIS_NUMS"):
        return "mm", _AFNI_TIME_UNITS.get(time_axis[2], "unknown")
    return image.header.get_xyzt_units() if hasattr(image.header, "get_xyzt_units") else ("unknown",) * 2


@dataclass(frozen=True, eq=False)
class VoxelGrid:
    """The `shape` of a volume, and the `affine` from its voxel indices to millimetres."""

    shape: tuple[int, ...]
    affine: Floats

    @classmethod
    def from_image(cls, image: Any) -> "VoxelGrid":
        """Return the grid of a nibabel image."""
        affine = np.array(image.header.get_best_affine() if image.affine is None else image.affine, float)
        affine[:3] *= _MILLIMETRES_PER_UNIT.get(get_header_units(image)[0], 1.0)
        return cls(tuple(int(n) for n in (*image.shape, 1, 1)[:3]), affine)

    def is_equal(self, other: "VoxelGrid") -> bool:
        """Return whether `other` has the same shape and affine."""
        return self.shape == other.shape and np.allclose(self.affine, other.affine, 0, AFFINE_TOLERANCE_MM)

    def check_equal(self, name: str, other: "VoxelGrid", other_name: str, *hint: str | Argument) -> None:
        """Reject an `other` grid with a different shape or affine."""
        if not self.is_equal(other):
            raise InputError(
                f"{other_name} is not on the grid of {name}.\n{other_name} has {other}\n{name} has {self}\n"
                "If they are in the same space, ",
                *(hint or ["resample one with nilearn.image.resample_to_img."]),
            )

    def __str__(self) -> str:
        affine = np.array2string(self.affine, precision=4, suppress_small=True)
        return f"shape {self.shape} and affine\n{affine}"

    def compute_coords(self, voxels: Ints) -> Floats:
        """Return the positions (V, 3) of `voxels`, which are flat indices in C order."""
        indices = np.column_stack(np.unravel_index(voxels, self.shape))
        return indices @ self.affine[:3, :3].T + self.affine[:3, 3]

    def build_image(self, values: Floats, voxels: Ints) -> Any:
        """Return a float32 NIfTI image with `values` (V,) or (n, V) at `voxels`, and 0 elsewhere."""
        with require_extra("images"):
            import nibabel
        volume = np.zeros(self.shape + values.shape[:-1], np.float32, order="F")
        volume[np.unravel_index(voxels, self.shape)] = values.T
        image = nibabel.Nifti1Image(volume, self.affine)
        image.header.set_xyzt_units("mm")
        return image
