"""The format of a spike stream: (tick, unit, kind) samples, followed by any marks."""

from collections.abc import Iterator, Sequence
from enum import IntEnum

import numpy as np

from .._utils.types import Floats
from ..exceptions import InputError
from ..spikes import MarkedSpikes
from ..spikes.data.spike_trains import SpikeTrains, UnitId

SPIKE_CHANNELS = ("tick", "unit", "kind")
_TICK_TOLERANCE = 1e-3  # (tick / rate) * rate can round to just below tick
_MAX_EXACT_INTEGER = 2**53  # in float64


class SampleKind(IntEnum):
    """The event at a sample's tick."""

    SPIKE = 0
    CLOCK = 1
    """Recording has continued up to the tick."""
    START = 2
    """Recording starts or resumes."""
    END = 3


def get_unit_numbers(names: Sequence[str]) -> list[int]:
    """Return each listed unit's value in the samples: its id if all ids are integers, else its index."""
    try:
        return [int(name) for name in names]
    except ValueError:
        return list(range(len(names)))


def match_units(names: list[str], model_units: list[UnitId]) -> dict[int, UnitId] | None:
    """Return the model's id for each unit number in the samples, or None if the stream lists no `names`."""
    if not names:
        if any(isinstance(unit, str) for unit in model_units):
            raise InputError("the model's unit ids are text, so the stream's description must list its units")
        return None
    by_name = {str(unit): unit for unit in model_units}
    units = {number: by_name[name] for number, name in zip(get_unit_numbers(names), names) if name in by_name}
    if not units:
        raise InputError(
            f"the stream's units, such as {names[0]}, include none of the model's, such as {model_units[0]}"
        )
    return units


def iterate_blocks(
    trains: SpikeTrains | MarkedSpikes, epochs: Floats, tick_rate: float, block_ticks: int
) -> Iterator[tuple[int, Floats]]:
    """Yield each block's duration in ticks and its (n, 3 + marks) samples: spikes, then a clock sample."""
    bounds = np.floor(epochs * tick_rate + _TICK_TOLERANCE)
    if isinstance(trains, MarkedSpikes):
        times, units, marks = trains.times, trains.group_ids, trains.marks
    else:
        times, numbers = (
            np.concatenate(list(trains.times.values())),
            get_unit_numbers(list(map(str, trains.times))),
        )
        units, marks = np.repeat(numbers, list(map(len, trains.times.values()))), np.empty((len(times), 0))
    if (largest := max(np.abs(bounds).max(), np.abs(units).max(initial=0))) >= _MAX_EXACT_INTEGER:
        raise InputError(f"a tick or unit id is {largest:g}; expected less than 2**53, the limit of double64")
    ticks = np.floor(times * tick_rate + _TICK_TOLERANCE)
    padding = [0] * marks.shape[1]
    spikes = np.column_stack([ticks, units, np.full_like(ticks, SampleKind.SPIKE), marks])[np.argsort(ticks)]
    ticks.sort()
    for start, stop in bounds.astype(np.int64).tolist():
        if stop > start:
            yield 0, np.array([[start, 0, SampleKind.START, *padding]], float)
        for first in range(start, stop, block_ticks):
            last = min(first + block_ticks, stop)
            rows = slice(*np.searchsorted(ticks, [first, last]))
            yield last - first, np.vstack([spikes[rows], [last, 0, SampleKind.CLOCK, *padding]])
