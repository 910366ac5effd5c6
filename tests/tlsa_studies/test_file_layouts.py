"""Masks, names, tables and image layouts as other tools write them."""

import nibabel
import numpy as np
import pandas as pd
import pytest
from nilearn.datasets import load_mni152_brain_mask
from nilearn.maskers import NiftiMasker

from tlsa_studies.synthetic import AFFINE, SHAPE, make_image, read_subject, save_image, simulate_bold
from topobayes._formats.bids_entities import get_label
from topobayes.exceptions import DataWarning, InputError
from topobayes.tlsa.data import Maps, Scans, as_subjects
from topobayes.tlsa.data.participants import get_participant_id, match_covariate_rows
from topobayes.tlsa.data.tables import as_table, read_labels
from topobayes.workflows.study import find_image_files

REGION = np.indices(SHAPE)[0] < 2


def select_voxels(rng, mask, **options):
    return as_subjects(Scans(make_image(simulate_bold(rng)), mask=mask, **options))[0].layout.voxels


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("sub-control-01_bold.nii", "control-01"),
        ("sub-control-02/bold.nii", "control-02"),
        ("sub-pilot-b.nii.gz", "pilot-b"),
        ("sub-01-faces.nii.gz", "1"),
        ("sub-01-run-2.nii", "1"),
    ],
)
def test_hyphenated_subject_labels(name, label):
    assert get_label(name, "sub") == label


def test_mask_forms_select_the_same_voxels(rng):
    image, expected = make_image(REGION + 1e-15 * rng.normal(size=SHAPE)), np.flatnonzero(REGION)
    binary = make_image(REGION.astype(np.uint8))
    for mask in (image, [binary, make_image(np.ones(SHAPE))], NiftiMasker(binary), NiftiMasker(binary).fit()):
        np.testing.assert_array_equal(select_voxels(rng, mask), expected)
    affine = nibabel.affines.from_matvec(np.eye(3), [-0.5] * 3)
    fine = make_image(np.kron(REGION, np.ones((2, 2, 2))), affine)
    np.testing.assert_array_equal(select_voxels(rng, fine, resample_mask=True), expected)
    with pytest.raises(InputError, match="resample_mask=True"):
        select_voxels(rng, fine)
    with pytest.warns(DataWarning, match="smoothing_fwhm"):
        select_voxels(rng, NiftiMasker(binary, smoothing_fwhm=6))
    with pytest.warns(DataWarning, match="not binary"):
        select_voxels(rng, make_image(REGION + 0.01))


@pytest.mark.parametrize("background", [0, 0.2])
@pytest.mark.parametrize("shift", [[20, 0, 0], [0, -20, 0], [0, 0, 20]])
def test_mni_mask_rejects_20_mm_displacement(rng, shift, background):
    template = load_mni152_brain_mask().slicer[::6, ::6, ::6]
    values = (template.get_fdata()[..., None] + background) * rng.normal(size=(*template.shape, 4))
    assert len(as_subjects(Maps(make_image(values, template.affine), mask="mni"))[0].layout.voxels) > 8000
    shifted = make_image(values, nibabel.affines.from_matvec(np.eye(3), shift) @ template.affine)
    with pytest.raises(InputError, match="not in MNI space"):
        _ = as_subjects(Maps(shifted, mask="mni"))[0].layout


@pytest.mark.parametrize(
    ("image_type", "name"), [(nibabel.AnalyzeImage, "a.img"), (nibabel.Nifti1Image, "a.nii")]
)
def test_file_without_orientation_needs_option(rng, tmp_path, image_type, name):
    image_type(rng.normal(size=SHAPE), None).to_filename(path := tmp_path / name)
    for file in (path, nibabel.load(path)):
        with pytest.raises(InputError, match=r"which side is left.*orientation="):
            as_subjects(file, mask="all")
    for orientation, first_x in (("radiological", 2), ("neurological", -2)):
        assert as_subjects(Maps(path, mask="all", orientation=orientation))[0].layout.coords[0, 0] == first_x


