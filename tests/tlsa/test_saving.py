import copy
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import topobayes as tb
from topobayes.exceptions import NotFittedError
from topobayes.tlsa import simulate_study

VERSION_1 = Path(__file__).parents[1] / "golden/tlsa_v1.tbz"


@pytest.mark.parametrize("method", ["file", "pickle"])
@pytest.mark.parametrize("has_design", [True, False])
def test_restored_fit_gives_identical_results(study, tmp_path, method, has_design):
    model = tb.TLSA(np.int64(5), nu=2, prior_mean=[8, 8, 6, 1])
    model.fit(study.images, study.coords, study.design if has_design else None)
    if method == "file":
        model.save(tmp_path / "fit")
    restored = tb.TLSA.load(tmp_path / "fit") if method == "file" else pickle.loads(pickle.dumps(model))

    def get_results(model):
        subject, images = model.subjects_[2], study.images[0]
        yield from (model.objective_, model.converged_, model.nu, model.prior_mean, model.group_.center_cov)
        yield from (subject.weights, subject.basis(), subject.center_cov, subject.transform(images))
        if has_design:
            yield from (*subject.decode_continuous(images), subject.run_effects.images)
            yield subject.decode_discrete(images, np.eye(4), noise="white")
            yield subject.volume_decoder().push(images[0])

    for actual, expected in zip(get_results(restored), get_results(model), strict=True):
        assert_array_equal(actual, expected)


def test_custom_basis_is_required_on_load(study, gaussian, tmp_path):
    model = tb.TLSA(1, gaussian, start=[[*study.centers[0, 0], 0.7]]).fit(study.images[0], study.coords)
    model.save(tmp_path / "fit")
    with pytest.raises(ValueError, match="pass the same function as basis"):
        tb.TLSA.load(tmp_path / "fit")
    assert_array_equal(
        tb.TLSA.load(tmp_path / "fit", gaussian).subjects_[0].basis(), model.subjects_[0].basis()
    )


def test_version_1_file_loads():
    """The file holds the fit of two sources to this study."""
    study, model = simulate_study(2, 2, (12, 10), 30, 2, noise=0.2), tb.TLSA.load(VERSION_1)
    assert study.center_errors(model).max() < 0.1
    assert_allclose(model.subjects_[1].decode_continuous(study.images[1]).mean, study.design[1], atol=0.6)


def test_truncated_file_is_rejected(tmp_path):
    (tmp_path / "fit").write_bytes(VERSION_1.read_bytes()[:-20])
    with pytest.raises(ValueError, match="cannot load"):
        tb.TLSA.load(tmp_path / "fit")


def evaluate_gaussian(parameters, coords):
    offsets = coords - parameters
    image = np.exp(-np.square(offsets).sum(axis=1) / 8)
    return image, offsets.T * image / 4


@pytest.fixture(scope="module")
def small_study():
    return simulate_study(2, 2, (12, 10), 30, 2, noise=0.2)


@pytest.mark.parametrize("is_fitted", [True, False])
@pytest.mark.parametrize("basis", [None, evaluate_gaussian])
def test_pickle_names_only_public_class(small_study, basis, is_fitted):
    model = tb.TLSA(2, basis, start=small_study.centers[0].tolist())
    if is_fitted:
        model.fit(small_study.images, small_study.coords, small_study.design)
    content = pickle.dumps(model, protocol=3)
    names = {argument for opcode, argument, _ in pickletools.genops(content) if opcode.name == "GLOBAL"}
    assert names - {f"{__name__} evaluate_gaussian"} == {"topobayes TLSA"}
    restored = pickle.loads(content)
    assert restored.get_params() == model.get_params()
    assert hasattr(restored, "subjects_") == is_fitted
    if is_fitted:
        assert_array_equal(restored.subjects_[1].basis(), model.subjects_[1].basis())


def test_set_params_does_not_change_stored_fit(small_study, tmp_path):
    model = tb.TLSA(2).fit(small_study.images, small_study.coords)
    model.set_params(n_sources=3, basis=evaluate_gaussian).save(tmp_path / "fit")
    assert repr(tb.TLSA.load(tmp_path / "fit")) == "TLSA(n_sources=2)"
    restored = pickle.loads(pickle.dumps(model))
    assert restored.n_sources == 3
    assert_array_equal(restored.group_.centers, model.group_.centers)
    assert copy.copy(model).subjects_ is model.subjects_


def test_clone_keeps_parameters_and_drops_fit(small_study):
    model = tb.TLSA(2, nu=2, prior_mean=[6, 5, 1]).fit(small_study.images, small_study.coords)
    for clone in (model.clone(), pytest.importorskip("sklearn.base").clone(model)):
        assert repr(clone) == "TLSA(n_sources=2, prior_mean=[6, 5, 1], nu=2)"
        assert not hasattr(clone, "group_")


def test_unfitted_model_raises_not_fitted_error(tmp_path):
    model = tb.TLSA(2)
    for use in (lambda: model.subjects_, lambda: model.save(tmp_path / "fit"), model.contrast):
        with pytest.raises(NotFittedError, match="call fit first"):
            use()
