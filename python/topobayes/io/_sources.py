"""One interface to the named values in a table, a MATLAB file or a NumPy file."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._formats.table_layout import MISSING_NUMBERS
from .._formats.tables import normalize_name, parse_numbers, read_table, wrap_parse_errors
from .._utils.types import Ints, PathLike
from ..exceptions import Argument, InputError
from ._matfile import read_matfile
from ._messages import build_listing_error
from ._names import Names, expand_column_range, parse_ids, parse_names, split_unit
from ._pose import read_sleap_analysis
from ._times import convert_to_seconds, is_integral, parse_clock_times

MAX_COLUMN_COUNT = 20
"""A matrix with more columns than this, and than its rows, holds its series in rows."""


class DataSource(ABC):
    """Named values. A name has one array, or one part for each element of a cell or struct array."""

    names: list[str]

    def __init__(self, path: PathLike, *hint: str | Argument) -> None:
        self.path, self.hint = path, hint

    @abstractmethod
    def get_parts(self, name: str) -> list[NDArray[Any]]:
        """Return the numeric arrays called `name`."""

    @abstractmethod
    def encode_ids(self, name: str) -> tuple[Ints, NDArray[Any]]:
        """Return each row's index into the distinct values of `name`, or -1 if missing, and those values."""

    @abstractmethod
    def count_rows(self, name: str) -> int:
        """Return the length of `name` along its longest axis."""

    @abstractmethod
    def is_text(self, name: str) -> bool: ...

    @abstractmethod
    def list_unnamed_columns(self) -> list[str]:
        """Return the columns of a file that is one matrix without a header."""

    @abstractmethod
    def resolve_name(self, name: str) -> list[str]:
        """Return the columns or variables that a user's `name` refers to."""

    @abstractmethod
    def _describe_items(self) -> Iterator[str]: ...

    def _get_keys(self, name: str) -> set[str]:
        return {split_unit(name)[0]}

    def list_columns(self, name: str) -> list[str]:
        """Return the names of the columns of `name` if it is a matrix."""
        return []

    def is_clock_time(self, name: str) -> bool:
        """Return whether `name` is a column of text such as 10:00:00."""
        return False

    def build_error(self, problem: str) -> InputError:
        return build_listing_error(self.path, problem, self._describe_items(), *self.hint)

    def resolve_selection(self, select: Names) -> list[str]:
        names = []
        for name in parse_names(select):
            if not (matches := self.resolve_name(name)):
                raise self.build_error(f"has nothing called {name!r}")
            names += matches
        return names

    def find_name(self, candidates: Sequence[str], row_count: int | None = None) -> str | None:
        """Return the name that matches the earliest of `candidates`, among those with `row_count` rows."""
        keys = {name: self._get_keys(name) for name in self.names}
        for candidate in map(normalize_name, candidates):
            matches = [n for n in keys if candidate in keys[n] and row_count in (None, self.count_rows(n))]
            if len(matches) > 1:
                raise self.build_error(f"has several candidates: {', '.join(matches)}")
            if matches:
                return matches[0]
        return None

    def get_matrix(self, name: str) -> NDArray[Any]:
        """Return the parts of `name`, stacked as (rows, columns)."""
        parts = [part for part in self.get_parts(name) if part.size]
        if any(part.ndim == 2 for part in parts):
            parts = [np.atleast_2d(part) for part in parts]
        if len({part.shape[1:] for part in parts}) != 1 or parts[0].ndim > 2:
            raise self.build_error(f"has no vector or matrix in {name!r}")
        stacked = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return stacked.reshape(len(stacked), -1)

    def get_vector(self, name: str) -> NDArray[Any]:
        matrix = self.get_matrix(name)
        if matrix.shape[1] != 1:
            raise self.build_error(f"has {matrix.shape[1]} columns in {name!r}; expected one")
        return matrix[:, 0]

    def get_seconds(
        self, name: str, tick_rate: float | None, *, allow_integers: bool = False
    ) -> NDArray[Any]:
        """Return the vector `name` in seconds; see `convert_to_seconds`."""
        return convert_to_seconds(
            self.path, name, self.get_vector(name), tick_rate, allow_integers=allow_integers
        )


