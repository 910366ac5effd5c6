import numpy as np
import pytest
from scipy.io import savemat
from scipy.sparse import csc_array

from topobayes.io import read_decoder_inputs, read_epochs, read_position, read_spikes, read_tlsa_inputs

TRAINS = [np.array([0.5, 1.5]), np.array([]), np.array([2.0])]
TRACK = np.column_stack([np.arange(30) / 4, np.arange(30) + 100, np.arange(30) + 200])


def build_struct_array(**fields):
    rows = list(zip(*fields.values()))
    return np.array(rows, [(name, object) for name in fields])


@pytest.fixture
def write_mat(tmp_path):
    def write(**variables):
        savemat(tmp_path / "a.mat", variables)
        return tmp_path / "a.mat"

    return write


@pytest.mark.parametrize(
    ("variables", "select", "units"),
    [
        ({"S": np.array(TRAINS, object)}, None, [1, 1, 3]),
        ({"neuron": build_struct_array(spikeTimes=TRAINS, x=TRAINS), "time": TRACK[:, 0]}, None, [1, 1, 3]),
        (
            {"spikes": {"times": np.array(TRAINS, object), "UID": [7, 8, 9]}},
            "spikes.times,spikes.UID",
            [7, 7, 9],
        ),
        ({"st": [0.5, 1.5, 2], "clu": [7.0, 7.0, 3.0]}, None, [7, 7, 3]),
        ({"spikes": [[7, 0.5], [7, 1.5], [3, 2]]}, None, [7, 7, 3]),
        ({"m": [[7, 0, 0.5], [7, 0, 1.5], [3, 0, 2]]}, "m:3,m:1", [7, 7, 3]),
    ],
)
def test_spikes_are_read_from_mat_layouts(write_mat, variables, select, units):
    spikes = read_spikes(write_mat(**variables), select)
    assert (spikes.times.tolist(), spikes.units.tolist()) == ([0.5, 1.5, 2], units)


@pytest.mark.parametrize(
    ("variables", "select"),
    [
        ({"t": TRACK[:, 0], "x": TRACK[:, 1], "y": TRACK[:, 2]}, None),
        ({"track": {"t": TRACK[:, 0], "xy": TRACK[:, 1:].T}, "spikes": {"t": [1.5, 2.5]}}, None),
        ({"m": TRACK}, None),
        ({"m": TRACK.T}, None),
        ({"run": build_struct_array(data=[TRACK[:10], TRACK[10:]])}, "run.data:1-3"),
        ({"run": build_struct_array(data=[TRACK + 1, TRACK])}, "run.data.2"),
    ],
)
def test_position_is_read_from_mat_layouts(write_mat, variables, select):
    position = read_position(write_mat(**variables), select)
    np.testing.assert_array_equal(np.column_stack([position.times, position.values]), TRACK)


def test_small_wide_matrix_has_its_series_in_columns(write_mat):
    assert read_position(write_mat(m=TRACK[:2])).times.tolist() == [0, 0.25]


def test_npz_arrays_are_read(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(
        path,
        spike_times=[0.5],
        spike_units=["a"],
        position_times=TRACK[:, 0],
        position=TRACK[:, 1],
        run=[[1, 2]],
    )
    assert read_spikes(path).units.tolist() == ["a"]
    np.testing.assert_array_equal(read_position(path).values, TRACK[:, 1:2])
    assert read_epochs(path, "run").tolist() == [[1, 2]]
    with pytest.raises(ValueError, match=r"(?s)nothing called 'rest'.*run: 2 numbers"):
        read_epochs(path, "rest")


def test_pickled_arrays_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", spike_times=np.array(TRAINS, object))
    with pytest.raises(ValueError, match="spike_times: objects, which are not read"):
        read_spikes(tmp_path / "a.npz")


@pytest.mark.parametrize("name", ["a.mat", "a.npz", "a.nwb", "a.csv"])
def test_missing_and_damaged_files(tmp_path, name):
    with pytest.raises(FileNotFoundError):
        read_spikes(tmp_path / name)
    (tmp_path / name).write_bytes(b"PK\x03\x04" + bytes(range(256)))
    with pytest.raises(ValueError, match=f"cannot read.*{name}"):
        read_spikes(tmp_path / name)


@pytest.mark.parametrize(("shape", "n_windows"), [((4, 3, 5), 6), ((1, 3, 5), 6), ((4, 1, 5), 1)])
def test_decoder_inputs_keep_axes_of_length_one(write_mat, rng, shape, n_windows):
    rates, counts, prior = rng.random(shape), rng.poisson(1, (n_windows, shape[0])), rng.random(shape[1:])
    inputs = read_decoder_inputs(
        write_mat(map=rates, spk=csc_array(counts * 1.0), dectimewin=0.25, mapprior=prior[None])
    )
    for actual, expected in zip(inputs, [rates, counts * 1.0, 0.25, prior]):
        np.testing.assert_array_equal(actual, expected, strict=True)
    with pytest.raises(ValueError, match=r"(?s)no spk or dectimewin.*map"):
        read_decoder_inputs(write_mat(map=rates))


@pytest.mark.parametrize(("n_subjects", "n_columns"), [(1, 2), (3, 1)])
def test_tlsa_inputs(write_mat, rng, n_subjects, n_columns):
    y, r, x = (list(rng.random((n_subjects, *shape))) for shape in [(6, 9), (9, 3), (6, n_columns)])
    for actual, expected in zip(
        read_tlsa_inputs(write_mat(data=build_struct_array(X=x, Y=y, R=r))), [y, r, x]
    ):
        np.testing.assert_array_equal(actual, expected, strict=True)
    with pytest.raises(ValueError, match="needs the fields X, Y and R"):
        read_tlsa_inputs(write_mat(data={"Y": y[0]}))


def test_pynapple_archives_open_without_their_pickled_metadata(tmp_path):
    path, common = tmp_path / "a.npz", {"_metadata": {"rate": 1}, "start": [0.0, 5.0], "end": [3.0, 9.0]}
    np.savez(path, type=["TsGroup"], t=[0.5, 6.0], index=[7, 3], keys=[3, 7, 9], **common)
    spikes = read_spikes(path)
    assert (spikes.units.tolist(), list(spikes.valid)) == ([7, 3], [3, 7, 9])
    assert spikes.valid[9].tolist() == [[0, 3], [5, 9]]
    np.savez(path, type=["TsGroup"], t=[0.5, 6.0], index=[7, 3], keys=[3, 7], start=[0.5], end=[6.0])
    assert read_spikes(path).valid is None
    np.savez(path, type=["TsdFrame"], t=TRACK[:, 0], d=TRACK[:, ::-1], columns=["y", "x", "speed"], **common)
    np.testing.assert_array_equal(read_position(path).values, TRACK[:, 1:])
    np.savez(path, type=["Tsd"], t=TRACK[:, 0], d=TRACK[:, 1], **common)
    np.testing.assert_array_equal(read_position(path).values, TRACK[:, 1:2])
    np.savez(path, type=["IntervalSet"], **common)
    assert read_epochs(path).tolist() == [[0, 3], [5, 9]]
