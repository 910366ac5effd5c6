from pathlib import Path

import nibabel
import numpy as np
import pandas as pd


def test_run_without_design_writes_and_draws_network(run):
    rng, shape = np.random.default_rng(0), (14, 10, 8)
    coords = np.indices(shape).reshape(3, -1).T
    basis = np.exp(-np.square(coords - np.array([[[3, 4, 4]], [[10, 5, 3]]])).sum(axis=2) / 4)
    files = [f"sub-{number}_bold.nii" for number in range(1, 7)]
    for file in files:
        activity = rng.multivariate_normal([0, 0], [[1, -0.7], [-0.7, 1]], 80)
        images = 1000 + 2 * activity @ basis + rng.normal(size=(80, len(coords)))
        nibabel.Nifti1Image(images.T.reshape(*shape, -1).astype("f4"), np.diag([3.0, 3, 3, 1])).to_filename(
            file
        )
    run("tlsa", *files, "--mask", "all", "--sources", 2, "--out", "out")
    [edge] = pd.read_csv("out/network.csv").itertuples()
    assert -0.8 < edge.correlation < -0.6
    assert edge.significant
    assert "mean of 6 subjects" in Path("out/report.html").read_text("utf-8")
