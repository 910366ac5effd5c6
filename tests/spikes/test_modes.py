"""Momentum and switching dynamics."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import topobayes as tb
from spikes import mode_reference, reference
from topobayes.spikes.encoding import movement_modes
from topobayes.spikes.model_selection import search

WINDOW = 0.05
FIXED = {"smoothing": 4, "shrinkage": 1, "tempering": 0.6, "diffusion": 60, "jump_rate": 0.2, "prior": "flat"}
# A loop with a spur. Edges 1 and 3 run against their neighbours, and the edges' bins differ in width.
LOOP = tb.TrackGraph([(0, 0), (40, 0), (40, 33), (0, 33), (70, 0)], [(0, 1), (2, 1), (2, 3), (0, 3), (1, 4)])


def simulate_shuttling(rng, duration=200, unit_count=30):
    """Runs at 40 cm/s on a 100 cm track, with pauses at the ends. Each unit fires in one direction."""
    times = np.arange(0, duration, 0.02)
    phase = times % 8
    position = np.interp(phase, [0, 1.5, 4, 5.5, 8], [0, 0, 100, 100, 0])
    direction = np.select([(phase > 1.5) & (phase < 4), phase > 5.5], [1, -1], 0)
    spikes = {}
    for unit, center in enumerate(np.linspace(0, 100, unit_count)):
        gain = np.where(direction == 0, 0.3, direction == (-1) ** unit)
        rate = 0.2 + 25 * gain * np.exp(-((position - center) ** 2) / 128)
        spikes[unit] = np.repeat(times, rng.poisson(rate * 0.02)) + 0.005
    return (spikes, times, position), direction


def simulate_recording(kind):
    spikes, times, position = tb.simulate_recording(n_units=12, duration=60)
    if kind == "graph":
        laps = np.array([(0, 0), (40, 0), (70, 0), (40, 0), (40, 33), (0, 33), (0, 0)])
        phase = 3 + 3 * np.sin(times / 2)
        position = np.column_stack([np.interp(phase, range(7), x) for x in laps.T])
    options = {"track": {}, "circle": {"period": 100}, "arena": {"margin": 0}, "graph": {"track": LOOP}}[kind]
    position = position[:, 0] if kind in ("track", "circle") else position
    return (spikes, times, position), options | {"bin_size": 14 if kind == "arena" else 4}


def list_paths(grid, prior):
    if grid.track:
        return [list(mode_reference.list_track_paths(grid.track.edges, grid.bin_counts, 8))]
    support = prior.reshape(grid.shape) > 0
    return [list(mode_reference.list_grid_paths(support, a, bool(grid.period[a]))) for a in range(grid.ndim)]


def get_widths(grid):
    return np.diff(grid.edges[0])[None] if grid.track else grid.spacing[:, None] * np.ones(grid.size)


def assert_equals_dense(decoder, spikes, log_likelihood, prior, switch, walk, jumps, tolerance, **overrides):
    """`jumps` is each state's probability of a jump."""
    grid, epoch = decoder.grid_, [10, 10 + len(log_likelihood) * overrides.get("window", WINDOW) + 1e-6]
    likelihood = np.exp(log_likelihood - log_likelihood.max(1, keepdims=True))
    moves = (1 - jumps[:, None]) * walk, jumps[:, None] * mode_reference.build_jumps(prior)
    beliefs = reference.filter_and_smoother(likelihood, prior.ravel(), switch @ sum(moves))
    for causal, belief in zip((True, False), beliefs):
        result = decoder.predict(spikes, epoch, causal, posterior=True, path=not causal, **overrides)
        belief = belief.reshape(len(belief), *prior.shape)
        assert_allclose(result.posterior.reshape(len(belief), -1), belief.sum(1), atol=tolerance)
        assert_allclose(result.mode_probability, belief.sum(2), atol=tolerance)

    # Ties are possible, so the path is compared by the probability of its best sequence of modes.
    transition = (switch[:, :, None] * np.maximum(*moves)).max(1)

    def compute_best_score(allowed):
        best, score = prior.ravel(), 0
        for row in likelihood * allowed:
            best = best * row
            score += np.log(best.max())
            best = (best[:, None] / best.max() * transition).max(0)
        return score

    on_path = np.tile(np.eye(grid.size)[grid.locate(result.path)], len(prior))
    assert_allclose(compute_best_score(on_path), compute_best_score(1), rtol=1e-5)


