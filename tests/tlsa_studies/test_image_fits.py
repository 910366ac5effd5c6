import nibabel
import numpy as np
import pytest

import topobayes as tb
from tlsa_studies.synthetic import make_gaussian, make_image
from topobayes.exceptions import DataWarning, InputError

CENTER = np.array([4.3, -2.6, 1.2])
RAS = np.array([[2, 0, 0, -15], [0, 2, 0, -15], [0, 0, 2, -15], [0, 0, 0, 1.0]])
LAS = np.array([[-3, 0, 0, 16], [0, 3, 0, -14], [0, 0, 3, -16], [0, 0, 0, 1.0]])


def test_one_source_has_the_same_centre_on_any_grid(rng):
    grids = [((16, 16, 16), RAS), ((11, 11, 11), LAS)]
    maps = [
        make_image(make_gaussian(shape, affine, CENTER, 4) + rng.normal(0, 0.02, shape), affine)
        for shape, affine in grids
    ]
    model = tb.TLSA(1).fit(maps, mask="all")
    for fit, (shape, affine) in zip(model.subjects_, grids):
        np.testing.assert_allclose(fit.centers[0], CENTER, atol=0.2)
        np.testing.assert_array_equal(fit.basis_image().affine, affine)
        np.testing.assert_allclose(
            fit.basis_image().get_fdata()[..., 0], make_gaussian(shape, affine, CENTER, 4), atol=0.05
        )
        np.testing.assert_allclose(
            fit.effect_image().get_fdata(), make_gaussian(shape, affine, CENTER, 4), atol=0.05
        )


def test_raw_bold_fit_excludes_anatomy(rng, tmp_path):
    shape, task = (16, 16, 16), np.tile([0.0] * 5 + [1.0] * 5, 6)
    anatomy = 700 + 600 * make_gaussian(shape, RAS, [-8, 8, -5], 6)
    values = anatomy[..., None] + 10 * (
        rng.normal(size=(*shape, 60)) + make_gaussian(shape, RAS, CENTER, 4)[..., None] * task
    )
    values[3, 3, 3, 7] = np.nan
    make_image(values, RAS).to_filename(tmp_path / "bold.nii")
    with pytest.warns(DataWarning, match="excluded 1 of"):
        model = tb.TLSA(1).fit(tmp_path / "bold.nii", design=task, mask="all")
    model.save(tmp_path / "fit")
    fit = tb.TLSA.load(tmp_path / "fit").subjects_[0]
    np.testing.assert_allclose(fit.centers[0], CENTER, atol=1.5)
    decoded = fit.decode_discrete(tmp_path / "bold.nii", [[0], [1]]).argmax(1)
    assert (decoded == task).mean() > 0.95


def test_oddball_effect_is_significant_and_decodes_in_new_subjects(data):
    erp = np.load(data / "images/erp_oddball.npz")
    labels = np.where(np.char.endswith(erp["labels"], "target"), "target", "standard")
    subjects = [
        tb.Trials(
            erp["images"][rows].reshape(4, 26, 256),
            erp["sensor_positions"],
            erp["times"],
            labels=labels[rows],
        )
        for rows in erp["subjects"] == np.unique(erp["subjects"])[:, None]
    ]
    effect = tb.TLSA(6).fit(subjects).contrast("target - standard").map().reshape(26, 256)
    assert effect.max() > 0
    assert 0.3 < erp["times"][effect.max(axis=0).argmax()] < 0.6
    assert tb.cross_decode(tb.TLSA(6), subjects, by="subject", folds=4).accuracy > 0.7


def test_haxby_accuracy_and_house_face_contrast(data):
    directory = data / "images/haxby"
    scans = tb.Scans(
        directory / "bold.nii.gz",
        labels=directory / "labels.tsv",
        ignore="rest",
        mask=directory / "mask.nii.gz",
    )
    result = tb.cross_decode(tb.TLSA(50), scans, folds=4)
    assert (len(result.true), result.chance) == (864, 0.125)
    assert result.accuracy >= 0.68
    contrast = tb.TLSA(20).fit(scans).contrast("house - face")
    assert (contrast.unit, contrast.n) == ("run", 12)
    assert (contrast.effect[contrast.significant] > 0).sum() >= 2


@pytest.mark.filterwarnings("ignore:excluded")
@pytest.mark.parametrize("container", [list, tb.Maps])
def test_wager_fits_in_the_mni_brain_with_a_group_effect(data, container):
    from nilearn.datasets import load_mni152_brain_mask
    from nilearn.image import resample_to_img

    files = sorted((data / "images/wager").glob("*.img"))
    maps = [tb.Maps(file, orientation="radiological") for file in files]
    maps = maps if container is list else tb.Maps(files, orientation="radiological")
    model = tb.TLSA(10).fit(maps, mask="mni")
    brain = resample_to_img(load_mni152_brain_mask(), files[0], interpolation="nearest")
    centers = np.concatenate([fit.centers for fit in (model.group_, *model.subjects_)])
    voxels = np.rint(nibabel.affines.apply_affine(np.linalg.inv(brain.affine), centers)).astype(int)
    assert brain.get_fdata()[tuple(voxels.T)].all()
    result = model.contrast()
    assert result.n == 30
    assert result.image().get_fdata().max() > 0
    table = data / "images/wager/covariates.tsv"
    slopes = model.contrast(covariates=table, against="Y_Reappraisal_Success")
    assert np.isfinite(slopes.t).all()
    assert not np.allclose(slopes.t, result.t)
    with pytest.raises(InputError, match=r"fills \d+% of the volume"):
        tb.TLSA(20).fit(maps)
