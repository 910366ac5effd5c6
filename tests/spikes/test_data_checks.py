"""Faults in recordings give the right result or an error, and valid recordings pass. Warnings are errors."""

import pickle
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import topobayes as tb
from topobayes.exceptions import DataWarning, GoodnessOfFitError, InputError
from topobayes.spikes.data.significance import compute_signed_rank_tail, compute_t_tail
from topobayes.spikes.data.tracking import Tracking

FIXED_SETTINGS = {"smoothing": 4, "shrinkage": 0.3, "tempering": 1, "prior": "flat"}
RANDOM_WALK = {"dynamics": "random_walk", "diffusion": 200, "jump_rate": 0.01}
TRAIN, TEST = [0, 300], [300, 399]


def create_decoder(window=0.1, **options):
    return tb.SpikeDecoder(5, window, **FIXED_SETTINGS, **options)


def simulate_spikes(rng, times, position, unit_count, background=0.2, peak=12):
    centers = rng.uniform(0, 100, (unit_count, position.shape[1]))
    rates = background + peak * np.exp(-((position - centers[:, None]) ** 2).sum(2) / 200)
    trains = [np.repeat(times, rng.poisson(0.02 * rate)) for rate in rates]
    return {unit: np.sort(train + rng.uniform(0, 0.02, len(train))) for unit, train in enumerate(trains)}


def simulate_rest(rng, units, start):
    return {unit: np.sort(rng.uniform(start, start + 200, int(rng.lognormal(5, 1.3)))) for unit in units}


@pytest.fixture(scope="module")
def recording():
    return tb.simulate_recording(duration=400)


@pytest.fixture(scope="module")
def decoder(recording):
    return create_decoder(**RANDOM_WALK).fit(*recording, TRAIN)


@pytest.mark.parametrize("count", [10, 40, 250])
def test_tail_probabilities_match_scipy(count, rng):
    values = rng.normal(3 / count**0.5, 1, count)
    assert_allclose(
        compute_t_tail(values), scipy.stats.ttest_1samp(values, 0, alternative="greater")[1], rtol=0.1
    )
    ranks = np.sign(values) * scipy.stats.rankdata(np.abs(values))
    assert_allclose(compute_signed_rank_tail(values), compute_t_tail(ranks))


def test_permuted_unit_ids_are_refused(recording, decoder, rng):
    spikes, times, position = recording
    permuted = dict(zip(rng.permutation(60).tolist(), spikes.values()))
    with pytest.raises(
        GoodnessOfFitError, match=r"unit ids may be those of another sorting.*skip_checks='fit'"
    ) as info:
        decoder.predict(permuted, TEST)
    assert str(pickle.loads(pickle.dumps(info.value))) == str(info.value)
    with pytest.raises(GoodnessOfFitError):
        tb.evaluate(decoder, permuted, times, position, TEST)
    with pytest.warns(DataWarning, match="mean rates do not match"):
        decoder.predict(permuted, TEST, dynamics="switching")
    assert decoder.predict(permuted, TEST, skip_checks="fit").goodness_of_fit < 0.1
    assert decoder.predict(spikes, TEST).goodness_of_fit > 0.5


@pytest.mark.filterwarnings("ignore:.*mean rates do not match")
def test_rest_needs_switching_dynamics(recording, decoder, rng):
    rest = simulate_rest(rng, range(60), 400)
    spikes = {unit: np.r_[train, rest[unit]] for unit, train in recording.spikes.items()}
    with pytest.raises(GoodnessOfFitError, match="dynamics='switching'"):
        decoder.predict(spikes, [401, 600], skip_checks="units")
    with pytest.raises(GoodnessOfFitError, match="from 401 to 600 s"):
        decoder.predict(spikes, [[0, 399], [401, 600]], skip_checks="units")
    for dynamics in (None, "switching"):
        assert np.isfinite(
            decoder.predict(spikes, [401, 600], dynamics=dynamics, skip_checks="units").mean
        ).all()


def test_unit_without_training_spikes_does_not_lower_the_fit(recording):
    spikes = recording.spikes | {60: np.arange(301, 400, 0.02)}
    decoder = create_decoder(**RANDOM_WALK).fit(spikes, *recording[1:], TRAIN)
    assert decoder.predict(spikes, TEST).goodness_of_fit > 0.5


def add_active_units(recording, rng, start, stop):
    """Return the spikes with two more 10 Hz units, complete and with none between `start` and `stop`."""
    active = {unit: np.sort(rng.uniform(0, 400, 4000)) for unit in (60, 61)}
    lost = {unit: train[(train < start) | (train > stop)] for unit, train in active.items()}
    return recording.spikes | active, recording.spikes | lost


