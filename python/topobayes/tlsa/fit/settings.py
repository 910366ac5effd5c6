"""Validation of a model's options, and default priors scaled from the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._utils.types import Floats
from ..._utils.validation import as_float_array, as_numeric_array, check_choice, check_integer, check_positive
from ...exceptions import Argument, InputError, ParameterError
from ..basis import Basis
from .state import Extent, FitConfig, GroupPrior

# The joint Gauss-Newton system is dense: 12,000 parameters make matrices of 1.2 GB.
MAX_PARAMETERS = 12_000

_MIN_WIDTH_FRACTION = 0.4  # of the spacing; a narrower Gaussian covers one feature at any center
_LOG_WIDTH_SD = 1.5
_MIN_COUPLING_SD = 0.05  # of a parameter's scale


@dataclass(frozen=True)
class FitSettings:
    """The options of `TLSA`, checked. None stands for a default that depends on the data."""

    n_sources: int
    original: bool
    max_iterations: int
    tolerance: float
    start: Floats | None
    bounds: Floats | None
    prior_mean: Floats | None
    prior_precision: Floats | None
    beta: float | None
    nu: float
    rho: float | None

    @classmethod
    def from_estimator(cls, model: Any) -> "FitSettings":
        """Validate the attributes of `model`."""

        def check_optional(check: Any, name: str, **options: Any) -> Any:
            return None if getattr(model, name) is None else check(name, getattr(model, name), **options)

        if not callable(model.basis):
            check_choice("basis", model.basis, "spatial", "spatiotemporal", None)
        check_choice("updates", model.updates, "ascent", "original")
        original = model.updates == "original"
        return cls(
            n_sources=check_integer("n_sources", model.n_sources),
            original=original,
            max_iterations=check_optional(check_integer, "max_iterations") or (50 if original else 500),
            tolerance=check_positive("tolerance", model.tolerance, allow_zero=True),
            start=check_optional(as_float_array, "start"),
            bounds=check_optional(_check_bounds, "bounds"),
            prior_mean=check_optional(as_float_array, "prior_mean"),
            prior_precision=check_optional(_check_precision, "prior_precision"),
            beta=check_optional(check_positive, "beta", allow_zero=True),
            nu=check_positive("nu", model.nu),
            rho=check_optional(check_positive, "rho"),
        )

    def count_parameters(self, basis: Basis, n_axes: int) -> int:
        """Return M, after checking that every option's shape agrees with it."""
        if basis.is_gaussian:
            count = n_axes + basis.n_widths
        elif self.start is not None:
            count = np.atleast_1d(self.start).shape[-1]
        elif self.bounds is not None and np.isfinite(self.bounds).all():
            count = self.bounds.shape[1]
        else:
            raise InputError(
                Argument("basis"),
                " is a function, so the fit needs ",
                Argument("start"),
                " of shape (K, M), or finite ",
                Argument("bounds"),
                " to search within",
            )
        shapes: dict[str, list[tuple[int, ...]]] = {
            "start": [(self.n_sources, count), *([(self.n_sources, n_axes)] if basis.is_gaussian else [])],
            "bounds": [(2, count)],
            "prior_mean": [(count,)],
            "prior_precision": [(count, count)],
        }
        for name, allowed in shapes.items():
            if (value := getattr(self, name)) is not None and value.shape not in allowed:
                meaning = " (its centre, then log widths)" if basis.is_gaussian else ""
                expected = f"{' or '.join(map(str, allowed))}, as a source has {count} parameters{meaning}"
                raise ParameterError(name, value.shape, expected, attribute="shape")
        if not 0 < self.n_sources * count <= MAX_PARAMETERS:
            expected = f"1 to {MAX_PARAMETERS} parameters in all, with {count} per source"
            raise ParameterError("n_sources", self.n_sources, expected)
        return count

    def build_config(self, default: GroupPrior, basis: Basis, n_subjects: int) -> FitConfig:
        """Return the configuration with the user's priors, and `default` for those not given."""
        prior = default
        if self.bounds is not None:
            prior = prior._replace(lower=self.bounds[0], upper=self.bounds[1])
        if self.prior_mean is not None:
            prior = prior._replace(mean=self.prior_mean)
        if self.prior_precision is not None:
            prior = prior._replace(precision=self.prior_precision)
        if self.beta:
            rate = np.full(len(prior.mean), 1 / self.beta)
            prior = prior._replace(coupling_shape=self.beta, coupling_rate=rate)
        return FitConfig(
            prior=prior,
            coupled=self.beta != 0 and (n_subjects > 1 or (self.original and self.beta is not None)),
            original=self.original,
            confined=basis.is_gaussian and self.bounds is None and not self.original,
            noise_shape=self.nu,
            noise_rate=1 / self.rho if self.rho else 0.0,
        )


