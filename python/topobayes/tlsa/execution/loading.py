"""Loading subjects into one process: in memory up to a limit, and streamed from disk beyond it."""

import logging
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from ..._utils.memory import get_memory_limit
from ..basis import Basis
from ..data import ImageBatch, Subject
from ..data.features import ArrayFeatures
from ..fit.reduction import ReducedSubject, reduce_subject
from .memory_map import ArrayFile

logger = logging.getLogger("topobayes.tlsa")

_DEFAULT_MEMORY_FRACTION = 0.5  # the rest is for reading a subject, for a step and for the results


@dataclass(frozen=True, eq=False)
class _MappedSubject(Subject):
    """A subject whose runs were decompressed, masked and cleaned once, into a temporary file."""

    map_runs: Callable[[], list[ImageBatch]] = list

    def iter_runs(self) -> Iterator[ImageBatch]:
        return iter(self.map_runs())


@dataclass(frozen=True, eq=False)
class LoadedSubject:
    """A subject in this process.

    A streamed subject without a design is reduced again for each step. With a design, what a step needs is
    small and stays in memory, and the subject is read once more for its results.
    """

    source: Subject
    reduced: ReducedSubject
    """If the subject is streamed, only the part that stays in memory."""
    byte_count: int
    """The memory that counts toward the limit: 0 if the subject is streamed."""

    def get_reduced(self, for_results: bool = False) -> ReducedSubject:
        """Return the subject for one step or, if `for_results`, with its training sample and run effects."""
        if self.byte_count or (self.source.columns is not None and not for_results):
            return self.reduced
        return reduce_subject(self.source, self.reduced.basis, self.reduced)


class SubjectLoader:
    """Loads subjects and keeps at most `memory_limit` bytes of them in memory. It is thread-safe."""

    def __init__(self, basis: Basis, memory_limit: float | None, directory: str | None = None) -> None:
        self._basis, self._file, self._lock = basis, ArrayFile(directory), threading.RLock()
        default_limit = _DEFAULT_MEMORY_FRACTION * get_memory_limit()
        self._free_bytes = default_limit if memory_limit is None else memory_limit
        self._previous: ReducedSubject | None = None  # without its data; the next may share its geometry
        self.is_streaming = False

    def load_subject(self, subject: Subject, reduced: ReducedSubject | None = None) -> LoadedSubject:
        """Read and reduce `subject`, unless it is given as `reduced`."""
        if subject.columns is None:
            byte_count = self._reserve_memory(8 * subject.n_images * len(subject.layout.coords))
            subject = subject if byte_count else self._map_runs(subject)
            reduced = reduced or reduce_subject(subject, self._basis, self._previous)
        else:
            reduced = reduced or reduce_subject(subject, self._basis, self._previous)
            byte_count = self._reserve_memory(_count_training_bytes(reduced))
        for_steps = replace(reduced, training=None, run_effects=None)
        self._previous = without_data = replace(for_steps, data=None)  # type: ignore[arg-type]
        if not byte_count:
            return LoadedSubject(subject, without_data if subject.columns is None else for_steps, 0)
        loaded = LoadedSubject(subject, reduced, byte_count)
        weakref.finalize(loaded, self._release_memory, byte_count)
        return loaded

    def _reserve_memory(self, byte_count: int) -> int:
        """Return the number of bytes reserved: `byte_count`, or 0 if that would exceed the limit."""
        with self._lock:
            if byte_count <= self._free_bytes:
                self._free_bytes -= byte_count
                return byte_count
            if not self.is_streaming:
                logger.info("The memory limit is reached; further subjects are streamed from disk.")
            self.is_streaming = True
            return 0

    def _release_memory(self, byte_count: int) -> None:
        with self._lock:
            self._free_bytes += byte_count

    def _map_runs(self, subject: Subject) -> Subject:
        """Arrays need no copy. If the disk is full, each step reads the subject's own files."""
        file, byte_count = self._file, 8 * subject.n_images * len(subject.layout.coords)
        if isinstance(subject.features, ArrayFeatures) or not file.has_capacity(byte_count):
            return subject
        records = [file.write_object(run) for run in subject.iter_runs()]
        attributes = {each.name: getattr(subject, each.name) for each in fields(Subject)}
        return _MappedSubject(**attributes, map_runs=lambda: file.map_objects(records))


def _count_training_bytes(reduced: ReducedSubject) -> int:
    assert reduced.training
    assert reduced.run_effects
    # The core's projected images have the size of `products`.
    parts = (*reduced.training, reduced.training.products, reduced.run_effects.images)
    return sum(part.nbytes for part in parts if isinstance(part, np.ndarray))
