"""The stability of sources under a bootstrap of the data."""

from typing import Any

import numpy as np

from ..._utils.types import Floats, Ints
from ..._utils.validation import check_integer
from ...exceptions import Argument, InputError
from ..data.runs import group_rows
from ..estimator import TLSA
from ..stats.networks import iter_subject_images

# Fewer subjects or runs have too few distinct resamples, so smaller units are resampled instead.
_MIN_RESAMPLED_UNITS = 5


def estimate_stability(model: TLSA, images: Any, *, n_resamples: int = 20, seed: int = 0) -> Floats:
    """Return each group source's mean cosine similarity (K,) to its match in refits to resampled data.

    Parameters
    ----------
    model : TLSA
        A fit with no design.
    images : list
        The images that were fitted, for each subject. Subjects are resampled if there are at least 5;
        otherwise each subject's runs, if there are at least 5, or blocks of √N consecutive images.
    n_resamples, seed : int
        The number of refits, and the random seed.
    """
    from scipy.optimize import linear_sum_assignment

    n_resamples = check_integer("n_resamples", n_resamples, 1)
    layouts, rng = [fit.layout for fit in model.subjects_], np.random.default_rng(seed)
    if layouts[0].columns is not None:
        raise InputError(Argument("model"), " was fitted with a design; stability needs a fit with none")
    subjects = list(iter_subject_images(model.subjects_, images))
    reference = _normalize_rows(model.group_.basis(layouts[0].coords))
    options: dict[str, Any] = model.get_params() | {"basis": model.group_.family.family}
    similarity = np.zeros(len(reference))
    for _ in range(n_resamples):
        if len(subjects) >= _MIN_RESAMPLED_UNITS:
            indices = rng.integers(len(subjects), size=len(subjects))
            sample, coords = [subjects[i] for i in indices], [layouts[i].coords for i in indices]
        else:
            pairs = zip(subjects, layouts)
            sample = [rows[_resample_rows(len(rows), layout.units, rng)] for rows, layout in pairs]
            coords = [layout.coords for layout in layouts]
        refit = TLSA(**options).fit(sample, coords)
        cosines = reference @ _normalize_rows(refit.group_.basis(layouts[0].coords)).T
        similarity += cosines[linear_sum_assignment(cosines, maximize=True)]
    return similarity / n_resamples


def _resample_rows(row_count: int, units: Ints, rng: "np.random.Generator") -> Ints:
    blocks = group_rows(units)
    if len(units) != row_count or len(blocks) < _MIN_RESAMPLED_UNITS:
        blocks = np.array_split(np.arange(row_count), int(row_count**0.5))
    return np.concatenate([blocks[index] for index in rng.integers(len(blocks), size=len(blocks))])


def _normalize_rows(rows: Floats) -> Floats:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.finfo(float).tiny)
