"""The core's passes over tiles, against dense NumPy and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from topobayes._core import tlsa as core
from topobayes.tlsa.fit.state import SubjectPrior, SubjectState


def compute_images(parameters, coords, timed):
    axes = coords.shape[1]
    widths = np.exp(parameters[:, [axes] * (axes - 1) + [axes + timed]])
    return np.exp(-(((coords - parameters[:, None, :axes]) / widths[:, None]) ** 2).sum(axis=2) / 2)


def make_problem(rng, axes, timed, features, rows, sources):
    coords = rng.uniform(0, 10, (features, axes))
    truth = np.hstack([rng.uniform(1, 9, (sources, axes)), rng.uniform(0, 0.7, (sources, 1 + timed))])
    data = rng.normal(size=(rows, sources)) @ compute_images(truth, coords, timed)
    data += rng.normal(0, 0.05, data.shape)
    subject = core.SubjectData(core.TiledGeometry(coords, timed), None, True, rows)
    subject.set_rows(0, data)
    free = np.full(truth.shape[1], np.inf)
    return (
        coords,
        truth,
        data,
        subject,
        SubjectPrior(truth + 0.1, np.eye(len(free)), -free, free, False, 1.0, 1.0),
    )


SHAPES = [(1, False, 21, 1, 1), (2, False, 257, 7, 6), (3, False, 2500, 13, 23), (3, True, 1100, 2, 3)]


@pytest.mark.parametrize("shape", SHAPES)
def test_weights_are_the_ridge_solution(level, rng, shape):
    coords, truth, data, subject, _ = make_problem(rng, *shape)
    basis = compute_images(truth, coords, shape[1])
    assert_allclose(core.compute_gaussian_images(truth, coords, shape[1]), basis, atol=1e-14)
    expected = np.linalg.solve(basis @ basis.T + 0.3 * np.eye(len(basis)), basis @ data.T).T
    activity, error = subject.project(truth, 0.3)
    assert_allclose(activity, expected, atol=1e-10)
    assert error == pytest.approx(((data - expected @ basis) ** 2).sum(), rel=1e-9)


@pytest.mark.parametrize("shape", SHAPES)
def test_covariance_matches_a_finite_difference_jacobian(level, rng, shape):
    coords, truth, _, subject, prior = make_problem(rng, *shape)
    state = SubjectState(*core.initialize_subject(subject, truth, prior))
    activity, basis = subject.project(truth, state.ridge)[0], compute_images(truth, coords, shape[1])
    sources, size = truth.shape
    derivatives = [
        compute_images(truth + h, coords, shape[1]) - compute_images(truth - h, coords, shape[1])
        for h in 1e-5 * np.eye(size)
    ]
    derivatives = np.stack(derivatives, axis=1).reshape(sources * size, -1) / 2e-5
    coefficients = np.linalg.solve(basis @ basis.T + state.ridge * np.eye(sources), basis @ derivatives.T)
    hessian = (
        derivatives
        @ (derivatives.T - basis.T @ coefficients)
        * np.kron(activity.T @ activity, np.ones((size, size)))
    )
    joint = np.linalg.inv(state.noise_precision * hessian + np.eye(len(hessian)))
    expected = np.einsum("kikj->kij", joint.reshape(sources, size, sources, size))
    assert_allclose(
        core.compute_joint_covariance(subject, state, prior)[0].reshape(expected.shape), expected, atol=1e-7
    )


def test_removal_loss_matches_refit(rng):
    _, truth, _, subject, prior = make_problem(rng, 2, False, 300, 4, 5)
    state = SubjectState(*core.initialize_subject(subject, truth, prior))._replace(
        ridge=0.0, noise_precision=2.0
    )

    def error(*dropped):
        return subject.project(np.delete(truth, list(dropped), axis=0) if dropped else truth, 0.0)[1]

    assert_allclose(
        core.compute_removal_loss(subject, state, []), [error(k) - error() for k in range(5)], rtol=1e-7
    )
    assert_allclose(
        core.compute_removal_loss(subject, state, [3, 1]),
        np.diff([error(), error(3), error(3, 1)]),
        rtol=1e-7,
    )


@pytest.mark.parametrize("shape", [(40,), (19, 23), (9, 11, 30)])
def test_separable_scores_match_direct_ones(level, rng, shape):
    coords = np.argwhere(rng.random(shape) < 0.9).astype(float)
    placed = np.append(coords[5], 0.3)[None]
    missing = np.append(np.array(shape) * 0.6, 0.6)[None]
    data = rng.normal(size=(6, 2)) @ compute_images(np.vstack([placed, missing]), coords, False)
    geometry = core.TiledGeometry(coords, False)
    subject = core.SubjectData(geometry, None, True, 6)
    subject.set_rows(0, data)
    candidates = core.CandidateLattices(
        geometry.lower, geometry.upper, np.outer([1.2, 2], np.ones(len(shape))), len(shape)
    )
    best, scores = candidates.select(candidates.score(subject, placed, 0.0), 1, 0.5)
    assert np.abs(best - missing).max() <= 1.01
    assert_allclose(scores, core.score_candidates(subject, placed, 0.0, best), rtol=1e-3)


def test_swapped_sources_are_matched(rng):
    group, order = rng.uniform(0, 50, (6, 3)), [0, 4, 2, 3, 1, 5]
    assert core.match_source_order(group[order] + 0.1, (group, np.ones(3), 0.0)) == order


@pytest.mark.parametrize("shape", [(9, 11, 7), (12, 10, 1), (15, 14)])
@pytest.mark.parametrize("oblique", [False, True])
def test_centres_are_confined_to_the_voxels(rng, shape, oblique):
    axes = len(shape)
    voxels = np.argwhere(np.ones(shape))
    voxels = voxels[np.linalg.norm((2 * voxels + 1) / shape - 1, axis=1) < 1]
    rotation = np.linalg.qr(rng.normal(size=(axes, axes)))[0] if oblique else np.eye(axes)
    affine = np.diag([3, 3.5, 6][:axes]) @ rotation
    geometry = core.TiledGeometry(voxels @ affine - 40, False)
    inside = (voxels + rng.uniform(-0.49, 0.49, voxels.shape) * (np.array(shape) > 1)) @ affine - 40
    assert_array_equal(geometry.confine(inside), inside)
    moved = (geometry.confine(rng.uniform(-5, 20, (200, axes)) @ affine - 40) + 40) @ np.linalg.inv(affine)
    assert {tuple(voxel) for voxel in moved.round().astype(int)} <= {tuple(voxel) for voxel in voxels}


def test_pair_pruning_preserves_covariance(rng):
    coords, truth, data, exact, prior = make_problem(rng, 2, False, 9000, 6, 40)
    truth[:, 2] = np.log(0.6)
    truncated = core.SubjectData(core.TiledGeometry(coords, False), None, False, len(data))
    truncated.set_rows(0, data)
    state = SubjectState(*core.initialize_subject(exact, truth, prior))._replace(inflation=1.0)
    expected, pruned = (
        core.compute_joint_covariance(subject, state, prior)[0] for subject in (exact, truncated)
    )
    assert (np.linalg.norm(pruned - expected, axis=1) < 0.02 * np.linalg.norm(expected, axis=1)).all()
