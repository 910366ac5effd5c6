"""Mazes as graphs of straight edges."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._core import spikes as core
from ..._utils.types import Bools, Floats, Ints
from ..._utils.validation import as_float_array, as_numeric_array, check_positive
from ...exceptions import Argument, InputError, ParameterError
from .grid import MAX_BINS, Grid

# A sample this far from every edge, relative to the diagonal of the nodes' bounding box, is off the track.
MAX_DISTANCE_FRACTION = 0.2
MIN_NEAR_FRACTION = 0.02  # with fewer samples on the track, the tracking is in another unit or frame
# The time over which a smaller projection error must offset the cost of a change of edge.
CONTINUITY_SECONDS = 0.1


class TrackGraph:
    """A maze of straight edges, which may have junctions and loops.

    Parameters
    ----------
    nodes : (n, D)
        Coordinates, in the units of the tracking.
    edges : (e, 2)
        Pairs of node indices, which must form one connected graph. Linear position runs along each edge from
        its first node to its second, through the edges in this order.

    Attributes
    ----------
    nodes, edges
    edge_lengths : (e,)
    edge_offsets : (e + 1,)
        The linear position at which each edge starts, and last the total length.

    Examples
    --------
    >>> import topobayes as tb
    >>> t_maze = tb.TrackGraph([(0, 0), (0, 80), (-40, 80), (40, 80)], [(0, 1), (1, 2), (1, 3)])
    >>> t_maze.linearize([(2, 30), (10, 79)])
    (array([ 30., 130.]), array([0, 2]))
    """

    def __init__(self, nodes: ArrayLike, edges: ArrayLike) -> None:
        self.nodes = np.array(as_float_array("nodes", nodes))
        if self.nodes.ndim != 2 or not self.nodes.size:
            raise ParameterError("nodes", self.nodes.shape, "(nodes, dimensions)", attribute="shape")
        pairs = as_numeric_array("edges", edges)
        if pairs.ndim != 2 or pairs.shape[1] != 2:
            raise ParameterError("edges", pairs.shape, "(edges, 2)", attribute="shape")
        if not (np.isfinite(pairs) & (pairs == np.round(pairs))).all():
            raise InputError(Argument("edges"), " holds fractions or NaN; expected indices into nodes")
        self.edges = pairs.astype(np.int64)
        try:
            self._geometry = core.TrackGeometry(self.nodes, self.edges)
        except ValueError as error:
            raise InputError(str(error)) from None
        _, first_rows = np.unique(np.sort(self.edges), axis=0, return_index=True)
        if repeats := sorted(set(range(len(self.edges))) - set(first_rows.tolist())):
            raise ParameterError(
                f"edges[{repeats[0]}]", self.edges[repeats[0]].tolist(), "each edge only once"
            )
        vectors = self.nodes[self.edges[:, 1]] - self.nodes[self.edges[:, 0]]
        self.edge_lengths = np.linalg.norm(vectors, axis=1)
        self.edge_offsets = np.r_[0, np.cumsum(self.edge_lengths)]
        self.edge_directions = vectors / self.edge_lengths[:, None]
        for array in (self.nodes, self.edges):
            array.flags.writeable = False  # a change would not reach the core

    def linearize(self, points: ArrayLike) -> tuple[Floats, Ints]:
        """Project each point onto its nearest edge.

        Parameters
        ----------
        points : (n, D)

        Returns
        -------
        linear_position, edge_index : (n,)
            NaN and −1 where a point is NaN.
        """
        projections, is_finite = self._project(points)
        edge, offset = projections["edge"], projections["offset"]
        return np.where(is_finite, self.edge_offsets[edge] + offset, np.nan), np.where(is_finite, edge, -1)

    def get_points(self, linear_position: ArrayLike) -> Floats:
        """Return the (..., D) coordinates of each linear position; NaN outside the track."""
        linear = np.asarray(linear_position, float)
        linear = np.where((linear >= 0) & (linear <= self.edge_offsets[-1] * (1 + 1e-12)), linear, np.nan)
        edge = np.searchsorted(self.edge_offsets[1:-1], linear, side="right")
        return self._to_coordinates(edge, linear - self.edge_offsets[edge])

    def compute_distance(self, a: ArrayLike, b: ArrayLike) -> Floats:
        """Return the length of the shortest route between the projections of (..., D) points `a` and `b`."""
        a, b = np.broadcast_arrays(a, b)
        (first, is_first_finite), (second, is_second_finite) = self._project(a), self._project(b)
        distances = self._geometry.compute_distances(first, second)
        return np.where(is_first_finite & is_second_finite, distances, np.nan).reshape(a.shape[:-1])

    def find_points_on_track(self, position: Floats) -> Bools:
        """Return a mask of the (n, D) tracking samples that are near an edge."""
        projections = self._project(position, "position")[0]
        distances = np.linalg.norm(
            position - self._to_coordinates(projections["edge"], projections["offset"]), axis=1
        )
        limit = MAX_DISTANCE_FRACTION * np.linalg.norm(np.ptp(self.nodes, axis=0))
        is_near = distances <= limit
        if is_near.mean() < MIN_NEAR_FRACTION or np.ptp(position[is_near], axis=0).max() < limit / 2:
            raise InputError(
                Argument("position"),
                f" runs from {position.min(0).round(2)} to {position.max(0).round(2)}, but the nodes of ",
                Argument("track"),
                f" from {self.nodes.min(0)} to {self.nodes.max(0)}. Are both in the same unit and frame?",
            )
        return is_near

    def project_trajectory(self, position: Floats, seconds: Floats, is_continuous: Bools) -> Floats:
        """Return (n, D) points on the track for the samples, without flicker between edges at a junction.

        `seconds` and `is_continuous` describe the n − 1 steps between samples.
        """
        weights = np.full(len(position), np.median(seconds) / CONTINUITY_SECONDS)
        projections = self._geometry.project_trajectory(position, weights, np.r_[False, is_continuous])
        return self._to_coordinates(projections["edge"], projections["offset"])

    def to_core(self, bin_counts: Ints) -> core.TrackSpace:
        return core.TrackSpace(self._geometry, bin_counts)

    def _project(self, points: ArrayLike, name: str = "points") -> tuple[NDArray[Any], Bools]:
        array = as_float_array(name, points, allow_nan=True)
        if array.shape[-1:] != self.nodes.shape[1:]:
            raise ParameterError(
                name, array.shape, f"(n, {self.nodes.shape[1]}), as the track's nodes", attribute="shape"
            )
        array = array.reshape(-1, array.shape[-1])
        return self._geometry.project(np.nan_to_num(array)), np.isfinite(array.sum(1))

    def _to_coordinates(self, edge: Ints, offset: Floats) -> Floats:
        return self.nodes[self.edges[edge, 0]] + offset[..., None] * self.edge_directions[edge]

    def __reduce__(self) -> tuple[Any, ...]:
        return TrackGraph, (self.nodes, self.edges)

    def __repr__(self) -> str:
        return f"TrackGraph({self.nodes.tolist()}, {self.edges.tolist()})"


TrackGraph.__module__ = "topobayes"  # pickles refer to the public path


class TrackGrid(Grid):
    """Equal bins along each edge of `track`: one axis of linear position, for points of D coordinates.

    Attributes
    ----------
    track : TrackGraph
    bin_counts : (e,)
    bin_edge_index : (bins,)
        The edge of the track that each bin is on.
    """

    track: TrackGraph

    def __init__(self, track: TrackGraph, bin_counts: Ints) -> None:
        self.track, self.bin_counts = track, bin_counts
        self.bin_edge_index = np.repeat(np.arange(len(bin_counts)), bin_counts)
        super().__init__([np.r_[0, np.cumsum((track.edge_lengths / bin_counts)[self.bin_edge_index])]])
        self.period = (None,) * self.coordinate_count

    @classmethod
    def from_bin_size(cls, track: TrackGraph, bin_size: object) -> "TrackGrid":
        """Return the bins of `track` whose length is nearest to `bin_size`."""
        bin_counts = np.maximum(np.rint(track.edge_lengths / check_positive("bin_size", bin_size)), 1)
        if bin_counts.sum() > MAX_BINS:
            raise ParameterError(
                "bin_size", bin_size, f"at most {MAX_BINS:,} bins on the track", "Is it in the track's unit?"
            )
        return cls(track, bin_counts.astype(np.int64))

    @property
    def coordinate_count(self) -> int:
        return self.track.nodes.shape[1]

    def locate(self, position: ArrayLike) -> Ints:
        """Return the bin of the track point nearest to each (n, D) position; −1 for NaN."""
        linear, edge = self.track.linearize(position)
        last_bins = np.cumsum(self.bin_counts) - 1
        bins = np.searchsorted(self.edges[0][1:-1], linear, side="right")
        return np.where(edge >= 0, bins.clip((last_bins - self.bin_counts + 1)[edge], last_bins[edge]), -1)

    def distance(self, a: ArrayLike, b: ArrayLike) -> Floats:
        """Return the distance along the track between (..., D) positions."""
        return self.track.compute_distance(a, b)

    def project_onto_axes(self, vectors: Floats, bins: Ints) -> Floats:
        return (vectors * self.track.edge_directions[self.bin_edge_index[bins]]).sum(1, keepdims=True)

    def to_core(self) -> core.StateSpace:
        return self.track.to_core(self.bin_counts)

    def __repr__(self) -> str:
        return f"<Grid: {self.size} bins on a track of {len(self.bin_counts)} edges>"
