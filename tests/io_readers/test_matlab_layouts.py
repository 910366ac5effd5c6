"""Cell and struct arrays must read the same from MATLAB v5 and v7.3."""

import itertools

import h5py
import numpy as np
import pytest
import scipy.io

from topobayes.io import read_epochs, read_position, read_spikes


def write_v73(path, variables):
    """Write arrays, cells and structs in MATLAB's HDF5 layout, whose axes are reversed."""
    reference_ids = itertools.count()

    def write_references(group, name, elements):
        nodes = [
            write_value(file.require_group("#refs#"), str(next(reference_ids)), e) for e in elements.T.flat
        ]
        references = np.array([node.ref for node in nodes], h5py.ref_dtype).reshape(elements.T.shape)
        return group.create_dataset(name, data=references)

    def write_value(group, name, value):
        if isinstance(value, dict):
            node, matlab_class = group.create_group(name), "struct"
            for key, field in value.items():
                write_value(node, key, field)
        elif isinstance(value, str):
            node, matlab_class = group.create_dataset(name, data=np.uint16([[ord(c)] for c in value])), "char"
        elif value.dtype.names:
            node, matlab_class = group.create_group(name), "struct"
            for key in value.dtype.names:
                write_references(node, key, value[key])
        elif value.dtype == object:
            node, matlab_class = write_references(group, name, value), "cell"
        else:
            data = np.atleast_2d(value).T if value.size else np.uint64([0, 0])
            node, matlab_class = group.create_dataset(name, data=data), "double"
            if not value.size:
                node.attrs["MATLAB_empty"] = 1
        node.attrs["MATLAB_class"] = np.bytes_(matlab_class)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write_value(file, name, value)
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def build_cell(shape, elements):
    cell = np.empty(len(elements), object)
    for index, element in enumerate(elements):
        cell[index] = element
    return cell.reshape(shape, order="F")


@pytest.fixture(params=[scipy.io.savemat, write_v73])
def write_mat(request, tmp_path):
    def write_variables(**variables):
        request.param(tmp_path / "a.mat", variables)
        return tmp_path / "a.mat"

    return write_variables


@pytest.mark.parametrize("shape", [(2, 3), (1, 6), (3, 1, 2)])
@pytest.mark.parametrize("is_struct", [False, True])
def test_elements_are_numbered_in_column_major_order(write_mat, shape, is_struct):
    trains = build_cell(shape, [k + np.array([0.1, 0.2, 0.3])[: k % 4] for k in range(1, 7)])
    if is_struct:
        structs = np.empty(shape, [("spikeTimes", object)])
        structs["spikeTimes"] = trains
    spikes = read_spikes(write_mat(neuron=structs if is_struct else trains))
    assert spikes.units.tolist() == np.floor(spikes.times).tolist() == [1, 2, 2, 3, 3, 3, 5, 6, 6]


def test_singleton_cell_keeps_its_level(write_mat):
    epochs = [
        {"data": np.c_[100 * k + np.arange(rows) / 3, np.ones((rows, 2))]}
        for k, rows in enumerate([30, 1, 9])
    ]
    path = write_mat(pos=build_cell((1, 1), [build_cell((1, 3), epochs)]))
    assert len(read_position(path, "pos.data.1:1-3").times) == 40
    assert len(read_position(path, "pos.data").times) == 40
    assert read_position(path, "pos.data.1.3").times[0] == 200


def test_text_ids_for_each_cell(write_mat):
    trains = build_cell((1, 2), [np.array([0.5, 0.6]), np.array([0.7])])
    path = write_mat(spikes={"times": trains, "name": build_cell((1, 2), ["TT1a", "b"])})
    assert read_spikes(path, "spikes.times,spikes.name").units.tolist() == ["TT1a", "TT1a", "b"]


@pytest.mark.parametrize("layout", ["rows", "columns", "cell"])
def test_epoch_layouts(write_mat, layout):
    expected = np.array([[1.0, 2], [3, 4], [5, 6]])
    value = {"rows": expected, "columns": expected.T, "cell": build_cell((1, 3), expected)}[layout]
    np.testing.assert_array_equal(read_epochs(write_mat(epochs=value)), expected)
