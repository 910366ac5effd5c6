"""The interface through which the fit reaches subjects' data."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from ..results import SubjectFit

T = TypeVar("T")


class SubjectExecutor(Protocol):
    """Holds reduced subjects, and applies pure functions to each in the process that holds it."""

    def map(self, function: Callable[..., T], *per_subject: Sequence[Any], **shared: Any) -> Iterator[T]:
        """Yield `function(subject, *its item of each per_subject sequence, **shared)`, in subject order."""

    def compute_results(
        self, function: Callable[..., SubjectFit], *per_subject: Sequence[Any], **shared: Any
    ) -> list[SubjectFit]:
        """As `map`, for a `function` that reads the training sample and returns arrays over features."""
