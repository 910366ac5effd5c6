import json
import pickle
import tracemalloc

import nibabel
import numpy as np
import pytest
from nilearn.signal import clean

from tlsa_studies.synthetic import (
    AFFINE,
    SHAPE,
    make_full_mask,
    make_gaussian,
    make_image,
    read_subject,
    save_image,
    simulate_bold,
)
from topobayes.exceptions import DataWarning, InputError
from topobayes.tlsa.data import Layout, Maps, Scans, as_subjects, read_images


def build_subject(*arguments, **options):
    [subject] = as_subjects(*arguments, **options)
    return subject


def test_voxels_and_millimetres_match_nibabel(rng, tmp_path):
    affine = np.array([[-3, 0.2, 0, 40], [0, 2, 0.1, -7], [0, 0, 4, 1], [0, 0, 0, 1]])
    values, mask = rng.normal(size=(*SHAPE, 70)), rng.random(SHAPE) < 0.5
    subject = build_subject(
        Maps(save_image(tmp_path / "a.nii.gz", values, affine)), mask=make_image(mask * 1.0, affine)
    )
    np.testing.assert_array_equal(read_subject(subject)[0], values[mask].T)
    expected = nibabel.affines.apply_affine(affine, np.argwhere(mask))
    np.testing.assert_allclose(subject.layout.coords, expected, atol=1e-5)


def test_header_in_metres_gives_millimetres(rng):
    in_metres = make_image(rng.normal(size=SHAPE), np.diag([0.002, 0.002, 0.002, 1]))
    in_metres.header.set_xyzt_units("meter")
    np.testing.assert_allclose(
        build_subject(in_metres, mask=make_full_mask()).layout.coords.max(0), [8, 6, 4]
    )


def test_mask_with_another_affine_is_rejected_with_both_affines(rng):
    shifted, rounded = AFFINE.copy(), AFFINE.copy()
    shifted[0, 3], rounded[0, 3] = 7.5, 1e-5
    with pytest.raises(
        ValueError, match=r"(?s)mask has shape.*7\.5.*the image has shape.*\[2\. 0\. 0\. 0\.\]"
    ):
        build_subject(make_image(simulate_bold(rng)), mask=make_full_mask(affine=shifted))
    assert (
        len(build_subject(make_image(simulate_bold(rng)), mask=make_full_mask(affine=rounded)).layout.coords)
        == 60
    )


def test_unusable_voxels_are_excluded_per_subject(rng):
    mask = np.ones(SHAPE)
    mask[0] = 0
    good, bad = simulate_bold(rng), simulate_bold(rng)
    good[0] = bad[0] = np.nan
    bad[2, 1, 1, 15] = np.nan
    bad[4, ..., 10:] = 3.0
    subjects = as_subjects(
        [make_image(good), make_image(bad)], mask=make_image(mask), runs=np.repeat([0, 1], 10)
    )
    assert subjects[0].layout.left_out == 0
    with pytest.warns(DataWarning, match="excluded 13 of 48 voxels"):
        assert subjects[1].layout.left_out == 13
    assert [read_subject(subject)[0].shape for subject in subjects] == [(20, 48), (20, 35)]
    assert np.isfinite(read_subject(subjects[1])[0]).all()


def test_scaled_integers_read_as_their_float_copy(rng, tmp_path):
    stored = rng.integers(-3000, 3000, (*SHAPE, 12)).astype(np.int16)
    scaled = make_image(stored)
    scaled.header.set_slope_inter(0.022, 1256)
    scaled.to_filename(tmp_path / "scaled.nii")
    images, _ = read_subject(build_subject(Maps(tmp_path / "scaled.nii"), mask=make_full_mask()))
    np.testing.assert_allclose(images, (stored * 0.022 + 1256).reshape(60, 12).T, rtol=1e-7)


