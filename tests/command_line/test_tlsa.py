import json
import re
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from topobayes.exceptions import InputError
from topobayes.workflows.study import expand_patterns, find_image_files, read_study

SHAPE = (12, 10, 8)
AFFINE = nibabel.affines.from_matvec(np.diag([-3.0, 3, 3]), [20, -10, 0])
CENTERS = np.array([[-5.0, 10, 12], [11, -2, 9]])
COORDS = nibabel.affines.apply_affine(AFFINE, np.indices(SHAPE).reshape(3, -1).T)
BASIS = np.exp(-((COORDS - CENTERS[:, None]) ** 2).sum(axis=2) / (2 * 4.0**2))


def save_image(path, images):
    Path(path).parent.mkdir(exist_ok=True)
    nibabel.Nifti1Image(images.T.reshape(*SHAPE, -1).astype(np.float32), AFFINE).to_filename(path)
    return path


def read_centers(path, columns):
    return pd.read_csv(path).sort_values(columns[0])[columns]


@pytest.fixture
def scans(run, rng):
    """Eight runs in one file. Each of two conditions drives one source."""
    codes = np.tile(np.repeat([0, 2, 1, 2], 3), 16)
    save_image(
        "bold.nii", 1000 + 3 * np.eye(3)[codes, :2] @ BASIS + rng.normal(size=(len(codes), len(COORDS)))
    )
    labels = np.array(["<i>$face$", "house", "rest"])[codes]
    pd.DataFrame({"label": labels, "run": np.arange(len(codes)) // 24}).to_csv("labels.csv", index=False)
    return ["tlsa", "bold.nii", "--mask", "all", "--labels", "labels.csv", "--sources", 2, "--out", "out"]


def test_scans_produce_report(run, scans):
    run(*scans, "--contrast", "house - rest")
    np.testing.assert_allclose(read_centers("out/sources.csv", ["x_mm", "y_mm", "z_mm"]), CENTERS, atol=1)
    assert nibabel.load("out/sources.nii.gz").shape == (*SHAPE, 2)
    contrast = nibabel.load("out/contrast-1.nii.gz").get_fdata()
    assert np.linalg.norm(COORDS[contrast.argmax()] - CENTERS[1]) < 3
    decoded = pd.read_csv("out/decoded.csv")
    accuracy = json.loads(Path("out/summary.json").read_text())["accuracy"]
    assert accuracy == (decoded.true == decoded.decoded).mean() > 0.9
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "&lt;i&gt;$face$" in page
    assert "<i>" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--contrast", "house - chair"], "chair"),
        (["labels.csv"], "is a table"),
        (["bold.nii"], "given twice"),
        (["run-*.nii"], "no file matches"),
        (["--kind", "maps", "--tr", "2"], "--tr is for time series, and cannot be used with --kind maps"),
        (["--kind", "maps"], "use --kind scans"),
        (["--lag", "4", "--tr", "2000"], "in seconds as --tr"),
        (["--confound-columns", "x"], "--confound-columns is ['x'] but --confounds was not given"),
    ],
)
def test_invalid_option_writes_no_output(run, scans, options, message):
    assert message in run(*scans, *options, fails=True)
    assert not Path("out").exists()


def test_invalid_covariates_are_rejected_before_fit(run, scans):
    Path("subjects.csv").write_text("age\n1\n2\n3\n")
    options = ["--contrast", "house - rest", "--covariates", "subjects.csv", "--checkpoint", "progress"]
    assert "3 rows but there are 8 runs" in run(*scans, *options, fails=True)
    assert not Path("progress").exists()


def test_events_and_confounds_in_one_run(run, rng):
    response = np.roll(np.arange(120) % 20 < 10, 3)  # blocks of 20 s, seen 6 s later
    drift = rng.normal(size=120)
    save_image("bold.nii", 100 + np.c_[3 * response, 9 * drift] @ BASIS + rng.normal(size=(120, len(COORDS))))
    pd.DataFrame({"onset": np.arange(0, 240, 40), "duration": 20, "trial_type": "task"}).to_csv(
        "e.csv", index=False
    )
    pd.DataFrame({"drift": drift, "other": response * 1}).to_csv("c.csv", index=False)
    options = ["--events", "e.csv", "--tr", 2, "--confounds", "c.csv", "--confound-columns", "drift"]
    run("tlsa", "bold.nii", "--mask", "all", *options, "--sources", 1, "--out", "out")
    np.testing.assert_allclose(read_centers("out/sources.csv", ["x_mm", "y_mm", "z_mm"]), CENTERS[:1], atol=1)
    assert "<li>Held-out decoding: " in Path("out/report.html").read_text(encoding="utf-8")


def test_matlab_struct_array_input(run, rng):
    designs = rng.normal(size=(2, 20, 2))
    rows = [(x, 3 * x @ BASIS + rng.normal(size=(20, len(COORDS))), COORDS) for x in designs]
    savemat("data.mat", {"data": np.array(rows, [(name, object) for name in "XYR"])})
    run("tlsa", "data.mat", "--sources", 2, "--out", "out")
    np.testing.assert_allclose(read_centers("out/sources.csv", ["x", "y", "z"]), CENTERS, atol=1)
    assert len(pd.read_csv("out/subject_sources.csv")) == len(pd.read_csv("out/weights.csv")) == 4


def test_files_are_grouped_by_bids_subject_with_their_own_tables(run, rng):
    for subject in (10, 2):
        for number in (1, 2):
            stem = f"sub-{subject}/run-{number}"
            save_image(f"{stem}.nii", rng.normal(size=(6 + subject + number, len(COORDS))))
            Path(f"{stem}.tsv").write_text("label\n" + "a\n" * (3 + subject + number) + "b\n" * 3)
    study = read_study(
        find_image_files(["sub-*/*.nii"]), None, False, {"labels": expand_patterns(["sub-*/*.tsv"])}, {}
    )
    assert [(subject.kind, subject.n_images) for subject in study] == [("scans", 19), ("scans", 35)]


def test_numbers_sorted_as_text_are_rejected():
    with pytest.raises(InputError, match=r"run-10\.nii comes before run-2\.nii"):
        find_image_files(["run-1.nii", "run-10.nii", "run-2.nii"])
    assert find_image_files(["run-2.nii", "run-1.nii"]) == ["run-2.nii", "run-1.nii"]


def test_haxby_accuracy_exceeds_chance(run, data):
    directory = data / "images/haxby"
    options = ["--mask", directory / "mask.nii.gz", "--labels", directory / "labels.tsv", "--ignore", "rest"]
    run("tlsa", directory / "bold.nii.gz", *options, "--sources", 15, "--out", "out")
    assert json.loads(Path("out/summary.json").read_text())["accuracy"] > 0.3


def test_wager_counts_each_analyze_pair_once(run, data):
    directory = data / "images/wager"
    options = ["--covariates", directory / "covariates.tsv", "--against", "Y_Reappraisal_Success"]
    options += ["--orientation", "radiological"]
    assert "to 30 images" in run(
        "tlsa", directory / "con_*", *options, "--mask", "mni", "--sources", 5, "--out", "out"
    )
    assert len(pd.read_csv("out/contrasts.csv")) == 5


def test_demo_recovers_simulated_truth(run):
    printed = run("demo")
    assert float(re.search(r"median error of ([\d.]+) cm", printed)[1]) < 6
    assert int(re.search(r"Of 24 true sources, (\d+)", printed)[1]) >= 22
    assert len(list(Path("topobayes-demo").glob("*/report.html"))) == 2
    assert "--force" in run("demo", fails=True)