@pytest.mark.parametrize("kind", ["track", "circle", "arena", "graph"])
def test_momentum_equals_dense_reference(kind, level):
    recording, options = simulate_recording(kind)
    decoder = tb.SpikeDecoder(window=WINDOW, dynamics="momentum", **options, **FIXED).fit(*recording)
    modes, grid, widths = decoder.state_.modes, decoder.grid_, get_widths(decoder.grid_)
    prior = decoder.prior_.ravel() * modes.probabilities

    def get_weight(mode, axis, source, steps):
        variance = 60 * WINDOW * modes.diffusion_scales[mode] / widths[axis, source] ** 2
        drift = modes.velocities[mode, axis, source] * WINDOW / widths[axis, source]
        return mode_reference.compute_step_weight(steps, variance, drift, has_drift=mode > 0)

    counts = reference.count_spikes(recording[0].values(), 10 + WINDOW * np.arange(40), WINDOW)
    log_likelihood = 0.6 * np.hstack(
        [reference.log_likelihood(rates, counts, WINDOW) for rates in decoder.mode_rates_.values()]
    )
    walk = mode_reference.build_walk(prior, list_paths(grid, decoder.prior_), get_weight, modes.reverse_modes)
    switch, jumps = (
        mode_reference.build_switch(prior, modes.switch_rates, WINDOW),
        np.full(prior.size, 1 - np.exp(-0.2 * WINDOW)),
    )
    assert_equals_dense(decoder, recording[0], log_likelihood, prior, switch, walk, jumps, 1e-5)


@pytest.mark.parametrize("kind", ["track", "arena", "graph"])
def test_switching_equals_dense_reference(kind, level):
    recording, options = simulate_recording(kind)
    decoder = tb.SpikeDecoder(
        window=0.25, smoothing=4, shrinkage=1, tempering=0.3, prior="occupancy", **options
    ).fit(*recording)
    window, speeds, dwell_times = 0.02, [20, 150, 0, 0], np.array([0.2, 0.1, 0.05, 0.1])
    grid, widths, is_open = decoder.grid_, get_widths(decoder.grid_), decoder.prior_.ravel() > 0
    prior = np.tile(is_open / is_open.sum() / 4, (4, 1))

    def get_weight(mode, axis, source, steps):
        return mode_reference.compute_step_weight(steps, (speeds[mode] * window / widths[axis, source]) ** 2)

    counts = reference.count_spikes(recording[0].values(), 10 + window * np.arange(60), window)
    maps, means = np.nan_to_num(decoder.rates_.reshape(12, -1), nan=1), decoder.state_.mean_rates
    spatial, nonspatial = counts @ np.log(maps / maps.sum(0) + 1e-300), counts @ np.log(means / means.sum())
    log_likelihood = np.hstack([spatial] * 3 + [np.tile(nonspatial[:, None], grid.size)])
    walk = mode_reference.build_walk(prior, list_paths(grid, decoder.prior_), get_weight, range(4))
    switch = mode_reference.build_switch(prior, np.ones((4, 4)) / (3 * dwell_times[:, None]), window)
    assert_equals_dense(
        decoder,
        recording[0],
        log_likelihood,
        prior,
        switch,
        walk,
        np.repeat([0.0, 0, 1, 1], grid.size),
        1e-8,
        window=window,
        dynamics="switching",
        mode_speeds={"stationary": 20, "continuous": 150},
        dwell_times={"stationary": 0.2, "fragmented": 0.05},
    )


