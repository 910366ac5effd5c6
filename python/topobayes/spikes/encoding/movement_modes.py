"""Modes of movement, learned from tracking: immobile, and one for each direction of each axis."""

from dataclasses import dataclass

import numpy as np

from ..._core import spikes as core
from ..._utils.types import Bools, Floats, Ints
from ..data.tracking import SPEED_WINDOW_SECONDS, Tracking
from ..state_space.grid import Grid
from .rate_maps import Histograms, OccupancySegments
from .training_data import TrainingData

SAMPLE_SECONDS = 0.1  # the interval at which mode membership is evaluated
SPEED_THRESHOLD_FRACTION = 0.15  # of the running speed: the midpoint of immobility if min_speed is 0
SPEED_THRESHOLD_SLOPE = 4  # of the logistic in log speed
SWITCH_LAG_SECONDS = 0.3  # the lag at which switches are counted
LOG_RECENCY_RATIO = 2.5  # of the last training sample's weight to the first's, since fields drift
MODE_PSEUDOCOUNT = 1.0  # spikes that shrink a mode's gain and map towards the pooled map
MODE_SMOOTHING_FACTOR = 2.0  # a mode's deviation from the pooled map is smoothed this much more widely
OCCUPANCY_SHRINKAGE = 0.15  # of the mean occupancy: shrinks local velocities and P(mode | bin) to global ones
IMMOBILE_DIFFUSION_SCALE = 0.1


@dataclass(frozen=True, eq=False)
class MovementModes:
    """The parameters of M modes. Mode 0 is immobile; modes 1 + 2a and 2 + 2a run along continuous axis a."""

    rates: Floats
    """(M, units, bins) in Hz"""
    probabilities: Floats
    """(M, bins): P(mode | bin)"""
    velocities: Floats
    """(M, axes, bins)"""
    diffusion_scales: Floats
    """(M,)"""
    switch_rates: Floats
    """(M, M), per second"""
    reverse_modes: Ints
    """(M,): the mode that each becomes where a track's edges are oriented oppositely."""

    @property
    def names(self) -> tuple[str, ...]:
        axis_count = len(self.rates) // 2
        if axis_count == 1:
            return ("immobile", "forward", "backward")
        axes = "xyz" if axis_count <= 3 else range(axis_count)
        return ("immobile", *(f"{sign}{axis}" for axis in list(axes)[:axis_count] for sign in "+-"))

    def compile_model(self, grid: Grid, pooled_rates: Floats) -> core.Model:
        parameters = core.ModeParameters(
            self.probabilities, self.velocities, self.diffusion_scales, self.switch_rates, self.reverse_modes
        )
        return core.Model(grid.to_core(), pooled_rates, parameters, self.rates)


