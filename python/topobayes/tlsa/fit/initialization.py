"""The configuration of a fit, and its state before the first iteration."""

from collections.abc import Sequence

import numpy as np

from ..._utils.types import Floats
from ...exceptions import Argument, InputError, ParameterError
from ..basis import Basis
from . import loop, steps
from .executor import SubjectExecutor
from .placement import place_sources, prepare_lattice_search, prepare_random_search
from .settings import FitSettings
from .state import Extent, FitConfig, FitState, GroupState

_INITIAL_COUPLING_FRACTION = 1 / 9  # of 1 / coupling_rate
_MAX_REGION_SIZE_RATIO = 100  # between two subjects

# Sources that have not converged leave a smooth residual, which inflates φ as smooth noise does. So φ is
# measured after up to this many iterations, once it no longer falls below this ratio of its last value.
_MAX_WARMUP_ITERATIONS, _INFLATION_DECAY_RATIO = 8, 0.9

# From this median φ on, noise has biased the placement, which is repeated under the tempered likelihood.
_MIN_INFLATION_FOR_RESTART = 4


def initialize_fit(
    executor: SubjectExecutor, settings: FitSettings, basis: Basis
) -> tuple[FitConfig, FitState]:
    """Return the fit's configuration and initial state."""
    extents = list(executor.map(steps.get_extent))
    extent, n_subjects = _merge_extents(extents), len(extents)
    n_parameters = settings.count_parameters(basis, len(extent.lower))
    if settings.n_sources > extent.n_features:
        raise ParameterError(
            "n_sources", settings.n_sources, f"at most the images' {extent.n_features} features"
        )
    default_prior, search = (
        prepare_lattice_search(executor, basis, extent)
        if basis.is_gaussian
        else prepare_random_search(executor, settings)
    )
    config = settings.build_config(default_prior, basis, n_subjects)
    coupling = _INITIAL_COUPLING_FRACTION / default_prior.coupling_rate

    # Even independent subjects are placed coupled, so that source k is the same source in all of them.
    placement_prior = config.prior._replace(coupling_shape=1.0, coupling_rate=default_prior.coupling_rate)
    placement_config = config._replace(prior=placement_prior, coupled=n_subjects > 1, original=False)

    def build_initial_state(inflations: Sequence[float] = ()) -> FitState:
        if settings.start is None:
            placed = place_sources(
                executor, placement_config, search, settings.n_sources, n_subjects, coupling, inflations
            )
            return FitState(
                placed.subjects, placed.group if config.coupled else placed.group._replace(bound=0.0)
            )
        sources = np.full((settings.n_sources, n_parameters), default_prior.mean)
        sources[:, : settings.start.shape[1]] = settings.start
        group = GroupState(sources, coupling, 0.0)
        return loop.initialize_subjects(executor, config, [sources] * n_subjects, group, inflations)

    state = build_initial_state()
    if settings.original:
        return config, _set_prior_means(state, settings)
    if not config.coupled:
        return config, state

    # Smooth noise that is modeled as white biases each subject away from the group. So each subject's
    # log-likelihood is divided by its noise inflation φ.
    for _ in range(0 if settings.start is None else _MAX_WARMUP_ITERATIONS):
        state = loop.refine_sources(executor, config, state)
    state = _estimate_inflations(executor, config, state)
    inflations = _get_inflations(state)
    if np.median(inflations) < _MIN_INFLATION_FOR_RESTART:
        return config, state
    has_one_row = list(executor.map(steps.has_one_row))
    if any(has_one_row):
        # A subject's own sources absorb the smoothest noise of its only image; the group's sources do not.
        at_group = loop.initialize_subjects(
            executor, config, [state.group.parameters] * n_subjects, state.group
        )
        at_group = loop.temper_subjects(executor, config, at_group)
        inflations = np.where(has_one_row, _get_inflations(at_group), inflations)
    return config, build_initial_state(inflations.tolist())


def _estimate_inflations(executor: SubjectExecutor, config: FitConfig, state: FitState) -> FitState:
    """Iterate while the mean φ decays, and return the state tempered by the final φ."""
    tempered, previous = loop.temper_subjects(executor, config, state), np.inf
    for _ in range(_MAX_WARMUP_ITERATIONS):
        if not 1 < (inflation := _get_inflations(tempered).mean()) < _INFLATION_DECAY_RATIO * previous:
            break
        state = loop.update_parameters(executor, config, state, rounds=2)
        tempered, previous = loop.temper_subjects(executor, config, state), inflation
    return FitState(tempered.subjects, tempered.group)


def _get_inflations(state: FitState) -> Floats:
    return np.array([subject.inflation for subject in state.subjects])


def _set_prior_means(state: FitState, settings: FitSettings) -> FitState:
    """The published loop starts τ and Λ at the means of their priors, if the user gave those."""
    subjects, group = state.subjects, state.group
    if settings.rho:
        subjects = [subject._replace(noise_precision=settings.nu * settings.rho) for subject in subjects]
    if settings.beta:
        group = group._replace(coupling=np.full(len(group.coupling), settings.beta**2))
    return FitState(subjects, group)


def _merge_extents(extents: list[Extent]) -> Extent:
    """Return the extent that covers all subjects, after checking that they share one coordinate system."""
    coords = Argument("coords")
    if len(set(axis_counts := [len(extent.lower) for extent in extents])) > 1:
        raise InputError(coords, f" has {axis_counts} columns for the subjects; expected the same for all")
    lower, upper, spacing, n_features = map(np.array, zip(*extents))
    merged = Extent(lower.min(axis=0), upper.max(axis=0), spacing.min(axis=0), int(n_features.max()))
    if (lower.max(axis=0) - upper.min(axis=0) > (upper - lower).max(axis=0) + 3 * spacing.max(axis=0)).any():
        raise InputError(
            coords,
            f" puts the subjects far apart, from {merged.lower} to {merged.upper}; expected one space"
            " and unit for all. Are they registered to a common template?",
        )
    sizes = np.linalg.norm(upper - lower, axis=1)
    if sizes.max() == 0 and merged.n_features > 1:
        raise InputError(
            coords, f" is {merged.lower} for all {merged.n_features} features; expected distinct coordinates"
        )
    if sizes.max() > _MAX_REGION_SIZE_RATIO * sizes.min() > 0:
        raise InputError(
            coords,
            f" spans {sizes.min():.3g} in one subject and {sizes.max():.3g} in another;"
            " expected one space and unit for all. Are some in metres and others in millimetres?",
        )
    return merged
