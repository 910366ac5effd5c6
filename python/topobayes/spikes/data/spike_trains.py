"""Conversion of the accepted spike formats to sorted times by unit id."""

from collections.abc import Iterable, Mapping, Sequence, ValuesView
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._core import spikes as core
from ..._utils.types import Floats
from ..._utils.validation import as_float_array, check_choice
from ...exceptions import Argument, InputError
from .intervals import as_intervals, intersect_intervals, merge_intervals, sum_durations

UnitId: TypeAlias = int | str
ValidIntervals: TypeAlias = Mapping[Any, ArrayLike] | None
CheckName: TypeAlias = Literal["fit", "units", "silence", "offset", "clocks", "resolution", "sentinels"]
CheckNames: TypeAlias = CheckName | Iterable[CheckName]

MAX_ID_SAMPLE_SIZE = 10**5  # values inspected to tell unit ids from times
TIME_SUPPORT_TOLERANCE = 1e-6  # seconds; pynapple rounds times and pads intervals


@dataclass(frozen=True)
class FlatSpikes:
    """All spikes in one array, in any order.

    Parameters
    ----------
    times
        Spike times in seconds, shape (n,).
    units
        Each spike's unit id, a whole number or a string, shape (n,).
    valid
        For any unit, the (n, 2) intervals in which it was recorded.
    """

    times: NDArray[Any]
    units: NDArray[Any]
    valid: Mapping[Any, ArrayLike] | None = None


Spikes: TypeAlias = Mapping[Any, Any] | Sequence[Any] | FlatSpikes


@dataclass(frozen=True)
class SpikeTrains:
    """Checked spikes: sorted float64 times by unit, and merged valid intervals where stated."""

    times: dict[UnitId, Floats]
    valid: dict[UnitId, Floats]
    skipped_checks: frozenset[str] = frozenset()
    resolution: float = 0.0
    """The spacing in seconds of the latest times, if they were given with less precision than float64."""

    def to_count_source(
        self, units: list[UnitId], epochs: Floats, window: float, step: float
    ) -> core.SpikeTrainSource:
        """Return the core's window counter for `units`. A unit without a train has zero counts."""
        times = [self.times.get(unit, np.empty(0)) for unit in units]
        return core.SpikeTrainSource(times, [self.valid.get(unit) for unit in units], epochs, window, step)

    def compute_mean_rates(self, units: list[UnitId]) -> Floats:
        """Return each unit's rate in Hz over all of its recorded time, with half a spike added."""
        span = np.array([self.span or (0.0, 1.0)])
        seconds = [sum_durations(intersect_intervals(self.valid.get(unit, span), span)) for unit in units]
        return np.array([len(self.times[unit]) + 0.5 for unit in units]) / np.maximum(seconds, 1.0)

    @cached_property
    def any_valid(self) -> Floats:
        """The intervals in which any unit is valid."""
        if len(self.valid) < len(self.times):
            return np.array([[-np.inf, np.inf]])
        return merge_intervals(np.vstack(list(self.valid.values())))

    @cached_property
    def spike_count(self) -> int:
        return sum(map(len, self.times.values()))

    @cached_property
    def span(self) -> tuple[float, float] | None:
        """The first and last spike time, if there is a spike."""
        ends = [train.item(index) for train in self.times.values() if len(train) for index in (0, -1)]
        return (min(ends), max(ends)) if ends else None


def as_unit_id(value: Any) -> UnitId:
    if isinstance(value, str):
        return str(value)
    if (
        isinstance(value, int | float | np.integer | np.floating)
        and float(value).is_integer()
        and abs(int(value)) < 2**63
    ):
        return int(value)
    raise InputError(
        Argument("spikes"),
        f" has the unit id {value!r}; expected a whole number or a string. If these are flat"
        " times and ids, the times come first",
    )


def as_spike_trains(
    spikes: Spikes | SpikeTrains, valid: ValidIntervals = None, skip_checks: CheckNames = ()
) -> SpikeTrains:
    """Check a mapping, a list of arrays, a `FlatSpikes` or a (times, ids) pair, copying little."""
    is_single = isinstance(skip_checks, str) or not isinstance(skip_checks, Iterable)
    names: list[Any] = [skip_checks] if is_single else list(skip_checks)
    for name in names:
        check_choice("skip_checks", name, *get_args(CheckName))
    if not isinstance(spikes, SpikeTrains):
        trains = _convert_spikes(spikes, valid)
    elif valid:
        trains = replace(spikes, valid=_convert_spikes(spikes.times, {**spikes.valid, **valid}).valid)
    else:
        trains = spikes
    if valid and len(valid) == len(trains.times):  # the caller has stated when every unit was recorded
        names.append("silence")
    return replace(trains, skipped_checks=trains.skipped_checks.union(names)) if names else trains


