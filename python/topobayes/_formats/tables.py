"""The reader of text tables and spreadsheets."""

import io
import re
import shutil
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._utils.optional import require_extra
from .._utils.types import Floats, PathLike
from ..exceptions import InputError
from .table_layout import MISSING_NUMBERS, WHITESPACE, TableLayout, detect_layout, is_blank_or_comment

if TYPE_CHECKING:
    from pandas import DataFrame

SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")

_MISSING_TEXT = ("", "n/a")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_HEAD_BYTES = 1 << 20
_HEAD_LINES = 300
_MAX_MULTILINE_BYTES = 32 << 20  # above this, cells cannot hold line breaks, which slow Arrow down
_TRAILING_UNIT = re.compile(r"\s*[(\[][^()\[\]]*[)\]]\s*$")
_SHEET_PATH = re.compile(rf"(.*(?:{'|'.join(map(re.escape, SPREADSHEET_SUFFIXES))}))(?:#([^/\\]+))?", re.I)


def read_table(path: PathLike, header: bool | None = None, *, as_text: bool = False) -> "DataFrame":
    """Read a spreadsheet, or a text table separated by commas, semicolons, tabs, bars or spaces.

    Titles, comments, empty rows and empty unnamed columns are skipped. Short rows are padded with missing
    cells. A column of numbers is int64 or float64. Any other column is trimmed text, in which only an empty
    cell and ``n/a`` are missing.

    Parameters
    ----------
    path
        The file, which may be compressed. ``book.xlsx#name`` selects a sheet.
    header
        Whether the first row holds names. By default it does, unless one of its cells is a number. An
        unnamed column is named by its index: "1", "2" and so on.
    as_text
        Convert no column to numbers. `parse_numbers` converts them one at a time.

    Returns
    -------
    DataFrame
        With ``attrs["path"]`` and ``attrs["has_header"]``.
    """
    with require_extra("io"):
        import pandas  # noqa: F401
        import pyarrow as pa

    sheet_path = _SHEET_PATH.fullmatch(str(path))
    file = Path(sheet_path[1] if sheet_path else path)
    with wrap_parse_errors(file, "a table"):
        source = pa.py_buffer(_convert_sheet(file, sheet_path[2])) if sheet_path else file
        source, lines, is_complete = _decode_head(source)
        is_delimited = bool(sheet_path or {".csv", ".tsv"} & {suffix.lower() for suffix in file.suffixes})
        layout = detect_layout(lines[:_HEAD_LINES], header, is_delimited=is_delimited)
        if is_complete and all(map(is_blank_or_comment, lines[layout.skipped_lines :])):
            raise ValueError("it has a header but no rows")
        columns = _read_columns(source, layout, as_text)
        numeric_columns = [column for column in columns if not _is_text(column)]
        may_have_empty_row = bool(numeric_columns) and all(column.null_count for column in numeric_columns)
        # Only the text distinguishes an empty row from a row of NA, and 10:00 from 10:00:00.
        if may_have_empty_row or any(pa.types.is_temporal(column.type) for column in columns):
            columns = _read_columns(source, layout, as_text=True)
        columns = [_convert_column(column, as_text) for column in _drop_empty_rows(columns)]
        del numeric_columns
        pa.default_memory_pool().release_unused()  # the parser's buffers are as large as the file
        table = _build_frame(columns, layout.names)
        del columns
        pa.default_memory_pool().release_unused()
    table.attrs.update(path=str(path), has_header=layout.names is not None)
    return table


@contextmanager
def wrap_parse_errors(path: PathLike, file_format: str) -> Iterator[None]:
    """Convert the exceptions of a parser, which have many types, to an `InputError` that names `path`."""
    Path(path).open("rb").close()  # a missing or unreadable file raises Python's own OSError
    try:
        yield
    except (MemoryError, ImportError, InputError):
        raise
    except Exception as error:
        raise InputError(f"cannot read {path} as {file_format}: {str(error).strip()[:300]}") from error


def normalize_name(name: str) -> str:
    """Return `name` without its letter case, punctuation and trailing "(unit)"."""
    return re.sub(r"[\W_]+", "", _TRAILING_UNIT.sub("", name).casefold())


def find_column(table: "DataFrame", *names: str) -> str | None:
    """Return the column that matches the earliest of `names`, exactly or after `normalize_name`."""
    for name in names:
        if name in table.columns:
            return name
        matches = [column for column in table.columns if normalize_name(column) == normalize_name(name)]
        if len(matches) > 1:
            raise InputError(f"{table.attrs['path']} has several columns that could be {name!r}: {matches}")
        if matches:
            return matches[0]
    return None


