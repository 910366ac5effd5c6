"""Each test fails if one of the fit's heuristics is disabled."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigh
from scipy.ndimage import gaussian_filter1d

import topobayes as tb
from topobayes._core import tlsa as core
from topobayes.tlsa import simulate_study
from topobayes.tlsa.fit import loop, steps
from topobayes.tlsa.fit.state import GroupPrior, SubjectPrior, SubjectState

COORDS = np.arange(60.0)[:, None]
UNBOUNDED = np.full(2, np.inf)


def fit_study(study, n_sources=None, **options):
    return tb.TLSA(n_sources or len(study.widths), **options).fit(study.images, study.coords, study.design)


def make_subject(rng, sources, n_rows=5, coords=COORDS):
    """Return the data of `sources` (K, 2) on a line, and a weak prior."""
    images = rng.normal(size=(n_rows, len(sources))) @ core.compute_gaussian_images(sources, coords, False)
    data = core.SubjectData(core.TiledGeometry(coords, False), None, True, n_rows)
    data.set_rows(0, images + rng.normal(0, 0.02, images.shape))
    return data, SubjectPrior(sources, 1e-6 * np.eye(2), -UNBOUNDED, UNBOUNDED, False, 1.0, 0.0)


def update_group(offsets, curvature, learn_coupling):
    """Return the extrapolated state, from one source at 0, a coupling of 1 and subjects at `offsets`."""
    subjects = [SubjectState(np.array([[x]]), np.array([[curvature]]), 1, 0, 0, 0, 0, 1) for x in offsets]
    prior = GroupPrior(np.zeros(1), 1e-9 * np.eye(1), -UNBOUNDED[:1], UNBOUNDED[:1], 1.0, np.full(1, 1e-9))
    return core.update_group(subjects, (np.zeros((1, 1)), np.ones(1), 0.0), prior, 30, learn_coupling)


@pytest.fixture
def subject_updates(monkeypatch):
    """The state before each subject update, which is the fit's unit of work."""
    states, update_subject = [], steps.update_subject

    def record_update(subject, state, **options):
        states.append(state)
        return update_subject(subject, state, **options)

    monkeypatch.setattr(steps, "update_subject", record_update)
    return states


def test_split_maximizes_generalized_rayleigh_quotient(rng):
    factors = rng.normal(size=(5, 3, 4, 9))
    moments, sources = factors @ factors.swapaxes(2, 3), rng.normal(size=(5, 4))
    splits, gains = core.propose_splits(sources, moments.reshape(5, -1), 2, 3)
    expected = np.array([2 * eigh(a, b, eigvals_only=True)[-1] for a, b, _ in moments])
    best = np.argsort(-expected)[:3]
    assert_allclose(gains, expected[best], rtol=1e-4)
    a, b, size = np.einsum("ki,kmij,kj->mk", splits - sources[best], moments[best], splits - sources[best])
    assert_allclose(2 * a / b, gains, rtol=1e-4)
    assert_allclose(size, 0.5**2)


@pytest.mark.parametrize(
    ("n_sources", "lattice_gains", "split_gains", "expected"),
    [
        (31, [3, 2], [9], [0]),  # a weak lattice candidate; too few sources for splits
        (32, [3, 2], [9, 4], [0, 10]),  # a weak split
        (32, [0.9], [9], []),  # no source is redundant, so splits are not searched for
        (32, [9] * 4, [9] * 4, [0, 1, 10, 11]),  # each kind gets half of the limit
    ],
)
def test_relocation_selects_promising_candidates(n_sources, lattice_gains, split_gains, expected):
    def label_candidates(first, gains):
        return first + np.arange(len(gains), dtype=float)[:, None], np.array(gains, float)

    lattice, splits = label_candidates(0, lattice_gains), label_candidates(10, split_gains)
    assert_array_equal(
        core.select_additions(lattice, np.full(n_sources, 10.0), 4, lambda: splits)[:, 0], expected
    )


