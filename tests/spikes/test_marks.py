"""Clusterless decoding."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import topobayes as tb
from topobayes.exceptions import DataWarning

SETTINGS = {"smoothing": 3, "shrinkage": 0.2, "tempering": 1, "prior": "flat"}


def simulate_marks(seed=0, duration=150):
    """Three groups of six place cells on a track. Group 30 has three channels."""
    rng, times = np.random.default_rng(seed), np.arange(0, duration, 0.02)
    position = 50 - 50 * np.cos(times)
    centers, amplitudes = rng.permutation(np.linspace(0, 100, 18)), rng.uniform(40, 250, (18, 4))
    rows, units = np.nonzero(
        rng.random((len(times), 18)) < 0.004 + 0.35 * np.exp(-((position[:, None] - centers) ** 2) / 100)
    )
    marks = amplitudes[units] + rng.normal(0, 10, (len(units), 4))
    marks[units % 3 == 2, 3] = np.nan
    spike_times = times[rows] + rng.integers(1, 19, len(rows)) / 1000
    return tb.MarkedSpikes(spike_times, 10 + 10 * (units % 3), marks), times, position


def select_rows(spikes, rows, marks=None):
    return tb.MarkedSpikes(
        spikes.times[rows], spikes.group_ids[rows], (spikes.marks if marks is None else marks)[rows]
    )


def compute_error(decoder, spikes):
    result = decoder.predict(spikes, [110, 150])
    return np.median(np.abs(result.mean[:, 0] - 50 + 50 * np.cos(result.times)))


@pytest.fixture(scope="module")
def recording():
    return simulate_marks()


@pytest.fixture(scope="module")
def decoder(recording):
    return tb.SpikeDecoder(2, 0.1, dynamics="random_walk", diffusion=400, jump_rate=0.01, **SETTINGS).fit(
        *recording, [0, 110]
    )


def test_posterior_is_close_to_the_direct_kernel_estimate(recording):
    spikes, times, position = recording
    decoder = tb.SpikeDecoder(2, 0.25, margin=0, **SETTINGS).fit(*recording, [0, 110])
    result, centers = decoder.predict(spikes, [110, 150], posterior=True), decoder.grid_.centers[0]

    def compute_kernels(x):
        return np.exp(-((x[:, None] - centers) ** 2) / 18)

    occupancy, log_likelihood = (
        0.02 * compute_kernels(position[times < 110]).sum(0),
        np.zeros((160, len(centers))),
    )
    for group in (10, 20, 30):
        train, test = (
            np.flatnonzero((spikes.group_ids == group) & mask)
            for mask in (spikes.times < 110, spikes.times >= 110)
        )
        rates = compute_kernels(np.interp(spikes.times[train], times, position)) / occupancy
        weights = np.exp(
            -np.nansum((spikes.marks[test, None] - spikes.marks[train]) ** 2, axis=2) / (2 * 15**2)
        )
        np.add.at(
            log_likelihood, ((spikes.times[test] - 110) // 0.25).astype(int), np.log(weights @ rates + 1e-9)
        )
        log_likelihood -= 0.25 * rates.sum(0)
    expected = softmax(log_likelihood, axis=1)
    assert np.median(np.sqrt(expected * result.posterior).sum(1)) > 0.95  # the Bhattacharyya coefficient
    assert np.median(np.abs(expected @ centers - result.mean[:, 0])) < 1


def test_results_do_not_depend_on_unit_or_order(recording, decoder, rng):
    spikes, *tracking = recording
    scaled = select_rows(spikes, rng.permutation(len(spikes.times)), spikes.marks / 2**20)
    assert_allclose(
        compute_error(decoder.clone().fit(scaled, *tracking, [0, 110]), scaled),
        compute_error(decoder, spikes),
        rtol=0.1,
    )
    scaled = select_rows(spikes, slice(None), spikes.marks / 2**20)
    assert_allclose(decoder.clone().fit(scaled, *tracking, [0, 110]).rates_, decoder.rates_, rtol=1e-6)


def test_saved_stream_equals_batch_decoding(recording, decoder, rng, tmp_path):
    spikes = recording[0]
    decoder.save(tmp_path / "decoder")
    stream, rows = (
        tb.SpikeDecoder.load(tmp_path / "decoder").stream(1000, 110_000),
        rng.permutation(np.flatnonzero(spikes.times >= 110)),
    )
    stream.push_marks(np.round(1000 * spikes.times[rows]), spikes.group_ids[rows], spikes.marks[rows])
    assert_allclose(
        stream.advance(150_000).mean, decoder.predict(spikes, [110, 150], causal=True).mean, atol=1e-9
    )
    count = stream.unknown_spikes
    stream.push_marks([150_001] * 2, [10, 11], [[1e4] * 4, [100] * 4])
    assert stream.unknown_spikes == count + 2
    with pytest.raises(ValueError, match="4 marks"):
        stream.push_marks([1], [10], [[1, 2]])
    with pytest.raises(ValueError, match="push_marks"):
        stream.push([1], [1])


def test_artifacts_across_groups_have_no_effect(recording, decoder):
    spikes, instants = recording[0], np.repeat(np.arange(111, 149, 0.7), 3)
    noisy = tb.MarkedSpikes(
        np.r_[spikes.times, instants],
        np.r_[spikes.group_ids, np.resize([10, 20, 30], len(instants))],
        np.r_[spikes.marks, np.full((len(instants), 4), 900)],
    )
    assert_array_equal(decoder.predict(noisy, [110, 150]).mean, decoder.predict(spikes, [110, 150]).mean)


def test_dead_channel_is_ignored(recording, decoder):
    spikes = select_rows(recording[0], recording[0].times >= 110)
    dead, missing = (
        select_rows(spikes, slice(None), np.where(np.arange(4) == 1, value, spikes.marks))
        for value in (0, np.nan)
    )
    assert (
        compute_error(decoder, dead) == compute_error(decoder, missing) < 1.5 * compute_error(decoder, spikes)
    )


def test_saturated_marks_are_decoded(recording, decoder):
    spikes, *tracking = recording
    clipped = select_rows(spikes, slice(None), np.minimum(spikes.marks, 180))
    assert compute_error(decoder.clone().fit(clipped, *tracking, [0, 110]), clipped) < 1.5 * compute_error(
        decoder, spikes
    )


def test_silent_group_is_left_out(recording, decoder):
    spikes = recording[0]
    truncated = select_rows(spikes, (spikes.group_ids != 20) | (spikes.times < 100))
    with pytest.warns(DataWarning, match="group 20 is silent"):
        actual = decoder.predict(truncated, [110, 149])
    assert_allclose(actual.mean, decoder.predict(spikes, [110, 149], valid={20: [[0, 100]]}).mean)


def test_incompatible_spikes_are_refused(recording, decoder):
    spikes = recording[0]
    for wrong, message in [
        (
            select_rows(spikes, slice(None), spikes.marks * np.where(spikes.group_ids == 20, 2, 1)[:, None]),
            "group 20.*gain",
        ),
        (select_rows(spikes, slice(None), spikes.marks[:, :3]), "4 marks"),
        ({0: spikes.times}, "fitted on MarkedSpikes"),
    ]:
        with pytest.raises(ValueError, match=message):
            decoder.predict(wrong, [110, 150])
    with pytest.raises(ValueError, match="fitted on sorted units"):
        tb.SpikeDecoder.from_rates([[1.0, 2.0]], 0.1).predict(spikes, [0, 1])
    with pytest.raises(ValueError, match="transposed"):
        tb.MarkedSpikes(spikes.times, spikes.group_ids, spikes.marks.T)


def test_momentum_on_a_graph_is_accurate_and_calibrated(recording):
    spikes, times, position = recording
    decoder = tb.SpikeDecoder(
        3, 0.05, dynamics="momentum", track=tb.TrackGraph([[0], [50], [100]], [(0, 1), (2, 1)])
    )
    evaluation = tb.cross_validate(decoder, spikes, times, position, n_folds=2)
    assert evaluation.median_error < 4
    assert evaluation.coverage() > 0.9


def test_replay_functions_accept_marks(recording, decoder):
    assert tb.find_bursts(recording[0], [0, 150]).shape[1] == 2
    runs = np.pi * np.arange(36, 46)[:, None] + [0.8, 2.3]
    assert (
        tb.score_replay(decoder, recording[0], runs, window=0.1, n_shuffles=99).p_value < 0.05
    ).mean() > 0.7


def test_mark_files_are_read(recording, tmp_path):
    import datetime

    import pandas as pd
    import pynwb

    import topobayes.io

    spikes = select_rows(recording[0], slice(300))
    np.savez(
        tmp_path / "a.npz", spike_times=spikes.times, spike_groups=spikes.group_ids, spike_marks=spikes.marks
    )
    pd.DataFrame(
        {"Tetrode": spikes.group_ids, "Time": spikes.times}
        | {f"Amp {k}": x for k, x in enumerate(spikes.marks.T)}
    ).to_csv(tmp_path / "b.csv", index=False)
    file = pynwb.NWBFile("simulated", "marks", datetime.datetime(2020, 1, 1, tzinfo=datetime.timezone.utc))
    group = file.create_electrode_group("probe", "probe", "CA1", file.create_device("device"))
    for _ in range(4):
        file.add_electrode(group=group, location="CA1")
    for group_id, channel_count in ((10, 4), (20, 4), (30, 3)):
        rows, electrodes = (
            spikes.group_ids == group_id,
            file.create_electrode_table_region(list(range(channel_count)), "channels"),
        )
        waveforms = spikes.marks[rows, :channel_count, None] * [0.1, 1, -0.4]
        file.add_acquisition(
            pynwb.ecephys.SpikeEventSeries(
                name=f"group{group_id}", data=waveforms, timestamps=spikes.times[rows], electrodes=electrodes
            )
        )
    with pynwb.NWBHDF5IO(tmp_path / "c.nwb", "w") as output:
        output.write(file)
    for name in ("a.npz", "b.csv", "c.nwb"):
        actual = topobayes.io.read_marks(tmp_path / name)
        assert_allclose(actual.times, spikes.times)
        assert_allclose(np.nansum(actual.marks, axis=0), np.nansum(spikes.marks, axis=0), rtol=1e-6)
        assert len(set(actual.group_ids)) == 3


def test_kilosort_positions_are_marks(tmp_path):
    import topobayes.io

    np.save(tmp_path / "spike_times.npy", np.array([300, 600, 900]))
    np.save(tmp_path / "spike_positions.npy", [[10.0, 50], [20, 450], [260, 50]])
    np.save(tmp_path / "amplitudes.npy", [11.0, 12, 13])
    spikes = topobayes.io.read_marks(tmp_path, tick_rate=30_000)
    assert_array_equal(spikes.group_ids, [0, 2, 1000])
    assert_allclose(np.c_[spikes.times, spikes.marks][1], [0.02, 20, 450, 12])


def test_live_samples_carry_marks(recording, decoder):
    from topobayes.live.driver import StreamDriver
    from topobayes.live.samples import iterate_blocks

    means = []
    driver = StreamDriver(
        decoder.stream(1000, 0), lambda result: means.append(result.mean.copy()), 1000, 0, 1000
    )
    for _, samples in iterate_blocks(recording[0], np.array([[110.0, 120]]), 1000, 50):
        driver.process_samples(samples.tolist())
    assert_allclose(np.vstack(means), decoder.predict(recording[0], [110, 120], causal=True).mean, atol=1e-9)


def test_command_writes_report_and_applies_its_model(recording, tmp_path):
    from topobayes.cli import main

    spikes, times, position = recording
    np.savez(
        tmp_path / "a.npz",
        spike_times=spikes.times,
        spike_groups=spikes.group_ids,
        spike_marks=spikes.marks,
        position_times=times,
        position=position,
    )
    arguments = ["decode", "--clusterless", f"--spikes={tmp_path / 'a.npz'}"]
    assert main([*arguments, "--folds=2", f"--out={tmp_path / 'fit'}"]) == 0
    assert "3 electrode groups" in (tmp_path / "fit/report.html").read_text("utf-8")
    assert (
        main([*arguments, f"--model={tmp_path / 'fit/decoder.topobayes'}", f"--out={tmp_path / 'new'}"]) == 0
    )


def test_coarse_float32_times_are_refused(recording, decoder):
    spikes = recording[0]
    coarse = tb.MarkedSpikes((spikes.times + 1e6).astype(np.float32), spikes.group_ids, spikes.marks)
    for function in (decoder.predict, lambda *arguments: tb.score_replay(decoder, *arguments)):
        with pytest.raises(ValueError, match="float32"):
            function(coarse, [[1e6 + 110, 1e6 + 111]])
