"""Matching the rows of a table of covariates to subjects or maps."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._formats.bids_entities import get_label, pad_numbers
from ..._formats.tables import normalize_name
from ..._utils.types import Ints
from ..._utils.warnings import emit_warning
from ...exceptions import DataWarning, InputError
from .tables import as_labels

logger = logging.getLogger("topobayes.tlsa")

_ID_COLUMN = re.compile(
    r"(participant|subject|subj|sub|patient)s?(id|code|label|name|number|num|nr|no)?|[sp]?id|(file|image)(name)?"
)
_IMAGE_SUFFIX = re.compile(r"\.(nii|img|hdr|head|brik|mgz)(\.gz)?$", re.IGNORECASE)


def get_participant_id(name: str) -> str:
    """Return the BIDS subject label in an image's path, or else the path, or "" if `name` is not one."""
    return get_label(name, "sub") or (name if _IMAGE_SUFFIX.search(name) else "")


def match_covariate_rows(table: Any, ids: Sequence[str], n_units: int, unit: str) -> Ints:
    """Return each unit's row of `table`: by id if the table and the units have ids, and else in order.

    `ids` are from `get_participant_id`.
    """
    name, problems = table.attrs["path"], []
    columns = {column: _read_ids(table, column) for column in find_id_columns(table)}
    has_ids = len(ids) == len(set(ids) - {""}) == n_units
    for column, cells in columns.items() if has_ids else ():
        matches = _find_matches(cells, ids)
        if (is_unmatched := matches.sum(axis=1) != 1).any() or matches.sum(axis=0).max() > 1:
            label = ids[is_unmatched.argmax()]
            label = label if _IMAGE_SUFFIX.search(label) else f"sub-{label}"
            problems.append(f"{name} needs exactly one row for {label} in its column {column!r}")
            continue
        logger.info("Matched the rows of %s to the %ss by its column %r.", name, unit, column)
        if unused := [cell for cell, is_used in zip(cells, matches.any(axis=0)) if not is_used]:
            logger.warning("The rows of %s for %s: they have no image.", name, ", ".join(unused))
        return matches.argmax(axis=1)
    if problems:
        raise InputError(f"{problems[0]}. Correct the ids, or remove the column to pair the rows in order")
    if len(table) != n_units:
        raise InputError(f"{name} has {len(table)} rows but there are {n_units} {unit}s")
    for column, cells in columns.items():
        if cells != sorted(cells, key=pad_numbers):
            problem = f"the column {column!r} of {name} is not sorted, and the {unit}s have no ids to match"
            emit_warning(DataWarning(f"{problem}, so its rows are paired with them in order"))
    labels = [Path(label).name for label in ids] if has_ids else range(1, n_units + 1)
    pairs = ", ".join(f"row {row} with {label}" for row, label in enumerate(labels, 1))
    logger.info("Paired the rows of %s with the %ss in order: %s.", name, unit, pairs)
    return np.arange(n_units)


def find_id_columns(table: Any) -> list[str]:
    """Return the columns of `table` that hold ids."""
    return [column for column in table.columns if _read_ids(table, column)]


def _read_ids(table: Any, column: str) -> list[str]:
    """Return the cells of a column whose name or content shows that it holds ids, and else nothing."""
    cells = as_labels(column, table[column], check_spelling=False).tolist()
    has_id_cells = all(cell.startswith("sub-") or _IMAGE_SUFFIX.search(cell) for cell in cells)
    return cells if has_id_cells or _ID_COLUMN.fullmatch(normalize_name(column)) else []


def _split_tokens(text: str) -> list[str]:
    """Return the words and numbers of an id or a path, without case and leading zeros."""
    text = _IMAGE_SUFFIX.sub("", text).casefold().removeprefix("sub-")
    return [token.lstrip("0") or "0" for token in re.findall(r"\d+|[^\W\d_]+", text)]


def _count_common_tokens(paths: Sequence[list[str]]) -> int:
    return int(np.cumprod([len(set(tokens)) == 1 for tokens in zip(*paths)]).sum())


def _find_matches(cells: Sequence[str], ids: Sequence[str]) -> Any:
    """Return (ids, cells): whether a cell equals a label, or occurs where a path differs from the others."""
    if not all(map(_IMAGE_SUFFIX.search, ids)):
        keys = [_split_tokens(get_label(cell, "sub") or cell) for cell in cells]
        return np.array([[tokens == key for key in keys] for tokens in map(_split_tokens, ids)])
    paths, keys = list(map(_split_tokens, ids)), list(map(_split_tokens, cells))
    start, suffix_length = _count_common_tokens(paths), _count_common_tokens([path[::-1] for path in paths])

    def contains_key(path: list[str], key: list[str]) -> bool:
        offsets = range(max(start - len(key) + 1, 0), len(path) - suffix_length)
        return bool(key) and any(path[offset : offset + len(key)] == key for offset in offsets)

    return np.array([[contains_key(path, key) for key in keys] for path in paths])