def compute_width_ranges(extent: Extent, basis: Basis) -> tuple[Floats, Floats]:
    """Return the features' spacing and the region's length: in space and, with a time axis, in time."""
    groups = [slice(0, -1), slice(-1, None)] if basis.has_time_axis else [slice(None)]
    spacing = np.array([extent.spacing[axes][0] for axes in groups])
    return spacing, np.maximum([(extent.upper - extent.lower)[axes].max() for axes in groups], spacing)


def expand_widths(widths: Floats, n_axes: int) -> Floats:
    """Expand spatial and temporal `widths` (..., 1 or 2) to one per axis (..., n_axes)."""
    return widths[..., [0] * (n_axes - 1) + [-1]]


def build_gaussian_prior(extent: Extent, basis: Basis) -> GroupPrior:
    """Return weak priors for Gaussians: any center in the region, and widths from a voxel to the region."""
    spacing, length = compute_width_ranges(extent, basis)
    n_axes, typical_width = len(extent.lower), np.sqrt(spacing * length / 4)
    spread = np.maximum(extent.upper - extent.lower, extent.spacing / 2)
    scale = np.append(expand_widths(typical_width, n_axes), np.ones(len(typical_width)))
    return GroupPrior(
        mean=np.append((extent.lower + extent.upper) / 2, np.log(typical_width)),
        precision=np.diag(np.append(spread, np.full(len(typical_width), _LOG_WIDTH_SD)) ** -2.0),
        lower=np.append(extent.lower, np.log(_MIN_WIDTH_FRACTION * spacing)),
        upper=np.append(extent.upper, np.log(length)),
        coupling_shape=1.0,
        coupling_rate=(_MIN_COUPLING_SD * scale) ** 2,
    )


def build_custom_prior(sources: Floats, sensitivity: Floats) -> GroupPrior:
    """Return weak priors around `sources` (K, M). `sensitivity` (1 + M,) is ‖f‖², then each ‖∂f/∂ω_m‖²."""
    if sensitivity[0] == 0:
        raise InputError(
            Argument("basis"),
            " is zero at every initial source; check ",
            Argument("start"),
            " or ",
            Argument("bounds"),
        )
    # A parameter's scale is the change that alters an image by about its own size.
    scale = np.sqrt(sensitivity[0] / np.where(sensitivity[1:] > 0, sensitivity[1:], sensitivity[0]))
    unbounded = np.full(len(scale), np.inf)
    return GroupPrior(
        mean=sources.mean(axis=0),
        precision=np.diag((3 * (scale + sources.std(axis=0))) ** -2.0),
        lower=-unbounded,
        upper=unbounded,
        coupling_shape=1.0,
        coupling_rate=(_MIN_COUPLING_SD * scale) ** 2,
    )


def _check_bounds(name: str, value: object) -> Floats:
    bounds = as_numeric_array(name, value).astype(float)
    if bounds.ndim != 2 or len(bounds) != 2:
        raise ParameterError(name, bounds.shape, "(lower, upper), each of M parameters", attribute="shape")
    lower, upper = bounds
    if not ((lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
        raise ParameterError(name, bounds.tolist(), "lower <= upper, with ±inf for no bound")
    return bounds


def _check_precision(name: str, value: object) -> Floats:
    matrix = np.atleast_1d(as_float_array(name, value))
    matrix = np.diag(matrix) if matrix.ndim == 1 else matrix
    is_symmetric = matrix.ndim == 2 and matrix.shape == matrix.T.shape and np.allclose(matrix, matrix.T)
    if not (is_symmetric and matrix.size and np.linalg.eigvalsh(matrix)[0] > 0):
        raise ParameterError(name, value, "M positive numbers or a positive definite matrix")
    return matrix
