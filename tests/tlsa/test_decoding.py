import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter
from scipy.optimize import lsq_linear
from scipy.special import log_softmax
from scipy.stats import chi2

import topobayes as tb
from topobayes.tlsa.data import Scans

COORDS = np.argwhere(np.ones((18, 18))).astype(float)
BASIS = np.exp(-((COORDS - np.array([[4, 5], [12, 6], [9, 13]])[:, None]) ** 2).sum(axis=2) / 8)
WEIGHTS = np.array([[1, 0, 0.3], [0, 1, 0], [-0.3, 0, 1]])


def simulate_images(design, rng):
    """With noise that is smooth in space, so that a white model is far too sure."""
    noise = 3 * gaussian_filter(rng.normal(size=(len(design), 18, 18)), (0, 1.5, 1.5)).reshape(
        len(design), -1
    )
    return design @ WEIGHTS @ BASIS + noise + rng.normal(0, 0.3, noise.shape)


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(1)
    design, new = rng.normal(1, 1, (200, 3)), rng.normal(1, 1, (600, 3))
    return (
        tb.TLSA(3).fit(simulate_images(design, rng), COORDS, design).subjects_[0],
        new,
        simulate_images(new, rng),
    )


def test_white_noise_is_the_models_likelihood(fitted):
    subject, design, images = fitted
    effects, tau, images = subject.weights @ subject.basis(), subject.noise_precision, images[:5]
    errors = ((images[:, None] - design[:4] @ effects) ** 2).sum(axis=2)
    expected = log_softmax(np.log([1, 2, 3, 4]) - tau * errors / 2, axis=1)
    assert_allclose(
        subject.decode_discrete(images, design[:4], [1, 2, 3, 4], noise="white"), expected, atol=1e-8
    )

    cov = np.linalg.inv(np.diag([1, 0.5, 0.25]) + tau * effects @ effects.T)
    posterior = subject.decode_continuous(images, [3, 0, 0], [1, 2, 4], noise="white")
    assert_allclose(posterior.cov, cov, atol=1e-12)
    assert_allclose(posterior.mean, (tau * images @ effects.T + [3, 0, 0]) @ cov, atol=1e-10)

    bounded = [lsq_linear(effects.T, image, (0, 1), tol=1e-12).x for image in images]
    assert_allclose(subject.decode_map(images, bounds=(0, 1), noise="white"), bounded, atol=1e-4)


def test_map_under_a_gaussian_prior_is_the_posterior_mean(fitted):
    subject, _, images = fitted
    expected = subject.decode_continuous(images[:5], 2, 0.5).mean
    assert_allclose(subject.decode_map(images[:5], lambda x: -((x - 2) ** 2).sum()), expected, atol=1e-4)
    positive = subject.decode_map(images[:20], lambda x: np.log(x).sum() if x.min() > 0 else -np.inf)
    assert positive.min() > 0


def test_only_learned_noise_gives_nominal_coverage(fitted):
    subject, design, images = fitted

    def compute_coverage(noise):
        mean, cov = subject.decode_continuous(images, noise=noise)
        distances = np.einsum("ni,ij,nj->n", mean - design, np.linalg.inv(cov), mean - design)
        return np.mean(distances < chi2.ppf(0.95, 3))

    assert 0.9 < compute_coverage("correlated") < 0.99
    assert compute_coverage("white") < 0.5


@pytest.mark.parametrize("strength", [0, 0.7])
def test_probabilities_match_accuracy(rng, strength):
    labels, new = np.repeat(np.arange(3), 60), rng.integers(3, size=1000)
    subject = (
        tb.TLSA(3)
        .fit(simulate_images(strength * np.eye(3)[labels], rng), COORDS, np.eye(3)[labels])
        .subjects_[0]
    )
    scores = subject.decode_discrete(simulate_images(strength * np.eye(3)[new], rng), np.eye(3))
    assert np.exp(scores.max(axis=1)).mean() == pytest.approx(np.mean(scores.argmax(axis=1) == new), abs=0.1)


def test_too_few_images_to_learn_the_noise(rng):
    design = rng.normal(size=(9, 3))
    images = simulate_images(design, rng)
    subject = tb.TLSA(3).fit(images, COORDS, design).subjects_[0]
    with pytest.warns(UserWarning, match="too few images"):
        scores = subject.decode_discrete(images, design)
    assert_allclose(scores, subject.decode_discrete(images, design, noise="white"))


