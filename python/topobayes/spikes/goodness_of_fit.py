"""Whether spikes fit a decoder's rate maps, judged on a sample of windows and of bins."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._utils.types import Bools, Floats, Ints
from .._utils.warnings import emit_warning
from ..exceptions import Argument, DataWarning, GoodnessOfFitError
from .data.intervals import contains_times
from .data.significance import FALSE_ALARM_RATE, compute_centered_ranks, compute_normal_tail, compute_t_tail
from .data.spike_trains import SpikeTrains, UnitId

SAMPLE_WINDOW_SECONDS = 0.25  # holds several spikes, at one position
MAX_SAMPLE_BINS = 256
MIN_TEST_WINDOWS = 30  # with spikes; fewer give no reliable standard error
BACKGROUND_FRACTION = 0.02  # of spikes follow the constant rates, which bounds the cost of one spike
OCCUPANCY_ITERATIONS = 6  # of EM for the distribution of position, which is narrow for an immobile animal
# The null hypotheses allow for drift and error in the maps. Against constant rates, in bits per spike:
MIN_BITS_PER_SPIKE = -0.25
# If mean rates do not match, the maps must also gain this fraction of the empirical model's gain.
MIN_GAIN_FRACTION = 2 / 3
MEAN_RATE_SIGNIFICANCE = 0.02  # the probability that unrelated units pass as a match of mean rates
MIN_SEPARATION_SECONDS = 3.0  # closer windows are correlated, and do not predict each other
GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples modulo 1 cover a range evenly, with no period


@dataclass(frozen=True)
class WindowSample:
    """Spike counts in W windows that are spread evenly over the epochs."""

    centers: Floats
    epoch: Ints
    counts: Floats
    """(units, W); 0 where a unit is not recorded."""
    is_recorded: Bools
    """(units, W)"""
    is_expected: Bools
    """(units, W): recorded, or left out only because the unit was silent."""

    @classmethod
    def from_epochs(
        cls, trains: SpikeTrains, units: list[UnitId], epochs: Floats, max_count: int
    ) -> "WindowSample":
        """An epoch that is shorter than `SAMPLE_WINDOW_SECONDS` is one window."""
        sizes = np.maximum((epochs[:, 1] - epochs[:, 0]) // SAMPLE_WINDOW_SECONDS, 1)
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        count = int(min(max_count, offsets[-1]))
        indices = (np.arange(count) + 0.5) * offsets[-1] // max(count, 1)
        epoch = np.searchsorted(offsets, indices, side="right") - 1
        starts = epochs[epoch, 0] + (indices - offsets[epoch]) * SAMPLE_WINDOW_SECONDS
        edges = np.column_stack([starts, np.minimum(starts + SAMPLE_WINDOW_SECONDS, epochs[epoch, 1])])
        centers, flat_edges, empty = edges.mean(1), edges.ravel(), np.empty(0)
        ranks = np.array([trains.times.get(unit, empty).searchsorted(flat_edges) for unit in units])
        is_recorded = _find_recorded_windows(trains, units, centers)
        return cls(
            centers, epoch, (ranks[:, 1::2] - ranks[:, ::2]) * is_recorded * 1.0, is_recorded, is_recorded
        )

    def exclude_dropouts(self, trains: SpikeTrains, units: list[UnitId]) -> "WindowSample":
        """Return the sample with the narrower valid intervals of `trains`."""
        is_recorded = _find_recorded_windows(trains, units, self.centers)
        return replace(self, counts=self.counts * is_recorded, is_recorded=is_recorded)

    def select_windows(self, is_selected: Bools) -> "WindowSample":
        return WindowSample(**{name: array[..., is_selected] for name, array in vars(self).items()})


def _find_recorded_windows(trains: SpikeTrains, units: list[UnitId], centers: Floats) -> Bools:
    is_recorded = np.ones((len(units), len(centers)), bool)
    for row, unit in enumerate(units):
        if unit in trains.valid or unit not in trains.times:
            is_recorded[row] = contains_times(trains.valid.get(unit, np.empty(0)), centers)
    return is_recorded


@dataclass(frozen=True)
class MapSample:
    """The rate maps of the units that fired in training, in B bins that are spread over the support."""

    units: list[UnitId]
    rates: Floats
    """(units, B)"""
    mean_rates: Floats

    @classmethod
    def from_rates(cls, units: list[UnitId], rates: Floats, prior: Floats) -> "MapSample":
        bins = np.flatnonzero(prior)
        if len(bins) > MAX_SAMPLE_BINS:
            bins = bins[(np.arange(MAX_SAMPLE_BINS) * GOLDEN_RATIO % 1 * len(bins)).astype(np.int64)]
        sampled = np.nan_to_num(rates.reshape(len(units), -1)[:, bins])
        rows = np.flatnonzero(sampled.any(1))
        return cls([units[row] for row in rows], sampled[rows], sampled[rows].mean(1))

    def estimate_rates(self, sample: WindowSample) -> Floats:
        """Return each unit's (units, W) rate at each window's most likely position."""
        expected_counts = SAMPLE_WINDOW_SECONDS * (sample.is_recorded.T @ self.rates)
        log_rates = np.log(self.rates + BACKGROUND_FRACTION * self.mean_rates[:, None])
        return self.rates[:, (sample.counts.T @ log_rates - expected_counts).argmax(1)]


class FitTest:
    """Compares models of which units fire a window's spikes, given their number."""

    def __init__(self, maps: MapSample, sample: WindowSample) -> None:
        self.maps, self.sample = maps, sample.select_windows(sample.counts.sum(0) > 0)
        counts, self.is_recorded = self.sample.counts, self.sample.is_recorded * 1.0
        self.totals = counts.sum(0)
        unit_totals, exposure = (
            counts.sum(1, keepdims=True) + 0.5,
            self.is_recorded @ self.totals[:, None] + 1,
        )
        self.shares = unit_totals / exposure
        # The baseline gives each window the constant rates of the other windows.
        constant = (unit_totals - counts) / (exposure - self.is_recorded * self.totals)
        self.baseline = (counts * np.log(constant)).sum(0) - self.totals * np.log(
            (self.is_recorded * constant).sum(0)
        )

    @property
    def bits_per_spike(self) -> float:
        return float(self.map_gains.sum() / self.totals.sum()) if len(self.totals) > 1 else math.nan

    @cached_property
    def map_gains(self) -> Floats:
        """Each window's log₂ likelihood ratio of the rate maps, averaged over position, to the baseline."""
        rates = self.maps.rates / np.maximum(
            self.is_recorded.mean(1) @ self.maps.rates, np.finfo(float).tiny ** 0.5
        )
        likelihood, log_scale = self._compute_likelihood(rates + BACKGROUND_FRACTION * self.shares)
        occupancy = np.full(rates.shape[1], 1 / rates.shape[1])
        for _ in range(OCCUPANCY_ITERATIONS):
            occupancy *= 1 / (likelihood @ occupancy) @ likelihood / len(likelihood)
        return (log_scale + np.log(likelihood @ occupancy)) / math.log(2)

    @cached_property
    def rate_correlation(self) -> float:
        """Spearman's correlation of the units' mean rates with the maps'. Lost units count as silent."""
        exposure = self.sample.is_expected @ self.totals
        rows = exposure > 0
        x, y = (
            compute_centered_ranks(self.sample.counts.sum(1)[rows] / exposure[rows]),
            compute_centered_ranks(self.maps.mean_rates[rows]),
        )
        return float(x @ y / math.sqrt((x @ x) * (y @ y) or 1))

    def is_rejected(self, level: float) -> bool:
        """Return whether the maps fit significantly worse than either null hypothesis allows."""
        return self.has_unrelated_units(level / 2) or self._is_below(
            MIN_BITS_PER_SPIKE * self.totals, level / 2
        )

    def has_unrelated_units(self, level: float) -> bool:
        """Return whether the maps explain neither the units' mean rates nor which of them fire together."""
        if len(self.totals) < MIN_TEST_WINDOWS or np.ptp(self.sample.centers) <= 2 * MIN_SEPARATION_SECONDS:
            return False
        z = self.rate_correlation * math.sqrt(self.sample.is_expected.any(1).sum() - 1)
        if compute_normal_tail(z) < MEAN_RATE_SIGNIFICANCE:
            return False
        return self._is_below(
            MIN_GAIN_FRACTION * self._compute_empirical_gains() + MIN_BITS_PER_SPIKE * self.totals, level
        )

    def _is_below(self, gains: Floats, level: float) -> bool:
        return len(gains) >= MIN_TEST_WINDOWS and compute_t_tail(gains - self.map_gains) < level

    def _compute_empirical_gains(self) -> Floats:
        """Like `map_gains`, for a mixture with one component for the smoothed counts of each other window."""
        components = self.sample.counts + self.totals.mean() * self.shares
        is_distant = np.abs(self.sample.centers[:, None] - self.sample.centers) > MIN_SEPARATION_SECONDS
        likelihood, log_scale = self._compute_likelihood(components, is_distant)
        return (log_scale + np.log(likelihood.sum(1) / is_distant.sum(1))) / math.log(2)

    def _compute_likelihood(self, rates: Floats, is_used: Bools | bool = True) -> tuple[Floats, Floats]:
        """Return the (W, K) multinomial likelihood of (units, K) `rates`, and each row's log scale."""
        log_likelihood = self.sample.counts.T @ np.log(rates)
        is_uniform = (self.is_recorded == self.is_recorded[:, :1]).all()
        log_likelihood -= self.totals[:, None] * np.log(
            self.is_recorded.T[: 1 if is_uniform else None] @ rates
        )
        np.copyto(log_likelihood, -np.inf, where=np.logical_not(is_used))
        peaks = log_likelihood.max(1)
        log_likelihood -= peaks[:, None]
        return np.exp(log_likelihood, out=log_likelihood), peaks - self.baseline


