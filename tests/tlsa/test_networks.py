"""Connectivity that is corrected for overlap and noise, and its tests across subjects."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter
from scipy.spatial.distance import cdist

import topobayes as tb
from topobayes.tlsa import residuals
from topobayes.tlsa.stats.networks import estimate_network

COORDS = np.argwhere(np.ones((24, 24))).astype(float)
CENTERS = np.array([[x, y] for x in (5.5, 11.5, 17.5) for y in (8.5, 14.5)])
BASIS = np.exp(-cdist(CENTERS, COORDS, "sqeuclidean") / (2 * 2.5**2))
UPPER = np.triu_indices(6, 1)
LOADINGS = np.array([[0.8, 0], [0, 0.8], [0, -0.7], [0.7, 0], [-0.6, 0], [0, 0.6]])
NETWORK = LOADINGS @ LOADINGS.T + np.diag(1 - np.square(LOADINGS).sum(axis=1))


def simulate_noise(rng, count, width=1.0):
    noise = gaussian_filter(rng.normal(size=(count, 24, 24)), (0, width, width), mode="wrap")
    return noise.reshape(count, -1) / noise.std()


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    activities = rng.multivariate_normal(np.zeros(6), NETWORK, (8, 300))
    images = [activity @ BASIS + 0.5 * simulate_noise(rng, 300) for activity in activities]
    return tb.TLSA(6, start=CENTERS).fit(images, COORDS), images


def test_edges_match_simulated_network(study):
    model, images = study
    network = model.connectivity(images)
    assert np.corrcoef(network.mean[UPPER], NETWORK[UPPER])[0, 1] > 0.9
    assert network.significant[np.abs(NETWORK - np.eye(6)) > 0.5].all()


@pytest.mark.parametrize("width", [0, 1, 1.5])
def test_noise_gives_edges_near_zero(study, width):
    noise = simulate_noise(np.random.default_rng(1), 3000, width)
    assert np.abs(study[0].subjects_[0].connectivity(noise)[UPPER]).max() < 0.08


def test_stored_connectivity_matches_images_and_survives_saving(study, tmp_path):
    model, images = study
    expected = model.subjects_[0].connectivity()
    assert_allclose(model.subjects_[0].connectivity(images[0]), expected, atol=0.01)
    model.save(tmp_path / "fit")
    assert_array_equal(tb.TLSA.load(tmp_path / "fit").subjects_[0].connectivity(), expected)


@pytest.mark.parametrize("angle", [0, 0.3])
def test_kernel_gram_matches_dense_kernel(angle):
    coords = COORDS @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    expected = BASIS @ np.exp(-cdist(coords, coords, "sqeuclidean") / 8) @ BASIS.T
    assert_allclose(residuals._compute_kernel_gram(BASIS, coords, 2.0), expected, rtol=0.01)


def test_center_covariance_grows_by_bartlett_factor():
    white = np.random.default_rng(2).normal(size=(2000, 1 + len(COORDS)))
    series = lfilter([0.6], [1, -0.8], white, axis=0)
    ordered = series[:, :1] * BASIS[2] + series[:, 1:]
    shuffled = np.random.default_rng(3).permutation(ordered)
    fits = [tb.TLSA(1).fit(images, COORDS).subjects_[0] for images in (ordered, shuffled)]
    assert np.trace(fits[0].center_cov[0]) / np.trace(fits[1].center_cov[0]) == pytest.approx(4.56, rel=0.15)


def test_transform_orthonormalizes_group_sources(study):
    filters = study[0].transform([np.eye(len(COORDS))] * 8)[0]
    assert_allclose(filters.T @ filters, np.eye(6), atol=1e-6)


def test_partial_correlation_isfc_and_windows_match_definitions(study):
    model, images = study
    series = np.random.default_rng(4).normal(size=(3, 50, 3)) @ [[1, 1, 1], [0, 1, 1], [0, 0, 1]]
    centered = series[0] - series[0].mean(axis=0)
    remainder = centered[:, :2] - centered[:, 2:] @ np.linalg.lstsq(centered[:, 2:], centered[:, :2], None)[0]
    partial = estimate_network(series, "partial", 0.05, 100, 0).matrices[0]
    assert partial[0, 1] == pytest.approx(np.corrcoef(remainder.T)[0, 1])
    standardized = (series - series.mean(axis=1, keepdims=True)) / series.std(axis=1, keepdims=True)
    cross = np.corrcoef(series[0].T, standardized[1:].mean(axis=0).T)[:3, 3:]
    assert_allclose(estimate_network(series, "isfc", 0.05, 100, 0).matrices[0], (cross + cross.T) / 2)
    assert_allclose(model.sliding_connectivity(images, 300)[0][0], model.connectivity(images).matrices[0])


def test_edge_test_controls_family_wise_error():
    studies = np.random.default_rng(5).normal(size=(200, 10, 40, 6))
    rejections = [estimate_network(s, "correlation", 0.05, 512, 0).significant.any() for s in studies]
    assert 0.01 <= np.mean(rejections) <= 0.075


def test_invalid_arguments_are_named(study):
    model, images = study
    with pytest.raises(ValueError, match="8 fitted subjects"):
        model.transform(images[:2])
    with pytest.raises(ValueError, match="same number of images"):
        model.connectivity([images[0][:20], *images[1:]], "isfc")
    with pytest.raises(ValueError, match="full rank"):
        model.connectivity([subject[:4] for subject in images], "partial")
    with pytest.raises(ValueError, match="window"):
        model.sliding_connectivity(images, 301)


@pytest.mark.parametrize("subject_count", [1, 5])
def test_stability_separates_true_sources_from_spurious_ones(subject_count):
    rng = np.random.default_rng(6)
    shape = (subject_count, 60)
    images = list(rng.normal(size=(*shape, 1)) * BASIS[0] + 0.3 * rng.normal(size=(*shape, len(COORDS))))
    model = tb.TLSA(2).fit(images, COORDS)
    stability = tb.tlsa.estimate_stability(model, images, n_resamples=6)
    true_index = cdist(CENTERS[:1], model.group_.centers).argmin()
    assert stability[true_index] > 0.95
    assert stability[1 - true_index] < 0.8
