"""The variational EM loop. It accesses subjects through a `SubjectExecutor`, and sums in subject order."""

from collections.abc import Sequence

import numpy as np

from ..._core import tlsa as core
from ..._utils.types import Floats
from ...exceptions import Argument, InputError
from ..basis import Basis
from ..results import GroupFit, SubjectFit
from . import steps
from .executor import SubjectExecutor
from .state import FitConfig, FitState, GroupState, SubjectPrior, SubjectState

_EXTRAPOLATION_ROUNDS = 30

# An overshoot costs a second pass over the data and tends to recur, so extrapolation pauses after one.
_BACKOFF_ITERATIONS = 3

# A step with at least this damping can gain little far from the optimum, so two small gains are required.
_MIN_DAMPING_FOR_RECHECK = 1e-3

# At a tolerance of 1e-6, a gain of 0.001 per parameter is negligible: a step of 0.05 standard deviations.
_NATS_PER_PARAMETER = 1000


def build_subject_prior(config: FitConfig, group: GroupState) -> SubjectPrior:
    """Return each subject's prior: the group's sources and the coupling or, if uncoupled, ω̄ and Λ0."""
    prior = config.prior
    if config.coupled:
        means, precision = group.parameters, np.diag(group.coupling)
    else:
        means, precision = np.full(group.parameters.shape, prior.mean), prior.precision
    return SubjectPrior(
        means, precision, prior.lower, prior.upper, config.confined, config.noise_shape, config.noise_rate
    )


def initialize_subjects(
    executor: SubjectExecutor,
    config: FitConfig,
    parameters: list[Floats],
    group: GroupState,
    inflations: Sequence[float] = (),
) -> FitState:
    """Return the state at each subject's `parameters` (K, M), tempered by `inflations` if there are any."""
    prior = build_subject_prior(config, group)
    state = FitState(list(executor.map(steps.initialize_subject, parameters, prior=prior)), group)
    return temper_subjects(executor, config, state, inflations) if inflations else state


def temper_subjects(
    executor: SubjectExecutor, config: FitConfig, state: FitState, *inflations: Sequence[float]
) -> FitState:
    """Divide each subject's log-likelihood by its φ in `inflations` or, by default, by an estimate of φ."""
    prior = build_subject_prior(config, state.group)
    subjects = executor.map(steps.temper_likelihood, state.subjects, *inflations, prior=prior)
    return state._replace(subjects=list(subjects))


def run_iteration(
    executor: SubjectExecutor, config: FitConfig, state: FitState, tolerance: float
) -> FitState:
    """Update the group's sources, the coupling, and each subject's weights, sources and noise."""
    if config.original:
        updated = _update_original(executor, config, state)
    else:
        extrapolate = config.coupled and state.backoff_iterations == 0
        updated = update_parameters(executor, config, state, _EXTRAPOLATION_ROUNDS if extrapolate else 1)
        updated = updated._replace(backoff_iterations=max(state.backoff_iterations - 1, 0))
        if extrapolate and updated.bound < state.bound:
            updated = update_parameters(executor, config, state, 1)
            updated = updated._replace(backoff_iterations=_BACKOFF_ITERATIONS)
        if state.objective and updated.bound < state.bound:  # a decrease is rounding error
            return state._replace(converged=True)
    n_parameters = sum(subject.parameters.size for subject in updated.subjects)
    threshold = tolerance * (updated.log_likelihood_gain + _NATS_PER_PARAMETER * n_parameters)
    n_required = 1 if all(subject.damping < _MIN_DAMPING_FOR_RECHECK for subject in updated.subjects) else 2
    gains = np.abs(np.diff(updated.objective[-1 - n_required :]))
    return updated._replace(converged=len(gains) == n_required and bool(gains.max() <= threshold))


def refine_sources(executor: SubjectExecutor, config: FitConfig, state: FitState) -> FitState:
    """Run one update with the coupling fixed."""
    return update_parameters(executor, config, state, rounds=2, learn_coupling=False)


