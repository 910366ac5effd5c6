import numpy as np
import pytest

import topobayes as tb
from topobayes import plot
from topobayes.exceptions import InputError

COORDS = 2.0 * np.indices((14, 10, 6)).reshape(3, -1).T
CENTERS = np.array([[6.0, 12, 4], [20, 4, 6]])
LABELS = ["$a$", "b"] * 30


@pytest.fixture(scope="module")
def images():
    basis = np.exp(-((COORDS - CENTERS[:, None]) ** 2).sum(axis=2) / 18)
    return np.tile(basis, (30, 1)) + np.random.default_rng(0).normal(0, 0.1, (60, len(COORDS)))


@pytest.fixture(scope="module")
def model(images):
    return tb.TLSA(2).fit(images, COORDS, LABELS)


@pytest.fixture(scope="module")
def eeg():
    """One source to the right of the vertex, at 0.3 s."""
    rng = np.random.default_rng(0)
    sensors = rng.normal(size=(60, 3))
    sensors = (
        np.column_stack([sensors[:, :2], np.abs(sensors[:, 2])]) / np.linalg.norm(sensors, axis=1)[:, None]
    )
    times = np.linspace(0, 0.5, 26)
    source = np.outer(
        np.exp(-((sensors - [0.7, 0, 0.7]) ** 2).sum(axis=1) / 0.3), np.exp(-((times - 0.3) ** 2) / 0.005)
    )
    trials = np.tile([1, -2], 30)[:, None, None] * source + rng.normal(0, 0.05, (60, 60, 26))
    return tb.TLSA(1).fit(tb.Trials(trials, sensors, times, labels=LABELS))


def test_sources_are_circles_at_their_centres(model, ax):
    assert plot.views(model) == ["yz", "xz", "xy"]
    circles = sorted(plot.sources(model, "xz", ax=ax).patches, key=lambda circle: circle.center)
    np.testing.assert_allclose([(*c.center, c.radius) for c in circles], [[6, 4, 3], [20, 6, 3]], atol=0.3)
    with pytest.raises(InputError, match="view is 'xx'"):
        plot.sources(model, "xx", ax=ax)


def test_projection_keeps_the_largest_magnitude_with_its_sign(model, ax, rng):
    volume = rng.normal(size=(14, 10, 6))
    drawn = plot.projection(model, volume.ravel(), "xy", ax=ax).collections[0].get_array()
    np.testing.assert_array_equal(
        drawn.T, np.take_along_axis(volume, np.abs(volume).argmax(2)[..., None], 2)[..., 0]
    )


def test_weights_plot_shows_subject_weights(model, ax):
    np.testing.assert_array_equal(
        plot.weights(model, ax=ax).images[0].get_array(), model.subjects_[0].weights
    )
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"\$a\$", "b"]


def test_convergence_plot_shows_objective_gain(model, ax):
    assert (
        plot.convergence(model, ax=ax).lines[0].get_ydata()[-1] == model.objective_[-1] - model.objective_[0]
    )


def test_class_confusion(images, ax):
    decoded = tb.cross_decode(tb.TLSA(2), images, COORDS, LABELS, runs=np.arange(60) // 20)
    assert [text.get_text() for text in plot.class_confusion(decoded, ax=ax).texts] == [
        "100",
        "0",
        "0",
        "100",
    ]


def test_scalp_map_peaks_at_source(eeg, model, ax):
    x, y = plot.scalp_map(eeg, 0, ax=ax).collections[0].get_paths()[-1].vertices.mean(axis=0)
    assert (x, y) == pytest.approx((np.pi / 4, 0), abs=0.2)
    with pytest.raises(InputError, match="no time axis"):
        plot.scalp_map(model, 0, ax=ax)


def test_time_courses_match_condition_amplitudes(eeg, ax):
    peaks = [
        line.get_xydata()[np.abs(line.get_ydata()).argmax()]
        for line in plot.time_course(eeg, 0, ax=ax).lines[1:]
    ]
    np.testing.assert_allclose(peaks, [[0.3, 1], [0.3, -2]], rtol=0.15)
