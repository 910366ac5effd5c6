import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import topobayes as tb


def test_learned_settings_are_calibrated_and_dynamics_help(recording, random_walk_decoder):
    windowed = tb.SpikeDecoder(5, 0.25).fit(*recording, epochs=[0, 240])
    results = [
        tb.evaluate(decoder, *recording, epochs=[240, 300], causal=causal)
        for decoder, causal in [(windowed, False), (random_walk_decoder, True), (random_walk_decoder, False)]
    ]
    assert results[0].median_error > results[1].median_error > results[2].median_error
    assert all(result.coverage() > 0.85 for result in results)


def test_tempering_compensates_for_duplicated_units(recording):
    copies = [times for times in recording.spikes.values() for _ in range(8)]
    once, eightfold = (tb.SpikeDecoder(5, 0.25).fit(s, *recording[1:]) for s in (recording.spikes, copies))
    assert_allclose(once.settings_.tempering / eightfold.settings_.tempering, 8, rtol=0.5)


def test_summaries_follow_from_the_posterior(recording):
    decoder = tb.SpikeDecoder(10, 0.25, min_speed=10)
    actual = tb.cross_validate(decoder, *recording, [[200, 300], [0, 150]], n_folds=3, posterior=True)
    decoded, scored = actual.decoded, actual.scored
    assert not hasattr(decoder, "rates_")
    assert (np.diff(decoded.times) > 0).all()
    assert_array_equal(decoded.epoch, decoded.times < 150)
    assert_allclose(np.bincount(actual.fold[scored]), scored.sum() / 3, rtol=0.05)

    flat, bins = decoded.posterior.reshape(len(decoded), -1)[scored], actual.grid.locate(actual.truth[scored])
    at_truth = flat[np.arange(len(flat)), bins, None]
    above = np.where(at_truth[:, 0] > 0, (flat * (flat > at_truth)).sum(1), 1)
    assert_allclose(actual.coverage([0.5, 0.95]), [(above < 0.5).mean(), (above < 0.95).mean()])
    assert actual.median_error == np.median(np.linalg.norm(decoded.mean - actual.truth, axis=1)[scored])
    axis_1 = actual.truth[scored, 1], decoded.map[scored, 1]
    assert_array_equal(actual.confusion(1), np.histogram2d(*axis_1, [actual.grid.edges[1]] * 2)[0])
    assert actual.confusion(None).trace() == (flat.argmax(1) == bins).sum()


def test_fold_does_not_leak_test_position(recording):
    spikes, times, position = recording
    decoder = tb.SpikeDecoder(None, 0.25, grid=[np.arange(0, 101, 10)] * 2)
    mirrored = np.where((times > 200)[:, None], 100 - position, position)
    a, b = (tb.cross_validate(decoder, spikes, times, x, n_folds=3) for x in (position, mirrored))
    assert_allclose(a.decoded.mean[a.fold == 2], b.decoded.mean[b.fold == 2])
    assert not np.allclose(a.decoded.mean[a.fold == 0], b.decoded.mean[b.fold == 0])


def test_beats_the_textbook_on_a_real_recording(data):
    with np.load(data / "spikes/open_field.npz") as file:
        recording = (file["spike_times"], file["spike_units"]), file["position_times"], file["position"]
    textbook = tb.SpikeDecoder(2.5, 0.25, 5, smoothing=4, shrinkage=0, tempering=1, prior="flat")
    ours = tb.SpikeDecoder(2.5, 0.05, 5, dynamics="random_walk")
    plain, tuned = (
        tb.evaluate(d.fit(*recording, [0, 1000]), *recording, [1000, 1400]) for d in (textbook, ours)
    )
    assert tuned.median_error < 0.6 * plain.median_error
    assert plain.coverage() < 0.88 < tuned.coverage() < 0.98


def test_too_few_folds_are_refused(recording):
    with pytest.raises(ValueError, match="n_folds is 1"):
        tb.cross_validate(tb.SpikeDecoder(5, 0.25), *recording, n_folds=1)
