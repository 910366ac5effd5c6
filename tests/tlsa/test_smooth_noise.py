import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.stats import chi2

import topobayes as tb

SHAPE = (56, 56)
COORDS = np.argwhere(np.ones(SHAPE)).astype(float)
TEMPLATE = np.array([[14.0, 15], [40, 18], [27, 41]])


def simulate_smooth_study(rng, n_subjects, n_images, peak, jitter, smoothing=1.5):
    centers = TEMPLATE + rng.normal(0, jitter, (n_subjects, *TEMPLATE.shape))
    sources = np.exp(-np.square(COORDS - centers[:, :, None]).sum(axis=3) / (2 * 3**2))
    noise = rng.normal(size=(n_subjects, n_images, *SHAPE))
    noise = gaussian_filter(noise, (0, 0, smoothing, smoothing), mode="wrap").reshape(
        n_subjects, n_images, -1
    )
    weights = peak * rng.choice([-1, 1], (n_subjects, n_images, len(TEMPLATE)))
    return list(weights @ sources + noise / noise.std()), centers


def compute_coverage(fits, centers):
    inside = []
    for fit, truth in zip(fits, centers):
        order = np.linalg.norm(truth[:, None] - fit.centers, axis=2).argmin(axis=1)
        errors = fit.centers[order] - truth
        distances = np.einsum("ki,kij,kj->k", errors, np.linalg.inv(fit.center_cov[order]), errors)
        inside += list(distances < chi2.ppf(0.95, 2))
    return np.mean(inside)


@pytest.mark.parametrize("n_images", [1, 4])
def test_single_subject_coverage_and_inflation(rng, n_images):
    images, centers = simulate_smooth_study(rng, 80, n_images, peak=8, jitter=1)
    fits = [tb.TLSA(3).fit(each, COORDS).subjects_[0] for each in images]
    assert 0.89 <= compute_coverage(fits, centers) <= 0.99
    # Smoothing by s multiplies the variance along a Gaussian's slope by 4π s² (1 + s²/σ²)⁻².
    assert np.median([fit.noise_inflation for fit in fits]) == pytest.approx(18.1, rel=0.2)


@pytest.mark.parametrize(("peak", "jitter"), [(3, 0.4), (6, 1), (30, 1), (30, 0.4)])
def test_coupling_estimates_between_subject_spread(rng, peak, jitter):
    spreads, coverages = [], []
    for _ in range(5):
        images, centers = simulate_smooth_study(rng, 40, 1, peak, jitter)
        model = tb.TLSA(3).fit(images, COORDS)
        spreads.append(model.group_.coupling[:2] ** -0.5)
        coverages.append(compute_coverage(model.subjects_, centers))
        assert (np.diff(model.objective_) >= 0).all()
        assert np.median([fit.noise_precision for fit in model.subjects_]) == pytest.approx(1, rel=0.15)
    assert np.mean(spreads) == pytest.approx(jitter, rel=0.3)
    assert 0.89 <= np.mean(coverages) <= 0.99


def test_inaccurate_start_does_not_inflate_noise(rng):
    images, _ = simulate_smooth_study(rng, 10, 1, peak=30, jitter=1, smoothing=0)
    placed = tb.TLSA(3).fit(images, COORDS)
    given = tb.TLSA(3, start=placed.group_.centers + 2).fit(images, COORDS)
    for one, other in zip(placed.subjects_, given.subjects_):
        np.testing.assert_allclose(one.centers, other.centers, atol=0.01)
        assert other.noise_inflation < 1.6


@pytest.mark.parametrize("seed", range(6))
def test_unconverged_sources_do_not_inflate_noise(seed):
    study = tb.tlsa.simulate_study(5, 3, (17, 16, 13), 40, 4, noise=0.5, seed=seed)
    model = tb.TLSA(5).fit(study.images, study.coords, study.design)
    assert max(fit.noise_inflation for fit in model.subjects_) < 1.6
    assert study.center_errors(model).max() < 0.25


@pytest.mark.parametrize("has_design", [True, False])
def test_smooth_noise_does_not_raise_the_recommended_number(rng, has_design):
    noise = simulate_smooth_study(rng, 1, 30, peak=0, jitter=0)[0][0]
    sources = np.exp(-np.square(COORDS - TEMPLATE[:, None]).sum(axis=2) / (2 * 3**2))
    design = rng.normal(0, 2, (30, 3))
    images, runs = design @ sources + noise, np.repeat(range(3), 10)
    counts = tb.choose_n_sources([2, 3, 4, 6, 12], images, COORDS, design if has_design else None, runs=runs)
    assert counts.recommended == 3
