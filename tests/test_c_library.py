"""The installed C library opens what Python saved, and agrees with it."""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import topobayes as tb


def pointer(array):
    return ctypes.c_void_p(array.ctypes.data)


@pytest.fixture(scope="module")
def library():
    return ctypes.CDLL(str(tb.c_library().library))


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    recording = tb.simulate_recording(n_units=30, duration=120)
    spikes = {
        10 * unit: np.round(times[times > 0] * 30_000) / 30_000 for unit, times in recording.spikes.items()
    }
    decoder = tb.SpikeDecoder(5, 0.02, dynamics="random_walk").fit(spikes, *recording[1:])
    path = tmp_path_factory.mktemp("c") / "modèle.tbd"
    decoder.save(path)
    return decoder, spikes, path


@pytest.mark.parametrize("causal", [True, False])
def test_batch_decoding(causal, library, fitted):
    decoder, spikes, path = fitted
    edges = (np.arange(101) * 600 - 0.5) / 30_000
    counts = np.column_stack([np.histogram(times, edges)[0] for times in spikes.values()]).astype(float)
    model, mean = ctypes.c_void_p(), np.empty((100, 2))
    out = (ctypes.c_void_p * 9)(None, pointer(mean))
    assert library.topobayes_model_load(str(path).encode(), ctypes.byref(model), None) == 0
    assert library.topobayes_decode(model, pointer(counts), ctypes.c_int64(100), causal, out, None) == 0
    library.topobayes_model_destroy(model)
    assert_allclose(mean, decoder.predict(spikes, [0, 2], causal).mean, rtol=1e-12)


@pytest.mark.parametrize("order", range(3))
def test_volume_decoding(order, library, tmp_path):
    nibabel = pytest.importorskip("nibabel")
    study = tb.simulate_study(n_sources=4, n_subjects=2, shape=(14, 13, 12), n_images=30)
    volumes, voxels = np.zeros((2, 14, 13, 12, 30), np.float32), tuple(study.coords.astype(int).T)
    volumes[:, voxels[0], voxels[1], voxels[2]] = np.swapaxes(study.images, 1, 2)
    maps = [tb.Maps(nibabel.Nifti1Image(each, np.eye(4)), mask="all") for each in volumes]
    model = tb.TLSA(4).fit(maps, design=study.design)
    model.save(tmp_path / "fit.tbz")

    whole, fit = volumes[1, ..., 0], model.subjects_[1]
    given = [whole[voxels], np.asfortranarray(whole), np.ascontiguousarray(whole)][order]
    path, decoder, mean = str(tmp_path / "fit.tbz").encode(), ctypes.c_void_p(), np.empty(4)
    assert library.topobayes_volume_decoder_load(path, ctypes.c_int64(1), ctypes.byref(decoder), None) == 0
    size = ctypes.c_int64(given.size)
    assert library.topobayes_volume_decoder_push(decoder, pointer(given), size, order, pointer(mean)) == 0
    library.topobayes_volume_decoder_destroy(decoder)
    expected = fit.decode_continuous(whole[voxels][None]).mean[0]
    assert_allclose([mean, fit.volume_decoder().push(given)], [expected] * 2, rtol=1e-8)


@pytest.mark.skipif(sys.platform != "linux", reason="uses dlclose")
def test_a_plugin_can_be_unloaded_after_using_threads(tmp_path):
    tb.SpikeDecoder.from_rates(np.ones((200, 50, 50)), 0.02).save(tmp_path / "model.tbd")
    plugin = """
import _ctypes, ctypes, os, sys, time
library = ctypes.CDLL(sys.argv[1])
assert library.topobayes_model_load(os.fsencode(sys.argv[2]), ctypes.byref(ctypes.c_void_p()), None) == 0
_ctypes.dlclose(library._handle)
time.sleep(0.1)
"""
    threads = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "active"}
    command = [sys.executable, "-c", plugin, tb.c_library().library, tmp_path / "model.tbd"]
    subprocess.run(command, env=threads, check=True)


@pytest.mark.skipif(
    not shutil.which("cmake") or sys.platform == "win32", reason="needs cmake, and not Windows"
)
def test_the_example_host_builds_against_the_package(fitted, tmp_path):
    decoder, spikes, path = fitted
    source = Path(__file__).parents[1] / "examples/c_host"
    subprocess.run(
        ["cmake", "-S", source, "-B", tmp_path, f"-Dtopobayes_DIR={tb.c_library().cmake_dir}"], check=True
    )
    subprocess.run(["cmake", "--build", tmp_path], check=True)
    rows = sorted(
        (round(time * 30_000), unit) for unit, times in spikes.items() for time in times[times < 11]
    )
    text = "".join(f"{tick} {unit}\n" for tick, unit in rows)
    result = subprocess.run([tmp_path / "host", path], input=text, capture_output=True, text=True, check=True)
    means = [float(line.split()[1]) for line in result.stdout.splitlines()[:500]]
    assert_allclose(means, decoder.predict(spikes, [0, 10], causal=True).mean[:, 0], atol=1e-8)
    assert result.stderr == "no error; spikes lost: 0 late, 0 unknown, 0 overflow\n"
