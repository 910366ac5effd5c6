"""Scores on held-out runs or subjects. Sources and noise are refitted in every fold."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..._utils.progress import show_progress
from ..._utils.threads import limit_blas_threads
from ..._utils.types import Floats, Ints
from ..._utils.validation import check_integer
from ..._utils.warnings import emit_warning
from ...exceptions import Argument, ConvergenceWarning, DataWarning, InputError, ParameterError
from ..data import Subject, as_subjects
from ..data.runs import compute_column_space
from ..data.tables import Labels, sort_labels
from ..estimator import TLSA
from ..results import SubjectFit
from .accuracy_test import compute_accuracy_p
from .folds import Fold, cache_images, pool_subjects, restrict_to_common_features, split_study

_MAX_DECODING_FOLDS, _MAX_SCORING_FOLDS = 12, 5
_MIN_IMAGES_PER_CLASS = 2  # on average; a numeric design with fewer is continuous
_ADAPTATION_ITERATIONS = 2


@dataclass(frozen=True, eq=False)
class CrossDecoded:
    """The condition of every image, decoded by a fit that did not see its run or subject.

    Attributes
    ----------
    classes : tuple of str
    true : (N,) array
        Each image's index into `classes`.
    log_posterior : (N, classes) array
        Under equal priors.
    subject, image, fold : (N,) arrays
        Each image's subject index, its index among that subject's images, and the fold that held it out.
    by : {"run", "subject"}
    run : (N,) array
        The index of each image's run within its subject, or of the image itself if it is independent.
    """

    classes: tuple[str, ...]
    true: Ints
    log_posterior: Floats
    subject: Ints
    image: Ints
    fold: Ints
    by: str
    run: Ints

    @property
    def decoded(self) -> Ints:
        """Each image's most probable class."""
        return self.log_posterior.argmax(axis=1)

    @property
    def accuracy(self) -> float:
        """The fraction of images decoded correctly."""
        return float(np.mean(self.decoded == self.true))

    @property
    def chance(self) -> float:
        """The accuracy of always predicting the most frequent class."""
        return float(np.bincount(self.true).max() / len(self.true))

    @cached_property
    def p_value(self) -> float:
        """The probability of at least this accuracy if the labels' order within each run were arbitrary."""
        return compute_accuracy_p(self.true, self.decoded, self.subject * (self.run.max() + 1) + self.run)

    @property
    def confidence(self) -> float:
        """The mean probability of the decoded class, which equals `accuracy` if it is calibrated."""
        return float(np.exp(self.log_posterior.max(axis=1)).mean())

    @property
    def fold_accuracy(self) -> Floats:
        """The accuracy in each fold."""
        return np.array([np.mean((self.decoded == self.true)[self.fold == k]) for k in np.unique(self.fold)])

    @property
    def confusion(self) -> Ints:
        """Counts of images, with a row for each true class and a column for each decoded one."""
        n = len(self.classes)
        return np.bincount(self.true * n + self.decoded, minlength=n * n).reshape(n, n)

    def __repr__(self) -> str:
        return (
            f"CrossDecoded({self.accuracy:.1%} of {len(self.true)} images in {len(self.classes)} classes,"
            f" held out by {self.by}; chance {self.chance:.1%})"
        )


