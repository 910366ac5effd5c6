"""Tests for time in which the population, or one unit, was not recorded."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._utils.types import Floats
from ..._utils.warnings import emit_warning
from ...exceptions import Argument, DataWarning
from .intervals import (
    complement_intervals,
    compute_cumulative_duration,
    compute_group_indices,
    intersect_intervals,
    merge_intervals,
    sum_durations,
)
from .significance import FALSE_ALARM_RATE, compute_silence_surprisal
from .spike_trains import SpikeTrains, UnitId, format_unit_ids

MIN_SILENCE_SECONDS = 2.0  # shorter silences of a whole population occur in sleep
MIN_POPULATION_SIZE = 5  # fewer units can all be outside their fields for any length of time
# Shapes of the gamma distribution of a unit's gain. It varies less once position is accounted for.
POPULATION_GAIN_SHAPE, UNIT_GAIN_SHAPE = 2.0, 4.0
GAP_SEARCH_STRIDE = 32  # well below the expected count of any implausible gap


def invalidate_silences(trains: SpikeTrains, epochs: Floats) -> SpikeTrains:
    """Return `trains` with population silences in merged `epochs` removed from the valid intervals."""
    silences = find_population_silences(trains, intersect_intervals(epochs, trains.any_valid))
    return (
        _exclude_silences(trains, epochs, dict.fromkeys(trains.times, silences)) if len(silences) else trains
    )


def invalidate_dropouts(
    trains: SpikeTrains,
    epochs: Floats,
    mean_rates: dict[UnitId, float],
    predict_counts: Callable[[UnitId, Floats], Floats],
) -> SpikeTrains:
    """Return `trains` with each unit's implausible silences in merged `epochs` removed from its intervals.

    `predict_counts(unit, intervals)` gives the spikes expected in each interval, given position. It is called
    only for silences that are implausible at the unit's mean rate.
    """
    if "units" in trains.skipped_checks or not len(epochs) or len(mean_rates) < MIN_POPULATION_SIZE:
        return trains
    # Bonferroni's correction, with half of the error for the silences at either end, and half for all others.
    end_count, inner_count = (
        UNIT_GAIN_SHAPE * ((2 * max(test_count, 1) / FALSE_ALARM_RATE) ** (1 / UNIT_GAIN_SHAPE) - 1)
        for test_count in (2 * len(mean_rates), sum(mean_rates.values()) * sum_durations(epochs))
    )
    bounds, dropouts = np.array([epochs[0, 0], epochs[-1, 1]]), {}
    (start, stop), duration = bounds.tolist(), sum_durations(epochs)
    for unit, rate in mean_rates.items():
        if rate * duration < end_count or (times := trains.times.get(unit)) is None:
            continue
        first, last = times.searchsorted(bounds).tolist()
        times = times[first:last]
        if (
            len(times) > 1
            and rate * max(times[0] - start, stop - times[-1]) < end_count
            and not _has_gap(times, inner_count / rate)
        ):
            continue
        edges = np.concatenate([[start], times, [stop]])
        recorded = intersect_intervals(epochs, trains.valid.get(unit, epochs))
        limits = np.full(len(edges) - 1, inner_count)
        limits[[0, -1]] = end_count
        rows = np.flatnonzero(rate * np.diff(compute_cumulative_duration(recorded, edges)) > limits)
        if len(rows):
            silences = np.column_stack([edges[rows], edges[rows + 1]])
            if len(silences := silences[predict_counts(unit, silences) > limits[rows]]):
                dropouts[unit] = merge_intervals(silences)
    if not dropouts:
        return trains
    union = np.vstack(list(dropouts.values()))
    emit_warning(
        DataWarning(
            "these units stop firing where their rate maps predict many spikes, and are left out while silent"
            f" (between {union.min():.10g} and {union.max():.10g} s): {format_unit_ids(dropouts, 50)}. ",
            Argument("skip_checks", "units"),
            " keeps them",
        )
    )
    return _exclude_silences(trains, epochs, dropouts)


def _has_gap(times: Floats, min_duration: float) -> bool:
    """Return whether consecutive `times` are ever `min_duration` apart. A subsample rules out most trains."""
    return times[-1] - times[0] >= min_duration and all(
        (sample[1:] - sample[:-1]).max(initial=times[-1] - sample[-1]) >= min_duration
        for sample in (times[::GAP_SEARCH_STRIDE], times)
    )


def _exclude_silences(trains: SpikeTrains, epochs: Floats, silences: dict[UnitId, Floats]) -> SpikeTrains:
    # Valid intervals are finite, since fitting integrates over them.
    times = np.r_[epochs.ravel(), trains.span or ()]
    bounds = np.array([[times.min(), np.nextafter(times.max(), np.inf)]])
    valid = {
        unit: intersect_intervals(trains.valid.get(unit, bounds), complement_intervals(intervals))
        for unit, intervals in silences.items()
    }
    return replace(trains, valid=trains.valid | valid)


def find_population_silences(trains: SpikeTrains, epochs: Floats) -> Floats:
    """Return, and warn about, the parts of `epochs` in which no unit fires for implausibly long."""
    is_skipped = "silence" in trains.skipped_checks or len(trains.times) < MIN_POPULATION_SIZE
    if is_skipped or not len(epochs) or trains.span is None:
        return np.empty((0, 2))
    gaps = _find_gaps(trains, epochs, trains.span)
    if len(gaps):
        gaps = _select_implausible_gaps(trains, gaps, trains.span)
    silences = intersect_intervals(epochs, gaps)
    # A short event can begin or end with silence, even if nothing was recorded around it.
    is_whole_epoch = np.isin(silences, epochs).all(1)
    silences = silences[is_whole_epoch | (silences[:, 1] - silences[:, 0] >= MIN_SILENCE_SECONDS / 2)]
    if len(silences):
        start, stop = silences[np.diff(silences).argmax()]
        emit_warning(
            DataWarning(
                "no unit in ",
                Argument("spikes"),
                f" fires from {start:.10g} to {stop:.10g} s. Such silences"
                f" ({sum_durations(silences):.0f} s in all) are treated as not recorded; ",
                Argument("skip_checks", "silence"),
                " keeps them",
            )
        )
    return silences


def _find_gaps(trains: SpikeTrains, epochs: Floats, span: tuple[float, float]) -> Floats:
    """Return the intervals without a spike that touch `epochs` and are too long for a Poisson process."""
    seconds = min(span[1] - span[0], sum_durations(trains.any_valid))
    min_duration = max(
        MIN_SILENCE_SECONDS, math.log(trains.spike_count / FALSE_ALARM_RATE) * seconds / trains.spike_count
    )
    # Each such gap holds a probe, and runs from the last spike before it to the first one after.
    starts, stops = epochs.clip(span[0] - min_duration, span[1] + min_duration).T
    sizes = np.ceil((stops - starts) / min_duration).astype(np.int64) + 1
    probes = np.repeat(starts, sizes) + min_duration * compute_group_indices(sizes)
    probes = np.minimum(probes, np.repeat(stops, sizes))
    before = np.full(len(probes), min(epochs[0, 0], span[0]))
    after = np.full(len(probes), max(epochs[-1, 1], span[1]))
    for times in sorted(filter(len, trains.times.values()), key=len, reverse=True):
        i = times.searchsorted(probes)
        np.maximum(before, times[i - 1], out=before, where=i > 0)
        np.minimum(after, times[i % len(times)], out=after, where=i < len(times))
        is_long = after - before >= min_duration
        before, after, probes = before[is_long], after[is_long], probes[is_long]
        if not len(probes):
            return np.empty((0, 2))
    return merge_intervals(np.column_stack([np.nextafter(before, np.inf), after]))


def _select_implausible_gaps(trains: SpikeTrains, gaps: Floats, span: tuple[float, float]) -> Floats:
    """Return the `gaps` that the Benjamini–Hochberg procedure rejects, taking units as independent.

    A unit's rate is the inverse of the mean wait for its next spike, 2 Σ ISI / Σ ISI², outside the gaps.
    That is the rate of a Poisson unit, and near the out-of-field rate of a place cell.
    """
    active = intersect_intervals(np.array([span]), complement_intervals(gaps))
    surprisal, test_count = np.zeros(len(gaps)), float(len(gaps))
    for unit, times in trains.times.items():
        recorded, seconds = active, gaps[:, 1] - gaps[:, 0]
        if (valid := trains.valid.get(unit)) is not None:
            recorded = intersect_intervals(active, valid)
            valid = intersect_intervals(valid, np.array([[gaps[0, 0], gaps[-1, 1]]]))
            seconds = np.diff(compute_cumulative_duration(valid, gaps))[:, 0]
        if len(times) and (duration := sum_durations(recorded)):
            intervals = np.diff(compute_cumulative_duration(recorded, times), prepend=0, append=duration)
            rate = min(2 * duration / float(intervals @ intervals), len(times) / duration)
            surprisal += compute_silence_surprisal(rate * seconds, POPULATION_GAIN_SHAPE)
            test_count += rate * duration
    ordered = np.sort(surprisal)[::-1]
    is_rejected = ordered > np.log(test_count / FALSE_ALARM_RATE / np.arange(1, len(gaps) + 1))
    return gaps[surprisal >= ordered[is_rejected].min(initial=np.inf)]
