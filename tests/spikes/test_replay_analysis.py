"""Direction, routes, controls and the other results around the replay test."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import topobayes as tb
from spikes.test_replay import WINDOW, make_decoder, make_rate_maps, make_spikes, simulate_sweeps
from topobayes.spikes.replay.routes import list_routes

TIMES = np.arange(0, 200, 0.02)
MAPS = np.stack([make_rate_maps(seed=1), make_rate_maps(seed=2)])  # outbound and inbound
RISING = np.arange(0, 44, 4)
FIXED = {"smoothing": 1, "shrinkage": 0.1, "tempering": 1, "prior": "flat", "movement_modes": True}
T_MAZE = tb.TrackGraph([(0, 0), (0, 15), (-15, 15), (15, 15)], [(0, 1), (2, 1), (1, 3)])


def simulate_running(rng, rates):
    return [np.repeat(TIMES, counts) for counts in rng.poisson(rates.T * 0.02)]


@pytest.mark.parametrize("geometry", ["line", "path", "graph"])
def test_direction_comes_from_the_maps_of_each_running_direction(rng, geometry):
    linear, is_inbound = np.abs((TIMES * 9 + 45) % 90 - 45).clip(0, 44.9), (TIMES * 9) % 90 > 45
    track = tb.TrackGraph([(0, 0), (0, 20), (-25, 20)], [(0, 1), (1, 2)])
    position = linear if geometry == "line" else track.get_points(linear)
    track = tb.TrackGraph(track.nodes, [(0, 1), (2, 1)]) if geometry == "graph" else None  # opposed edges
    decoder = tb.SpikeDecoder(1.5, 0.25, track=track, **FIXED)
    decoder.fit(simulate_running(rng, MAPS[is_inbound * 1, :, linear.astype(int)]), TIMES, position)
    paths = {"route": [(0, 0), (0, 20), (-25, 20)]} if geometry == "path" else None
    for maps, expected in zip(MAPS, [["forward", "reverse"], ["reverse", "forward"]]):
        actual = tb.score_replay(
            decoder, *simulate_sweeps(rng, maps, [RISING, RISING[::-1]]), 0.02, 20, paths=paths
        )
        assert actual.direction.tolist() == expected
        assert_array_equal(actual.forward_log_odds > 5, np.array(expected) == "forward")


def test_a_one_way_track_has_one_forward_direction(rng):
    linear = 44.9 - (TIMES * 9) % 44.9
    decoder = tb.SpikeDecoder(1, 0.25, **FIXED)
    decoder.fit(simulate_running(rng, MAPS[0, :, linear.astype(int)]), TIMES, linear)
    actual = tb.score_replay(decoder, *simulate_sweeps(rng, MAPS[0], [RISING, RISING[::-1]]), n_shuffles=20)
    assert actual.direction.tolist() == ["reverse", "forward"]
    assert np.isnan(actual.forward_log_odds).all()


@pytest.mark.parametrize("order", [1, -1])
def test_speed_is_recovered_with_a_dwell_at_the_end(rng, order):
    bins = np.tile((4 * np.arange(24)).clip(0, 44)[::order], (20, 1))
    rates = make_rate_maps(120)
    actual = tb.score_replay(make_decoder(rates), *simulate_sweeps(rng, rates, bins), n_shuffles=1)
    assert_allclose(np.median(actual.speed), order * 8 / WINDOW, rtol=0.1)
    assert np.max([actual.start_position, actual.end_position]) == 89


def test_a_silent_unit_does_not_veto_a_path(rng):
    maps = MAPS.copy()
    maps[0, 0] = 0
    counts = rng.poisson(maps[0].T[RISING] * WINDOW * 3)[None]
    counts[..., 0] = 1
    actual = tb.score_replay(dict(zip("ab", map(make_decoder, maps))), *make_spikes(counts), n_shuffles=1)
    assert actual.path[0] == "a"
    assert actual.path_log_odds["a"][0] > 0


@pytest.mark.parametrize(
    ("edges", "expected"),
    [
        ([(0, 1), (1, 2), (1, 3)], ["0 to 2", "0 to 3", "2 to 3"]),
        ([(0, 1), (1, 2), (2, 3), (3, 0)], ["loop 0 1 2 3"]),
        ([(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)], ["loop 0 1 2", "loop 2 3 0"]),
        ([(0, 1), (1, 2), (2, 3), (3, 1)], ["loop 1 2 3", "0 to 3"]),
    ],
)
def test_routes_cover_trees_and_loops(edges, expected):
    assert list(list_routes(tb.TrackGraph([(0, 0), (1, 0), (1, 1), (0, 1)], edges))) == expected


def test_a_graph_gives_routes_and_their_evidence_needs_no_order(rng):
    along = np.abs((TIMES * 10 + 30) % 60 - 30).clip(0, 29.9)
    side = np.where(TIMES % 12 < 6, -1, 1)
    position = np.column_stack([side * (along - 15).clip(0), along.clip(0, 15)])
    bins = T_MAZE.linearize(position)[0].astype(int)
    decoder = tb.SpikeDecoder(1, 0.25, track=T_MAZE, **FIXED)
    decoder.fit(simulate_running(rng, MAPS[0, :, bins]), TIMES, position)
    right = np.r_[1:15:3, 31:45:3]
    actual = tb.score_replay(decoder, *simulate_sweeps(rng, MAPS[0], [right, rng.permutation(right)]))
    assert actual.path.tolist() == ["0 to 3"] * 2
    assert actual.p_value[0] < 0.05 < actual.p_value[1]
    assert (actual.to_frame()["log_odds_0 to 3"] > 3).all()
    assert_allclose(sum(actual.path_probabilities.values()), 1)


def test_a_loop_is_a_circular_track(rng):
    loop = tb.TrackGraph([(0, 0), (15, 0), (7.5, 13)], [(0, 1), (1, 2), (2, 0)])
    linear, rates = TIMES * 9 % 45, make_rate_maps(circular=True)
    decoder = tb.SpikeDecoder(1, 0.25, track=loop, **FIXED)
    decoder.fit(simulate_running(rng, rates.T[linear.astype(int)]), TIMES, loop.get_points(linear))
    actual = tb.score_replay(decoder, *simulate_sweeps(rng, rates, [np.arange(30, 60, 3) % 45]))
    assert (actual.direction[0], actual.p_value[0] < 0.05) == ("forward", True)
    assert_allclose(actual.speed, 150, rtol=0.15)


def test_overlapping_windows_keep_speed_counts_and_false_positive_rate(rng):
    decoder, sweeps = make_decoder(MAPS[0]), simulate_sweeps(rng, MAPS[0], [RISING] * 10)
    expected, actual = (tb.score_replay(decoder, *sweeps, n_shuffles=99, step=s) for s in (None, 0.005))
    assert_allclose(np.median(actual.speed), 400, rtol=0.1)
    assert_array_equal(actual.n_spikes, expected.n_spikes)
    assert len(actual.view(0).times) == 41
    noise = make_spikes(rng.poisson(0.08, (200, 10, 40)))
    assert (tb.score_replay(decoder, *noise, n_shuffles=99, step=0.005).p_value < 0.05).mean() < 0.05


def test_events_in_running_are_not_scored(rng):
    behavior = tb.Behavior(np.arange(0, 2.9, 0.1), 50 * np.arange(0, 2.9, 0.1).clip(0.6, 1.6))
    spikes, events = simulate_sweeps(rng, MAPS[0], [RISING] * 4)
    actual = tb.score_replay(make_decoder(MAPS[0]), spikes, events, behavior=behavior).to_frame()
    assert actual["reason"].tolist() == ["", "the animal was running", "", ""]
    assert actual["p_value"].isna().tolist() == [False, True, False, False]
    assert_allclose(
        actual[["animal_x", "animal_speed"]], [[30, 0], [55.5, 50], [80, 0], [np.nan] * 2], atol=1e-9
    )


def test_one_replay_among_many_events_can_pass_false_discovery_control(rng):
    counts = rng.poisson(0.4, (150, 1, 40)).repeat(22, axis=1)
    counts[7] = rng.poisson(MAPS[0].T[:44:2] * WINDOW * 3)
    arguments = make_decoder(MAPS[0]), *make_spikes(counts)
    assert tb.score_replay(*arguments, n_shuffles=1000, shuffles="time").q_value.min() > 0.05
    actual = tb.score_replay(*arguments, shuffles="time")
    assert np.flatnonzero(actual.q_value < 0.05).tolist() == [7]
    assert (actual.n_shuffles[7], np.median(actual.n_shuffles)) == (3000, 1000)


def test_the_control_equals_the_full_test_of_permuted_spikes(rng):
    decoder, (spikes, events) = make_decoder(MAPS[0]), simulate_sweeps(rng, MAPS[0], [RISING] * 30)
    options = {"n_shuffles": 99, "seed": 4, "shuffles": ["time", "posterior"]}
    control = pickle.loads(pickle.dumps(tb.score_replay(decoder, spikes, events, **options))).score_control(
        19
    )
    permutations = np.random.default_rng(4)
    for actual in control.p_values:
        permuted = [spikes[unit] for unit in permutations.permutation(40)]
        expected = tb.score_replay(decoder, permuted, events, **options).p_value
        assert_array_equal(actual, np.where(expected > 0.05, 1, expected))
    assert control.interval[0] <= control.fractions.mean() <= control.interval[1] < control.observed_fraction
    assert control.fractions.any()
    assert control.p_value == 0.05


def test_units_are_selected(rng):
    spikes, events = simulate_sweeps(rng, MAPS[0], [RISING])
    actual = tb.score_replay(make_decoder(MAPS[0]), spikes, events, units=range(20))
    assert actual.to_frame().equals(
        tb.score_replay(make_decoder(MAPS[0, :20]), spikes[:20], events).to_frame()
    )


def test_mode_fractions_are_means_of_the_switching_posterior(rng):
    decoder, (spikes, events) = make_decoder(MAPS[0]), simulate_sweeps(rng, MAPS[0], [RISING, RISING * 0 + 9])
    actual = tb.score_replay(decoder, spikes, events, n_shuffles=1).compute_mode_fractions()
    decoded = decoder.predict(spikes, events, window=0.002, dynamics="switching")
    expected = [decoded.mode_probability[decoded.epoch == event].mean(0) for event in (0, 1)]
    assert_allclose(np.transpose([actual[name] for name in decoded.mode_names]), expected, atol=1e-9)