def test_streaming_matches_batch_decoding(level, fitted):
    subject, design, images = fitted
    discrete, continuous = subject.volume_decoder(design[:3], [0, 1, 2]), subject.volume_decoder()
    assert_allclose(
        [discrete.push(y) for y in images[:4]],
        subject.decode_discrete(images[:4], design[:3], [0, 1, 2]),
        atol=1e-10,
    )
    assert_allclose([continuous.push(y) for y in images[:4]], subject.decode_continuous(images[:4]).mean)


def test_the_running_baseline_is_causal_and_resets(fitted):
    subject, _, images = fitted
    decoder, raw = subject.volume_decoder(baseline="standardize"), 1000 + 20 * images[:8]
    cleaned = [(raw[t] - raw[: t + 1].mean(axis=0)) / raw[: t + 1].std(axis=0) for t in range(1, 8)]
    likelihood, (mean, cov, _, baseline_volumes) = subject.get_likelihood(), subject.learn_noise_model()
    for _ in range(2):
        decoder.reset()
        assert_allclose(decoder.push(raw[0]), mean)
        for n, summary in enumerate(likelihood.summarize(np.array(cleaned)), start=2):
            weight = n / (n + baseline_volumes)
            expected_cov = np.linalg.inv(np.linalg.inv(cov) + weight * likelihood.precision)
            assert_allclose(
                decoder.push(raw[n - 1]), expected_cov @ (weight * summary + np.linalg.solve(cov, mean))
            )
            assert_allclose(decoder.cov, expected_cov)
    raw[0, 7] = np.nan
    assert np.isfinite([decoder.push(volume) for volume in raw]).all()


def test_invalid_arguments_raise_named_errors(fitted):
    subject, design, images = fitted
    for call, message in [
        (lambda: subject.decode_discrete(images[:, 1:], design), "images"),
        (lambda: subject.decode_discrete(images, np.eye(4)), "candidates"),
        (lambda: subject.decode_discrete(images, np.eye(3), [1, -1, 1]), "prior"),
        (lambda: subject.decode_discrete(images, np.eye(3), noise="pink"), "noise"),
        (lambda: subject.decode_continuous(images, prior_cov=-np.eye(3)), "prior_cov"),
        (lambda: subject.decode_map(images, bounds=(1, 0)), "bounds"),
        (lambda: subject.volume_decoder().push(images[:2]), "volume"),
        (lambda: tb.TLSA(1).fit(images[:5], COORDS).subjects_[0].decode_continuous(images), "no design"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_haxby_held_out_runs_offline_and_volume_by_volume(data):
    nibabel = pytest.importorskip("nibabel")
    directory = data / "images/haxby"
    bold = nibabel.load(directory / "bold.nii.gz")
    labels, runs = np.loadtxt(directory / "labels.tsv", dtype=str, skiprows=1).T
    volumes, train = bold.get_fdata(), runs.astype(int) % 3 != 0
    scans = Scans(
        nibabel.Nifti1Image(volumes[..., train], bold.affine),
        labels=labels[train],
        runs=runs[train],
        ignore="rest",
    )
    subject = tb.TLSA(50).fit(scans, mask=directory / "mask.nii.gz").subjects_[0]
    decoder, offline, causal = subject.volume_decoder(np.eye(8)), [], []
    for run in dict.fromkeys(runs[~train]):
        decoder.reset()
        causal += [decoder.push(volumes[..., t]) for t in np.flatnonzero(runs == run)]
        offline += list(
            subject.decode_discrete(nibabel.Nifti1Image(volumes[..., runs == run], bold.affine), np.eye(8))
        )
    truth, names = labels[~train], np.array(subject.layout.columns)
    assert np.mean((names[np.argmax(offline, axis=1)] == truth)[truth != "rest"]) >= 0.62
    assert np.mean((names[np.argmax(causal, axis=1)] == truth)[truth != "rest"]) >= 0.5
    for log_posterior in (np.array(offline)[truth != "rest"], np.array(causal)[truth != "rest"]):
        accuracy = np.mean(names[log_posterior.argmax(axis=1)] == truth[truth != "rest"])
        # Four test runs have 32 blocks, so their accuracy has a standard error of about 5 points.
        assert np.exp(log_posterior.max(axis=1)).mean() == pytest.approx(accuracy, abs=0.06)
