import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import topobayes as tb


def test_loads_and_unpickles_to_identical_results(random_walk_decoder, recording, tmp_path):
    random_walk_decoder.save(tmp_path / "model.tbd")
    for copy in (
        tb.SpikeDecoder.load(tmp_path / "model.tbd"),
        pickle.loads(pickle.dumps(random_walk_decoder)),
    ):
        assert (repr(copy), copy.settings_, copy.units_) == (
            repr(random_walk_decoder),
            random_walk_decoder.settings_,
            random_walk_decoder.units_,
        )
        for causal in (True, False):
            actual, expected = (
                d.predict(recording.spikes, [240, 245], causal, posterior=True)
                for d in (copy, random_walk_decoder)
            )
            assert_array_equal(actual.posterior, expected.posterior)


def test_loaded_decoder_refits_with_same_parameters(recording, tmp_path):
    spikes = {f"unit {unit}": times for unit, times in recording.spikes.items()}
    options = {
        "grid": [np.arange(0, 101, 10)] * 2,
        "mask": np.tri(10),
        "prior": np.tri(10) + 1,
        "smoothing": (5, 7),
    }
    decoder = tb.SpikeDecoder(None, 0.2, period=(None, 100), step=0.1, **options).fit(spikes, *recording[1:])
    decoder.save(tmp_path / "model.tbd")
    refitted = tb.SpikeDecoder.load(tmp_path / "model.tbd").fit(spikes, *recording[1:])
    assert_array_equal(refitted.predict(spikes, [0, 5]).mean, decoder.predict(spikes, [0, 5]).mean)


def test_format_version_1_opens():
    decoder = tb.SpikeDecoder.load(Path(__file__).parents[1] / "golden/spike_decoder_v1.tbd")
    assert (decoder.units_, decoder.settings_.diffusion, decoder.grid_.period) == ([3, 17], (4.0,), (None,))
    actual = decoder.predict({3: [], 17: []}, [0, 0.1], posterior=True)
    assert_allclose(actual.posterior, [[0.622, 0.378, 0]], atol=5e-4)


def test_unfitted_decoder_raises_on_save(tmp_path):
    with pytest.raises(ValueError, match="call fit first"):
        tb.SpikeDecoder(1, 0.1).save(tmp_path / "model.tbd")


def test_format_version_2_opens():
    decoder = tb.SpikeDecoder.load(Path(__file__).parents[1] / "golden" / "spike_decoder_v2.tbd")
    result = decoder.predict({3: [], 5: [0.03], 17: [0.01, 0.03], 20: []}, [0, 0.04], causal=True)
    np.testing.assert_allclose(
        [result.mean[1, 0], result.mode_probability[1, 1]], [-4.03142853, 0.50692076], atol=1e-6
    )
