import itertools

import numpy as np
import pytest
from scipy import ndimage, stats

import topobayes as tb
from tlsa_studies.synthetic import make_image
from topobayes.exceptions import DataWarning, InputError
from topobayes.tlsa.data import as_subjects
from topobayes.tlsa.data.contrast_vector import parse_contrast
from topobayes.tlsa.stats.permutation import Regression, compute_step_down_p

COORDS = np.indices((14, 14)).reshape(2, -1).T * 1.0
SHARED, EFFECT_SOURCE = (np.exp(-((COORDS - center) ** 2).sum(1) / 6) for center in ([3, 4], [10, 9]))


def simulate_runs(rng, n_runs, effect=0.0):
    """Return images with smooth noise. Both conditions excite SHARED; only "a" excites EFFECT_SOURCE."""
    labels = np.concatenate([np.repeat(rng.permutation(["a", "b"]), 4) for _ in range(n_runs)])
    noise = ndimage.gaussian_filter(rng.normal(size=(len(labels), 14, 14)), 1, mode="wrap")
    images = (
        noise.reshape(len(labels), -1) / noise.std()
        + 2 * SHARED
        + effect * np.outer(labels == "a", EFFECT_SOURCE)
    )
    return images, labels


def fit_subject(rng, effect=0.0, n_runs=10):
    images, labels = simulate_runs(rng, n_runs, effect)
    return tb.TLSA(4).fit(images, COORDS, labels, runs=np.repeat(np.arange(n_runs), 8))


def fit_group(rng, effect=0.0, n_subjects=10, runs=None):
    images, labels = zip(*(simulate_runs(rng, 2, effect) for _ in range(n_subjects)))
    return tb.TLSA(4).fit(list(images), COORDS, list(labels), runs=runs)


@pytest.mark.parametrize("study", [fit_subject, fit_group])
def test_null_studies_control_family_wise_error(rng, study):
    results = [study(rng).contrast("a - b", n_permutations=500) for _ in range(100)]
    assert sum(result.significant.any() for result in results) <= 9
    if study is fit_subject:  # where an ordinary correction of the same t fails
        assert sum(8 * stats.t.sf(np.abs(result.t).max(), 9) < 0.05 for result in results) > 15


@pytest.mark.parametrize("study", [fit_subject, fit_group])
def test_simulated_effect_is_detected_and_mapped(rng, study):
    result = study(rng, effect=4.0).contrast("a - b")
    assert (result.unit, result.n) == ("run" if study is fit_subject else "subject", 10)
    assert np.corrcoef(result.map(thresholded=False), EFFECT_SOURCE)[0, 1] > 0.8
    assert (result.map()[EFFECT_SOURCE > 0.7] > 0).all()
    assert not result.map()[EFFECT_SOURCE < 0.2].any()
    assert result.map().max() == pytest.approx(4, rel=0.3)


def test_group_t_matches_scipy_and_round_trips(rng, tmp_path):
    model = fit_group(rng, effect=1.0, runs=np.repeat([0, 1], 8))
    maps, age = np.array([[1, -1] @ s.weights @ s.basis() for s in model.subjects_]), rng.normal(size=10)
    effects = np.linalg.lstsq(model.group_.basis(COORDS).T, maps.T, rcond=None)[0].T
    np.testing.assert_allclose(model.contrast("a - b").t, stats.ttest_1samp(effects, 0).statistic)
    result = model.contrast("a - b", covariates=age)
    lines = [stats.linregress(age, effect) for effect in effects.T]
    np.testing.assert_allclose(result.effect, [line.slope for line in lines])
    np.testing.assert_allclose(result.t, [line.slope / line.stderr for line in lines])
    groups = model.contrast("a - b", covariates={"group": ["patient"] * 4 + ["control"] * 6})
    np.testing.assert_allclose(groups.t, stats.ttest_ind(effects[:4], effects[4:]).statistic)
    model.save(tmp_path / "fit")
    for subject in (None, 3):
        before, after = (
            m.contrast("a - b", subject=subject) for m in (model, tb.TLSA.load(tmp_path / "fit"))
        )
        np.testing.assert_array_equal(after.p_value, before.p_value)


