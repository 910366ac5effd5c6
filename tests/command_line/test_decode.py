import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import topobayes as tb
from io_readers.nwb_files import write_nwb
from topobayes.report import Report, RunLog
from topobayes.report.spikes import add_score
from topobayes.workflows.decode import select_excerpt
from topobayes.workflows.decoder_options import choose_bin_size


@pytest.fixture(scope="module")
def recording():
    return tb.simulate_recording(n_units=25, duration=120, ndim=1)


@pytest.fixture(scope="module")
def nwb(recording, tmp_path_factory):
    units = [
        {"id": unit, "spike_times": times, "quality": "good"} for unit, times in recording.spikes.items()
    ]
    units.append({"id": 999, "spike_times": [1.0], "quality": "noise"})
    series = {
        "name": "led",
        "data": recording.position,
        "timestamps": recording.position_times,
        "conversion": 0.01,
    }
    return write_nwb(tmp_path_factory.mktemp("nwb") / "<b>rat.nwb", units, [series])


def read_summary(directory):
    return json.loads(Path(directory, "summary.json").read_text())


def test_nwb_file_gives_report_and_reusable_model(run, nwb, recording):
    assert "median error" in run("decode", "--spikes", nwb, "--out", "fit", "--epochs", "0-80", "--folds", 3)
    table = pd.read_csv("fit/decoded.csv").query("scored == 1")
    truth = np.interp(table.time, recording.position_times, recording.position[:, 0] / 100)
    assert table.time.max() < 80
    assert np.median(np.abs(table.x_mean - truth)) == pytest.approx(
        read_summary("fit")["median_error"], rel=0.02
    )
    assert read_summary("fit")["median_error"] < 0.06

    page = Path("fit/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;rat.nwb" in page
    assert "<b>rat" not in page
    assert "labelled noise" in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}

    saved = ["--spikes", nwb, "--model", "fit/decoder.topobayes", "--epochs", "80-120"]
    run("decode", *saved, "--out", "new", "--causal")
    expected = tb.SpikeDecoder.load("fit/decoder.topobayes").predict(
        recording.spikes, [[80, 120]], causal=True
    )
    np.testing.assert_allclose(pd.read_csv("new/decoded.csv").x_mean, expected.mean[:, 0])
    run("decode", *saved, "--position", nwb, "--out", "new", "--force")
    assert read_summary("new")["median_error"] < 0.06


def test_angle_is_decoded_on_circular_axis(run, rng):
    times = np.arange(0, 100, 0.02)
    angle = np.cumsum(rng.normal(0.01, 0.04, len(times))) % (2 * np.pi)
    rates = 30 * np.exp(4 * (np.cos(angle[:, None] - np.linspace(0, 6, 15)) - 1))
    sample, unit = np.nonzero(rng.random(rates.shape) < 0.02 * rates)
    np.savez("head.npz", spike_times=times[sample] + 0.001, spike_units=unit, time=times, angle=angle)
    run("decode", "--spikes", "head.npz", "--out", "out", "--dynamics", "none")
    assert tb.SpikeDecoder.load("out/decoder.topobayes").grid_.period[0] == pytest.approx(2 * np.pi)
    assert tb.SpikeDecoder.load("out/decoder.topobayes").grid_.shape == (60,)
    assert pd.read_csv("out/decoded.csv").error.max() < 1.5


def test_error_while_moving_is_reported_after_long_rest(run, recording):
    rest = np.arange(120.05, 300, 0.05)
    spikes = {f"{unit}": times for unit, times in recording.spikes.items()} | {"rest_only": rest[::2]}
    units = np.repeat(list(spikes), [len(times) for times in spikes.values()])
    x = np.r_[recording.position[:, 0], np.full(len(rest), recording.position[-1, 0])]
    times = np.r_[recording.position_times, rest]
    np.savez("a.npz", spike_times=np.concatenate(list(spikes.values())), units=units, t=times, x=x)
    printed = run("decode", "--spikes", "a.npz", "--out", "out", "--window", 0.25)
    assert (
        float(re.search(r"per second, the median error was ([\d.]+\d)", printed)[1])
        > read_summary("out")["median_error"]
    )


def test_matlab_rate_maps_and_counts_are_decoded(run):
    rates = np.full((2, 3, 5), 0.1)
    rates[0, 0, 3] = rates[1, 2, 1] = 20
    savemat("in.mat", {"map": rates, "spk": [[3, 0], [0, 0], [0, 3]], "dectimewin": 0.1})
    run("decode", "--spikes", "in.mat", "--out", "out")
    table = pd.read_csv("out/decoded.csv")
    np.testing.assert_array_equal(table[["XMaxDec", "YMaxDec"]], [[4, 1], [np.nan, np.nan], [2, 3]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--position", "gone.csv"], "gone.csv: No such file"),
        (["--bin-size", "-1"], "--bin-size is -1"),
        (["--bin-size", "1e-12"], "--bin-size"),
        (["--window", "nan"], "--window is nan"),
        (["--epochs", "5000-6000"], "5000"),
        (["--epochs", "9-3"], "stops before it starts"),
        (["--min-speed", "1000"], "speed"),
        (["--epoch-labels", "run"], "--epochs FILE"),
        (["--position-select", "nose"], "--position-select behavior/Position/led"),
        (["--model", "m", "--bin-size", "1"], "--bin-size cannot be used with a saved --model"),
    ],
)
def test_invalid_option_gives_one_error_and_no_files(run, nwb, options, message):
    error = run("decode", "--spikes", nwb, "--out", "out", *options, fails=True)
    assert error.count("Error: ") == 1
    assert message in error
    assert not Path("out").exists()


