import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import topobayes as tb
from tlsa_cluster.studies import assert_same_fit, simulate_small_study, start_cluster, write_study
from topobayes._formats.nifti import Volumes
from topobayes._utils.warnings import emit_warning
from topobayes.cli import main
from topobayes.exceptions import DataWarning
from topobayes.tlsa.basis import Basis
from topobayes.tlsa.data import as_subjects
from topobayes.tlsa.fit import loop, steps

pytest.importorskip("distributed")

from topobayes.tlsa.execution import cluster
from topobayes.tlsa.execution.cluster import DaskExecutor


@pytest.fixture(scope="module")
def client():
    with start_cluster(2) as client:
        yield client


@pytest.fixture(autouse=True)
def wait_for_all_workers(client):
    client.wait_for_workers(2, timeout=60)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_no_subjects(client):
    def count_subjects():
        import gc

        from topobayes.tlsa.execution.cluster_worker import RemoteSubject

        gc.collect()
        return sum(type(each) is RemoteSubject for each in gc.get_objects())

    return not any(client.run(count_subjects).values())


def forbid_full_reads(monkeypatch):
    """Allow this process only the sample of each run's first volumes that detects dummy scans."""
    read = Volumes.read

    def read_sample(*args):
        assert sys._getframe(1).f_code.co_name == "_read_global_signals"
        return read(*args)

    monkeypatch.setattr(Volumes, "read", read_sample)


def create_executor(study, client):
    return DaskExecutor(as_subjects(study.images, study.coords), Basis("spatial"), None, client)


@pytest.mark.parametrize("subject_count", [1, 3, 5])
@pytest.mark.parametrize("covariate_count", [None, 3])
def test_equals_local_fit_without_reading_on_driver(
    client, tmp_path, monkeypatch, subject_count, covariate_count
):
    study = write_study(tmp_path, subject_count, covariate_count)
    local = tb.TLSA(4).fit(**study)
    forbid_full_reads(monkeypatch)
    assert_same_fit(tb.TLSA(4).fit(**study, client=client), local)


def test_streamed_arrays_with_original_updates(client):
    study = simulate_small_study(3)
    arguments = study.images, study.coords, study.design
    model = tb.TLSA(4, updates="original", max_iterations=3)
    remote = tb.TLSA(4, updates="original", max_iterations=3).fit(*arguments, client=client, memory_gb=0)
    assert_same_fit(remote, model.fit(*arguments))
    wait_until(lambda: has_no_subjects(client))


def test_custom_basis_serializes_to_workers(client):
    def evaluate_gaussian(parameters, coords):
        offsets = coords - parameters
        image = np.exp(-np.square(offsets).sum(axis=1) / 8)
        return image, offsets.T * image / 4

    study = simulate_small_study(2)
    fits = [
        tb.TLSA(4, evaluate_gaussian, start=study.centers[0]).fit(
            study.images, study.coords, client=each_client
        )
        for each_client in (client, None)
    ]
    assert_same_fit(*fits)
    assert fits[0].subjects_[0].family.family is evaluate_gaussian


@pytest.mark.parametrize(("max_batch_bytes", "task_count"), [(cluster._MAX_BATCH_BYTES, 2), (1, 6)])
def test_map_sends_one_small_task_per_worker_thread(client, monkeypatch, max_batch_bytes, task_count):
    executor, requests, original = create_executor(simulate_small_study(6), client), [], client.map

    def record_map(function, batches, pickled_requests, **options):
        requests.extend(pickled_requests)
        return original(function, batches, pickled_requests, **options)

    monkeypatch.setattr(cluster, "_MAX_BATCH_BYTES", max_batch_bytes)
    monkeypatch.setattr(client, "map", record_map)
    assert len(list(executor.map(steps.get_extent))) == 6
    assert len(requests) == task_count
    assert max(map(len, requests)) < 1000
    executor.close()


