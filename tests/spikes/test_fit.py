"""From a recording to rate maps."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import topobayes as tb
from spikes import reference

UNREGULARIZED_SETTINGS = {"smoothing": 0, "shrinkage": 0, "tempering": 1, "prior": "flat"}
FIXED_SETTINGS = {"smoothing": 4, "shrinkage": 0.1, "tempering": 1, "prior": "flat"}


def simulate_laps(corners, seconds=200.0, speed=20.0, rate=50):
    """Times and positions of running to and fro along a path."""
    corners = np.array(corners, float)
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(corners, axis=0), axis=1))]
    times = np.arange(0, seconds, 1 / rate)
    distance = along[-1] - np.abs(times * speed % (2 * along[-1]) - along[-1])
    return times, np.column_stack([np.interp(distance, along, x) for x in corners.T])


def simulate_spikes(rng, times, rate):
    return np.repeat(times, rng.poisson(rate * (times[1] - times[0])))


def test_textbook_maps_are_spikes_over_seconds(recording):
    decoder = tb.SpikeDecoder(10, 0.25, **UNREGULARIZED_SETTINGS).fit(*recording)
    edges, times = decoder.grid_.edges, np.arange(0, recording.position_times[-1], 1e-3)

    def histogram(at):
        return np.histogramdd(
            [np.interp(at, recording.position_times, x) for x in recording.position.T], edges
        )[0]

    assert_allclose(decoder.occupancy_, histogram(times) * 1e-3, atol=0.06)
    spikes = np.nan_to_num(decoder.rates_[3]) * decoder.occupancy_
    assert np.abs(spikes - histogram(recording.spikes[3])).sum() < 0.04 * spikes.sum()
    assert_array_equal(np.isnan(decoder.rates_[3]), decoder.occupancy_ == 0)


def test_smoothing_equals_the_dense_kernel(recording, level):
    raw = tb.SpikeDecoder(10, 0.25, margin=0, **UNREGULARIZED_SETTINGS).fit(*recording, epochs=[0, 60])
    options = UNREGULARIZED_SETTINGS | {"smoothing": (8, 15), "shrinkage": 0.3}
    actual = tb.SpikeDecoder(10, 0.25, margin=0, **options).fit(*recording, epochs=[0, 60]).rates_[0]
    support, seconds = ~np.isnan(actual), raw.occupancy_.ravel()
    kernel = reference.axis_kernel(support, 0, 0.8**2) @ reference.axis_kernel(support, 1, 1.5**2)
    spikes = np.nan_to_num(raw.rates_[0]).ravel() * seconds
    mean = spikes.sum() / seconds.sum()
    added = 0.3 + 4 / spikes.sum() / mean
    expected = (spikes @ kernel + added * mean) / (seconds @ kernel + added)
    assert_allclose(actual[support], expected[support.ravel()], rtol=1e-10)


def test_a_constant_rate_stays_constant_at_edges_and_holes():
    ring = np.array([[0, 0], [0, 2], [2, 2], [2, 0], [0, 0]]) + 0.5
    times, position = simulate_laps(ring, speed=0.25, rate=5, seconds=320.1)
    decoder = tb.SpikeDecoder(1, 0.25, margin=0, **FIXED_SETTINGS).fit(
        [np.arange(0.05, 320, 0.2)], times, position
    )
    assert_allclose(decoder.rates_[0], [[5, 5, 5], [5, np.nan, 5], [5, 5, 5]], rtol=1e-9)


@pytest.mark.parametrize("gap", [6, 30])
def test_smoothing_and_diffusion_do_not_cross_walls(gap, rng):
    times, position = simulate_laps([[1, 101], [1, 1], [1 + gap, 1], [1 + gap, 101]])
    left_tip = (position[:, 0] < 2) & (position[:, 1] > 80)
    options = {
        **UNREGULARIZED_SETTINGS,
        "smoothing": 10,
        "dynamics": "random_walk",
        "diffusion": 400,
        "jump_rate": 0,
    }
    spikes = [simulate_spikes(rng, times, 50.0 * left_tip), simulate_spikes(rng, times, 5.0 + 0 * times)]
    decoder = tb.SpikeDecoder(2, 0.05, **options).fit(spikes, times, position)
    assert np.isfinite(decoder.rates_.reshape(2, -1)[:, decoder.grid_.locate(position)]).all()
    x, y = np.meshgrid(*decoder.grid_.centers, indexing="ij")
    right_tip = (x >= gap) & (y > 60)
    assert np.nanmax(decoder.rates_[0][right_tip]) == 0
    actual = decoder.predict([np.linspace(0, 0.04, 9), []], [0, 0.15], causal=True, posterior=True)
    assert actual.posterior[-1][right_tip].sum() < 1e-30


def test_mask_defines_support(recording):
    edges = [np.arange(0, 101, 10)] * 2
    mask = np.tri(10, dtype=bool)
    decoder = tb.SpikeDecoder(None, 0.25, grid=edges, mask=mask, **FIXED_SETTINGS).fit(*recording)
    assert_array_equal(np.isfinite(decoder.rates_[0]), mask)
    assert_allclose(decoder.excluded_["outside the grid or mask"] + decoder.occupancy_.sum(), 300, atol=0.03)


@pytest.mark.parametrize("method", ["nan", "hole", "epochs", "valid"])
def test_untracked_time_and_its_spikes_are_left_out(method):
    times, position = simulate_laps([[0], [100]], seconds=60)
    lost = (times > 20) & (times < 30)
    spikes = [np.sort(np.r_[np.arange(0.001, 60, 0.01), np.linspace(20.1, 29.9, 5000)])]
    outside = [[0, 20], [30, 60]]
    arguments = {
        "nan": {"position_times": times, "position": np.where(lost[:, None], np.nan, position)},
        "hole": {"position_times": times[~lost], "position": position[~lost]},
        "epochs": {"position_times": times, "position": position, "epochs": outside},
        "valid": {"position_times": times, "position": position, "valid": {0: outside}},
    }[method]
    decoder = tb.SpikeDecoder(5, 0.25, **FIXED_SETTINGS).fit(spikes, **arguments)
    assert_allclose(decoder.rates_, 100, rtol=0.01)
    assert_allclose(decoder.occupancy_.sum(), 49.98)


def test_each_unit_is_normalised_by_its_own_valid_time():
    times, position = simulate_laps([[0], [100]], seconds=60)
    spikes = [np.arange(0.001, 60, 0.01), np.arange(0.001, 30, 0.02), [1.0]]
    with pytest.warns(UserWarning, match="never valid.*: 2"):
        decoder = tb.SpikeDecoder(5, 0.25, **FIXED_SETTINGS).fit(
            spikes, times, position, valid={1: [0, 30], 2: []}
        )
    assert_allclose(decoder.rates_[:2].mean(1), [100, 50], rtol=0.01)


def test_samples_below_min_speed_are_excluded():
    times, position = simulate_laps([[0], [100]], seconds=60)
    position[times > 42] = position[times <= 42][-1]
    decoder = tb.SpikeDecoder(5, 0.25, min_speed=5, **FIXED_SETTINGS).fit(
        [np.arange(43, 60, 0.1)], times, position
    )
    assert np.nanmax(decoder.rates_) == 0
    assert 17.5 < decoder.excluded_["slower than min_speed"] < 20


def test_jump_is_not_interpolated():
    times = np.arange(0, 100, 0.1)
    decoder = tb.SpikeDecoder(1, 0.25, margin=0, **UNREGULARIZED_SETTINGS).fit(
        [times[10::10] - 0.05], times, np.arange(1000) % 10 * 10.0
    )
    assert np.nanmax(decoder.rates_[0, 1:-1]) == 0


def test_time_after_the_recording_stopped_is_left_out(recording):
    spikes = {unit: times[times < 150] for unit, times in recording.spikes.items()}
    with pytest.warns(UserWarning, match="no unit in spikes fires from 149.9"):
        decoder = tb.SpikeDecoder(5, 0.25, **FIXED_SETTINGS).fit(spikes, *recording[1:])
    assert_allclose([decoder.occupancy_.sum(), decoder.excluded_["no spikes recorded"]], 150, atol=0.1)


def test_fit_is_invariant_to_order_and_duplicates(recording, rng):
    expected = tb.SpikeDecoder(5, 0.25).fit(*recording)
    rows = rng.permutation(np.r_[np.arange(15_000), 7, 7, 5000])
    spikes = {unit: rng.permutation(times) for unit, times in reversed(recording.spikes.items())}
    actual = tb.SpikeDecoder(5, 0.25).fit(spikes, recording.position_times[rows], recording.position[rows])
    assert_array_equal(actual.rates_, expected.rates_)


def test_fit_is_invariant_to_length_unit(recording, random_walk_decoder):
    spikes, times, position = recording
    metres = tb.SpikeDecoder(5 / 128, 0.05, dynamics="random_walk").fit(
        spikes, times, position / 128, [0, 240]
    )
    assert_allclose(
        metres.predict(spikes, [240, 250]).mean * 128, random_walk_decoder.predict(spikes, [240, 250]).mean
    )


def test_low_count_units_do_not_dominate_posterior(recording):
    extra = {100: [], 101: [17.0]}
    decoder = tb.SpikeDecoder(5, 0.25).fit(recording.spikes | extra, *recording[1:], epochs=[0, 240])
    awake = dict.fromkeys(extra, np.arange(240, 300, 0.025))
    actual = tb.evaluate(decoder, recording.spikes | awake, *recording[1:], epochs=[240, 300], posterior=True)
    assert np.isfinite(actual.decoded.posterior).all()
    assert (
        actual.median_error
        < 1.2 * tb.evaluate(decoder, recording.spikes | extra, *recording[1:], [240, 300]).median_error
    )


@pytest.mark.parametrize("origin", [0, -np.pi])
def test_circular_axis(origin, rng):
    times = np.arange(0, 200, 0.02)
    angle = (np.cumsum(rng.normal(0.01, 0.05, len(times))) - origin) % (2 * np.pi) + origin
    spikes = [
        simulate_spikes(rng, times, 40 * np.exp(4 * np.cos(angle - k * np.pi / 6) - 4)) for k in range(12)
    ]
    decoder = tb.SpikeDecoder(0.1, 0.05, period=2 * np.pi, dynamics="random_walk")
    actual = tb.evaluate(decoder.fit(spikes, times, angle, [0, 150]), spikes, times, angle, [150, 200])
    assert actual.error.max() < 1
    assert origin <= actual.decoded.mean.min() < actual.decoded.mean.max() < origin + 2 * np.pi


def test_a_posterior_split_across_zero_has_its_mean_there():
    rates = np.full((1, 36), 1e-9)
    rates[0, [0, -1]] = 10
    grid = tb.Grid(np.linspace(0, 2 * np.pi, 37), period=2 * np.pi)
    actual = tb.decode(rates, [3], 0.1, grid=grid)
    assert_allclose([actual.mean[0, 0], actual.spread[0, 0]], [0, np.pi / 36], atol=1e-3)
    assert_allclose(grid.distance([0.1], [2 * np.pi - 0.1]), 0.2)


def test_categories_are_not_smoothed(rng):
    times, position = simulate_laps([[0], [100]])
    outward = np.gradient(position[:, 0]) > 0
    spikes = [
        simulate_spikes(rng, times, 20.0 * outward * (np.abs(position[:, 0] - 50) < 20)),
        simulate_spikes(rng, times, 20.0 * ~outward),
    ]
    decoder = tb.SpikeDecoder(5, 0.1, categorical=1, dynamics="random_walk", shrinkage=0)
    decoder.fit(spikes, times, np.column_stack([position, outward]))
    assert decoder.grid_.centers[1].tolist() == [0, 1]
    assert np.nanmax(decoder.rates_[0, :, 0]) == 0
    actual = decoder.predict(spikes, [0, 100])
    assert (actual.map[:, 1] == np.interp(actual.times, times, outward)).mean() > 0.9


def test_disconnected_epoch_warns(recording):
    spikes, times, position = recording
    moved = position + 200 * (times > 250)[:, None]
    with pytest.warns(UserWarning, match=r"epoch 1 \(251 to 300 s\) is not connected.*out of epochs"):
        tb.SpikeDecoder(10, 0.25, **FIXED_SETTINGS).fit(spikes, times, moved, [[0, 250], [251, 300]])


def test_unit_silent_for_an_epoch_warns(recording):
    spikes = recording.spikes | {77: np.arange(0, 150, 0.1)}
    with pytest.warns(UserWarning, match=r"left out while silent \(between 149.9 and 299.98 s\): 77"):
        tb.SpikeDecoder(10, 0.25, **FIXED_SETTINGS).fit(spikes, *recording[1:], [[0, 150], [150, 300]])


@pytest.mark.parametrize(
    ("spike_scale", "time_scale", "offset", "message"),
    [
        (1, 1, 1.7e9, "spikes run from .* to 299.* but position_times from 1700000000 to 1700000300 s"),
        (30_000, 1, 0, "in samples or ms"),
        (1000, 1, 0, "spikes in samples or ms"),
        (1, 1000, 0, "position timed in samples or ms"),
        (1000, 1000, 0, "both in samples or ms"),
    ],
)
def test_clock_mismatch_raises(spike_scale, time_scale, offset, message, recording):
    spikes = {unit: times * spike_scale for unit, times in recording.spikes.items()}
    with pytest.raises(ValueError, match=message):
        tb.SpikeDecoder(5, 0.25).fit(
            spikes, recording.position_times * time_scale + offset, recording.position
        )


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({"bin_size": 1e-3}, {}, "bin_size 0.001 cuts position .* into 1e\\+10 bins"),
        ({"bin_size": (1, 2, 3)}, {}, "bin_size has 3 values"),
        ({"bin_size": 0}, {}, "bin_size is 0"),
        ({}, {"epochs": [0, 240_000]}, "epochs run to 240000 s.*in ms"),
        ({"min_speed": 1e4}, {}, "no time to learn from.*min_speed"),
        ({"period": (None,)}, {}, "period is"),
        ({"categorical": 1}, {}, "categorical but holds fractions"),
        ({"dynamics": "walk"}, {}, "dynamics is 'walk'"),
        ({"diffusion": 4}, {}, "need dynamics"),
        ({"mask": np.ones((3, 3))}, {}, "mask needs grid"),
        ({"prior": np.ones((3, 3))}, {}, "prior has shape"),
        ({}, {"epochs": [400, 500]}, "epochs .* hold no tracked position"),
        ({}, {"position": np.zeros((2, 15_000))}, "position has shape.*transposed"),
        ({}, {"position": np.full(15_000, np.nan)}, "position has 0 samples"),
        ({"period": 36_000}, {}, "degrees and the other in radians"),
        ({}, {"position_times": np.arange(15_000) // 50}, "only 300 distinct values"),
        ({}, {"spikes": [[], []]}, "spikes holds no spike"),
    ],
)
def test_invalid_input_names_argument(options, change, message, recording):
    with pytest.raises(ValueError, match=message):
        tb.SpikeDecoder(**{"bin_size": 5, "window": 0.25} | options).fit(**recording._asdict() | change)


@pytest.mark.parametrize("wall", [1, 2])
def test_the_margin_leaves_a_short_thin_wall(wall):
    times, position = simulate_laps(np.array([[0, 8], [0, 0], [wall + 1, 0], [wall + 1, 8]]) + 0.5, speed=4)
    decoder = tb.SpikeDecoder(1, 0.1, **FIXED_SETTINGS).fit([times[::9]], times, position)
    across = [[[x + 0.5, y + 0.5] for x in range(1, wall + 1)] for y in range(4, 9)]
    assert np.isnan(decoder.rates_.ravel()[decoder.grid_.locate(across)]).reshape(5, wall).any(1).all()


@pytest.mark.parametrize("samples", [slice(500, 501), slice(500, 510), slice(0, 1), slice(-2, None)])
@pytest.mark.parametrize("value", [300, 65535, np.inf])
@pytest.mark.filterwarnings("ignore:position jumps to and from")
def test_glitch_is_treated_as_missing(samples, value, recording):
    spikes, times, position = recording
    corrupted, lost = position.copy(), position.copy()
    corrupted[samples], lost[samples] = value, np.nan
    actual, expected = (
        tb.SpikeDecoder(5, 0.25, **FIXED_SETTINGS).fit(spikes, times, x).rates_ for x in (corrupted, lost)
    )
    assert_array_equal(actual, expected)


def test_a_position_that_is_held_between_updates_still_has_speed():
    times, position = simulate_laps([[0], [100]], seconds=60, speed=40)
    for held in (np.repeat(position[::10], 10), position // 10 * 10):
        decoder = tb.SpikeDecoder(10, 0.25, min_speed=5, **FIXED_SETTINGS).fit([times[::9]], times, held)
        assert decoder.occupancy_.sum() > 50


def test_flat_spikes_in_any_container(recording):
    spikes, *tracking = recording
    flat = [np.concatenate(list(spikes.values())), np.repeat(list(spikes), [len(t) for t in spikes.values()])]
    decoder = tb.SpikeDecoder(10, 0.25, **FIXED_SETTINGS)
    expected = decoder.fit(spikes, *tracking).rates_
    for form in (flat, np.array(flat), np.column_stack(flat), spikes.values(), pd.Series(spikes)):
        assert_array_equal(decoder.fit(form, *tracking).rates_, expected)
    with pytest.raises(ValueError, match="ids and then times"):
        decoder.fit(flat[::-1], *tracking)


def test_time_support_defines_valid_intervals():
    class Group(dict):  # as pynapple's TsGroup
        time_support = SimpleNamespace(start=np.array([0, 30]), end=np.array([20, 60]))

    spikes = Group({0: SimpleNamespace(t=np.r_[0.001:20:0.01, 30.001:60:0.01])})
    rates = (
        tb.SpikeDecoder(5, 0.25, **FIXED_SETTINGS)
        .fit(spikes, *simulate_laps([[0], [100]], seconds=60))
        .rates_
    )
    assert_allclose(rates, 100, rtol=0.01)


def test_time_that_was_never_recorded_is_not_decoded_as_silence(recording, random_walk_decoder):
    with pytest.warns(UserWarning, match="no unit in spikes fires from 400 to 460"):
        actual = random_walk_decoder.predict(recording.spikes, [400, 460], causal=True, posterior=True)
    assert np.isnan(actual.posterior).all()


def test_linearize():
    path = [[0, 0], [10, 0], [10, 0], [10, 5]]
    position = [[3, 1], [-1, 0], [11, 4], [5, 4], [np.nan, 0], [10, 7]]
    assert_allclose(tb.linearize(position, path, max_distance=2), [3, 0, 14, np.nan, np.nan, 15])