def test_independent_windows_marginalize_modes_and_add_position_noise():
    recording, options = simulate_recording("track")
    settings = {"smoothing": 4, "shrinkage": 1, "tempering": 0.6, "position_noise": 6, "movement_modes": True}
    decoder = tb.SpikeDecoder(window=0.25, **options, **settings).fit(*recording)
    counts = reference.count_spikes(recording[0].values(), 0.25 * np.arange(40), 0.25)
    prior = decoder.prior_ * decoder.state_.modes.probabilities
    joint = reference.compute_posterior(
        np.stack(list(decoder.mode_rates_.values()), 1), counts, 0.25, prior, 0.6
    ).reshape(40, 3, -1)
    noise = reference.build_transition_matrix(1.0 * (decoder.prior_ > 0), [(6 / 4) ** 2], [False])
    expected = 0.7 * joint.sum(1) + 0.3 * joint.sum(1) @ noise
    result = decoder.predict(recording[0], [0, 10], posterior=True)
    assert_allclose(result.posterior, expected, atol=1e-12)
    assert_allclose(result.mode_probability, joint.sum(2), atol=1e-12)
    assert_allclose(decoder.predict(recording[0], [0, 10]).mean[:, 0], expected @ decoder.grid_.centers[0])


@pytest.fixture(scope="module")
def shuttling():
    recording, direction = simulate_shuttling(np.random.default_rng(0))
    return recording, direction, tb.SpikeDecoder(3, WINDOW, dynamics="momentum").fit(*recording, [0, 150])


def test_momentum_decodes_direction_and_beats_random_walk(shuttling):
    recording, direction, decoder = shuttling
    evaluation = tb.evaluate(decoder, *recording, [150, 199], causal=True)
    decoded = evaluation.decoded
    assert decoded.mode_names == ("immobile", "forward", "backward")
    expected = direction[np.searchsorted(recording[1], decoded.times)] % 3
    assert (decoded.mode_probability.argmax(1) == expected).mean() > 0.8
    walk = tb.SpikeDecoder(3, WINDOW, dynamics="random_walk").fit(*recording, [0, 150])
    walk_error = tb.evaluate(walk, *recording, [150, 199], causal=True).error[expected > 0]
    assert np.median(evaluation.error[expected > 0]) < 0.8 * np.median(walk_error)
    assert evaluation.coverage() > 0.9


def test_modes_recover_velocity_and_directional_rates(shuttling):
    decoder = shuttling[2]
    middle = decoder.grid_.locate([[50]])[0]
    assert_allclose(decoder.state_.modes.velocities[:, 0, middle], [0, 40, -40], rtol=0.05)
    forward, backward = (np.nanmax(decoder.mode_rates_[name][14]) for name in ("forward", "backward"))
    assert forward > 18
    assert backward < 3


def test_recent_data_has_more_weight(monkeypatch):
    (spikes, times, position), _ = simulate_shuttling(np.random.default_rng(0))
    spikes[14] = np.r_[spikes[12][spikes[12] < 100], spikes[18][spikes[18] > 100]]  # a field that moves

    def compute_late_to_early_ratio():
        decoder = tb.SpikeDecoder(3, WINDOW, dynamics="momentum", **FIXED).fit(spikes, times, position)
        early, late = decoder.mode_rates_["forward"][14, decoder.grid_.locate([[41], [62]])]
        return late / early

    assert compute_late_to_early_ratio() > 2
    monkeypatch.setattr(movement_modes, "LOG_RECENCY_RATIO", 0)
    assert compute_late_to_early_ratio() < 1.3


def test_results_do_not_depend_on_position_unit(shuttling):
    (spikes, times, position), _, decoder = shuttling
    scaled = tb.SpikeDecoder(3 / 128, WINDOW, dynamics="momentum").fit(
        spikes, times, position / 128, [0, 150]
    )
    for overrides in ({}, {"window": 0.01, "dynamics": "switching"}):
        expected = decoder.predict(spikes, [150, 160], **overrides).mean
        assert_allclose(128 * scaled.predict(spikes, [150, 160], **overrides).mean, expected, atol=1e-6)


def test_switching_labels_simulated_events(shuttling, rng):
    decoder = shuttling[2]
    rates = decoder.rates_[:, np.isfinite(decoder.rates_[0])]
    events = np.arange(20)[:, None] + [0, 0.2]
    times = (events[:, :1] + 0.001 + 0.002 * np.arange(100)).ravel()
    for mode, fractions in enumerate([np.full(100, 0.4), np.linspace(0.1, 0.9, 100), rng.random(100)]):
        bins = np.tile((fractions * rates.shape[1]).astype(int), 20)
        spikes = [np.repeat(times, rng.poisson(0.01 * rate[bins])) for rate in rates]
        result = decoder.predict(spikes, events, window=0.002, dynamics="switching")
        labels = result.mode_probability.reshape(20, 100, 4).mean(1).argmax(1)
        assert (np.minimum(labels, 2) == mode).mean() >= 0.85