def test_tasks_respect_worker_thread_count(client):
    def get_thread_counts(subject):
        from threadpoolctl import threadpool_info

        return {tb.runtime_info().threads, *(pool["num_threads"] for pool in threadpool_info())}

    def raise_thread_limit():
        from threadpoolctl import threadpool_limits

        threadpool_limits(4)

    wait_until(lambda: has_no_subjects(client))
    for address in client.nthreads():
        client.submit(raise_thread_limit, workers=[address], pure=False).result()
    executor = create_executor(simulate_small_study(2), client)
    assert list(executor.map(get_thread_counts)) == [{1}, {1}]
    executor.close()


def test_unreadable_subject_is_named_before_initialization(client, tmp_path, monkeypatch):
    study = write_study(tmp_path, 3)
    truncated = study["images"][2]
    truncated.write_bytes(truncated.read_bytes()[:50_000])
    monkeypatch.delattr("topobayes.tlsa.estimator.initialize_fit")
    with pytest.raises(ValueError, match=r"cannot read .*sub-2_bold"):
        tb.TLSA(4).fit(**study, client=client)
    wait_until(lambda: has_no_subjects(client))


def test_file_missing_on_workers_is_named(client, tmp_path):
    study = write_study(tmp_path, 2)
    subjects = as_subjects(**study)
    study["images"][1].unlink()
    with pytest.raises(FileNotFoundError, match=r"cannot read .*sub-1_bold.* same paths"):
        tb.TLSA(4).fit(subjects, client=client)


def test_warnings_reach_driver_with_category(client):
    def warn_about_subject(subject):
        emit_warning(DataWarning(f"suspect data in {subject.layout.name}"))

    executor = create_executor(simulate_small_study(1), client)
    for _ in range(2):
        with pytest.warns(DataWarning, match=r"suspect data in images\[0\]") as recorded:
            list(executor.map(warn_about_subject))
        assert recorded[0].filename == __file__
    executor.close()


def test_address_as_client_is_rejected(client):
    study = simulate_small_study(1)
    with pytest.raises(ValueError, match=r"expected a distributed\.Client"):
        tb.TLSA(4).fit(study.images, study.coords, client=client.scheduler.address)


def test_command_line_uses_scheduler_and_checkpoint(client, tmp_path, monkeypatch, capsys):
    files = [str(file) for file in write_study(tmp_path, 3)["images"]]
    command = [
        "tlsa",
        *files,
        "--mask",
        "all",
        "--checkpoint",
        str(tmp_path / "checkpoint"),
    ]
    remote = ["--sources", "4", "--scheduler", client.scheduler.address]
    local = tb.TLSA(4).fit(files, mask="all")
    forbid_full_reads(monkeypatch)
    assert main([*command, *remote, "--out", str(tmp_path / "a")]) == 0
    assert_same_fit(tb.TLSA.load(tmp_path / "a/model.topobayes"), local)
    assert main([*command, "--sources", "5", "--out", str(tmp_path / "b")]) == 1
    assert "--sources 4, not 5" in capsys.readouterr().err
    assert main([*command, "--sources", "4", "--scheduler", "", "--out", str(tmp_path / "b")]) == 1
    assert "cannot connect to --scheduler" in capsys.readouterr().err


KILLED_DRIVER = """
import os, sys
import topobayes as tb
from distributed import Client
from topobayes.tlsa.execution import checkpoint
from topobayes.tlsa.fit import loop

def iterate(executor, config, state, tolerance, original=loop.run_iteration):
    return os._exit(9) if len(state.objective) == 2 else original(executor, config, state, tolerance)

loop.run_iteration, checkpoint._MIN_COMPUTE_TO_WRITE_RATIO = iterate, 0
tb.TLSA(4).fit(sys.argv[3:], mask="all", client=Client(sys.argv[1]), checkpoint=sys.argv[2])
"""


def test_killed_driver_releases_subjects_and_resumes(client, tmp_path, monkeypatch):
    files, path = write_study(tmp_path, 3)["images"], tmp_path / "checkpoint"
    local = tb.TLSA(4).fit(files, mask="all")
    assert len(local.objective_) > 2
    command = [sys.executable, "-c", KILLED_DRIVER, client.scheduler.address, path, *files]
    assert subprocess.run(command, timeout=120).returncode == 9
    wait_until(lambda: has_no_subjects(client))
    monkeypatch.delattr("topobayes.tlsa.estimator.initialize_fit")
    assert_same_fit(tb.TLSA(4).fit(files, mask="all", client=client, checkpoint=path), local)


