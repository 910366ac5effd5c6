"""Removal of electrical artifacts, which appear as spikes of many units at one instant."""

import numpy as np

from ..._utils.types import Floats
from ..._utils.warnings import emit_warning
from ...exceptions import DataWarning
from ..data.intervals import contains_times, merge_intervals
from ..data.spike_trains import SpikeTrains

INSTANT_SECONDS = 0.002
CONTEXT_SECONDS = 0.025  # on each side of an instant: shorter than a population burst
MIN_UNIT_FRACTION = 0.2  # spikes in an instant per unit; ripples modulate large populations by less
SIGNIFICANCE_LEVEL = 1e-6


def remove_artifacts(trains: SpikeTrains) -> tuple[list[Floats], Floats]:
    """Return each unit's spike times and all of them merged, without those of synchronous artifacts."""
    times = np.sort(np.concatenate(list(trains.times.values())))
    artifacts = _find_artifacts(times, len(trains.times))
    if not len(artifacts):
        return list(trains.times.values()), times
    emit_warning(
        DataWarning(
            f"{len(artifacts):,} instants at which many units fire together, the first at"
            f" {artifacts[0, 0]:.3f} s, are treated as artifacts and do not count towards bursts"
        )
    )
    *by_unit, merged = (x[~contains_times(artifacts, x)] for x in (*trains.times.values(), times))
    return by_unit, merged


def _find_artifacts(times: Floats, unit_count: int) -> Floats:
    """Return the intervals that hold too many of their context's spikes, by a binomial test."""
    from scipy.special import bdtrc

    lag = max(int(MIN_UNIT_FRACTION * unit_count), 2)
    first = np.flatnonzero(times[lag:] - times[:-lag] < INSTANT_SECONDS)
    if not len(first):
        return np.empty((0, 2))
    starts = times[first]
    counts = np.searchsorted(times, starts + INSTANT_SECONDS) - first
    totals = np.searchsorted(times, starts + CONTEXT_SECONDS) - np.searchsorted(
        times, starts - CONTEXT_SECONDS
    )
    # Rounded times put the spikes of a whole clock period on one instant.
    gaps = np.diff(times)
    resolution = gaps[gaps > 1e-6].min(initial=CONTEXT_SECONDS * 2)
    probability = max(INSTANT_SECONDS, resolution) / (2 * CONTEXT_SECONDS)
    starts = starts[bdtrc(counts - 2, totals - 1, probability) < SIGNIFICANCE_LEVEL]
    return merge_intervals(np.column_stack([starts, starts + INSTANT_SECONDS]))
