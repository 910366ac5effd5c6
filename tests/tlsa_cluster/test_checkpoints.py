import shutil
from pathlib import Path

import numpy as np
import pytest

import topobayes as tb
from tlsa_cluster.studies import assert_same_fit, simulate_small_study
from topobayes.tlsa import ConvergenceWarning
from topobayes.tlsa.execution import checkpoint
from topobayes.tlsa.fit import loop


@pytest.fixture
def study():
    study = simulate_small_study(3)
    return {"images": study.images, "coords": study.coords, "design": study.design}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint"


@pytest.mark.parametrize("options", [{}, {"beta": 0}, {"updates": "original", "max_iterations": 4}])
@pytest.mark.parametrize("completed", [0, 1])
def test_interrupted_fit_resumes_at_saved_iteration(study, path, monkeypatch, options, completed):
    expected, original, iterations = tb.TLSA(4, **options).fit(**study), loop.run_iteration, []

    def iterate(executor, config, state, tolerance):
        iterations.append(len(state.objective))
        if len(iterations) == completed + 1:
            raise KeyboardInterrupt
        return original(executor, config, state, tolerance)

    monkeypatch.setattr(loop, "run_iteration", iterate)
    monkeypatch.setattr(checkpoint, "_MIN_COMPUTE_TO_WRITE_RATIO", 0)
    with pytest.raises(KeyboardInterrupt):
        tb.TLSA(4, **options).fit(**study, checkpoint=path)
    monkeypatch.delattr("topobayes.tlsa.estimator.initialize_fit")
    assert_same_fit(tb.TLSA(4, **options).fit(**study, checkpoint=path), expected)
    assert iterations[completed + 1] == completed
    monkeypatch.delattr(loop, "run_iteration")  # a finished fit has none left to do
    assert_same_fit(tb.TLSA(4, **options).fit(**study, checkpoint=path), expected)
    assert list(path.parent.iterdir()) == [path]


def test_max_iterations_must_cover_completed_iterations(study, path):
    with pytest.warns(ConvergenceWarning):
        tb.TLSA(4, max_iterations=1).fit(**study, checkpoint=path)
    assert_same_fit(tb.TLSA(4).fit(**study, checkpoint=path), tb.TLSA(4).fit(**study))
    with pytest.raises(ValueError, match="iterations done, more than max_iterations=1"):
        tb.TLSA(4, max_iterations=1).fit(**study, checkpoint=path)


def perturb_one_value(images):
    images = images.copy()
    images[7, 11] += 0.01
    return images


def apply_to_last(change):
    return lambda items: [*items[:-1], change(items[-1])]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("images", apply_to_last(perturb_one_value), r"other images.* images\[2\]"),
        ("images", apply_to_last(np.negative), "other images"),
        ("images", apply_to_last(np.flipud), "other images"),
        ("images", lambda images: images[::-1], r"other images.* images\[0\]"),
        ("design", apply_to_last(np.fliplr), "design"),
        ("design", lambda design: None, "design"),
        ("coords", lambda coords: coords + 1, "other features"),
        ("coords", lambda coords: coords[:, :2], "other features"),
    ],
)
def test_other_data_are_rejected(study, path, name, change, message):
    tb.TLSA(4).fit(**study, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        tb.TLSA(4).fit(**study | {name: change(study[name])}, checkpoint=path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_sources": 5}, "n_sources=4, not 5"),
        ({"beta": 2}, "beta=None, not 2"),
        ({"updates": "original"}, "updates='ascent', not 'original'"),
        ({"basis": "spatiotemporal"}, "basis='spatial', not 'spatiotemporal'"),
        ({"start": np.ones((4, 3))}, "another start"),
    ],
)
def test_other_settings_are_rejected(study, path, options, message):
    tb.TLSA(4).fit(**study, checkpoint=path)
    with pytest.raises(ValueError, match=message):
        tb.TLSA(**{"n_sources": 4} | options).fit(**study, checkpoint=path)


def test_invalid_file_is_not_overwritten(study, path):
    model = tb.TLSA(4).fit(**study, checkpoint=path)
    truncated = path.read_bytes()[:-9]
    model.save(path)
    for content in (truncated, path.read_bytes(), b"notes"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="cannot load"):
            model.fit(**study, checkpoint=path)
        assert path.read_bytes() == content


def test_invalid_path_fails_before_reading(study, path, monkeypatch):
    monkeypatch.delattr("topobayes.tlsa.estimator.LocalExecutor")
    for invalid in (path / "missing", path.parent, True):
        with pytest.raises(ValueError, match="checkpoint is"):
            tb.TLSA(4).fit(**study, checkpoint=invalid)


@pytest.mark.parametrize("updates", ["ascent", "original"])
def test_version_1_checkpoint_resumes(path, monkeypatch, updates):
    """Release 0.1.0 wrote each file after one iteration on this study."""
    study = tb.tlsa.simulate_study(2, 2, (12, 10), 30, 2, noise=0.2)
    arguments = study.images, study.coords, study.design
    expected = tb.TLSA(2, updates=updates).fit(*arguments)
    shutil.copy(Path(__file__).parents[1] / f"golden/tlsa_checkpoint_{updates}_v1.tbz", path)
    monkeypatch.delattr("topobayes.tlsa.estimator.initialize_fit")
    resumed = tb.TLSA(2, updates=updates).fit(*arguments, checkpoint=path)
    assert len(resumed.objective_) > 1
    np.testing.assert_allclose(resumed.group_.parameters, expected.group_.parameters, atol=1e-3)


def test_other_subject_count_is_rejected(study, path):
    tb.TLSA(4).fit(**study, checkpoint=path)
    with pytest.raises(ValueError, match="3 subjects, not 2"):
        tb.TLSA(4).fit(study["images"][:2], study["coords"], study["design"][:2], checkpoint=path)


def test_rounding_differences_are_accepted(study, path):
    expected = tb.TLSA(4).fit(**study, checkpoint=path)
    study["images"] = [images * (1 + 1e-12) for images in study["images"]]
    assert_same_fit(tb.TLSA(4).fit(**study, checkpoint=path), expected)


def test_writes_are_throttled_except_first_and_last(study, path, monkeypatch):
    writes = []
    monkeypatch.setattr(checkpoint, "_MIN_COMPUTE_TO_WRITE_RATIO", 1e15)
    monkeypatch.setattr(checkpoint, "save_archive", lambda *arguments: writes.append(arguments))
    tb.TLSA(4, updates="original", max_iterations=5).fit(**study, checkpoint=path)
    assert len(writes) == 2