@pytest.mark.parametrize(("subject_count", "killed_count"), [(1, 2), (3, 1), (5, 1)])
def test_killed_workers_give_same_fit(client, tmp_path, monkeypatch, subject_count, killed_count):
    study = write_study(tmp_path, subject_count, 3)
    local, original = tb.TLSA(4).fit(**study), loop.run_iteration
    pids_to_kill = list(client.run(os.getpid).values())[:killed_count]

    def iterate(*arguments):
        while pids_to_kill:
            os.kill(pids_to_kill.pop(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        return original(*arguments)

    monkeypatch.setattr(loop, "run_iteration", iterate)
    assert_same_fit(tb.TLSA(4).fit(**study, client=client), local)
    assert not pids_to_kill


def test_worker_restarted_during_task_receives_subjects(client, tmp_path):
    def get_location(subject, *, marker):
        if subject.layout.name == "images[1]" and not marker.exists():
            marker.touch()
            os._exit(1)
        return subject.layout.name, os.getpid()

    def count_subjects_per_process():
        names, processes = zip(*executor.map(get_location, marker=tmp_path / "died"))
        assert names == tuple(f"images[{s}]" for s in range(4))
        return sorted(processes.count(process) for process in set(processes))

    executor = create_executor(simulate_small_study(4), client)
    wait_until(lambda: count_subjects_per_process() == [2, 2])
    assert (tmp_path / "died").exists()
    # Subjects that moved are recovered too, even if no worker survives.
    for pid in client.run(os.getpid).values():
        os.kill(pid, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
    wait_until(lambda: count_subjects_per_process() == [2, 2])
    executor.close()


def test_worker_threads_are_divided_among_subjects():
    def get_thread_counts(subject):
        return tb.runtime_info().threads

    study = simulate_small_study(3)
    with start_cluster(1, threads=2) as client:
        remote = tb.TLSA(4).fit(study.images, study.coords, client=client)
        for subject_count, expected in ((1, [2]), (3, [1, 1, 1])):
            executor = create_executor(simulate_small_study(subject_count), client)
            assert list(executor.map(get_thread_counts)) == expected
            executor.close()
    assert_same_fit(remote, tb.TLSA(4).fit(study.images, study.coords))


def test_subject_that_kills_every_worker_is_named(client):
    def exit_process(subject):
        os._exit(1)

    executor = create_executor(simulate_small_study(1), client)
    with pytest.raises(RuntimeError, match=r"4 workers died while processing images\[0\]"):
        list(executor.map(exit_process))
    executor.close()


def test_spilled_subjects_give_same_fit(tmp_path):
    import dask

    # Dask spills beyond 200 kB, which holds less than one subject.
    memory = {"distributed.worker.memory.target": 5e-5, "distributed.worker.memory.spill": False}
    with dask.config.set(memory), start_cluster(1, memory_limit=4e9) as client:
        for covariate_count in (None, 3):
            study = write_study(tmp_path, 3, covariate_count)
            assert_same_fit(tb.TLSA(4).fit(**study, client=client), tb.TLSA(4).fit(**study))
            executor = DaskExecutor(as_subjects(**study), Basis("spatial"), None, client)
            assert all(client.run(lambda dask_worker: len(dask_worker.data.disk)).values())
            for file in study["images"]:
                file.unlink()
            assert len(list(executor.map(steps.get_extent))) == 3
            executor.close()


def test_fit_waits_for_first_worker_and_reports_closed_client():
    study = simulate_small_study(2)
    with start_cluster(0) as client, ThreadPoolExecutor(1) as pool:
        pending = pool.submit(create_executor, study, client)
        client.cluster.scale(1)
        executor = pending.result(timeout=60)
        assert len(list(executor.map(steps.get_extent))) == 2
    with pytest.raises(ConnectionError, match="lost its Dask scheduler"):
        list(executor.map(steps.get_extent))
