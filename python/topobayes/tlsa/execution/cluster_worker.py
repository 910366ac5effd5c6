"""The tasks that run on a Dask worker."""

import pickle
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import cloudpickle
import scipy.linalg  # noqa: F401 (loads SciPy's BLAS, so that its threads are limited too)
from distributed import get_worker
from threadpoolctl import ThreadpoolController

from ..._utils.threads import limit_blas_threads
from ..._utils.types import Floats
from ...exceptions import TopobayesWarning
from ..basis import Basis
from ..data import Subject
from ..fit.reduction import ReducedSubject
from .loading import LoadedSubject, SubjectLoader
from .local import drop_training_sample

_lock = threading.Lock()
_task_state = threading.local()
_loaders = WeakValueDictionary[str, SubjectLoader]()  # by fit id; each lives as long as its subjects


class BatchRequest(NamedTuple):
    """A call of `function(subject, *arguments[i], **shared)` for each subject i of a batch."""

    function: Callable[..., Any]
    arguments: list[list[Any]]
    shared: dict[str, Any]
    for_results: bool
    thread_count: int


@dataclass(eq=False)
class RemoteSubject:
    """The value of a subject's future. Dask pickles it to spill it or to move it to another worker."""

    fit_id: str
    subject: Subject
    basis: Basis
    memory_limit: float | None
    byte_count: int = 0
    load_warnings: tuple[Warning, ...] = ()
    _loader: SubjectLoader | None = None
    _loaded: LoadedSubject | None = None
    _arrays: tuple[ReducedSubject, Floats, float] | None = None  # replaces `_loaded` in a pickle

    def load(self) -> LoadedSubject:
        """Return the subject in this process, loading it on the first call."""
        if self._loaded is None:
            loader = SubjectLoader(self.basis, self.memory_limit, get_worker().local_directory)
            with _lock:
                self._loader = _loaders.setdefault(self.fit_id, loader)
            reduced = _rebuild_subject(*self._arrays) if self._arrays else None
            self._loaded, self._arrays = self._loader.load_subject(self.subject, reduced), None
            self.byte_count = self._loaded.byte_count
        return self._loaded

    def __sizeof__(self) -> int:
        return self.byte_count  # Dask's estimate of memory use and transfer time

    def __getstate__(self) -> dict[str, Any]:
        state, loaded = self.__dict__ | {"_loader": None, "_loaded": None}, self._loaded
        if loaded and loaded.byte_count:  # a streamed subject is read again from its source
            data = loaded.reduced.data
            reduced = replace(loaded.reduced, data=None, geometry=None)  # type: ignore[arg-type]
            state["_arrays"] = reduced, data.get_rows(), data.total_squares
        return state


def load_subject(pickled_subject: bytes, thread_count: int) -> RemoteSubject:
    """Read and reduce a pickled `RemoteSubject`."""
    remote: RemoteSubject = pickle.loads(pickled_subject)
    try:
        with _enter_task(thread_count) as recorded:
            remote.load()
    except (FileNotFoundError, PermissionError) as error:
        raise type(error)(
            f"the worker at {get_worker().address} cannot read {remote.subject.name}: {error}."
            " Every worker must see the files at the same paths"
        ) from None
    remote.load_warnings = tuple(recorded)
    return remote


def describe_subject(remote: RemoteSubject) -> tuple[int, tuple[Warning, ...]]:
    """Return the subject's bytes in memory, and the warnings from reading it."""
    return remote.byte_count, remote.load_warnings


def run_batch(subjects: list[RemoteSubject], pickled_request: bytes) -> bytes:
    """Run a pickled `BatchRequest`. Return the pickled pair of its results and its warnings."""
    request: BatchRequest = pickle.loads(pickled_request)
    results = []
    with _enter_task(request.thread_count) as recorded:
        for remote, arguments in zip(subjects, request.arguments):
            reduced = remote.load().get_reduced(request.for_results)
            result = request.function(reduced, *arguments, **request.shared)
            results.append(drop_training_sample(result) if request.for_results else result)
    return cloudpickle.dumps((results, recorded))


def _rebuild_subject(reduced: ReducedSubject, rows: Floats, total_squares: float) -> ReducedSubject:
    geometry = reduced.basis.build_geometry(reduced.layout.coords)
    data = reduced.basis.allocate_subject_data(geometry, reduced.layout.coords, len(rows))
    data.set_rows(0, rows)
    data.set_remainder(len(reduced.layout.units), total_squares)
    return replace(reduced, data=data, geometry=geometry)


@contextmanager
def _enter_task(thread_count: int) -> Iterator[list[Warning]]:
    """Limit this thread to `thread_count` OpenMP threads, and yield the list that records its warnings."""
    # warnings.catch_warnings is not thread-safe, so one hook serves all threads.
    with _lock:
        if getattr(warnings.showwarning, "func", None) is not _record_warning:
            warnings.showwarning = partial(_record_warning, warnings.showwarning)
            warnings.filterwarnings("always", category=TopobayesWarning, append=True)
    _task_state.warnings = []
    try:
        with limit_blas_threads, _get_openmp_pools().limit(limits=thread_count):
            yield _task_state.warnings
    finally:
        del _task_state.warnings


def _record_warning(show_warning: Callable[..., None], warning: Warning, *location: Any) -> None:
    if hasattr(_task_state, "warnings"):
        _task_state.warnings.append(warning)
    else:
        show_warning(warning, *location)


@cache
def _get_openmp_pools() -> Any:
    return ThreadpoolController().select(user_api="openmp")