def parse_numbers(table: "DataFrame", column: str) -> Floats:
    """Return `column` as float64, with NaN for missing cells."""
    import pandas as pd
    import pyarrow as pa

    cells = table[column]
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(np.float64)
    text = cells.astype("string").str.strip().mask(lambda text: text.isin(MISSING_NUMBERS))
    if (numbers := _try_cast_numbers(pa.array(text, pa.string()))) is not None:
        return numbers.to_numpy(zero_copy_only=False).astype(np.float64)
    # Report a cell that is invalid with either decimal mark, or else the first with a comma.
    is_invalid = pd.to_numeric(text.str.replace(",", "."), errors="coerce").isna() & text.notna()
    row = int((is_invalid if is_invalid.any() else text.str.contains(",", na=False)).argmax())
    hint = ", with no thousands separator and a point for decimals" if "," in str(text.iloc[row]) else ""
    raise InputError(
        f"{table.attrs.get('path', 'the table')}: column {column!r} holds {text.iloc[row]!r} in data row"
        f" {row + 1}; expected a number{hint}"
    )


def _convert_sheet(file: Path, sheet_name: str | None) -> bytes:
    """Return the sheet called `sheet_name`, or the only one with data, as tab-separated UTF-8."""
    import pandas as pd

    try:
        sheets = pd.read_excel(file, sheet_name=None, header=None, dtype=object, keep_default_na=False)
    except ImportError as error:
        raise ValueError(f"save it as .xlsx or CSV, or install its reader. {error}") from None
    names = [name for name, sheet in sheets.items() if sheet.size]
    if sheet_name is None and len(names) > 1:  # a sheet without numbers or times holds notes
        names = [name for name in names if {*map(type, sheets[name].to_numpy().flat)} != {str}] or names
    matches = [name for name in names if sheet_name in (None, name)]
    if len(matches) != 1:
        raise ValueError(
            f"it has the sheets {names}. Choose one, as in {file.name}#{names[0]}" if names else "it is empty"
        )
    return sheets[matches[0]].to_csv(sep="\t", header=False, index=False).encode()


def _decode_head(source: Any) -> tuple[Any, list[str], bool]:
    """Return `source` as UTF-8, its first lines, and whether those are all of its lines."""
    import pyarrow as pa

    with require_extra("io"):
        import chardet

    with pa.input_stream(source) as stream:
        head = stream.read(_HEAD_BYTES)
    encoding = chardet.detect(head, max_bytes=_HEAD_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise ValueError("it is not UTF-8, UTF-16 or Western European text. Save it as CSV in UTF-8")
    is_complete = len(head) < _HEAD_BYTES
    text = io.StringIO(head.decode(encoding, "replace"), newline=None)
    lines = text.readlines(-1 if is_complete else _HEAD_BYTES // 4)
    if not encoding.lower().startswith("utf-8"):
        # Arrow's threads must own no Python decoder: freeing one while Python exits aborts the process.
        sink = pa.BufferOutputStream()
        with pa.transcoding_input_stream(pa.input_stream(source), encoding, "utf8") as stream:
            shutil.copyfileobj(stream, sink)
        source = sink.getvalue()
    return source, lines, is_complete


def _read_columns(source: Any, layout: TableLayout, as_text: bool) -> list[Any]:
    """Return the columns as Arrow arrays."""
    import pyarrow as pa
    import pyarrow.csv

    if layout.separator == WHITESPACE:
        return _read_ragged_columns(source, layout, as_text)
    names = [str(index) for index in range(layout.width)]
    size = source.stat().st_size if isinstance(source, Path) else source.size
    try:
        return pyarrow.csv.read_csv(
            source,
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=layout.skipped_lines),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=size < _MAX_MULTILINE_BYTES
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()) if as_text else None,
                null_values=list(MISSING_NUMBERS),
                true_values=[],
                false_values=[],
            ),
        ).columns
    except pa.ArrowInvalid:
        return _read_ragged_columns(source, layout, as_text)


