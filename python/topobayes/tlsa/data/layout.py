"""The description of a subject's inputs that a fit stores."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._formats.voxel_grid import VoxelGrid
from ..._utils.archive import Arrays
from ..._utils.types import Floats, Ints
from ..._utils.validation import as_float_array
from ...exceptions import InputError, ParameterError
from .cleaning import Cleaning

_ARRAY_FIELDS = ("coords", "units", "design_span", "design_offset", "voxels")
_JSON_FIELDS = ("name", "kind", "columns", "left_out", "channels", "participants", "n_volumes")


@dataclass(frozen=True, eq=False)
class Layout:
    """A subject's feature positions, preprocessing and design columns.

    Attributes
    ----------
    name : str
        The subject's first file, or its index in the list of subjects.
    kind : {"array", "scans", "maps", "trials"}
    coords : (V, D) array
        In millimetres for images.
    units : (N,) array
        The independent unit of each fitted image: its run, or the map or trial itself.
    columns : tuple of str, or None
        The names of the design's columns.
    design_span : (C, rank) array
        An orthonormal basis of the estimable contrasts.
    design_offset : (C,) array
        The mean that cleaning removed from each column of the design.
    cleaning : Cleaning or None
    grid : VoxelGrid or None
    voxels : (V,) array
        Flat indices into the grid, in C order. Empty without a grid.
    left_out : int
        The number of mask voxels that were constant or not finite.
    channels, participants : tuple of str
        The channels of MNE epochs, and the BIDS subject or the file of each fitted map if all have one.
    n_volumes : int
        The number of images in the fitted runs, with those that were excluded; 0 if it is unknown.
    """

    name: str
    kind: str
    coords: Floats
    units: Ints
    columns: tuple[str, ...] | None
    design_span: Floats
    design_offset: Floats
    cleaning: Cleaning | None
    grid: VoxelGrid | None
    voxels: Ints
    left_out: int
    channels: tuple[str, ...]
    participants: tuple[str, ...]
    n_volumes: int = 0

    def to_image(self, values: ArrayLike) -> Any:
        """Convert feature values to an image on the subject's grid.

        Parameters
        ----------
        values : (V,) or (n, V) array

        Returns
        -------
        nibabel.Nifti1Image
            3-D or 4-D, in float32, and 0 outside the mask.
        """
        if self.grid is None:
            raise InputError(
                "this fit has no voxel grid for an image, since it was not fitted to image files"
            )
        array, n_voxels = as_float_array("values", values, allow_nan=True), len(self.voxels)
        if array.ndim not in (1, 2) or array.shape[-1] != n_voxels:
            raise ParameterError("values", array.shape, f"rows of {n_voxels} voxels", attribute="shape")
        return self.grid.build_image(array, self.voxels)

    def to_archive(self) -> tuple[Arrays, dict[str, Any]]:
        """Return the arrays and the JSON metadata to save."""
        metadata = {name: getattr(self, name) for name in _JSON_FIELDS}
        metadata["cleaning"] = self.cleaning and asdict(self.cleaning)
        metadata["grid"] = self.grid and {"shape": self.grid.shape, "affine": self.grid.affine.tolist()}
        return {name: getattr(self, name) for name in _ARRAY_FIELDS}, metadata

    @classmethod
    def from_archive(cls, arrays: Arrays, metadata: dict[str, Any]) -> "Layout":
        """Restore a layout from its saved arrays and metadata."""
        fields: dict[str, Any] = {name: arrays[name] for name in _ARRAY_FIELDS}
        metadata = {"n_volumes": 0} | metadata  # version 1 does not store it
        for name in _JSON_FIELDS:
            fields[name] = tuple(metadata[name]) if isinstance(metadata[name], list) else metadata[name]
        cleaning, grid = metadata["cleaning"], metadata["grid"]
        grid = grid and VoxelGrid(tuple(grid["shape"]), np.array(grid["affine"]))
        return cls(cleaning=cleaning and Cleaning(**cleaning), grid=grid, **fields)