def update_parameters(
    executor: SubjectExecutor, config: FitConfig, state: FitState, rounds: int, learn_coupling: bool = True
) -> FitState:
    """Update the group, with extrapolation if `rounds` > 1, and then the subjects."""
    group = state.group
    if config.coupled:
        state = state._replace(subjects=[_match_source_order(subject, group) for subject in state.subjects])
        group = GroupState(*core.update_group(state.subjects, group, config.prior, rounds, learn_coupling))
    return _update_subjects(executor, config, state, group, build_subject_prior(config, group))


def collect_results(
    executor: SubjectExecutor, config: FitConfig, state: FitState, basis: Basis
) -> tuple[list[SubjectFit], GroupFit]:
    """Return the results of each subject and of the group."""
    prior = build_subject_prior(config, state.group)
    weight_states = state.previous or state.subjects
    fits = executor.compute_results(
        steps.build_subject_fit, state.subjects, weight_states, prior=prior, original=config.original
    )
    if config.coupled:
        sources, covariance = (
            state.group.parameters,
            _compute_group_covariance(fits, config, state.group.coupling),
        )
        for fit in fits if not config.original else ():
            fit.parameter_cov = _marginalize_group(fit, prior.precision, covariance)
    else:
        sources, covariance = _average_subjects(fits)
    if config.confined and len(fits) > 1:
        # Subjects on both sides of a gap in the mask can have their mean in it.
        confined = np.array(list(executor.map(steps.confine_sources, sources=sources)))
        distances = np.square(confined - sources) / np.diagonal(covariance, axis1=1, axis2=2)
        sources = confined[distances.sum(axis=2).argmin(axis=0), np.arange(len(sources))]
    return fits, GroupFit(basis, sources, covariance, state.group.coupling if config.coupled else None)


def _update_original(executor: SubjectExecutor, config: FitConfig, state: FitState) -> FitState:
    group = state.group
    if config.coupled:
        group = GroupState(*core.update_group_original(state.subjects, group, config.prior))
    prior = build_subject_prior(config, group._replace(coupling=state.group.coupling))
    return _update_subjects(executor, config, state, group, prior)._replace(previous=state.subjects)


def _update_subjects(
    executor: SubjectExecutor, config: FitConfig, state: FitState, group: GroupState, prior: SubjectPrior
) -> FitState:
    states = list(executor.map(steps.update_subject, state.subjects, prior=prior, original=config.original))
    objective = FitState(states, group).bound
    if not np.isfinite(objective):
        names = Argument("start"), ", ", Argument("bounds"), " and the priors"
        raise InputError(f"the objective became {objective}; are ", *names, " in the coordinates' units?")
    return FitState(states, group, (*state.objective, objective))


def _match_source_order(state: SubjectState, group: GroupState) -> SubjectState:
    """Undo label switching between neighboring sources, which no gradient step would reverse."""
    order = core.match_source_order(state.parameters, group)
    return state._replace(parameters=state.parameters[order], curvature=state.curvature[order])


def _compute_group_covariance(fits: list[SubjectFit], config: FitConfig, coupling: Floats) -> Floats:
    # A subject contributes the precision Λ − Λ Σ Λ: Λ if its data determine the source, and 0 if it has none.
    information = sum(np.diag(coupling) - np.outer(coupling, coupling) * fit.parameter_cov for fit in fits)
    return np.linalg.inv(config.prior.precision + information).astype(float)


def _marginalize_group(fit: SubjectFit, precision: Floats, group_cov: Floats) -> Floats:
    """Return Σ + Σ Λ Σ0 Λ Σ (K, M, M): the subject's covariance with the group's sources integrated out."""
    cov, sensitivity = fit.parameter_cov, fit.parameter_cov @ precision
    return cov + sensitivity @ group_cov @ sensitivity.swapaxes(1, 2)


def _average_subjects(fits: list[SubjectFit]) -> tuple[Floats, Floats]:
    """Return the mean (K, M) of independent subjects' sources, and its covariance (K, M, M)."""
    parameters = np.array([fit.parameters for fit in fits])
    mean = parameters.mean(axis=0)
    scatter = np.einsum("ski,skj->kij", parameters - mean, parameters - mean) / max(len(fits) - 1, 1)
    return mean, (scatter + np.mean([fit.parameter_cov for fit in fits], axis=0)) / len(fits)
