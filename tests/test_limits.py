"""Running out of disk and of memory."""

import subprocess
import sys

import pytest

import topobayes as tb

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")


def run_with_limit(code, limit, size, directory):
    """The last line of the traceback of `code`, run under a resource limit."""
    prelude = f"""
import resource, numpy as np, topobayes as tb
recording, study = tb.simulate_recording(20, 60), tb.simulate_study(3, 1)
decoder, model = tb.SpikeDecoder(4, 0.25).fit(*recording), tb.TLSA(3).fit(study.images, study.coords)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() * {limit == "AS"}
resource.setrlimit(resource.RLIMIT_{limit}, (used + {size}, used + {size}))
"""
    process = subprocess.run(
        [sys.executable, "-c", prelude + code], cwd=directory, capture_output=True, text=True, timeout=60
    )
    assert process.returncode == 1, process.stderr
    return process.stderr.splitlines()[-1]


@pytest.mark.parametrize("fitted", ["decoder", "model"])
def test_save_that_exceeds_file_limit_keeps_old_file(tmp_path, fitted):
    tb.SpikeDecoder.from_rates([[1, 2]], 0.1).save(tmp_path / "saved")
    assert run_with_limit(f"{fitted}.save('saved')", "FSIZE", 1000, tmp_path).endswith(
        "File too large: 'saved'"
    )
    assert [file.name for file in tmp_path.iterdir()] == ["saved"]
    assert tb.SpikeDecoder.load(tmp_path / "saved").rates_.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("code", "size"),
    [
        ("tb.SpikeDecoder(0.001, 0.25).fit(*recording)", "bins"),
        ("tb.SpikeDecoder(0.04, 0.25).fit(*recording)", "GB"),
        ("decoder.predict(recording.spikes, [0, 10**6], posterior=True)", "GB"),
        (
            "tb.SpikeDecoder.from_rates(decoder.rates_, 1e-8).predict(recording.spikes, [0, 60])",
            "window is 1e-08",
        ),
        ("tb.decode(decoder.rates_, np.broadcast_to(1, (10**7, 20)), 0.1, posterior=True)", "GB"),
        ("tb.TLSA(4000).fit(study.images, study.coords)", "parameters"),
    ],
)
def test_oversized_request_reports_its_size(tmp_path, code, size):
    message = run_with_limit(code, "AS", 10**9, tmp_path)
    assert message.startswith(("ValueError", "topobayes.exceptions."))
    assert size in message
