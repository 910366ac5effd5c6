"""Interpreting a study's tables of labels, runs and confounds."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._formats.nifti import is_path
from ..._formats.tables import SPREADSHEET_SUFFIXES, find_column, normalize_name, parse_numbers, read_table
from ..._utils.optional import require_extra
from ..._utils.types import Floats, Ints
from ..._utils.validation import as_numeric_array
from ..._utils.warnings import emit_warning
from ...exceptions import Argument, DataWarning, InputError, ParameterError

Labels = NDArray[np.str_]

logger = logging.getLogger("topobayes.tlsa")

LABEL_COLUMNS = [
    "label",
    "labels",
    "trial_type",
    "condition",
    "conditions",
    "category",
    "stimulus",
    "targets",
]
_NUMBER_SUFFIX = r"(s|id|idx|index|label|name|number|num|nr|no)?"
_SESSION_COLUMN = re.compile(f"(session|sess|ses|visit){_NUMBER_SUFFIX}")
_RUN_COLUMN = re.compile(f"(run|chunk){_NUMBER_SUFFIX}")
_HEADER_SEARCH_ROWS = 10
_NUMERIC_RUN_FRACTION = 0.5  # above it, a run that is not a number is a corrupt cell


class RowCountError(InputError):
    """A table or design does not have one row for each image."""


def check_row_count(parameter: str, n_rows: int, n_images: int, images_name: str) -> None:
    if n_rows != n_images:
        problem = f" has {n_rows} rows but {images_name} has {n_images} images"
        raise RowCountError(Argument(parameter), f"{problem}; expected one row for each")


def is_table(value: object) -> bool:
    """Return whether `value` is a path, a DataFrame or a dict of columns."""
    return is_path(value) or hasattr(value, "columns") or isinstance(value, Mapping)


def is_table_name(text: str) -> bool:
    """Return whether a string in a list is the file name of a table, and not a label."""
    return text.lower().endswith((".tsv", ".csv", ".txt", ".gz", ".par", ".1d", *SPREADSHEET_SUFFIXES))


def as_table(name: str, value: Any, header: bool | None = None, *, as_text: bool = False) -> Any:
    """Return a path, DataFrame, dict of columns or array as a DataFrame, named by ``attrs["path"]``."""
    if is_path(value):
        return read_table(value, header, as_text=as_text)
    with require_extra("images"):
        import pandas as pd
    if is_table(value) or isinstance(value, pd.Series):
        table = pd.DataFrame(value).rename(columns=str)
    else:
        array = as_numeric_array(name, value)
        if array.ndim not in (1, 2):
            raise ParameterError(name, array.shape, "a table", attribute="shape")
        table = pd.DataFrame(array).rename(columns=lambda column: str(column + 1))
    table.attrs["path"] = getattr(value, "attrs", {}).get("path", name)
    return table


def as_list(value: Any) -> list[Any]:
    """Return the items of a list of tables or sequences, and ``[value]`` for anything else."""
    is_list = isinstance(value, list | tuple) and len(value) > 0
    if is_list and all(isinstance(item, str) for item in value):  # labels, or file names
        is_list = all(map(is_table_name, value))
    elif is_list:
        is_list = all(is_table(item) or hasattr(item, "__len__") for item in value)
    return list(value) if is_list else [value]


def read_finite_column(table: Any, column: str, values: Floats | None = None) -> Floats:
    """Return a numeric column, or the imputed `values` for it, and reject missing values."""
    values = parse_numbers(table, column) if values is None else values
    if not np.isfinite(values).all():
        row = int(np.isfinite(values).argmin()) + 1
        raise InputError(f"{table.attrs['path']}: column {column!r} has no number in data row {row}")
    return values


def require_column(table: Any, name: str) -> str:
    """Return the column that matches `name`, which must exist."""
    if (column := find_column(table, name)) is None:
        raise InputError(f"{table.attrs['path']} has no column {name!r}; it has {list(table.columns)}")
    return column


def as_labels(name: str, values: Any, *, check_spelling: bool = True) -> Labels:
    """Return `values` as text, with "" where they are missing. 3.0 becomes "3"."""
    cells = values.to_numpy(object, na_value=None) if hasattr(values, "iloc") else np.asarray(values, object)
    if cells.ndim != 1:
        raise ParameterError(name, cells.shape, "one label for each image", attribute="shape")
    labels = np.array([_format_label(cell) for cell in cells], str)
    spellings: dict[str, str] = {}
    for label in np.unique(labels).tolist() if check_spelling else ():
        first = spellings.setdefault(label.casefold().rstrip("."), label)
        if first != label and len(label) > 1:  # single letters are case-sensitive codes
            raise InputError(f"{name} has both {first!r} and {label!r}; expected one spelling")
    return labels


def _format_label(cell: Any) -> str:
    if isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else str(int(cell) if float(cell).is_integer() else cell)
    text = "" if cell is None else (cell.decode() if isinstance(cell, bytes) else str(cell)).strip()
    return "" if text == "n/a" else unicodedata.normalize("NFKC", text)


def sort_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct non-empty `labels` in natural order: 2 before 10."""

    def split_numbers(label: str) -> tuple[list[Any], str]:
        return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", label))], label

    return tuple(sorted({str(label) for label in labels} - {""}, key=split_numbers))


