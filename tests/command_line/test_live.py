"""Only child processes use Lab Streaming Layer, configured for the address 127.0.0.1 only."""

import json
import os
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack
from importlib.util import find_spec

import numpy as np
import pytest

import topobayes as tb
from topobayes.live.channels import parse_region_masks, to_estimate_samples
from topobayes.live.driver import StreamDriver
from topobayes.live.samples import SampleKind, iterate_blocks, match_units
from topobayes.spikes.data.spike_trains import as_spike_trains

RATE = 30000
CONFIGURATION = """
[ports]
IPv6 = disable
[multicast]
ResolveScope = machine
MachineAddresses = {127.0.0.1}
ListenAddress = 127.0.0.1
Interfaces = {127.0.0.1}
[lab]
KnownPeers = {127.0.0.1}
SessionID = """
LISTENER = """
import json, pylsl
inlet = pylsl.StreamInlet(pylsl.resolve_byprop("name", "topobayes-estimates", timeout=30)[0], recover=False)
labels = inlet.info(10).get_channel_labels()
inlet.open_stream(10)
print(json.dumps(labels), flush=True)
try:
    while sample := inlet.pull_sample(30)[0]:
        print(json.dumps(sample), flush=True)
except pylsl.util.LostError:
    pass
"""
INT64_SENDER = """
import sys, time, pylsl
info = pylsl.StreamInfo("topobayes-spikes", "Spikes", 3, 0, "int64", source_id="")
info.desc().append_child_value("tick_rate", "1000")
outlet = pylsl.StreamOutlet(info)
print("ready", flush=True)
outlet.wait_for_consumers(60)
outlet.push_chunk([[0, 0, 2], [10, 1, 0], [100, 0, 1], [200, 0, 3]])
time.sleep(60)
"""
# The command line, with pylsl's int64 functions disabled as they are on Windows.
WITHOUT_INT64 = """
import sys, pylsl.lib
def raise_unsupported(*_):
    raise NotImplementedError
for name, functions in vars(pylsl.lib).items():
    if name.startswith(("fmt2push", "fmt2pull")):
        functions[pylsl.cf_int64] = raise_unsupported
from topobayes.cli import main
sys.exit(main())
"""
LIVE = ("-m", "topobayes", "live", "model")
PLAY = ("-m", "topobayes", "play", "--spikes", "spikes.npz")


@pytest.fixture(scope="module")
def recording():
    return tb.simulate_recording(20, 100)


@pytest.fixture(scope="module")
def decoder(recording):
    unfitted = tb.SpikeDecoder(8, 0.05, dynamics="random_walk")
    return unfitted.fit(recording.spikes, recording.position_times, recording.position)


@pytest.fixture(scope="module")
def trains(recording):
    return as_spike_trains(recording.spikes)


def make_samples(trains, *epochs):
    return np.vstack(
        [block for _, block in iterate_blocks(trains, np.array(epochs, float), RATE, 300)]
    ).tolist()


def decode_samples(decoder, samples, lateness=0):
    rows = []
    stream = decoder.stream(RATE, 0, lateness / RATE)
    driver = StreamDriver(
        stream, lambda result: rows.extend(to_estimate_samples(result, False)), RATE, lateness, RATE // 4
    )
    driver.process_samples(samples)
    driver.finish()
    return np.array(rows), driver


def assert_matches_offline(rows, decoder, spikes, epochs):
    offline = decoder.predict(spikes, epochs, causal=True, posterior=True)
    expected = np.column_stack([offline.times, offline.mean, offline.map, offline.spread, offline.n_spikes])
    np.testing.assert_allclose(rows[:, :8], expected, atol=1e-6)
    return offline


@pytest.mark.parametrize("index", [0, 1, 200, -1])
def test_corrupt_samples_are_counted_and_ignored(decoder, trains, index):
    samples, unit = make_samples(trains, [10, 14]), decoder.units_[0]
    ticks = [2**63 - 1, 2**61, 100 * RATE, -(2**63)]
    corrupt = [
        [tick, unit, kind]
        for tick in ticks
        for kind in (SampleKind.SPIKE, SampleKind.CLOCK, SampleKind.START)
    ] + [[0, 0, 9], [np.nan, unit, 0], [np.inf, 0, 1], [10 * RATE + 0.5, unit, 0]]
    samples[index:index] = [*corrupt, [10 * RATE, 999, SampleKind.SPIKE], [0, unit, SampleKind.SPIKE]]
    rows, driver = decode_samples(decoder, samples)
    assert_matches_offline(rows, decoder, trains, [10, 14])
    assert driver.dropped_counts == {
        "late": 1,
        "of unknown units": 1,
        "corrupt": len(corrupt),
        "with no clock": 0,
    }


def test_lateness_lets_spikes_follow_their_clock(decoder, trains):
    samples = make_samples(trains, [10, 14])
    samples.sort(key=lambda sample: sample[0] + 600 * (sample[2] == SampleKind.SPIKE))
    assert decode_samples(decoder, samples)[1].dropped_counts["late"] > 0
    assert_matches_offline(decode_samples(decoder, samples, lateness=900)[0], decoder, trains, [10, 14])


