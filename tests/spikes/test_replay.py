import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import false_discovery_control
from threadpoolctl import threadpool_limits

import topobayes as tb
from spikes import reference, replay_reference

WINDOW = 0.02


def make_rate_maps(units=40, bins=45, circular=False, seed=0):
    apart = np.abs(np.arange(bins) - np.random.default_rng(seed).uniform(0, bins, (units, 1)))
    return 0.3 + 30 * np.exp(-0.5 * ((np.minimum(apart, bins - apart) if circular else apart) / 2.5) ** 2)


def make_decoder(rates, circular=False, size=2.0, **options):
    edges = [size * np.arange(n + 1) for n in rates.shape[1:]]
    return tb.SpikeDecoder.from_rates(
        rates, 0.25, tb.Grid(edges, edges[0][-1] if circular else None), **options
    )


def make_spikes(counts):
    """Spikes and events, one a second, from (events, windows, units) counts."""
    starts = np.arange(len(counts))
    times = (starts[:, None] + WINDOW * (np.arange(counts.shape[1]) + 0.5)).ravel()
    trains = [np.repeat(times, counts[..., unit].ravel()) for unit in range(counts.shape[2])]
    return trains, starts[:, None] + [0, WINDOW * counts.shape[1]]


def simulate_sweeps(rng, rates, bins):
    return make_spikes(rng.poisson(rates.reshape(len(rates), -1).T[bins] * WINDOW * 3))


@pytest.mark.parametrize("circular", [False, True])
def test_each_score_equals_its_reference(circular, level, rng):
    rates = make_rate_maps(bins=37, circular=circular)
    counts = rng.poisson(rates.T[(20 + np.arange(9) * [[3], [-2], [0]]) % 37] * 0.04)
    counts[:, [0, 4]] = 0
    actual = tb.score_replay(
        make_decoder(rates, circular, tempering=0.2, prior=rng.random(37)), *make_spikes(counts), band=4
    )
    for i, event in enumerate(counts):
        times = np.flatnonzero(event.any(1))
        posterior = reference.compute_posterior(rates, event[times], WINDOW)
        expected = replay_reference.compute_correlation(posterior, times, circular)
        assert_allclose(
            abs(actual.correlation[i]) if circular else actual.correlation[i], expected, rtol=1e-9
        )
        lines = replay_reference.line_scores(posterior, times, 2, circular)
        ends = tuple((actual.view(i).line[:, 1] - 1) / 2)
        assert_allclose([actual.line_score[i], lines[ends]], max(lines.values()), rtol=1e-8)
        assert_allclose(actual.speed[i], 2 * (ends[1] - ends[0]) / (np.ptp(times) * WINDOW))
        steps = replay_reference.compute_steps(posterior, 2 * np.arange(37), 74 if circular else np.inf)
        assert_allclose([actual.jump[i], actual.path_length[i]], [steps.max(), steps.sum()])
        assert_allclose(actual.view(i).posterior[times], posterior, rtol=1e-10)
    assert actual.direction[1] == "decreasing"
    assert not circular or actual.direction[0] == "increasing"


@pytest.mark.parametrize("circular", [False, True])
@pytest.mark.parametrize("score", ["correlation", "line", "jump", "path_length"])
def test_each_shuffle_follows_its_exact_distribution(score, circular):
    rng = np.random.default_rng(3)
    rates, counts = (
        rng.gamma(1, 20, (4, 4)),
        np.array([[2, 0, 0, 0], [0, 0, 0, 0], [1, 1, 0, 0], [0, 0, 3, 0], [0, 1, 1, 0]]),
    )
    times = np.flatnonzero(counts.any(1))
    posterior = reference.compute_posterior(rates, counts[times], WINDOW)
    orders, shifts = (
        [list(p) for p in itertools.permutations(range(4))],
        list(itertools.product(range(4), repeat=4)),
    )

    def rolled(rows, by):
        return np.array([np.roll(row, shift) for row, shift in zip(rows, by)])

    every_shuffle = {
        "time": [posterior[order] for order in orders],
        "posterior": [rolled(posterior, by) for by in shifts],
        "units": [reference.compute_posterior(rates[order], counts[times], WINDOW) for order in orders],
        "rate_maps": [reference.compute_posterior(rolled(rates, by), counts[times], WINDOW) for by in shifts],
    }
    actual = tb.score_replay(
        make_decoder(rates, circular),
        *make_spikes(counts[None]),
        n_shuffles=100_000,
        score=score,
        band=2,
        min_windows=4,
    )
    observed = replay_reference.compute_score(score, posterior, times, circular, 1)
    for kind, shuffled in every_shuffle.items():
        null = np.array(
            [replay_reference.compute_score(score, each, times, circular, 1) for each in shuffled]
        )
        assert_allclose(actual.p_values[kind], (null >= observed - 1e-9).mean(), atol=0.006)
        assert_allclose(actual.z_scores[kind], (observed - null.mean()) / null.std(), atol=0.02, rtol=0.02)
    assert actual.p_value == max(actual.p_values.values())