class TableSource(DataSource):
    """The columns of a DataFrame."""

    def __init__(self, path: PathLike, hint: str, table: Any) -> None:
        super().__init__(path, f"{hint}, by name or by number from 1, as in ", Argument("select", "1,2"), ".")
        self.table = table
        self.names = list(table.columns)

    def get_parts(self, name: str) -> list[NDArray[Any]]:
        column = self.table[name]
        return [column.to_numpy() if column.dtype.kind == "i" else parse_numbers(self.table, name)]

    def get_seconds(
        self, name: str, tick_rate: float | None, *, allow_integers: bool = False
    ) -> NDArray[Any]:
        if self.is_clock_time(name):
            return parse_clock_times(self.path, self.table[name])
        return super().get_seconds(name, tick_rate, allow_integers=allow_integers)

    def encode_ids(self, name: str) -> tuple[Ints, NDArray[Any]]:
        column = self.table[name]
        if column.dtype.kind == "f":  # as numbers, the ids 1.1 and 1.10 would be equal
            column = read_table(self.path, as_text=True)[name]
        if column.dtype.kind == "i":
            codes, distinct = column.factorize()
            return codes, distinct.to_numpy()
        codes, distinct = column.mask(column.isin(MISSING_NUMBERS)).factorize()
        return codes, parse_ids(distinct)

    def count_rows(self, name: str) -> int:
        return len(self.table)

    def is_text(self, name: str) -> bool:
        return self.table[name].dtype.kind not in "if"

    def is_clock_time(self, name: str) -> bool:
        return self.is_text(name) and self.table[name].dropna().head(100).str.match(r"\d[\w ,-]*:\d\d").any()

    def list_unnamed_columns(self) -> list[str]:
        return [] if self.table.attrs["has_header"] else self.names

    def resolve_name(self, name: str) -> list[str]:
        if name in self.names:
            return [name]
        if name.isdecimal():
            return self.names[int(name) - 1 : int(name)] if int(name) else []
        key = normalize_name(name)
        matches = [
            column for column in self.names if key in (normalize_name(column), *self._get_keys(column))
        ]
        return matches if len(matches) == 1 else []

    def _describe_items(self) -> Iterator[str]:
        for name in self.names:
            yield f"column {name}: {', '.join(str(cell)[:20] for cell in self.table[name][:3])}, ..."


class ArraySource(DataSource):
    """The arrays of a MATLAB or NumPy file.

    ``a.b`` is the field b of every element of a. Indices from 1 select elements: ``a.b.3``. A colon selects
    columns: ``a.b:2`` or ``a.b:1-3``.
    """

    def __init__(self, path: PathLike, hint: str, variables: dict[str, Any]) -> None:
        super().__init__(path, f"{hint}, as in ", Argument("select", "a,b"), ".")
        self._parts: dict[str, dict[tuple[int, ...], NDArray[Any]]] = {}
        self._unreadable_names: set[str] = set()
        self._add_value(variables, "", ())
        self.names = sorted(
            name for name, parts in self._parts.items() if any(p.size for p in parts.values())
        )
        if matrices := [name for name in self.names if self._get_largest_part(name).ndim == 2]:
            name = max(matrices, key=self.count_rows)
            column_count = min(3, *self._get_largest_part(name).shape)
            example = Argument("select", f"{self._list_elements(name)[0]}:1-{column_count}")
            self.hint += (" A colon selects columns of a matrix, as in ", example, ".")

    def _add_value(self, value: Any, name: str, index: tuple[int, ...]) -> None:
        if isinstance(value, dict):
            for key, field in value.items():
                self._add_value(field, f"{name}.{key}" if name else key, index)
        elif isinstance(value, list):
            for k, element in enumerate(value, 1):
                self._add_value(element, name, (*index, k))
        elif isinstance(value, np.ndarray) and value.dtype.kind in "biufUS":
            self._parts.setdefault(name, {})[index] = (
                np.atleast_1d(np.squeeze(value)) if value.size else np.empty(0)
            )
        else:
            self._unreadable_names.add(name)

    def _list_elements(self, name: str) -> list[str]:
        return [".".join([name, *map(str, index)]) for index, part in self._parts[name].items() if part.size]

    def _get_largest_part(self, name: str) -> NDArray[Any]:
        return max(self._find_parts(name), key=np.size)

    def _find_parts(self, name: str) -> list[NDArray[Any]]:
        if name in self._parts:
            return list(self._parts[name].values())
        variable, _, column = name.partition(":")
        words = [variable] if variable in self._parts else variable.split(".")
        prefix = tuple(int(word) for word in words[1:] if word.isdecimal())
        elements = self._parts.get(".".join(words[:1] + [w for w in words[1:] if not w.isdecimal()]), {})
        parts = [part for index, part in elements.items() if index[: len(prefix)] == prefix]
        if not column:
            return parts
        matrices = [_orient_matrix(np.atleast_2d(part)) for part in parts if part.size]
        exists = column.isdecimal() and all(m.ndim == 2 and 0 < int(column) <= m.shape[1] for m in matrices)
        return [matrix[:, int(column) - 1] for matrix in matrices] if exists else []

    def get_parts(self, name: str) -> list[NDArray[Any]]:
        if self.is_text(name):
            raise self.build_error(f"has text in {name!r}; expected numbers")
        return self._find_parts(name)

    def encode_ids(self, name: str) -> tuple[Ints, NDArray[Any]]:
        import pandas as pd

        if self.is_text(name):
            codes, distinct = pd.factorize(
                np.concatenate([p.ravel().astype(str) for p in self._find_parts(name)])
            )
            return codes, distinct.astype(str)
        ids = self.get_vector(name)
        codes, distinct = pd.factorize(ids.astype(ids.dtype.newbyteorder("="), copy=False))
        if not is_integral(distinct) or np.isinf(distinct).any():
            raise self.build_error(f"has fractions in {name!r}; expected ids")
        return codes, distinct.astype(np.int64)

    def count_rows(self, name: str) -> int:
        return sum(max(part.shape) for part in self._find_parts(name))

    def is_text(self, name: str) -> bool:
        return any(part.dtype.kind in "US" for part in self._find_parts(name))

    def list_unnamed_columns(self) -> list[str]:
        names = [name for name in self.names if self.count_rows(name) > 1 and not self.is_text(name)]
        return self.list_columns(names[0]) if len(names) == 1 and len(self._parts[names[0]]) == 1 else []

    def list_columns(self, name: str) -> list[str]:
        largest = _orient_matrix(self._get_largest_part(name))
        return [f"{name}:{k + 1}" for k in range(largest.shape[1])] if largest.ndim == 2 else []

    def resolve_name(self, name: str) -> list[str]:
        names = expand_column_range(name)
        return names if all(map(self._find_parts, names)) else []

    def _get_keys(self, name: str) -> set[str]:
        return {split_unit(name)[0], split_unit(name.rpartition(".")[2])[0]}

    def _describe_items(self) -> Iterator[str]:
        for name in sorted(self.names, key=self.count_rows, reverse=True):
            largest, elements = self._get_largest_part(name), self._list_elements(name)
            content = " × ".join(map(str, largest.shape)) + (" numbers" if largest.size > 1 else " number")
            if self.is_text(name):
                content = f"text such as {str(largest.flat[0])[:40]!r}"
            if len(elements) > 1:
                content = f"{len(elements)} parts, {elements[0]} to {elements[-1]}; the largest has {content}"
            yield f"{name}: {content}"
        for name in sorted(self._unreadable_names):
            yield f"{name}: objects, which are not read. Save them as plain arrays"