@pytest.mark.parametrize(("start", "stop"), [(200, 400), (350, 400), (0, 350), (310, 390)])
def test_lost_units_are_left_out_while_silent(start, stop, recording, rng):
    complete, lost = add_active_units(recording, rng, start, stop)
    decoder = create_decoder().fit(complete, *recording[1:], TRAIN)
    with pytest.warns(DataWarning, match=r"left out while silent .*: 60, 61\."):
        actual = decoder.predict(lost, TEST)
    expected = decoder.predict(lost, TEST, valid=dict.fromkeys((60, 61), ((0, start), (stop, 400))))
    is_inside = (actual.times > start + 1) & (actual.times < stop - 1)
    assert_allclose(actual.mean[is_inside], expected.mean[is_inside])
    assert not np.allclose(
        decoder.predict(lost, TEST, skip_checks="units").mean[is_inside], actual.mean[is_inside]
    )


def test_unit_lost_during_training_keeps_its_rate(recording, rng):
    with pytest.warns(DataWarning, match=r": 60, 61\."):
        decoder = create_decoder().fit(add_active_units(recording, rng, 200, 400)[1], *recording[1:])
    assert_allclose(np.nanmean(decoder.rates_[60]), 10, rtol=0.1)


def test_single_burst_does_not_become_a_high_rate(recording):
    decoder = create_decoder().fit(recording.spikes | {60: np.linspace(200, 201, 300)}, *recording[1:])
    assert np.nanmedian(decoder.rates_[60]) < 1


@pytest.mark.parametrize("axes", [[0, 1], [0]])
@pytest.mark.parametrize("sentinel", [1023, -1, 0, 65535])
def test_sentinel_equals_nan(sentinel, axes, recording):
    _, times, position = recording
    is_lost = ((times + 10) % 19.5 < 2)[:, None] & np.isin([0, 1], axes)
    with pytest.warns(DataWarning, match=f"constant {sentinel}"):
        actual = Tracking(times, np.where(is_lost, sentinel, position))
    assert_array_equal(actual.times, Tracking(times, np.where(is_lost, np.nan, position)).times)
    kept = Tracking(times, np.where(is_lost, sentinel, position), skipped_checks=["sentinels"])
    assert len(kept.times) > 0.99 * len(times)


def test_single_constant_run_is_a_sentinel_only_outside_the_arena(recording):
    _, times, position = recording
    is_constant = ((times > 100) & (times < 160))[:, None]
    assert len(Tracking(times, np.where(is_constant, 50, position)).times) == len(times)
    with pytest.warns(DataWarning, match="constant 999"):
        assert len(Tracking(times, np.where(is_constant, 999, position)).times) == np.sum(~is_constant)


def test_discrete_levels_are_not_sentinels(rng):
    levels = np.repeat(rng.integers(0, 8, 200), 100) * 45.0
    assert len(Tracking(np.arange(len(levels)) / 50, levels).times) == len(levels)


@pytest.mark.filterwarnings("ignore:no unit in spikes fires")
@pytest.mark.parametrize("offset", [1.8, -1.2, 25])
def test_clock_offset_is_estimated_and_applied(offset, recording):
    spikes, times, position = recording
    expected = create_decoder().fit(*recording)
    for call in (create_decoder().fit, lambda *data: tb.evaluate(expected, *data)):
        with pytest.raises(InputError, match="clock_offset=") as info:
            call(spikes, times + offset, position)
        assert abs(info.value.parts[4].value - offset) < 0.11
    actual = create_decoder().fit(spikes, times + offset, position, clock_offset=offset)
    assert_allclose(actual.rates_, expected.rates_, rtol=1e-6)
    assert create_decoder().fit(spikes, times + offset, position, skip_checks="offset").units_


def test_biological_lag_is_accepted(recording):
    spikes, times, position = recording
    assert create_decoder().fit(spikes, times + 0.4, position).excluded_ == {}


@pytest.mark.parametrize("stated", [None, [[0, 350], [351, 400]]])
@pytest.mark.parametrize(
    "is_recorded", [lambda t: t % 7 < 4, lambda t: t > 250, lambda t: np.abs(t - 200) > 30]
)
def test_unrecorded_time_does_not_lower_rates(is_recorded, stated, recording):
    spikes, times, position = recording
    kept = {unit: train[is_recorded(train)] for unit, train in spikes.items()}
    units = np.repeat(list(kept), list(map(len, kept.values())))
    flat = tb.FlatSpikes(np.concatenate(list(kept.values())), units, stated and dict.fromkeys(kept, stated))
    with pytest.warns(DataWarning, match="treated as not recorded"):
        decoder = create_decoder().fit(flat, times, position)
    assert_allclose(decoder.excluded_["no spikes recorded"], 400 * np.mean(~is_recorded(times)), rtol=0.03)
    assert_allclose(np.nanmean(decoder.rates_), np.nanmean(create_decoder().fit(*recording).rates_), rtol=0.1)
    skipped = create_decoder().fit(flat, times, position, skip_checks=["silence", "units"])
    assert skipped.excluded_.get("no spikes recorded", 0) < 1.01


