"""Driving a `Stream` from the samples of a spike stream, independently of the network."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from ..exceptions import Argument, InputError
from ..spikes.data.spike_trains import UnitId
from ..spikes.stream import Stream, StreamResult
from .samples import SampleKind

_MAX_BRIDGED_GAP_SECONDS = 60  # a longer gap resets the stream
_MAX_PENDING_SPIKES = 1_000_000
_MAX_UNCONFIRMED_CLOCKS = 16
_MAX_TICK = 2**62
_UNKNOWN_UNIT = -(2**63)


class StreamDriver:
    """Passes samples to `stream`, and its windows to `publish`.

    Only clock samples advance time. One that is over `max_gap` from the current tick is accepted only when a
    later one confirms it, so that a corrupt tick has no effect. `lateness` and `max_gap` are in ticks.
    `units`, if given, maps the unit numbers in the samples to the decoder's ids.
    """

    def __init__(
        self,
        stream: Stream,
        publish: Callable[[StreamResult], None],
        tick_rate: float,
        lateness: int,
        max_gap: int,
        units: Mapping[int, UnitId] | None = None,
    ) -> None:
        self._stream, self._publish, self._units = stream, publish, units
        self._lateness, self._max_gap, self._max_bridged_gap = (
            lateness,
            max_gap,
            _MAX_BRIDGED_GAP_SECONDS * tick_rate,
        )
        self._now: int | None = None
        self._unconfirmed: list[int] = []
        self._pending: list[
            tuple[int, int, Sequence[float]]
        ] = []  # (tick, unit, marks) since the last accepted clock
        self._corrupt_count = self._unclocked_count = 0
        self.window_count = self.spike_count = self.gap_count = 0
        self.has_ended = False

    def process_samples(self, samples: Iterable[Sequence[float]]) -> None:
        """Process (tick, unit, kind) samples up to any end sample. Values that are not int64 are corrupt."""
        for sample in samples:
            if not all(value % 1 == 0 and abs(value) < 2**63 for value in sample[:3]):
                self._corrupt_count += 1
                continue
            tick, unit, kind = map(int, sample[:3])
            if kind == SampleKind.SPIKE:
                self.spike_count += 1
                self._pending.append((tick, unit, sample[3:]))
            elif kind in (SampleKind.CLOCK, SampleKind.START, SampleKind.END) and abs(tick) < _MAX_TICK:
                self._process_clock(tick, is_start=kind == SampleKind.START)
            else:
                self._corrupt_count += 1
            if kind == SampleKind.END:
                self.has_ended = True
                return
        if len(self._pending) > _MAX_PENDING_SPIKES:
            raise InputError(
                f"{len(self._pending):,} spikes arrived with no valid clock sample (kind 1)."
                " The sender must send one more often than ",
                Argument("max_gap"),
            )

    def finish(self) -> None:
        """Publish the windows that are waiting only for late spikes."""
        self._drop_unconfirmed()
        self._flush_windows()
        self._unclocked_count += len(self._pending)
        self._pending = []

    @property
    def dropped_counts(self) -> dict[str, int]:
        """The number of samples that were not used, by reason."""
        return {
            "late": self._stream.late_spikes,
            "of unknown units": self._stream.unknown_spikes,
            "corrupt": self._corrupt_count + self._stream.overflow_spikes,
            "with no clock": self._unclocked_count,
        }

    def _process_clock(self, tick: int, is_start: bool) -> None:
        confirmed = [clock for clock in self._unconfirmed if 0 < tick - clock <= self._max_gap]
        if confirmed and not is_start:
            self._resume_at(confirmed[-1])
        if is_start or self._now is None or abs(tick - self._now) > self._max_gap:
            self._unconfirmed.append(tick)
            self._drop_unconfirmed(keep=_MAX_UNCONFIRMED_CLOCKS)
        elif tick < self._now:
            self._corrupt_count += 1
        else:
            self._drop_unconfirmed()
            self._now = tick
            self._push_pending(tick)
            self._corrupt_count += len(self._pending)
            self._pending = []
            self._advance_to(tick)

    def _drop_unconfirmed(self, keep: int = 0) -> None:
        excess = max(0, len(self._unconfirmed) - keep)
        self._corrupt_count += excess
        del self._unconfirmed[:excess]

    def _resume_at(self, tick: int) -> None:
        self.gap_count += self._now not in (None, tick)
        if self._now is not None and 0 <= tick - self._now <= self._max_bridged_gap:
            self._stream.mark_gap(self._now, tick)
        else:
            self._flush_windows()
            self._stream.reset(tick)
        self._now = tick
        self._unconfirmed.remove(tick)

    def _flush_windows(self) -> None:
        if self._now is not None:
            self._push_pending(self._now, earliest=self._now - self._lateness - self._max_gap)
            self._advance_to(self._now + self._lateness)

    def _push_pending(self, now: int, earliest: int = -_MAX_TICK) -> None:
        """Push the pending spikes with ticks from `earliest` to `now` + `max_gap`."""
        latest = now + self._max_gap
        spikes = [spike for spike in self._pending if earliest <= spike[0] <= latest]
        self._pending = [spike for spike in self._pending if not earliest <= spike[0] <= latest]
        if spikes:
            ticks, units, marks = zip(*spikes)
            if len(marks[0]):
                finite = np.where(np.isfinite(marks), marks, np.nan)
                return self._stream.push_marks(ticks, units, finite)
            self._stream.push(
                ticks,
                units if self._units is None else [self._units.get(unit, _UNKNOWN_UNIT) for unit in units],
            )

    def _advance_to(self, tick: int) -> None:
        if len(result := self._stream.advance(tick)):
            self.window_count += len(result)
            self._publish(result)
