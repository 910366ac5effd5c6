"""The section of a report on the marks of unsorted spikes."""

import math

import numpy as np

from .. import plot
from ..spikes import MarkedSpikes
from . import Report

_GROUPS_PER_ROW, _MAX_GROUPS = 4, 12


def add_marks(report: Report, spikes: MarkedSpikes) -> None:
    """Add a figure of the marks of the groups with the most spikes."""
    ids, counts = np.unique(spikes.group_ids, return_counts=True)
    shown = np.sort(ids[np.argsort(-counts)[:_MAX_GROUPS]])
    caption = (
        f"The two most variable marks, for {len(shown)} of {len(ids)} electrode groups. Each group's marks"
        " are divided into components, and each component has a rate map, as a sorted unit would."
    )
    column_count = min(len(shown), _GROUPS_PER_ROW)
    row_count = math.ceil(len(shown) / column_count)
    with report.add_figure("Marks", caption, 2.7 * row_count) as figure:
        for index, group_id in enumerate(shown):
            plot.scatter_marks(spikes, group_id, ax=figure.add_subplot(row_count, column_count, index + 1))
