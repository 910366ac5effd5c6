"""Rejecting images whose baseline or units would invalidate a result."""

from collections.abc import Iterator

import numpy as np

from ..._utils.types import Floats, Ints
from ...exceptions import Argument, InputError
from .runs import ImageBatch
from .subject import Subject

_SAMPLE_ROWS, _SAMPLE_FEATURES = 24, 256
_MIN_ROWS = 3  # for a standard deviation
_MIN_BASELINE_SNR = 5  # mean over standard deviation: 20 or more in raw fMRI, about 1 in maps and ERPs
_MIN_BASELINE_FRACTION = 0.1  # a head fills at least this fraction of its volume
# A baseline is a plateau. A constant Gaussian has as many features within this range of its peak as above it.
_PEAK_QUANTILE, _FLANK_RANGE, _MIN_PLATEAU_RATIO = 0.98, (0.1, 0.3), 3
_MIN_SCALE_RATIO, _MAX_SCALE_RATIO = 0.01, 10  # of new images to fitted ones

_BASELINE_HINTS: dict[str, list[str | Argument]] = {
    "array": ["Subtract each feature's mean in each run, as in images - images.mean(axis=0)"],
    "trials": ["Subtract each trial's baseline, as epochs.apply_baseline does"],
    "maps": ["If they are a time series, use ", Argument("Scans"), ". If not, subtract their mean image"],
}


def iter_checked_runs(subject: Subject) -> Iterator[ImageBatch]:
    """Yield the subject's runs, then raise an error if they are dominated by an uncleaned baseline."""
    is_mean_design = subject.design is not None and not np.ptp(subject.design.matrix, axis=0).any()
    if subject.cleaning or is_mean_design or subject.n_images < _MIN_ROWS:
        yield from subject.iter_runs()
        return
    rows, parts = _sample_indices(subject.n_images, _SAMPLE_ROWS), []
    features = _sample_indices(len(subject.layout.coords), _SAMPLE_FEATURES)
    for run in subject.iter_runs():
        parts.append(run.images[rows[(rows >= 0) & (rows < len(run.images)), None], features])
        rows = rows - len(run.images)
        yield run
    sample = np.concatenate(parts)
    with np.errstate(over="ignore"):
        level, std = np.abs(sample.mean(axis=0)), sample.std(axis=0, ddof=1)
    low, high = np.multiply(_FLANK_RANGE, np.sort(level)[int(_PEAK_QUANTILE * len(level))])
    is_baseline, is_flank = (
        (level > _MIN_BASELINE_SNR * std) & (level > high),
        (level > low) & (level <= high),
    )
    min_fraction = max(_MIN_BASELINE_FRACTION, _MIN_PLATEAU_RATIO * is_flank.mean())
    if is_baseline.mean() > min_fraction and std[is_baseline].any():
        raise InputError(
            f"{subject.name} has a baseline of about {np.median(level[is_baseline]):.3g} and varies by only"
            f" {np.median(std[is_baseline]):.3g}, so the sources would fit the baseline; expected changes"
            " around 0. ",
            *_BASELINE_HINTS[subject.kind],
        )


def _sample_indices(n: int, limit: int) -> Ints:
    """Return up to `limit` indices below `n`. Golden-ratio steps do not alias with a design or a grid."""
    return np.arange(n) if n <= limit else (np.arange(limit) * (5**0.5 - 1) / 2 % 1 * n).astype(np.int64)


def check_fitted_scale(images: Floats, magnitude: float, is_cleaned: bool) -> None:
    """Reject new `images` (N, V) whose root mean square is far from the fitted images' `magnitude`."""
    rms = np.median(np.sqrt(np.einsum("nv,nv->n", images, images) / images.shape[1]))
    if magnitude and rms and not _MIN_SCALE_RATIO * magnitude < rms < _MAX_SCALE_RATIO * magnitude:
        raise InputError(
            Argument("images"),
            f" has values of about {rms:.3g}, but the fitted ones were about {magnitude:.3g};"
            " expected the same units and baseline.",
            " The fitted runs were cleaned, and arrays and Maps are not: pass Scans" if is_cleaned else "",
        )
