"""Inputs on either side of the thresholds in the data checks and statistics. Warnings are errors here."""

import numpy as np
import pytest
from nilearn.datasets import load_mni152_brain_mask
from scipy.ndimage import gaussian_filter

import topobayes as tb
from tlsa_studies.synthetic import make_gaussian, make_image, save_image, simulate_bold
from topobayes._formats.bids_entities import get_label
from topobayes.exceptions import DataWarning, InputError
from topobayes.tlsa.data import Maps, Scans, as_subjects
from topobayes.tlsa.data.scale_checks import iter_checked_runs
from topobayes.tlsa.stats import search_correction
from topobayes.tlsa.stats.permutation import Regression, compute_step_down_p

pytestmark = pytest.mark.filterwarnings("error::topobayes.exceptions.DataWarning")


def select_voxels(images, **options):
    return as_subjects(images, **options)[0].layout.voxels


def check_baseline(images):
    [subject] = as_subjects(images, np.arange(images.shape[1]))
    return list(iter_checked_runs(subject))


@pytest.mark.parametrize(
    ("path", "expected"),
    [("sub-01/con.nii", "1"), ("sub-00_bold.nii", "0"), ("sub-1/sub-2.nii", "2"), ("nosub-1.nii", "")],
)
def test_subject_label_is_parsed_from_whole_path(path, expected):
    assert get_label(path, "sub") == expected


def test_hyphenated_names_are_distinct_subjects(rng, tmp_path):
    files = [save_image(tmp_path / f"sub-control-{k}.nii", simulate_bold(rng)) for k in (1, 2)]
    assert len(as_subjects(files, mask="all")) == 2


def test_computed_mask_warns_above_half_of_volume(rng):
    values = rng.normal(size=(10, 4, 4))
    values[6:] = 0
    with pytest.warns(DataWarning, match="fills 60%"):
        assert len(select_voxels(make_image(values))) == 96


def test_computed_mask_keeps_thin_slab(rng):
    brain = make_gaussian((20, 20, 2), np.eye(4), [9.5, 9.5, 0.5], 6) > np.exp(-0.5)
    values = np.abs(rng.normal(0, 10, (20, 20, 2, 6)) + 1000 * brain[..., None])
    np.testing.assert_array_equal(select_voxels(make_image(values)), np.flatnonzero(brain))


@pytest.mark.parametrize("background", [600, -100])
def test_computed_mask_needs_raw_series_with_dark_background(rng, background):
    brain = make_gaussian((12, 12, 12), np.eye(4), 5.5, 4) > np.exp(-0.5)
    values = np.where(brain, 1000, background)[..., None] + rng.normal(size=(12, 12, 12, 6))
    with pytest.raises(InputError, match="fills 100%"):
        select_voxels(make_image(values))


@pytest.mark.parametrize("region", ["crop", "padding", "centred series"])
def test_mni_mask_accepts_other_fields_of_view(rng, region):
    template = load_mni152_brain_mask().slicer[::6, ::6, ::6]
    if region == "crop":
        template = template.slicer[:, :, 13:16]
    brain = np.pad(template.get_fdata() > 0, (0, 15 if region == "padding" else 0))
    values = brain[..., None] * rng.normal(size=(*brain.shape, 6))
    if region == "centred series":  # its largest values are artefacts outside the brain
        values[:2] = 1000 + rng.normal(size=values[:2].shape)
    assert len(select_voxels(make_image(values, template.affine), mask="mni")) > 0.9 * brain.sum()


def test_baseline_check_accepts_two_images_and_small_constant_regions(rng):
    assert check_baseline(rng.normal(500, 1, (2, 100)))
    assert check_baseline(rng.normal(size=(24, 100)) + 500 * (np.arange(100) < 5))


def test_baseline_check_accepts_mean_effect_of_ordinary_size(rng):
    assert check_baseline(rng.normal(2, 1, (24, 100)))


def test_baseline_check_does_not_alias_with_design(rng):
    assert check_baseline(rng.normal(size=(48, 100)) + 500 * (np.arange(48) % 2 == 0)[:, None])


