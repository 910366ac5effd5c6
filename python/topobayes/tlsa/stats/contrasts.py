"""Testing a contrast of the weights in each source, across subjects, runs or images."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ..._utils.threads import limit_blas_threads
from ..._utils.types import Bools, Floats, Ints
from ..._utils.validation import check_choice, check_integer, check_positive
from ..._utils.warnings import emit_warning
from ...exceptions import Argument, DataWarning, InputError, ParameterError
from ..data import Layout, Subject
from ..data.contrast_vector import compute_subject_effect, parse_contrast
from ..data.participants import get_participant_id
from ..data.runs import compute_column_space, group_rows, is_in_span
from ..data.subject import build_single_run_error
from ..results import GroupFit, SubjectFit
from .covariates import build_covariate_regression
from .permutation import Regression, compute_directed_p, compute_step_down_p
from .search_correction import compute_search_p

_MAX_PERMUTATIONS = 1_000_000


@dataclass(frozen=True, eq=False)
class Contrast:
    """A contrast of the weights, tested in each of K sources.

    Attributes
    ----------
    effect : (K,) array
        The mean contrast of the weights, or its slope against a covariate.
    t : (K,) array
        Student's t. The sources depend on the data, so use `p_value` and not the t distribution.
    p_value : (K,) array
        Two-sided, and corrected for the family-wise error over all sources.
    significant : (K,) array of bool
        Where `p_value` is at most `alpha`.
    alpha : float
    unit : {"subject", "run", "image"}
        The independent unit of the test.
    n : int
        The number of units used.
    layout : Layout
        The features of `map` and `image`: the tested subject's, or the first subject's.
    """

    effect: Floats
    t: Floats
    p_value: Floats
    significant: Bools
    alpha: float
    unit: str
    n: int
    layout: Layout = field(repr=False)
    _maps: Floats = field(repr=False)

    def map(self, thresholded: bool = True) -> Floats:
        """Return the fitted effect (V,).

        Parameters
        ----------
        thresholded : bool
            Whether it is 0 except where a significant source of the same sign is above half its peak.
        """
        return self._maps[int(thresholded)].copy()

    def image(self, thresholded: bool = True) -> Any:
        """Return `map` as a NIfTI image."""
        return self.layout.to_image(self.map(thresholded))


@dataclass(frozen=True)
class _UnitEffects:
    """The effects in the n independent units of a test."""

    unit: str
    weights: Floats  # (n, K)
    maps: Floats  # (n, V)
    is_used: Bools  # which of all the units have a row
    needs_search_correction: bool = False  # whether the sources were fitted to the tested effect
    regression: Regression | None = None  # if the fit's design varies across the units


@limit_blas_threads
def evaluate_contrast(
    subject_fits: Sequence[SubjectFit],
    group_fit: GroupFit,
    contrast: Any = None,
    *,
    subject: int | None = None,
    covariates: Any = None,
    against: str | None = None,
    adjust_for: str | Sequence[str] = (),
    overlap: Literal["remove", "keep"] = "remove",
    alpha: float = 0.05,
    n_permutations: int = 5000,
    seed: int = 0,
) -> Contrast:
    """Implement `TLSA.contrast`, which documents the parameters."""
    if check_integer("n_permutations", n_permutations) > _MAX_PERMUTATIONS:
        raise ParameterError("n_permutations", n_permutations, f"at most {_MAX_PERMUTATIONS:,}")
    if not 1 / n_permutations <= check_positive("alpha", alpha) < 1:
        hint = ("The minimum is 1 / ", Argument("n_permutations"))
        raise ParameterError("alpha", alpha, f"at least {1 / n_permutations:g} and below 1", *hint)
    if subject is not None and check_integer("subject", subject, 0) >= len(subject_fits):
        raise ParameterError("subject", subject, f"an index below {len(subject_fits)}")
    check_choice("overlap", overlap, "remove", "keep")
    fit = subject_fits[subject or 0]
    coords, ids = fit.layout.coords, fit.layout.participants
    if subject is None and len(subject_fits) > 1:
        basis, ids = group_fit.basis(coords), tuple(get_participant_id(f.layout.name) for f in subject_fits)
        units = _compute_subject_effects(subject_fits, contrast, basis)
    else:
        basis = fit.basis()
        units = _compute_run_effects(fit, contrast, basis)
    if units.regression and covariates is not None:
        raise InputError(
            Argument("covariates"), " was given for images with a design; add them to the design"
        )
    adjust_for = [adjust_for] if isinstance(adjust_for, str) else list(adjust_for)
    regression = build_covariate_regression(covariates, against, adjust_for, units.unit, ids, units.is_used)
    regression = units.regression or regression
    regression.check_degrees_of_freedom(units.unit)
    null = regression.sample_null(n_permutations, np.random.default_rng(seed))

    # The weight that each source would have alone: the total effect under it.
    marginal_weights = units.maps @ basis.T / np.maximum(np.square(basis).sum(axis=1), np.finfo(float).tiny)
    weights = units.weights if overlap == "remove" else marginal_weights
    effect = regression.compute_slope(weights)
    signed_basis = np.sign(effect)[:, None] * basis
    # The total effect must have the same sign, or the weight only cancels the tails of its neighbours.
    p_value = np.maximum(
        compute_step_down_p(null, regression.compute_directions(weights)),
        compute_directed_p(null, regression.compute_directions(marginal_weights) * np.sign(effect)),
    )
    if units.needs_search_correction:
        search_p = compute_search_p(
            regression, null, units.maps, signed_basis, coords, fit.family.has_time_axis
        )
        p_value = np.maximum(p_value, search_p)
    significant, effect_map = p_value <= alpha, regression.compute_slope(units.weights) @ basis
    half_peaks = np.abs(basis[significant]).max(axis=1, keepdims=True) / 2
    is_shown = (signed_basis[significant] * np.sign(effect_map) > half_peaks).any(axis=0)
    maps, t = np.array([effect_map, np.where(is_shown, effect_map, 0)]), regression.compute_t(weights)
    return Contrast(effect, t, p_value, significant, alpha, units.unit, len(weights), fit.layout, maps)


def check_contrast(study: Sequence[Subject], contrast: Any, covariates: Any, against: str | None) -> None:
    """Reject, before a fit to `study`, a test that `evaluate_contrast` would reject after it."""
    parse_contrast(contrast, layout := study[0].layout)
    unit, n_units, ids = "subject", len(study), tuple(get_participant_id(subject.name) for subject in study)
    if len(study) == 1:
        unit, runs = _group_independent_units(layout)
        n_units, ids = len(runs), layout.participants
    regression = build_covariate_regression(covariates, against, [], unit, ids, np.ones(n_units, bool))
    regression.check_degrees_of_freedom(unit)


def _compute_subject_effects(fits: Sequence[SubjectFit], contrast: Any, basis: Floats) -> _UnitEffects:
    """Project each subject's effect on the group's sources, so that a weight has one location."""
    coords = fits[0].layout.coords
    maps = np.array([compute_subject_effect(f.weights, f.layout, contrast) @ f.basis(coords) for f in fits])
    weights = maps @ basis.T @ np.linalg.pinv(basis @ basis.T, 1e-8, hermitian=True)
    return _UnitEffects("subject", weights, maps, np.ones(len(fits), bool))


def _group_independent_units(layout: Layout) -> tuple[str, list[Ints]]:
    """Return the unit of a test within one subject, and the image indices of each unit."""
    runs = group_rows(layout.units)
    unit = "image" if len(runs) == len(layout.units) else "run"
    if len(runs) == 1:
        raise build_single_run_error(f"{layout.name} has one {unit}, but a test needs several", layout.kind)
    return unit, runs


def _compute_run_effects(fit: SubjectFit, contrast: Any, basis: Floats) -> _UnitEffects:
    layout, effects = fit.layout, fit.run_effects
    unit, runs = _group_independent_units(layout)
    is_used, vector = np.ones(len(runs), bool), parse_contrast(contrast, layout)
    if vector is None:
        weights = np.array([fit.weights[rows].mean(axis=0) for rows in runs])
        return _UnitEffects(unit, weights, weights @ basis, is_used)
    if effects is None:
        raise InputError(f"this fit does not store the runs of {layout.name}; fit that subject alone")
    if unit == "image":
        maps, regression = effects.images.astype(float), Regression.from_design(effects.design, vector)
        return _UnitEffects(unit, fit.transform(maps), maps, is_used, True, regression)
    run_maps = []
    for k, rows in enumerate(runs):
        design = effects.design[in_run := effects.units == layout.units[rows[0]]]
        is_used[k] = is_in_span(vector, compute_column_space(design.T))
        if is_used[k]:
            run_maps.append(np.linalg.lstsq(design.T, vector, rcond=None)[0] @ effects.images[in_run])
    argument, maps = Argument("contrast", contrast), np.array(run_maps)
    if len(maps) < 2:
        raise InputError(argument, f" can be estimated within {len(maps)} runs; a test needs several")
    if n_excluded := len(runs) - len(maps):
        emit_warning(
            DataWarning(f"excluded {n_excluded} of {len(runs)} runs that cannot estimate ", argument)
        )
    return _UnitEffects(unit, fit.transform(maps), maps, is_used, True)
