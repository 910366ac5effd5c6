import pickle
import weakref

import numpy as np
import pytest

import topobayes as tb
from tlsa_cluster.studies import assert_same_fit, simulate_small_study, write_study
from topobayes._formats.nifti import Volumes
from topobayes.tlsa.basis import Basis
from topobayes.tlsa.data import as_subjects
from topobayes.tlsa.execution import loading, local, memory_map


def is_memory_mapped(array):
    while array is not None and not isinstance(array, np.memmap):
        array = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)
    return array is not None


@pytest.mark.parametrize("covariate_count", [None, 3])
@pytest.mark.parametrize("memory_gb", [0, 5e-4])
def test_streamed_fit_equals_fit_in_memory(tmp_path, covariate_count, memory_gb):
    study = write_study(tmp_path, 4, covariate_count)
    assert_same_fit(tb.TLSA(4).fit(**study, memory_gb=memory_gb), tb.TLSA(4).fit(**study))


def test_streams_by_default_without_extra_file_reads(tmp_path, monkeypatch):
    study, reads, original = write_study(tmp_path, 3), [], Volumes.read
    monkeypatch.setattr(Volumes, "read", lambda *arguments: reads.append(1) or original(*arguments))
    tb.TLSA(4).fit(**study)
    in_memory = len(reads)
    monkeypatch.setattr(loading, "get_memory_limit", lambda: 8e5)  # half of it holds one subject
    streamed = local.LocalExecutor(as_subjects(**study), Basis("spatial"))
    references = list(streamed.map(lambda subject: weakref.ref(subject.data)))
    assert [data() is not None for data in references] == [True, False, False]
    assert len(reads) == 2 * in_memory


def test_full_disk_gives_same_fit(tmp_path, monkeypatch):
    study = write_study(tmp_path, 2)
    monkeypatch.setattr(memory_map, "_RESERVED_DISK_BYTES", 1 << 60)
    monkeypatch.setattr(local, "_MAX_RESULTS_IN_MEMORY", 1)
    monkeypatch.delattr(memory_map.ArrayFile, "_file")
    assert_same_fit(tb.TLSA(4).fit(**study, memory_gb=0), tb.TLSA(4).fit(**study))


def test_memory_mapped_results_equal_results_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(local, "_MAX_RESULTS_IN_MEMORY", 1)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    study = simulate_small_study(3)
    arguments = study.images, study.coords, study.design
    mapped, expected = tb.TLSA(4).fit(*arguments, memory_gb=0), tb.TLSA(4).fit(*arguments)
    assert [is_memory_mapped(fit.get_likelihood().filters) for fit in mapped.subjects_] == [False, True, True]
    assert mapped.subjects_[2].weights.flags.writeable
    mapped.save(tmp_path / "fit")
    for copy in (mapped, pickle.loads(pickle.dumps(mapped)), tb.TLSA.load(tmp_path / "fit")):
        assert_same_fit(copy, expected)
    decoded = [fit.subjects_[2].decode_continuous(study.images[2]).mean for fit in (mapped, expected)]
    np.testing.assert_allclose(*decoded, atol=1e-10)


@pytest.mark.parametrize("memory_gb", [-1, "8GB", float("nan")])
def test_invalid_memory_limit_is_rejected(memory_gb):
    study = simulate_small_study(1)
    with pytest.raises(ValueError, match="memory_gb"):
        tb.TLSA(4).fit(study.images, study.coords, memory_gb=memory_gb)


def test_array_file_round_trips_any_layout(tmp_path):
    matrix, file = np.arange(15.0).reshape(3, 5), memory_map.ArrayFile(str(tmp_path))
    values = [[np.arange(3, dtype=np.uint8), matrix], [], [matrix.T, matrix[:, ::2], np.empty((0, 2))]]
    for actual, expected in zip(file.map_objects([file.write_object(value) for value in values]), values):
        np.testing.assert_equal(actual, expected)
        assert all(array.flags.aligned for array in actual)
    assert not list(tmp_path.iterdir())


def test_released_subject_frees_its_share_of_memory_limit():
    study = simulate_small_study(1, None)
    (subject,) = as_subjects(study.images, study.coords)
    loader = loading.SubjectLoader(Basis("spatial"), study.images[0].nbytes)
    first = loader.load_subject(subject)
    assert (first.byte_count, loader.load_subject(subject).byte_count) == (study.images[0].nbytes, 0)
    del first
    assert loader.load_subject(subject).byte_count
