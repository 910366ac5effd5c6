"""From spike times to counts."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import topobayes as tb
from spikes import reference


def spike_counts(times, epochs, window, **options):
    return tb.SpikeDecoder.from_rates([[1.0, 2.0]], window, **options).predict([times], epochs).n_spikes


@given(
    st.integers(0, 10**9),
    st.integers(1, 40),
    st.integers(1, 40),
    st.sampled_from([1000, 30_000, 24_414.0625]),
)
def test_edge_spikes_match_integer_binning(start, width, step, rate):
    ticks = np.sort(start + np.random.default_rng(start).integers(-50, 2100, 500))
    actual = spike_counts(ticks / rate, [start / rate, (start + 2000) / rate], width / rate, step=step / rate)
    starts = np.arange(start, start + 2000 - width + 1, step)
    assert_array_equal(actual, np.searchsorted(ticks, starts + width) - np.searchsorted(ticks, starts))


def test_consecutive_samples_fall_in_consecutive_windows():
    actual = spike_counts(np.array([61528, 61529]) / 30_000, [0, 3], 1 / 30_000)
    assert_array_equal(np.flatnonzero(actual), [61528, 61529])


def test_an_epoch_an_ulp_short_keeps_its_last_window():
    actual = spike_counts([0.99, 0.9999999999999999], [0, 0.9999999999999999], 0.02)
    assert_array_equal(actual, [0] * 49 + [1])


def test_only_whole_windows_are_decoded():
    actual = tb.SpikeDecoder.from_rates([[1.0, 2.0]], 2.8).predict(
        [np.arange(12.0)], [[1, 2], [4, 6], [7, 10]]
    )
    assert (actual.times.tolist(), actual.epoch.tolist(), actual.n_spikes.tolist()) == ([8.4], [2], [3])
    assert spike_counts([1.0], [0, 1], 2.8).shape == (0,)


@pytest.mark.parametrize("ids", [[3, 17, 900], ["CA1 a", "b", "c"]])
def test_units_are_matched_by_id(ids, rng):
    rates, trains = rng.gamma(2, 3, (3, 9)), [rng.uniform(0, 2, 20) for _ in ids]
    decoder = tb.SpikeDecoder.from_rates(rates, 0.1, units=ids)
    counts = reference.count_spikes(trains, np.arange(20) * 0.1, 0.1)
    flat = np.concatenate(trains), np.repeat(ids, 20)
    for spikes in (dict(zip(ids[::-1], trains[::-1])), flat, tb.FlatSpikes(*flat)):
        actual = decoder.predict(spikes, [0, 2], posterior=True)
        assert_allclose(actual.posterior, reference.compute_posterior(rates, counts, 0.1), rtol=1e-12)

    with pytest.warns(UserWarning, match="left out") as caught:
        actual = decoder.predict({ids[2]: trains[2], ids[0]: trains[0], 5: trains[1]}, [0, 2], posterior=True)
    assert [str(each.message).split(": ")[1] for each in caught] == [repr(ids[1]), "5"]
    assert_allclose(
        actual.posterior, reference.compute_posterior(rates[::2], counts[:, ::2], 0.1), rtol=1e-12
    )


def test_a_unit_is_left_out_of_windows_outside_its_valid_intervals(rng):
    rates, trains = rng.gamma(2, 3, (3, 9)), [rng.uniform(0, 2, 20) for _ in range(3)]
    counts = reference.count_spikes(trains, np.arange(20) * 0.1, 0.1)
    actual = tb.SpikeDecoder.from_rates(rates, 0.1).predict(
        trains, [0, 2], posterior=True, valid={0: [[0.3, 0.7], [1.05, 1.35]], 2: [-1, 5]}
    )
    recorded = np.isin(np.arange(20), [3, 4, 5, 6, 11, 12])[:, None]
    expected = (
        reference.compute_posterior(rates, counts, 0.1),
        reference.compute_posterior(rates[1:], counts[:, 1:], 0.1),
    )
    assert_allclose(actual.posterior, np.where(recorded, *expected), rtol=1e-12)


@pytest.mark.parametrize(
    ("spikes", "epochs", "message"),
    [
        ([[1.0]], [2, 1], "stops before it starts"),
        ([[1.0]], [[0, 1, 2]], "epochs has shape"),
        ([[1.0]], [0, np.inf], "epochs.*is inf"),
        ([[1.0]], [0, 1e12], "epochs hold 1e\\+13 windows"),
        ([[1.0]], [1.7e9, 1.7e9 + 5], "spikes run from 1 to 1 s, but epochs from 1700000000"),
        ([np.arange(2000.0) * 1000], [0, 10], "samples or ms"),
        ([[np.nan]], [0, 1], r"spikes\[0\]\[0\] is nan"),
        (np.array([0.1, 0.2]), [0, 1], "FlatSpikes"),
        ({7: [1.0]}, [0, 1], "spikes has the units 7, but the decoder's are 0"),
        ({}, [0, 1], "no unit"),
    ],
)
def test_invalid_input_names_argument(spikes, epochs, message):
    with pytest.raises(ValueError, match=message):
        tb.SpikeDecoder.from_rates([[1.0, 2.0]], 0.1).predict(spikes, epochs)
