import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import topobayes as tb
from topobayes.exceptions import DataWarning

PLANTED = np.arange(5.0, 100, 5)[:, None] + [0, 0.2]


def simulate_rest(rng, background_rate=0.3, burst_spikes=1, unit_count=60):
    """100 s of Poisson spikes, with `burst_spikes` more of each unit in each PLANTED interval."""
    return [
        np.r_[
            rng.uniform(0, 100, int(100 * background_rate)),
            rng.uniform(*PLANTED.T, (burst_spikes, len(PLANTED))).ravel(),
        ]
        for _ in range(unit_count)
    ]


def count_planted(bursts):
    return (np.searchsorted(bursts.ravel(), PLANTED.mean(1)) % 2).sum()


def test_bursts_are_found_and_ripples_extended(rng):
    planted = np.arange(5.0, 100, 10)[:, None] + [0, 0.2]
    spikes = [np.r_[rng.uniform(0, 100, 30), rng.uniform(*planted.T, (4, 10)).ravel()] for _ in range(40)]
    spikes[0] = np.r_[spikes[0], rng.uniform(50, 50.2, 200)]  # one unit alone is no population burst
    found = tb.find_bursts(spikes, [[0, 60], [60, 100]], min_units=15)
    assert_allclose(found, planted, atol=0.09)
    assert_allclose(tb.extend_to_bursts(spikes, planted + np.array([0.06, -0.06])), found, atol=0.03)
    assert_array_equal(tb.extend_to_bursts([[0.0, 9.0]], [4, 4.1]), [[4, 4.1]])


@pytest.mark.parametrize("offset", [100, 500])
def test_each_epoch_has_its_own_threshold(rng, offset):
    spikes = [np.r_[a, offset + b] for a, b in zip(simulate_rest(rng), simulate_rest(rng, 5, 3))]
    epochs = [[0, 100], [offset, offset + 100]]
    actual = tb.find_bursts(spikes, epochs)
    assert_allclose(actual, np.vstack([tb.find_bursts(spikes, epoch) for epoch in epochs]), atol=0.01)
    assert count_planted(actual) == len(PLANTED)


def test_short_epochs_share_a_baseline(rng):
    assert (
        count_planted(tb.find_bursts(simulate_rest(rng), PLANTED + np.array([-0.7, 0.7]), threshold=2)) == 19
    )


@pytest.mark.parametrize("jitter", [0, 0.001])
def test_synchronous_artifacts_do_not_change_bursts(rng, jitter):
    spikes = simulate_rest(rng)
    instants = (PLANTED[::2, :1] + 2 + np.arange(6) / 6).ravel()
    noisy = [np.r_[x, (instants + rng.uniform(0, jitter, 60))[rng.random(60) < 0.8]] for x in spikes]
    with pytest.warns(DataWarning, match="60 instants"):
        actual = tb.find_bursts(noisy, [0, 100])
    assert_allclose(actual, tb.find_bursts(spikes, [0, 100]), atol=0.01)


def test_rounded_spike_times_are_not_artifacts(rng):
    spikes = [np.round(train, 2) for train in simulate_rest(rng, burst_spikes=8)]
    assert count_planted(tb.find_bursts(spikes, [0, 100])) == len(PLANTED)


def test_phase_locking_of_a_large_population_is_not_an_artifact(rng):
    spikes = [
        np.r_[np.round(train * 150) / 150, rng.uniform(0, 100, 5)]
        for train in simulate_rest(rng, unit_count=1000)
    ]
    assert count_planted(tb.find_bursts(spikes, [0, 100])) == len(PLANTED)


def test_running_is_excluded_and_untracked_time_is_searched(rng):
    spikes = [np.r_[train, rng.uniform(22, 42, 200)] for train in simulate_rest(rng)]
    times = np.arange(0, 70, 0.04)
    behavior = tb.Behavior(times, 40 * times.clip(21.5, 42.5))
    actual = tb.find_bursts(spikes, [0, 100], behavior=behavior)
    assert_allclose(actual, PLANTED[(PLANTED[:, 0] < 22) | (PLANTED[:, 0] > 42)], atol=0.12)
