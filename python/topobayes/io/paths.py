"""Reading a route through an arena."""

from pathlib import Path

import numpy as np

from .._utils.types import Floats, PathLike
from ._messages import format_names, logger
from ._names import Names
from ._sources import TableSource, open_source


def read_path(path: PathLike, select: Names = None) -> Floats:
    """Read the corners of a route from MATLAB, NumPy, a spreadsheet or a text table.

    Parameters
    ----------
    path
        The file.
    select
        The names of the coordinates, or of one matrix of them. By default x, y and any z, or all there is.

    Returns
    -------
    ndarray
        (corners, dimensions), in the file's order.
    """
    source = open_source(path, "Choose the coordinates, or one matrix of them")
    names = source.resolve_selection(select) or [name for axis in "xyz" if (name := source.find_name([axis]))]
    if not names and isinstance(source, TableSource):
        names = source.list_unnamed_columns()
    elif not names and len(source.names) == 1:
        names = source.names
    if not names:
        raise source.build_error("has nothing with a standard name for a path, such as x and y")
    columns = [source.get_matrix(name) for name in names]
    if len({len(column) for column in columns}) > 1:
        raise source.build_error(f"has different numbers of values in {format_names(names)}")
    logger.info("Took a path from %s in %s.", format_names(names), Path(path).name)
    return np.hstack(columns).astype(float)
