"""TLSA on a local Dask cluster: the speed-up from a second worker, and the driver of a large study."""

import argparse
import logging
import multiprocessing
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import nibabel
import numpy as np
from distributed import Client, Future, LocalCluster

import topobayes as tb
from topobayes.tlsa.basis import Basis
from topobayes.tlsa.fit import loop

BRAIN_SHAPE = (42, 52, 40)


class Study(NamedTuple):
    subjects: int
    sources: int
    images: int
    covariates: int | None


SPEED, LARGE = Study(16, 100, 300, None), Study(200, 20, 24, 4)


def write_study(study: Study, directory: Path) -> dict[str, Any]:
    """Write a NIfTI file for each subject, and return the arguments of `fit`."""
    truth, rng = (
        tb.tlsa.simulate_study(study.sources, study.subjects, BRAIN_SHAPE, 1, None),
        np.random.default_rng(1),
    )
    voxels, affine = tuple(truth.coords.astype(int).T), np.diag([3.0, 3, 3, 1])
    files = [directory / f"sub-{s}_bold.nii" for s in range(study.subjects)]
    designs = [rng.normal(size=(study.images, study.covariates)) for _ in files] if study.covariates else None
    for s, file in enumerate(files):
        sources = np.column_stack([truth.centers[s], np.log(truth.widths)])
        activity = rng.normal(size=(study.covariates or study.images, study.sources))
        activity = designs[s] @ activity if designs else activity
        images = Basis("spatial").compute_images(sources, truth.coords).T @ activity.T
        volumes = np.zeros((*BRAIN_SHAPE, study.images), np.int16)
        volumes[voxels] = 5000 + 100 * (images + rng.standard_normal(images.shape, np.float32))
        nibabel.Nifti1Image(volumes, affine).to_filename(file)
    return {"images": [tb.Scans(file, mask="all", standardize=False) for file in files], "design": designs}


def measure_fit(study: Study, arguments: dict[str, Any], address: str) -> dict[str, float]:
    """Fit, counting the iterations' traffic. Then time iterations in which subjects compute nothing."""
    iterate, finish, traffic, timings = (
        loop.run_iteration,
        loop.collect_results,
        Counter[str](),
        {"iterating": 0.0},
    )
    map_tasks, get_result = Client.map, Future.result

    def count_requests(client: Client, function: Any, batches: Any, requests: Any, **options: Any) -> Any:
        traffic.update(tasks=len(requests), bytes=sum(map(len, requests)))
        return map_tasks(client, function, batches, requests, **options)

    def count_reply(future: Future) -> bytes:
        reply = get_result(future)
        traffic.update(bytes=len(reply))
        return reply

    def time_iteration(*arguments: Any) -> Any:
        with patch.object(Client, "map", count_requests), patch.object(Future, "result", count_reply):
            start_time = time.perf_counter()
            state = iterate(*arguments)
            timings["iterating"] += time.perf_counter() - start_time
        return state

    def time_overhead(executor: Any, config: Any, state: Any, basis: Any) -> Any:
        times = []
        for _ in range(9):
            start_time = time.perf_counter()
            loop.update_parameters(NoOpExecutor(executor), config, state, loop._EXTRAPOLATION_ROUNDS)
            times.append(time.perf_counter() - start_time)
        timings.update(overhead=float(np.median(times)), probing=sum(times))
        return finish(executor, config, state, basis)

    loop.run_iteration, loop.collect_results = time_iteration, time_overhead
    with Client(address) as client:
        start_time = time.perf_counter()
        model = tb.TLSA(study.sources).fit(**arguments, client=client)
        seconds = time.perf_counter() - start_time - timings["probing"]
    n = len(model.objective_)
    return {
        "seconds": seconds,
        "iterations": n,
        "each": timings["iterating"] / n,
        "overhead": timings["overhead"],
        "tasks": traffic["tasks"] / n,
        "bytes": traffic["bytes"] / n,
        "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        * (1 if sys.platform == "darwin" else 1024),
        "objective": model.objective_[-1],
        "voxels": len(model.subjects_[0].layout.coords),
    }


class NoOpExecutor(NamedTuple):
    """An executor whose subjects return their states unchanged."""

    executor: Any

    def map(self, function: Any, *per_subject: Any, **shared: Any) -> Any:
        return self.executor.map(lambda subject, state, **_: state, *per_subject, **shared)


def run_in_subprocess(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` in a new process, to isolate its peak memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def preload_modules() -> None:
    """Import the modules that a fit needs, so that import time is not measured."""
    import scipy.linalg
    import scipy.ndimage  # noqa: F401

    import topobayes.tlsa.execution.cluster_worker  # noqa: F401


@contextmanager
def start_cluster(count: int) -> Iterator[str]:
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=count, threads_per_worker=1, scheduler_kwargs=scheduler, **options
    ) as cluster:
        with Client(cluster) as client:
            client.run(preload_modules)
        yield cluster.scheduler_address


def find_fastest_runs(
    study: Study, arguments: dict[str, Any], counts: tuple[int, ...], repeats: int
) -> list[dict[str, float]]:
    """The fastest fit on each number of workers. The runs alternate, as a shared machine's speed drifts."""
    runs: dict[int, list[dict[str, float]]] = {count: [] for count in counts}
    for count in counts * repeats:
        with start_cluster(count) as address:
            runs[count].append(run_in_subprocess(measure_fit, study, arguments, address))
    return [min(trials, key=lambda run: run["seconds"]) for trials in runs.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["speed", "large"], help="run one of the two studies")
    only = parser.parse_args().only
    print(
        "| Subjects | Voxels | Images | Covariates | Sources | Workers | Seconds | Speed-up | Iterations"
        " | ms each | ms of overhead | Tasks each | kB each | Driver's peak MB |"
    )
    print("|--:" * 14 + "|")
    for name, study, counts, repeats in (("speed", SPEED, (1, 2), 3), ("large", LARGE, (2,), 1)):
        if only not in (None, name):
            continue
        with tempfile.TemporaryDirectory() as directory:
            runs = find_fastest_runs(
                study, run_in_subprocess(write_study, study, Path(directory)), counts, repeats
            )
        for count, run in zip(counts, runs):
            np.testing.assert_allclose(run["objective"], runs[0]["objective"], rtol=1e-8)
            speedup = "" if run is runs[0] else f"{runs[0]['seconds'] / run['seconds']:.2f}"
            print(
                f"| {study.subjects} | {run['voxels']:,} | {study.images} | {study.covariates or 'none'}"
                f" | {study.sources} | {count} | {run['seconds']:.1f} | {speedup} | {run['iterations']}"
                f" | {1e3 * run['each']:.0f} | {1e3 * run['overhead']:.0f} | {run['tasks']:.1f}"
                f" | {run['bytes'] / 1e3:.0f} | {run['peak'] / 1e6:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
