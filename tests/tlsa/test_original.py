"""The published loop, against the output of the MATLAB toolbox."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import topobayes as tb

GOLDEN = dict(np.load(Path(__file__).parents[1] / "golden/tlsa.npz"))


def evaluate_radial_basis(parameters, coords):
    offsets, spread = (coords - parameters[:2]).T, np.exp(parameters[2])
    distances = (offsets**2).sum(axis=0) / spread
    image = np.exp(-distances)
    return image, image * np.vstack([2 * offsets / spread, distances])


@pytest.mark.parametrize(("case", "subjects", "beta"), [("coupled", 3, 20), ("single", 1, 0)])
@pytest.mark.parametrize(("stage", "iterations"), [("first", 1), ("converged", 300)])
def test_matches_matlab(level, case, subjects, beta, stage, iterations):
    model = tb.TLSA(
        3,
        evaluate_radial_basis,
        updates="original",
        max_iterations=iterations,
        start=GOLDEN["start"],
        bounds=([-np.inf, -np.inf, -8], [np.inf, np.inf, 0]),
        prior_mean=[0.5, 0.5, -3.5],
        prior_precision=[0.01, 0.01, 2],
        beta=beta,
        nu=1,
        rho=1,
    ).fit(list(GOLDEN["images"][:subjects]), GOLDEN["coords"], list(GOLDEN["design"][:subjects]))
    found = {
        "omega": [subject.parameters for subject in model.subjects_],
        "weights": [subject.weights for subject in model.subjects_],
        "noise_precision": [subject.noise_precision for subject in model.subjects_],
    }
    if beta:
        found |= {"group_omega": model.group_.parameters, "coupling": model.group_.coupling}
    for name, values in found.items():
        assert_allclose(values, GOLDEN[f"{case}_{stage}_{name}"], rtol=1e-6, err_msg=name)
    assert len(model.objective_) == iterations
    assert model.converged_ == (stage == "converged")
