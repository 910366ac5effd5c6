"""The results of a fit, for each subject and for the group."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._utils.threads import limit_blas_threads
from .._utils.types import Floats
from .._utils.validation import as_float_array, check_choice
from .._utils.warnings import emit_warning
from ..exceptions import Argument, DataWarning, InputError, ParameterError
from .basis import Basis
from .data import Layout, RunEffects, compute_subject_effect, read_images
from .data.scale_checks import check_fitted_scale
from .decoding import posteriors as decoding
from .decoding.noise_model import (
    CovariateLikelihood,
    DecodingModel,
    TrainingSample,
    build_white_likelihood,
    fit_decoding_model,
)
from .decoding.posteriors import CovariatePosterior
from .decoding.volume_decoder import Baseline, VolumeDecoder, build_decoder_arrays
from .residuals import compute_correlation, compute_noise_gram, sample_residual, whiten_projections

NoiseKind = Literal["correlated", "white"]

_MIN_CORRELATION_IMAGES = 3


@dataclass(eq=False, repr=False)
class SourceSet:
    """K sources and their uncertainty.

    Attributes
    ----------
    parameters : (K, M) array
        For the built-in bases: the centre, the log of the width and, if spatiotemporal, of the time width.
    parameter_cov : (K, M, M) array
        The posterior covariance of each source's parameters.
    """

    family: Basis
    parameters: Floats
    parameter_cov: Floats

    @property
    def centers(self) -> Floats:
        """(K, D), in the units of the coordinates. A spatiotemporal source's last is its time."""
        return self.parameters[:, : self._axis_count]

    @property
    def center_cov(self) -> Floats:
        """(K, D, D), the posterior covariance of each centre."""
        return self.parameter_cov[:, : self._axis_count, : self._axis_count]

    @property
    def widths(self) -> Floats:
        """(K,), each Gaussian's standard deviation in space, in the units of the coordinates."""
        return np.exp(self.parameters[:, self._axis_count])

    @property
    def time_widths(self) -> Floats:
        """(K,), each Gaussian's standard deviation in time, in the units of the last coordinate."""
        if not self.family.has_time_axis:
            raise AttributeError("only the spatiotemporal basis has time_widths")
        return np.exp(self.parameters[:, -1])

    def extract_series(self, images: Floats, coords: Floats) -> Floats:
        """Return the activity (N, K) in `images` (N, V) at `coords`, whitened against their noise."""
        _check_image_count(len(images))
        basis = self._evaluate_sources(coords)
        projections, gram = images @ basis.T, basis @ basis.T
        if self.family.is_spatial:
            activity = projections @ np.linalg.pinv(gram, hermitian=True)
            gram = compute_noise_gram(sample_residual(images, activity, basis, coords), basis, coords)
        return whiten_projections(projections, gram)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.parameters)} sources>"

    @property
    def _axis_count(self) -> int:
        if not self.family.is_gaussian:
            raise AttributeError("a custom basis has no centres or widths; see parameters")
        return self.parameters.shape[1] - self.family.n_widths

    def _evaluate_sources(self, coords: ArrayLike) -> Floats:
        points = as_float_array("coords", coords)
        points = points[:, None] if points.ndim == 1 else points
        if points.ndim != 2 or (self.family.is_gaussian and points.shape[1] != self._axis_count):
            raise ParameterError(
                "coords", points.shape, "(features, D), with D as in the fit", attribute="shape"
            )
        return self.family.compute_images(self.parameters, points)


@dataclass(eq=False, repr=False)
class GroupFit(SourceSet):
    """The group's sources, around which each subject's sources vary. For independent subjects, their mean.

    Attributes
    ----------
    coupling : (M,) array or None
        The precision of subjects' parameters around the group's. None for independent subjects.
    """

    coupling: Floats | None

    def basis(self, coords: ArrayLike) -> Floats:
        """Return the sources' images (K, V) at `coords` (V, D)."""
        return self._evaluate_sources(coords)