def encode_labels(labels: Labels) -> Ints:
    """Return each label's index in the order of first appearance."""
    _, first_indices, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_indices))[inverse]


def read_label_column(table: Any, column: str) -> Labels:
    """Return a column as labels. Among numbers NA is missing, and whole numbers lose their formatting."""
    name = table.attrs["path"]
    try:
        numbers = parse_numbers(table, column)
    except InputError:
        return as_labels(name, table[column])
    is_number = np.isfinite(numbers)
    if is_number.any() and table[column].dtype.kind != "b" and not (numbers[is_number] % 1).any():
        return as_labels(name, numbers)
    labels = as_labels(name, table[column])
    return np.where(np.isnan(numbers), "", labels) if is_number.any() else labels


def report_unused_columns(table: Any, used: Iterable[str | None]) -> None:
    """Log the columns of `table` that are not in `used`."""
    if unused := [column for column in table.columns if column not in set(used)]:
        logger.warning("Unused columns of %s: %s.", table.attrs["path"], ", ".join(unused))


def find_run_columns(table: Any) -> list[str]:
    """Return the columns that together identify a run: those of sessions, then those of runs."""
    patterns = (_SESSION_COLUMN, _RUN_COLUMN)
    return [name for pattern in patterns for name in table.columns if pattern.fullmatch(normalize_name(name))]


def read_run_columns(table: Any, columns: Sequence[str]) -> Labels:
    """Return the run of each row, as the combination of its `columns`."""
    parts = [_parse_runs(table.attrs["path"], read_label_column(table, column)) for column in columns]
    return np.array(["/".join(cells) for cells in zip(*parts)], str)


def read_labels(labels: Any) -> tuple[Labels, Labels | None]:
    """Return the labels in a table or sequence, and the table's runs if it has them."""
    if not is_table(labels):
        return as_labels("labels", labels), None
    table = _read_text_table(labels, re.compile("|".join(map(normalize_name, LABEL_COLUMNS))))
    run_columns = find_run_columns(table)
    others = [column for column in table.columns if column not in run_columns]
    if (column := others[0] if len(others) == 1 else find_column(table, *LABEL_COLUMNS)) is None:
        raise InputError(
            f"the label column of {table.attrs['path']} is ambiguous: it has {list(table.columns)}."
            " Add a header row with 'label' and, if it has runs, 'run'"
        )
    report_unused_columns(table, [column, *run_columns])
    return read_label_column(table, column), read_run_columns(table, run_columns) if run_columns else None


