"""The network section of a TLSA report."""

from .. import plot
from ..tlsa import Network
from . import Report


def add_network(report: Report, network: Network) -> None:
    """Add the figure of `network` to `report`."""
    caption = "The correlation of the sources' activity, corrected for their overlap and for smooth noise."
    if (subject_count := len(network.matrices)) > 1:
        caption += (
            f" It is the mean of {subject_count} subjects. Dots mark p ≤ {network.alpha} across subjects,"
            " corrected for all edges."
        )
    with report.add_figure("Network", caption, 5) as figure:
        plot.network_matrix(network, ax=figure.subplots())
