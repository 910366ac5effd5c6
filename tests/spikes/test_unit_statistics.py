import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import rel_entr
from threadpoolctl import threadpool_limits

import topobayes as tb
from topobayes._core import spikes as core

TIMES = np.arange(0, 300, 0.02)
FIXED = {"smoothing": 2, "shrinkage": 0.1, "tempering": 1, "prior": "flat"}


def compute_information(rates, seconds):
    share = seconds / seconds.sum()
    ratio = rates / (rates @ share)[..., None]
    return (share * ratio * np.log2(np.where(ratio > 0, ratio, 1))).sum(-1)


@pytest.fixture(scope="module")
def recording():
    """Laps of uneven speed. The units: place cell, one-way, remapping, silent, and 60 untuned."""
    rng = np.random.default_rng(0)
    phase = np.cumsum(np.repeat(rng.uniform(10, 40, 150), 100)) * 0.02 % 200
    x = 100 - np.abs(phase - 100)
    fields = 20 * np.exp(-0.5 * ((x - np.array([[31], [71]])) / 6) ** 2)
    rates = [fields[0], fields[1] * (phase < 100), np.where(TIMES < 150, *fields), 0 * x, *[0 * x + 2] * 60]
    spikes = [np.repeat(TIMES, rng.poisson(rate * 0.02)) for rate in rates]
    return [train + rng.uniform(0, 0.02, len(train)) for train in spikes], TIMES, x


def test_statistics_equal_their_definitions(recording):
    decoder = tb.SpikeDecoder(2, 0.25, **FIXED).fit(*recording)
    actual = tb.compute_unit_statistics(decoder, *recording).drop(3)
    is_visited = decoder.occupancy_ > 0
    rates, seconds = np.delete(decoder.rates_, 3, 0)[:, is_visited], decoder.occupancy_[is_visited]
    counts = np.array(
        [
            np.histogram(np.interp(recording[0][u], *recording[1:]), decoder.grid_.edges[0])[0]
            for u in actual.index
        ]
    )[:, is_visited]
    assert_allclose(actual["mean_rate"], counts.sum(1) / 300, rtol=0.005)
    assert_allclose(actual["peak_rate"], rates.max(1))
    assert_allclose(actual["field_position"], decoder.grid_.centers[0][is_visited][rates.argmax(1)])
    assert_allclose(actual["field_size"], 2 * (rates >= rates.max(1, keepdims=True) / 2).sum(1))
    assert_allclose(actual["information"], compute_information(rates, seconds))
    assert_allclose(
        actual["unsmoothed_information"], compute_information(counts / seconds, seconds), atol=0.02
    )
    halves = [
        tb.SpikeDecoder(None, 0.25, grid=decoder.grid_, **FIXED).fit(*recording, half).rates_[:, is_visited]
        for half in ([0, 149.99], [149.99, 300])
    ]
    assert_allclose(
        actual["stability"], [np.corrcoef(halves[0][u], halves[1][u])[0, 1] for u in actual.index], atol=1e-6
    )


def test_each_kind_of_unit_is_recognized(recording):
    actual = tb.compute_unit_statistics(tb.SpikeDecoder(2, 0.25, **FIXED).fit(*recording), *recording)
    assert_allclose(actual.loc[0, ["field_position", "field_size"]], [31, 14], atol=2)
    assert actual.loc[0, "directionality"] < 0.15 < 0.85 < actual.loc[1, "directionality"]
    assert actual.loc[2, "stability"] < 0 < 0.9 < actual.loc[0, "stability"]
    assert_allclose(actual["p_value"][:4], [0.001] * 3 + [1], atol=0.001)
    assert actual.loc[3, ["field_position", "information", "stability"]].isna().all()
    assert 0.35 < actual["p_value"][4:].mean() < 0.65


def test_a_unit_is_measured_in_its_valid_intervals(recording):
    decoder = tb.SpikeDecoder(2, 0.25, **FIXED).fit(*recording)
    actual = tb.compute_unit_statistics(decoder, *recording, valid={2: [0, 100], 5: [0, 100], 6: []})
    expected = tb.compute_unit_statistics(decoder, *recording, [0, 100])
    columns = ["mean_rate", "peak_rate", "information", "p_value"]
    assert_allclose(actual.loc[[2, 5], columns], expected.loc[[2, 5], columns])
    assert actual.loc[6, ["mean_rate", "p_value"]].isna().all()


@pytest.mark.parametrize(("shift_count", "row_count"), [(2, 50), (21, 1), (128, 3), (301, 7)])
def test_shift_test_equals_rolled_histograms(shift_count, row_count, level, rng):
    size = shift_count * row_count
    bins = np.cumsum(rng.random(size) < 0.3) % 5 - 1  # −1 is excluded
    trains = [rng.integers(size, size=count) for count in (1, 40, 500, 140_000)]
    seconds = np.bincount(bins + 1)[1:]
    expected = []
    for train in trains:
        per_sample = np.bincount(train, minlength=size)
        counts = np.array(
            [np.bincount(bins + 1, np.roll(per_sample, s))[1:] for s in range(0, size, row_count)]
        )
        information = rel_entr(counts, np.outer(counts.sum(1), seconds / seconds.sum())).sum(1)
        expected.append((information >= information[0] - 1e-9).mean())
    assert_allclose(core.test_spatial_information(bins, trains, shift_count), expected)
    with threadpool_limits(1):
        assert_allclose(core.test_spatial_information(bins, trains, shift_count), expected)


def test_a_one_way_field_is_significant_on_identical_laps(rng):
    knots = np.cumsum(np.column_stack([np.full(80, 2.0), rng.uniform(0.5, 4, 80)]))
    phase = np.interp(TIMES, knots - 2, np.arange(2, 162) // 2 * 100) % 200
    x = 100 - np.abs(phase - 100)
    spikes = [np.repeat(TIMES, rng.poisson(0.4 * (np.abs(phase - center) < 10))) for center in (30, 50, 140)]
    decoder = tb.SpikeDecoder(2, 0.25, min_speed=20, **FIXED).fit(spikes, TIMES, x)
    assert (tb.compute_unit_statistics(decoder, spikes, TIMES, x)["p_value"] < 0.01).all()


def test_an_arena_has_a_field_coordinate_for_each_axis():
    recording = tb.simulate_recording(n_units=5, duration=60)
    actual = tb.compute_unit_statistics(tb.SpikeDecoder(5, 0.25, **FIXED).fit(*recording), *recording)
    assert actual[["field_x", "field_y", "directionality"]].notna().all(axis=None)


def test_invalid_input_names_argument(recording):
    with pytest.raises(ValueError, match="from_rates"):
        tb.compute_unit_statistics(tb.SpikeDecoder.from_rates(np.ones((2, 2)), 1), *recording)
    with pytest.raises(ValueError, match="n_shuffles"):
        tb.compute_unit_statistics(None, *recording, n_shuffles=10**12)
