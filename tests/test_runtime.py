"""Threads, processes, interrupts and imports."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import topobayes as tb


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=60)


def everything(_=None):
    recording = tb.simulate_recording(n_units=30, duration=60)
    decoder = tb.SpikeDecoder(4, 0.05, dynamics="random_walk").fit(*recording)
    counts = np.random.default_rng(0).poisson(0.3, (3000, 30))
    study = tb.simulate_study(n_sources=4, n_subjects=2, shape=(14, 14, 12), n_images=20)
    results = (
        decoder.predict(recording.spikes, [[0, 30], [30, 60]]).mean,
        tb.decode(decoder.rates_, counts, 0.1).mean,
        tb.TLSA(4).fit(study.images, study.coords, study.design).group_.centers,
    )
    return np.concatenate([result.ravel() for result in results])


@pytest.fixture(scope="module")
def expected():
    return everything()


@pytest.mark.parametrize("threads", [1, 3])
def test_results_do_not_depend_on_the_number_of_threads(threads, expected):
    with threadpool_limits(threads, "openmp"):
        assert tb.runtime_info().threads in (1, threads)  # a build without OpenMP has one
        assert_array_equal(everything(), expected)


def test_python_threads_may_call_at_once_and_leave_blas_as_it_was(expected):
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(3) as pool:
        before = threadpool_info()
        assert_array_equal(list(pool.map(everything, range(3))), [expected] * 3)
        assert threadpool_info() == before


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_forked_child_does_not_hang(expected):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(everything).get(timeout=60), expected)


def test_a_spawned_process_decodes_with_a_pickled_model():
    recording = tb.simulate_recording(n_units=10, duration=30)
    decoder = tb.SpikeDecoder(10, 0.25).fit(*recording)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        got = pool.apply_async(decoder.predict, (recording.spikes, [0, 30])).get(timeout=60)
    assert_array_equal(got.mean, decoder.predict(recording.spikes, [0, 30]).mean)


def test_the_environment_sets_threads_and_level():
    code = "import topobayes as tb; print(tb.runtime_info()[1:3])"
    assert python(code, OMP_NUM_THREADS="1", TOPOBAYES_LEVEL="baseline").stdout == "('baseline', 1)\n"


def test_other_threads_run_during_a_call():
    rates, counts, ticks = np.ones((100, 100_000)), np.ones((200, 100)), 0
    worker = threading.Thread(target=tb.decode, args=(rates, counts, 0.1))
    worker.start()
    while worker.is_alive():
        time.sleep(0)
        ticks += 1
    assert ticks > 100


@pytest.mark.parametrize(
    "call",
    [
        "tb.decode(rates, np.broadcast_to(1, (10**7, 50)), 0.1)",
        "decoder.predict(spikes, [0, 10**5], causal=True)",
        "decoder.predict(spikes, [[0, 1], [1, 2 * 10**4]])",
        "tb.score_replay(decoder, spikes, [[0, 1]] * 100, n_shuffles=10**7)",
    ],
)
def test_ctrl_c_stops_a_call_that_would_take_many_minutes(call):
    result = python(f"""
import signal, threading, numpy as np, topobayes as tb
rates, spikes = np.ones((50, 300, 300)), [np.arange(0, 1, 0.01)] * 50
decoder = tb.SpikeDecoder.from_rates(rates, 0.01, dynamics="random_walk", diffusion=100)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
{call}""")
    assert result.stderr.endswith("KeyboardInterrupt\n")


def test_importing_needs_only_numpy():
    result = python("""
import sys, numpy
before = set(sys.modules)
import topobayes
new = {name.partition(".")[0] for name in set(sys.modules) - before if not name.startswith("_")}
print(new - sys.stdlib_module_names - {"numpy"})""")
    assert result.stdout == "{'topobayes'}\n"


def test_a_missing_extra_gives_the_pip_command():
    result = python("import sys; sys.modules['matplotlib'] = None; import topobayes.plot")
    assert 'pip install ".[plot]"' in result.stderr


def test_counts_are_read_past_two_billion_elements():
    counts = np.zeros((2**21 + 8, 1024), np.uint8)  # untouched pages take no memory
    counts[-1, 5] = 9
    rates = np.ones((1024, 2))
    rates[5, 1] = 3
    assert tb.decode(rates, counts, 0.1, silent="decode").map[[0, -2, -1], 0].tolist() == [0, 0, 1]
