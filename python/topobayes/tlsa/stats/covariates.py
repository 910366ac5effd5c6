"""Design matrices across subjects, runs or images, from a table of covariates."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._utils.types import Bools, Floats
from ...exceptions import Argument, InputError
from ..data.participants import find_id_columns, match_covariate_rows
from ..data.runs import compute_column_space
from ..data.tables import as_labels, as_table, read_finite_column, report_unused_columns, require_column
from .permutation import Regression


def build_covariate_regression(
    covariates: Any, against: str | None, adjust_for: list[str], unit: str, ids: Sequence[str], is_used: Bools
) -> Regression:
    """Return the test of the mean, or of the slope `against`, over the units in `is_used`."""
    design = np.ones((is_used.sum(), 1))
    if covariates is None and (against is not None or adjust_for):
        parameter = Argument("adjust_for" if against is None else "against")
        raise InputError(parameter, " names a column of ", Argument("covariates"), ", which was not given")
    if covariates is not None:
        table = as_table("covariates", covariates)
        table = table.iloc[match_covariate_rows(table, ids, len(is_used), unit)[is_used]]
        if against is None and not adjust_for:
            if len(table.columns) != 1:
                problem = f" has the columns {list(table.columns)}; name one as "
                raise InputError(Argument("covariates"), problem, Argument("against"))
            against = table.columns[0]
        names = adjust_for if against is None else [*adjust_for, against]
        report_unused_columns(
            table, [*(require_column(table, name) for name in names), *find_id_columns(table)]
        )
        values = np.column_stack([_read_covariate(table, name) for name in names])
        design = np.column_stack([design, values - values.mean(axis=0)])
        if compute_column_space(design).shape[1] < min(design.shape):
            raise InputError(Argument("covariates"), f" has constant or collinear columns among {names}")
    return Regression.from_design(design, np.eye(design.shape[1])[0 if against is None else -1])


def _read_covariate(table: Any, name: str) -> Floats:
    """Return a numeric column, or two text levels as 0 and 1 in alphabetical order."""
    column = require_column(table, name)
    if table[column].dtype.kind not in "biuf":
        levels, codes = np.unique(as_labels(column, table[column]), return_inverse=True)
        if len(levels) == 2 and levels[0]:
            return codes.astype(float)
    return read_finite_column(table, column)
