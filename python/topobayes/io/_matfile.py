"""MATLAB files of any version, as the same nested Python values.

A cell array is a list in column-major order, also if it has one element. A struct is a dict, and a struct
array is a list of dicts. Numeric arrays keep their shape. Objects and function handles are None.
"""

import warnings
from typing import Any

import numpy as np

from .._formats.tables import wrap_parse_errors
from .._utils.optional import require_extra
from .._utils.types import PathLike

_HDF5_MAJOR_VERSION = 2


def read_matfile(path: PathLike, names: list[str] | None = None) -> dict[str, Any]:
    """Return the variables called `names`, or all of them."""
    import scipy.io

    with wrap_parse_errors(path, "a MATLAB file"), warnings.catch_warnings():
        if _is_hdf5(path):
            with _open_hdf5(path) as file:
                return {key: _convert_hdf5(file[key]) for key in names or file if not key.startswith("#")}
        warnings.simplefilter("ignore")  # of SciPy's sparse type, and of the unnamed variables of objects
        variables = scipy.io.loadmat(path, appendmat=False, variable_names=names)
        return {key: _convert_scipy(value) for key, value in variables.items() if not key.startswith("__")}


def read_variable_names(path: PathLike) -> list[str]:
    """Return the names of the variables, without reading their values."""
    import scipy.io

    with wrap_parse_errors(path, "a MATLAB file"):
        if _is_hdf5(path):
            with _open_hdf5(path) as file:
                return [key for key in file if not key.startswith("#")]
        return [name for name, _, _ in scipy.io.whosmat(path, appendmat=False)]


def _is_hdf5(path: PathLike) -> bool:
    from scipy.io.matlab import matfile_version

    return matfile_version(str(path), appendmat=False)[0] == _HDF5_MAJOR_VERSION


def _open_hdf5(path: PathLike) -> Any:
    with require_extra("io"):
        import h5py

    return h5py.File(path, "r")


def _convert_scipy(value: Any) -> Any:
    if hasattr(value, "toarray"):
        return value
    if type(value) is not np.ndarray:
        return None
    if not value.size:
        return np.empty((0, 0))
    if value.dtype.names:
        structs = [{key: _convert_scipy(item[key]) for key in value.dtype.names} for item in value.ravel("F")]
        return structs[0] if len(structs) == 1 else structs
    if value.dtype == object:
        return [_convert_scipy(item) for item in value.ravel("F")]
    return np.char.rstrip(value) if value.dtype.kind == "U" else value


def _convert_hdf5(node: Any) -> Any:
    """HDF5 stores the axes in reverse, so its row-major order is MATLAB's column-major order."""
    if "MATLAB_sparse" in node.attrs:
        from scipy.sparse import csc_array

        shape = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1)
        return csc_array(tuple(node[key][()] if key in node else [] for key in ("data", "ir", "jc")), shape)
    if "MATLAB_object_decode" in node.attrs:
        return None
    if node.attrs.get("MATLAB_empty"):
        return np.empty((0, 0))
    if hasattr(node, "keys"):
        fields = {key: _convert_hdf5(child) for key, child in node.items()}
        # In a struct array each field is an array of references which, unlike a cell array, has no class.
        if any(isinstance(fields[key], list) and "MATLAB_class" not in node[key].attrs for key in fields):
            return [dict(zip(fields, values)) for values in zip(*fields.values())]
        return fields
    values = node[()]
    if values.dtype == object:
        return [_convert_hdf5(node.file[reference]) for reference in values.ravel()]
    if node.attrs.get("MATLAB_class") in (b"char", "char"):
        return np.array(["".join(map(chr, row.ravel())).rstrip() for row in values.T])
    return values.T
