"""Greedy placement and relocation of sources.

The core scores and selects the sources. This module sums the subjects' scores through the executor.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import TypeAlias

import numpy as np

from ..._core import tlsa as core
from ..._utils.progress import show_progress
from ..._utils.types import Floats
from ..basis import Basis
from . import loop, steps
from .executor import SubjectExecutor
from .settings import (
    FitSettings,
    build_custom_prior,
    build_gaussian_prior,
    compute_width_ranges,
    expand_widths,
)
from .state import Extent, FitConfig, FitState, GroupPrior, GroupState, SubjectState

_CANDIDATE_WIDTH_RATIO = 1.6
_MIN_SCORE_RATIO = 0.2  # of a round's best score; weaker peaks are rescored in the next round's residual
_MAX_RELOCATION_ROUNDS = 10
_RANDOM_CANDIDATE_COUNT = 400

SourceSearch: TypeAlias = Callable[[Sequence[SubjectState | None], int], tuple[Floats, Floats]]
"""Maps the subjects' states and a limit on n to the best new sources (n, M) and their scores (n,)."""


def prepare_lattice_search(
    executor: SubjectExecutor, basis: Basis, extent: Extent
) -> tuple[GroupPrior, SourceSearch]:
    """Return the default prior of a Gaussian basis, and a search over lattices of candidates."""
    n_space_axes = len(extent.lower) - basis.has_time_axis
    lattices = (extent.lower, extent.upper, _compute_candidate_widths(extent, basis), n_space_axes)
    candidates = core.CandidateLattices(*lattices)

    def search_lattices(states: Sequence[SubjectState | None], limit: int) -> tuple[Floats, Floats]:
        scores = _sum_arrays(executor.map(steps.score_lattices, states, lattices=lattices))
        return candidates.select(scores, limit, _MIN_SCORE_RATIO)

    return build_gaussian_prior(extent, basis), search_lattices


def prepare_random_search(
    executor: SubjectExecutor, settings: FitSettings
) -> tuple[GroupPrior, SourceSearch]:
    """Return the default prior of a custom basis, and a search over random candidates within the bounds."""
    rng = np.random.default_rng(0)

    def draw_candidates() -> Floats:
        assert settings.bounds is not None
        lower, upper = settings.bounds
        return rng.uniform(lower, upper, (_RANDOM_CANDIDATE_COUNT, len(lower)))

    def search_randomly(states: Sequence[SubjectState | None], limit: int) -> tuple[Floats, Floats]:
        candidates = draw_candidates()
        scores = _sum_arrays(executor.map(steps.score_candidates, states, candidates=candidates))
        best = [scores.argmax()]
        return candidates[best], scores[best]

    sources = draw_candidates() if settings.start is None else settings.start
    sensitivity = _sum_arrays(executor.map(steps.compute_sensitivity, sources=sources))
    return build_custom_prior(sources, sensitivity), search_randomly


def place_sources(
    executor: SubjectExecutor,
    config: FitConfig,
    search: SourceSearch,
    n_sources: int,
    n_subjects: int,
    coupling: Floats,
    inflations: Sequence[float],
) -> FitState:
    """Add sources in rounds until there are `n_sources`, then relocate them while the likelihood rises."""

    def replace_sources(state: FitState, added: Floats, removed: Sequence[int] = ()) -> FitState:
        def edit_rows(sources: Floats) -> Floats:
            return np.vstack([np.delete(sources, removed, axis=0) if removed else sources, added])

        parameters = [edit_rows(subject.parameters) for subject in state.subjects] or [added] * n_subjects
        group = GroupState(edit_rows(state.group.parameters), coupling, 0.0)
        state = loop.initialize_subjects(executor, config, parameters, group, inflations)
        return loop.refine_sources(executor, config, state)

    state = FitState([], GroupState(np.zeros((0, len(coupling))), coupling, 0.0))
    for n_placed in show_progress(range(n_sources), "Placing sources"):
        if n_placed == len(state.group.parameters):
            state = replace_sources(
                state, search(state.subjects or [None] * n_subjects, n_sources - n_placed)[0]
            )

    limit = 2 + n_sources // 5
    for _ in range(_MAX_RELOCATION_ROUNDS):
        state = loop.refine_sources(executor, config, state)
        losses, find_splits = (
            _sum_removal_losses(executor, state),
            partial(_find_splits, executor, state, limit),
        )
        added = core.select_additions(search(state.subjects, limit), losses, limit, find_splits)
        if not len(added):
            break
        enlarged = replace_sources(state, added)
        removed = core.select_removals(len(added), partial(_sum_removal_losses, executor, enlarged))
        relocated = replace_sources(enlarged, added[:0], removed) if min(removed) < n_sources else state
        if relocated.log_likelihood_gain > state.log_likelihood_gain:
            state = relocated
        elif (limit := len(added) // 4) == 0:
            break
    return state


def _sum_arrays(arrays: Iterable[Floats]) -> Floats:
    return reduce(np.add, arrays)


def _sum_removal_losses(executor: SubjectExecutor, state: FitState, order: Sequence[int] = ()) -> Floats:
    return _sum_arrays(executor.map(steps.compute_removal_loss, state.subjects, removal_order=order))


def _find_splits(executor: SubjectExecutor, state: FitState, limit: int) -> tuple[Floats, Floats]:
    moments = _sum_arrays(executor.map(steps.compute_split_moments, state.subjects)) / len(state.subjects)
    sources = np.mean([subject.parameters for subject in state.subjects], axis=0)
    return core.propose_splits(sources, moments, len(state.subjects), limit)


def _compute_candidate_widths(extent: Extent, basis: Basis) -> Floats:
    """Return (scales, D) widths in geometric progression, from the spacing to a quarter of the region."""
    progressions = []
    for spacing, length in zip(*compute_width_ranges(extent, basis)):
        min_width = min(1.4 * spacing, max(length / 12.3, 0.7 * spacing))
        n_scales = int(max(np.log(length / 4 / min_width) / np.log(_CANDIDATE_WIDTH_RATIO), 0)) + 1
        progressions.append(min_width * _CANDIDATE_WIDTH_RATIO ** np.arange(n_scales))
    widths = expand_widths(np.array(list(itertools.product(*progressions))), len(extent.lower))
    # Features in a few tight clusters would otherwise need lattices far larger than the data.
    n_nodes = np.prod((extent.upper - extent.lower) / widths + 1.5, axis=1)
    return widths[n_nodes <= max(16 * extent.n_features + 4096, n_nodes.min())]
