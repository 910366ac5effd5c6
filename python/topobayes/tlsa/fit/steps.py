"""Pure functions that a `SubjectExecutor` applies to each subject."""

from collections.abc import Sequence

import numpy as np

from ..._core import tlsa as core
from ..._utils.types import Floats
from ..residuals import compute_noise_gram, compute_temporal_inflation, sample_residual
from ..results import SubjectFit
from .reduction import ReducedSubject
from .state import Extent, SubjectPrior, SubjectState


def get_extent(subject: ReducedSubject) -> Extent:
    """Return the bounding box, spacing and number of the subject's features."""
    geometry = subject.geometry
    return Extent(geometry.lower, geometry.upper, geometry.spacing, len(subject.layout.coords))


def has_one_row(subject: ReducedSubject) -> bool:
    """Return whether R = 1: there is a single image, or the design has rank 1."""
    return (len(subject.layout.units) if subject.unmixing is None else subject.unmixing.shape[1]) == 1


def compute_sensitivity(subject: ReducedSubject, *, sources: Floats) -> Floats:
    """Return ‖f‖² and each ‖∂f/∂ω_m‖² (1 + M,), summed over `sources` (K, M) of a custom basis."""
    return np.sum(
        [
            np.square(subject.basis.evaluate_function(source, subject.layout.coords)).sum(1)
            for source in sources
        ],
        0,
    )


def score_lattices(
    subject: ReducedSubject, state: SubjectState | None, *, lattices: tuple[Floats, Floats, Floats, int]
) -> Floats:
    """Return the log-likelihood gain of each Gaussian in `core.CandidateLattices(*lattices)`."""
    return core.CandidateLattices(*lattices).score(subject.data, *_get_sources_and_ridge(state))


def score_candidates(subject: ReducedSubject, state: SubjectState | None, *, candidates: Floats) -> Floats:
    """Return the log-likelihood gain (n,) of each of the `candidates` (n, M)."""
    return core.score_candidates(subject.data, *_get_sources_and_ridge(state), candidates)


def compute_split_moments(subject: ReducedSubject, state: SubjectState) -> Floats:
    """Return the moments (K, 3 M²) from which `core.propose_splits` finds each source's best split."""
    return core.compute_split_moments(subject.data, state)


def compute_removal_loss(
    subject: ReducedSubject, state: SubjectState, *, removal_order: Sequence[int] = ()
) -> Floats:
    """Return the log-likelihood lost by removing each source alone, or in the sequence `removal_order`."""
    return core.compute_removal_loss(subject.data, state, removal_order)


def initialize_subject(subject: ReducedSubject, parameters: Floats, *, prior: SubjectPrior) -> SubjectState:
    """Return the state with its sources at `parameters` (K, M)."""
    return SubjectState(*core.initialize_subject(subject.data, parameters, prior))


def temper_likelihood(
    subject: ReducedSubject, state: SubjectState, inflation: float = 0.0, *, prior: SubjectPrior
) -> SubjectState:
    """Return the state with its log-likelihood divided by `inflation`; 0 estimates that from the residual."""
    return SubjectState(*core.temper_likelihood(subject.data, state, prior, inflation))


def update_subject(
    subject: ReducedSubject, state: SubjectState, *, prior: SubjectPrior, original: bool
) -> SubjectState:
    """Update the weights, sources and noise."""
    update = core.update_subject_original if original else core.update_subject
    return SubjectState(*update(subject.data, state, prior))


def confine_sources(subject: ReducedSubject, *, sources: Floats) -> Floats:
    """Return Gaussian `sources` (K, M) with their centers projected into the subject's imaged region."""
    return subject.geometry.confine(sources)


def build_subject_fit(
    subject: ReducedSubject,
    state: SubjectState,
    weight_state: SubjectState,
    *,
    prior: SubjectPrior,
    original: bool,
) -> SubjectFit:
    """Return the subject's results, with the weights solved at the sources of `weight_state`."""
    activity, error = subject.data.project(weight_state.parameters, state.ridge)
    n_sources, n_parameters = state.parameters.shape
    temporal_inflation, noise_gram = 1.0, None
    if subject.unmixing is None and not original:
        temporal_inflation, noise_gram = _measure_residual(subject, state.parameters, activity)
    tempered = state._replace(noise_precision=state.noise_precision / temporal_inflation)
    covariance, inflation = (
        (core.compute_conditional_covariance(state, prior), 1.0)
        if original
        else core.compute_joint_covariance(subject.data, tempered, prior)
    )
    return SubjectFit(
        family=subject.basis,
        parameters=state.parameters,
        parameter_cov=covariance.reshape(n_sources, n_parameters, n_parameters),
        weights=activity if subject.unmixing is None else np.einsum("cr,rk->ck", subject.unmixing, activity),
        noise_precision=state.noise_precision * max(state.inflation, 1),
        noise_inflation=inflation * temporal_inflation,
        ridge=state.ridge,
        explained=1 - error / subject.data.total_squares,
        magnitude=(subject.data.total_squares / len(subject.layout.units) / len(subject.layout.coords))
        ** 0.5,
        layout=subject.layout,
        run_effects=subject.run_effects,
        noise_model=subject.training,
        noise_gram=noise_gram,
    )


def _measure_residual(
    subject: ReducedSubject, parameters: Floats, activity: Floats
) -> tuple[float, Floats | None]:
    """Return the temporal inflation and the noise Gram matrix (K, K) of a fit with no design."""
    coords = subject.layout.coords
    basis = subject.basis.compute_images(parameters, coords)
    residual = sample_residual(subject.data.get_rows(), activity, basis, coords)
    noise_gram = compute_noise_gram(residual, basis, coords) if subject.basis.is_spatial else None
    return compute_temporal_inflation(residual, activity), noise_gram


def _get_sources_and_ridge(state: SubjectState | None) -> tuple[Floats, float]:
    return (state.parameters, state.ridge) if state else (np.zeros((0, 0)), 0.0)