@limit_blas_threads
def cross_decode(
    model: TLSA,
    images: Any,
    coords: Any = None,
    design: Any = None,
    *,
    mask: Any = None,
    runs: Any = None,
    by: str | None = None,
    folds: int | None = None,
) -> CrossDecoded:
    """Decode the condition of each image from a fit to other runs or other subjects.

    Parameters
    ----------
    model : TLSA
        The parameters to fit with. It is not modified.
    images, coords, design, mask, runs
        As for `TLSA.fit`. The classes are the labels, the trial types, or a design's few distinct rows.
    by : {"run", "subject"}, optional
        What to hold out. By default runs, if every subject has several. A held-out subject is decoded by one
        fit to the others' images, on the features that all subjects share.
    folds : int, optional
        The number of fits. By default one for each run or subject, up to 12.

    Returns
    -------
    CrossDecoded
    """
    if not isinstance(model, TLSA):
        raise ParameterError("model", model, "the settings to fit with, such as TLSA(50)")
    subjects = as_subjects(images, coords, design, mask, runs)
    labels = _get_class_labels(subjects)
    classes = sort_labels(np.concatenate([own[subject.rows] for subject, own in zip(subjects, labels)]))
    if len(classes) < 2:
        raise InputError(f"the images have the conditions {list(classes)}; decoding needs at least two")
    class_indices = {label: k for k, label in enumerate(classes)}
    codes = [np.array([class_indices.get(label, -1) for label in own.tolist()]) for own in labels]
    by, splits = split_study(subjects, by, folds, _MAX_DECODING_FOLDS)
    subjects = (
        restrict_to_common_features(cache_images(subjects)) if by == "subject" else cache_images(subjects)
    )

    parts = []
    for fold_index, fold in enumerate(show_progress(splits, "Decoding held-out images")):
        train = _select_subjects(subjects, fold.train_units)
        train_subjects = list(train.values())
        fits = model.clone().fit(train_subjects if by == "run" else [pool_subjects(train_subjects)]).subjects_
        for k, test in _select_subjects(subjects, fold.test_units).items():
            fit, train_indices = (fits[k], [k]) if by == "run" else (fits[0], list(train))
            train_codes = np.concatenate([codes[j][train[j].rows] for j in train_indices])
            rows = np.concatenate([train[j].design_rows for j in train_indices])
            train_classes = np.unique(train_codes[train_codes >= 0])
            candidates = np.array([rows[train_codes == code].mean(axis=0) for code in train_classes])
            log_posterior = np.full((test.n_images, len(classes)), -np.inf)
            log_posterior[:, train_classes] = np.concatenate(
                [
                    fit.decode_discrete(run.images, candidates + fit.layout.design_offset)
                    for run in test.iter_runs()
                ]
            )
            has_class = codes[k][test.rows] >= 0
            image = test.rows[has_class]
            indices = np.full_like(image, k), image, np.full_like(image, fold_index), test.units[image]
            parts.append((codes[k][image], log_posterior[has_class], *indices))
    true, log_posterior, subject, image, fold_indices, units = map(np.concatenate, zip(*parts))
    order = np.lexsort((image, subject))
    return CrossDecoded(
        classes,
        true[order],
        log_posterior[order],
        subject[order],
        image[order],
        fold_indices[order],
        by,
        units[order],
    )


def _select_subjects(subjects: Sequence[Subject], units: list[Ints]) -> dict[int, Subject]:
    return {k: subject.select_units(units[k]) for k, subject in enumerate(subjects) if len(units[k])}


def _get_class_labels(subjects: Sequence[Subject]) -> list[Labels]:
    """Return the class of each stored image. A numeric design has a class for each distinct row."""
    designs = [subject.design for subject in subjects if subject.design]
    if not designs:
        raise InputError("there is nothing to decode without labels, events or a design")
    labels = [design.labels for design in designs if design.labels is not None]
    if len(labels) == len(designs):
        return labels
    matrices = [design.matrix for design in designs]
    rows, inverse = np.unique(np.concatenate(matrices), axis=0, return_inverse=True)
    if len(inverse) < _MIN_IMAGES_PER_CLASS * len(rows):
        problem = f" has {len(rows)} distinct rows among {len(inverse)}, so it does not describe classes"
        raise InputError(Argument("design"), f"{problem}. Give labels, or use decode_continuous")
    names = [
        " + ".join(name if x == 1 else f"{x:.12g} {name}" for name, x in zip(designs[0].columns, row) if x)
        or "0"
        for row in rows
    ]
    return np.split(np.array(names)[inverse.ravel()], np.cumsum(list(map(len, matrices)))[:-1])


@dataclass(frozen=True, eq=False)
class SourceCounts:
    """Held-out scores of several numbers of sources.

    Attributes
    ----------
    recommended : int
        The fewest sources that score within a standard error of the best.
    n_sources : (n,) array
    score : (n,) array
        The fraction of the held-out images' sum of squares that is predicted, averaged over the folds.
    standard_error : (n,) array
        Of each score's difference from the best one.
    fold_scores : (n, folds) array
    by : {"run", "subject"}
    """

    recommended: int
    n_sources: Ints
    score: Floats
    standard_error: Floats
    fold_scores: Floats = field(repr=False)
    by: str