def test_fit_is_invariant_to_subject_sign(rng):
    images, labels = map(list, zip(*(simulate_runs(rng, 2) for _ in range(4))))
    model, flipped = (tb.TLSA(4).fit(y, COORDS, labels) for y in (images, [-images[0], *images[1:]]))
    np.testing.assert_allclose(flipped.subjects_[0].weights, -model.subjects_[0].weights, atol=1e-6)
    np.testing.assert_allclose(flipped.group_.centers, model.group_.centers, atol=1e-6)


def test_adjusted_slopes_match_least_squares(rng):
    design, data = np.c_[np.ones(15), rng.normal(size=(15, 2))], rng.normal(size=(15, 4))
    contrast = np.array([0, 1, -2])
    coefficients, squares = np.linalg.lstsq(design, data, rcond=None)[:2]
    error = np.sqrt(squares / 12 * (contrast @ np.linalg.inv(design.T @ design) @ contrast))
    regression = Regression.from_design(design, contrast)
    np.testing.assert_allclose(regression.compute_slope(data), contrast @ coefficients)
    np.testing.assert_allclose(regression.compute_t(data), contrast @ coefficients / error)


def test_step_down_p_matches_a_count_over_all_sign_flips(rng):
    data = rng.normal(size=(7, 4)) + np.array([2, 0, 1, -1.5])
    t = np.array(
        [
            abs(stats.ttest_1samp(data * np.c_[list(signs)], 0).statistic)
            for signs in itertools.product([1, -1], repeat=7)
        ]
    )
    expected, previous = np.zeros(4), 0
    for k in np.argsort(-t[0]):
        expected[k] = previous = max(previous, np.mean(t[:, t[0] <= t[0, k]].max(1) >= t[0, k] - 1e-12))
    regression = Regression.from_design(np.ones((7, 1)), np.ones(1))
    np.testing.assert_allclose(
        compute_step_down_p(regression.sample_null(999, rng), regression.compute_directions(data)), expected
    )


def test_maps_are_tested_with_or_without_a_design(rng):
    age = stats.zscore(rng.normal(size=24))
    values = rng.normal(size=(24, 196)) + 3 * SHARED + 3 * np.outer(age, EFFECT_SOURCE)
    maps = tb.Maps(make_image(values.T.reshape(14, 14, 1, 24)), mask="all")
    free, designed = tb.TLSA(2).fit(maps), tb.TLSA(2).fit(maps, design={"mean": np.ones(24), "age": age})
    for result, truth in [
        (free.contrast(covariates={"age": age}, adjust_for="age"), SHARED),
        (free.contrast(covariates=age), EFFECT_SOURCE),
        (designed.contrast("mean"), SHARED),
        (designed.contrast("age"), EFFECT_SOURCE),
    ]:
        assert (result.unit, result.n) == ("image", 24)
        values = result.image().get_fdata().ravel()
        np.testing.assert_allclose(values[truth > 0.6], 3 * truth[truth > 0.6], rtol=0.2)
        assert not values[truth < 0.4].any()


def test_weight_that_cancels_neighbour_is_not_significant(rng):
    wide, narrow, beside = (np.exp(-((COORDS - c) ** 2).sum(1) / w) for c, w in [(5, 18), (5, 4), (9, 4)])
    activity = stats.zscore(rng.normal(size=(30, 3))) + np.array([8, -2, 0])
    images = activity @ [wide, narrow, beside] + rng.normal(0, 0.1, (30, 196))
    start = [[5, 5, np.log(3)], [5, 5, np.log(2) / 2], [9, 9, np.log(2) / 2]]
    model = tb.TLSA(3, start=start).fit(images, COORDS, runs=range(30))
    partial, marginal = model.contrast(), model.contrast(overlap="keep")
    assert partial.t[1] < -5
    assert partial.significant.tolist() == [True, False, False]
    assert marginal.significant.all()
    assert (marginal.effect > 0).all()


