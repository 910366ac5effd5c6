import numpy as np
import pytest
from pynwb import TimeSeries
from pynwb.behavior import SpatialSeries

from io_readers.nwb_files import write_nwb
from topobayes.exceptions import DataWarning
from topobayes.io import read_epochs, read_position, read_spikes

XY = np.arange(10, dtype=np.int16).reshape(5, 2)
HEADING = {"name": "heading", "data": [0.0, 3.0, 6.2], "timestamps": [0.0, 0.1, 0.3], "unit": "radians"}


def test_units_keep_their_ids_and_intervals_and_noise_is_left_out(tmp_path):
    units = [
        {"id": 900, "spike_times": [0.5, 1.5], "obs_intervals": [[0.0, 2.0], [3.0, 4.0]], "quality": "good"},
        {"id": 5, "spike_times": [0.1], "obs_intervals": [[0.0, 9.0]], "quality": "noise"},
        {"id": 3, "spike_times": [0.7], "obs_intervals": [[0.0, 1.0]], "quality": "mua"},
    ]
    path = write_nwb(tmp_path / "a.nwb", units)
    spikes = read_spikes(path)
    assert (spikes.times.tolist(), spikes.units.tolist()) == ([0.5, 1.5, 0.7], [900, 900, 3])
    assert {unit: spans.tolist() for unit, spans in spikes.valid.items()} == {
        900: [[0, 2], [3, 4]],
        3: [[0, 1]],
    }
    assert read_spikes(path, labels="Good").units.tolist() == [900, 900]


def test_invalid_times_are_subtracted_from_the_span_of_spikes(tmp_path):
    path = write_nwb(tmp_path / "a.nwb", [{"id": 4, "spike_times": [0.5, 9.0]}], invalid=[(2.0, 3.0)])
    np.testing.assert_allclose(read_spikes(path).valid[4], [[0.5, 2], [3, 9]])


def test_position_applies_its_rate_conversion_and_offset(tmp_path):
    series = {"name": "led", "data": XY, "starting_time": 7.0, "rate": 4.0, "conversion": 0.01, "offset": 1.0}
    path = write_nwb(tmp_path / "a.nwb", position=[series], heading=[HEADING])
    position = read_position(path)
    np.testing.assert_allclose(position.times, [7, 7.25, 7.5, 7.75, 8])
    np.testing.assert_allclose(position.values, XY / 100 + 1)
    assert (position.unit, position.period) == ("m", None)
    heading = read_position(path, "heading")
    assert (heading.times.tolist(), heading.values.shape, heading.period) == (
        [0, 0.1, 0.3],
        (3, 1),
        2 * np.pi,
    )


def test_several_candidates_or_none_are_listed(tmp_path):
    series = [{"name": name, "data": XY * k, "rate": 1.0} for k, name in enumerate(["front", "rear"], 1)]
    path = write_nwb(tmp_path / "a.nwb", position=series)
    with pytest.raises(
        ValueError, match=r"(?s)more than one position.*rear.*select=.behavior/Position/front"
    ):
        read_position(path)
    np.testing.assert_array_equal(read_position(path, "behavior/Position/rear").values, 2 * XY)
    with pytest.raises(ValueError, match=r"(?s)no units table.*front: SpatialSeries of 5 × 2"):
        read_spikes(path)


def test_epochs_by_table_and_tag(tmp_path):
    epochs = [
        {"start_time": 0.0, "stop_time": 5.0, "tags": ["sleep"]},
        {"start_time": 6.0, "stop_time": 9.0, "tags": ["run", "maze"]},
    ]
    path = write_nwb(tmp_path / "a.nwb", epochs=epochs, trials=[{"start_time": 6.0, "stop_time": 7.0}])
    assert read_epochs(path, "trials").tolist() == [[6, 7]]
    assert read_epochs(path, "epochs", labels="run").tolist() == [[6, 9]]
    with pytest.raises(ValueError, match="more than one table"):
        read_epochs(path)
    with pytest.raises(ValueError, match=r"(?s)no epoch labelled 'rest'.*sleep"):
        read_epochs(path, "epochs", labels="rest")


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"unit_name": ["3", "10", "17"]}, [3, 10, 17]),
        ({"unit_name": ["a", "10", "17"]}, ["a", "10", "17"]),
        ({"unit_name": ["a", "a", "b"]}, [0, 1, 2]),
        ({"curation_label": [["accept"], ["mua", "reject"], [""]]}, [0, 2]),
        ({"label": ["", "noise,reject", "Artifact"]}, [0]),
        ({"quality": ["good", "good", "noise"], "KSLabel": ["noise", "good", "good"]}, [0, 1]),
        ({"quality": ["good"] * 3, "label": ["noise", "", ""]}, [1, 2]),
        ({"group": ["shank1"] * 3, "KSLabel": ["noise", "good", "mua"]}, [1, 2]),
        ({"quality": [0.5, 0.9, 0.1]}, [0, 1, 2]),
    ],
)
def test_sorter_ids_and_curation_labels(tmp_path, columns, expected):
    units = [{"spike_times": [row + 0.5]} | {k: v[row] for k, v in columns.items()} for row in range(3)]
    assert read_spikes(write_nwb(tmp_path / "a.nwb", units)).units.tolist() == expected


