"""The section of a report on the units' spatial tuning."""

from typing import TYPE_CHECKING

from ..plot._common import BLUE, GREY
from . import Report, format_count

if TYPE_CHECKING:
    import pandas

_SIGNIFICANCE_LEVEL = 0.01


def add_unit_statistics(report: Report, table: "pandas.DataFrame") -> None:
    """Add scatter plots of the `table` of `compute_unit_statistics`."""
    is_tuned = table["p_value"] < _SIGNIFICANCE_LEVEL
    caption = (
        f"{is_tuned.sum():,} of {format_count(len(table), 'unit')} (blue) carry more spatial information than"
        f" their circularly shifted spikes, at p < {_SIGNIFICANCE_LEVEL}. units.csv has every value."
    )
    firing = table[table["n_spikes"] > 0]
    colors = [BLUE if value else GREY for value in is_tuned[firing.index]]
    panels = [
        ("mean_rate", "information", {"xlabel": "mean rate (Hz)", "ylabel": "information (bits per spike)"}),
        ("peak_rate", "stability", {"xlabel": "peak rate (Hz)", "ylabel": "correlation between halves"}),
        ("peak_rate", "directionality", {"xlabel": "peak rate (Hz)", "ylabel": "directionality"}),
    ]
    with report.add_figure("Spatial tuning", caption, 2.7) as figure:
        for ax, (x, y, labels) in zip(figure.subplots(1, len(panels)), panels):
            ax.scatter(firing[x], firing[y], 14, colors, linewidths=0)
            ax.set(xscale="log", **labels)
