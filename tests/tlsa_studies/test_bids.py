"""Reading BIDS data sets and fMRIPrep's derivatives."""

import json
import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import first_level_from_bids

from tlsa_studies.fmriprep import CENTERS, MOTION, N_DUMMY, N_VOLUMES, OUTLIER, SPACE, write_dataset
from tlsa_studies.synthetic import read_subject
from topobayes.cli import main
from topobayes.exceptions import DataWarning, InputError
from topobayes.io import read_bids
from topobayes.tlsa.data import as_subjects


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    write_dataset(root := tmp_path_factory.mktemp("bids"), np.random.default_rng(0))
    return root


@pytest.fixture
def root(template, tmp_path):
    return shutil.copytree(template, tmp_path / "study [1]")


def copy_files(root, old, new):
    for path in list(root.rglob(f"*{old}*")):
        shutil.copy(path, path.with_name(path.name.replace(old, new)))


def test_command_recovers_sources_and_contrast(root, tmp_path):
    out = tmp_path / "out"
    options = ["--task", "view", "--contrast", "face - house", "--sources", "2", "--out", str(out)]
    assert not main(["tlsa", str(root), *options])
    sources = pd.read_csv(out / "sources.csv").sort_values("x_mm")
    np.testing.assert_allclose(sources[["x_mm", "y_mm", "z_mm"]], CENTERS, atol=1)
    face_t, house_t = pd.read_csv(out / "contrasts.csv")["t"][sources.index]
    assert face_t > 5 > -5 > house_t
    assert json.loads((out / "summary.json").read_text())["accuracy_p"] < 0.01
    page = (out / "report.html").read_text(encoding="utf-8")
    for text in ("sub-03_ses-2_task-view_run-1_events.tsv", "1, 2, 3, 41.", "response_time", "1 source to 2"):
        assert text in page


@pytest.mark.filterwarnings("ignore")
def test_designs_match_nilearn(template):
    reference = first_level_from_bids(template, "view", SPACE, derivatives_folder="derivatives/fmriprep")
    for subject, model, images, events in zip(as_subjects(read_bids(template)), *reference[:3], strict=True):
        model.set_params(mask_img=False, noise_model="ols").fit(images, events)
        expected = pd.concat(model.design_matrices_)[list(subject.columns)]
        np.testing.assert_allclose(subject.design.matrix, expected, atol=1e-10)


def test_cleaning_matches_regression_on_retained_volumes(root):
    scans = read_bids(root, entities={"sub": "sub-02", "ses": 1}, standardize=False)[0]
    [subject], table = as_subjects(scans), pd.read_csv(scans.confounds[0], sep="\t")
    rows = np.setdiff1d(np.arange(N_DUMMY, N_VOLUMES), OUTLIER)
    nuisance = np.c_[table[[*MOTION, "csf", "white_matter", "cosine00"]], np.vander(range(N_VOLUMES), 2)][
        rows
    ]
    raw = nibabel.load(scans.files[0]).get_fdata()[:, :, 1:].reshape(-1, N_VOLUMES).T[rows]
    expected = raw - nuisance @ np.linalg.lstsq(nuisance, raw, rcond=None)[0]
    np.testing.assert_allclose(read_subject(subject)[0], expected, atol=1e-7)


@pytest.mark.parametrize(
    ("confounds", "widths"), [("simple", [27, 27]), (["rot_?", "motion_outlier*"], [4, 3]), (None, [])]
)
def test_confound_selection_and_mask_intersection(root, confounds, widths):
    subject = as_subjects(read_bids(root / "derivatives/fmriprep", confounds=confounds))[0]
    assert [table.shape[1] for table in subject.confounds or ()] == widths
    assert subject.n_images == 2 * (N_VOLUMES - N_DUMMY)
    assert len(subject.layout.coords) == 12 * 12 * 8


@pytest.mark.parametrize(
    ("old", "new", "message", "selection"),
    [
        ("task-view", "task-hear", r"\['hear', 'view'\].*task", {"task": "view"}),
        (SPACE, "T1w", rf"\['{SPACE}', 'T1w'\].*space", {"space": SPACE}),
        (SPACE, f"{SPACE}_res-2", "res labels", {"entities": {"res": 2}}),
    ],
)
def test_ambiguous_selection_lists_labels(root, old, new, message, selection):
    copy_files(root, old, new)
    with pytest.raises(InputError, match=message):
        read_bids(root)
    assert [len(scans.files) for scans in read_bids(root, **selection)] == [2, 2, 2]


def test_invalid_selections_are_rejected(root):
    copy_files(root, SPACE, "T1w")
    with pytest.raises(InputError, match=r"no image with task-rest; it has \['view'\]"):
        read_bids(root, "rest")
    with pytest.raises(InputError, match="differs between the 3 subjects"):
        read_bids(root, space="T1w")
    next(root.glob("sub-02/*/func/*_events.tsv")).unlink()
    with pytest.raises(InputError, match="1 of 6 runs have no events"):
        read_bids(root, space=SPACE)


def test_separate_derivatives_need_raw_directory(root, tmp_path):
    derivatives = shutil.move(root / "derivatives/fmriprep", tmp_path / "preprocessed")
    for sidecar in derivatives.rglob("*_bold.json"):
        sidecar.unlink()
    with pytest.warns(DataWarning, match="no events.*raw_directory"):
        assert read_bids(derivatives)[0].events is None
    scans = read_bids(derivatives, raw_directory=root)[0]
    assert (scans.tr, len(scans.events)) == (2.0, 2)


def test_events_are_inherited(root):
    for path in sorted(root.glob("sub-0[23]/*/func/*_events.tsv")):
        path.replace(root / "task-view_events.tsv")
    names = [scans.events[0].name for scans in read_bids(root)]
    assert names == ["sub-01_ses-1_task-view_run-1_events.tsv", *["task-view_events.tsv"] * 2]


def test_fit_is_saved_without_untestable_contrast(root, tmp_path, capsys):
    path = next(root.glob("sub-01/ses-2/func/*_events.tsv"))
    path.write_text(path.read_text().replace("house", "chair"))
    options = ["--entity", "sub-01", "--contrast", "face - house", "--no-decoding", "--sources", "2"]
    assert not main(["tlsa", str(root), *options, "--out", str(tmp_path / "out")])
    assert "saved without the test of face - house" in capsys.readouterr().err
    assert (tmp_path / "out/model.topobayes").is_file()
