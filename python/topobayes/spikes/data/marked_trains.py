"""The conversion of any accepted spikes, sorted or marked, to trains."""

from dataclasses import dataclass, field, replace
from typing import Any

from ...exceptions import Argument, InputError
from .intervals import as_intervals, intersect_intervals, merge_intervals
from .mark_codebook import MarkCodebook
from .marks import MarkedSpikes
from .spike_trains import CheckNames, SpikeTrains, ValidIntervals, as_spike_trains


@dataclass(frozen=True)
class MarkedTrains(SpikeTrains):
    """The trains of the components of `codebook`, into which `source` was quantised."""

    codebook: MarkCodebook = field(kw_only=True)
    source: MarkedSpikes = field(kw_only=True)


def convert_training_spikes(
    spikes: Any, valid: ValidIntervals = None, skip_checks: CheckNames = (), epochs: object = None
) -> SpikeTrains:
    """Return `spikes` as trains. Marks are quantised with components that are learned within `epochs`."""
    if not isinstance(spikes, MarkedSpikes):
        return as_spike_trains(spikes, valid, skip_checks)
    intervals = None if epochs is None else as_intervals("epochs", epochs)
    return convert_spikes(spikes, MarkCodebook.from_spikes(spikes, intervals), valid, skip_checks)


def convert_spikes(
    spikes: Any, codebook: MarkCodebook | None, valid: ValidIntervals = None, skip_checks: CheckNames = ()
) -> SpikeTrains:
    """Return `spikes` as the trains of a decoder with this `codebook`. For marks, `valid` is by group."""
    if isinstance(spikes, MarkedSpikes | MarkedTrains) != (codebook is not None):
        kinds = ("sorted units", "MarkedSpikes") if codebook else ("MarkedSpikes", "sorted units")
        raise InputError(Argument("spikes"), " holds {}, but the decoder was fitted on {}".format(*kinds))
    if codebook is None or (isinstance(spikes, MarkedTrains) and spikes.codebook is codebook):
        return as_spike_trains(spikes, valid, skip_checks)
    source = spikes.source if isinstance(spikes, MarkedTrains) else spikes
    times, intervals = codebook.quantize(source)
    for group_id, value in (valid or {}).items():
        stated = merge_intervals(as_intervals(f"valid[{group_id!r}]", value, allow_empty=True))
        for component in codebook.list_components(group_id):
            intervals[component] = intersect_intervals(intervals.get(component, stated), stated)
    trains = MarkedTrains(times, intervals, resolution=source.resolution, codebook=codebook, source=source)
    if isinstance(spikes, MarkedTrains):
        trains = replace(trains, skipped_checks=spikes.skipped_checks)
    # A component may empty as marks drift, so only whole groups are tested for silence.
    return as_spike_trains(as_spike_trains(trains, skip_checks="units"), skip_checks=skip_checks)