def test_line_fit_recovers_sweep_speed():
    counts = np.eye(40, dtype=int)[None, 10:26:2] * 3
    actual = tb.score_replay(make_decoder(1e-9 + 100 * np.eye(40)), *make_spikes(counts), band=6)
    assert_allclose([actual.start_position, actual.end_position, actual.speed], [[21], [49], [200]])


def test_paths_share_normalization_and_shuffles_repeat_path_selection(rng):
    left, right = make_rate_maps(seed=1), make_rate_maps(bins=30, seed=2)
    decoders = {"left": make_decoder(left), "right": make_decoder(right)}
    spikes, events = simulate_sweeps(rng, right, np.tile(np.arange(29, 0, -3), (20, 1)))
    actual = tb.score_replay(decoders, spikes, events, n_shuffles=200)
    assert (set(actual.path), set(actual.direction)) == ({"right"}, {"decreasing"})
    assert (actual.p_value < 0.05).mean() > 0.9
    assert actual.p_value.min() == 1 / 201
    counts = reference.count_spikes(spikes, WINDOW * np.arange(10), WINDOW)
    joint = reference.compute_posterior(np.hstack([left, right]), counts, WINDOW)[:, 45:]
    assert_allclose([actual.path_probability[0], actual.path_probabilities["right"][0]], joint.sum(1).mean())
    left_mass = reference.compute_posterior(np.hstack([left, right]), counts, WINDOW)[:, :45].sum(1)
    assert_allclose(actual.path_log_odds["right"][0], np.log(joint.mean(1) / (left_mass / 45)).sum())
    assert_allclose(actual.correlation[0], replay_reference.compute_correlation(joint, np.arange(10)))

    noise = tb.score_replay(decoders, *make_spikes(rng.poisson(0.08, (400, 10, 40))), n_shuffles=200)
    for p_values in noise.p_values.values():
        assert (p_values <= 0.05).mean() < 0.085
    assert_allclose(noise.q_value, false_discovery_control(noise.p_value))


def test_an_arena_and_paths_through_it(rng):
    places = reference.bin_indices((12, 15))
    rates = (0.3 + 30 * np.exp(-((places - rng.uniform(0, 14, (80, 1, 2))) ** 2).sum(2) / 4)).reshape(
        80, 12, 15
    )
    spikes, events = simulate_sweeps(rng, rates, [np.arange(12) * 15 + 3] * 10)
    actual = tb.score_replay(make_decoder(rates), spikes, events, n_shuffles=200)
    posterior = reference.compute_posterior(
        rates, reference.count_spikes(spikes, WINDOW * np.arange(12), WINDOW), WINDOW
    )
    assert_allclose(actual.path_length[0], replay_reference.compute_steps(posterior, 2.0 * places).sum())
    assert (actual.p_value < 0.05).all()
    assert np.isnan(actual.correlation).all()

    paths = {"up": [[0, 7], [24, 7]], "across": [[3, 0], [3, 30]]}
    along = tb.score_replay(make_decoder(rates), spikes, events, n_shuffles=200, paths=paths)
    assert (set(along.path), set(along.direction)) == ({"up"}, {"increasing"})
    with pytest.raises(ValueError, match="needs a track"):
        tb.score_replay(make_decoder(rates), spikes, events, score="line")