def test_only_one_of_two_duplicates_is_removed(rng):
    sources = np.array([[10, 1], [30, 1], [50, 1.0]])
    data, prior = make_subject(rng, sources)
    fitted = np.vstack([sources, [10.001, 1], [40, 0]])
    state = core.initialize_subject(data, fitted, prior._replace(means=fitted))
    removed = core.select_removals(2, lambda order: core.compute_removal_loss(data, state, order))
    assert sorted(removed) in ([0, 4], [3, 4])


def test_one_peak_yields_one_candidate(rng):
    data, _ = make_subject(rng, np.array([[30, 1.0]]))
    lattices = core.CandidateLattices(COORDS[0], COORDS[-1], np.array([[2.0], [3.0]]), 1)
    assert len(lattices.select(lattices.score(data, np.zeros((0, 0)), 0.0), 5, 0.2)[0]) == 1


def test_candidates_in_mask_gaps_score_zero(rng):
    coords = np.delete(COORDS, slice(20, 40), axis=0)
    data, _ = make_subject(rng, np.array([[24, 1.0]]), coords=coords)
    lattices = core.CandidateLattices(COORDS[0], COORDS[-1], np.array([[3.0]]), 1)
    [[center, _]], _ = lattices.select(lattices.score(data, np.zeros((0, 0)), 0.0), 1, 0.2)
    assert center < 21


def test_step_is_limited_in_center_and_width(rng):
    data, prior = make_subject(rng, np.array([[30, 2.0]]))
    for initial in np.array([[[24, 0.5]], [[30, 0]], [[20, 1.5]], [[24, 1]]]):
        state = core.initialize_subject(data, initial, prior)
        step = SubjectState(*core.update_subject(data, state, prior)).parameters - initial
        assert (np.abs(step) / [np.exp(initial[0, 1]), 0.5]).max() == pytest.approx(1)


def test_free_parameters_adapt_to_active_bounds(rng):
    sources = np.array([[30, 1], [34, 1.0]])
    data, prior = make_subject(rng, sources)
    prior = prior._replace(upper=np.array([33, np.inf]))
    states = [SubjectState(*core.initialize_subject(data, sources, prior))]
    for _ in range(30):
        states.append(SubjectState(*core.update_subject(data, states[-1], prior)))
    assert_allclose(states[6].parameters, states[-1].parameters, atol=2e-3)


@pytest.mark.parametrize(("n_rows", "factor"), [(30, 1), (120, 0.25), (1200, 0.1)])
def test_ridge_is_weakened_for_many_rows(rng, n_rows, factor):
    sources = np.array([[15, 1], [45, 1.0]])
    data, prior = make_subject(rng, sources, n_rows)
    ridge = SubjectState(*core.initialize_subject(data, sources, prior)).ridge
    assert ridge == pytest.approx(factor * 0.02**2, rel=0.35)


def test_white_noise_has_no_inflation(rng):
    sources = np.column_stack([np.arange(5, 60, 10), np.ones(6) / 2])
    for _ in range(10):
        data, prior = make_subject(rng, sources, 40)
        state = core.initialize_subject(data, sources, prior)
        assert SubjectState(*core.temper_likelihood(data, state, prior, 0)).inflation == 1


def test_group_extrapolation_stays_in_trust_region():
    assert update_group([0.1, 0.1], curvature=1e-4, learn_coupling=False)[0] == pytest.approx(0.1 + 1)
    assert update_group([-50, 50], curvature=1e3, learn_coupling=True)[1] == pytest.approx(1 / 4)
    assert update_group([0, 0], curvature=1e9, learn_coupling=True)[1] == pytest.approx(100)


@pytest.mark.parametrize(
    ("study_arguments", "n_sources", "seed", "max_updates"),
    [
        pytest.param((5, 6, (17, 16), 10, 2, 2.0), 5, 0, 54, id="extrapolation_and_initial_coupling"),
        pytest.param((3, 4, (13, 11), 6, 3, 1.0), 8, 0, 48, id="tolerance_per_parameter"),
        pytest.param((20, 1, (22, 22), 60, None), 20, 1, 18, id="weak_peaks_are_deferred"),
    ],
)
def test_fit_stays_within_update_budget(subject_updates, study_arguments, n_sources, seed, max_updates):
    assert fit_study(simulate_study(*study_arguments, seed=seed), n_sources).converged_
    assert len(subject_updates) <= max_updates