def test_brief_population_silences_are_data(recording):
    spikes = {unit: train[train % 7 > 1] for unit, train in recording.spikes.items()}
    assert create_decoder().fit(spikes, *recording[1:]).excluded_ == {}


@pytest.mark.parametrize("dynamics", [None, "random_walk"])
def test_unobserved_windows_are_nan_unless_bridged(dynamics, recording, decoder):
    valid = dict.fromkeys(recording.spikes, ((0, 310), (310.5, 320), (330, 390)))
    result = decoder.predict(
        recording.spikes, TEST, valid=valid, dynamics=dynamics, posterior=True, levels=0.9
    )
    is_short, is_long = (
        np.abs(result.times - 310.25) < 0.25,
        (np.abs(result.times - 325) < 5) | (result.times > 390),
    )
    assert_array_equal(result.observed, ~is_short & ~is_long)
    for values in (result.mean, result.map, result.spread, result.posterior.sum(1)):
        assert_array_equal(np.isnan(values).all(1), is_long if dynamics else ~result.observed)
    assert not result.region(0.9)[is_long].any()
    assert np.isfinite(tb.evaluate(decoder, *recording, TEST, valid=valid).median_error)


def test_track_graph_has_no_linear_position_where_unobserved():
    spikes, times, position = tb.simulate_recording(20, 100, ndim=1)
    decoder = create_decoder(track=tb.TrackGraph([[0, 0], [100, 0]], [[0, 1]]))
    decoder.fit(spikes, times, np.column_stack([position, 0 * times]))
    result = decoder.predict(spikes, [0, 20], valid=dict.fromkeys(spikes, (0, 10)))
    assert_array_equal(np.isnan(result.linear_position), ~result.observed)


def test_categorical_axis_reports_accuracy_and_chance(recording):
    spikes, times, position = recording
    decoder = tb.SpikeDecoder(1, 0.25, categorical=0, **FIXED_SETTINGS)
    result = tb.cross_validate(decoder, spikes, times, 1.0 * (position[:, 0] > 30), n_folds=3)
    confusion = result.confusion()
    assert_allclose(result.accuracy, [np.trace(confusion) / confusion.sum()])
    assert_allclose(result.chance_accuracy, [confusion.sum(1).max() / confusion.sum()])
    assert np.isnan(result.median_error)
    assert "accuracy" in repr(result)
    assert "error" not in repr(result)


def test_evaluation_reports_positions_outside_the_support(recording):
    decoder = create_decoder(grid=[np.arange(0, 51, 5), np.arange(0, 101, 5)]).fit(*recording)
    result = tb.evaluate(decoder, *recording, skip_checks="fit")
    assert_allclose(result.fraction_outside_support, np.mean(recording.position[:, 0] > 50), atol=0.01)


def test_float32_times_are_checked_against_the_window(recording, decoder):
    spikes = {unit: (train + 1e6).astype(np.float32) for unit, train in recording.spikes.items()}
    with pytest.raises(InputError, match=r"float32 .* resolution of 0.0625 s"):
        decoder.predict(spikes, [1e6, 1e6 + 10])
    with pytest.raises(InputError, match="resolution"):
        create_decoder().fit(spikes, recording.position_times + 1e6, recording.position)
    assert len(decoder.predict(spikes, [1e6, 1e6 + 10], window=0.5)) == 20
    assert len(decoder.predict(spikes, [1e6, 1e6 + 10], skip_checks="resolution")) == 100


def test_clock_check_has_an_override(recording, decoder):
    with pytest.raises(InputError, match="skip_checks='clocks'"):
        decoder.predict(recording.spikes, [1e5, 1e5 + 1])
    assert len(decoder.predict(recording.spikes, [1e5, 1e5 + 1], skip_checks=["clocks", "silence"])) == 10
    with pytest.raises(InputError, match="skip_checks is 'all'; expected one of 'fit'"):
        decoder.predict(recording.spikes, TEST, skip_checks="all")