def test_afni_and_spm_layouts(rng, tmp_path):
    values = rng.normal(size=(*SHAPE, 3)).astype("<f4")
    nibabel.Nifti1Image(values[:, :, :, None], AFFINE).to_filename(tmp_path / "bucket.nii")
    series = save_image(tmp_path / "series.nii", values)
    (tmp_path / "a+tlrc.BRIK").write_bytes(values.tobytes("F"))
    attributes = {
        "DATASET_RANK": ("integer", [3, 3]),
        "DATASET_DIMENSIONS": ("integer", SHAPE),
        "BRICK_TYPES": ("integer", [3] * 3),
        "TAXIS_NUMS": ("integer", [3, 0, 77001]),
        "TAXIS_FLOATS": ("float", [0, 2500]),
        "DELTA": ("float", [-2, -2, 2]),
        "IJK_TO_DICOM_REAL": ("float", (AFFINE[:3] * [[-1], [-1], [1]]).ravel()),
        "BYTEORDER_STRING": ("string", ["'LSB_FIRST~"]),
    }
    blocks = [
        f"type = {kind}-attribute\nname = {name}\ncount = {len(items)}\n{' '.join(map(str, items))}"
        for name, (kind, items) in attributes.items()
    ]
    (tmp_path / "a+tlrc.HEAD").write_text("\n" + "\n\n".join(blocks) + "\n")
    brik = find_image_files([str(tmp_path / "a+tlrc.*")])
    for files in (tmp_path / "bucket.nii", [f"{series},{k}" for k in (1, 2, 3)], brik):
        [subject] = as_subjects(Maps(files, mask="all"))
        np.testing.assert_array_equal(read_subject(subject)[0], values.reshape(-1, 3).T)
        np.testing.assert_array_equal(subject.layout.grid.affine, AFFINE)
    assert subject.features._volumes.read_repetition_time() == 2.5


@pytest.mark.parametrize("entities", ["run-01_desc-denoised", "run-1_echo-2", "run-1_space-T1w_desc-preproc"])
def test_versions_of_one_run_are_rejected(rng, tmp_path, entities):
    first, version, other = (
        save_image(tmp_path / f"sub-01_task-a_{name}_bold.nii", simulate_bold(rng))
        for name in ("run-1_desc-preproc", entities, "run-2_desc-preproc")
    )
    with pytest.raises(InputError, match="versions of one run"):
        as_subjects(Scans([first, version]))
    assert as_subjects(Scans([first, other]))[0].n_images == 40


@pytest.mark.parametrize("columns", [["run_id"], ["Session"], ["session", "run"], ["visit", "Run Number"]])
def test_run_columns(tmp_path, columns):
    runs = {columns[0]: [1, 1, 2, 2]} | ({columns[1]: [1, 2, 2, 2]} if columns[1:] else {})
    pd.DataFrame({"label": list("abab"), **runs}).to_csv(tmp_path / "labels.csv", index=False)
    assert len(set(read_labels(tmp_path / "labels.csv")[1])) == 1 + len(columns)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [("NA PA n/a", ["NA", "PA", ""]), ("1.1 1.10", ["1.1", "1.10"]), ("1.0 1 NA", ["1", "1", ""])],
)
def test_labels_and_trial_types_stay_text(rng, tmp_path, cells, expected):
    table = pd.DataFrame({"trial_type": cells.split()})
    table.assign(onset=3 * table.index, duration=1).to_csv(path := tmp_path / "table.csv", index=False)
    assert read_labels(path)[0].tolist() == expected
    columns = as_subjects(Scans(make_image(simulate_bold(rng)), events=path))[0].columns
    assert set(columns) == set(expected) - {""}


@pytest.mark.parametrize(
    ("files", "column", "cells"),
    [
        ("sub-{:02}_con.nii", "ID", [10, 1, 2]),
        ("sub-control-{:02}/con.nii", "who", ["sub-control-10", "sub-control-01", "sub-control-02"]),
        ("study1/s{:02}/con_0001.nii", "Subject No", [10, 1, 2]),
        ("con_{}.img", "file", ["con_10.img", "con_1.img", "con_2.img"]),
    ],
)
def test_covariates_match_by_id(files, column, cells):
    ids = [get_participant_id(files.format(number)) for number in (1, 2, 10, 11)]
    table = as_table("covariates", {column: cells, "age": [3, 1, 2]})
    assert match_covariate_rows(table, ids[:3], 3, "subject").tolist() == [1, 2, 0]
    with pytest.raises(InputError, match=r"exactly one row for .*11"):
        match_covariate_rows(table, ids[1:], 3, "subject")


def test_pairing_without_ids_is_logged(caplog):
    with caplog.at_level("INFO"):
        match_covariate_rows(as_table("covariates", {"age": [3, 1]}), ["a.nii", "b.nii"], 2, "image")
    assert "row 1 with a.nii, row 2 with b.nii" in caplog.text
