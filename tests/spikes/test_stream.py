import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import topobayes as tb
from spikes import reference

RATES = np.random.default_rng(1).gamma(1, 8, (5, 7, 9))
IDS = [3, 17, 900, -2, 5]
WALK = {"dynamics": "random_walk", "diffusion": 9}


def decoder(window=0.02, **options):
    return tb.SpikeDecoder.from_rates(RATES, window, units=IDS, **options)


@given(
    st.integers(0, 2**32),
    st.sampled_from([1000, 24_414.0625, 30_000]),
    st.sampled_from([{}, {"step": 0.005}, {"step": 0.03}, WALK]),
)
def test_matches_offline_for_any_arrival_order(start, rate, options):
    rng, slack = np.random.default_rng(start), int(0.007 * rate)
    stop = start + int(rate)
    ticks, units = rng.integers(start, stop, 300), rng.choice(IDS, 300)
    expected = decoder(**options).predict(
        (ticks / rate, units), [start / rate, stop / rate], True, posterior=True
    )

    stream, results = decoder(**options).stream(rate, start, lateness=slack / rate), []
    arrival = ticks + rng.integers(-slack, slack, len(ticks))
    times = np.r_[start - slack, np.sort(rng.integers(start, stop, 40)), stop + slack]
    for before, now in pairwise(times):
        block = (arrival >= before) & (arrival < now)
        stream.push(ticks[block], units[block])
        results.append(stream.advance(now, posterior=True))
    for name in ("map", "mean", "spread", "posterior", "times", "n_spikes"):
        assert_allclose(
            np.concatenate([getattr(r, name) for r in results]), getattr(expected, name), rtol=1e-11
        )
    assert (stream.late_spikes, stream.unknown_spikes, stream.overflow_spikes) == (0, 0, 0)


def test_overrides_counts_and_regions(level, rng):
    counts, left = rng.poisson(0.4, (30, 5)), np.arange(63).reshape(7, 9) < 20
    stream = decoder(**WALK).stream(
        1000, 0, window=0.1, tempering=0.5, dynamics=None, region=left, units=IDS[1:]
    )
    actual = stream.push_counts(counts, posterior=True)
    expected = reference.compute_posterior(RATES[1:], counts[:, 1:], 0.1, tempering=0.5)
    assert_allclose(actual.posterior.reshape(expected.shape), expected, rtol=1e-11)
    assert_allclose(actual.region_probability, expected[:, :20].sum(1))
    assert_array_equal(stream.posterior(), actual.posterior[-1])
    assert_array_equal(actual.n_units, np.count_nonzero(counts[:, 1:], axis=1))
    assert_array_equal(actual.end_ticks, np.arange(100, 3001, 100))

    faster = decoder().stream(1000, 0, diffusion=500, region=[left, ~left]).push_counts(counts)
    assert_array_equal(
        faster.mean, decoder(**WALK | {"diffusion": 500}).stream(1000, 0).push_counts(counts).mean
    )
    assert_allclose(faster.region_probability.sum(1), 1)


@pytest.mark.parametrize("now", [0, 60])
@pytest.mark.parametrize(("region", "posterior"), [(None, False), (RATES[0] > 8, True), (RATES > 8, True)])
def test_a_result_can_be_pickled(now, region, posterior):
    stream = decoder().stream(1000, 0, region=region)
    stream.push([5, 45], [3, 17])
    stream.mark_gap(25, 30)
    result = stream.advance(now, posterior)
    copy = pickle.loads(pickle.dumps(result))
    for name in (name for name in dir(result) if not name.startswith("_")):
        assert_array_equal(getattr(copy, name), getattr(result, name), strict=True)


def test_a_late_spike_is_counted_and_not_moved():
    stream = decoder().stream(1000, 100, lateness=0.005)
    assert len(stream.advance(124)) == 0
    stream.push([119, 99], [3, 3])
    assert stream.advance(125).n_spikes.tolist() == [1]
    stream.push([119, 120, 121], [3, 17, 4])
    assert stream.advance(145).n_spikes.tolist() == [1]
    assert (stream.late_spikes, stream.unknown_spikes) == (2, 1)


