"""Networks of the group's sources, and tests of their edges across subjects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..._utils.types import Bools, Floats
from ..._utils.validation import check_choice
from ...exceptions import InputError, ParameterError
from ..data import read_images
from ..residuals import compute_correlation, standardize_series, whiten_projections
from ..results import GroupFit, SubjectFit
from .permutation import Regression, compute_step_down_p

NetworkKind = Literal["correlation", "partial", "isfc"]

_MAX_CORRELATION = 1 - 1e-12  # keeps Fisher's z finite
_MIN_WINDOW_LENGTH = 3


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """The edges among the group's K sources.

    Attributes
    ----------
    matrices : (S, K, K) array
        Each subject's edges. For ISFC, the diagonal is the intersubject correlation.
    mean : (K, K) array
        The mean over subjects, taken in Fisher's z.
    p_value : (K, K) array
        Two-sided, across subjects, and corrected over edges. NaN where there is no test: on the diagonal,
        for one subject, and for ISFC, whose matrices are not independent.
    """

    matrices: Floats
    mean: Floats
    p_value: Floats
    alpha: float

    @property
    def significant(self) -> Bools:
        """(K, K), whether each edge differs from 0 at the family-wise error rate `alpha`."""
        return self.p_value <= self.alpha

    def __repr__(self) -> str:
        return f"<Network of {len(self.mean)} sources in {len(self.matrices)} subjects>"


def iter_subject_images(fits: Sequence[SubjectFit], images: Any) -> Iterator[Floats]:
    """Read each subject's `images` as an (N, V) array, one subject at a time."""
    subjects = images if isinstance(images, list | tuple) else [images]
    if len(subjects) != len(fits):
        expected = f"a list with the images of each of the {len(fits)} fitted subjects"
        raise ParameterError("images", len(subjects), expected, attribute="length")
    return (read_images(fit.layout, subject) for fit, subject in zip(fits, subjects))


def transform_to_group(fits: Sequence[SubjectFit], group: GroupFit, images: Any) -> list[Floats]:
    """Return each subject's activity (N, K) in the symmetrically orthogonalized sources of `group`."""
    activities = []
    for fit, rows in zip(fits, iter_subject_images(fits, images)):
        basis = group.basis(fit.layout.coords)
        activities.append(whiten_projections(rows @ basis.T, basis @ basis.T))
    return activities


def estimate_network(
    series: Sequence[Floats], kind: NetworkKind, alpha: float, n_permutations: int, seed: int
) -> Network:
    """Return the network of each subject's `series` (N, K), with its test across subjects."""
    check_choice("kind", kind, "correlation", "partial", "isfc")
    if not 0 < alpha < 1:
        raise ParameterError("alpha", alpha, "a probability between 0 and 1")
    if n_permutations < 1 / alpha:
        raise ParameterError("n_permutations", n_permutations, f"at least 1 / alpha = {1 / alpha:g}")
    if kind == "isfc":
        matrices = _compute_isfc(series)
    else:
        measure = _compute_partial_correlation if kind == "partial" else compute_correlation
        matrices = np.array([measure(subject) for subject in series])
    z = np.arctanh(matrices.clip(-_MAX_CORRELATION, _MAX_CORRELATION))
    p_value = np.full(z.shape[1:], np.nan)
    if kind != "isfc" and len(z) > 1:
        rows, columns = np.triu_indices(len(p_value), 1)
        regression = Regression.from_design(np.ones((len(z), 1)), np.ones(1))
        null = regression.sample_null(n_permutations, np.random.default_rng(seed))
        directions = regression.compute_directions(z[:, rows, columns])
        p_value[rows, columns] = p_value[columns, rows] = compute_step_down_p(null, directions)
    return Network(matrices, np.tanh(z.mean(axis=0)), p_value, alpha)


def compute_window_correlations(series: Floats, window: int) -> Floats:
    """Return the correlations (N − window + 1, K, K) in each `window` consecutive rows of `series`."""
    if not isinstance(window, int | np.integer) or not _MIN_WINDOW_LENGTH <= window <= len(series):
        raise ParameterError("window", window, f"an integer from {_MIN_WINDOW_LENGTH} to {len(series)}")
    starts = range(len(series) - window + 1)
    return np.array([compute_correlation(series[start : start + window]) for start in starts])


def _compute_partial_correlation(series: Floats) -> Floats:
    correlation = compute_correlation(series)
    if (rank := np.linalg.matrix_rank(correlation, hermitian=True)) < len(correlation):
        raise InputError(
            f"the activity of {len(correlation)} sources in {len(series)} images has rank {rank}; partial"
            " correlation needs full rank. Use more images or fewer sources"
        )
    precision = np.linalg.inv(correlation)
    scales = np.sqrt(np.diag(precision))
    return 2 * np.eye(len(scales)) - precision / scales / scales[:, None]


def _compute_isfc(series: Sequence[Floats]) -> Floats:
    """Return each subject's symmetrized correlations (S, K, K) with the mean of the other subjects."""
    lengths = [len(subject) for subject in series]
    if len(lengths) < 2 or len(set(lengths)) > 1:
        expected = "the same number of images in each of at least 2 subjects, for ISFC"
        raise ParameterError("images", lengths, expected, attribute="lengths")
    own = standardize_series(np.array(series))
    products = own.swapaxes(1, 2) @ standardize_series(own.sum(axis=0) - own)
    return (products + products.swapaxes(1, 2)) / 2