@dataclass(eq=False, repr=False)
class SubjectFit(SourceSet):
    """One subject's sources, weights and noise, and the decoding of its new images.

    New images are an (N, V) array, which is used unchanged, or anything else that `TLSA.fit` reads. Those
    are masked, and each run is cleaned as in the fit, by its own statistics.

    Attributes
    ----------
    weights : (C, K) array
        Each covariate's effect on each source. With no design it is (N, K): each source's time course.
    noise_precision : float
        The reciprocal of the noise variance.
    noise_inflation : float
        The factor by which correlated noise inflates the sources' variance, relative to white noise.
        `parameter_cov` includes it.
    ridge : float
        The noise variance over the prior variance of the weights.
    explained : float
        The fraction of the images' sum of squares that the fit explains.
    magnitude : float
        The root mean square of the fitted images. The decoders reject images of a very different scale.
    layout : Layout
        The features' coordinates, the design's columns, and how images are read.
    run_effects : RunEffects or None
        The sufficient statistics of each run, for contrasts within the subject.
    noise_gram : (K, K) array or None
        With no design, the noise covariance of the images' projections on the sources, up to a factor.
        None stands for white noise.
    """

    weights: Floats
    noise_precision: float
    noise_inflation: float
    ridge: float
    explained: float
    magnitude: float
    layout: Layout
    run_effects: RunEffects | None
    noise_model: TrainingSample | DecodingModel | None
    noise_gram: Floats | None = None

    def basis(self, coords: ArrayLike | None = None) -> Floats:
        """Return the sources' images (K, V), at the fitted features or at other `coords`."""
        return self._evaluate_sources(self.layout.coords if coords is None else coords)

    def basis_image(self) -> Any:
        """Return the sources as a 4-D NIfTI image on the subject's grid, with a volume for each."""
        return self.layout.to_image(self.basis())

    def effect_image(self, contrast: Any = None) -> Any:
        """Return the fitted, untested map of `contrast` (see `TLSA.contrast`) as a NIfTI image."""
        effect = compute_subject_effect(self.weights, self.layout, contrast)
        return self.layout.to_image(effect @ self.basis())

    def transform(self, images: Any) -> Floats:
        """Return the activity (N, K) of each source in new `images`."""
        return self._create_projector(self.basis())(read_images(self.layout, images))

    def inverse_transform(self, activity: ArrayLike) -> Floats:
        """Return the images (N, V) that the sources generate from `activity` (N, K)."""
        values = as_float_array("activity", activity)
        if values.ndim not in (1, 2) or values.shape[-1] != len(self.parameters):
            raise ParameterError(
                "activity", values.shape, f"(images, {len(self.parameters)})", attribute="shape"
            )
        return values @ self.basis()

    def connectivity(self, images: Any = None) -> Floats:
        """Return the correlations (K, K) of the sources' activity, in the fitted or in new `images`.

        The activity is whitened against the noise, so overlap and smooth noise alone give edges near 0.
        """
        if images is not None:
            return compute_correlation(
                self.extract_series(read_images(self.layout, images), self.layout.coords)
            )
        if self.layout.columns is not None:
            raise InputError(
                Argument("images"), " is needed, since a fit with a design keeps no time courses"
            )
        _check_image_count(len(self.weights))
        basis = self.basis()
        gram = basis @ basis.T
        projections = self.weights @ (gram + self.ridge * np.eye(len(gram)))
        noise_gram = gram if self.noise_gram is None else self.noise_gram
        return compute_correlation(whiten_projections(projections, noise_gram))

    def decode_discrete(
        self,
        images: Any,
        candidates: ArrayLike,
        prior: ArrayLike | None = None,
        *,
        noise: NoiseKind = "correlated",
    ) -> Floats:
        """Compute the posterior over candidate design rows for each image.

        Parameters
        ----------
        images : (N, V) array, or files
            The images to decode.
        candidates : (I, C) array
            The design rows. For categories, ``np.eye(C)``, in the order of ``layout.columns``.
        prior : (I,) array, optional
            The candidates' probabilities, which need not sum to 1. Equal by default.
        noise : {"correlated", "white"}
            "correlated" learns the noise from the training images and calibrates the probabilities by
            cross-validation. "white" is the model's own noise, which is overconfident on real images.

        Returns
        -------
        (N, I) array
            The log posterior.
        """
        likelihood = self._select_likelihood(noise)
        rows, log_prior = decoding.check_candidates(candidates, prior, len(self.weights))
        return decoding.decode_discrete(likelihood, self._read_for_decoding(images), rows, log_prior)

    def decode_continuous(
        self,
        images: Any,
        prior_mean: ArrayLike | None = None,
        prior_cov: ArrayLike | None = None,
        *,
        noise: NoiseKind = "correlated",
    ) -> CovariatePosterior:
        """Compute the posterior of each image's covariates under a Gaussian prior.

        Parameters
        ----------
        images, noise
            As in `decode_discrete`.
        prior_mean : (C,) array, optional
            By default, the mean of the training design.
        prior_cov : (C, C) or (C,) array, optional
            By default, the covariance of the training design.

        Returns
        -------
        CovariatePosterior
            ``mean`` (N, C) and ``cov`` (C, C).
        """
        likelihood, learned = self._select_likelihood(noise), self.learn_noise_model()
        mean, cov = decoding.check_gaussian_prior(
            learned.covariate_mean if prior_mean is None else prior_mean,
            learned.covariate_cov if prior_cov is None else prior_cov,
            len(self.weights),
        )
        return decoding.decode_continuous(likelihood, self._read_for_decoding(images), mean, cov)

    def decode_map(
        self,
        images: Any,
        log_prior: Callable[[Floats], float] | None = None,
        bounds: ArrayLike | None = None,
        *,
        noise: NoiseKind = "correlated",
    ) -> Floats:
        """Find the most probable covariates of each image under a custom prior.

        Parameters
        ----------
        images, noise
            As in `decode_discrete`.
        log_prior : callable, optional
            The log density of one row of covariates (C,), up to a constant. Flat by default. With several
            modes, the result is the local maximum reached from the estimate of `decode_continuous`.
        bounds : (lower, upper), optional
            Each a number or (C,).

        Returns
        -------
        (N, C) array
            The maximum a posteriori covariates.
        """
        likelihood, learned, rows = (
            self._select_likelihood(noise),
            self.learn_noise_model(),
            self._read_for_decoding(images),
        )
        initial = decoding.decode_continuous(likelihood, rows, learned.covariate_mean, learned.covariate_cov)
        return decoding.decode_map(likelihood, rows, log_prior, bounds, initial, learned.covariate_mean)

    def volume_decoder(
        self,
        candidates: ArrayLike | None = None,
        prior: ArrayLike | None = None,
        *,
        baseline: Baseline = "auto",
        noise: NoiseKind = "correlated",
    ) -> VolumeDecoder:
        """Create a decoder for one volume at a time, as in real-time fMRI.

        Parameters
        ----------
        candidates, prior, noise
            As in `decode_discrete`. Without candidates, the covariates are decoded as continuous.
        baseline : {"auto", "standardize", "center", "none"}
            Whether to subtract each voxel's running mean, and to divide by its running standard deviation.
            "auto" follows how the fit cleaned its runs, and so is "none" for a fit to arrays.

        Returns
        -------
        VolumeDecoder
            Call its `push` with each volume.
        """
        arrays = build_decoder_arrays(self._select_likelihood(noise), self.learn_noise_model(), self.layout)
        if candidates is None and prior is not None:
            raise InputError(
                Argument("prior"), " was given without ", Argument("candidates"), "; expected both or neither"
            )
        options = (
            None if candidates is None else decoding.check_candidates(candidates, prior, len(self.weights))
        )
        return VolumeDecoder(arrays, self.layout, options, baseline, self.magnitude)

    def learn_noise_model(self) -> DecodingModel:
        """Return the noise model. The first call learns it and releases the training images."""
        if self.noise_model is None:
            raise InputError("this fit has no design, so there is nothing to decode; see transform")
        if isinstance(self.noise_model, TrainingSample):
            with limit_blas_threads:
                basis = self.basis()
                project, offset = self._create_projector(basis), self.layout.design_offset
                self.noise_model = fit_decoding_model(
                    self.noise_model, lambda rows: project(rows) @ basis, offset, self.layout.n_volumes
                )
        return self.noise_model

    def get_likelihood(self, noise: NoiseKind = "correlated") -> CovariateLikelihood:
        """Return the covariates' likelihood: under white noise if no noise model could be learned."""
        check_choice("noise", noise, "correlated", "white")
        learned = self.learn_noise_model().likelihood
        if learned and noise == "correlated":
            return learned
        return build_white_likelihood(
            self.weights @ self.basis(), self.noise_precision, self.layout.design_offset
        )

    def _read_for_decoding(self, images: Any) -> Floats:
        rows = read_images(self.layout, images)
        check_fitted_scale(rows, self.magnitude, bool(self.layout.cleaning))
        return rows

    def _select_likelihood(self, noise: NoiseKind) -> CovariateLikelihood:
        if noise == "correlated" and self.learn_noise_model().likelihood is None:
            emit_warning(
                DataWarning(
                    "the fit had too few images, or too constant a design, to learn the noise correlations,"
                    " so the noise is taken as white and the probabilities may be overconfident. Pass ",
                    Argument("noise", "white"),
                    " to accept that",
                )
            )
        return self.get_likelihood(noise)

    def _create_projector(self, basis: Floats) -> Callable[[Floats], Floats]:
        inverse = np.linalg.pinv(basis @ basis.T + self.ridge * np.eye(len(basis)), hermitian=True)
        return lambda images: images @ basis.T @ inverse


def _check_image_count(count: int) -> None:
    if count < _MIN_CORRELATION_IMAGES:
        expected = f"at least {_MIN_CORRELATION_IMAGES} for a correlation"
        raise ParameterError("images", count, expected, attribute="length")