def _convert_spikes(spikes: Any, valid: ValidIntervals) -> SpikeTrains:
    spikes = _detect_flat_spikes(spikes) or spikes
    if isinstance(spikes, FlatSpikes):
        by_unit, valid = _group_by_unit(spikes), {**(spikes.valid or {}), **(valid or {})}
    elif hasattr(spikes, "items"):
        by_unit = {as_unit_id(unit): train for unit, train in spikes.items()}
    elif isinstance(spikes, list | tuple | np.ndarray | ValuesView) and np.iterable(spikes):
        if all(map(np.isscalar, spikes)) and len(spikes) > 0:
            raise InputError(
                Argument("spikes"),
                " is one array of times; expected one for each unit, or FlatSpikes(times, units)",
            )
        by_unit = dict(enumerate(spikes))
    else:
        raise InputError(
            Argument("spikes"),
            f" is a {type(spikes).__name__}; expected {{unit id: times}}, a list of arrays or"
            " FlatSpikes(times, units)",
        )
    if not by_unit and not valid:
        raise InputError(Argument("spikes"), " holds no unit")
    times = {unit: _as_sorted_times(f"spikes[{unit!r}]", train) for unit, train in by_unit.items()}
    intervals = {
        as_unit_id(unit): merge_intervals(as_intervals(f"valid[{unit!r}]", value, allow_empty=True))
        for unit, value in (valid or {}).items()
    }
    # A unit that was recorded and never fired has no entry among flat spikes.
    silent = intervals.keys() - times.keys()
    if silent and not isinstance(spikes, FlatSpikes):
        raise InputError(
            Argument("valid"),
            " names units that are not in ",
            Argument("spikes"),
            f": {format_unit_ids(silent)}",
        )
    trains = SpikeTrains(times | {unit: np.empty(0) for unit in silent}, intervals)
    if (support := _get_time_support(spikes, trains.span)) is not None:
        trains = SpikeTrains(
            times, {unit: intersect_intervals(intervals.get(unit, support), support) for unit in times}
        )
    arrays = [spikes.times] if isinstance(spikes, FlatSpikes) else by_unit.values()
    dtypes = {getattr(array, "dtype", None) for array in arrays}
    for dtype in (np.float16, np.float32):
        if np.dtype(dtype) in dtypes and trains.span:
            latest = min(max(map(abs, trains.span)), float(np.finfo(dtype).max) / 2)
            return replace(trains, resolution=float(np.spacing(dtype(latest))))
    return trains


def sort_unit_ids(units: Any) -> list[UnitId]:
    """Unit ids sorted, numbers before strings."""
    return sorted(units, key=lambda unit: (isinstance(unit, str), unit))


def format_unit_ids(units: Any, max_count: int = 10) -> str:
    """Format up to `max_count` sorted unit ids for a message."""
    ordered = sort_unit_ids(units)
    return ", ".join(map(repr, ordered[:max_count])) + (
        f" and {len(ordered) - max_count} more" if len(ordered) > max_count else ""
    )


def _detect_flat_spikes(spikes: Any) -> FlatSpikes | None:
    """Return `spikes` as `FlatSpikes` if it is a (times, ids) pair rather than two units' trains."""
    if isinstance(spikes, np.ndarray) and spikes.ndim == 2 and spikes.shape[1] == 2 < len(spikes):
        spikes = list(spikes.T)
    if not isinstance(spikes, list | tuple | np.ndarray) or not np.iterable(spikes) or len(spikes) != 2:
        return None
    first, second = (np.asarray(getattr(part, "t", part)) for part in spikes)
    if first.shape != second.shape or first.ndim == 0 or not first.size:
        return None

    def are_ids(values: NDArray[Any], must_repeat: bool) -> bool:
        is_integer = values.dtype.kind != "f" or bool((values == np.round(values)).all())
        sample = values.ravel()[:MAX_ID_SAMPLE_SIZE]
        return is_integer and (not must_repeat or 2 * len(set(sample.tolist())) <= len(sample))

    if are_ids(second, must_repeat=not isinstance(spikes, tuple)):
        return FlatSpikes(first, second)
    if are_ids(first, must_repeat=True):
        raise InputError(
            Argument("spikes"), " looks like unit ids and then times; expected FlatSpikes(times, units)"
        )
    return None


def _get_time_support(spikes: Any, span: tuple[float, float] | None) -> Floats | None:
    """Return a pynapple TsGroup's time support, or None if it is the default: the spikes' span."""
    if span is None or not hasattr(spikes, "time_support"):
        return None
    support = np.array(as_intervals("spikes.time_support", spikes.time_support))
    if len(support) == 1 and np.allclose(support[0], span, rtol=0, atol=TIME_SUPPORT_TOLERANCE):
        return None
    return support


def _group_by_unit(flat: FlatSpikes) -> dict[UnitId, Any]:
    times, units = as_float_array("spikes.times", flat.times).ravel(), np.asarray(flat.units).ravel()
    if len(times) != len(units):
        raise InputError(Argument("spikes"), f" has {len(times)} times but {len(units)} unit ids")
    if not len(times):
        return {}
    keys = units.astype(str) if units.dtype == object else units
    if keys.dtype.kind in "iu" and int(keys.max()) - int(keys.min()) < 2**16:
        keys = keys.astype(np.uint16)  # still distinct, and sorted by radix in linear time
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    group_starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    ids = [as_unit_id(unit) for unit in units[order[group_starts]].tolist()]
    return dict(zip(ids, np.split(times[order], group_starts[1:])))


def _as_sorted_times(name: str, train: Any) -> Floats:
    times = as_float_array(name, getattr(train, "t", train))  # pynapple keeps times in .t
    if times.size and times.size != max(times.shape, default=1):
        raise InputError(
            Argument(name),
            f" has shape {times.shape}; expected one unit's spike times. For flat times and ids,"
            " pass FlatSpikes(times, units)",
        )
    times = times.ravel()
    return np.sort(times) if (times[1:] < times[:-1]).any() else times
