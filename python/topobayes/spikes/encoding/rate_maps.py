"""Occupancy, spike histograms and rate maps."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..._core import spikes as core
from ..._utils.memory import check_memory
from ..._utils.types import Bools, Floats, Ints
from ..data.intervals import compute_cumulative_duration, compute_group_indices, contains_times
from ..data.spike_trains import SpikeTrains, UnitId
from ..data.tracking import Tracking
from ..state_space.grid import Grid

LOW_COUNT_SHRINKAGE = 4.0  # spikes²: extra shrinkage that flattens the maps of units with few spikes


@dataclass(frozen=True)
class OccupancySegments:
    """The trajectory as segments within one bin each: segment i spans edges[i] to edges[i + 1]."""

    edges: Floats
    bins: Ints
    """(segments,); −1 if excluded from training."""
    any_speed_bins: Ints
    """(segments,): the same without the limit on speed."""
    entry_counts: Ints
    """(bins,): the number of entries into each bin, at any speed."""
    excluded: dict[str, float]
    """Tracked seconds of the epochs that are not used, by reason."""

    @classmethod
    def from_tracking(
        cls, tracking: Tracking, epochs: Floats, grid: Grid, min_speed: float, mask: Bools | None
    ) -> "OccupancySegments":
        edges = np.union1d(tracking.compute_segment_edges(grid.spacing), epochs.ravel())
        midpoints, seconds = (edges[:-1] + edges[1:]) / 2, np.diff(edges)
        tracked = contains_times(epochs, midpoints) & tracking.is_tracked(midpoints)
        bins = grid.locate(tracking.interpolate_position(midpoints))
        is_in_grid = tracked & (bins >= 0) & (True if mask is None else mask.ravel()[bins])
        used = is_in_grid & (tracking.speed(midpoints) >= min_speed) if min_speed else is_in_grid
        excluded = {
            "outside the grid or mask": float(seconds[tracked & ~is_in_grid].sum()),
            "slower than min_speed": float(seconds[is_in_grid & ~used].sum()),
        }
        entry_counts = _count_bin_entries(np.where(is_in_grid, bins, -1), grid)
        sampled = grid.locate(tracking.position[contains_times(epochs, tracking.times)])
        entry_counts[sampled[sampled >= 0]] = np.maximum(entry_counts[sampled[sampled >= 0]], 1)
        any_speed_bins, bins = np.where(is_in_grid, bins, -1), np.where(used, bins, -1)
        starts = np.flatnonzero(np.r_[True, (np.diff(bins) != 0) | (np.diff(any_speed_bins) != 0)])
        return cls(
            np.r_[edges[starts], edges[-1]], bins[starts], any_speed_bins[starts], entry_counts, excluded
        )

    def include_all_speeds(self) -> "OccupancySegments":
        return replace(self, bins=self.any_speed_bins)

    def subdivide(self, max_seconds: float, times: Floats) -> "OccupancySegments":
        """Return the segments cut at `times`, and with no usable one longer than `max_seconds`."""
        counts = np.maximum(np.ceil(self.seconds / max_seconds), 1).astype(np.int64)
        starts = np.repeat(self.edges[:-1], counts) + np.repeat(
            self.seconds / counts, counts
        ) * compute_group_indices(counts)
        edges = np.union1d(np.r_[starts, self.edges[-1]], times)
        parents = np.searchsorted(self.edges[1:-1], edges[:-1], side="right")
        return replace(
            self, edges=edges, bins=self.bins[parents], any_speed_bins=self.any_speed_bins[parents]
        )

    @property
    def seconds(self) -> Floats:
        """The duration of each segment; 0 if it is excluded."""
        return np.diff(self.edges) * (self.bins >= 0)

    def get_bins(self, times: Floats) -> Ints:
        return np.r_[-1, self.bins, -1][np.searchsorted(self.edges, times, side="right")]

    def split_into_blocks(self, count: int) -> Floats:
        """Return the `count` + 1 edges of contiguous blocks with equal usable duration."""
        elapsed = np.r_[0, np.cumsum(self.seconds)]
        inner = np.interp(elapsed[-1] * np.arange(1, count) / count, elapsed, self.edges)
        return np.r_[self.edges[0], inner, self.edges[-1]]


@dataclass(frozen=True)
class Histograms:
    """Spikes and seconds by bin, in contiguous blocks of time. Each layer has its own segment weights."""

    grid: Grid
    spikes: Floats
    """(blocks, units, layers, bins)"""
    seconds: Floats
    """(blocks, groups, layers, bins). Units with the same valid intervals form a group; 0 is always valid."""
    validity_group: Ints
    """(units,)"""
    blocks: Floats
    """The times between blocks, and at both ends."""

    @classmethod
    def from_spikes(
        cls,
        trains: SpikeTrains,
        units: list[UnitId],
        segments: OccupancySegments,
        grid: Grid,
        blocks: Floats,
        weights: Floats | None = None,
    ) -> "Histograms":
        """`weights` is (segments, layers). By default there is one layer, with weights of 1."""
        weights = np.ones((len(segments.bins), 1)) if weights is None else weights
        shape = (len(blocks) - 1, weights.shape[1], grid.size)
        check_memory(8 * 4 * math.prod(shape) * len(units), f"fitting {len(units)} units on {grid.size} bins")
        edges = np.union1d(segments.edges, blocks)
        parents = np.searchsorted(segments.edges[1:-1], edges[:-1], side="right")
        bins, block = segments.bins[parents], np.searchsorted(blocks[1:-1], edges[:-1], side="right")
        weights = weights[parents] * (bins >= 0)[:, None]
        cells = (block[:, None] * shape[1] + np.arange(shape[1])) * grid.size + bins.clip(0)[:, None]

        def sum_by_cell(rows: Ints | slice, values: Floats) -> Floats:
            return (
                np.bincount(cells[rows].ravel(), values.ravel(), math.prod(shape))
                .reshape(shape)
                .astype(float, copy=False)
            )

        seconds, group_by_intervals = (
            [sum_by_cell(slice(None), weights * np.diff(edges)[:, None])],
            dict[bytes, int](),
        )
        spikes, validity_group = np.empty((shape[0], len(units), *shape[1:])), np.zeros(len(units), np.int64)
        for row, unit in enumerate(units):
            times = trains.times[unit]
            times = times[slice(*np.searchsorted(times, edges[[0, -1]]))]
            if (valid := trains.valid.get(unit)) is not None:
                times = times[contains_times(valid, times)]
                validity_group[row] = group_by_intervals.setdefault(valid.tobytes(), len(seconds))
                if validity_group[row] == len(seconds):
                    durations = np.diff(compute_cumulative_duration(valid, edges))
                    seconds.append(sum_by_cell(slice(None), weights * durations[:, None]))
            rows = np.searchsorted(edges[1:-1], times, side="right")
            spikes[:, row] = sum_by_cell(rows, weights[rows])
        return cls(grid, spikes, np.stack(seconds, axis=1), validity_group, blocks)

    def pool_blocks(self, excluded_block: int | None = None) -> "Histograms":
        """Return the sum of all blocks except `excluded_block`, as one block."""
        kept = (np.arange(len(self.spikes)) != excluded_block)[:, None, None, None]
        spikes, seconds = (x.sum(0, where=kept, keepdims=True) for x in (self.spikes, self.seconds))
        return Histograms(self.grid, spikes, seconds, self.validity_group, self.blocks[[0, -1]])

    def pool_layers(self, first_layer: int) -> "Histograms":
        """Return the sum of the layers from `first_layer` on, as one layer."""
        spikes, seconds = (x[:, :, first_layer:].sum(2, keepdims=True) for x in (self.spikes, self.seconds))
        return replace(self, spikes=spikes, seconds=seconds)

    def estimate_rates(self, support: Bools, smoothing: Floats, shrinkage: float) -> tuple[Floats, Floats]:
        """Return the first block's and layer's (units, bins) rates, NaN if unknown, and smoothed occupancy.

        rate = (smoothed spikes + a · mean rate) / (smoothed seconds + a)
        a = shrinkage + LOW_COUNT_SHRINKAGE / (spike count · mean rate), or 0 if shrinkage is 0
        """
        units = len(self.validity_group)
        maps = np.concatenate([self.spikes[0, :, 0], self.seconds[0, :, 0]])
        totals = maps.sum(1)
        core.smooth_maps(self.grid.to_core(), support, smoothing, maps)
        rates, seconds = maps[:units], maps[units:]
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = (totals[:units] / totals[units:][self.validity_group])[:, None]
            prior_seconds = shrinkage + (shrinkage > 0) * np.where(
                mean > 0, LOW_COUNT_SHRINKAGE / (totals[:units, None] * mean), 0
            )
            rates += prior_seconds * mean
            for rate, validity_group, extra in zip(rates, self.validity_group, prior_seconds):
                rate /= seconds[validity_group] + extra
        if self.validity_group.any():  # use a unit's mean rate in bins visited only while it was invalid
            np.copyto(rates, mean, where=np.isnan(rates) & (seconds[0] > 0))
        rates[:, ~support] = np.nan
        return rates, seconds[0]


def _count_bin_entries(bins: Ints, grid: Grid) -> Ints:
    """Count the entries into each bin. A diagonal step also marks a corner bin, for face connectivity."""
    entry_counts = np.bincount(bins[(bins >= 0) & (np.diff(bins, prepend=-1) != 0)], minlength=grid.size)
    steps = np.flatnonzero((bins[:-1] >= 0) & (bins[1:] >= 0) & (bins[:-1] != bins[1:]))
    before, after = (np.array(np.unravel_index(bins[steps + i], grid.shape)) for i in (0, 1))
    is_adjacent = (np.abs(after - before) <= grid.continuous[:, None]).all(0)
    for a in range(1, grid.ndim):
        corner = np.vstack([after[:a, is_adjacent], before[a:, is_adjacent]])
        corners = np.ravel_multi_index(tuple(corner), grid.shape)
        entry_counts[corners] = np.maximum(entry_counts[corners], 1)
    return entry_counts
