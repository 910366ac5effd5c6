import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import topobayes as tb
from topobayes.report import Report, RunLog
from topobayes.report.replay import add_headline
from topobayes.spikes.replay import score_replay

STARTS = 210.0 + 5 * np.arange(6)
EVENTS = np.column_stack([STARTS, STARTS + 0.2])
COMMAND = ("replay", "--spikes", "day.npz", "--n-shuffles", 100, "--out", "out")


@pytest.fixture
def spikes(run):
    """Save 200 s of laps along a diagonal, then rest with replays of the outbound cells in both orders."""
    rng = np.random.default_rng(0)
    times = np.arange(0, 250, 0.02)
    x = np.where(times < 200, np.abs(times * 20 % 200 - 100), 0)
    trains = {}
    for unit, center in enumerate(np.linspace(2, 98, 30)):
        rate = 0.3 + 20 * np.exp(-0.5 * ((x - center) / 5) ** 2) * (times < 200) * (times % 10 >= 5)
        replayed = STARTS + 0.002 * np.where(np.arange(6) % 2, 100 - center, center)
        fired = times[rng.random(len(times)) < 0.02 * rate]
        trains[unit] = np.sort(np.r_[fired, replayed, replayed + 0.002])
        inbound_rate = 20 * np.exp(-0.5 * ((x - center) / 5) ** 2) * (times < 200) * (times % 10 < 5)
        trains[30 + unit] = times[rng.random(len(times)) < 0.02 * inbound_rate]
    units = np.repeat(list(trains), list(map(len, trains.values())))
    position = np.column_stack([x, x / 2])
    all_times = np.concatenate(list(trains.values()))
    np.savez("day.npz", spike_times=all_times, spike_units=units, position_times=times, position=position)
    Path("up.csv").write_text("X;Y\n0;0\n100;50\n")
    np.savez("maze.npz", down=[[100, 50], [0, 0]], ripples=np.add(EVENTS, [0.08, -0.08]), events=EVENTS)
    return trains


def test_bursts_are_detected_and_saved_model_matches_library(run, spikes):
    printed = run(*COMMAND, "--rest", "201-222,223-249", "--path", "<b>$up=up.csv")
    table = pd.read_csv("out/events.csv")
    assert "6 of 6 scored events" in printed
    assert table["start"].to_numpy() == pytest.approx(STARTS, abs=0.06)
    assert table["direction"].tolist() == ["forward", "reverse"] * 3
    assert table["rest_epoch"].tolist() == [1, 1, 1, 2, 2, 2]
    assert json.loads(Path("out/summary.json").read_text())["n_significant_permuted"] <= 3
    assert (table["animal_speed"] == 0).all()
    assert table.filter(like="fraction_").sum(axis=1).to_numpy() == pytest.approx(1)
    assert len(pd.read_csv("out/units.csv")) == 60
    page = Path("out/report.html").read_text("utf-8")
    assert "&lt;b&gt;$up" in page
    assert "<b>$up" not in page

    run(
        *COMMAND,
        *("--force", "--model", "out/decoder.topobayes", "--path", "down=maze.npz:down", "--seed", 3),
        *("--events", "maze.npz", "--event-select", "events", "--score", "line", "--shuffle", "rate-maps"),
    )
    decoder, paths = tb.SpikeDecoder.load("out/decoder.topobayes"), {"down": [[100, 50], [0, 0]]}
    expected = score_replay(
        decoder, spikes, EVENTS, 0.02, 100, 3, paths=paths, score="line", shuffles="rate_maps"
    )
    table = pd.read_csv("out/events.csv")
    assert table["z_rate_maps"].to_numpy() == pytest.approx(expected.z_scores["rate_maps"])
    assert table["direction"].tolist() == ["forward", "reverse"] * 3  # whichever way the path runs


def test_short_events_require_extend_and_arena_requires_no_path(run, spikes):
    ripples = ("--epochs", "0-200", "--events", "maze.npz", "--event-select", "ripples")
    assert "Try --extend" in run(*COMMAND, *ripples, fails=True)
    assert not Path("out").exists()
    assert "by path length" in run(*COMMAND, *ripples, "--extend")
    assert pd.read_csv("out/events.csv")["start"].to_numpy() == pytest.approx(STARTS, abs=0.06)


def test_running_is_gated_and_units_are_selected(run, spikes):
    events = ("--epochs", "0-200", "--events", "102-102.9,210-210.2", "--path", "up=up.csv", "--step", 0.01)
    run(*COMMAND, *events, "--keep", "field_x<60", "--keep", "p_value <= 0.5e1")
    units, table = pd.read_csv("out/units.csv"), pd.read_csv("out/events.csv")
    assert units["kept"].tolist() == (units["field_x"] < 60).tolist()
    assert table["reason"].fillna("").tolist() == ["the animal was running", ""]
    assert table["n_units"][1] == pytest.approx(units["kept"][:30].sum(), abs=1)
    saved = ("--force", "--model", "out/decoder.topobayes", *events[2:])
    assert "of 1 scored event " in run(*COMMAND, *saved)
    assert "of 2 scored events" in run(*COMMAND, *saved, "--max-speed", "inf")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "nothing to test"),
        ("--rest 201-249 --extend", "--extend cannot be used"),
        ("--rest 0-300", "--epochs"),
        ("--rest 201-249 --threshold 99", "lower --threshold"),
        ("--rest 201-249 --path up.csv", "left=left.csv"),
        ("--rest 201-249 --path up=maze.npz", "ripples"),
        ("--rest 201-249 --keep size>1", "field_size"),
        ("--rest 201-249 --score line", "--path"),
        ("--rest 201-249 --model m --bin-size 2", "--bin-size cannot be used"),
    ],
)
def test_invalid_options_are_named(run, spikes, options, message):
    assert message in run(*COMMAND, *options.split(), fails=True)


@pytest.mark.parametrize(("control_count", "warning_count"), [(1, 0), (9, 1)])
def test_report_warns_unless_events_exceed_the_control(control_count, warning_count):
    class FakeReplay(list):
        p_value = q_value = np.where(np.arange(50) < 10, 0.01, 0.5)
        score, reason = "line", np.full(50, "")

    counts = control_count + np.arange(40)[:, None] % 3
    control = tb.ReplayControl(np.where(np.arange(50) < counts, 0.01, 1), np.full((40, 50), ""), 0.2)
    report = Report("", "", "", RunLog(), "")
    add_headline(report, FakeReplay(range(50)), control)
    assert f"({control_count / 50:.1%} to {(control_count + 2) / 50:.1%})" in report.headline
    assert len(report.log.warnings) == warning_count