def check_fit(maps: MapSample, sample: WindowSample, epochs: Floats, *, is_running: bool) -> float:
    """Return the goodness of fit in bits per spike. A poor fit is an error if `is_running`."""
    overall = FitTest(maps, sample)
    if not is_running:
        if overall.has_unrelated_units(FALSE_ALARM_RATE):
            emit_warning(
                DataWarning(
                    Argument("spikes"),
                    " fit the decoder's rate maps poorly, and the units' mean rates do not match them either"
                    f" (rank correlation {overall.rate_correlation:.2f}). Are the unit ids those of"
                    " another sorting?",
                )
            )
        return overall.bits_per_spike
    # Long epochs are also tested alone, since running in one would mask rest in another.
    tests, sizes = {"": overall}, np.bincount(sample.epoch)
    for index in np.flatnonzero((sizes >= MIN_TEST_WINDOWS) & (sizes < sizes.sum())):
        name = f" from {epochs[index, 0]:.10g} to {epochs[index, 1]:.10g} s"
        tests[name] = FitTest(maps, sample.select_windows(sample.epoch == index))
    for name, test in tests.items():
        if test.is_rejected(FALSE_ALARM_RATE / len(tests)):
            raise GoodnessOfFitError(
                Argument("spikes"),
                f"{name} do not fit the decoder's rate maps: the goodness of fit is {test.bits_per_spike:.2f}"
                f" bits per spike, and the rank correlation of mean rates is {test.rate_correlation:.2f}. If"
                " this is rest or sleep, use ",
                Argument("dynamics", "switching"),
                ". Otherwise the unit ids may be those of another sorting, or the environment may differ; fit"
                " a new decoder. To decode regardless, use ",
                Argument("skip_checks", "fit"),
            )
    return overall.bits_per_spike
