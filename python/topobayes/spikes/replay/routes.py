"""The routes through a track graph on which events are scored."""

from itertools import combinations, pairwise

import numpy as np

from ..._utils.types import Floats
from ...exceptions import Argument, InputError
from ..state_space.track_graph import TrackGraph

MAX_ROUTES = 100


def list_routes(graph: TrackGraph) -> dict[str, Floats]:
    """Return the corners of routes that cover every edge, by name. A loop ends on its first corner.

    These are the shortest route between each pair of dead ends, the shortest loop through each edge and, for
    an edge on none of those, the longest of the shortest routes between two nodes that pass along it.
    """
    from scipy.sparse import csgraph, csr_array

    node_count = len(graph.nodes)

    def find_shortest_routes(lengths: Floats, source: int) -> tuple[Floats, list[list[int]]]:
        is_kept = np.isfinite(lengths)
        edges = graph.edges[is_kept].T.astype(np.int32)
        matrix = csr_array((lengths[is_kept], tuple(edges)), (node_count, node_count))
        distances, parents = csgraph.dijkstra(matrix, False, source, return_predecessors=True)
        routes = [[source] for _ in range(node_count)]
        for node in np.argsort(distances)[1 : np.isfinite(distances).sum()]:
            routes[node] = [*routes[parents[node]], int(node)]
        return distances, routes

    def get_edges(route: list[int]) -> frozenset[frozenset[int]]:
        return frozenset(map(frozenset, pairwise(route)))

    def add_route(route: list[int]) -> None:
        routes.setdefault(get_edges(route), route)
        if len(routes) > MAX_ROUTES:
            raise InputError(
                Argument("track"), f" has over {MAX_ROUTES} routes. Choose some with ", Argument("paths")
            )

    routes: dict[frozenset[frozenset[int]], list[int]] = {}
    dead_ends = np.flatnonzero(np.bincount(graph.edges.ravel()) == 1).tolist()
    for first, last in combinations(dead_ends, 2):
        add_route(find_shortest_routes(graph.edge_lengths, first)[1][last])
    for index, (first, last) in enumerate(graph.edges.tolist()):
        others = np.where(np.arange(len(graph.edges)) == index, np.inf, graph.edge_lengths)
        distances, by_node = find_shortest_routes(others, last)
        if np.isfinite(distances[first]):
            add_route([first, *by_node[first]])
    for edge in map(frozenset, graph.edges.tolist()):
        if not any(edge in edges for edges in routes):
            candidates = (
                (distance, route)
                for source in np.unique(graph.edges).tolist()
                for distance, route in zip(*find_shortest_routes(graph.edge_lengths, source))
                if route[0] < route[-1] and edge in get_edges(route)
            )
            add_route(max(candidates)[1])
    return {_format_route(route): graph.nodes[route] for route in routes.values()}


def _format_route(route: list[int]) -> str:
    return f"loop {' '.join(map(str, route[:-1]))}" if route[0] == route[-1] else f"{route[0]} to {route[-1]}"