def test_forward_follows_the_running_direction(rng):
    times = np.arange(0, 200, 0.02)
    bins, inbound = np.abs((times * 9 + 45) % 90 - 45).clip(0, 44.9), (times * 9) % 90 > 45
    maps = np.stack([make_rate_maps(seed=1), make_rate_maps(seed=2)])
    running = [np.repeat(times, n) for n in rng.poisson(maps[inbound * 1, :, bins.astype(int)].T * 0.02)]
    decoder = tb.SpikeDecoder(1, 0.25, categorical=1).fit(running, times, np.column_stack([bins, inbound]))
    actual = tb.score_replay(
        decoder, *simulate_sweeps(rng, maps[1], [np.arange(44, 0, -4), np.arange(0, 44, 4)])
    )
    assert (actual.path.tolist(), actual.direction.tolist()) == (["1", "1"], ["forward", "reverse"])


def test_results_depend_on_the_seed_alone(rng):
    decoder, (spikes, events) = make_decoder(make_rate_maps()), make_spikes(rng.poisson(0.1, (30, 10, 40)))
    expected = tb.score_replay(decoder, spikes, events, n_shuffles=100, seed=5)
    with threadpool_limits(1):
        some = tb.score_replay(decoder, spikes, events[::-3], n_shuffles=100, seed=5)
    assert (
        some.to_frame()
        .drop(columns="q_value")
        .equals(expected.to_frame()[::-3].drop(columns="q_value").reset_index(drop=True))
    )
    assert (
        tb.score_replay(decoder, spikes, events, n_shuffles=100, seed=6).p_value != expected.p_value
    ).any()


def test_unscorable_events_report_reason(rng):
    counts = rng.poisson(0.2, (4, 10, 40))
    counts[1, 4:], counts[2, :, 2:], counts[2, :, 0] = 0, 0, 1
    spikes, events = make_spikes(counts)
    events[0, 1] = 0.08
    actual = tb.score_replay(make_decoder(make_rate_maps()), spikes, events, n_shuffles=10)
    assert actual.reason.tolist() == [
        "shorter than 5 windows",
        "fewer than 5 windows with a spike",
        "fewer than 3 active units",
        "",
    ]
    assert np.isnan([actual.p_value, actual.q_value]).tolist() == [[True, True, True, False]] * 2
    assert len(tb.score_replay(make_decoder(make_rate_maps()), spikes, []).to_frame()) == 0


def test_a_unit_outside_its_valid_intervals_is_left_out(rng):
    spikes, events = make_spikes(rng.poisson(0.2, (1, 10, 40)))
    actual = tb.score_replay(make_decoder(make_rate_maps()), spikes, events, valid={0: [0, 0.1]})
    expected = tb.score_replay(make_decoder(make_rate_maps()[1:]), spikes[1:], events)
    assert actual.to_frame().equals(expected.to_frame())
    assert_allclose(actual.view(0).posterior, expected.view(0).posterior)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"events": [0, 1000]}, "over the limit of 5000 windows"),
        ({"shuffles": ["time", "cells"]}, "shuffles is 'cells'"),
        ({"shuffles": []}, "shuffles is"),
        ({"step": 0.01, "shuffles": "time"}, "must include units or rate_maps"),
        ({"step": 0.05}, "step is 0.05"),
        ({"units": [99]}, "units has none"),
        ({"behavior": [1, 2]}, "Behavior"),
        ({"score": "radon"}, "score is 'radon'"),
        ({"n_shuffles": 0}, "n_shuffles is 0"),
        ({"n_shuffles": 10**12}, "at most 10,000,000"),
        ({"decoder": np.ones((3, 3))}, "decoder is not a fitted"),
        ({"paths": {"a": [[500], [900]]}}, r"paths\['a'\] lies mostly"),
    ],
)
def test_invalid_input_names_argument(options, message):
    with pytest.raises(ValueError, match=message):
        tb.score_replay(
            **{"decoder": make_decoder(make_rate_maps()), "spikes": [[0.1]] * 40, "events": [0, 1]} | options
        )
