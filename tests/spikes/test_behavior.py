from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import topobayes as tb

TIMES = np.arange(0, 20, 0.02)
LAP = np.interp(TIMES, [0, 5, 10, 15], [0, 100, 100, 0])  # out, pause, back, pause
L_TRACK = tb.TrackGraph([(0, 0), (50, 0), (50, 50)], [(0, 1), (1, 2)])


@pytest.mark.parametrize("scale", [1, 0.01])
def test_epochs_do_not_depend_on_the_unit(scale):
    behavior = tb.Behavior(TIMES, scale * LAP)
    assert_allclose(behavior.speed_threshold, 3 * scale, rtol=0.05)
    assert_allclose(behavior.compute_speed([2, 7, 12, 99]), np.array([20, 0, 20, np.nan]) * scale)
    assert_allclose(behavior.find_immobility(), [[5, 10], [15, 20]], atol=0.25)
    assert_allclose(behavior.find_running(), [[0, 5], [10, 15]], atol=0.25)
    assert_allclose(behavior.find_running("decreasing"), [[10, 15]], atol=0.25)
    assert not len(behavior.find_immobility(min_duration=6))


def test_jitter_alone_is_immobility(rng):
    assert not len(tb.Behavior(TIMES, rng.normal(0, 0.3, (len(TIMES), 2))).find_running(min_duration=0.1))


def test_direction_follows_a_track_and_needs_one_axis():
    position = L_TRACK.get_points(LAP)
    assert_allclose(
        tb.Behavior(TIMES, position, track=L_TRACK).find_running("increasing"), [[0, 5]], atol=0.25
    )
    with pytest.raises(ValueError, match="needs one axis"):
        tb.Behavior(TIMES, position).find_running("increasing")


@pytest.mark.parametrize("geometry", [{}, {"period": 40}, {"track": L_TRACK}])
def test_distance_ahead_is_signed_by_the_heading(geometry, rng):
    def to_points(linear):
        return (
            L_TRACK.get_points(linear)
            if "track" in geometry
            else linear[:, None] % geometry.get("period", 999)
        )

    spikes = [rng.uniform(0, 20, 200) for _ in range(5)]
    decoder = tb.SpikeDecoder(5, 0.25, smoothing=5, shrinkage=1, tempering=1, prior="flat", **geometry)
    decoded = decoder.fit(spikes, TIMES, to_points(LAP)).predict(spikes, [0, 1])
    times = np.array([2.2, 7, 12.3, 14])
    decoded = replace(decoded, times=times, map=to_points(np.interp(times, TIMES, LAP) + 12))
    actual = tb.Behavior(TIMES, to_points(LAP), **geometry).compute_distance_ahead(decoded)
    assert_allclose(actual, [12, np.nan, -12, -12], atol=1e-6)
