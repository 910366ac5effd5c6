"""Results as pandas and pynapple objects."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .._utils.optional import require_extra
from .._utils.types import Floats

if TYPE_CHECKING:
    import pandas


def get_axis_names(ndim: int) -> list[str]:
    """Return the name of each axis in tables and channel labels."""
    return ["x", "y", "z", *(f"axis{k + 1}" for k in range(3, ndim))][:ndim]


def create_data_frame(columns: Mapping[str, Any], index_name: str | None = None) -> "pandas.DataFrame":
    """Return the `columns` as a data frame, indexed by the column `index_name` if it is given."""
    with require_extra("io"):
        import pandas

    frame = pandas.DataFrame(columns)
    return frame.set_index(index_name) if index_name else frame


def import_pynapple() -> Any:
    with require_extra("pynapple"):
        import pynapple

    return pynapple


def split_axes(pattern: str, values: Floats) -> dict[str, Floats]:
    """Return the columns of (n, D) `values`, named by `pattern` with each axis' name in place of {}."""
    return {pattern.format(axis): x for axis, x in zip(get_axis_names(values.shape[1]), values.T)}
