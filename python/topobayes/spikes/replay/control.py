"""The rate of significant events when unit ids are permuted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._utils.memory import check_memory
from ..._utils.progress import show_progress
from ..._utils.types import Bools, Floats
from .scorer import ALPHA, EventScorer


@dataclass(frozen=True, repr=False, eq=False)
class ReplayControl:
    """Repeats of a replay test, each with one permutation of the unit ids for all n events.

    Attributes
    ----------
    p_values, path : (permutations, n)
        As in `Replay`, except that a p-value above 0.05 is 1.
    observed_fraction : float
        The fraction of scored events with p < 0.05 in the recording.
    fractions : (permutations,)
        The same in each permutation.
    interval : (2,)
        The central 95% of `fractions`.
    p_value : float
        The probability of at least `observed_fraction` with permuted ids.
    """

    p_values: Floats
    path: NDArray[Any]
    observed_fraction: float

    def compute_fractions(self, is_selected: Bools | bool = True) -> Floats:
        """Return each permutation's fraction of significant events, among the scored and selected ones."""
        scored_counts = (np.isfinite(self.p_values) & is_selected).sum(1)
        return ((self.p_values < ALPHA) & is_selected).sum(1) / np.maximum(scored_counts, 1)

    @property
    def fractions(self) -> Floats:
        return self.compute_fractions()

    @property
    def interval(self) -> Floats:
        return np.quantile(self.fractions, [0.025, 0.975])

    @property
    def p_value(self) -> float:
        return float((1 + (self.fractions >= self.observed_fraction).sum()) / (1 + len(self.p_values)))

    def __repr__(self) -> str:
        low, high = self.interval
        return (
            f"<ReplayControl: {self.observed_fraction:.1%} significant, against {self.fractions.mean():.1%}"
            f" ({low:.1%} to {high:.1%}) in {len(self.p_values)} permutations>"
        )


def score_permutations(scorer: EventScorer, events: Floats, p_values: Floats, count: int) -> ReplayControl:
    """Repeat the test of the `events` that have `p_values`, for `count` permutations of the unit ids."""
    names = np.array([*(track.name for track in scorer.tracks), ""])
    check_memory((16 + names.itemsize) * count * max(len(events), 1), f"{count} permutations")
    rng, is_scored = np.random.default_rng(scorer.seed), np.isfinite(p_values)
    permuted, track = np.full((count, len(events)), np.nan), np.full((count, len(events)), -1)
    for row in show_progress(range(count), "Permuting"):
        units = [scorer.units[index] for index in rng.permutation(len(scorer.units))]
        records = scorer.score_batch(events[is_scored], units, max_p_value=ALPHA)
        permuted[row, is_scored] = records["p_values"][:, : len(scorer.kinds)].max(1)
        track[row, is_scored] = records["track"]
    permuted[permuted > ALPHA] = 1
    return ReplayControl(permuted, names[track], float((p_values < ALPHA).sum() / max(is_scored.sum(), 1)))
