"""Detection of the separator, the header and the first data row from the first lines of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

WHITESPACE = " "
"""As a separator: any run of spaces and tabs."""

MISSING_NUMBERS = (
    *("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "-nan", "#N/A", "<NA>", "None", "null", "NULL"),
    *("-", "--", "–", "—"),
)

DURATION_PATTERN = r"(?:(\d+) days?,? )?(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)"
DATETIME_PATTERN = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:Z|[-+]\d\d:?\d\d)?"

_SEPARATORS = ("\t", ";", "|", ",", WHITESPACE)
_MAX_PREAMBLE_ROWS = 100
_NUMBER = r"[-+−]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?inf(inity)?"
_VALUE = re.compile(rf"{_NUMBER}|{DURATION_PATTERN}|{DATETIME_PATTERN}", re.I)
_UNIT = re.compile(
    r"[(\[].*[)\]]|-?|[mµμun]?s(ecs?)?|(milli|micro)?seconds?|min(utes?)?|samples?|frames?|[cm]?m|px|pixels?"
    r"|rad(ians)?|deg(rees)?|hz",
    re.I,
)
_COMMENT = re.compile(r"\s*(#(?![A-Z/0]+[!?]|N/A)|%|```|sep=.\s*$)")  # not a spreadsheet's #N/A or #DIV/0!
_TIME_NAME = re.compile(r"(t|time|timestamp|onset|start)(\b|_)", re.I)


class TableLayout(NamedTuple):
    """The separator, the number of lines above the data, the column count and any column names."""

    separator: str
    skipped_lines: int
    width: int
    names: list[str] | None


class _TableRow(NamedTuple):
    line_index: int
    cells: list[str]


def is_blank_or_comment(line: str) -> bool:
    return not line.strip(' \t,;|"\r\n\x1a\x00') or bool(_COMMENT.match(line))


def detect_layout(lines: Sequence[str], header: bool | None, *, is_delimited: bool) -> TableLayout:
    """Return the layout of a table that starts with `lines`. If `is_delimited`, a cell may hold spaces."""
    separator, rows = _detect_separator(lines, is_delimited)
    if header is not False and (names := _join_deeplabcut_header(rows)):
        return TableLayout(separator, names[0] + 1, len(names[1]), names[1])
    width = _compute_width(rows)
    body = [row.cells for row in rows[len(rows) // 2 :] if len(row.cells) == width]
    columns = [[cell for cell in column if cell not in MISSING_NUMBERS] for column in zip(*body)]
    numeric_indices = [k for k, cells in enumerate(columns) if 2 * sum(map(_is_value, cells)) > len(cells)]
    used_width = max((k + 1 for k, cells in enumerate(columns) if cells), default=1)
    first = _find_first_row(rows, width, used_width, numeric_indices)

    if header is False or not (header or _is_header(rows[first].cells)):
        outer_names = None if header is False else _parse_outer_header(lines, rows, first, separator, width)
        return TableLayout(separator, rows[first].line_index, width, outer_names)

    # A padded title, or a row of group names, has fewer distinct cells than the header below it.
    while (
        first + 2 < len(rows)
        and _has_width(rows[first + 1], width, used_width)
        and _is_header(rows[first + 1].cells)
        and _count_distinct(rows[first + 1].cells)
        > _count_distinct(rows[first].cells) + (not numeric_indices and not rows[first].cells[0])
    ):
        first += 1
    cells = rows[first].cells
    if numeric_indices and _count_distinct(cells) < sum(map(bool, cells)):  # two rows name a column together
        if first + 1 < len(rows) and _is_header(rows[first + 1].cells):
            first += 1
        if first and len(rows[first - 1].cells) == len(cells) == len(rows[first].cells):
            cells = [f"{a}_{b}".strip("_") for a, b in zip(rows[first - 1].cells, rows[first].cells)]
    cells = (cells + [""] * width)[:width]
    if numeric_indices and first + 1 < len(rows) and all(map(_UNIT.fullmatch, rows[first + 1].cells)):
        first += 1
        units = [unit.strip("()[]-") for unit in rows[first].cells] + [""] * width
        cells = [f"{name} ({unit})" if unit else name for name, unit in zip(cells, units)]
    return TableLayout(separator, rows[first].line_index + 1, width, cells)


def _join_deeplabcut_header(rows: list[_TableRow]) -> tuple[int, list[str]] | None:
    """Return the last header line and names such as ``mouse1_nose_x``, if `rows` are DeepLabCut's."""
    levels = [row.cells[0] for row in rows[:4]]
    if levels[0] != "scorer" or "coords" not in levels:
        return None
    header_rows = rows[1 : levels.index("coords") + 1]
    names = ["_".join(parts) for parts in zip(*(row.cells[1:] for row in header_rows))]
    return header_rows[-1].line_index, ["frame", *names]