def test_a_gap_is_missing_data_not_silence():
    stream = decoder(**WALK).stream(1000, 0)
    stream.push([5, 45], [3, 17])
    stream.mark_gap(39, 60)
    actual = stream.advance(80, posterior=True)
    assert actual.observed.tolist() == [True, False, False, True]
    spikes = {unit: [] for unit in IDS} | {3: [0.005], 17: [0.045]}
    valid = dict.fromkeys(IDS, ((0, 0.039), (0.06, 1)))
    expected = decoder(**WALK).predict(spikes, [0, 0.08], causal=True, posterior=True, valid=valid)
    assert_allclose(actual.posterior, expected.posterior, rtol=1e-11)


@pytest.mark.parametrize("start", [0, -(2**63), 1_700_000_000 * 10**9])
def test_corrupt_timestamps_are_dropped(start):
    stream = decoder().stream(1000, start, capacity=2)
    stream.push([2**63 - 1, start + 1, start + 2, start + 3], [3, 3, 3, 3])
    with pytest.raises(ValueError, match=r"now_tick .* horizon"):
        stream.advance(2**63 - 1)
    actual = stream.advance(start + 20)
    assert (actual.n_spikes.tolist(), actual.end_ticks.tolist(), stream.overflow_spikes) == (
        [2],
        [start + 20],
        2,
    )


def test_reset_restores_initial_state(rng):
    stream, counts = decoder(**WALK).stream(1000, 0), rng.poisson(0.4, (9, 5))
    first = stream.push_counts(counts)
    stream.push([500], [3])
    stream.reset(400)
    again = stream.push_counts(counts)
    assert_array_equal(again.mean, first.mean)
    assert_allclose(again.times, first.times + 0.4)


def test_string_ids_and_a_whole_recording_at_once():
    stream = tb.SpikeDecoder.from_rates(RATES[:2], 1.0, units=["a", "b"]).stream(1000, 0)
    stream.push(np.arange(300_000, dtype=np.uint32), ["a", "b", "c"] * 100_000)
    assert stream.advance(300_000).n_spikes.sum() == 200_000
    assert (stream.unknown_spikes, stream.overflow_spikes) == (100_000, 0)


def test_streams_share_decoder_across_threads(rng):
    shared, counts = decoder(**WALK), rng.poisson(0.4, (3000, 5))
    with ThreadPoolExecutor(4) as pool:
        means = list(pool.map(lambda _: shared.stream(1000, 0).push_counts(counts).mean, range(8)))
    assert_array_equal(means, [shared.stream(1000, 0).push_counts(counts).mean] * 8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.stream(1000, 0).push([0.5], [3]), "ticks has fractions"),
        (lambda d: d.stream(1000, 0).push([1, 2], [3]), "ticks has 2 values but unit_ids has 1"),
        (lambda d: d.stream(1000, 0).advance(0.02), "now_tick has fractions"),
        (lambda d: d.stream(1000, 0).push_counts([-1, 0, 0, 0, 0]), "counts has a value"),
        (lambda d: d.stream(1000, 0).mark_gap(5, 4), "before start_tick"),
        (lambda d: d.stream(10, 0), "less than one tick"),
        (lambda d: d.stream(1000, 0, lateness=-1), "lateness is -1"),
        (lambda d: d.stream(1000, 0, region=np.ones((9, 7))), "region has shape"),
        (lambda d: d.stream(1000, 0, dynamics="random_walk"), "need diffusion"),
        (lambda d: d.stream(1000, 0, diffusion=1, step=0.01), "count spikes twice"),
    ],
)
def test_invalid_input_names_argument(call, message):
    with pytest.raises(ValueError, match=message):
        call(decoder())


def test_corrupt_clock_value_is_refused_and_decoding_continues():
    stream = decoder(**WALK).stream(1000, 0)
    stream.advance(1000)
    with pytest.raises(ValueError, match="now_tick"):
        stream.advance(601_000)
    stream.push([1005, 1010], [3, 17])
    result = stream.advance(2000)
    assert (len(result), result.n_spikes[0], result.observed.all()) == (50, 2, True)


def test_long_pause_is_accepted_with_a_marked_gap_or_a_horizon():
    stream = decoder().stream(1000, 0)
    stream.mark_gap(0, 600_000)
    assert not stream.advance(600_000).observed.any()
    assert decoder().stream(1000, 0, horizon=1000).advance(600_000).observed.all()


def test_implausible_silence_is_unobserved_until_the_next_spike():
    stream = decoder().stream(1000, 0)
    results = [stream.advance(now) for now in range(1000, 61_000, 1000)]
    assert results[0].observed.all()
    assert not results[-1].observed.any()
    stream.push([60_005], [3])
    assert stream.advance(61_000).observed.all()