def test_output_images_are_float_for_integer_mask(rng, tmp_path):
    mask = (rng.random(SHAPE) < 0.5).astype(np.uint8)
    layout = build_subject(make_image(simulate_bold(rng)), mask=make_image(mask)).layout
    values = rng.normal(size=(3, mask.sum())).astype(np.float32) * 1e-4
    layout.to_image(values).to_filename(tmp_path / "out.nii.gz")
    loaded = nibabel.load(tmp_path / "out.nii.gz")
    np.testing.assert_array_equal(loaded.get_fdata()[mask > 0].T, values)
    np.testing.assert_array_equal(loaded.affine, AFFINE)
    assert not loaded.get_fdata()[mask == 0].any()


def test_cleaning_matches_nilearn(rng):
    values, confounds, runs = (
        simulate_bold(rng, 50),
        rng.normal(size=(50, 2)),
        np.repeat(["b", "a"], [20, 30]),
    )
    images, _ = read_subject(
        build_subject(Scans(make_image(values), runs=runs, confounds=confounds, mask=make_full_mask()))
    )
    for rows in (slice(20), slice(20, 50)):
        expected = clean(values.reshape(60, 50).T[rows], confounds=confounds[rows], standardize=None)
        np.testing.assert_allclose(images[rows], expected / expected.std(0), atol=1e-8)


def test_high_pass_removes_slow_cosines(rng):
    values = simulate_bold(rng, 100)
    drifting = values + 50 * np.cos(np.pi * 2 * (np.arange(100) + 0.5) / 100)
    a, b = (
        read_subject(build_subject(Scans(make_image(v), high_pass=1 / 128, mask=make_full_mask())))[0]
        for v in (values, drifting)
    )
    np.testing.assert_allclose(a, b, atol=1e-8)


@pytest.mark.parametrize("shape", [SHAPE, (*SHAPE, 1)])
def test_single_volume_files_are_not_cleaned(rng, tmp_path, shape):
    values = 5 + rng.normal(size=(3, *shape)).astype(np.float32)
    paths = [tmp_path / f"con{k}.img" for k in range(3)]
    for volume, path in zip(values, paths):
        nibabel.Spm2AnalyzeImage(volume, AFFINE).to_filename(path)
    np.testing.assert_array_equal(
        read_subject(build_subject(Maps(paths), mask="all"))[0], values.reshape(3, 60)
    )
    for subject, volume in zip(as_subjects(np.array(paths), mask="all"), values, strict=True):
        np.testing.assert_array_equal(read_subject(subject)[0], volume.reshape(1, 60))


def test_run_specifications_are_equivalent(rng, tmp_path):
    values = simulate_bold(rng, 16)
    volumes = [make_image(values[..., k]) for k in range(16)]
    forms = [
        Scans(
            [
                save_image(tmp_path / "1.nii", values[..., :8]),
                save_image(tmp_path / "2.nii.gz", values[..., 8:]),
            ]
        ),
        Scans(nibabel.load(save_image(tmp_path / "all.nii.gz", values)), runs=[7] * 8 + [3] * 8),
        Scans([volumes[:8], volumes[8:]]),
        Scans(volumes, runs=[7] * 8 + [3] * 8),
    ]
    expected = read_subject(build_subject(forms[0], mask=make_full_mask()))[0]
    for form in forms:
        subject = build_subject(form, mask=make_full_mask())
        assert subject.layout.units.tolist() == [0] * 8 + [1] * 8
        np.testing.assert_allclose(read_subject(subject)[0], expected)


def test_ambiguous_file_list_error_suggests_scans_or_maps(rng, tmp_path):
    paths = [save_image(tmp_path / f"sub-01_run-{k}_bold.nii", simulate_bold(rng)) for k in (1, 2)]
    with pytest.raises(InputError, match=r"both of sub-01.*Scans\(files\)"):
        as_subjects(paths)
    with pytest.raises(InputError, match=r"Maps\(files\)"):
        as_subjects([make_image(rng.normal(size=SHAPE))] * 4, design=np.ones((4, 1)))
    with pytest.raises(InputError, match=r"images\[0\] is a list of files"):
        as_subjects([paths, paths])