def read_runs(runs: Any) -> Labels:
    """Return the run of each image, from a table or a sequence."""
    if not is_table(runs):
        return _parse_runs("runs", runs)
    table = _read_text_table(runs, re.compile(f"{_RUN_COLUMN.pattern}|{_SESSION_COLUMN.pattern}"))
    columns = list(table.columns) if len(table.columns) == 1 else find_run_columns(table)
    return read_run_columns(table, columns or [require_column(table, "run")])


def _parse_runs(name: str, values: Any) -> Labels:
    runs = as_labels(name, values)
    if (runs == "").any():
        raise InputError(f"{name} gives no run for image {(runs == '').argmax() + 1}")
    is_number = np.char.isdigit(runs)
    if _NUMERIC_RUN_FRACTION < is_number.mean() < 1:
        row = is_number.argmin()
        raise InputError(f"{name} numbers its runs, but gives {str(runs[row])!r} for image {row + 1}")
    return runs


def _read_text_table(source: Any, known_column: re.Pattern[str]) -> Any:
    """Read a table of text. Its header matches `known_column`, or is the only cell that is unique."""
    table = as_table("labels", source, header=False, as_text=True)
    if not is_path(source):
        return table
    for row, cells in enumerate(table.head(_HEADER_SEARCH_ROWS).to_numpy(object)):
        known_cells = (cell for cell in cells if known_column.fullmatch(normalize_name(str(cell))))
        if any((table == cell).to_numpy().sum() == 1 for cell in known_cells):
            body = table.iloc[row + 1 :].set_axis(list(map(str, cells)), axis=1)
            return body if row else as_table("labels", source, header=True, as_text=True)
    if len(table.columns) > 1:
        return as_table("labels", source, as_text=True)
    labels = as_labels(str(source), table.iloc[:, 0])
    has_header = labels[0] not in labels[1:] and len(set(labels)) < len(labels) and labels[0][:1].isalpha()
    return as_table("labels", source, header=True, as_text=True) if has_header else table


def _select_columns(table: Any, names: Sequence[str]) -> list[str]:
    """Return the columns with these names or glob patterns. A pattern may match none."""
    columns = []
    for name in names:
        if name in table.columns or not set("*?[") & set(name):
            columns.append(require_column(table, name))
        else:
            columns += [column for column in table.columns if fnmatchcase(column, name)]
    return list(dict.fromkeys(columns))


def read_confounds(sources: Sequence[Any], names: Sequence[str] | None) -> list[Floats]:
    """Return the confounds (N, n) in each table, with the columns that `names` select."""
    tables = [as_table("confounds", source) for source in sources]
    if names is None:
        return [_read_confound_columns(table, table.columns) for table in tables]
    selections = [_select_columns(table, names) for table in tables]
    if unmatched := [name for name in names if not any(_select_columns(table, [name]) for table in tables)]:
        parts = (Argument("confound_columns", unmatched), f" matches no column of {tables[0].attrs['path']}")
        if not any(selections):
            raise InputError(*parts, f"; it has {list(tables[0].columns)}")
        emit_warning(DataWarning(*parts, " or of the subject's other runs"))
    for table, columns in zip(tables, selections):
        counts = len(columns), len(table.columns)
        logger.info("Used %d of the %d columns of %s: %s.", *counts, table.attrs["path"], ", ".join(columns))
    return list(map(_read_confound_columns, tables, selections))


def _read_confound_columns(table: Any, columns: Sequence[str]) -> Floats:
    """A missing first value, as derivatives have, is replaced by the column's mean."""
    parts = []
    for column in columns:
        values = parse_numbers(table, column).copy()
        if len(values) > 1 and np.isnan(values[0]):
            values[0] = read_finite_column(table, column, np.r_[0, values[1:]])[1:].mean()
        parts.append(read_finite_column(table, column, values))
    return np.array(parts).reshape(-1, len(table)).T