@pytest.mark.parametrize(
    ("n_volumes", "onsets", "durations"),
    [
        (50, [0, 20, 40, 60, 110], 5),  # the scan stopped before the last event
        (50, [0, 70], 40),  # the last block overruns
        (100, [0, 20], 5),  # few events
        (30, [0, 5, 10, 15], 5),  # a short run
    ],
)
def test_plausible_event_timing_is_accepted(rng, n_volumes, onsets, durations):
    scans = Scans(make_image(simulate_bold(rng, n_volumes)), events={"onset": onsets, "duration": durations})
    assert as_subjects(scans)[0].columns == ("event",)


def test_text_run_labels_may_include_a_number(rng):
    [subject] = as_subjects(Maps(make_image(simulate_bold(rng, 3)), runs=["pre", "post", "2"]))
    assert subject.units.tolist() == [0, 1, 2]


@pytest.mark.parametrize("has_covariate", [False, True])
def test_four_units_can_reach_significance(rng, has_covariate):
    design = np.c_[np.ones(4), np.arange(4)] if has_covariate else np.ones((4, 1))
    regression = Regression.from_design(design, np.eye(design.shape[1])[-1])
    data = design[:, -1:] + rng.normal(0, 0.01, (4, 1))
    assert compute_step_down_p(regression.sample_null(999, rng), regression.compute_directions(data)) < 0.01


def test_search_correction_is_not_dominated_by_small_variances(rng):
    coords = np.indices((30, 30)).reshape(2, -1).T * 1.0
    source = np.exp(-((coords - 15) ** 2).sum(axis=1) / 8)[None]
    regression, maps = Regression.from_design(np.ones((4, 1)), np.ones(1)), rng.normal(size=(4, 900))
    null = regression.sample_null(999, rng)
    assert (
        search_correction.compute_search_p(regression, null, maps + 3 * source, source, coords, False) < 0.05
    )


def test_search_correction_ignores_space_between_clusters(rng):
    coords = np.r_[np.arange(20.0), 500 + np.arange(20.0)][:, None]
    source = np.exp(-((coords.T - 10) ** 2) / 8)
    regression, maps = Regression.from_design(np.ones((10, 1)), np.ones(1)), rng.normal(size=(10, 40))
    null = regression.sample_null(999, rng)
    assert (
        search_correction.compute_search_p(regression, null, maps + 3 * source, source, coords, False) < 0.05
    )


def test_decoding_across_subjects_needs_shared_features(rng):
    images, coords = list(rng.normal(size=(2, 12, 20))), [np.arange(20), np.arange(20) + 18]
    with pytest.raises(InputError, match="only 2 of the 20 features"):
        tb.cross_decode(tb.TLSA(1), images, coords, ["a", "b"] * 6)


def test_largest_source_count_warns():
    study = tb.simulate_study(4, 1, (12, 12), n_images=40, n_covariates=2)
    with pytest.warns(DataWarning, match="n_sources is the largest, 2"):
        tb.choose_n_sources([1, 2], study.images, study.coords, study.design, runs=np.arange(40) // 10)


def test_outlier_feature_does_not_hide_baseline(rng):
    images = rng.normal(500, 1, (24, 100))
    images[:, 0] *= 100
    with pytest.raises(InputError, match="baseline of about 500"):
        check_baseline(images)


def test_held_out_subject_score_adapts_to_displaced_source(rng):
    coords = np.indices((14, 14)).reshape(2, -1).T
    sources = [np.exp(-((coords - [x, 6]) ** 2).sum(axis=1) / 8) for x in (6, 7.5)]
    images = [np.outer(rng.normal(size=20), source) + rng.normal(0, 0.01, (20, 196)) for source in sources]
    assert tb.choose_n_sources([1], images, coords).score[0] > 0.9  # unadapted: exp(-1.5² / 8) = 0.75


def test_smooth_noise_does_not_raise_source_count(rng):
    coords = np.indices((20, 20)).reshape(2, -1).T
    noise = gaussian_filter(rng.normal(size=(60, 20, 20)), (0, 1, 1), mode="wrap").reshape(60, -1)
    source = np.exp(-((coords - 10) ** 2).sum(axis=1) / 18)
    images = noise / noise.std() + np.outer(rng.normal(0, 5, 60), source)
    assert tb.choose_n_sources([1, 6], images, coords, runs=np.arange(60) // 20).recommended == 1
