"""Quantisation of marks into components, which the decoder treats as units."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._core import spikes as core
from ..._utils.types import Floats, Ints
from ..._utils.warnings import emit_warning
from ...exceptions import Argument, DataWarning, InputError, ParameterError
from .intervals import complement_intervals, contains_times, merge_intervals
from .marks import MarkedSpikes
from .spike_trains import UnitId

MAX_COMPONENTS = 96  # per group; below that, the square root of its number of spikes
MAX_SAMPLE_SIZE = 10_000  # spikes per group from which the components are learned
OUTLIER_RADII = 4.0  # a mark this many of its component's radii away says nothing
MIN_SPIKES_FOR_GAIN = 200  # fewer do not determine a channel's median
MAX_GAIN_RATIO = 1.5  # of a channel's median magnitude to that in training, or its inverse
SILENCE_COUNT = 500  # expected spikes of a group; none has P = exp(−50) at a tenth of its rate, as in sleep


@dataclass(frozen=True, eq=False)
class MarkCodebook:
    """The components of G electrode groups, numbered from 0 through all groups. See the core's quantizer."""

    group_ids: Ints
    offsets: Ints
    scales: Floats
    centroids: Floats
    thresholds: Floats
    magnitudes: Floats
    """(G, marks): each channel's median absolute value in training."""

    @classmethod
    def from_spikes(cls, spikes: MarkedSpikes, epochs: Floats | None = None) -> "MarkCodebook":
        """Learn the components by k-means on each group's standardized marks within `epochs`."""
        from scipy.cluster.vq import kmeans2, vq

        is_used = np.isfinite(spikes.marks).any(1)
        if epochs is not None:
            is_used &= contains_times(merge_intervals(epochs), spikes.times)
        if not is_used.any():
            raise InputError(Argument("spikes"), " has no marked spike within ", Argument("epochs"))
        group_ids, groups = np.unique(spikes.group_ids[is_used]), []
        for group_id in group_ids:
            rows = np.flatnonzero(is_used & (spikes.group_ids == group_id))
            marks = spikes.marks[rows[:: -(-len(rows) // MAX_SAMPLE_SIZE)]]
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of all-NaN channels, and of components that end up empty
                low, center, high = np.nan_to_num(np.nanquantile(marks, [0.02, 0.5, 0.98], axis=0))
                scales = np.divide(1, high - low, out=np.zeros_like(low), where=high > low)
                if not scales.any():  # constant marks still say which group fired
                    scales = np.divide(1, np.abs(center), out=np.ones_like(low), where=center != 0)
                scaled = np.where(np.isnan(marks), center, marks) * scales
                count = min(MAX_COMPONENTS, int(len(rows) ** 0.5), len(np.unique(scaled.round(9), axis=0)))
                centroids = kmeans2(scaled, count, minit="++", seed=0)[0]
                magnitudes = np.nan_to_num(np.nanmedian(np.abs(marks), axis=0))
            centroids = centroids[np.unique(vq(scaled, centroids)[0])]
            labels, distances = vq(scaled, centroids)
            # One spike at the typical distance is added, so that a component of one spike has a radius.
            squared_radii = (np.bincount(labels, distances**2) + np.mean(distances**2) + 1e-6) / np.bincount(
                labels
            )
            groups.append((scales[None], centroids, OUTLIER_RADII**2 * squared_radii, magnitudes[None]))
        offsets = np.cumsum([0, *(len(group[1]) for group in groups)], dtype=np.int64)
        return cls(group_ids, offsets, *map(np.concatenate, zip(*groups)))

    @cached_property
    def quantizer(self) -> core.MarkQuantizer:
        return core.MarkQuantizer(self.group_ids, self.offsets, self.scales, self.centroids, self.thresholds)

    def list_components(self, group_id: int) -> range:
        """Return the components of one group."""
        if group_id not in (ids := self.group_ids.tolist()):
            raise InputError(f"the group {group_id!r} is not among the decoder's, {ids}")
        return range(*self.offsets[ids.index(group_id) :][:2])

    def check_mark_count(self, marks: Floats) -> None:
        if marks.shape[1] != (count := self.scales.shape[1]):
            raise ParameterError(
                "marks", marks.shape, f"{count} marks for each spike, as in training", attribute="shape"
            )

    def quantize(self, spikes: MarkedSpikes) -> tuple[dict[UnitId, Floats], dict[UnitId, Floats]]:
        """Return each component's spike times, and the valid intervals of those whose group falls silent."""
        self.check_mark_count(spikes.marks)
        marks, valid, last_time = spikes.marks, dict[UnitId, Floats](), spikes.times[-1]
        rows_by_group = _split_by_label(
            np.where(
                np.isin(spikes.group_ids, self.group_ids),
                np.searchsorted(self.group_ids, spikes.group_ids),
                -1,
            ),
            len(self.group_ids),
        )
        if not (known_count := sum(map(len, rows_by_group))):
            raise InputError(
                Argument("spikes"), f" has none of the decoder's groups, {self.group_ids.tolist()}"
            )
        if known_count < len(marks):
            unknown = np.setdiff1d(spikes.group_ids, self.group_ids).tolist()
            emit_warning(DataWarning(f"these groups are new to the decoder, and are left out: {unknown}"))
        for group, rows in enumerate(rows_by_group):
            if (dead_channels := self._find_dead_channels(group, marks[rows[:: len(rows) // 2000 + 1]])).size:
                marks = marks.copy() if marks is spikes.marks else marks
                marks[rows[:, None], dead_channels] = np.nan
            times = np.r_[spikes.times[0], spikes.times[rows], last_time]
            gaps = np.diff(times)
            is_silent = (
                gaps * len(rows) > SILENCE_COUNT * (times[-2] - times[1])
                if len(rows) > 1
                else np.full(len(gaps), not len(rows))
            )
            if is_silent.any():
                silences = np.column_stack([times[:-1], times[1:]])[is_silent]
                emit_warning(
                    DataWarning(
                        f"group {self.group_ids[group]} is silent for {gaps[is_silent].sum():.0f} s, and"
                        " is left out there"
                    )
                )
                intervals = complement_intervals(merge_intervals(silences)).clip(times[0], last_time)
                valid |= dict.fromkeys(
                    range(*self.offsets[group : group + 2]), intervals[intervals[:, 1] > intervals[:, 0]]
                )
        components = self.quantizer.find_components(spikes.group_ids, marks)
        return {
            k: spikes.times[rows] for k, rows in enumerate(_split_by_label(components, len(self.thresholds)))
        }, valid

    def _find_dead_channels(self, group: int, marks: Floats) -> Ints:
        """Return the channels of a group that have become constant, after checking the others' gain."""
        if len(marks) < MIN_SPIKES_FOR_GAIN:
            return np.empty(0, np.int64)
        is_used, marks = self.scales[group] > 0, np.nan_to_num(marks)
        is_dead = is_used & (np.ptp(marks, axis=0) == 0) & np.ptp(marks, axis=0).any()
        expected = self.magnitudes[group]
        ratios = np.divide(
            np.median(np.abs(marks), axis=0), expected, out=np.ones_like(expected), where=expected > 0
        )
        if (
            changed := np.flatnonzero(
                is_used & ~is_dead & ((ratios > MAX_GAIN_RATIO) | (ratios < 1 / MAX_GAIN_RATIO))
            )
        ).size:
            raise InputError(
                Argument("marks"),
                f" of group {self.group_ids[group]}, channel {changed[0]}, are {ratios[changed[0]]:.3g}"
                " times as large as in training. If the gain or the unit has changed, rescale them; set a"
                " faulty channel to NaN",
            )
        return np.flatnonzero(is_dead)

    def compute_sharing(self, bandwidth: float, is_adaptive: bool) -> list[Floats]:
        """Return each group's (K, K) share of a column's spikes that is credited to a row's component.

        The kernel is Gaussian, with a width of `bandwidth` radii: the component's own, or the group's median.
        """
        matrices = []
        for first, end in zip(self.offsets, self.offsets[1:]):
            centroids, squared_radii = (
                self.centroids[first:end],
                self.thresholds[first:end] / OUTLIER_RADII**2,
            )
            variances = bandwidth**2 * (squared_radii if is_adaptive else np.median(squared_radii))
            weights = np.exp(-((centroids[:, None] - centroids) ** 2).sum(2) / (2 * variances))
            matrices.append(weights / weights.sum(0))
        return matrices


def _split_by_label(labels: Ints, count: int) -> list[Ints]:
    """Return the increasing indices of each label from 0 to `count` − 1. The label −1 is dropped."""
    order = np.argsort((labels + 1).astype(np.min_scalar_type(count)), kind="stable")  # a radix sort
    return np.split(order, np.cumsum(np.bincount(labels + 1, minlength=count + 1))[:-1])[1:]
