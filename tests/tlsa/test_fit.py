import pickle

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.stats import chi2
from threadpoolctl import threadpool_limits

import topobayes as tb
from topobayes.tlsa import ConvergenceWarning, simulate_study
from topobayes.tlsa.basis import Basis
from topobayes.tlsa.data import as_subjects
from topobayes.tlsa.execution.local import LocalExecutor
from topobayes.tlsa.fit import loop
from topobayes.tlsa.fit.initialization import initialize_fit
from topobayes.tlsa.fit.settings import FitSettings


def fit_study(study, n_sources=None, *arguments, **options):
    model = tb.TLSA(n_sources or len(study.widths), *arguments, **options)
    return model.fit(study.images, study.coords, study.design)


def test_recovers_sources(level, study):
    model = fit_study(study)
    assert model.converged_
    assert study.center_errors(model).max() < 0.3
    for subject, truth, weights in zip(model.subjects_, study.centers, study.weights):
        order = cdist(truth, subject.centers).argmin(axis=1)
        assert_array_equal(order, cdist(truth, model.group_.centers).argmin(axis=1))
        assert_allclose(subject.widths[order], study.widths, rtol=0.05)
        assert_allclose(subject.weights[:, order], weights, atol=0.2)
        assert subject.noise_precision == pytest.approx(4, rel=0.02)
    assert_allclose(model.group_.coupling[:3] ** -0.5, 0.3, rtol=0.5)


def test_reaches_the_mode_of_the_posterior(gaussian):
    study = simulate_study(2, 1, (14, 13), 12, 3, noise=0.4)
    mean, precision = np.array([6, 6, 0.5]), np.array([0.5, 0.5, 3])
    subject = fit_study(study, prior_mean=mean, prior_precision=precision, tolerance=1e-12).subjects_[0]
    [images], [design] = study.images, study.design

    def compute_cost(values):
        parameters, weights = values[:6].reshape(2, 3), values[6:].reshape(3, 2)
        basis = np.array([gaussian(source, study.coords)[0] for source in parameters])
        error = ((images - design @ weights @ basis) ** 2).sum() + subject.ridge * (
            (design @ weights) ** 2
        ).sum()
        return (subject.noise_precision * error + ((parameters - mean) ** 2 @ precision).sum()) / 2

    found = np.append(subject.parameters, subject.weights)
    assert_allclose(minimize(compute_cost, found + 0.05).x, found, atol=2e-4)


@settings(max_examples=25)
@given(
    st.integers(1, 8),
    st.integers(1, 3),
    st.sampled_from([None, 1, 3]),
    st.sampled_from([0, 0.3, 30]),
    st.sampled_from([None, 0, 5]),
)
def test_objective_is_monotonic(n_sources, n_subjects, n_covariates, noise, beta):
    study = simulate_study(3, n_subjects, (13, 11), 6, n_covariates, noise, seed=n_sources)
    model = fit_study(study, n_sources, beta=beta)
    assert (np.diff(model.objective_) >= 0).all()
    for subject in model.subjects_:
        assert np.isfinite(subject.weights).all()
        assert np.linalg.eigvalsh(subject.parameter_cov).min() > 0


def test_coordinate_update_is_monotonic(study):
    basis = Basis("spatial")
    executor = LocalExecutor(as_subjects(study.images, study.coords, study.design), basis)
    config, state = initialize_fit(executor, FitSettings.from_estimator(tb.TLSA(9)), basis)
    for _ in range(15):
        state = loop.update_parameters(executor, config, state, rounds=1)
    assert np.diff(state.objective).min() > -1e-6


def test_a_checkpoint_resumes_to_the_same_result(study):
    def make_executor():
        return LocalExecutor(as_subjects(study.images, study.coords, study.design), Basis("spatial"))

    first = make_executor()
    config, state = initialize_fit(first, FitSettings.from_estimator(tb.TLSA(7)), Basis("spatial"))
    checkpoint = pickle.dumps((config, state))
    assert len(checkpoint) < 10_000
    assert (
        loop.run_iteration(first, config, state, 0).objective
        == loop.run_iteration(make_executor(), *pickle.loads(checkpoint), 0).objective
    )


def test_warns_without_convergence(study):
    with pytest.warns(ConvergenceWarning, match="max_iterations=1"):
        assert not fit_study(study, max_iterations=1).converged_