def test_fast_tracking_is_decimated():
    times = np.arange(0, 4000, 0.001)
    position = np.sin(times)
    tracemalloc.start()
    tracking = Tracking(times, position)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 30 * len(times)
    assert_allclose(tracking.interpolate_position(times[:-20:997])[:, 0], position[:-20:997], atol=1e-4)


def test_absurd_sizes_are_refused(recording, decoder):
    with pytest.raises(InputError, match="n_folds is 1000000000; expected at most"):
        tb.cross_validate(decoder, *recording, n_folds=10**9)
    with pytest.raises(InputError, match="window is 1e-09"):
        decoder.predict(recording.spikes, TEST, window=1e-9)
    with pytest.raises(InputError, match="window is 1e-09"):
        tb.SpikeDecoder(5, 1e-9).fit(*recording)


@pytest.mark.parametrize("form", ["frame", "transposed", "xarray"])
def test_labeled_tuning_curves_supply_ids_and_centers(form):
    units, centers, rates = [17, 3], [2.5, 7.5, 12.5], np.array([[20.0, 1, 1], [1, 1, 20]])
    curves = pd.DataFrame(rates.T, index=centers, columns=units)
    if form == "xarray":
        curves = pytest.importorskip("xarray").DataArray(
            rates.T, {"x": centers, "unit": units}, ("x", "unit")
        )
    curves = curves.T if form == "transposed" else curves
    decoder = tb.SpikeDecoder.from_rates(curves, 0.25)
    assert decoder.units_ == units
    assert decoder.predict({3: [0.1, 0.12, 0.2], 17: []}, [0, 0.25]).map == 12.5
    assert tb.decode(curves, pd.DataFrame({3: [4], 17: [0]}), 0.25).map == 12.5


def test_time_series_object_stands_for_times_and_position(recording, decoder):
    series = SimpleNamespace(t=recording.position_times, values=recording.position)
    assert_array_equal(create_decoder().fit(recording.spikes, series, epochs=TRAIN).rates_, decoder.rates_)
    with pytest.raises(InputError, match="position is None"):
        create_decoder().fit(recording.spikes, recording.position_times)


@pytest.mark.parametrize("unit_count", [5, 20, 80])
@pytest.mark.parametrize("behavior", ["foraging", "immobile", "teleports"])
@pytest.mark.parametrize("background", [0.02, 0.3])
def test_valid_recordings_pass_without_exclusions(behavior, unit_count, background, recording, rng):
    times = np.arange(0, 700, 0.02)
    if behavior == "teleports":  # laps of a virtual track, each after a wait at its start
        distances = np.cumsum(np.where(times % 11 < 3, 0, rng.uniform(0.1, 0.6, len(times))))
        position = (distances - distances[np.searchsorted(times, times // 11 * 11)]).clip(0, 100)[:, None]
    else:
        is_moving = (np.abs(times - 200) > 80) & (times < 520) if behavior == "immobile" else times > 0
        position = recording.position[np.abs(np.cumsum(is_moving) - 19_000)]
    spikes = simulate_spikes(rng, times, position, unit_count, background)
    decoder = create_decoder(**RANDOM_WALK).fit(spikes, times, position, [0, 500])
    assert sum(decoder.excluded_.values()) < 0.1
    assert decoder.predict(spikes, [520, 699], causal=True).observed.all()


def test_short_events_with_no_spikes_between_them_are_observed(recording, decoder):
    events = np.arange(300, 395, 5)[:, None] + [0, 0.3]
    spikes = {unit: train[(train > 300) & (train % 5 < 0.3)] for unit, train in recording.spikes.items()}
    assert decoder.predict(spikes, events, window=0.002, dynamics="switching").observed.all()


@pytest.mark.filterwarnings("ignore::topobayes.exceptions.DataWarning")
@pytest.mark.parametrize("name", ["open_field", "linear_track", "w_maze", "t_maze_replay", "hc3_track_b"])
def test_real_running_is_accepted_and_permuted_ids_are_not(name, data, rng):
    arrays = dict(np.load(data / "spikes" / f"{name}.npz"))
    times, ids = arrays["position_times"], arrays["spike_units"]
    spikes = {int(unit): arrays["spike_times"][ids == unit] for unit in np.unique(ids)}
    start, stop = arrays.get("run_epochs", [times[[0, -1]]])[0]
    split = start + 0.7 * (stop - start)
    decoder = create_decoder(min_speed=5, **RANDOM_WALK).fit(
        spikes, times, arrays["position"], [start, split]
    )
    assert decoder.predict(spikes, [split, stop], causal=True).goodness_of_fit > 0
    with pytest.raises(GoodnessOfFitError):
        decoder.predict(dict(zip(rng.permutation(list(spikes)).tolist(), spikes.values())), [split, stop])
