"""Consistency checks between spikes, tracking and epochs."""

from typing import NoReturn

import numpy as np

from ..._utils.types import Floats
from ...exceptions import Argument, InputError, ParameterError
from .intervals import complement_intervals, intersect_intervals
from .silences import find_population_silences
from .spike_trains import SpikeTrains
from .tracking import Tracking

MIN_MEAN_RATE = 0.05  # Hz per unit, averaged over all units: below any real recording
MIN_RATE_RATIO = 1 / 300  # of the observed to the expected rate; times in ms give 1 / 1000
MIN_TICK_INTERVAL = 0.99  # position samples this far apart may be timed in integer ticks
# One clock's span over the other's that implies different units, with and without other evidence.
SUSPECT_SPAN_RATIO, MAX_SPAN_RATIO = 100, 500
MAX_EPOCH_OVERSHOOT = 50  # tracked spans by which epochs may run past the tracking
MAX_EPOCH_DISTANCE_SECONDS = 3600  # from the nearest spike, unless the recording is longer
MIN_SPIKE_COUNT, MIN_SPIKE_COUNT_FOR_RATE = 10, 1000  # to judge a rate, with and without other evidence
MIN_WINDOW_SECONDS = 1e-6  # below the sample interval of any acquisition system
MAX_RESOLUTION_FRACTION = 0.25  # of a window; coarser times make windows differ in effective length


def check_clocks(trains: SpikeTrains, tracking: Tracking) -> None:
    """Raise an `InputError` if spikes and tracking differ in time origin or time unit."""
    if trains.span is None:
        raise InputError(Argument("spikes"), " holds no spike")
    if "clocks" in trains.skipped_checks:
        return
    (first, last), (start, stop) = trains.span, tracking.times[[0, -1]]
    is_rate_low = trains.spike_count < MIN_MEAN_RATE * len(trains.times) * (last - first)
    in_ticks = np.median(tracking.seconds) > MIN_TICK_INTERVAL
    if last < start or first > stop:
        hint = "They do not overlap: do both count from the same zero, and is neither in samples or ms?"
    elif last - first > (SUSPECT_SPAN_RATIO if is_rate_low else MAX_SPAN_RATIO) * (stop - start):
        hint = "Are the spikes in samples or ms, not seconds?"
    elif in_ticks and stop - start > SUSPECT_SPAN_RATIO * (last - first) > 0:
        hint = "Is position timed in samples or ms, not seconds?"
    elif in_ticks and is_rate_low and trains.spike_count > MIN_SPIKE_COUNT:
        hint = "Are both in samples or ms, not seconds?"
    else:
        return
    _raise_clock_mismatch(trains.span, "position_times", (start, stop), hint)


def check_epochs(trains: SpikeTrains, name: str, epochs: Floats, expected_rate: float) -> None:
    """Raise an `InputError` if `epochs` are far from all spikes, or rates far below `expected_rate`."""
    if trains.span is None or not len(epochs) or "clocks" in trains.skipped_checks:
        return
    (first, last), (start, stop) = trains.span, (epochs.min(), epochs.max())
    if max(start - last, first - stop) > max(MAX_EPOCH_DISTANCE_SECONDS, last - first):
        _raise_clock_mismatch(trains.span, name, (start, stop), "Are they on the same clock, and in seconds?")
    is_rate_low = trains.spike_count < MIN_RATE_RATIO * expected_rate * len(trains.times) * (last - first)
    if is_rate_low and trains.spike_count > (
        MIN_SPIKE_COUNT if last - first > SUSPECT_SPAN_RATIO * (stop - start) else MIN_SPIKE_COUNT_FOR_RATE
    ):
        _raise_clock_mismatch(
            trains.span, name, (start, stop), "Are the spikes in samples or ms, not seconds?"
        )


def check_training_epochs(epochs: Floats, tracking: Tracking) -> None:
    """Raise an `InputError` for epochs in ms, which would include the held-out data."""
    first, last = tracking.times[[0, -1]]
    if epochs.max() - last > MAX_EPOCH_OVERSHOOT * (last - first) and first < epochs.max() / 1000 < last + 1:
        raise InputError(
            Argument("epochs"),
            f" run to {epochs.max():.10g} s, but ",
            Argument("position_times"),
            f" only to {last:.10g} s. Are they in ms, not seconds? To use all of the recording,"
            " leave them out",
        )


def check_resolution(trains: SpikeTrains, window: float) -> None:
    """Raise an `InputError` if the spike times are too coarse for `window`."""
    if window < MIN_WINDOW_SECONDS:
        raise ParameterError("window", window, f"at least {MIN_WINDOW_SECONDS:g} seconds")
    if trains.resolution > MAX_RESOLUTION_FRACTION * window and "resolution" not in trains.skipped_checks:
        raise InputError(
            Argument("spikes"),
            f" are float32 or float16 times with a resolution of {trains.resolution:.3g} s, too coarse for ",
            Argument("window", window),
            ". Export them again as float64 or as sample numbers, or accept the rounding with ",
            Argument("skip_checks", "resolution"),
        )


def find_recorded_intervals(trains: SpikeTrains, epochs: Floats) -> Floats:
    """Return the part of merged `epochs` in which any unit was recorded."""
    stated = intersect_intervals(epochs, trains.any_valid)
    return intersect_intervals(stated, complement_intervals(find_population_silences(trains, stated)))


def _raise_clock_mismatch(
    spikes: tuple[float, float], name: str, other: tuple[float, float], hint: str
) -> NoReturn:
    raise InputError(
        Argument("spikes"),
        f" run from {spikes[0]:.10g} to {spikes[1]:.10g} s, but ",
        Argument(name),
        f" from {other[0]:.10g} to {other[1]:.10g} s. {hint} If the times are right, use ",
        Argument("skip_checks", "clocks"),
    )
