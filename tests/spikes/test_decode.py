import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import topobayes as tb
from spikes import reference
from topobayes import _core


def place_fields(rng, units, shape):
    bins = reference.bin_indices(shape) / shape
    squared = ((bins - rng.random((units, 1, len(shape)))) ** 2).sum(-1)
    return (0.2 + 20 * np.exp(-squared / 0.01)).reshape(units, *shape)


def assert_matches_textbook(rates, counts, window, prior=None):
    expected = reference.compute_posterior(rates, counts, window, 1.0 if prior is None else prior)
    index = reference.bin_indices(rates.shape[1:])
    for keep in (False, True):
        actual = tb.decode(rates, counts, window, prior, posterior=keep, silent="decode")
        assert_array_equal(actual.map, index[expected.argmax(1)])
        assert_allclose(actual.mean, expected @ index, rtol=0, atol=1e-9)
        assert_allclose(actual.spread**2, expected @ index**2 - (expected @ index) ** 2, rtol=0, atol=1e-7)
    assert_allclose(actual.posterior.reshape(expected.shape), expected, rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize("case", ["plain", "holes", "prior", "fractional", "zeros", "track"])
def test_matches_the_matlab_decoder(case, level):
    with np.load(Path(__file__).parents[1] / "golden/decoder.npz") as golden:
        rates, counts, window, prior, best, mean = (
            golden[f"{case}_{name}"] for name in ("rates", "counts", "window", "prior", "map", "mean")
        )
    actual = tb.decode(rates, counts, window, prior)
    assert_array_equal(actual.map, best)
    assert_allclose(actual.mean, mean, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("units", "shape", "window", "windows"),
    [(1, (1,), 0.1, 1), (21, (257,), 0.02, 700), (600, (41, 37), 1.0, 70), (150, (9, 13, 11), 0.25, 300)],
)
def test_matches_the_textbook_where_tiles_are_pruned(units, shape, window, windows, level, rng):
    rates = place_fields(rng, units, shape)
    flat = rates.reshape(units, -1)
    counts = rng.poisson(flat.T[rng.integers(flat.shape[1], size=windows)] * window)
    flat[rng.integers(units), 40:140] = np.nan
    assert_matches_textbook(rates, counts, window)


@given(
    st.integers(0, 2**32),
    st.lists(st.integers(1, 12), min_size=1, max_size=4),
    st.sampled_from([1e-3, 1.0, 1e3]),
    st.sampled_from(_core.levels()),
)
def test_any_shape_holes_prior_and_scale(seed, shape, scale, level):
    rng, before = np.random.default_rng(seed), _core.level()
    rates = rng.gamma(1, 5 * scale, (rng.integers(1, 30), *shape))
    rates[0].flat[1:][rng.random(rates[0].size - 1) < 0.3] = 0
    rates[0].flat[1:] = np.where(rng.random(rates[0].size - 1) < 0.3, np.nan, rates[0].flat[1:])
    prior = rng.random(shape) * (rng.random(shape) < 0.8)
    prior.flat[0] = 1
    _core.set_level(level)
    try:
        assert_matches_textbook(rates, rng.poisson(0.5, (rng.integers(1, 70), len(rates))) / 2, 0.1, prior)
    finally:
        _core.set_level(before)


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLqQefdg", ">i4"])
def test_any_dtype_and_memory_order(dtype, level, rng):
    rates, counts = rng.gamma(2, 3, (67, 5, 4)), rng.random((101, 67)) < 0.2
    expected = tb.decode(rates, counts.astype(np.int64), 0.1).mean
    typed = counts.astype(dtype)
    for form in (typed, np.asfortranarray(typed), np.repeat(typed, 2, 1)[:, ::2], typed[::-1].copy()[::-1]):
        assert_array_equal(tb.decode(np.asfortranarray(rates), form, 0.1).mean, expected)


def test_counts_are_not_copied():
    counts = np.ones((20_000, 500), np.float32, order="F")
    tracemalloc.start()
    tb.decode(np.ones((500, 3)), counts, 0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < counts.nbytes / 10


def test_zero_counts_inform_posterior_and_nan_bins_are_excluded():
    rates = np.array([[10, 20, np.nan], [10, 5, np.nan]])
    actual = tb.decode(rates, [[0, 0]], 0.1, posterior=True, silent="decode")
    assert_allclose(actual.posterior, [[0.622, 0.378, 0]], atol=5e-4)
    assert actual.posterior[0, 2] == 0
    silent = tb.decode(rates, [[0, 0], [1, 0]], 0.1, posterior=True)
    assert np.isnan([*silent.map[0], *silent.mean[0], *silent.posterior[0]]).all()
    assert silent.map[1] == 1


def test_axes_are_not_swapped_and_come_in_the_grids_units():
    rates = np.full((1, 7, 11), 0.1)
    rates[0, 2, 8] = 30
    assert_array_equal(tb.decode(rates, [5], 0.1).map, [[2, 8]])
    centers, edges = 10.0 * np.arange(7), np.arange(12) ** 2
    assert_array_equal(tb.decode(rates, [5], 0.1, grid=(centers, edges)).map, [[20, 72.5]])


def test_ties_go_to_the_first_bin(level):
    rates = np.ones((300, 2000))
    rates[:, [700, 701, 1900]] = 5
    assert tb.decode(rates, np.ones(300), 0.01).map == 700


def test_a_unit_with_no_map_is_left_out(rng):
    rates, counts = rng.gamma(2, 3, (4, 9)), rng.poisson(1, (30, 4))
    expected = tb.decode(rates[1:], counts[:, 1:], 0.1)
    rates[0] = np.nan
    with pytest.warns(UserWarning, match="left out: 0"):
        assert_allclose(tb.decode(rates, counts, 0.1).mean, expected.mean, rtol=1e-13)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"counts": np.ones((2, 5))}, r"counts has shape \(2, 5\).*transposed"),
        ({"counts": np.ones((0, 2))}, "counts has shape"),
        ({"counts": [[0, 1], [-1, 0]]}, r"counts\[1, 0\] is -1"),
        ({"counts": [[0, np.nan]]}, r"counts\[0, 1\] is nan"),
        ({"counts": [[np.inf, 0]]}, r"counts\[0, 0\] is inf"),
        ({"counts": [["a", "b"]]}, "counts has dtype"),
        ({"rates": np.ones(2)}, "rates has shape"),
        ({"rates": np.ones((2, 0))}, "rates has shape"),
        ({"rates": -np.ones((2, 3))}, "rates has -1"),
        ({"rates": np.full((2, 3), np.inf)}, "rates has inf"),
        ({"rates": np.full((2, 3), np.nan)}, "rates is NaN everywhere"),
        ({"rates": [[1, np.nan], [np.nan, 1]]}, "rates leaves no bin"),
        ({"window": 0}, "window is 0"),
        ({"window": np.nan}, "window is nan"),
        ({"prior": np.ones((4, 3))}, "prior has shape.*transposed"),
        ({"prior": np.zeros((3, 4))}, "prior is 0 or NaN"),
        ({"prior": -np.ones((3, 4))}, "prior has the value -1"),
        ({"grid": (np.arange(9), np.arange(4))}, "grid has axes of lengths"),
        ({"silent": "skip"}, "silent is 'skip'"),
        ({"rates": np.ones((2, 10**6)), "counts": np.ones((10**6, 2)), "posterior": True}, "8e\\+03 GB"),
    ],
)
def test_invalid_input_names_argument(change, message):
    with pytest.raises(ValueError, match=message):
        tb.decode(**{"rates": np.ones((2, 3, 4)), "counts": np.ones((5, 2)), "window": 0.1} | change)
