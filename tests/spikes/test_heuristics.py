"""Each heuristic of the fit, on data where it changes the result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import topobayes as tb
from topobayes.spikes.model_selection import search

FIXED_SETTINGS = {"smoothing": 4, "shrinkage": 0.1, "tempering": 1}


def corrupt_tracking(recording, fraction):
    """Shift position by 30 cm during `fraction` of every 20 s, so that no setting explains those windows."""
    spikes, times, position = recording
    return spikes, times, np.where((times % 20 < 20 * fraction)[:, None], (position + 30) % 100, position)


def cross_fit(recording):
    decoder = tb.SpikeDecoder(5, 0.25, movement_modes=False).fit(*recording, epochs=[0, 200])
    return tb.evaluate(decoder, *recording, epochs=[200, 300])


def test_coverage_penalty_raises_coverage(recording, monkeypatch):
    corrupted = corrupt_tracking(recording, 0.1)
    coverage = cross_fit(corrupted).coverage()
    monkeypatch.setattr(search, "COVERAGE_WEIGHT", 0)
    assert coverage > cross_fit(corrupted).coverage() + 0.01


def test_error_penalty_lowers_error(recording, monkeypatch):
    corrupted = corrupt_tracking(recording, 0.2)
    error = cross_fit(corrupted).median_error
    monkeypatch.setattr(search, "ERROR_WEIGHT", 0)
    assert error < cross_fit(corrupted).median_error


def test_outlier_probability_keeps_score_finite(recording):
    prior = np.ones((10, 10))
    prior[:2] = 0  # the true bin has probability 0 in some windows
    decoder = tb.SpikeDecoder(None, 0.25, grid=[np.arange(0, 101, 10)] * 2, prior=prior, movement_modes=False)
    assert decoder.fit(*recording).settings_.tempering > 0.25


def test_short_recording_keeps_initial_settings(recording):
    settings = tb.SpikeDecoder(5, 0.25, movement_modes=False).fit(*recording, epochs=[0, 20]).settings_
    assert (settings.tempering, settings.shrinkage, settings.prior_exponent) == (0.25, 0.125, 1)


@pytest.mark.parametrize(("gain", "expected"), [(0.001, 1), (0.1, 4)])
def test_search_ignores_small_gains(gain, expected):
    initial = tb.DecoderSettings((1.0,), 1.0, 1.0, 1.0, None, 0.0)
    best = search.search_settings(lambda settings: gain * np.log2(settings.tempering), initial, ["tempering"])
    assert_allclose(best.tempering, expected)


def test_initial_smoothing_widens_on_fine_grids():
    times = np.arange(0, 10, 0.02)
    decoder = tb.SpikeDecoder(0.5, 0.25, movement_modes=False).fit([times[::5]], times, 10 * times)
    assert_allclose(decoder.settings_.smoothing, 100 / 40)


def test_learned_prior_is_positive_in_unvisited_bins():
    times = np.arange(0, 10, 0.02)
    decoder = tb.SpikeDecoder(1, 0.25, smoothing=0).fit([times[::5]], times, times)
    assert (decoder.occupancy_ == 0).any()
    assert (decoder.prior_ > 0).all()


def test_speed_window_averages_out_jitter(rng):
    times = np.arange(0, 40, 0.02)
    position = 10 * np.minimum(times, 20) + rng.normal(0, 0.3, len(times))
    decoder = tb.SpikeDecoder(5, 0.25, min_speed=5, **FIXED_SETTINGS).fit([times[::5]], times, position)
    assert_allclose(decoder.excluded_["slower than min_speed"], 20, atol=0.5)


@pytest.mark.parametrize(("gap", "epoch_count"), [(5, 1), (15, 2)])
def test_only_long_tracking_gaps_split_default_epochs(gap, epoch_count, recording, random_walk_decoder):
    spikes, times, position = recording
    is_kept = (times < 20) | ((times > 20 + gap) & (times < 50))
    result = tb.evaluate(random_walk_decoder, spikes, times[is_kept], position[is_kept])
    assert len(set(result.decoded.epoch)) == epoch_count


def test_folds_exclude_training_data_next_to_test_block():
    times = np.arange(0, 20.01, 0.02)
    decoder = tb.SpikeDecoder(0.1, 0.1, margin=0, **FIXED_SETTINGS)
    result = tb.cross_validate(decoder, [times[::5]], times, times, n_folds=2, posterior=True)
    support = result.grid.centers[0][result.decoded.posterior[0] > 0]
    assert_allclose(support.min(), 11, atol=0.11)
