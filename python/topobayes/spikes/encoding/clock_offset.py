"""A test for a constant offset between the clocks of spikes and tracking."""

import math
from dataclasses import dataclass

import numpy as np

from ..._utils.types import Floats, Ints
from ...exceptions import Argument, InputError
from ..data.intervals import compute_group_indices, contains_times, merge_intervals
from ..data.significance import FALSE_ALARM_RATE, compute_signed_rank_tail
from ..data.spike_trains import SpikeTrains
from ..data.tracking import Tracking
from ..state_space.grid import Grid

TICK_SECONDS = 0.1  # the resolution of the estimate; lags are in ticks
MAX_LAG, NEAR_LAG = 600, 30  # distant lags are searched unless a lag near 0 fits significantly
MAX_BIOLOGICAL_LAG = 5  # firing leads or lags position by up to this much; also the step of the coarse search
MAX_TICKS, MAX_SPIKES, MAX_UNITS, MAX_CELLS = 20_000, 30_000, 100, 144  # limits on the sample
BLOCK_COUNT = 40  # contiguous blocks of time, which the test takes as independent
PSEUDOCOUNT = 30.0  # spikes that shrink each unit's held-out map towards a constant rate
MIN_INFORMATION_RATIO = 1.1  # a significant lag must also have this much more information than those near 0


@dataclass(frozen=True)
class _LaggedSample:
    """Spikes and coarse position on a regular time base."""

    cells: Ints
    """The cell of position at each tick; `MAX_CELLS` denotes unknown position, which is not scored."""
    epoch_ticks: Ints
    spike_ticks: Ints
    spike_rows: Ints
    """In ascending order."""

    def compute_information(self, lag: int) -> float:
        """Return Σ log(P(cell | unit) / P(cell)) over spikes, for the position `lag` ticks later."""
        size = MAX_CELLS + 1
        entries = self.spike_rows * size + self.cells[self.spike_ticks + lag]
        counts = np.bincount(entries, minlength=(self.spike_rows[-1] + 1) * size).reshape(-1, size)[:, :-1]
        occupancy = np.bincount(self.cells[self.epoch_ticks + lag], minlength=size)[:-1]
        expected = counts.sum(1, keepdims=True) * occupancy / max(occupancy.sum(), 1)
        is_counted = counts > 0
        return float(counts[is_counted] @ np.log(counts[is_counted] / expected[is_counted]))

    def score_blocks(self, lag: int) -> Floats:
        """Return each block's log-likelihood ratio of the other blocks' maps to constant rates."""
        size, row_count = MAX_CELLS + 1, self.spike_rows[-1] + 1
        blocks = np.arange(len(self.epoch_ticks)) * BLOCK_COUNT // len(self.epoch_ticks)
        spike_blocks = blocks[np.searchsorted(self.epoch_ticks, self.spike_ticks)]
        ticks, counts = np.zeros((BLOCK_COUNT, 1, size)), np.zeros((BLOCK_COUNT, row_count, size))
        np.add.at(ticks[:, 0], (blocks, self.cells[self.epoch_ticks + lag]), 1)
        np.add.at(counts, (spike_blocks, self.spike_rows, self.cells[self.spike_ticks + lag]), 1)
        ticks, counts = ticks[..., :-1], counts[..., :-1]
        other_ticks, other_counts = ticks.sum(0) - ticks, counts.sum(0) - counts
        totals = other_counts.sum(2, keepdims=True) + 0.5
        mean_rates = totals / (other_ticks.sum(2, keepdims=True) + 1)
        gains = (other_counts + PSEUDOCOUNT / size) / (mean_rates * other_ticks + PSEUDOCOUNT / size)
        return (counts * np.log(gains) - ticks * mean_rates * (gains - 1)).sum((1, 2))


