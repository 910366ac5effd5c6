import numpy as np
import pytest

import topobayes as tb
from tlsa_studies.synthetic import make_gaussian, make_image
from topobayes.exceptions import InputError
from topobayes.tlsa import simulate_study

CENTERS = {"left": [6, 12, 10], "right": [18, 12, 10]}


def simulate_scans(rng, effect, voxel=2.0, n_runs=3, **options):
    shape, affine = (int(24 / voxel),) * 3, np.diag([voxel] * 3 + [1])
    labels = rng.permuted(np.tile(list(CENTERS), (n_runs, 10)), axis=1).ravel()
    signal = np.stack([make_gaussian(shape, affine, CENTERS[label], 3) for label in labels], axis=-1)
    values = 1000 + effect * signal + rng.normal(size=signal.shape)
    return tb.Scans(
        make_image(values, affine), labels=labels, runs=np.repeat(range(n_runs), 20), mask="all", **options
    )


def test_cross_decode_matches_manual_fold(rng):
    study = simulate_study(3, 1, (10, 10), n_images=60, n_covariates=2)
    images, labels, runs = study.images[0], rng.choice(["x", "y"], 60), np.arange(60) % 3
    model = tb.TLSA(3)
    result = tb.cross_decode(model, images, study.coords, labels, runs=runs)
    fit = (
        tb.TLSA(3).fit(images[runs != 1], study.coords, labels[runs != 1], runs=runs[runs != 1]).subjects_[0]
    )
    np.testing.assert_allclose(
        result.log_posterior[runs == 1], fit.decode_discrete(images[runs == 1], np.eye(2)), atol=1e-6
    )
    assert np.array(result.classes)[result.true].tolist() == labels.tolist()
    assert result.confusion.trace() / 60 == result.accuracy == pytest.approx(result.fold_accuracy.mean())
    assert not hasattr(model, "subjects_")


def test_noise_decodes_at_chance_and_an_effect_above_it(rng):
    assert tb.cross_decode(tb.TLSA(4), simulate_scans(rng, 0.0, n_runs=6)).accuracy < 0.62
    assert tb.cross_decode(tb.TLSA(2), simulate_scans(rng, 1.5)).accuracy > 0.95


def test_folds_are_the_same_from_memory_as_from_files(rng, monkeypatch):
    subject = simulate_scans(rng, 0.5)
    cached = tb.cross_decode(tb.TLSA(2), subject)
    monkeypatch.setattr("topobayes.tlsa.model_selection.folds._CACHE_BYTES", 0)
    np.testing.assert_array_equal(tb.cross_decode(tb.TLSA(2), subject).log_posterior, cached.log_posterior)


def test_subject_is_decoded_from_others_on_different_grids(rng):
    result = tb.cross_decode(
        tb.TLSA(2), [simulate_scans(rng, 2.0, voxel, n_runs=1) for voxel in (3.0, 2.0, 2.4)]
    )
    assert result.by == "subject"
    assert result.fold.tolist() == result.subject.tolist() == [0] * 20 + [1] * 20 + [2] * 20
    assert result.accuracy > 0.95


@pytest.mark.parametrize("by", ["run", "subject"])
def test_events_label_volumes_with_one_active_response(rng, by):
    events = {"onset": [4, 34, 64, 94], "duration": [14] * 4, "trial_type": ["left", "right"] * 2}
    subject = tb.Scans(make_image(np.ones((2, 2, 2, 60))), events=events).build_subject("", None, None)
    signal = np.stack(
        [make_gaussian((8, 8, 8), np.diag([3, 3, 3, 1]), c, 3) for c in CENTERS.values()], axis=-1
    )
    signal = 1000 + 3 * signal @ subject.design.matrix.T
    subjects = [
        tb.Scans([make_image(signal + rng.normal(size=signal.shape)) for _ in "ab"], events=[events] * 2)
        for _ in "ab"
    ]
    result = tb.cross_decode(tb.TLSA(2), subjects, mask="all", by=by)
    delays = (2 * (result.image % 60) - 4) % 30  # seconds since the block began
    assert set(delays) == {6, 8, 10, 12, 14, 16}
    assert result.accuracy > 0.95


@pytest.mark.parametrize(("n_covariates", "n_subjects"), [(4, 1), (None, 1), (4, 4), (None, 4)])
def test_recommended_source_count_is_near_true_count(n_covariates, n_subjects):
    study = simulate_study(10, n_subjects, (20, 20, 18), n_images=40, n_covariates=n_covariates)
    runs = np.arange(40) // 10 if n_subjects == 1 else None
    result = tb.choose_n_sources(
        [4, 7, 8, 10, 12, 13, 18], study.images, study.coords, study.design, runs=runs
    )
    assert result.by == ("run" if n_subjects == 1 else "subject")
    assert 8 <= result.recommended <= 12
    assert result.score[0] < result.score[3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"design": ["a", "b"] * 6}, "has one run"),
        ({"design": ["a", "b"] * 6, "by": "subject"}, "only one"),
        ({"design": ["a", "b"] * 6, "runs": [0, 1, 2] * 4, "folds": 4}, "only 3 runs"),
        ({"design": ["a"] * 12}, "at least two"),
        ({"design": np.arange(12.0)[:, None]}, "does not describe classes"),
        ({}, "nothing to decode"),
    ],
)
def test_invalid_arguments_raise_errors(rng, options, message):
    with pytest.raises(InputError, match=message):
        tb.cross_decode(tb.TLSA(1), rng.normal(size=(12, 9)), np.arange(9), **options)
