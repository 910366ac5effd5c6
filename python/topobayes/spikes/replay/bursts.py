"""Population bursts: the candidates for replay."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ..._utils.memory import check_memory
from ..._utils.types import Floats
from ..._utils.validation import check_integer, check_positive
from ..behavior import Behavior, check_behavior
from ..data.checks import check_epochs, find_recorded_intervals
from ..data.intervals import as_intervals, contains_times, find_runs, merge_intervals, sum_durations
from ..data.marked_trains import convert_training_spikes
from ..data.marks import MarkedSpikes
from ..data.spike_trains import Spikes, SpikeTrains
from .artifacts import remove_artifacts

SAMPLES_PER_SIGMA = 5  # of the population rate, in one standard deviation of its smoothing
BASELINE_SECONDS = 10.0  # seconds on each side of an event over which the mean rate is taken
MIN_BASELINE_SECONDS = 60.0  # a shorter epoch shares its mean and deviation with its neighbours


def find_bursts(
    spikes: Spikes | MarkedSpikes | SpikeTrains,
    epochs: ArrayLike,
    *,
    threshold: float = 3.0,
    min_duration: float = 0.1,
    max_duration: float = 0.75,
    min_units: int = 5,
    smoothing: float = 0.015,
    behavior: Behavior | None = None,
) -> Floats:
    """Find the times when the whole population fires far above its mean rate.

    Parameters
    ----------
    spikes
        As for `SpikeDecoder.fit`.
    epochs : (n, 2)
        The periods to search, in seconds. Each has its own mean and standard deviation of the rate; one
        shorter than a minute includes the nearest time of the others.
    threshold
        A burst peaks this many standard deviations above the mean, and lasts until the rate falls to it.
    min_duration, max_duration, min_units
        In seconds, and the minimum number of active units.
    smoothing
        The standard deviation in seconds of the Gaussian that smooths the population rate.
    behavior
        With tracking, running is excluded from the bursts and from the mean. Untracked time is searched.

    Returns
    -------
    (bursts, 2)
        Starts and stops in seconds.
    """
    threshold, min_units = check_positive("threshold", threshold), check_integer("min_units", min_units)
    min_seconds, max_seconds = (
        check_positive("min_duration", min_duration, allow_zero=True),
        check_positive("max_duration", max_duration),
    )
    step = check_positive("smoothing", smoothing) / SAMPLES_PER_SIGMA
    check_behavior(behavior)
    trains, given = convert_training_spikes(spikes), as_intervals("epochs", epochs)
    searched = merge_intervals(given)
    check_epochs(trains, "epochs", searched, expected_rate=0)
    check_memory(
        32 * sum_durations(searched) / step,
        f"the population rate over epochs of {sum_durations(searched):g} s",
    )
    junctions = np.intersect1d(*given.T)  # epochs that only touch stay separate
    searched = find_recorded_intervals(trains, searched)
    junctions = junctions[contains_times(searched, junctions)]
    searched = np.sort(np.r_[searched.ravel(), junctions, junctions]).reshape(-1, 2)
    unit_times, times = remove_artifacts(trains)
    rates = [
        _compute_population_rate(times, start, int((stop - start) / step), step) for start, stop in searched
    ]
    running = np.empty((0, 2)) if behavior is None else behavior.find_running(min_duration=0)
    baselines = [
        rate[~contains_times(running, start + step * np.arange(len(rate)))]
        for (start, _), rate in zip(searched, rates)
    ]
    found = [np.empty((0, 2))]
    for (start, _), rate, baseline in zip(searched, rates, _extend_baselines(baselines, step)):
        if len(baseline):
            runs = find_runs(rate > baseline.mean())
            peaks = np.r_[0, np.cumsum(rate > baseline.mean() + threshold * baseline.std())][runs]
            found.append(start + step * runs[peaks[:, 1] > peaks[:, 0]])
    bursts: Floats = np.vstack(found)
    bursts = bursts[~contains_times(running, bursts.mean(1))]
    seconds = np.diff(bursts)[:, 0]
    active = sum(np.diff(np.searchsorted(train, bursts))[:, 0] > 0 for train in unit_times)
    return bursts[(seconds >= min_seconds) & (seconds <= max_seconds) & (active >= min_units)]


def extend_to_bursts(
    spikes: Spikes | MarkedSpikes | SpikeTrains,
    events: ArrayLike,
    *,
    most: float = 0.3,
    smoothing: float = 0.015,
) -> Floats:
    """Extend events, such as ripples, while the population rate stays above its local mean.

    Parameters
    ----------
    spikes, smoothing
        As for `find_bursts`.
    events : (n, 2)
        Starts and stops in seconds. The local mean includes 10 s on each side.
    most
        The maximum extension of each end, in seconds.

    Returns
    -------
    (n, 2)
        The extended events, in the same order. Two events in one burst overlap.
    """
    step = check_positive("smoothing", smoothing) / SAMPLES_PER_SIGMA
    radius = int(np.ceil(check_positive("most", most) / step))
    trains, widened = (
        convert_training_spikes(spikes),
        np.array(as_intervals("events", events, allow_empty=True)),
    )
    check_epochs(trains, "events", widened, expected_rate=0)
    times = remove_artifacts(trains)[1]
    for event in widened if len(times) else ():
        baseline = np.clip(event + np.array([-BASELINE_SECONDS, BASELINE_SECONDS]), times[0], times[-1])
        mean = np.diff(np.searchsorted(times, baseline))[0] / max(np.ptp(baseline), step)
        before = _compute_population_rate(times, event[0] - radius * step, radius, step)[::-1]
        after = _compute_population_rate(times, event[1], radius, step)
        event += [
            sign * min(most, step * np.r_[rate > mean, False].argmin())
            for sign, rate in ((-1, before), (1, after))
        ]
    return widened


def _extend_baselines(rates: list[Floats], step: float) -> Iterator[Floats]:
    """Yield each epoch's `rates`, extended into its neighbours' to at least MIN_BASELINE_SECONDS."""
    samples, start = np.concatenate([[], *rates]), 0
    for rate in rates:
        length = min(max(len(rate), int(MIN_BASELINE_SECONDS / step)), len(samples))
        first = np.clip(start - (length - len(rate)) // 2, 0, len(samples) - length)
        yield samples[first : first + length]
        start += len(rate)


def _compute_population_rate(times: Floats, start: float, samples: int, step: float) -> Floats:
    """Spikes per second in consecutive steps from `start`, smoothed with the spikes beyond both ends too."""
    radius = 4 * SAMPLES_PER_SIGMA
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / SAMPLES_PER_SIGMA) ** 2)
    first, last = np.searchsorted(times, start + step * np.array([-radius, samples + radius]))
    steps = ((times[first:last] - start) / step + radius).astype(np.int64)
    counts = np.bincount(steps, minlength=samples + 2 * radius + 1)
    return np.convolve(counts.astype(float), kernel / kernel.sum() / step, "valid")[:samples]