def test_computed_mask_selects_brain_and_rejects_full_volume(rng):
    shape = (20, 20, 20)
    brain = make_gaussian(shape, np.eye(4), 9.5, 7) > np.exp(-0.5)
    values = np.abs(rng.normal(size=(*shape, 6)) * 10 + 1000 * brain[..., None])
    found = np.isin(np.arange(brain.size), build_subject(make_image(values)).layout.voxels)
    assert (found == brain.ravel()).mean() > 0.99
    blanked = np.where(brain, rng.normal(size=shape), np.nan)
    np.testing.assert_array_equal(build_subject(make_image(blanked)).layout.voxels, np.flatnonzero(brain))
    for filled in (rng.normal(size=shape), simulate_bold(rng)):
        with pytest.raises(InputError, match="fills 100% of the volume"):
            _ = build_subject(make_image(filled)).layout


def test_mni_mask_is_resampled_to_each_grid(rng):
    from nilearn.datasets import load_mni152_brain_mask
    from nilearn.image import resample_to_img

    affine = np.array([[-8.0, 0, 0, 80], [0, 8, 0, -112], [0, 0, 8, -64], [0, 0, 0, 1]])
    volume = make_image(rng.normal(size=(21, 25, 19)), affine)
    expected = resample_to_img(load_mni152_brain_mask(), volume, interpolation="nearest").get_fdata()
    np.testing.assert_array_equal(build_subject(volume, mask="MNI").layout.voxels, np.flatnonzero(expected))


def test_subject_pickles_without_its_images_and_reads_in_constant_memory(rng, tmp_path):
    shape, peaks = (16, 16, 16), []
    mask = save_image(tmp_path / "mask.nii", np.ones(shape))
    for n_runs in (3, 12):
        path = save_image(
            tmp_path / f"{n_runs}.nii", simulate_bold(rng, 30 * n_runs, shape).astype(np.float32)
        )
        pickled = pickle.dumps(build_subject(path, mask=mask, runs=np.repeat(np.arange(n_runs), 30)))
        assert len(pickled) < 30_000
        tracemalloc.start()
        assert sum(len(run.images) for run in pickle.loads(pickled).iter_runs()) == 30 * n_runs
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


def test_restored_layout_reads_new_images_like_the_fitted_ones(rng):
    scans = Scans(
        make_image(simulate_bold(rng)), standardize=False, mask=make_image(1.0 * (rng.random(SHAPE) < 0.5))
    )
    subject = build_subject(scans)
    arrays, metadata = subject.layout.to_archive()
    layout = Layout.from_archive(arrays, json.loads(json.dumps(metadata)))
    np.testing.assert_array_equal(read_images(layout, scans.files), read_subject(subject)[0])
    np.testing.assert_array_equal(
        read_images(layout, Scans(scans.files, labels=["a"] * 20)), read_subject(subject)[0]
    )
    with pytest.raises(InputError, match="not on the grid of the fit"):
        read_images(layout, make_image(simulate_bold(rng), np.eye(4)))
    with pytest.raises(InputError, match="has 1 volumes, too few"):
        read_images(layout, make_image(rng.normal(size=SHAPE)))
    with pytest.warns(DataWarning, match="not finite"):
        assert not read_images(layout, make_image(simulate_bold(rng) * np.nan)).any()


@pytest.mark.parametrize("name", ["cut.nii", "cut.nii.gz"])
def test_corrupt_file_error_names_file(rng, tmp_path, name):
    path = save_image(tmp_path / name, simulate_bold(rng, 200))
    path.write_bytes(path.read_bytes()[:-20_000])
    with pytest.raises(InputError, match=f"cannot read .*{name}"):
        read_subject(build_subject(path, mask=make_full_mask()))
    path.write_bytes(b"not an image")
    with pytest.raises(InputError, match=f"cannot read .*{name}"):
        build_subject(path)