def open_source(path: PathLike, hint: str) -> DataSource:
    """Read a file by its extension. `hint` starts the sentence that tells a user what to select."""
    suffix = Path(path).suffix.lower()
    if suffix == ".mat":
        return ArraySource(path, hint, read_matfile(path))
    if suffix in (".npz", ".npy"):
        return ArraySource(path, hint, _read_numpy_arrays(path))
    return TableSource(path, hint, read_sleap_analysis(path) if suffix == ".h5" else read_table(path))


def _orient_matrix(matrix: NDArray[Any]) -> NDArray[Any]:
    return matrix.T if matrix.ndim == 2 and matrix.shape[1] > max(MAX_COLUMN_COUNT, len(matrix)) else matrix


def _read_numpy_arrays(path: PathLike) -> dict[str, Any]:
    """Return the arrays by name, with None for pickled ones, and with standard names for pynapple's."""
    arrays: dict[str, Any] = {}
    with wrap_parse_errors(path, "NumPy arrays of numbers or text"), Path(path).open("rb") as file:
        archive = np.load(file, allow_pickle=False)
        if isinstance(archive, np.ndarray):
            return {"array": archive}
        for name in archive:
            try:
                arrays[name] = archive[name]
            except ValueError:
                arrays[name] = None
        pynapple_class = str(np.squeeze(arrays.get("type", "")))
        if pynapple_class in ("TsGroup", "Tsd", "TsdFrame"):
            arrays["time (s)"] = arrays["t"]
        if pynapple_class == "TsGroup":
            arrays |= {"units": arrays["index"], "time_support": np.c_[arrays["start"], arrays["end"]]}
        elif pynapple_class in ("Tsd", "TsdFrame"):
            arrays["position"] = arrays["d"]
            if (columns := arrays.get("columns")) is not None and columns.dtype.kind == "U":
                arrays = dict(zip(columns.tolist(), arrays["d"].T)) | arrays
    return arrays