def test_duplicate_ids_become_row_numbers(tmp_path):
    path = write_nwb(
        tmp_path / "a.nwb", [{"id": 1, "spike_times": [500.0]}, {"id": 1, "spike_times": [700.0]}]
    )
    with pytest.warns(DataWarning, match="numbered by row"):
        spikes = read_spikes(path, tick_rate=1000)
    assert (spikes.times.tolist(), spikes.units.tolist()) == ([0.5, 0.7], [0, 1])


def test_merged_probes_keep_their_valid_intervals(tmp_path):
    units = [{"id": 4, "spike_times": [0.5], "obs_intervals": [[0.0, 2.0]]}]
    spikes = read_spikes([write_nwb(tmp_path / name, units) for name in ("a.nwb", "b.nwb")])
    assert {unit: spans.tolist() for unit, spans in spikes.valid.items()} == {
        1_000_004: [[0, 2]],
        2_000_004: [[0, 2]],
    }


def test_restart_is_refused_unless_allowed(tmp_path, rng):
    units = [{"spike_times": np.sort(rng.uniform(0, 200, 100)) % 100} for _ in range(5)]
    path = write_nwb(tmp_path / "a.nwb", units)
    with pytest.raises(ValueError, match=r"restart.*allow_restart=True"):
        read_spikes(path)
    assert len(read_spikes(path, allow_restart=True).times) == 500


def test_gaze_is_not_position_unless_selected(tmp_path):
    path = write_nwb(tmp_path / "a.nwb", gaze=[{"name": "left", "data": XY, "rate": 1.0}])
    with pytest.raises(ValueError, match=r"(?s)no position.*select='behavior/EyeTracking/left'"):
        read_position(path)
    np.testing.assert_array_equal(read_position(path, "left").values, XY)


def test_separate_series_are_joined_as_columns(tmp_path):
    series = [{"name": name, "data": XY[:, k], "rate": 1.0} for k, name in enumerate("xy")]
    path = write_nwb(tmp_path / "a.nwb", position=series, heading=[HEADING])
    np.testing.assert_array_equal(read_position(path).values, XY)
    np.testing.assert_array_equal(read_position(path, "y,x").values, XY[:, ::-1])
    with pytest.raises(ValueError, match="different timestamps"):
        read_position(path, "x,heading")


def test_columns_of_a_series_with_two_leds(tmp_path):
    def add_series(file):
        file.add_acquisition(TimeSeries(name="leds", data=np.c_[XY, XY + 50], unit="px", rate=2.0))

    path = write_nwb(tmp_path / "a.nwb", edit=add_series)
    with pytest.raises(ValueError, match=r"\(5, 4\).*select=.leds:1-2"):
        read_position(path, "leds")
    np.testing.assert_array_equal(read_position(path, "leds:3-4").values, XY + 50)
    np.testing.assert_array_equal(read_position(path, "leds:2,leds:1").values, XY[:, ::-1])


@pytest.mark.parametrize("second_start", [10.0, 2.0])
def test_series_of_one_container_are_concatenated_unless_they_overlap(tmp_path, second_start):
    series = [
        {"name": "series_10", "data": XY + 50, "rate": 1.0, "starting_time": second_start},
        {"name": "series_9", "data": XY, "rate": 1.0},
    ]
    path = write_nwb(tmp_path / "a.nwb", position=series)
    if second_start < 5:
        with pytest.raises(ValueError, match="overlap"):
            read_position(path, "Position")
    else:
        np.testing.assert_array_equal(read_position(path, "Position:1-2").values, np.r_[XY, XY + 50])


def test_series_confidence_is_applied(tmp_path, monkeypatch):
    monkeypatch.setattr(SpatialSeries, "confidence", np.array([1, 0.02, 1, 0.5, 1]), raising=False)
    path = write_nwb(tmp_path / "a.nwb", position=[{"name": "nose", "data": XY, "rate": 1.0}])
    assert np.isnan(read_position(path).values[:, 0]).tolist() == [0, 1, 0, 1, 0]
    assert np.isnan(read_position(path, min_confidence=0.1).values[:, 0]).sum() == 1


def test_trials_with_a_table_region_column(tmp_path):
    def add_trials(file):
        file.add_trial_column("unit", "a row of units", table=file.units)
        file.add_trial_column("units", "rows of units", table=file.units, index=True)
        file.add_trial_column("side", "a label")
        for start, side in [(0.0, "left"), (2.0, "right")]:
            file.add_trial(start, start + 1, unit=0, units=[0], side=side)

    path = write_nwb(tmp_path / "a.nwb", [{"spike_times": [0.5]}], edit=add_trials)
    assert read_epochs(path, labels="right").tolist() == [[2, 3]]
