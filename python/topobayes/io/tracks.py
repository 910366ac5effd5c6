"""Reading a maze as a graph."""

from pathlib import Path

import numpy as np

from .._utils.types import PathLike
from ..spikes import TrackGraph
from ._messages import logger
from ._sources import open_source


def read_track(path: PathLike) -> TrackGraph:
    """Read a track graph from a table, a spreadsheet, MATLAB or NumPy.

    Parameters
    ----------
    path
        Either a table with a row for each edge and the columns x1, y1, x2, y2 (and z1, z2), in which ends
        with equal coordinates are one node; or the arrays `nodes` (n, D) and `edges` (e, 2). Node indices
        count from 1 if no edge uses node 0 and one uses node n, as in MATLAB.

    Returns
    -------
    TrackGraph
    """
    source = open_source(path, "")
    nodes_name, edges_name = source.find_name(["nodes"]), source.find_name(["edges"])
    if nodes_name and edges_name:
        nodes, edges = (np.atleast_2d(source.get_parts(name)[0]) for name in (nodes_name, edges_name))
        if edges.size and edges.min() >= 1 and edges.max() == len(nodes):
            edges = edges - 1
    else:
        names = [[name for axis in "xyz" if (name := source.find_name([f"{axis}{end}"]))] for end in "12"]
        if not names[0] or len(names[0]) != len(names[1]):
            raise source.build_error("has neither the columns x1, y1, x2, y2 nor the arrays nodes and edges")
        ends = np.array([[source.get_vector(name) for name in end] for end in names], float)  # (2, D, edges)
        nodes, indices = np.unique(
            ends.transpose(2, 0, 1).reshape(-1, len(names[0])), axis=0, return_inverse=True
        )
        edges = indices.reshape(-1, 2)
    try:
        track = TrackGraph(nodes, edges)
    except ValueError as error:
        raise source.build_error(f"is not a valid track: {error}") from None
    logger.info("Took a track of %d edges from %s.", len(edges), Path(path).name)
    return track