@pytest.mark.parametrize("is_announced", [True, False])
def test_pause_is_unobserved(decoder, trains, is_announced):
    samples = make_samples(trains, [10, 12], [13, 15])
    rows, driver = decode_samples(
        decoder, [[t, u, k if is_announced else min(k, SampleKind.CLOCK)] for t, u, k in samples]
    )
    assert rows[:, -1].tolist() == [1] * 40 + [0] * 20 + [1] * 40
    assert driver.gap_count == 1
    assert (rows[59, 5:7] > rows[40, 5:7]).all()  # the spread grows


@pytest.mark.parametrize("epochs", [[[1, 3], [90, 92]], [[20, 22], [1, 3]]])
def test_long_gap_or_clock_restart_resets_the_stream(decoder, trains, epochs):
    rows, driver = decode_samples(decoder, make_samples(trains, *epochs), lateness=900)
    assert_matches_offline(rows[:40], decoder, trains, epochs[0])
    assert_matches_offline(rows[40:], decoder, trains, epochs[1])
    assert not any(driver.dropped_counts.values())


def test_text_ids_are_matched_through_the_list_of_units(decoder, trains):
    names = [f"tt{unit}" for unit in decoder.units_]
    model = tb.SpikeDecoder.from_rates(
        decoder.rates_, 0.05, decoder.grid_, names, dynamics="random_walk", diffusion=50
    )
    named = as_spike_trains({"a stray": [10.5], **dict(zip(names, trains.times.values()))})
    rows, units = [], match_units(list(named.times), model.units_)
    driver = StreamDriver(
        model.stream(RATE, 0),
        lambda result: rows.extend(to_estimate_samples(result, False)),
        RATE,
        0,
        7500,
        units,
    )
    driver.process_samples(make_samples(named, [10, 12]))
    assert_matches_offline(np.array(rows), model, {name: named.times[name] for name in names}, [10, 12])
    assert driver.dropped_counts["of unknown units"] == 1
    with pytest.raises(ValueError, match="must list its units"):
        match_units([], model.units_)