@pytest.mark.parametrize(
    "overrides", [{}, {"window": 0.01, "dynamics": "switching", "dwell_times": 0.3}, {"dynamics": None}]
)
def test_saved_decoder_and_its_stream_equal_batch_decoding(shuttling, overrides, tmp_path):
    (spikes, *_), _, decoder = shuttling
    decoder.save(tmp_path / "decoder")
    expected = decoder.predict(spikes, [150, 160], causal=True, **overrides)
    for copy in (tb.SpikeDecoder.load(tmp_path / "decoder"), pickle.loads(pickle.dumps(decoder))):
        assert copy.smoother_settings_ == decoder.smoother_settings_
        stream = copy.stream(1000, 150_000, **overrides)
        for unit, train in spikes.items():
            stream.push(np.round(train * 1000).astype(int), np.full(len(train), unit))
        result = stream.advance(160_000)
        assert stream.mode_names == expected.mode_names
        assert_allclose(result.mean, expected.mean, atol=1e-9)
        assert_allclose(result.mode_probability, expected.mode_probability, atol=1e-9)


def test_checkpointed_smoother_equals_unsplit_one(shuttling):
    (spikes, *_), _, decoder = shuttling
    options = {"window": 0.004, "dynamics": "switching"}
    long, short = (
        decoder.predict(spikes, [0, stop], **options) for stop in (100, 10)
    )  # 25,000 and 2,500 windows
    assert_allclose(long.mean[:1500], short.mean[:1500], atol=1e-6)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"dynamics": "brownian"}, "dynamics is 'brownian'"),
        ({"dynamics": "momentum"}, "fitted with it"),
        ({"dynamics": "random_walk"}, "need diffusion"),
        ({"jump_rate": 1}, "no effect"),
        ({"dynamics": "switching", "step": 0.01}, "shorter than window"),
        ({"mode_speeds": {"continuous": 5}}, "needs dynamics='switching'"),
        ({"dynamics": "switching", "mode_speeds": {"fragmented": 5}}, "key 'fragmented'"),
        ({"dynamics": "switching", "dwell_times": 0}, "dwell_times is 0"),
        ({"dynamics": "switching", "diffusion": 3}, "no effect"),
    ],
)
def test_invalid_overrides_are_refused(overrides, message):
    decoder = tb.SpikeDecoder.from_rates([[1.0, 5.0], [5.0, 1.0]], 0.1)
    with pytest.raises(ValueError, match=message):
        decoder.predict([[0.1], [0.2]], [0, 1], **overrides)


def test_given_settings_keep_the_textbook_decoder(shuttling):
    recording = shuttling[0]
    decoder = tb.SpikeDecoder(3, 0.25, smoothing=3, shrinkage=0, tempering=1, prior="flat").fit(*recording)
    counts = reference.count_spikes(recording[0].values(), 0.25 * np.arange(40), 0.25)
    expected = tb.decode(decoder.rates_, counts, 0.25, grid=decoder.grid_, silent="decode")
    assert_array_equal(decoder.predict(recording[0], [0, 10]).map, expected.map)


@pytest.mark.parametrize(("gain", "expected"), [(0.01, False), (0.3, True)])
def test_only_significant_gains_change_settings(gain, expected, rng):
    errors = rng.normal(size=2000)
    assert search.is_more_accurate(errors - gain + rng.normal(size=2000), errors) == expected


@pytest.mark.parametrize("noise", [0.4, 1.2, 3.0])
def test_calibration_finds_the_noise_of_nominal_coverage(noise):
    settings = replace(tb.DecoderSettings((1.0,), 1.0, 1.0, 1.0, None, 0.0), position_noise=(1.0,))
    calibrated = search.calibrate_coverage(
        lambda trial: 0.95 + 0.01 * (trial.position_noise[0] - noise), settings
    )
    assert_allclose(calibrated.position_noise, noise)