def test_warmup_stops_once_inflation_is_stable(rng, subject_updates):
    source = np.exp(-(((COORDS.T - 30) / 3) ** 2) / 2)
    images = rng.normal(size=(3, 40, 1)) * source + gaussian_filter1d(rng.normal(0, 0.2, (3, 40, 60)), 2)
    assert tb.TLSA(1).fit(list(images), COORDS).subjects_[0].noise_inflation > 2
    assert len(subject_updates) <= 27


def test_extrapolation_backs_off_after_overshoot(monkeypatch):
    rounds_used, update_parameters = [], loop.update_parameters

    def overshoot_on_extrapolation(executor, config, state, rounds, **options):
        rounds_used.append(rounds)
        updated = update_parameters(executor, config, state, min(rounds, 2), **options)
        return updated._replace(group=updated.group._replace(bound=-np.inf)) if rounds > 2 else updated

    monkeypatch.setattr(loop, "update_parameters", overshoot_on_extrapolation)
    model = fit_study(simulate_study(5, 6, (17, 16), 10, 2, 2.0))
    assert rounds_used[rounds_used.index(30) :][:6] == [30, 1, 1, 1, 1, 30]
    assert (np.diff(model.objective_) > 0).all()


@pytest.mark.parametrize("seed", [1, 2])
def test_damped_steps_do_not_stop_the_fit_early(seed):
    study = simulate_study(20, 1, (22, 22), 60, None, seed=seed)
    assert fit_study(study, tolerance=1e-10).objective_[-1] - fit_study(study).objective_[-1] < 0.1


def test_width_is_bounded_below_for_a_single_feature(rng):
    images = rng.normal(0, 1e-4, (20, 60))
    images[:, 30] = rng.normal(size=20)
    assert tb.TLSA(1).fit(images, COORDS).subjects_[0].widths == pytest.approx(0.4)


def compute_decoding_error(images, design):
    """Return the RMS error on the second half of `images`, of one source fitted to the first half."""
    half = len(images) // 2
    subject = tb.TLSA(1).fit(images[:half], COORDS, design[:half]).subjects_[0]
    return np.std(subject.decode_continuous(images[half:]).mean - design[half:])


def simulate_decoding_problem(rng, centers):
    design = rng.normal(size=(400, len(centers)))
    sources = core.compute_gaussian_images(np.array([[x, 1.0] for x in centers]), COORDS, False)
    return design @ sources + rng.normal(0, 0.3, (400, 60)), design


def test_variance_floor_limits_weight_of_nearly_constant_features(rng):
    images, design = simulate_decoding_problem(rng, [30])
    images[:200, :20] *= 1e-4  # in the training images only
    assert compute_decoding_error(images, design) < 0.3


def test_decoder_uses_effects_outside_the_sources_span(rng):
    assert compute_decoding_error(*simulate_decoding_problem(rng, [15, 45])) < 0.2


def test_decoder_removes_correlated_noise(rng):
    images, design = simulate_decoding_problem(rng, [30])
    assert compute_decoding_error(images + rng.normal(size=(400, 1)), design) < 0.2


def test_derivatives_within_the_sources_span_give_definite_split_moments(rng):
    coords = COORDS[:6]
    sources = np.column_stack([coords, np.zeros(6)])
    data, prior = make_subject(rng, sources, coords=coords)
    state = SubjectState(*core.initialize_subject(data, sources, prior))._replace(
        ridge=0.0, noise_precision=1.0
    )
    moments = core.compute_split_moments(data, state).reshape(6, 3, 2, 2)
    assert np.linalg.eigvalsh(moments[:, 1]).min() > 1e-6