def test_missing_clocks_do_not_grow_the_buffers(decoder):
    driver = StreamDriver(decoder.stream(RATE, 0), print, RATE, 0, RATE // 4)
    driver.process_samples([[second * RATE, 0, SampleKind.CLOCK] for second in range(100)])
    assert driver.dropped_counts["corrupt"] == 100 - 16
    with pytest.raises(ValueError, match="no valid clock"):
        driver.process_samples([[0, 0, SampleKind.SPIKE]] * 1_000_001)


def test_ticks_are_exact_or_refused():
    ticks = np.arange(61000, 62000)
    trains = as_spike_trains({0: ticks / RATE})
    assert [tick for tick, _, kind in make_samples(trains, [2, 3]) if kind == 0] == ticks.tolist()
    with pytest.raises(ValueError, match="double64"):
        make_samples(trains, [1e12, 1e12 + 1])


def test_regions_wrap_and_join():
    grid = tb.spikes.Grid([np.arange(0, 361.0, 60)], [360])
    masks = parse_region_masks(["north=300:60", "two=0:60", "two=120:180"], grid)
    assert [np.flatnonzero(mask).tolist() for mask in masks.values()] == [[0, 5], [0, 2]]
    for text, message in [("a=1:2", "covers 0:360"), ("a=1:50,1:50", "goal=20:40"), ("1:50", "goal=20:40")]:
        with pytest.raises(ValueError, match=message):
            parse_region_masks([text], grid)


@pytest.fixture
def start_process(tmp_path, decoder, trains):
    """Start Python in a directory with a model, and a recording that lacks one of its units."""
    if not find_spec("pylsl"):
        pytest.skip("needs pylsl")
    (tmp_path / "lsl_api.cfg").write_text(f"{CONFIGURATION}{uuid.uuid4()}\n")
    environment = os.environ | {"LSLAPICFG": str(tmp_path / "lsl_api.cfg")}
    decoder.save(tmp_path / "model")
    units, times = zip(*list(trains.times.items())[1:])
    ids = np.repeat(units, list(map(len, times)))
    np.savez(tmp_path / "spikes.npz", spike_times=np.concatenate(times), spike_units=ids)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        # A shell's background job ignores SIGINT, and its children would inherit that.
        stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))

        def start_process(*arguments):
            process = subprocess.Popen([sys.executable, *arguments], cwd=tmp_path, env=environment, **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start_process


def wait_for_output(process, status=0):
    output, errors = process.communicate(timeout=60)
    assert process.returncode == status, errors
    assert "Traceback" not in errors
    return errors if status else output


def test_a_played_recording_is_decoded_as_it_is_offline(start_process, decoder, trains):
    live, listener = start_process(*LIVE, "--region", "west=-inf:50,-inf:inf"), start_process("-c", LISTENER)
    labels = json.loads(listener.stdout.readline())
    play = start_process(*PLAY, "--epochs", "10-20", "--speed", "20")
    rows = np.array([json.loads(line) for line in wait_for_output(listener).splitlines()])
    assert "Played 10.00 s" in wait_for_output(play)
    assert f"The sender ended. Windows: 200; spikes: {rows[:, 7].sum():,.0f}; gaps: 0" in wait_for_output(
        live
    )
    assert " ".join(labels) == "time x_mean y_mean x_map y_map x_sd y_sd n_spikes n_units observed p_west"
    with pytest.warns(UserWarning, match="unit"):
        offline = assert_matches_offline(rows, decoder, dict(list(trains.times.items())[1:]), [10, 20])
    west = np.nansum(offline.posterior[:, decoder.grid_.centers[0] <= 50], axis=(1, 2))
    np.testing.assert_allclose(rows[:, -1], west, atol=1e-6)


def test_overrides_and_trigger_match_the_library(start_process, decoder, trains):
    options = (
        "--region east=50:inf,-inf:inf --region west=-inf:50,-inf:inf --dynamics switching --dwell-time 0.5"
    )
    options += " --trigger west --threshold 0.6 --mode continuous --mode stationary --refractory 0.1"
    live, listener = start_process(*LIVE, *options.split()), start_process("-c", LISTENER)
    labels = json.loads(listener.stdout.readline())
    start_process(*PLAY, "--epochs", "0-30", "--speed", "30")
    rows = np.array([json.loads(line) for line in wait_for_output(listener).splitlines()])
    assert labels[-2:] == ["mode_nonspatial", "trigger"]
    assert f"triggers: {rows[:, -1].sum():.0f}" in wait_for_output(live)

    west, units = parse_region_masks(["west=-inf:50,-inf:inf"], decoder.grid_)["west"], decoder.units_[1:]
    stream = decoder.stream(
        RATE, 0, region=west, units=units, window=0.01, dynamics="switching", dwell_times=0.5
    )
    stream.push(*np.array([sample[:2] for sample in make_samples(trains, [0, 30]) if not sample[2]]).T)
    trigger = tb.Trigger(stream, 0.6, mode=["continuous", "stationary"], refractory=0.1)
    expected = trigger.update(stream.advance(30 * RATE))
    assert expected.any()
    np.testing.assert_array_equal(rows[:, -1], expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--threshold 0.5", "no --trigger"),
        ("--trigger goal", "--trigger is 'goal'"),
        ("--region goal=0:50,0:50 --trigger goal --mode continuous", "--mode is 'continuous'"),
        ("--dwell-time 1", "--dwell-time needs --dynamics"),
    ],
)
def test_invalid_trigger_options_are_named(start_process, options, message):
    assert message in wait_for_output(start_process(*LIVE, *options.split()), 1)


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize(
    ("target", "signal_name", "message"),
    [("live", "SIGINT", "Stopped"), ("play", "SIGINT", "sender ended"), ("play", "SIGTERM", "disconnected")],
)
def test_either_process_can_be_stopped(start_process, target, signal_name, message):
    processes = {"live": start_process(*LIVE), "play": start_process(*PLAY)}
    listener = start_process("-c", LISTENER)
    assert listener.stdout.readline()
    assert listener.stdout.readline()  # an estimate, so both are running
    processes[target].send_signal(getattr(signal, signal_name))
    assert message in wait_for_output(processes["live"])
    if signal_name == "SIGINT":
        assert "Played" in wait_for_output(processes["play"])


def test_connection_timeout_is_reported(start_process):
    live, play = (
        start_process(*LIVE, "--timeout", "0.5", "--input", "rig"),
        start_process(*PLAY, "--timeout", "0.5"),
    )
    assert "no LSL stream named 'rig' appeared in 0.5 s" in wait_for_output(live, 1)
    assert "nothing subscribed" in wait_for_output(play, 1)


def test_two_senders_with_one_name_are_refused(start_process):
    for sender in [start_process(*PLAY), start_process(*PLAY)]:
        assert "Publishing" in sender.stdout.readline()
    assert "2 LSL streams are named" in wait_for_output(start_process(*LIVE), 1)


def test_play_and_live_work_without_int64(start_process):
    live = start_process("-c", WITHOUT_INT64, *LIVE[2:])
    start_process("-c", WITHOUT_INT64, *PLAY[2:], "--epochs", "10-11", "--speed", "20")
    assert "The sender ended. Windows: 20;" in wait_for_output(live)


@pytest.mark.skipif(os.name == "nt", reason="pylsl has no int64")
@pytest.mark.parametrize(
    ("command", "status", "message"),
    [(LIVE, 0, "Windows: 4; spikes: 1;"), (("-c", WITHOUT_INT64, *LIVE[2:]), 1, "Send double64")],
    ids=["supported", "unsupported"],
)
def test_int64_sender(start_process, command, status, message):
    assert start_process("-c", INT64_SENDER).stdout.readline()
    assert message in wait_for_output(start_process(*command), status)
