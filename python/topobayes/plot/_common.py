"""Helpers that the plots share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.optional import require_extra

with require_extra("plot"):
    from matplotlib.axes import Axes

BLUE, ORANGE, GREY = "#1f5fa8", "#e8590c", "#8a939e"

__all__ = [
    "BLUE",
    "GREY",
    "ORANGE",
    "Axes",
    "draw_confusion_matrix",
    "escape_mathtext",
    "format_axis_label",
    "get_axes",
]


def get_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new pyplot figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def escape_mathtext(text: object) -> str:
    """Escape `text` so that matplotlib does not parse it as mathtext."""
    return str(text).replace("$", r"\$")


def format_axis_label(label: str, unit: str) -> str:
    """Return an axis label such as "x (cm)"."""
    return escape_mathtext(f"{label} ({unit})" if unit else label)


def draw_confusion_matrix(
    ax: Axes, counts: NDArray[Any], edges: Sequence[float] | NDArray[Any], top: float | None
) -> Any:
    """Draw (true, decoded) counts as fractions of each true value, which is on the horizontal axis."""
    totals = counts.sum(axis=1, keepdims=True)
    fractions = np.ma.masked_where(np.broadcast_to(totals == 0, counts.shape), counts / np.maximum(totals, 1))
    vmax = top or float(np.quantile(fractions.max(axis=1).compressed(), 0.8))
    ax.pcolormesh(edges, edges, fractions.T, cmap="Blues", vmin=0, vmax=vmax, rasterized=True)
    ax.set_aspect("equal")
    return fractions
