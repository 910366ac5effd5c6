"""Execution on a Dask cluster.

Each reduced subject is a future. Dask schedules it, spills it, and computes it again if its worker is lost.
Results are yielded in subject order, so sums do not depend on the placement.
"""

import math
import pickle
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from itertools import count, cycle, islice
from typing import Any, TypeVar

from ..._utils.optional import require_extra
from ..._utils.progress import show_progress
from ..._utils.warnings import emit_warning
from ...exceptions import ParameterError
from ..basis import Basis
from ..data import Subject
from ..results import SubjectFit
from .local import collect_results

with require_extra("dask"):
    import cloudpickle
    import dask
    import distributed

    from .cluster_worker import BatchRequest, RemoteSubject, describe_subject, load_subject, run_batch

T = TypeVar("T")

_MAX_BATCH_BYTES = 1 << 28  # Dask holds all inputs of a task in memory
_WORKER_POLL_SECONDS = 0.05
_DISCONNECTED_MESSAGE = (
    "the fit lost its Dask scheduler, or was cancelled there. With a checkpoint, run it again to resume"
)


class DaskExecutor:
    """A `SubjectExecutor` that keeps subjects on the workers of `client` until `close`."""

    def __init__(
        self, subjects: Sequence[Subject], basis: Basis, memory_limit: float | None, client: Any
    ) -> None:
        if not isinstance(client, distributed.Client) or client.asynchronous:
            raise ParameterError("client", client, "a distributed.Client that is not asynchronous")
        if client.status != "running":
            raise ParameterError("client", client.status, "'running'", attribute="status")
        self._client, self._subjects, self._basis = client, subjects, basis
        self._fit_id, self._memory_limit = uuid.uuid4().hex, memory_limit
        self._futures: dict[int, Any] = {}  # by subject index
        self._worker_threads: dict[str, int] = {}  # by address
        try:
            self._wait_for_workers()
            for index in range(len(subjects)):
                self._submit_subject(index)
            self._max_subject_bytes = self._wait_for_subjects()
        except BaseException:
            self.close()
            raise

    def map(self, function: Callable[..., T], *per_subject: Sequence[Any], **shared: Any) -> Iterator[T]:
        return self._run_batches(function, per_subject, shared, for_results=False)

    def compute_results(
        self, function: Callable[..., SubjectFit], *per_subject: Sequence[Any], **shared: Any
    ) -> list[SubjectFit]:
        fits = self._run_batches(function, per_subject, shared, for_results=True)
        return collect_results(fits, len(self._subjects), self._basis)

    def close(self) -> None:
        """Release the subjects, and cancel the tasks that depend on them."""
        if self._client.status == "running":
            self._client.cancel(list(self._futures.values()))
        self._futures.clear()

    def _wait_for_subjects(self) -> int:
        """Emit the warnings from reading the subjects, and return the size of the largest in bytes."""
        descriptions, max_bytes = (
            self._client.map(describe_subject, list(self._futures.values()), priority=1),
            1,
        )
        for index, future in enumerate(show_progress(descriptions, "Reading subjects")):
            byte_count, load_warnings = self._fetch_result(future, [index])
            max_bytes = max(max_bytes, byte_count)
            for warning in load_warnings:
                emit_warning(warning)
        return max_bytes

    def _run_batches(
        self,
        function: Callable[..., Any],
        per_subject: Sequence[Sequence[Any]],
        shared: dict[str, Any],
        for_results: bool,
    ) -> Iterator[Any]:
        self._balance_subjects()
        # Final results are large, so the driver fetches them one subject at a time.
        batches = self._group_subjects(
            1 if for_results else math.ceil(_MAX_BATCH_BYTES / self._max_subject_bytes)
        )
        arguments = [[[items[index] for items in per_subject] for index in batch] for batch in batches]
        futures = self._client.map(
            run_batch,
            [[self._futures[index] for index in batch] for batch in batches],
            # As bytes, since Dask would search every nested argument for futures.
            [
                cloudpickle.dumps(BatchRequest(function, a, shared, for_results, self._task_threads))
                for a in arguments
            ],
            key=f"tlsa-{function.__name__}",
            pure=False,
        )
        results: dict[int, Any] = {}
        for index in range(len(self._subjects)):
            if index not in results:
                batch = batches.pop(0)
                values, task_warnings = pickle.loads(self._fetch_result(futures.pop(0), batch))
                results.update(zip(batch, values))
                for warning in task_warnings:
                    emit_warning(warning)
            yield results.pop(index)

    def _submit_subject(self, index: int, **placement: Any) -> None:
        pickled = cloudpickle.dumps(
            RemoteSubject(self._fit_id, self._subjects[index], self._basis, self._memory_limit)
        )
        # Subjects that are given as arrays are part of the graph, so that Dask can recover them.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": 1 << 60}):
            self._futures[index] = self._client.submit(
                load_subject, pickled, self._task_threads, pure=False, **placement
            )

    def _balance_subjects(self) -> None:
        """If the set of workers has changed, submit again the subjects that exceed a worker's share.

        Dask's work stealing weighs a transfer against one task, so it would leave a new worker idle.
        """
        while (threads := self._wait_for_workers()) != self._worker_threads:
            self._worker_threads = threads
            slots = sorted((rank, address) for address in threads for rank in range(threads[address]))
            free_slots = Counter(address for _, address in islice(cycle(slots), len(self._subjects)))
            surplus = []
            for index, address in enumerate(self._locate_subjects()):
                if free_slots[address]:
                    free_slots[address] -= 1
                else:
                    surplus.append(index)
            for index, address in zip(surplus, free_slots.elements()):
                self._submit_subject(index, workers=[address], allow_other_workers=True)
            while not all(self._futures[i].done() for i in surplus) and self._wait_for_workers() == threads:
                time.sleep(_WORKER_POLL_SECONDS)
            # If all workers die, Dask never reschedules a restricted task, even with allow_other_workers.
            keys = [future.key for future in self._futures.values() if future.status == "finished"]
            self._client.sync(self._client.scheduler.set_restrictions, worker=dict.fromkeys(keys))

    def _group_subjects(self, max_batch_size: int) -> list[list[int]]:
        """Return the subject indices of one batch for each worker thread, sorted by first index."""
        groups, batches = defaultdict(list), []
        for index, address in enumerate(self._locate_subjects()):
            groups[address].append(index)
        for address, indices in groups.items():
            # Subjects that are still being read may arrive on different workers.
            size = math.ceil(len(indices) / self._worker_threads.get(address, len(indices)))
            size = min(size, max_batch_size)
            batches += [indices[start : start + size] for start in range(0, len(indices), size)]
        return sorted(batches)

    def _locate_subjects(self) -> list[str]:
        """Return the address of a worker that holds each subject, or "" if none does."""
        holders = self._client.who_has(list(self._futures.values()))
        return [min(holders.get(future.key) or [""]) for future in self._futures.values()]

    def _wait_for_workers(self) -> dict[str, int]:
        """Return the thread count of each worker, once there is one, and update the threads per task."""
        for _ in show_progress(count(), "Waiting for a Dask worker"):
            if self._client.status != "running":
                raise ConnectionError(_DISCONNECTED_MESSAGE)
            if threads := self._client.nthreads():
                break
            time.sleep(_WORKER_POLL_SECONDS)
        # The threads of a worker with few subjects join their OpenMP teams.
        self._task_threads = max(min(threads.values()) // math.ceil(len(self._subjects) / len(threads)), 1)
        return dict(threads)

    def _fetch_result(self, future: Any, indices: list[int]) -> Any:
        """Return the result of `future`, a task on the subjects at `indices`."""
        try:
            return future.result()
        except CancelledError:
            raise ConnectionError(_DISCONNECTED_MESSAGE) from None
        except distributed.KilledWorker as error:
            # The task that failed may be the one that reads a subject of the batch.
            indices = [index for index in indices if self._futures[index].key == error.task] or indices
            names = ", ".join(self._subjects[index].name for index in indices)
            raise RuntimeError(
                f"{error.allowed_failures + 1} workers died while processing {names}."
                " Do they have enough memory for one subject?"
            ) from error
