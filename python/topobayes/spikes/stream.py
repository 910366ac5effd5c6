"""Decoding spikes as they arrive."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._core import spikes as core
from .._utils.types import Floats, Ints
from .._utils.validation import as_float_array, as_numeric_array, check_integer, check_positive
from ..exceptions import Argument, InputError, ParameterError
from .data.marks import as_group_ids_and_marks
from .data.spike_trains import UnitId
from .decoding import as_counts
from .fitted_state import FittedDecoderState
from .overrides import Overrides

if TYPE_CHECKING:
    from typing_extensions import Unpack

StreamResult = core.StreamResult


class Stream:
    """A causal decoder that is fed spikes by tick. Make one with `SpikeDecoder.stream`.

    Parameters
    ----------
    tick_rate, start_tick
        Ticks per second, and the tick at which the first window starts.
    lateness
        Seconds that a window stays open after its end, to allow for transmission delay.
    region
        A mask in the grid's shape, or a stack of masks, whose probability each window reports.
    **overrides
        As for `SpikeDecoder.predict`.
    units
        The ids of the units, or for marks of the groups, that are being recorded. The decoder's others are
        left out, not taken as silent.
    horizon
        A tick more than this many seconds ahead of the open window is taken as corrupt. The default is an
        hour, together with a limit on silence: once no unit has fired for 10 s and for 500 expected spikes,
        windows are not observed, and `advance` refuses to skip that far at once.
    capacity
        The maximum number of buffered spikes. By default the buffer grows as needed.

    Notes
    -----
    `advance` and `push_counts` return a `StreamResult`, whose length is its number of windows, n:

    - ``map``, ``mean``, ``spread``: (n, D); ``posterior``: (n, *grid shape), if asked for
    - ``region_probability``: (n,) for one region, (n, regions) for a stack
    - ``times``: each window's middle in seconds from tick 0; ``end_ticks``: the first tick after it
    - ``n_spikes``, ``n_units``: its spikes, and how many units fired
    - ``mode_probability``: (n, M), in the order of the stream's ``mode_names``
    - ``observed``: False where it touches a gap or an implausible silence
    """

    def __init__(
        self,
        state: FittedDecoderState,
        /,
        tick_rate: float,
        start_tick: int,
        lateness: float = 0.0,
        *,
        region: ArrayLike | None = None,
        units: Iterable[UnitId] | None = None,
        horizon: float | None = None,
        capacity: int | None = None,
        **overrides: "Unpack[Overrides]",
    ) -> None:
        self.grid, self._unit_count = state.grid, len(state.units)
        self._codebook = state.codebook
        self._row_by_unit = (
            None if state.has_numeric_ids else {unit: row for row, unit in enumerate(state.units)}
        )
        regions = np.empty((0, *self.grid.shape)) if region is None else as_float_array("region", region)
        if self.grid.shape not in (regions.shape, regions.shape[1:]):
            raise ParameterError(
                "region",
                regions.shape,
                f"the grid's shape {self.grid.shape}, or a stack of masks",
                attribute="shape",
            )
        options = core.StreamOptions(
            tick_rate=check_positive("tick_rate", tick_rate),
            start_tick=_as_tick("start_tick", start_tick),
            lateness=check_positive("lateness", lateness, allow_zero=True),
            horizon=None if horizon is None else check_positive("horizon", horizon),
            capacity=1024 if capacity is None else check_integer("capacity", capacity),
            regions=regions.ravel().tolist(),
        )
        decoder = state.compile_decoder(overrides)
        if units is not None:
            if codebook := state.codebook:
                units = [
                    k
                    for group in _as_integers("units", list(units)).tolist()
                    for k in codebook.list_components(group)
                ]
            decoder = decoder.with_overrides(unit_ids=self._to_core_ids("units", list(units)).tolist())
        pipeline = decoder.get_config(True)
        self.mode_names, self.window, self.step = (
            state.get_mode_names(pipeline),
            pipeline.window,
            pipeline.step,
        )
        self.region_count = regions.size // self.grid.size
        self._core = core.SharedStream(decoder, options, capacity is None, regions.shape == self.grid.shape)

    def push(self, ticks: ArrayLike, unit_ids: ArrayLike) -> None:
        """Buffer spikes, in any order.

        Parameters
        ----------
        ticks, unit_ids : (n,)
            Each spike's timestamp and unit. Contiguous int64 arrays are the fastest.
        """
        if self._codebook:
            raise InputError("this decoder was fitted on MarkedSpikes; call push_marks")
        if self._row_by_unit is None and self._core.push(ticks, unit_ids):
            return
        ticks, ids = _as_integers("ticks", ticks), self._to_core_ids("unit_ids", unit_ids)
        if not self._core.push(ticks, ids):
            raise InputError(
                Argument("ticks"), f" has {ticks.size} values but ", Argument("unit_ids"), f" has {ids.size}"
            )

    def push_marks(self, ticks: ArrayLike, group_ids: ArrayLike, marks: ArrayLike) -> None:
        """Buffer the spikes of a clusterless decoder, in any order.

        Parameters
        ----------
        ticks, group_ids, marks : (n,), (n,) and (n, m)
            As for `MarkedSpikes`, with timestamps. A spike unlike any in training counts in `unknown_spikes`.
        """
        if self._codebook is None:
            raise InputError("this decoder was fitted on sorted units; call push")
        ids, features = as_group_ids_and_marks(group_ids, marks)
        if len(ids):
            self._codebook.check_mark_count(features)
        self._core.push_marks(_as_integers("ticks", ticks), ids, features)

    def advance(self, now_tick: int, posterior: bool = False) -> StreamResult:
        """Close the 0 or more windows whose end plus the lateness is at or before `now_tick`.

        Returns
        -------
        StreamResult
            The closed windows; with `posterior`, also their (n, *grid shape) posteriors.
        """
        if type(now_tick) is not int or now_tick >> 62:
            now_tick = _as_tick("now_tick", now_tick)
        return self._core.advance(now_tick, posterior)

    def push_counts(self, counts: ArrayLike, posterior: bool = False) -> StreamResult:
        """Close the next windows with (n, units) or (units,) `counts`, in the order of `units_`.

        Returns
        -------
        StreamResult
            The closed windows; with `posterior`, also their (n, *grid shape) posteriors.
        """
        return self._core.push_counts(as_counts(counts, self._unit_count), posterior)

    def posterior(self) -> Floats:
        """The posterior of the window closed last, in the grid's shape; before any, the prior."""
        return self._core.get_posterior().reshape(self.grid.shape)

    def mark_gap(self, start_tick: int, stop_tick: int) -> None:
        """Mark the ticks from `start_tick` up to `stop_tick` as not recorded.

        Open windows that overlap the gap are missing data: they get a prediction step and no update.
        """
        start, stop = _as_tick("start_tick", start_tick), _as_tick("stop_tick", stop_tick)
        if stop < start:
            raise InputError(
                Argument("stop_tick"), f" ({stop}) is before ", Argument("start_tick"), f" ({start})"
            )
        self._core.mark_gap(start, stop)

    def reset(self, start_tick: int) -> None:
        """Discard buffered spikes, gaps and the posterior, and restart the windows at `start_tick`."""
        self._core.reset(_as_tick("start_tick", start_tick))

    @property
    def late_spikes(self) -> int:
        """Spikes that arrived after one of their windows had closed, or from before the start."""
        return self._core.get_lost_spikes()[0]

    @property
    def unknown_spikes(self) -> int:
        """Spikes of units that the decoder does not have, or that are left out."""
        return self._core.get_lost_spikes()[1]

    @property
    def overflow_spikes(self) -> int:
        """The number of spikes dropped for exceeding `horizon` or `capacity`."""
        return self._core.get_lost_spikes()[2]

    def _to_core_ids(self, name: str, units: Any) -> Ints:
        if self._row_by_unit is None:
            return _as_integers(name, units)
        return np.array(
            [self._row_by_unit.get(unit, -1) for unit in np.ravel(np.array(units, object))], np.int64
        )


def _as_integers(name: str, values: object) -> Ints:
    array = as_numeric_array(name, values).ravel()
    if array.dtype.kind == "f" and not ((array == np.rint(array)) & (np.abs(array) < 2.0**63)).all():
        raise InputError(
            Argument(name), " has fractions or is not finite; expected integer ticks or ids, not seconds"
        )
    if array.dtype == np.uint64:
        array = np.minimum(array, 2**63 - 1)  # a corrupt tick stays in the far future
    return array.astype(np.int64, copy=False)


def _as_tick(name: str, value: object) -> int:
    ticks = _as_integers(name, value)
    if ticks.size != 1:
        raise ParameterError(name, value, "one integer")
    return int(ticks[0])
