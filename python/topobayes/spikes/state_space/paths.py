"""Projection of position onto a polyline."""

import numpy as np
from numpy.typing import ArrayLike

from ..._utils.types import Floats
from ..._utils.validation import as_float_array, check_positive
from ...exceptions import ParameterError


def linearize(position: ArrayLike, path: ArrayLike, max_distance: float | None = None) -> Floats:
    """Project tracking onto a path.

    Parameters
    ----------
    position : (n, D)
    path : (corners, D)
        Joined by straight lines. For a loop, repeat the first corner at the end.
    max_distance
        A position farther than this from the path gives NaN.

    Returns
    -------
    (n,)
        The distance along the path to its nearest point; NaN where position is NaN.
    """
    corners, distances = as_path("path", path)
    points = as_float_array("position", position, allow_nan=True)
    if points.ndim != 2 or points.shape[1] != corners.shape[1]:
        raise ParameterError(
            "position",
            points.shape,
            f"(samples, {corners.shape[1]}), the dimensions of the path",
            attribute="shape",
        )
    limit = np.inf if max_distance is None else check_positive("max_distance", max_distance)
    nearest, result = np.full(len(points), np.nextafter(limit**2, np.inf)), np.full(len(points), np.nan)
    coordinates = np.ascontiguousarray(points.T)
    for corner, segment, start, length in zip(
        corners, np.diff(corners, axis=0), distances, np.diff(distances)
    ):
        offsets = coordinates - corner[:, None]
        forward = (segment / length @ offsets).clip(0, length)
        offsets -= np.outer(segment / length, forward)
        squared = np.einsum("ij,ij->j", offsets, offsets)
        closer = squared < nearest
        nearest[closer], result[closer] = squared[closer], start + forward[closer]
    return result


def as_path(name: str, path: ArrayLike) -> tuple[Floats, Floats]:
    """Return a path's distinct (n, D) corners and their (n,) cumulative distances."""
    corners = as_float_array(name, path)
    if corners.ndim == 2 and len(corners):
        corners = corners[np.r_[True, np.diff(corners, axis=0).any(1)]]
    if corners.ndim != 2 or len(corners) < 2:
        raise ParameterError(
            name, np.shape(path), "(corners, dimensions), with two distinct corners", attribute="shape"
        )
    return corners, np.r_[0, np.cumsum(np.linalg.norm(np.diff(corners, axis=0), axis=1))]
