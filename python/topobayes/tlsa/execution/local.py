"""Execution in the calling process."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

from ..._utils.progress import show_progress
from ..basis import Basis
from ..data import Subject
from ..results import SubjectFit
from .loading import SubjectLoader
from .memory_map import ArrayFile

T = TypeVar("T")

_MAX_RESULTS_IN_MEMORY = 16  # subjects


class LocalExecutor:
    """A `SubjectExecutor` that processes one subject at a time, with all of the core's threads."""

    def __init__(self, subjects: Sequence[Subject], basis: Basis, memory_limit: float | None = None) -> None:
        loader = SubjectLoader(basis, memory_limit)
        self._subjects = [loader.load_subject(each) for each in show_progress(subjects, "Reading subjects")]
        self._basis, self._is_streaming = basis, loader.is_streaming

    def map(self, function: Callable[..., T], *per_subject: Sequence[Any], **shared: Any) -> Iterator[T]:
        for subject, *arguments in zip(self._subjects, *per_subject):
            yield function(subject.get_reduced(), *arguments, **shared)

    def compute_results(
        self, function: Callable[..., SubjectFit], *per_subject: Sequence[Any], **shared: Any
    ) -> list[SubjectFit]:
        fits = (
            function(subject.get_reduced(for_results=True), *arguments, **shared)
            for subject, *arguments in zip(self._subjects, *per_subject)
        )
        if self._is_streaming:
            return collect_results(map(drop_training_sample, fits), len(self._subjects), self._basis)
        return list(fits)

    def close(self) -> None:
        """Release the subjects."""
        self._subjects = []


def drop_training_sample(fit: SubjectFit) -> SubjectFit:
    """Replace the training images in `fit` by the noise model learned from them, and return `fit`."""
    if fit.noise_model is not None:
        fit.learn_noise_model()
    return fit


def collect_results(fits: Iterable[SubjectFit], subject_count: int, basis: Basis) -> list[SubjectFit]:
    """Return `fits` as a list. Beyond the first few, their arrays are mapped from a temporary file."""
    pending, file = iter(show_progress(fits, "Collecting results", subject_count)), ArrayFile()
    results = list(islice(pending, _MAX_RESULTS_IN_MEMORY))
    # A custom basis function may not be picklable, and a worker returns a copy of it.
    results += file.map_objects([file.write_object(replace(fit, family=None)) for fit in pending])  # type: ignore[arg-type]
    for fit in results:
        fit.family = basis
    return results
