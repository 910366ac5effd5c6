"""A closed-loop trigger on a stream's estimates."""

from collections.abc import Sequence

import numpy as np

from .._core import spikes as core
from .._utils.types import Bools
from .._utils.validation import check_choice, check_integer, check_positive
from ..exceptions import Argument, InputError, ParameterError
from .stream import Stream, StreamResult


class Trigger:
    """Fires when the decoded position is in one of a stream's regions.

    Parameters
    ----------
    stream
        A `Stream` with a `region`.
    threshold
        The region's probability must exceed this.
    region_index
        Which of a stack of regions.
    mode
        One or more of the stream's `mode_names`, which together must be more probable than not.
    min_rate
        The minimum spikes per second of all units together, averaged with a time constant of 20 ms.
    refractory
        The minimum seconds between two triggers.

    Examples
    --------
    >>> import topobayes as tb
    >>> decoder = tb.SpikeDecoder.from_rates([[50, 1], [1, 50]], window=0.02)
    >>> stream = decoder.stream(30_000, 0, region=[False, True])
    >>> tb.Trigger(stream, 0.9).update(stream.push_counts([[2, 0], [0, 2], [0, 2]]))
    array([False,  True, False])
    """

    __module__ = "topobayes"

    def __init__(
        self,
        stream: Stream,
        threshold: float = 0.8,
        *,
        region_index: int = 0,
        mode: str | Sequence[str] | None = None,
        min_rate: float = 0.0,
        refractory: float = 0.25,
    ) -> None:
        if not stream.region_count:
            raise InputError("a trigger needs a stream with a ", Argument("region"))
        self._region_index = check_integer("region_index", region_index, 0)
        if region_index >= stream.region_count:
            raise ParameterError("region_index", region_index, f"less than {stream.region_count}")
        if check_positive("threshold", threshold) >= 1:
            raise ParameterError("threshold", threshold, "a probability below 1")
        modes = [mode] if isinstance(mode, str) else list(mode or stream.mode_names)
        for name in modes:
            check_choice("mode", name, *stream.mode_names)
        self._mode_weights = np.isin(stream.mode_names, modes).astype(float)
        self._core = core.Trigger(
            stream.window,
            stream.step,
            threshold,
            check_positive("min_rate", min_rate, allow_zero=True),
            check_positive("refractory", refractory, allow_zero=True),
        )

    def update(self, result: StreamResult) -> Bools:
        """Return whether each of the (n,) windows fires. Pass every result of the stream, in order."""
        probability = result.region_probability
        return self._core.process_windows(
            probability if probability.ndim == 1 else probability[:, self._region_index],
            result.mode_probability @ self._mode_weights,
            result.n_spikes,
            result.observed,
        )

    def reset(self) -> None:
        """Clear the population rate and the refractory period."""
        self._core.reset()
