"""Decoding one volume at a time."""

from typing import Any, Literal

import numpy as np

from ..._core import tlsa as core
from ..._utils.archive import Arrays
from ..._utils.types import Floats
from ..._utils.validation import as_numeric_array, check_choice
from ...exceptions import ParameterError
from ..data import Layout
from ..data.scale_checks import check_fitted_scale
from .noise_model import CovariateLikelihood, DecodingModel
from .posteriors import compute_prior_modes

Baseline = Literal["auto", "standardize", "center", "none"]

_BASELINES = ("none", "center", "standardize")  # in the order of the core's codes
_FEATURES, _FIRST_AXIS_FASTEST, _LAST_AXIS_FASTEST = range(3)


def build_decoder_arrays(likelihood: CovariateLikelihood, model: DecodingModel, layout: Layout) -> Arrays:
    """Return the arrays that the core's decoder reads, under their names in a saved fit."""
    baseline = 0 if layout.cleaning is None else 1 + layout.cleaning.standardize
    modes, mode_gains = compute_prior_modes(likelihood, model.covariate_cov)
    calibration = (
        {}
        if model.baseline_volumes is None
        else {"baseline_volumes": np.array([model.baseline_volumes], float)}
    )
    return {
        **calibration,
        **likelihood._asdict(),
        "covariate_mean": model.covariate_mean,
        "covariate_cov": model.covariate_cov,
        "modes": modes,
        "mode_gains": mode_gains,
        "baseline": np.array([baseline], np.int64),
        "voxels": layout.voxels,
        "grid_shape": np.array(layout.grid.shape if layout.grid else (), np.int64),
    }


class VolumeDecoder:
    """Decodes each volume of a run as it arrives, using only that volume and earlier ones.

    Get one from `SubjectFit.volume_decoder`, and call `reset` before each run.
    """

    def __init__(
        self,
        arrays: Arrays,
        layout: Layout,
        candidates: tuple[Floats, Floats] | None,
        baseline: Baseline,
        magnitude: float,
    ) -> None:
        check_choice("baseline", baseline, "auto", *_BASELINES)
        if baseline != "auto":
            arrays = {**arrays, "baseline": np.array([_BASELINES.index(baseline)], np.int64)}
        self._core = core.StreamingVolumeDecoder(
            {f"subject0/decoder/{name}": array for name, array in arrays.items()}
        )
        self._layout, self._candidates = layout, candidates
        # Only the first volume's scale is checked, so that an artefact never stops a run.
        is_cleaned = _BASELINES[arrays["baseline"][0]] != "none"
        self._expected_magnitude = 0.0 if is_cleaned else magnitude
        self._shapes = [(len(layout.coords),), *([tuple(layout.grid.shape)] if layout.grid else [])]

    @property
    def cov(self) -> Floats:
        """(C, C), the posterior covariance of the latest volume's continuous covariates."""
        return self._core.get_covariance()

    def reset(self) -> None:
        """Reset the running baseline."""
        self._core.reset()

    def push(self, volume: Any) -> Floats:
        """Decode the next volume.

        Parameters
        ----------
        volume : (V,) array, an array of the grid's shape, or a nibabel image
            Uncleaned. A voxel that is not finite counts as missing.

        Returns
        -------
        array
            The log posterior (I,) over the candidates or, without them, the posterior mean (C,).
        """
        if hasattr(volume, "affine"):
            grid = self._layout.grid
            if grid is None or not np.allclose(volume.affine, grid.affine, rtol=0, atol=1e-3):
                expected = f"that of the fit, {grid.affine.tolist()}" if grid else "an array, as in the fit"
                raise ParameterError("volume", volume.affine.tolist(), expected, attribute="the affine")
            volume = volume.dataobj
        values = as_numeric_array("volume", volume)
        if values.shape not in self._shapes and values.shape not in [(*shape, 1) for shape in self._shapes]:
            raise ParameterError(
                "volume", values.shape, " or ".join(map(str, self._shapes)), attribute="shape"
            )
        if self._expected_magnitude:
            row = values.ravel()
            row = row if len(row) == len(self._layout.coords) else row[self._layout.voxels]
            check_fitted_scale(np.where(np.isfinite(row), row, 0.0)[None], self._expected_magnitude, False)
            self._expected_magnitude = 0.0
        if values.ndim < 3:
            self._core.push(values, _FEATURES)
        elif values.flags.f_contiguous:
            self._core.push(values.T, _FIRST_AXIS_FASTEST)
        else:
            self._core.push(values, _LAST_AXIS_FASTEST)
        if self._candidates:
            return self._core.compute_log_posterior(*self._candidates)
        return self._core.compute_mean()
