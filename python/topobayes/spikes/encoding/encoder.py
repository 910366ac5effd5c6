"""The statistics from which all of a decoder's maps are estimated."""

from dataclasses import dataclass

import numpy as np

from ..._core import spikes as core
from ..._utils.types import Bools, Floats
from ..config import DecoderConfig
from .movement_modes import ModeStatistics, MovementModes
from .rate_maps import Histograms
from .training_data import TrainingData


@dataclass(frozen=True)
class Encoder:
    """The support, and statistics by block of time: pooled, and optionally by mode of movement."""

    support: Bools
    histograms: Histograms
    mode_statistics: ModeStatistics | None

    @classmethod
    def from_data(
        cls, config: DecoderConfig, data: TrainingData, block_count: int, with_modes: bool
    ) -> "Encoder":
        grid, segments, support = data.grid, data.segments, data.mask
        if support is None and grid.track:
            support = np.ones(grid.size, bool)
        elif support is None:
            support = core.grow_support(grid.to_core(), segments.entry_counts, config.margin).view(bool)
        blocks = segments.split_into_blocks(block_count)
        histograms = Histograms.from_spikes(data.trains, data.units, segments, grid, blocks)
        return cls(
            support,
            histograms,
            ModeStatistics.from_data(data, config.min_speed, blocks) if with_modes else None,
        )

    @property
    def mode_count(self) -> int:
        return self.mode_statistics.switch_seconds.shape[1] if self.mode_statistics else 1

    def pool_blocks(self, excluded_block: int | None = None) -> "Encoder":
        """Return the sum of all blocks except `excluded_block`, as one block."""
        modes = self.mode_statistics and self.mode_statistics.pool_blocks(excluded_block)
        return Encoder(self.support, self.histograms.pool_blocks(excluded_block), modes)

    def estimate_maps(
        self, smoothing: Floats, shrinkage: float
    ) -> tuple[Floats, Floats, MovementModes | None]:
        """Return the first block's pooled (units, bins) rates, smoothed (bins,) occupancy and modes."""
        rates, occupancy = self.histograms.estimate_rates(self.support, smoothing, shrinkage)
        statistics = self.mode_statistics
        modes = statistics.estimate_modes(self.support, smoothing, shrinkage) if statistics else None
        return rates, occupancy, modes
