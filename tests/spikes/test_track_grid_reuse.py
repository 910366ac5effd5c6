"""A track decoder's `grid_` as the `grid` of another decoder."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import topobayes as tb

TRACK = tb.TrackGraph([(0, 0), (50, 0), (50, 50)], [(0, 1), (1, 2)])
TIMES = np.arange(0, 20, 0.02)
POSITION = TRACK.get_points(np.interp(TIMES, [0, 10, 20], [0, 100, 0]))
SPIKES = list(np.sort(np.random.default_rng(0).uniform(0, 20, (5, 200))))
SETTINGS = {"smoothing": 5, "shrinkage": 1, "tempering": 1, "prior": "flat"}


@pytest.fixture(scope="module")
def decoder():
    return tb.SpikeDecoder(5, 0.25, track=TRACK, **SETTINGS).fit(SPIKES, TIMES, POSITION)


def test_decoder_from_track_rates_can_be_saved_and_pickled(decoder, tmp_path):
    tb.SpikeDecoder.from_rates(decoder.rates_, 0.25, decoder.grid_).save(tmp_path / "decoder")
    loaded = pickle.loads(pickle.dumps(tb.SpikeDecoder.load(tmp_path / "decoder")))
    assert_array_equal(loaded.predict(SPIKES, [0, 5]).map, decoder.predict(SPIKES, [0, 5]).map)


@pytest.mark.parametrize("track", [None, copy.deepcopy(TRACK)])
def test_fit_on_a_track_grid_uses_its_track(decoder, track):
    refitted = tb.SpikeDecoder(None, 0.25, grid=decoder.grid_, track=track, **SETTINGS)
    assert_array_equal(refitted.fit(SPIKES, TIMES, POSITION).rates_, decoder.rates_)


def test_grid_of_another_track_is_rejected(decoder):
    with pytest.raises(ValueError, match="grid cannot be used with track"):
        tb.SpikeDecoder(5, 0.25, grid=decoder.grid_, track=tb.TrackGraph([(0, 0), (9, 0)], [(0, 1)]))