def test_subject_covariates_match_by_participant(rng, tmp_path):
    paths = [tmp_path / f"sub-{k:02}_con.nii" for k in range(1, 9)]
    for path in paths:
        make_image((rng.normal(size=196) + 3 * SHARED).reshape(14, 14, 1)).to_filename(path)
    model, age = tb.TLSA(1).fit(paths, mask="all"), rng.normal(size=9)
    table = {"participant_id": [f"sub-{k:02}" for k in range(9, 0, -1)], "age": age[::-1]}
    np.testing.assert_allclose(
        model.contrast(covariates=table, against="age").t, model.contrast(covariates=age[:8]).t
    )


def test_trials_are_tested_in_space_and_time(rng):
    positions, times, labels = rng.uniform(-90, 90, (30, 3)), np.arange(40) / 100, ["odd", "usual"] * 20
    wave = np.outer(
        np.exp(-((positions - positions[0]) ** 2).sum(1) / 7200), np.exp(-((times - 0.3) ** 2) / 0.002)
    )
    data = rng.normal(size=(40, 30, 40)) + np.multiply.outer([2, 0] * 20, wave)
    model = tb.TLSA(3).fit(tb.Trials(data * 1e-6, positions, times, labels=labels))
    result = model.contrast("odd - usual")
    assert result.significant.any()
    np.testing.assert_allclose(model.group_.centers[result.significant, 3], 0.3, atol=0.02)


def build_layout(design):
    return as_subjects(np.ones((4, 2)), [0, 1], design)[0].layout


@pytest.mark.parametrize(
    ("contrast", "expected"),
    [
        ("face - 2-back", [-1, 1, 0, 0]),
        ("face left - (face + house) / 2", [0, -0.5, 1, -0.5]),
        ("-0.5 * face + house * 2", [0, -0.5, 0, 2]),
        ({"house": 1, "face": -1}, [0, -1, 0, 1]),
        ([1, 0, 0, -1], [1, 0, 0, -1]),
    ],
)
def test_contrasts_may_be_expressions_dicts_or_vectors(contrast, expected):
    assert (
        parse_contrast(contrast, build_layout(["face", "house", "face left", "2-back"])).tolist() == expected
    )


@pytest.mark.parametrize(
    "contrast", ["a - c", "a * b", "a - 1", "a - a", "1 / a", "a / 0", "a > b", "", [1], {"c": 1}, None]
)
def test_invalid_contrast_error_lists_columns(contrast):
    with pytest.raises(InputError, match=r"\['a', 'b'\]"):
        parse_contrast(contrast, build_layout(["a", "b"] * 2))


def test_rank_deficient_design_allows_only_estimable_contrasts(rng):
    images, labels = simulate_runs(rng, 8, effect=4.0)
    design = {"mean": np.ones(64), "a": labels == "a", "b": labels == "b"}
    model = tb.TLSA(2).fit(images, COORDS, design, runs=np.repeat(np.arange(8), 8))
    np.testing.assert_allclose([1, -1, -1] @ model.subjects_[0].weights, 0, atol=1e-8)  # the minimum norm
    assert model.contrast("a - b").significant.any()
    with pytest.raises(InputError, match=r"cannot be estimated.*rank 2 with 3 columns"):
        model.contrast("a")


def test_inestimable_runs_are_excluded_with_warning(rng):
    images, labels = simulate_runs(rng, 8)
    labels[:8] = "a"
    model = tb.TLSA(2).fit(images, COORDS, labels, runs=np.repeat(np.arange(8), 8))
    with pytest.warns(DataWarning, match="excluded 1 of 8 runs"):
        assert model.contrast("a - b").n == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": np.arange(4)}, "4 rows but there are 3 subjects"),
        ({"covariates": {"x": [1, 2, 4], "y": [1, 0, 0]}}, "name one as against"),
        ({"covariates": {"x": [1, 2, 4], "y": [1, 0, 0]}, "against": "x", "adjust_for": "y"}, "too few"),
        ({"covariates": {"x": [1, np.nan, 4]}}, "no number in data row 2"),
        ({"covariates": [2, 2, 2]}, "constant"),
        ({"against": "age"}, "not given"),
        ({"subject": 0}, "has one run"),
        ({"subject": 3}, "below 3"),
        ({"alpha": 5}, "alpha is 5"),
    ],
)
def test_invalid_arguments_raise_errors(rng, options, message):
    with pytest.raises(InputError, match=message):
        fit_group(rng, n_subjects=3).contrast("a - b", **options)
