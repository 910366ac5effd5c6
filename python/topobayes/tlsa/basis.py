"""Families of source images: the built-in Gaussians, or the user's own function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._core import tlsa as core
from .._utils.types import Floats
from .._utils.validation import as_float_array
from ..exceptions import Argument, InputError

BasisFunction: TypeAlias = Callable[[Floats, Floats], tuple[ArrayLike, ArrayLike]]
"""`f(parameters, coords)` returns one image (V,) and its derivatives by each parameter (M, V)."""


@dataclass(frozen=True)
class Basis:
    """A family of images. `exact` keeps the far tails of each image, which a fit otherwise skips."""

    family: str | BasisFunction
    exact: bool = False

    @property
    def is_gaussian(self) -> bool:
        return isinstance(self.family, str)

    @property
    def has_time_axis(self) -> bool:
        """Whether the last coordinate is time, with a width of its own."""
        return isinstance(self.family, str) and self.family == "spatiotemporal"

    @property
    def is_spatial(self) -> bool:
        """Whether all coordinates are spatial, so that distances between features are meaningful."""
        return self.is_gaussian and not self.has_time_axis

    @property
    def n_widths(self) -> int:
        """The number of log widths after the center in a Gaussian's parameters."""
        return 1 + self.has_time_axis

    def compute_images(self, parameters: Floats, coords: Floats) -> Floats:
        """Return the images (K, V) of `parameters` (K, M) at `coords` (V, D)."""
        if self.is_gaussian:
            return core.compute_gaussian_images(parameters, coords, self.has_time_axis)
        return np.array([self.evaluate_function(source, coords)[0] for source in parameters])

    def build_geometry(self, coords: Floats) -> core.TiledGeometry:
        """Sort `coords` (V, D) into the core's tiles."""
        if self.is_gaussian and not self.n_widths <= coords.shape[1] <= core.max_axes:
            order = ", with time last" if self.has_time_axis else ""
            expected = f"{self.n_widths} to {core.max_axes} for the {self.family} basis{order}"
            raise InputError(Argument("coords"), f" has {coords.shape[1]} columns; expected {expected}")
        return core.TiledGeometry(coords, self.has_time_axis)

    def allocate_subject_data(
        self, geometry: core.TiledGeometry, coords: Floats, rows: int
    ) -> core.SubjectData:
        """Allocate uninitialized storage for `rows` images at `coords` (V, D)."""
        function = None if self.is_gaussian else lambda parameters: self.evaluate_function(parameters, coords)
        return core.SubjectData(geometry, function, self.exact, rows)

    def evaluate_function(self, parameters: Floats, coords: Floats) -> Floats:
        """Return the user's image stacked on its derivatives (1 + M, V), at `parameters` (M,)."""
        assert callable(self.family)
        result = self.family(np.array(parameters), coords)
        expected = f"an image {(len(coords),)} and its derivatives {(len(parameters), len(coords))}"
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise InputError(
                Argument("basis"), f" returned a {type(result).__name__}; expected a pair: {expected}"
            )
        try:
            image, derivatives = as_float_array("image", result[0]), as_float_array("derivatives", result[1])
        except ValueError as error:
            raise InputError(
                Argument("basis"),
                f" at parameters {parameters}: {error}. Would ",
                Argument("bounds"),
                " avoid this?",
            ) from None
        if image.shape != (len(coords),) or derivatives.shape != (len(parameters), len(coords)):
            raise InputError(
                Argument("basis"),
                f" returned shapes {image.shape} and {derivatives.shape}; expected {expected}",
            )
        return np.vstack([image, derivatives])
