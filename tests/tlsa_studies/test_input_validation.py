"""Common input errors that would otherwise give a wrong result."""

import nibabel
import numpy as np
import pandas as pd
import pytest
from nilearn.datasets import load_mni152_brain_mask
from scipy.ndimage import binary_dilation

import topobayes as tb
from tlsa_studies.synthetic import (
    AFFINE,
    SHAPE,
    make_full_mask,
    make_gaussian,
    make_image,
    save_image,
    simulate_bold,
)
from topobayes.exceptions import DataWarning, InputError
from topobayes.tlsa.data import Maps, Scans, as_subjects

COORDS = np.argwhere(np.ones((14, 14)))
SOURCE = np.exp(-((COORDS - 6) ** 2).sum(axis=1) / 18)
LABELS = ["a", "a", "b", "b"] * 6


@pytest.mark.parametrize("design", [None, LABELS])
@pytest.mark.parametrize("n_background", [0, 150])
def test_raw_baseline_is_rejected(rng, design, n_background):
    images = rng.normal(500, 100, 196) * (np.arange(196) >= n_background) + rng.normal(0, 10, (24, 196))
    with pytest.raises(InputError, match=r"baseline of about .* Subtract each feature's mean"):
        tb.TLSA(1).fit(images, COORDS, design)
    tb.TLSA(1).fit(images - images.mean(axis=0) + 100 * SOURCE, COORDS, design)


@pytest.mark.parametrize("noise", [0, 0.001, 0.1])
def test_constant_source_is_accepted(rng, noise):
    model = tb.TLSA(1).fit(SOURCE + rng.normal(0, noise, (10, 196)), COORDS)
    np.testing.assert_allclose(model.group_.centers, [[6, 6]], atol=0.1)


def test_constant_design_fits_baseline(rng):
    model = tb.TLSA(1).fit(rng.normal(500, 1, (10, 196)), COORDS, np.ones((10, 1)))
    assert model.subjects_[0].explained > 0.99


def test_raw_time_series_is_rejected_as_maps(rng):
    with pytest.raises(InputError, match="use Scans"):
        tb.TLSA(1).fit(Maps(make_image(simulate_bold(rng)), mask=make_full_mask()))


def test_new_images_on_another_scale_are_rejected(rng, tmp_path):
    values = simulate_bold(rng, 24)
    tb.TLSA(1).fit(Scans(make_image(values), labels=LABELS, mask=make_full_mask())).save(tmp_path / "fit")
    fit, raw = tb.TLSA.load(tmp_path / "fit").subjects_[0], values.reshape(-1, 24).T
    for images in (raw, Maps(make_image(values)), 1e-6 * (raw - 1000)):
        with pytest.raises(InputError, match=r"same units and baseline.*pass Scans"):
            fit.decode_discrete(images, np.eye(2))
    with pytest.raises(InputError, match="same units and baseline"):
        fit.volume_decoder(baseline="none").push(values[..., 0])
    fit.volume_decoder().push(values[..., 0])
    fit.decode_continuous(raw - 1000)


def test_integer_design_vector_is_ambiguous(rng):
    images, codes = rng.normal(size=(24, 196)), np.arange(24) % 3
    with pytest.raises(InputError, match="conditions or a covariate"):
        as_subjects(images, COORDS, codes)
    assert as_subjects(images, COORDS, codes.astype(str))[0].columns == ("0", "1", "2")
    assert as_subjects(images, COORDS, codes[:, None])[0].columns == ("x0",)
    assert as_subjects(make_image(simulate_bold(rng, 24)), design=codes == 1, mask="all")[0].columns == (
        "x0",
    )


@pytest.mark.parametrize("is_series", [False, True])
def test_mni_mask_rejects_displaced_brain(rng, is_series):
    template = load_mni152_brain_mask().slicer[::6, ::6, ::6]
    brain = template.get_fdata() > 0

    def build_layout(region, shift):
        values = (1000 * region[..., None] + 20 * is_series) * rng.uniform(1, 1.1, (*region.shape, 6))
        affine = nibabel.affines.from_matvec(np.eye(3), shift) @ template.affine
        return as_subjects((Scans if is_series else Maps)(make_image(values, affine), mask="mni"))[0].layout

    build_layout(binary_dilation(brain, iterations=3), [0, 0, 0])  # with a scalp
    with pytest.raises(InputError, match="of its brain lies in the MNI brain"):
        build_layout(brain, [0, 30, -30])
    with pytest.raises(InputError, match="its grid covers only"):
        build_layout(np.ones_like(brain), -template.affine[:3, 3])


