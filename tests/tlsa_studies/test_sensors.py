"""Bad channels, head coordinates and averaged responses from MNE."""

import numpy as np
import pytest

from topobayes.exceptions import DataWarning
from topobayes.tlsa.data import as_subjects, read_images

mne = pytest.importorskip("mne")


def make_epochs(data, head_offset=0.0):
    info = mne.create_info(data.shape[1], 100.0, "mag")
    for index, channel in enumerate(info["chs"]):
        channel["loc"][:3] = [0.01 * index, 0, 0.1]
    info["dev_head_t"] = mne.transforms.Transform("meg", "head", mne.transforms.translation(head_offset))
    return mne.EpochsArray(data, info, verbose="error")


def test_meg_sensors_are_in_head_coordinates(rng):
    data = rng.normal(size=(4, 6, 5))
    first, second = as_subjects([make_epochs(data), make_epochs(data, 0.02)])
    np.testing.assert_allclose(second.layout.coords, first.layout.coords + np.array([20, 0, 0, 0]))
    np.testing.assert_array_equal(read_images(second.layout, make_epochs(data, 0.021)), data.reshape(4, -1))
    with pytest.warns(DataWarning, match="20 mm from their fitted positions"):
        read_images(second.layout, make_epochs(data))


def test_channel_that_is_bad_in_new_epochs_is_not_used():
    data = np.broadcast_to(np.arange(7.0)[:, None], (4, 7, 5))
    layout, epochs = as_subjects(make_epochs(data))[0].layout, make_epochs(np.where(data == 3, np.nan, data))
    epochs.info["bads"] = ["3"]
    with pytest.warns(DataWarning, match="marked bad"):
        np.testing.assert_allclose(read_images(layout, epochs), data.reshape(4, -1))


def test_lists_of_evoked(rng):
    data = rng.normal(size=(2, 6, 5))
    conditions = [make_epochs(data[k : k + 1]).average() for k in range(2)]
    assert [subject.n_images for subject in as_subjects(conditions)] == [1, 1]
    conditions[0].comment, conditions[1].comment = "standard", "oddball"
    for study, n_subjects in ((conditions, 1), ([conditions, conditions], 2)):
        subjects = as_subjects(study)
        assert [subject.design.labels.tolist() for subject in subjects] == [
            ["standard", "oddball"]
        ] * n_subjects
        np.testing.assert_allclose(next(subjects[0].iter_runs()).images, data.reshape(2, -1))
