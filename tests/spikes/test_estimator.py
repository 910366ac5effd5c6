"""scikit-learn's conventions, and pickles."""

import pickle
import pickletools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import topobayes as tb
from topobayes.exceptions import NotFittedError, ParameterError


def test_constructor_stores_arguments_unchanged():
    params = {"bin_size": None, "window": 1, "grid": [np.arange(4)], "smoothing": [2]}
    stored = tb.SpikeDecoder(**params).get_params()
    assert all(stored[name] is value for name, value in params.items())


def test_clone_is_unfitted(random_walk_decoder):
    assert (
        repr(random_walk_decoder.clone()) == "SpikeDecoder(bin_size=5, window=0.05, dynamics='random_walk')"
    )
    with pytest.raises(NotFittedError):
        random_walk_decoder.clone().predict([[]], [0, 1])


def test_sklearn_clone_copies_parameters(random_walk_decoder):
    clone = pytest.importorskip("sklearn.base").clone(random_walk_decoder)
    assert clone.get_params() == random_walk_decoder.get_params()
    assert not hasattr(clone, "rates_")


def test_set_params_takes_effect_at_next_fit(recording):
    decoder = tb.SpikeDecoder(10, 0.25).fit(*recording).set_params(window=0.5)
    decoder = pickle.loads(pickle.dumps(decoder))
    assert len(decoder.predict(recording.spikes, [0, 1])) == 4
    assert len(decoder.fit(*recording).predict(recording.spikes, [0, 1])) == 2
    with pytest.raises(ParameterError, match="window is -1"):
        decoder.set_params(window=-1).fit(*recording)


@pytest.mark.parametrize("is_fitted", [False, True])
def test_pickle_names_only_public_path(is_fitted):
    decoder = tb.SpikeDecoder.from_rates([[1, 2, 3]], 0.1, grid=[0, 1, 5])
    content = pickle.dumps(decoder if is_fitted else decoder.clone())
    strings = [value for _, value, _ in pickletools.genops(content) if isinstance(value, str)]
    assert [value for value in strings if "topobayes" in value] == ["topobayes"]
    restored = pickle.loads(content)
    assert hasattr(restored, "rates_") == is_fitted
    assert_array_equal(restored.grid.centers[0], [0, 1, 5])
