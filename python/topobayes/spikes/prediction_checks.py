"""The checks that precede decoding, and the treatment of windows in which nothing was recorded."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.types import Bools, Floats, Ints
from .data.checks import check_resolution
from .data.intervals import intersect_intervals, merge_intervals, sum_durations
from .data.silences import invalidate_dropouts, invalidate_silences
from .data.spike_trains import SpikeTrains, UnitId
from .goodness_of_fit import FitTest, MapSample, WindowSample, check_fit

RUNNING_DYNAMICS = ("random_walk", "momentum")
# Windows in the sample. Decoding without dynamics is fast, and is never refused, so it has fewer.
SAMPLE_SIZE, INDEPENDENT_SAMPLE_SIZE = 256, 64
# The longest unrecorded gap that each kind of dynamics bridges, in seconds.
MAX_BRIDGED_SECONDS = {"random_walk": 1.0, "momentum": 1.0, "switching": 0.1}


def check_spikes(
    maps: MapSample,
    trains: SpikeTrains,
    epochs: Floats,
    window: float,
    dynamics: str | None,
    is_scored: Callable[[Floats], Bools] | None = None,
) -> tuple[SpikeTrains, float]:
    """Return `trains` with unrecorded time made invalid, and the goodness of fit in bits per spike.

    With `is_scored`, the fit is judged only at the times for which it is true.
    """
    check_resolution(trains, window)
    merged = merge_intervals(epochs)
    trains = invalidate_silences(trains, merged)
    recorded = intersect_intervals(merged, trains.any_valid)
    if not maps.units or not len(recorded):
        return trains, np.nan
    sample_size = SAMPLE_SIZE if dynamics else INDEPENDENT_SAMPLE_SIZE
    sample = WindowSample.from_epochs(trains, maps.units, recorded, sample_size)
    if (checked := _invalidate_lost_units(maps, trains, recorded)) is not trains:
        trains, sample = checked, sample.exclude_dropouts(checked, maps.units)
    if is_scored:
        sample = sample.select_windows(is_scored(sample.centers))
    if "fit" in trains.skipped_checks:
        return trains, FitTest(maps, sample).bits_per_spike
    return trains, check_fit(maps, sample, recorded, is_running=dynamics in RUNNING_DYNAMICS)


def mask_unobserved(
    arrays: dict[str, NDArray[Any]], epoch: Ints, step: float, dynamics: str | None, causal: bool
) -> None:
    """Set the core's estimates to NaN in unobserved windows, except in gaps that `dynamics` bridge."""
    observed = arrays["observed"]
    if observed.all():
        return
    is_boundary = np.r_[True, epoch[1:] != epoch[:-1], True]
    edges = np.flatnonzero(is_boundary | np.r_[True, observed[1:] != observed[:-1], True])
    lengths = np.diff(edges)
    has_neighbor = ~is_boundary[edges[:-1]] | (~is_boundary[edges[1:]] & (not causal))
    is_bridged = has_neighbor & (lengths * step <= MAX_BRIDGED_SECONDS.get(dynamics or "", 0))
    is_missing = ~observed & ~np.repeat(is_bridged, lengths)
    for name in arrays.keys() & {"map", "mean", "spread", "posterior", "path", "mode_probability"}:
        arrays[name][is_missing] = np.nan
    arrays["region_bins"][is_missing] = 0


def _invalidate_lost_units(maps: MapSample, trains: SpikeTrains, epochs: Floats) -> SpikeTrains:
    @cache
    def compute_expected_counts() -> tuple[Floats, dict[UnitId, Floats]]:
        # Position is estimated with the silent units included, which can only lower their expected counts.
        sample = WindowSample.from_epochs(trains, maps.units, epochs, SAMPLE_SIZE)
        counts = (
            maps.estimate_rates(sample) * sample.is_recorded * sum_durations(epochs) / len(sample.centers)
        )
        return sample.centers, dict(zip(maps.units, counts))

    def predict_counts(unit: UnitId, silences: Floats) -> Floats:
        times, counts = compute_expected_counts()
        return np.diff(np.r_[0, np.cumsum(counts[unit])][np.searchsorted(times, silences)])[:, 0]

    return invalidate_dropouts(
        trains, epochs, dict(zip(maps.units, maps.mean_rates.tolist())), predict_counts
    )
