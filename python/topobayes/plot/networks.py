"""Plots of a network of TLSA sources."""

import numpy as np

from ..tlsa import Network
from ._common import Axes, get_axes


def network_matrix(network: Network, *, ax: Axes | None = None) -> Axes:
    """Draw the mean edges of `network`, with a dot on each significant one."""
    ax, size = get_axes(ax), len(network.mean)
    edges = np.where(np.eye(size, dtype=bool), np.nan, network.mean)
    limit, extent = np.abs(np.nan_to_num(edges)).max() or 1, (0.5, size + 0.5, size + 0.5, 0.5)
    image = ax.imshow(edges, "RdBu_r", vmin=-limit, vmax=limit, interpolation="nearest", extent=extent)
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label="correlation")
    rows, columns = np.nonzero(network.significant)
    ax.scatter(columns + 1, rows + 1, min(16, (80 / size) ** 2), "black", edgecolors="white", linewidths=0.4)
    ax.set(xlabel="source", ylabel="source")
    ax.locator_params(integer=True, min_n_ticks=1, nbins=20)
    return ax
