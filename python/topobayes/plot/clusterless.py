"""Plots of the marks of unsorted spikes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..exceptions import ParameterError
from ._common import BLUE, Axes, get_axes

if TYPE_CHECKING:
    from ..spikes import MarkedSpikes

_MAX_POINTS = 8000


def scatter_marks(spikes: MarkedSpikes, group_id: int, *, ax: Axes | None = None) -> Axes:
    """Draw the two most variable marks of one group against each other, or a single mark over time."""
    rows = np.flatnonzero(spikes.group_ids == group_id)
    if not len(rows):
        raise ParameterError("group_id", group_id, f"a group of spikes, such as {spikes.group_ids[0]}")
    title, rows = f"group {group_id} · {len(rows):,} spikes", rows[:: len(rows) // _MAX_POINTS + 1]
    values = np.ma.masked_invalid(spikes.marks[rows])
    variances = values.var(axis=0).filled(-1)
    channels = np.sort(np.argsort(-variances)[: min(2, max(1, (variances >= 0).sum()))])
    axes = [("time (s)", spikes.times[rows]), *((f"mark {c}", values[:, c]) for c in channels)][-2:]
    ax = get_axes(ax)
    ax.plot(
        axes[0][1], axes[1][1], ".", color=BLUE, markersize=1.5, alpha=0.4, markeredgewidth=0, rasterized=True
    )
    ax.set(xlabel=axes[0][0], ylabel=axes[1][0], title=title)
    return ax
