"""A simulated BIDS data set with fMRIPrep's derivatives."""

import json

import numpy as np
import pandas as pd
from nilearn.glm.first_level import make_first_level_design_matrix

from tlsa_studies.synthetic import make_gaussian, make_image

AFFINE, SHAPE = np.diag([3.0, 3, 3, 1]), (12, 12, 10)
CENTERS = np.array([[9.0, 9, 12], [24, 24, 15]])
TR, START_TIME, N_VOLUMES, N_DUMMY, OUTLIER = 2.0, 0.96, 90, 3, 40
SPACE = "MNI152NLin2009cAsym"
MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]


def write_table(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(table).to_csv(path, sep="\t", index=False, na_rep="n/a")


def write_dataset(root, rng, n_subjects=3, sessions=("1", "2")):
    """Each of two conditions drives one source. Motion drives a third, which is an artefact."""
    derivatives = root / "derivatives/fmriprep"
    derivatives.mkdir(parents=True)
    for directory in (root, derivatives):
        (directory / "dataset_description.json").write_text('{"Name": "test", "BIDSVersion": "1.9.0"}')
    (root / "task-view_bold.json").write_text(json.dumps({"RepetitionTime": TR}))
    sources = np.array([make_gaussian(SHAPE, AFFINE, center, 5) for center in [*CENTERS, [9, 27, 6]]])
    for subject in range(1, n_subjects + 1):
        for index, session in enumerate(sessions):
            stem = f"sub-0{subject}/ses-{session}/func/sub-0{subject}_ses-{session}_task-view_run-1"
            types = rng.permutation(["face", "house"] * 4)
            events = pd.DataFrame({"onset": 8.5 + 20 * np.arange(8), "duration": 8.0, "trial_type": types})
            write_table(root / f"{stem}_events.tsv", events.assign(response_time=0.5))
            design = make_first_level_design_matrix(START_TIME + TR * np.arange(N_VOLUMES), events)
            confounds = simulate_confounds(rng, design["face"].to_numpy(), has_outlier=index == 0)
            write_table(derivatives / f"{stem}_desc-confounds_timeseries.tsv", confounds)
            weights = 4 * np.c_[design[["face", "house"]], confounds["trans_x"]]
            bold = 1000 + np.tensordot(sources, weights, (0, 1)) + rng.normal(size=(*SHAPE, N_VOLUMES))
            bold[..., :N_DUMMY] += 1000 * sources[2, ..., None] * [0.3, 0.12, 0.04]
            bold[..., OUTLIER] += 200 * sources[2] * (index == 0)
            mask = np.ones(SHAPE, np.uint8)
            mask[:, :, -index] = 0
            prefix = f"{derivatives / stem}_space-{SPACE}"
            make_image(bold.astype(np.float32), AFFINE, tr=1).to_filename(
                f"{prefix}_desc-preproc_bold.nii.gz"
            )
            make_image(mask, AFFINE).to_filename(f"{prefix}_desc-brain_mask.nii.gz")
            sidecar = {"RepetitionTime": TR, "SliceTimingCorrected": True, "StartTime": START_TIME}
            (root / f"{prefix}_desc-preproc_bold.json").write_text(json.dumps(sidecar))
    return derivatives


def simulate_confounds(rng, response, has_outlier):
    columns = {name: rng.normal(size=N_VOLUMES) for name in [*MOTION, "csf", "white_matter"]}
    columns["trans_x"] += response
    for name, values in list(columns.items()):
        derivative = np.r_[np.nan, np.diff(values)]
        columns |= {f"{name}_derivative1": derivative, f"{name}_power2": values**2}
        columns[f"{name}_derivative1_power2"] = derivative**2
    columns["cosine00"] = np.cos(np.pi * (np.arange(N_VOLUMES) + 0.5) / N_VOLUMES)
    columns |= {f"non_steady_state_outlier0{k}": np.eye(N_VOLUMES)[k] for k in range(N_DUMMY)}
    return columns | ({"motion_outlier00": np.eye(N_VOLUMES)[OUTLIER]} if has_outlier else {})
