import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import topobayes as tb

FIXED_SETTINGS = {"smoothing": 4, "shrinkage": 0.3, "tempering": 1, "prior": "flat"}
APPLY = ("decode", "--spikes", "spikes.csv", "--model", "model.tbd", "--out", "out")


@pytest.fixture(scope="module")
def recording():
    return tb.simulate_recording(n_units=30, duration=150, ndim=1)


def write_inputs(recording, spikes, offset=0.0):
    units = np.repeat(list(spikes), list(map(len, spikes.values())))
    table = pd.DataFrame({"time": np.concatenate(list(spikes.values())), "unit": units})
    table.to_csv("spikes.csv", index=False)
    table = pd.DataFrame({"time": recording.position_times + offset, "x": recording.position[:, 0]})
    table.to_csv("position.csv", index=False)
    decoder = tb.SpikeDecoder(4, 0.1, dynamics="random_walk", diffusion=200, jump_rate=0.01, **FIXED_SETTINGS)
    decoder.fit(*recording).save("model.tbd")


def read_summary():
    return json.loads(Path("out/summary.json").read_text())


def test_rest_falls_back_to_switching_unless_dynamics_are_given(run, recording, rng):
    write_inputs(
        recording, {unit: np.sort(rng.uniform(0, 60, int(rng.lognormal(4, 1.3)))) for unit in range(30)}
    )
    message = run(*APPLY, "--dynamics", "random-walk", fails=True)
    assert "--dynamics switching" in message
    assert "--skip-checks fit" in message
    run(*APPLY)
    assert pd.read_csv("out/decoded.csv").p_nonspatial.mean() > 0.5
    assert "do not fit a model of running" in Path("out/report.html").read_text()
    run(*APPLY, "--force", "--skip-checks", "fit,units")
    assert "p_nonspatial" not in pd.read_csv("out/decoded.csv")
    assert read_summary()["goodness_of_fit"] < -0.25
    assert "--skip-checks is 'all'" in run(*APPLY, "--force", "--skip-checks", "all", fails=True)


def test_clock_offset_is_named_and_applied(run, recording):
    write_inputs(recording, recording.spikes, offset=1.8)
    assert "--clock-offset 1.8" in run(*APPLY, "--position", "position.csv", fails=True)
    run(*APPLY, "--position", "position.csv", "--clock-offset", 1.8, "--dynamics", "none")
    summary = read_summary()
    assert summary["median_error"] < 4
    assert summary["fraction_outside_support"] == 0
    assert summary["n_windows"] == 599


def test_unrecorded_windows_are_empty(run, recording):
    write_inputs(recording, {unit: train[train > 50] for unit, train in recording.spikes.items()})
    run(*APPLY, "--epochs", "0-149")
    table = pd.read_csv("out/decoded.csv")
    assert (table.x_mean.isna() == (table.observed == 0)).all()
    assert table.observed.mean() == pytest.approx(2 / 3, abs=0.01)


def test_categorical_model_reports_accuracy(run, recording):
    recording = recording._replace(position=1.0 * (recording.position > 50))
    write_inputs(recording, recording.spikes)
    tb.SpikeDecoder(1, 0.25, categorical=0, **FIXED_SETTINGS).fit(*recording).save("model.tbd")
    assert "accuracy of" in run(*APPLY, "--position", "position.csv")
    summary = read_summary()
    assert summary["accuracy"][0] > 0.9 > summary["chance_accuracy"][0]
    assert summary["median_error"] is None
