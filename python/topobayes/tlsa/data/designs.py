"""Design matrices from numbers or labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ..._utils.validation import as_float_array
from ...exceptions import Argument, InputError, ParameterError
from .tables import Labels, as_labels, as_table, is_table, read_finite_column, sort_labels


@dataclass(frozen=True)
class Design:
    """A design with a row for each stored image."""

    matrix: Floats  # (N, C)
    columns: tuple[str, ...]
    is_included: Bools  # (N,): False where the label is missing or ignored
    labels: Labels | None  # (N,): the condition to decode, or ""; None for a numeric design

    def reorder_columns(self, columns: tuple[str, ...]) -> "Design":
        """Return the design in the order of `columns`, with zeros for absent conditions."""
        matrix = np.zeros((len(self.matrix), len(columns)))
        matrix[:, [columns.index(column) for column in self.columns]] = self.matrix
        return replace(self, matrix=matrix, columns=columns)


def build_numeric_design(design: Any) -> Design:
    """Build a design from a table, or from an array, whose columns are named x0, x1 and so on."""
    if is_table(design):
        table = as_table("design", design)
        columns = tuple(table.columns)
        matrix = np.column_stack([read_finite_column(table, column) for column in columns])
    else:
        matrix = as_float_array("design", design)
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        if matrix.ndim != 2:
            raise ParameterError("design", matrix.shape, "(observations, covariates)", attribute="shape")
        columns = tuple(f"x{index}" for index in range(matrix.shape[1]))
    if not matrix.any():
        raise InputError(Argument("design"), " is all zeros; to fit without a design, pass None")
    return Design(matrix, columns, np.ones(len(matrix), bool), None)


def build_label_design(labels: Labels, ignore: Any) -> Design:
    """Build a design with an indicator column for each label."""
    labels = clear_ignored_labels(labels, ignore)
    columns = sort_labels(labels)
    return Design((labels[:, None] == np.array(columns, str)).astype(float), columns, labels != "", labels)


def parse_ignored_labels(ignore: Any) -> Labels:
    """Return the labels in `ignore`, which is one label, a collection or None."""
    is_collection = np.iterable(ignore) and not isinstance(ignore, str)
    return as_labels("ignore", list(ignore) if is_collection else [] if ignore is None else [ignore])


def clear_ignored_labels(labels: Labels, ignore: Any) -> Labels:
    """Return `labels` with "" for those in `ignore`."""
    ignored = parse_ignored_labels(ignore)
    if unknown := sorted(set(ignored.tolist()) - set(labels.tolist())):
        raise ParameterError(
            "ignore", unknown, f"labels among {list(sort_labels(labels))}", attribute="labels"
        )
    return np.where(np.isin(labels, ignored), "", labels)


def shift_labels(labels: Labels, runs: Sequence[Ints], n_volumes: int) -> Labels:
    """Delay `labels` by `n_volumes` within each run, whose first volumes get ""."""
    shifted = np.full_like(labels, "")
    for rows in runs:
        shifted[rows[n_volumes:]] = labels[rows[: max(len(rows) - n_volumes, 0)]]
    return shifted