def _read_ragged_columns(source: Any, layout: TableLayout, as_text: bool) -> list[Any]:
    """Read with pandas, which is slower than Arrow but splits at runs of spaces and pads short rows."""
    import pandas as pd
    import pyarrow as pa

    with pa.input_stream(source) as stream:
        content = re.sub(rb"\r\n?", b"\n", stream.read()).split(b"\n", layout.skipped_lines)[-1]
    content = re.sub(rb"\n[ \t]*(#(?![A-Z/0]+[!?]|N/A)|%|```).*", b"", b"\n" + content.rstrip(b"\0\x1a"))
    is_whitespace = layout.separator == WHITESPACE
    frame = pd.read_csv(
        io.BytesIO(content.replace(b"\n\xef\xbb\xbf", b"\n", 1)),
        sep=r"\s+" if is_whitespace else layout.separator,
        names=range(layout.width + 1),  # the extra column detects rows that are too long
        comment="#" if is_whitespace else None,
        dtype=str if as_text else None,
        na_values=[""],
        keep_default_na=False,
        low_memory=False,
    )
    is_too_long = frame.pop(layout.width).notna().to_numpy()
    if is_too_long.any() or not isinstance(frame.index, pd.RangeIndex):
        raise ValueError(
            f"data row {is_too_long.argmax() + 1} has more than the {layout.width} cells of the others"
        )
    return pa.Table.from_pandas(frame).columns


def _is_text(column: Any) -> bool:
    from pyarrow import types

    return not (types.is_integer(column.type) or types.is_floating(column.type) or types.is_null(column.type))


def _drop_empty_rows(columns: list[Any]) -> list[Any]:
    """Trim the text cells, and drop the rows in which all cells are then empty."""
    import pyarrow as pa
    import pyarrow.compute as pc

    columns = [pc.utf8_trim(c.cast(pa.string()), " \t\r\n\xa0\0\x1a") if _is_text(c) else c for c in columns]
    if not all(map(_is_text, columns)):
        return columns
    has_cells = np.any([pc.not_equal(column.fill_null(""), "").to_numpy() for column in columns], axis=0)
    return [column.filter(has_cells) for column in columns]


def _convert_column(column: Any, as_text: bool) -> Any:
    """Return `column` as numbers if every cell is one or is missing, and else as normalised text."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def mask_cells(markers: tuple[str, ...]) -> Any:
        return pc.if_else(pc.is_in(column, pa.array(markers)), None, column)

    if not _is_text(column):
        return column.cast(pa.float64()) if pa.types.is_null(column.type) else column
    if not as_text and (numbers := _try_cast_numbers(mask_cells(MISSING_NUMBERS))) is not None:
        return numbers
    text = mask_cells(_MISSING_TEXT)
    if pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        return text
    return pa.array([cell and unicodedata.normalize("NFC", cell) for cell in text.to_pylist()])


def _try_cast_numbers(column: Any) -> Any:
    """Return a text `column` as int64 or float64, or None if a cell is not a number."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def match_all(cells: Any, pattern: str) -> bool:
        return pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py()

    if not match_all(column[:_HEAD_LINES], r"^[-−+.,\diI]"):
        return None
    column = pc.replace_substring(column, "−", "-")
    for separator, decimal_mark in (",", "."), (".", ","), ("\xa0", ","), ("\u202f", ","):
        # A thousands separator is unambiguous only where a cell has a decimal mark too.
        integer, fraction = rf"^-?\d{{1,3}}([{separator}]\d{{3}})", rf"([{decimal_mark}]\d+)"
        if match_all(column[:_HEAD_LINES], pattern := f"{integer}*{fraction}?$") and (
            pc.any(pc.match_substring_regex(column, f"{integer}+{fraction}$")).as_py()
            and match_all(column, pattern)
        ):
            column = pc.replace_substring(pc.replace_substring(column, separator, ""), decimal_mark, ".")
    # 1,234 alone is ambiguous, so it stays text, which `parse_numbers` refuses.
    if (
        pc.any(pc.match_substring(column, ",")).as_py()
        and match_all(column, r"^[^.]*$")
        and not match_all(column, r"^-?(0|[1-9]\d{0,2}(,\d{3})*)$")
    ):
        column = pc.replace_substring(column, ",", ".")
    for dtype in (pa.int64(), pa.float64()):
        try:
            return column.cast(dtype)
        except pa.ArrowInvalid:
            continue
    return None


def _build_frame(columns: list[Any], header_names: list[str] | None) -> "DataFrame":
    import pyarrow as pa

    names = [unicodedata.normalize("NFC", name) for name in header_names or [""] * len(columns)]
    if duplicates := [name for name, count in Counter(names).items() if name and count > 1]:
        raise ValueError(f"several columns are named {duplicates[0]!r}. Give each its own name")
    # Without a header, an empty column keeps its index unless it trails the others.
    last_filled = max((k for k, column in enumerate(columns) if column.null_count < len(column)), default=0)
    named_columns = {
        name or (f"column {k + 1}" if str(k + 1) in names else str(k + 1)): column
        for k, (name, column) in enumerate(zip(names, columns))
        if name or column.null_count < len(column) or (header_names is None and k <= last_filled)
    }
    return pa.table(named_columns).to_pandas(split_blocks=True)
