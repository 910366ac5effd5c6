"""The bins of the decoded variable."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._core import spikes as core
from ..._utils.types import Bools, Floats, Ints
from ..._utils.validation import as_float_array, check_positive
from ...exceptions import Argument, InputError, ParameterError

MAX_BINS = 10_000_000

Period = float | Sequence[float | None] | None
AxisIndices = int | Sequence[int]


class Grid:
    """Rectangular bins in any number of dimensions.

    Parameters
    ----------
    edges
        For each axis, its increasing bin edges. One array alone is a single axis.
    period
        The length of a circular axis, which its edges must span: one number for all axes, or one for each
        with None on linear axes.
    categorical
        The axes whose bins are categories, such as running direction. Nothing is smoothed along them.

    Attributes
    ----------
    edges, centers : tuple of arrays
    period : tuple of float or None
    categorical : tuple of int
    """

    track: Any = None
    """The `TrackGraph` that the bins lie on, if any."""

    def __init__(self, edges: Any, period: Period = None, categorical: AxisIndices = ()) -> None:
        self.edges = tuple(np.array(axis) for axis in _as_axis_arrays(edges))
        for a, axis in enumerate(self.edges):
            if len(axis) < 2 or (np.diff(axis) <= 0).any():
                raise InputError(
                    Argument("grid"), f" axis {a} is {axis}; expected two or more increasing edges"
                )
        self.centers = tuple((axis[:-1] + axis[1:]) / 2 for axis in self.edges)
        self.period, self.categorical = check_axis_types(self.ndim, period, categorical)
        for a, (axis, length) in enumerate(zip(self.edges, self.period)):
            if length and not math.isclose(axis[-1] - axis[0], length, rel_tol=1e-6):
                raise InputError(
                    Argument("grid"),
                    f" axis {a} spans {axis[-1] - axis[0]:g}, but its ",
                    Argument("period"),
                    f" is {length:g}",
                )

    @classmethod
    def from_positions(
        cls,
        position: Floats,
        bin_size: ArrayLike,
        period: Period = None,
        categorical: AxisIndices = (),
        margin: int = 0,
    ) -> "Grid":
        """Return uniform bins over finite (n, D) positions, plus `margin` at each end of a linear axis."""
        periods, categorical = check_axis_types(position.shape[1], period, categorical)
        sizes = broadcast_to_axes("bin_size", bin_size, position.shape[1], categorical)
        spans = []  # (first edge, bin size, bins)
        for a, (low, high, size, length) in enumerate(zip(position.min(0), position.max(0), sizes, periods)):
            if a in categorical:
                spans.append((low - 0.5, 1.0, high - low + 1))
            elif length:
                bins = max(np.rint(length / size), 1)
                spans.append((-length / 2 if low < 0 else 0.0, length / bins, bins))
            else:
                first = np.floor(low / size)
                spans.append(((first - margin) * size, size, np.floor(high / size) - first + 1 + 2 * margin))
        if (total := math.prod(bins for *_, bins in spans)) > MAX_BINS:
            extent = " × ".join(f"{low:g} to {high:g}" for low, high in zip(position.min(0), position.max(0)))
            raise InputError(
                Argument("bin_size"),
                f" {bin_size!s} cuts ",
                Argument("position"),
                f" ({extent}) into {total:.3g} bins; the limit is {MAX_BINS:,}. Are both in the same"
                " unit, and is the tracking free of outliers?",
            )
        return cls([first + size * np.arange(bins + 1) for first, size, bins in spans], periods, categorical)

    @classmethod
    def from_shape(
        cls, grid: Any, shape: tuple[int, ...], period: Period = None, categorical: AxisIndices = ()
    ) -> "Grid":
        """Return the grid for maps of `shape`, from a Grid, edges, centres, or None for bin indices."""
        if not isinstance(grid, Grid):
            axes = [np.arange(n, dtype=float) for n in shape] if grid is None else _as_axis_arrays(grid)
            if len(axes) != len(shape) or any(len(x) - n not in (0, 1) for x, n in zip(axes, shape)):
                raise InputError(
                    Argument("grid"),
                    f" has axes of lengths {tuple(map(len, axes))} but the maps have shape {shape}; expected"
                    " the edges or the centres of each axis, in the maps' order",
                )
            grid = cls(
                [x if len(x) > n else _compute_edges(x) for x, n in zip(axes, shape)], period, categorical
            )
            grid.centers = tuple(x if len(x) == n else c for x, n, c in zip(axes, shape, grid.centers))
        if grid.shape != shape:
            raise InputError(Argument("grid"), f" has shape {grid.shape} but the maps have shape {shape}")
        return grid

    @property
    def ndim(self) -> int:
        return len(self.edges)

    @property
    def coordinate_count(self) -> int:
        """The number of coordinates of a position."""
        return self.ndim

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis) for axis in self.centers)

    @property
    def size(self) -> int:
        """The number of bins."""
        return math.prod(self.shape)

    @property
    def spacing(self) -> Floats:
        """The mean bin size of each axis."""
        return np.array([(axis[-1] - axis[0]) / (len(axis) - 1) for axis in self.edges])

    @property
    def continuous(self) -> Bools:
        """For each axis, whether it is not categorical."""
        return ~np.isin(np.arange(self.ndim), self.categorical)

    def locate(self, position: ArrayLike) -> Ints:
        """Return the (n,) C-order bin indices of (n, D) positions; −1 for NaN or outside the grid."""
        points = np.asarray(position, dtype=float).reshape(-1, self.ndim)
        bins, inside = np.zeros(len(points), np.int64), np.ones(len(points), bool)
        for x, edges, length in zip(points.T, self.edges, self.period):
            if length:
                x = np.minimum(edges[0] + (x - edges[0]) % length, edges[-1])
            inside &= (x >= edges[0]) & (x <= edges[-1])
            bins = bins * (len(edges) - 1) + np.searchsorted(edges[1:-1], x, side="right")
        return np.where(inside, bins, -1)

    def distance(self, a: ArrayLike, b: ArrayLike) -> Floats:
        """Return the (...) distances of (..., D) positions. Circular axes wrap; categories do not count."""
        difference = wrap_differences(np.subtract(a, b, dtype=float), self.period)
        return np.linalg.norm(difference[..., self.continuous], axis=-1)

    def project_onto_axes(self, vectors: Floats, bins: Ints) -> Floats:
        """Return the (n, axes) components of (n, D) `vectors` that start in `bins`."""
        return vectors

    def to_core(self) -> core.StateSpace:
        kinds = zip(self.centers, self.period, ~self.continuous)
        return core.GridSpace([core.Axis(x.tolist(), length or 0.0, bool(kind)) for x, length, kind in kinds])

    def __repr__(self) -> str:
        axes = (f"{len(axis) - 1} bins from {axis[0]:g} to {axis[-1]:g}" for axis in self.edges)
        return f"<Grid: {' × '.join(axes)}>"


def wrap_differences(difference: Floats, periods: Sequence[float | None]) -> Floats:
    """Wrap (..., D) differences in place into ± half the period of each circular axis."""
    for a, length in enumerate(periods):
        if length:
            difference[..., a] -= length * np.rint(difference[..., a] / length)
    return difference


def check_axis_types(
    ndim: int, period: Period, categorical: AxisIndices
) -> tuple[tuple[float | None, ...], tuple[int, ...]]:
    """Return the period of each axis and the sorted indices of the categorical axes."""
    numbers = np.atleast_1d(categorical)
    if numbers.size and (
        numbers.dtype.kind not in "iu" or (numbers < -ndim).any() or (numbers >= ndim).any()
    ):
        raise ParameterError("categorical", categorical, f"axis indices below {ndim}")
    categories = tuple(sorted({int(a) % ndim for a in numbers}))
    raw_value: Any = period
    lengths = (
        list(raw_value)
        if np.ndim(raw_value)
        else [None if a in categories else raw_value for a in range(ndim)]
    )
    if len(lengths) != ndim or any(lengths[a] is not None for a in categories):
        raise ParameterError("period", period, f"one for each of {ndim} axes, None where it is not circular")
    return tuple(
        None if length is None else check_positive("period", length) for length in lengths
    ), categories


def broadcast_to_axes(
    name: str, value: ArrayLike, ndim: int, categorical: Sequence[int] = (), *, allow_zero: bool = False
) -> Floats:
    """Return (ndim,) positive numbers from a scalar or a sequence; 0 on `categorical` axes."""
    raw_value: Any = value
    values = list(raw_value) if np.ndim(raw_value) else [raw_value] * ndim
    if len(values) != ndim:
        raise InputError(
            Argument(name), f" has {len(values)} values; expected one, or one for each of {ndim} axes"
        )
    return np.array(
        [
            0.0 if a in categorical else check_positive(name, x, allow_zero=allow_zero)
            for a, x in enumerate(values)
        ]
    )


def _as_axis_arrays(grid: Any) -> list[Floats]:
    if not np.iterable(grid) or not list(grid):
        raise ParameterError("grid", grid, "a Grid, or an array for each axis")
    axes = [as_float_array("grid", axis) for axis in ([grid] if np.ndim(next(iter(grid))) == 0 else grid)]
    if any(axis.ndim != 1 for axis in axes):
        raise InputError(
            Argument("grid"), f" has axes of shapes {[axis.shape for axis in axes]}; expected 1-D arrays"
        )
    return axes


def _compute_edges(centers: Floats) -> Floats:
    if len(centers) == 1:
        return centers + np.array([-0.5, 0.5])
    if (np.diff(centers) <= 0).any():
        raise InputError(
            Argument("grid"),
            f" has the centres {centers}; expected increasing values. Flip that axis of the maps too",
        )
    midpoints = (centers[:-1] + centers[1:]) / 2
    return np.concatenate([2 * centers[:1] - midpoints[:1], midpoints, 2 * centers[-1:] - midpoints[-1:]])
