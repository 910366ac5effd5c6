import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import topobayes as tb

nap = pytest.importorskip("pynapple")


@pytest.fixture(scope="module")
def session():
    recording = tb.simulate_recording(n_units=20, duration=120, ndim=1)
    spikes, times, position = recording
    decoder = tb.SpikeDecoder(4, 0.25, smoothing=4, shrinkage=0.1, tempering=1, prior="flat")
    group = nap.TsGroup({unit: nap.Ts(train) for unit, train in dict(spikes).items()})
    frame = nap.TsdFrame(times, position.reshape(len(times), -1))
    return recording, decoder.fit(group, frame), group, frame


def test_a_time_series_is_accepted_as_position(session):
    recording, decoder, group, frame = session
    assert_allclose(decoder.rates_, decoder.clone().fit(*recording).rates_)
    assert_array_equal(tb.Behavior(frame).find_running(), tb.Behavior(*list(recording)[1:]).find_running())
    assert tb.compute_unit_statistics(decoder, group, frame).equals(
        tb.compute_unit_statistics(decoder, *recording)
    )


def test_information_equals_that_of_pynapple(session):
    _, decoder, group, frame = session
    table = tb.compute_unit_statistics(decoder, group, frame)
    curves = nap.compute_tuning_curves(group, frame, bins=list(decoder.grid_.edges))
    curves = curves.copy(data=np.where(decoder.occupancy_ > 0, decoder.rates_, np.nan))
    curves.attrs["occupancy"] = decoder.occupancy_
    mean_rates = np.nansum(decoder.rates_ * decoder.occupancy_, 1) / decoder.occupancy_.sum()
    assert_allclose(table["information"], nap.compute_mutual_information(curves, mean_rates)["bits/spike"])


def test_results_become_pynapple_objects(session):
    _, decoder, group, _ = session
    epochs = nap.IntervalSet([10, 50], [20, 55])
    decoded = decoder.predict(group, epochs)
    actual = decoded.to_pynapple(epochs)
    assert_array_equal(actual["x_map"].values, decoded.map[:, 0])
    assert_allclose(actual.t, decoded.times)
    assert_array_equal(actual.time_support.values, epochs.values)

    replay = tb.score_replay(decoder, group, [[30, 32], [10, 12]], window=0.2, n_shuffles=20)
    assert_array_equal(replay.to_pynapple().correlation, replay.correlation[::-1])
    with pytest.raises(ValueError, match="overlap"):
        tb.score_replay(decoder, group, [[10, 13], [12, 14]], n_shuffles=1).to_pynapple()
