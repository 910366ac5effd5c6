"""The command line's decoder settings, and their data-dependent defaults."""

import math
from dataclasses import dataclass

import numpy as np

from .._utils.types import Floats
from ..exceptions import InputError
from ..io import Position
from ..spikes import SpikeDecoder, TrackGraph
from ..spikes.data.intervals import contains_times
from ..spikes.settings import Dynamics

DECODER_FILE = "decoder.topobayes"
DEFAULT_WINDOWS: dict[Dynamics, float] = {
    None: 0.25,
    "random_walk": 0.05,
    "momentum": 0.05,
    "switching": 0.01,
}
_LONGEST_AXIS_BIN_COUNTS = {1: 70, 2: 36, 3: 16}  # by number of dimensions
_CIRCULAR_BIN_COUNT = 60
_OUTLIER_FRACTION = 0.002  # at each end of an axis
_ROUND_MANTISSAS = np.array([1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10])
_ANGLE_UNITS: dict[float | None, str] = {2 * math.pi: "rad", 360: "deg"}


@dataclass(frozen=True)
class DecoderOptions:
    """Arguments of `SpikeDecoder`. None selects the default; a `period` of 0 is a linear axis."""

    bin_size: float | None
    min_speed: float | None
    period: float | None
    window: float | None = None
    dynamics: Dynamics = None
    track: TrackGraph | None = None

    def create_decoder(self, position: Position, epochs: Floats | None) -> SpikeDecoder:
        """Return an unfitted decoder for the `position` in `epochs`."""
        period, bin_size, window = self._get_period(position), self.bin_size, self.window
        if bin_size is None and period:
            bin_size = period / _CIRCULAR_BIN_COUNT
        elif bin_size is None:
            values = (
                position.values if epochs is None else position.values[contains_times(epochs, position.times)]
            )
            bin_size = choose_bin_size(values if len(values) else position.values)
        if window is None:
            window = DEFAULT_WINDOWS[self.dynamics]
        return SpikeDecoder(bin_size, window, self.min_speed or 0.0, period, self.dynamics, track=self.track)

    def get_position_unit(self, position: Position) -> str:
        """Return the unit that the file states, or that the period implies."""
        return position.unit or _ANGLE_UNITS.get(self._get_period(position), "")

    def _get_period(self, position: Position) -> float | None:
        return position.period if self.period is None else self.period or None


def choose_bin_size(position: Floats) -> float:
    """Return a round bin size for the longest axis of (n, D) `position`, ignoring outliers."""
    finite = position[np.isfinite(position).all(axis=1)]
    levels = [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION]
    extent = np.ptp(np.quantile(finite, levels, axis=0), axis=0).max() if len(finite) else 0
    if not extent:
        raise InputError("the position is missing or constant in the times to use, so it cannot be decoded")
    size = extent / _LONGEST_AXIS_BIN_COUNTS[position.shape[1]]
    sizes = _ROUND_MANTISSAS * 10.0 ** math.floor(math.log10(size))
    return float(f"{sizes[np.abs(np.log(sizes / size)).argmin()]:.2g}")