@dataclass(frozen=True)
class ModeStatistics:
    """The sufficient statistics of `MovementModes`, for contiguous blocks of time."""

    histograms: Histograms
    """With one layer per mode."""
    displacements: Floats
    """(blocks, M, axes, bins)"""
    switch_seconds: Floats
    """(blocks, M, M): the time in a row's mode that is followed, after the lag, by a column's."""
    pools_immobility: bool

    @classmethod
    def from_data(cls, data: TrainingData, min_speed: float, blocks: Floats) -> "ModeStatistics":
        grid, tracking = data.grid, data.tracking
        segments = data.segments.include_all_speeds().subdivide(SAMPLE_SECONDS, blocks)
        starts, stops, seconds = segments.edges[:-1], segments.edges[1:], segments.seconds
        times = (starts + stops) / 2
        threshold = min_speed or SPEED_THRESHOLD_FRACTION * compute_running_speed(tracking, segments)
        membership = _compute_membership(tracking, grid, times, segments.bins, threshold)
        elapsed = np.cumsum(seconds) / seconds.sum()
        weights = membership * (np.exp(LOG_RECENCY_RATIO * (elapsed - 0.5)) * (segments.bins >= 0))[:, None]
        histograms = Histograms.from_spikes(data.trains, data.units, segments, grid, blocks, weights)

        block = np.searchsorted(blocks[1:-1], times, side="right")
        cells, block_count = block * grid.size + segments.bins.clip(0), len(blocks) - 1
        steps = grid.project_onto_axes(tracking.compute_displacement(starts, stops), segments.bins)
        sums = [
            [np.bincount(cells, weight * step, block_count * grid.size) for step in steps.T]
            for weight in weights.T
        ]
        displacements = np.moveaxis(np.reshape(sums, (-1, grid.ndim, block_count, grid.size)), 2, 0)
        # Directions are relative to the earlier bin, so that a reversal of a track's edges is not a switch.
        later = _compute_membership(tracking, grid, times + SWITCH_LAG_SECONDS, segments.bins, threshold)
        switch_seconds = np.array(
            [(membership.T * (seconds * (block == b))) @ later for b in range(block_count)]
        )
        return cls(histograms, displacements, switch_seconds, pools_immobility=not min_speed)

    def pool_blocks(self, excluded_block: int | None = None) -> "ModeStatistics":
        """Return the sum of all blocks except `excluded_block`, as one block."""
        is_kept = np.arange(len(self.displacements)) != excluded_block
        displacements, switch_seconds = (
            x[is_kept].sum(0, keepdims=True) for x in (self.displacements, self.switch_seconds)
        )
        return ModeStatistics(
            self.histograms.pool_blocks(excluded_block), displacements, switch_seconds, self.pools_immobility
        )

    def estimate_modes(self, support: Bools, smoothing: Floats, shrinkage: float) -> MovementModes:
        """Return the first block's modes.

        rate_m = pooled rate · gain_m · (smoothed spikes_m + k) / (smoothed expected spikes_m + k)
        """
        histograms, grid = self.histograms, self.histograms.grid
        spikes, seconds = histograms.spikes[0], histograms.seconds[0]  # (units or groups, M, bins)
        mode_count, space = spikes.shape[1], grid.to_core()
        reverse_modes = [0, 2, 1] if grid.track else list(range(mode_count))

        def smooth(maps: Floats, factor: float) -> Floats:
            smoothed = np.array(maps, float, order="C")
            core.smooth_maps(space, support, smoothing * factor, smoothed, reverse_modes)
            return smoothed

        first_mode = 0 if self.pools_immobility else 1
        pooled = histograms.pool_layers(first_mode).estimate_rates(support, smoothing, shrinkage)[0]
        pooled = np.nan_to_num(pooled, posinf=0)[:, None]
        expected = seconds[histograms.validity_group] * pooled
        gains = (spikes.sum(2, keepdims=True) + MODE_PSEUDOCOUNT) / (
            expected.sum(2, keepdims=True) + MODE_PSEUDOCOUNT
        )
        expected *= gains
        rates = smooth(spikes, MODE_SMOOTHING_FACTOR) + MODE_PSEUDOCOUNT
        rates /= smooth(expected, MODE_SMOOTHING_FACTOR) + MODE_PSEUDOCOUNT
        rates *= gains
        rates *= pooled

        occupancy = seconds[0]
        totals = occupancy.sum(1, keepdims=True) + 1e-9
        wide_occupancy = smooth(occupancy, MODE_SMOOTHING_FACTOR)
        wide_occupancy += (
            OCCUPANCY_SHRINKAGE * wide_occupancy.sum(0)[support].mean() * totals / totals.sum() + 1e-12
        )

        local_occupancy, displacements = (
            smooth(occupancy, 1),
            self.displacements[0].swapaxes(0, 1),
        )  # (axes, M, bins)
        signs = (
            np.array([1, 1, -1])[:, None] if grid.track else 1
        )  # to speeds, which do not flip between edges
        displacements = displacements * signs
        prior_seconds = OCCUPANCY_SHRINKAGE * local_occupancy[:, support].mean(1, keepdims=True) + 1e-9
        mean_velocities = displacements.sum(2, keepdims=True) / totals
        velocities = (
            signs
            * (smooth(displacements, 1) + prior_seconds * mean_velocities)
            / (local_occupancy + prior_seconds)
        )
        velocities[:, 0] = 0

        switch_seconds = self.switch_seconds[0] + SAMPLE_SECONDS
        return MovementModes(
            rates=np.ascontiguousarray(rates.swapaxes(0, 1)),
            probabilities=wide_occupancy / wide_occupancy.sum(0),
            velocities=np.ascontiguousarray(velocities.swapaxes(0, 1)),
            diffusion_scales=np.r_[IMMOBILE_DIFFUSION_SCALE, np.ones(mode_count - 1)],
            switch_rates=switch_seconds / switch_seconds.sum(1, keepdims=True) / SWITCH_LAG_SECONDS,
            reverse_modes=np.array(reverse_modes, np.int64),
        )


def compute_running_speed(tracking: Tracking, segments: OccupancySegments) -> float:
    """Return the mean speed per distance travelled, which pauses do not lower."""
    speeds = np.nan_to_num(tracking.speed((segments.edges[:-1] + segments.edges[1:]) / 2))
    distances = speeds * segments.seconds
    return float(speeds @ distances / distances.sum()) if distances.any() else 0.0


def _compute_membership(
    tracking: Tracking, grid: Grid, times: Floats, bins: Ints, threshold: float
) -> Floats:
    """Return the (n, M) share of each mode at `times`, with directions along the axes of `bins`."""
    displacement = tracking.compute_displacement(
        times - SPEED_WINDOW_SECONDS / 2, times + SPEED_WINDOW_SECONDS / 2
    )
    speeds = np.linalg.norm(displacement, axis=1) / SPEED_WINDOW_SECONDS
    with np.errstate(over="ignore"):
        is_moving = 1 / (1 + (threshold / np.maximum(speeds, 1e-300)) ** SPEED_THRESHOLD_SLOPE)
    components = grid.project_onto_axes(displacement, bins)[:, grid.continuous]
    headings = np.stack([components, -components], axis=2).clip(0).reshape(len(times), -1) + 1e-300
    return np.column_stack([1 - is_moving, headings / headings.sum(1, keepdims=True) * is_moving[:, None]])