@limit_blas_threads
def choose_n_sources(
    n_sources: Sequence[int],
    images: Any,
    coords: Any = None,
    design: Any = None,
    *,
    mask: Any = None,
    runs: Any = None,
    by: str | None = None,
    folds: int | None = None,
    **settings: Any,
) -> SourceCounts:
    """Score each number of sources on held-out runs or subjects, and recommend one.

    With a design, held-out runs are predicted from it. Without one, or for a held-out subject, the weights
    come from the held-out images, and generalised cross-validation over the features corrects for that.

    Parameters
    ----------
    n_sources : sequence of int
        The numbers to try, such as ``range(5, 55, 5)``.
    images, coords, design, mask, runs
        As for `TLSA.fit`.
    by : {"run", "subject"}, optional
        What to hold out. By default runs, if every subject has several.
    folds : int, optional
        The number of fits for each number of sources. By default one for each run or subject, up to 5.
    **settings
        Further arguments of `TLSA`.

    Returns
    -------
    SourceCounts
    """
    if not np.iterable(n_sources) or not len(n_sources):
        raise ParameterError("n_sources", n_sources, "the numbers to try, such as range(5, 55, 5)")
    counts = np.unique([check_integer("n_sources", count) for count in n_sources])
    subjects = as_subjects(images, coords, design, mask, runs)
    by, splits = split_study(subjects, by, folds, _MAX_SCORING_FOLDS)
    subjects = cache_images(subjects)
    tasks = show_progress([(int(count), fold) for count in counts for fold in splits], "Scoring")
    scores = [_score_fold(TLSA(count, **settings), subjects, fold, by) for count, fold in tasks]
    fold_scores = np.reshape(scores, (len(counts), len(splits)))
    score = fold_scores.mean(axis=1)
    error = (fold_scores - fold_scores[score.argmax()]).std(axis=1, ddof=1) / np.sqrt(len(splits))
    recommended = int(counts[np.argmax(score + error >= score.max())])
    if recommended == counts[-1] and len(counts) > 1:
        emit_warning(
            DataWarning("the best of ", Argument("n_sources"), f" is the largest, {recommended}; try more")
        )
    return SourceCounts(recommended, counts, score, error, fold_scores, by)


def _score_fold(model: TLSA, subjects: Sequence[Subject], fold: Fold, by: str) -> float:
    model.fit(list(_select_subjects(subjects, fold.train_units).values()))
    scores = []
    for k, test in _select_subjects(subjects, fold.test_units).items():
        if by == "subject":
            fit = _adapt_group_sources(model, test)
            residual, total = _compute_projection_error(fit, test, fit.parameters.size)
        elif test.design:
            residual, total = _compute_prediction_error(model.subjects_[k], test)
        else:
            residual, total = _compute_projection_error(model.subjects_[k], test, 0)
        scores.append(1 - residual / total if total else 0.0)
    return float(np.mean(scores))


def _adapt_group_sources(model: TLSA, test: Subject) -> SubjectFit:
    """Move the group's sources toward a new subject's. Otherwise extra sources would absorb the offsets."""
    model = model.clone().set_params(start=model.group_.parameters, max_iterations=_ADAPTATION_ITERATIONS)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return model.fit([test]).subjects_[0]


def _compute_prediction_error(fit: SubjectFit, test: Subject) -> tuple[float, float]:
    """Return the residual sum of squares of the prediction X W F, and the total sum of squares."""
    effects, residual, total = fit.weights @ fit.basis(), 0.0, 0.0
    for run in test.iter_runs():
        assert run.design is not None
        residual += _sum_squares(run.images - run.design @ effects)
        total += _sum_squares(run.images)
    return residual, total


def _compute_projection_error(fit: SubjectFit, test: Subject, n_adapted: int) -> tuple[float, float]:
    """Return both sums of squares for weights fitted to `test`, by generalised cross-validation.

    With p parameters fitted to n values, a residual r corresponds to a held-out residual of r / (1 − p/n).
    Under smooth noise each parameter absorbs φ times as much, which Mallows' penalty corrects.
    """
    span, residual, total, n_rows = compute_column_space(fit.basis().T), 0.0, 0.0, 0
    for run in test.iter_runs():
        images = run.images if run.design is None else compute_column_space(run.design).T @ run.images
        residual += _sum_squares(images - images @ span @ span.T)
        total += _sum_squares(images)
        n_rows += len(images)
    n_values, n_fitted = n_rows * len(span), n_rows * span.shape[1] + n_adapted
    residual *= 1 + 2 * (fit.noise_inflation - 1) * n_fitted / n_values
    return residual * (n_values / max(n_values - n_fitted, 1)) ** 2, total


def _sum_squares(values: Floats) -> float:
    return float(np.vdot(values, values))
