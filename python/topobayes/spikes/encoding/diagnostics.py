"""Checks of training data against the animal's trajectory."""

import numpy as np

from ..._core import spikes as core
from ..._utils.types import Bools, Floats
from ..._utils.warnings import emit_warning
from ...exceptions import Argument, DataWarning
from ..data.intervals import (
    complement_intervals,
    compute_cumulative_duration,
    intersect_intervals,
    sum_durations,
)
from ..data.silences import invalidate_dropouts
from ..data.spike_trains import SpikeTrains, UnitId
from ..state_space.grid import Grid
from .rate_maps import OccupancySegments

# An epoch is reported if this fraction of it, and this many seconds, lie outside the main region.
MIN_DISCONNECTED_FRACTION, MIN_DISCONNECTED_SECONDS = 0.05, 1.0
MIN_ACTIVE_FRACTION = 0.2  # of the recorded time; less is too little to learn a unit's map from
SHRINKAGE_SECONDS = 0.25  # added to each bin's occupancy, so that a brief visit predicts few spikes


def warn_about_disconnected_regions(
    epochs: Floats, segments: OccupancySegments, grid: Grid, support: Bools
) -> None:
    """Warn about epochs that lie partly outside the most occupied connected component of `support`."""
    labels = np.r_[core.label_components(grid.to_core(), support), -1][segments.bins]
    disconnected_seconds = segments.seconds * (
        labels != np.bincount(labels + 1, segments.seconds).argmax() - 1
    )
    other_epochs = _sum_by_epoch(epochs, segments, disconnected_seconds) > np.maximum(
        MIN_DISCONNECTED_FRACTION * _sum_by_epoch(epochs, segments, segments.seconds),
        MIN_DISCONNECTED_SECONDS,
    )
    if other_epochs.any():
        first, last = np.flatnonzero(disconnected_seconds)[[0, -1]]
        emit_warning(
            DataWarning(
                Argument("position"),
                f" in {_format_epochs(epochs, other_epochs)} is not connected to the main region, for"
                f" {disconnected_seconds.sum():.0f} s between {segments.edges[first]:.10g} and"
                f" {segments.edges[last + 1]:.10g} s. If that is a rest box, another maze or lost"
                " tracking, leave it out of ",
                Argument("epochs"),
            )
        )


def invalidate_training_dropouts(
    trains: SpikeTrains, epochs: Floats, segments: OccupancySegments
) -> SpikeTrains:
    """Return `trains` without the silences that a unit's other firing in `epochs` makes implausible."""
    duration, bins = sum_durations(epochs), segments.bins.clip(0)
    if not segments.seconds.any():
        return trains

    def compute_occupancy(intervals: Floats) -> Floats:
        seconds = np.diff(compute_cumulative_duration(intervals, segments.edges))
        return np.bincount(bins, seconds * (segments.bins >= 0)).astype(float)

    def predict_counts(unit: UnitId, silences: Floats) -> Floats:
        recorded = intersect_intervals(epochs, trains.valid.get(unit, epochs))
        active = intersect_intervals(recorded, complement_intervals(silences))
        if sum_durations(active) < MIN_ACTIVE_FRACTION * sum_durations(recorded):
            return np.zeros(len(silences))
        occupancy, spike_bins = compute_occupancy(active), segments.get_bins(trains.times[unit])
        counts = np.bincount(spike_bins[spike_bins >= 0], minlength=len(occupancy))
        rates = counts / (occupancy + SHRINKAGE_SECONDS)
        return np.array(
            [rates @ compute_occupancy(intersect_intervals(recorded, each[None])) for each in silences]
        )

    # The highest rate that a unit can have had while it was active.
    max_rates = {
        unit: float(np.diff(times.searchsorted(epochs)).sum()) / (MIN_ACTIVE_FRACTION * duration)
        for unit, times in trains.times.items()
    }
    return invalidate_dropouts(trains, epochs, max_rates, predict_counts)


def _sum_by_epoch(epochs: Floats, segments: OccupancySegments, segment_values: Floats) -> Floats:
    return np.diff(np.interp(epochs, segments.edges, np.r_[0, np.cumsum(segment_values)]))[:, 0]


def _format_epochs(epochs: Floats, is_selected: Bools, max_count: int = 5) -> str:
    names = [f"epoch {i} ({epochs[i, 0]:.10g} to {epochs[i, 1]:.10g} s)" for i in np.flatnonzero(is_selected)]
    return ", ".join(names[:max_count]) + (
        f" and {len(names) - max_count} more" if len(names) > max_count else ""
    )
