"""Plots of a track graph, and of the modes of a decoder's dynamics."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .._utils.validation import as_float_array
from ..exceptions import ParameterError
from ._common import BLUE, GREY, ORANGE, Axes, format_axis_label, get_axes

if TYPE_CHECKING:
    from ..spikes import Decoded, TrackGraph

_MODE_COLORS = ("#c9ced6", BLUE, ORANGE, "#2f9e44", "#9c36b5", "#f2c037", "#0c8599")


def track_graph(
    track: TrackGraph, position: ArrayLike | None = None, *, unit: str = "", ax: Axes | None = None
) -> Axes:
    """Draw the first two coordinates of a track's edges, with their indices and directions.

    Parameters
    ----------
    track
    position : (n, D), optional
        Tracking to draw beneath it.
    unit
        The unit of position, for the labels.
    """
    ax = get_axes(ax)

    def to_plane(points: ArrayLike) -> np.ndarray:
        return np.pad(np.asarray(points), ((0, 0), (0, 1)))[:, :2]

    if position is not None:
        points = as_float_array("position", position, allow_nan=True)
        ax.plot(
            *to_plane(points.reshape(len(points), -1)).T,
            color=GREY,
            linewidth=0.3,
            alpha=0.6,
            rasterized=True,
        )
    nodes = to_plane(track.nodes)
    for index, (start, stop) in enumerate(nodes[track.edges]):
        ax.annotate("", stop, start, arrowprops={"arrowstyle": "-|>", "color": BLUE, "linewidth": 2})
        box = {"boxstyle": "circle", "facecolor": "white", "edgecolor": BLUE}
        x, y = (start + stop) / 2
        ax.text(x, y, str(index), ha="center", va="center", bbox=box, zorder=5)
    ax.plot(*nodes.T, "o", color=BLUE)
    ax.set(xlabel=format_axis_label("x", unit), ylabel=format_axis_label("y", unit), aspect="equal")
    return ax


def mode_probability(decoded: Decoded, *, ax: Axes | None = None) -> Axes:
    """Draw the probability of each mode over time, stacked."""
    if not len(decoded):
        raise ParameterError("decoded", 0, "at least one window", attribute="length")
    ax = get_axes(ax)
    layers = np.nan_to_num(decoded.mode_probability.T)
    ax.stackplot(
        decoded.times, layers, labels=decoded.mode_names, colors=_MODE_COLORS, linewidth=0, rasterized=True
    )
    ax.set(xlabel="time (s)", ylabel="P(mode)", ylim=(0, 1))
    ax.margins(x=0)
    ax.ticklabel_format(axis="x", useOffset=False, style="plain")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=len(layers), frameon=False, borderaxespad=0)
    return ax