def test_threads_do_not_change_the_result():
    study, results = simulate_study(30, 2, (24, 22, 20), 25, None), []
    for threads in (1, 3):
        with threadpool_limits(threads, "openmp"):
            results.append(fit_study(study).subjects_[1])
    for name in ("parameters", "parameter_cov", "weights"):
        assert_array_equal(*(getattr(result, name) for result in results))


@pytest.mark.parametrize(("n_subjects", "n_covariates"), [(1, None), (1, 4), (8, 4)])
def test_credible_region_coverage_under_smooth_noise(rng, n_subjects, n_covariates):
    inside = []
    for seed in range(64 // n_subjects):
        study = simulate_study(4, n_subjects, (30, 30), 20, n_covariates, noise=0, seed=seed)
        voxels = (slice(None), *study.coords.astype(int).T)
        for images in study.images:
            images += 1.5 * gaussian_filter(rng.normal(size=(20, 30, 30)), (0, 1.2, 1.2), mode="wrap")[voxels]
        for subject, truth in zip(fit_study(study).subjects_, study.centers):
            order = cdist(truth, subject.centers).argmin(axis=1)
            errors = subject.centers[order] - truth
            distances = np.einsum("ki,kij,kj->k", errors, np.linalg.inv(subject.center_cov[order]), errors)
            inside.extend(distances < chi2.ppf(0.95, 2))
    assert 0.88 <= np.mean(inside) <= 0.99


def test_credible_region_coverage():
    inside, group_inside = [], []
    for seed in range(6):
        study = simulate_study(4, 10, (24, 24), 12, 3, noise=1.2, seed=seed)
        model = fit_study(study)
        order = cdist(study.centers.mean(axis=0), model.group_.centers).argmin(axis=1)
        for sources, truth in zip(
            [model.group_, *model.subjects_], [study.centers.mean(axis=0), *study.centers]
        ):
            errors = sources.centers[order] - truth
            distances = np.einsum("ki,kij,kj->k", errors, np.linalg.inv(sources.center_cov[order]), errors)
            (group_inside if sources is model.group_ else inside).extend(distances < chi2.ppf(0.95, 2))
    assert 0.9 <= np.mean(inside) <= 0.99
    assert np.mean(group_inside) >= 0.9


def test_uncoupled_fit_matches_single_subject_fit(study):
    together = fit_study(study, beta=0)
    alone = tb.TLSA(5).fit(study.images[1], study.coords, study.design[1])
    assert together.group_.coupling is None
    assert cdist(alone.subjects_[0].centers, together.subjects_[1].centers).min(axis=1).max() < 0.005
    assert_array_equal(alone.group_.centers, alone.subjects_[0].centers)


def test_per_subject_scattered_coords(rng, gaussian):
    truth, images, coords = np.array([[3, 4, 0.2], [8, 7, 0.0]]), [], []
    for features, n_images in [(500, 5), (333, 9)]:
        coords.append(rng.uniform(0, 11, (features, 2)))
        basis = np.array([gaussian(source, coords[-1])[0] for source in truth])
        images.append(rng.normal(size=(n_images, 2)) @ basis + rng.normal(0, 0.05, (n_images, features)))
    for subject in tb.TLSA(2).fit(images, coords).subjects_:
        assert cdist(truth, subject.parameters).min(axis=1).max() < 0.05


def test_custom_basis_matches_builtin_basis(study, gaussian):
    initial = np.column_stack([study.centers[0] + 0.6, np.full(5, 0.7)])
    options = {"start": initial, "prior_mean": [8, 8, 6, 1], "prior_precision": [0.01] * 4, "beta": 3}
    custom, built_in = fit_study(study, 5, gaussian, **options), fit_study(study, **options)
    assert_allclose(custom.subjects_[2].parameters, built_in.subjects_[2].parameters, atol=2e-3)
    assert_allclose(custom.subjects_[2].parameter_cov, built_in.subjects_[2].parameter_cov, atol=1e-5)
    assert not hasattr(custom.subjects_[0], "centers")


def test_custom_basis_is_initialized_within_bounds(gaussian):
    study = simulate_study(3, 1, (20, 20), 20, 4, noise=0.3)
    found = fit_study(study, 3, gaussian, bounds=([0, 0, 0], [19, 19, 1.5])).subjects_[0].parameters
    assert cdist(study.centers[0], found[:, :2]).min(axis=1).max() < 0.2


def test_bounds_hold_for_subjects_and_group(study):
    model = fit_study(study, bounds=([5, 0, 0, 0.8], [11, 20, 20, 0.8]))
    for sources in (model.group_, *model.subjects_):
        assert ((sources.centers[:, 0] >= 5) & (sources.centers[:, 0] <= 11)).all()
        assert_allclose(sources.widths, np.exp(0.8))


def test_a_rank_deficient_design_gives_minimum_norm_weights(study):
    design = study.design[0] @ np.column_stack([np.eye(4), [1, 2, 0, 0]])
    full, deficient = (
        tb.TLSA(5).fit(study.images[0], study.coords, x).subjects_[0] for x in (study.design[0], design)
    )
    assert_allclose(deficient.weights, np.linalg.pinv(design) @ study.design[0] @ full.weights, atol=1e-8)


@pytest.mark.parametrize(("shape", "n_images"), [((20, 18, 1), 9), ((20, 18), 9), ((20, 18), 1), ((60,), 9)])
def test_single_slices_and_few_images_fit(shape, n_images):
    study = simulate_study(2, 1, shape, n_images, None, noise=0.01, jitter=0)
    axes = np.array(shape) > 1
    centers = fit_study(study).subjects_[0].centers
    assert cdist(study.centers[0][:, axes], centers[:, axes]).min(axis=1).max() < 0.1


@pytest.mark.parametrize(("gain", "unit"), [(100, 1e-3), (1e-6, 1e3)])
def test_fit_is_invariant_to_units(study, gain, unit):
    rescaled = tb.TLSA(5).fit([y * gain for y in study.images], study.coords * unit - 7, study.design)
    expected, found = fit_study(study).subjects_[0], rescaled.subjects_[0]
    assert_allclose((found.centers + 7) / unit, expected.centers, atol=1e-5)
    assert_allclose(found.weights / gain, expected.weights, atol=1e-5)
    assert_allclose(found.center_cov / unit**2, expected.center_cov, atol=1e-7)


def test_spatiotemporal_sources_in_seconds_or_milliseconds(rng):
    sensors, times = rng.normal(size=(30, 2)), np.arange(80) / 100
    coords = np.column_stack([np.repeat(sensors, 80, axis=0), np.tile(times, 30)])
    truth = np.array([[0.5, 0.3, 0.2, 0.8, 0.03], [-0.6, 0, 0.5, 1.0, 0.08]])
    basis = np.exp(-(((coords - truth[:, None, :3]) / truth[:, None, [3, 3, 4]]) ** 2).sum(axis=2) / 2)
    images = rng.normal(size=(6, 2)) @ basis + rng.normal(0, 0.05, (6, len(coords)))
    for unit in (1, 1000):
        subject = tb.TLSA(2, "spatiotemporal").fit(images, coords * [1, 1, unit]).subjects_[0]
        found = np.column_stack([subject.centers / [1, 1, unit], subject.widths, subject.time_widths / unit])
        assert_allclose(found[found[:, 2].argsort()], truth, atol=0.02)


def test_excess_sources_have_bounded_weights_and_centers():
    study = simulate_study(2, 2, (13, 13, 11), 20, 2)
    model = fit_study(study, 60)
    for sources in (model.group_, *model.subjects_):
        assert cdist(sources.centers, study.coords, "chebyshev").min(axis=1).max() < 0.5
    assert max(np.abs(subject.weights).max() for subject in model.subjects_) < 3 * np.abs(study.weights).max()


def test_no_design_gives_time_courses_and_connectivity():
    study = simulate_study(4, 2, (16, 16, 12), 50, None, noise=0.3)
    subject = fit_study(study).subjects_[1]
    order = cdist(study.centers[1], subject.centers).argmin(axis=1)
    assert_allclose(subject.transform(study.images[1]), subject.weights, atol=1e-4)
    assert_allclose(subject.transform(subject.inverse_transform(np.eye(4))), np.eye(4), atol=0.01)
    basis = subject.basis()[order]
    norms = np.linalg.norm(basis, axis=1)
    values, vectors = np.linalg.eigh(basis @ basis.T / norms / norms[:, None])
    orthogonalized = study.weights[1] * norms @ (vectors * np.sqrt(values) @ vectors.T)
    assert_allclose(subject.connectivity()[np.ix_(order, order)], np.corrcoef(orthogonalized.T), atol=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_sources": 0}, "n_sources"),
        ({"n_sources": 2500}, "n_sources.*features"),
        ({"n_sources": 10**9}, "n_sources"),
        ({"basis": "temporal"}, "basis"),
        ({"basis": lambda p, r: r}, "start"),
        ({"basis": lambda p, r: r, "start": np.ones((5, 2))}, "basis returned"),
        ({"basis": lambda p, r: (r[:, 0], r), "start": np.ones((5, 3))}, "basis returned shapes"),
        ({"basis": lambda p, r: (r[:, 0] * np.nan, r.T), "start": np.ones((5, 3))}, "basis at parameters"),
        ({"updates": "fast"}, "updates"),
        ({"start": np.ones((4, 4))}, "start has shape"),
        ({"bounds": ([1, 1, 1, 1], [0, 2, 2, 2])}, "bounds"),
        ({"prior_mean": [1, 2]}, "prior_mean"),
        ({"prior_precision": [1, 1, -1, 1]}, "prior_precision"),
        ({"beta": -1}, "beta"),
        ({"rho": np.inf}, "rho"),
    ],
)
def test_invalid_options_raise_named_errors(study, options, message):
    with pytest.raises(ValueError, match=message):
        fit_study(study, **options) if options.get("n_sources", 1) else tb.TLSA(**options)


