"""Plots. Each draws on the matplotlib axes `ax`, or on new ones, and returns them."""

from .clusterless import scatter_marks
from .dynamics import mode_probability, track_graph
from .networks import network_matrix
from .replay import replay_event, replay_posterior, replay_raster
from .spikes import calibration, confusion, errors, occupancy, posterior, rate_map, rate_maps
from .tlsa import class_confusion, convergence, projection, scalp_map, sources, time_course, views, weights

__all__ = [
    "calibration",
    "class_confusion",
    "confusion",
    "convergence",
    "errors",
    "mode_probability",
    "network_matrix",
    "occupancy",
    "posterior",
    "projection",
    "rate_map",
    "rate_maps",
    "replay_event",
    "replay_posterior",
    "replay_raster",
    "scalp_map",
    "scatter_marks",
    "sources",
    "time_course",
    "track_graph",
    "views",
    "weights",
]