def test_mni_mask_rejects_oblique_grid_and_native_space(rng, tmp_path):
    oblique = AFFINE + 0.3 * np.eye(4, k=1)
    for name, affine, reason in [("a", oblique, "oblique"), ("a_space-T1w_bold", AFFINE, "space-T1w")]:
        with pytest.raises(InputError, match=f"not in MNI space: .*{reason}"):
            tb.TLSA(1).fit(save_image(tmp_path / f"{name}.nii", simulate_bold(rng), affine), mask="mni")


def test_map_covariates_match_by_participant(rng, tmp_path):
    ages, source = rng.normal(size=12), make_gaussian(SHAPE, AFFINE, [4, 4, 2], 2)
    for k, age in enumerate(ages):
        (tmp_path / f"sub-{k:02}").mkdir()
        save_image(tmp_path / f"sub-{k:02}/con.nii", age * source + rng.normal(0, 0.1, SHAPE))
    files = sorted(tmp_path.glob("*/con.nii"))
    table = pd.DataFrame({"participant_id": [f"sub-{k:02}" for k in range(12)], "age": ages})[::-1]
    for images in (files, Maps(files)):
        tb.TLSA(1).fit(images, mask=make_full_mask()).save(tmp_path / "fit")
        result = tb.TLSA.load(tmp_path / "fit").contrast(covariates=table, against="age")
        np.testing.assert_allclose(result.effect, 1, atol=0.15)


def test_numbered_files_out_of_order_are_rejected_where_order_matters(rng, tmp_path):
    runs = [save_image(tmp_path / f"run{k}.nii", simulate_bold(rng, 8)) for k in (1, 10, 2)]
    volumes = [save_image(tmp_path / f"vol{k}.nii", simulate_bold(rng, 1)) for k in (1, 3, 2, 4)]
    for images in (Scans(runs, labels=LABELS), Maps(runs, labels=LABELS), Scans(volumes)):
        with pytest.raises(InputError, match=r"comes before .*2\.nii"):
            as_subjects(images)
    for images in (Scans(runs), Scans(runs, labels=[LABELS[:8]] * 3), Maps(volumes, labels=LABELS[:4])):
        as_subjects(images)


def test_tables_in_another_order_than_their_images_are_rejected(rng, tmp_path):
    files = [save_image(tmp_path / f"sub-{k}_bold.nii", simulate_bold(rng)) for k in (1, 2)]
    tables = [tmp_path / f"sub-{k}_events.tsv" for k in (2, 1)]
    for table in tables:
        table.write_text("onset\tduration\n4\t10\n")
    with pytest.raises(InputError, match=r"events pairs .*sub-2_events\.tsv with .*sub-1_bold"):
        as_subjects([Scans(file, events=table) for file, table in zip(files, tables)])
    as_subjects([Scans(file, events=tables[0]) for file in files])


def test_wrong_event_units_are_detected(rng):
    scans, onsets = make_image(simulate_bold(rng, 100)), np.arange(0, 200, 20)
    with pytest.raises(InputError, match="milliseconds"):
        as_subjects(Scans(scans, events={"onset": onsets, "duration": 500}))
    with pytest.warns(DataWarning, match="end at 50 s but its run lasts 200 s"):
        as_subjects(Scans(scans, events={"onset": onsets / 4, "duration": 5}))


def test_baseline_jump_warns_but_transient_does_not(rng):
    values, runs = simulate_bold(rng, 40), np.arange(40) // 20
    values[..., 10] += 30
    tb.TLSA(1).fit(make_image(values), mask="all")
    tb.TLSA(1).fit(make_image(values + 30 * runs), mask="all", runs=runs)
    with pytest.warns(DataWarning, match="jumps at volume 21"):
        tb.TLSA(1).fit(make_image(values + 30 * runs), mask="all")


def test_runs_of_different_repetition_times_are_rejected(rng):
    runs = [make_image(simulate_bold(rng), tr=tr) for tr in (2, 3)]
    with pytest.raises(InputError, match="from 2 to 3 s"):
        as_subjects(Scans(runs, high_pass=0.02))


def test_covariates_match_file_names_without_bids_entities(rng, tmp_path):
    ages, source = rng.normal(size=8), make_gaussian(SHAPE, AFFINE, [4, 4, 2], 2)
    maps = ages[:, None, None, None] * source + rng.normal(0, 0.05, (8, *SHAPE))
    files = [save_image(tmp_path / f"s{k}_con.nii", values) for k, values in enumerate(maps)]
    table = pd.DataFrame({"ID": range(8), "age": ages})[::-1]
    for images in (files, Maps(files)):
        result = tb.TLSA(1).fit(images, mask=make_full_mask()).contrast(covariates=table, against="age")
        np.testing.assert_allclose(result.effect, 1, atol=0.15)