def _find_first_row(rows: list[_TableRow], width: int, used_width: int, numeric_indices: list[int]) -> int:
    """Return the index of the header or first data row, below any preamble."""
    has_width = [_has_width(row, width, used_width) for row in rows]
    first = has_width.index(True)
    # A preamble can have the table's width; a header that follows a gap marks the start of the table.
    for k in range(first + 1, min(len(rows) - 1, _MAX_PREAMBLE_ROWS)):
        follows_gap = rows[k].line_index > rows[k - 1].line_index + 1 or not has_width[k - 1]
        if not (follows_gap and has_width[k] and _is_header(rows[k].cells)):
            continue
        above = [rows[index].cells for index in range(first, k) if has_width[index]]
        if numeric_indices:
            has_data = any(all(_is_value(cells[index]) for index in numeric_indices) for cells in above)
        else:
            has_data = any(all(cells[:used_width]) for cells in above)
        if not has_data:
            first = k
    return first


def _has_width(row: _TableRow, width: int, used_width: int) -> bool:
    return len(row.cells) >= used_width and not any(row.cells[width:])


def _is_value(cell: str) -> bool:
    """Return whether `cell` is a number or a clock time."""
    return bool(_VALUE.fullmatch(cell))


def _is_header(cells: list[str]) -> bool:
    if len(cells) > 2 and cells == ["", *map(str, range(len(cells) - 1))]:  # pandas' default names
        return True
    return any(cell not in MISSING_NUMBERS for cell in cells) and not any(map(_is_value, cells))


def _count_distinct(cells: list[str]) -> int:
    return len(set(cells) - {""})


def _compute_width(rows: list[_TableRow]) -> int:
    """Return the most common cell count or, if rows omit trailing cells, the count of their header."""
    counts = Counter(len(row.cells) for row in reversed(rows))
    header = next((a.cells for a, b in pairwise(rows) if _is_header(a.cells) and not _is_header(b.cells)), [])
    return max(counts.most_common(1)[0][0], len(header) if counts[len(header)] > 1 else 0)


def _split_rows(lines: Sequence[str], separator: str) -> list[_TableRow]:
    if separator == WHITESPACE:
        lines = [line.replace("\t", " ").strip() for line in lines]
    uncommented = ("" if _COMMENT.match(line) else line.replace("\0", "") for line in lines)
    reader = csv.reader(uncommented, delimiter=separator, skipinitialspace=True)
    rows, line_index = [], 0
    for cells in reader:
        if not is_blank_or_comment("".join(cells)):
            rows.append(_TableRow(line_index, [cell.strip() for cell in cells]))
        line_index = reader.line_num
    return rows


def _detect_separator(lines: Sequence[str], is_delimited: bool) -> tuple[str, list[_TableRow]]:
    """Return a separator and its rows. Regular rows rank first, then all-numeric ones, then `_SEPARATORS`."""
    candidates = []
    for separator in _SEPARATORS:
        rows = _split_rows(lines, separator)
        if not rows:
            raise ValueError("it is empty")
        body = rows[len(rows) // 2 :]
        width = _compute_width(rows)
        cells = [cell for row in body for cell in row.cells if cell]
        regular_fraction = sum(len(row.cells) == width for row in body) / len(body)
        value_fraction = sum(_is_value(cell) or cell in MISSING_NUMBERS for cell in cells) / len(cells)
        if width == 1 or (separator == WHITESPACE and regular_fraction < 0.5):
            continue
        if separator == WHITESPACE and value_fraction < 1:
            is_one_column = len(rows[0].cells) == 1 and not _is_header(rows[1].cells)
            if is_delimited or value_fraction == 0 or is_one_column:  # labels such as "left hand" or "task 1"
                continue
        candidates.append(((regular_fraction > 0.9, value_fraction == 1), separator, rows))
    if not candidates:
        return "\t", _split_rows(lines, "\t")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _parse_outer_header(
    lines: Sequence[str], rows: list[_TableRow], first: int, separator: str, width: int
) -> list[str] | None:
    """Return names from the line above row `first`, where that line is a comment or has another width."""
    line_index = rows[first].line_index - 1
    if first and rows[first - 1].line_index == line_index and _is_header(names := rows[first - 1].cells):
        if len(names) == width - 1 and lines[line_index + 1].startswith('"'):  # R's row names
            return ["", *names]
        if len(names) > 1 and (separator != WHITESPACE or len(names) < width):
            raise ValueError(
                f"line {line_index + 1} has {len(names)} names but the rows below have {width} cells."
                " Is a name missing, or is the separator also used inside numbers?"
            )
    elif line_index >= 0 and lines[line_index].startswith(("#", "%")):  # as numpy.savetxt writes a header
        for row in _split_rows([lines[line_index].lstrip("#% ")], separator):
            if len(row.cells) == width and any(map(_TIME_NAME.match, row.cells)):
                return row.cells
    return None
