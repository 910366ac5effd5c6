"""Files as laboratories saved them, against the same recordings as plain arrays."""

import numpy as np
import pytest

from topobayes.io import read_epochs, read_position, read_spikes


@pytest.mark.parametrize(
    ("spikes", "position", "recording"),
    [("text/spikes.txt", "text/position.txt", "linear_track"), ("open_field_v5.mat",) * 2 + ("open_field",)],
)
def test_public_recordings_match_reference_arrays(data, spikes, position, recording):
    with np.load(data / "spikes" / f"{recording}.npz") as expected:
        actual = read_spikes(data / "formats" / spikes)
        np.testing.assert_allclose(np.sort(actual.times), np.sort(expected["spike_times"]), atol=1e-4, rtol=0)
        assert len(np.unique(actual.units)) == len(np.unique(expected["spike_units"]))
        values, truth = read_position(data / "formats" / position).values, expected["position"]
    is_tracked = np.isfinite(truth[:, 0])
    assert values.shape == truth.shape
    assert np.corrcoef(values[is_tracked, -1], truth[is_tracked, -1])[0, 1] > 0.9999


@pytest.mark.parametrize(
    ("name", "n_spikes"),
    [("units_3.nwb", 21354), ("units_35.nwb", 214278), ("duplicate_unit_ids.nwb", 248614), ("phy", 314)],
)
@pytest.mark.filterwarnings("ignore:.*numbered by row")
def test_spike_counts(data, name, n_spikes):
    assert len(read_spikes(data / "formats" / name).times) == n_spikes


def test_nwb_without_position(data):
    with pytest.raises(ValueError, match=r"(?s)no position.*units: Units of 3 rows"):
        read_position(data / "formats/units_3.nwb")
    assert read_epochs(data / "formats/units_3.nwb").shape[1] == 2


def test_nested_cells_in_v73(data):
    path = data / "formats/position_v73.mat"
    with pytest.raises(ValueError, match=r"(?s)time x y dir vel.*select=.pos\.data\.3\.1:1-3"):
        read_position(path)
    assert read_position(path, "pos.data.3.2:1-3").values.shape == (27901, 2)
    assert (np.diff(read_position(path, "pos.data:1-3").times) >= 0).all()