def check_clock_offset(trains: SpikeTrains, tracking: Tracking, epochs: Floats, grid: Grid) -> None:
    """Raise an `InputError` if position at a distant lag predicts the spikes in merged `epochs` better."""
    if "offset" in trains.skipped_checks or not grid.continuous.any() or not len(epochs):
        return
    sample = _build_sample(trains, tracking, epochs, grid)
    if len(sample.epoch_ticks) < BLOCK_COUNT * MAX_BIOLOGICAL_LAG or not len(sample.spike_ticks):
        return
    step = MAX_BIOLOGICAL_LAG
    best = max(range(-NEAR_LAG, NEAR_LAG + 1, step), key=sample.compute_information)
    if abs(best) <= step and compute_signed_rank_tail(sample.score_blocks(best)) < FALSE_ALARM_RATE:
        return
    best = max(range(step - MAX_LAG, MAX_LAG, step), key=sample.compute_information)
    best = max(range(best - step, best + step + 1), key=sample.compute_information)
    if abs(best) <= step:
        return
    scores = sample.score_blocks(best)
    near_scores = max((sample.score_blocks(lag) for lag in (-step, 0, step)), key=np.sum)
    # The best lag must also beat constant rates, whose score is 0.
    if scores.sum() <= MIN_INFORMATION_RATIO * max(near_scores.sum(), 0):
        return
    # Weighted Bonferroni correction: the k-th second of lag on either side has a share of 1 / (2 k (k + 1)).
    k = math.ceil(abs(best) * TICK_SECONDS)
    if compute_signed_rank_tail(scores - near_scores) < FALSE_ALARM_RATE / (2 * k * (k + 1)):
        offset = round(best * TICK_SECONDS, 3)
        raise InputError(
            Argument("position_times"),
            f" appear to be {abs(offset):g} s {'later' if offset > 0 else 'earlier'} than the clock of ",
            Argument("spikes"),
            ": position predicts the spikes significantly better at that offset. Correct it with ",
            Argument("clock_offset", offset),
            " (plus any offset already given), or keep the times with ",
            Argument("skip_checks", "offset"),
        )


def _build_sample(trains: SpikeTrains, tracking: Tracking, epochs: Floats, grid: Grid) -> _LaggedSample:
    # Long recordings are represented by their first MAX_TICKS.
    durations = epochs[:, 1] - epochs[:, 0]
    remaining = MAX_TICKS * TICK_SECONDS - (np.cumsum(durations) - durations)
    epochs = np.column_stack([epochs[:, 0], epochs[:, 0] + np.minimum(durations, remaining)])[remaining > 0]
    padded = merge_intervals(epochs + np.array([-1, 1]) * (MAX_LAG + 2) * TICK_SECONDS)
    sizes = ((padded[:, 1] - padded[:, 0]) / TICK_SECONDS).astype(np.int64)
    times = np.repeat(padded[:, 0], sizes) + (compute_group_indices(sizes) + 0.5) * TICK_SECONDS
    is_in_epoch = contains_times(epochs, times)

    bins = grid.locate(tracking.interpolate_position(times))
    cell_shape = np.minimum(grid.shape, int(MAX_CELLS ** (1 / grid.ndim) + 1e-9))
    indices = np.array(np.unravel_index(bins.clip(0), grid.shape)).T * cell_shape // grid.shape
    cells = np.where(bins >= 0, np.ravel_multi_index(tuple(indices.T), tuple(cell_shape)), MAX_CELLS)

    # An equal quota keeps fast, weakly tuned units from dominating.
    selected = sorted(trains.times.values(), key=len, reverse=True)
    selected = selected[:: len(selected) // (MAX_UNITS + 1) + 1]
    spike_ticks = []
    for train in selected:
        train = train[contains_times(epochs, train)]
        train = train[:: len(train) * len(selected) // MAX_SPIKES + 1]
        ticks = np.searchsorted(times, train - TICK_SECONDS / 2)
        spike_ticks.append(ticks[is_in_epoch[ticks]])
    rows = np.repeat(np.arange(len(selected)), list(map(len, spike_ticks)))
    return _LaggedSample(cells, np.flatnonzero(is_in_epoch), np.concatenate(spike_ticks), rows)
