import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import topobayes as tb
from spikes import reference

WINDOW, JUMP_RATE = 0.05, 0.4


@pytest.mark.parametrize(
    ("shape", "circular", "diffusion"),
    [
        ((45,), (False,), (30.0,)),
        ((7,), (True,), (200.0,)),
        ((13, 21), (False, False), (8.0, 50.0)),
        ((12, 9), (True, False), (20.0, 0.0)),
        ((4, 5, 6), (False, False, True), (3.0, 20.0, 10.0)),
    ],
)
def test_filter_smoother_and_path_equal_the_dense_textbook(shape, circular, diffusion, level, rng):
    rates, prior = rng.gamma(1, 6, (12, *shape)), rng.random(shape) + 0.1
    walls = rng.random(shape) < 0.15
    walls.flat[64:130] = walls.size > 200  # two whole tiles
    rates[0, walls], prior.flat[3] = np.nan, 0
    spikes = [np.sort(rng.uniform(0, 12, 50)) for _ in rates]
    grid = tb.Grid(
        [np.arange(n + 1) - 0.5 for n in shape], [n if c else None for n, c in zip(shape, circular)]
    )
    decoder = tb.SpikeDecoder.from_rates(
        rates,
        WINDOW,
        grid,
        dynamics="random_walk",
        diffusion=diffusion,
        jump_rate=JUMP_RATE,
        prior=prior,
        tempering=0.7,
    )
    epochs = [[0, 7.5], [8, 8.05], [9, 9.01], [9.5, 12]]
    filtered = decoder.predict(spikes, epochs, causal=True, posterior=True)
    smoothed = decoder.predict(spikes, epochs, posterior=True, path=True)

    prior = prior * ~walls / prior[~walls].sum()
    jump = 1 - np.exp(-JUMP_RATE * WINDOW)
    walking = (1 - jump) * reference.build_transition_matrix(prior, np.multiply(diffusion, WINDOW), circular)
    jumping = jump * prior.ravel()
    assert_array_equal(np.bincount(filtered.epoch), [150, 1, 0, 50])
    for epoch in (0, 1, 3):
        rows = filtered.epoch == epoch
        counts = reference.count_spikes(spikes, filtered.times[rows] - WINDOW / 2, WINDOW)
        likelihood = np.exp(0.7 * reference.log_likelihood(rates, counts, WINDOW))
        expected = reference.filter_and_smoother(likelihood, prior.ravel(), walking + jumping)
        for actual, posterior in zip((filtered, smoothed), expected):
            assert_allclose(
                actual.posterior[rows].reshape(posterior.shape), posterior, rtol=1e-9, atol=1e-200
            )
        path = reference.find_viterbi_path(likelihood, prior.ravel(), np.maximum(walking, jumping))
        assert_array_equal(smoothed.path[rows], reference.bin_indices(shape)[path])


def test_an_epoch_long_enough_for_checkpoints_equals_the_dense_textbook(rng):
    # One column of a wide grid takes a tile for each bin, so it fills memory while the reference stays small.
    track, flat = rng.gamma(1, 6, (12, 64)), np.full(64, 1 / 64)
    rates = np.pad(track[..., None], [(0, 0), (0, 0), (0, 31)], constant_values=np.nan)
    spikes = [np.sort(rng.uniform(0, 110, 500)) for _ in rates]
    decoder = tb.SpikeDecoder.from_rates(
        rates, WINDOW, dynamics="random_walk", diffusion=30, jump_rate=JUMP_RATE
    )
    actual = decoder.predict(spikes, [[0, 100], [105, 110]], posterior=True, path=True)

    jump = 1 - np.exp(-JUMP_RATE * WINDOW)
    walking, jumping = (
        (1 - jump) * reference.build_transition_matrix(flat, [30 * WINDOW], [False]),
        jump * flat,
    )
    for rows in (actual.epoch == 0, actual.epoch == 1):
        counts = reference.count_spikes(spikes, actual.times[rows] - WINDOW / 2, WINDOW)
        likelihood = np.exp(reference.log_likelihood(track, counts, WINDOW))
        _, posterior = reference.filter_and_smoother(likelihood, flat, walking + jumping)
        assert_allclose(actual.posterior[rows, :, 0], posterior, rtol=1e-9)
        assert_array_equal(
            actual.path[rows, 0], reference.find_viterbi_path(likelihood, flat, np.maximum(walking, jumping))
        )


@pytest.mark.parametrize("jump_rate", [0.01, 0])
def test_recovers_from_a_jump(jump_rate):
    rates = 1e-3 + 2000 * np.eye(100)
    spikes = {unit: [] for unit in range(100)} | {10: np.arange(0, 1, 1e-3), 90: np.arange(1, 2, 1e-3)}
    decoder = tb.SpikeDecoder.from_rates(
        rates, WINDOW, dynamics="random_walk", diffusion=1, jump_rate=jump_rate
    )
    expected = np.repeat([10, 90], 20)[:, None]
    assert_array_equal(decoder.predict(spikes, [0, 2], causal=True).map, expected)
    smoothed = decoder.predict(spikes, [0, 2], path=True)
    assert_array_equal([smoothed.map, smoothed.path], [expected, expected])


def test_categories_switch_at_their_rate():
    rates = np.array([[1e-9, 1e-9, 1000.0], [1000, 1000, 1e-9]])
    decoder = tb.SpikeDecoder.from_rates(
        rates, 0.1, categorical=0, dynamics="random_walk", diffusion=2.0, jump_rate=0
    )
    actual = decoder.predict([[0.01, 0.02, 0.03], []], [0, 0.2], causal=True, posterior=True).posterior
    stays = 1 / 3 + 2 / 3 * np.exp(-2.0 * 0.1 * 3 / 2)
    assert_allclose(actual, [[0, 0, 1], [(1 - stays) / 2, (1 - stays) / 2, stays]], atol=1e-9)


def test_regions_are_the_fewest_bins_that_hold_the_level(random_walk_decoder, recording):
    actual = random_walk_decoder.predict(recording.spikes, [240, 250], posterior=True, levels=[0.5, 0.95])
    flat = actual.posterior.reshape(len(actual), -1)
    held = np.cumsum(-np.sort(-flat), axis=1)
    for column, level in enumerate(actual.levels):
        assert_array_equal(actual.region_bins[:, column], (held < level).sum(1) + 1)
        assert_array_equal(actual.region(level).sum((1, 2)), actual.region_bins[:, column])
    assert_allclose(actual.region_size, 25 * actual.region_bins)
    assert_array_equal(
        random_walk_decoder.predict(recording.spikes, [240, 250], levels=0.95).region_bins,
        actual.region_bins[:, 1:],
    )


def test_overlapping_windows_are_refused():
    with pytest.raises(ValueError, match="count spikes twice"):
        tb.SpikeDecoder(2, 0.1, step=0.05, dynamics="random_walk")