def test_bin_size_scales_with_unit_and_ignores_outliers(rng):
    position = rng.uniform(0, 70, (5000, 2))
    position[:3] = 9999
    assert (choose_bin_size(position), choose_bin_size(position / 100)) == (2, 0.02)


@pytest.mark.parametrize(
    ("files", "max_error"),
    [(("text/spikes.txt", "text/position.txt"), 0.15), (("open_field_v5.mat",) * 2, 0.25)],
)
def test_public_recordings(run, data, files, max_error):
    spikes, position = (data / "formats" / name for name in files)
    run(
        "decode",
        "--spikes",
        spikes,
        "--position",
        position,
        "--out",
        "out",
        "--window",
        0.25,
        "--folds",
        2,
        "--bin-size",
        0.08,
    )
    assert read_summary("out")["median_error"] < max_error


def test_repeated_spikes_option_merges_probes_and_reader_options_apply(run, recording):
    for name, units in [("a", range(15)), ("b", range(15, 25))]:
        trains = [recording.spikes[unit] for unit in units]
        ids = np.repeat(range(len(trains)), list(map(len, trains)))  # both probes count from 0
        np.savez(name, spike_times=np.concatenate(trains), spike_units=ids)
    times, x = recording.position_times, recording.position[:, 0]
    np.savez("position", time=times, x=x)
    Path("epochs.csv").write_text("start,stop\n0,100000\n")
    options = "--position position.npz --epochs epochs.csv --epoch-rate 1000 --dynamics none --folds 2"
    run("decode", "--spikes", "a.npz", "--spikes", "b.npz", *options.split(), "--out", "out")
    decoder = tb.SpikeDecoder.load("out/decoder.topobayes")
    expected = decoder.clone().fit(recording.spikes, times, x, [0, 100])
    np.testing.assert_allclose(decoder.rates_, expected.rates_)


def test_individual_and_confidence_select_poses(run, nwb, recording):
    times, x = recording.position_times, recording.position[:, 0]
    rat = {"track": "rat", "frame_idx": np.arange(len(x)), "instance.score": 1.0}
    rat |= {"nose.x": x, "nose.y": np.sin(times)}
    rat["nose.score"] = np.where(times < 60, 0.9, 0.5)
    pd.concat([pd.DataFrame(rat), pd.DataFrame(rat | {"track": "mouse", "nose.x": -x})]).to_csv(
        "pose.csv", index=False
    )
    command = ("decode", "--spikes", nwb, "--position", "pose.csv", "--dynamics", "none", "--out", "out")
    command += ("--position-rate", 1 / (times[1] - times[0]))
    assert "--individual" in run(*command, fails=True)
    run(*command, "--individual", "rat", "--min-confidence", 0.7, "--folds", 2)
    assert pd.read_csv("out/decoded.csv").query("scored == 1").time.max() == pytest.approx(60, abs=0.5)


def test_excerpt_has_the_most_movement_and_ignores_tracking_jumps():
    times = np.arange(1000) + 0.5
    x = np.clip(times - 600, 0, 90)
    x[100] = 1e4
    evaluation = SimpleNamespace(grid=tb.spikes.Grid([np.arange(2.0)]), truth=x[:, None])
    rows, span = select_excerpt(SimpleNamespace(times=times, observed=times > 0), evaluation, 1, 1)
    assert (rows, span.tolist()) == (slice(600, 690), [[600, 690.5]])
    rows, _ = select_excerpt(SimpleNamespace(times=times[:50], observed=np.ones(50, bool)), None, 1, 1)
    assert rows == slice(0, 10)


@pytest.mark.parametrize(
    ("error", "coverage", "expected"), [(7, 0.9, []), (9, 0.9, ["close to chance"]), (7, 0.8, ["only 80%"])]
)
def test_report_warns_of_chance_level_error_and_low_coverage(error, coverage, expected):
    evaluation = SimpleNamespace(median_error=error, chance_error=10, coverage=lambda _: coverage)
    evaluation.scored, evaluation.truth = np.ones(1, bool), np.zeros((1, 1))
    evaluation.grid, evaluation.decoded = tb.spikes.Grid([np.arange(2.0)]), SimpleNamespace(observed=True)
    evaluation.accuracy, evaluation.chance_accuracy, evaluation.fraction_outside_support = [], [], 0
    decoder = SimpleNamespace(units_=[0], step=1, min_speed=1, state_=SimpleNamespace(codebook=None))
    report = Report("", "", "", RunLog(), "")
    add_score(report, evaluation, SimpleNamespace(values=np.zeros((1, 1))), decoder, 1, "", "")
    assert len(report.log.warnings) == len(expected)
    assert all(text in warning for text, warning in zip(expected, report.log.warnings))