def test_invalid_data_raise_named_errors(study):
    [images, *_], coords = study.images, study.coords
    for arguments, message in [
        ((images * 0, coords), "images is all zeros"),
        ((images * 1e200, coords), "images.*rescale"),
        ((images, coords, np.zeros((40, 2))), "design"),
        ((images, np.tile(coords, 3)), "coords has 9 columns"),
        (([images, images], [coords, coords[:, :2]]), "coords"),
        (([images, images], [coords, coords + 500]), "coords puts the subjects far apart"),
    ]:
        with pytest.raises(ValueError, match=message):
            tb.TLSA(2).fit(*arguments)


def test_with_a_design_only_a_bounded_sample_of_images_is_kept():
    study = simulate_study(3, 1, (14, 14), 3000, 3, noise=2)
    model = tb.TLSA(3).fit(
        study.images[0][:2500], study.coords, study.design[0][:2500], runs=np.arange(2500) // 250
    )
    subject = model.subjects_[0]
    assert len(subject.noise_model.sample) == 768
    mean, cov = subject.decode_continuous(study.images[0][2500:])
    assert_allclose(np.var(mean - study.design[0][2500:], axis=0), np.diag(cov), rtol=0.25)


@pytest.mark.filterwarnings("ignore:TLSA had not converged")
@settings(max_examples=150)
@given(st.integers(0, 10**6))
def test_degenerate_data_give_finite_results(seed):
    rng = np.random.default_rng(seed)
    features, n_images, axes = rng.choice([1, 2, 10, 65]), rng.choice([1, 2, 15]), rng.integers(1, 5)
    coords = rng.normal(size=(features, axes)) * 10.0 ** rng.integers(-3, 4, axes)
    coords = [coords, coords.round(), 0 * coords, coords + 1e6 * (coords > 0)][rng.integers(4)]
    coords[0, 0] -= 1  # identical coordinates would be rejected
    images = rng.standard_cauchy((rng.integers(1, 3), n_images, features)) * rng.integers(2) + 1000
    design = rng.normal(size=(n_images, 2)) if rng.integers(2) else None
    try:
        model = tb.TLSA(min(features, rng.choice([1, 3, 12]))).fit(list(images), coords, design)
    except ValueError as error:
        assume("has a baseline" not in str(error))
        raise
    for sources in (model.group_, *model.subjects_):
        assert np.isfinite(sources.parameter_cov).all()
        assert ((sources.centers >= coords.min(axis=0)) & (sources.centers <= coords.max(axis=0))).all()
    assert np.isfinite(model.subjects_[0].weights).all()


def test_recovers_densely_overlapping_sources():
    dense_study = simulate_study(60, 1, (19, 23, 18), 300, None)
    assert (
        dense_study.center_errors(tb.TLSA(60).fit(dense_study.images, dense_study.coords)) < 1
    ).mean() >= 0.98


@pytest.mark.parametrize(("scales", "message"), [((1, 1000), "metres"), ((0, 0), "distinct coordinates")])
def test_inconsistent_coords_are_rejected(study, scales, message):
    with pytest.raises(ValueError, match=message):
        tb.TLSA(2).fit(study.images[:2], [scale * study.coords for scale in scales])
