"""Saving and loading named arrays in the core's archive format."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..exceptions import InputError
from .types import PathLike

Arrays = dict[str, NDArray[Any]]


def write_atomically(path: PathLike, content: bytes) -> None:
    """Replace the file at `path` with `content`, or leave it unchanged."""
    target = Path(path).resolve()
    partial = target.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def serialize_archive(kind: str, arrays: Mapping[str, NDArray[Any]], metadata: Mapping[str, Any]) -> bytes:
    """Encode float64, float32, int64 or uint8 `arrays`, and as JSON the `metadata` that C does not read."""
    text = np.frombuffer(json.dumps(metadata).encode(), np.uint8)
    return _core.serialize_archive(kind, {**arrays, "metadata": text})


def parse_archive(content: bytes, kind: str) -> tuple[Arrays, dict[str, Any]]:
    """Return the arrays and metadata that `serialize_archive` encoded."""
    return _split_metadata(_core.parse_archive(content, kind))


def save_archive(
    path: PathLike, kind: str, arrays: Mapping[str, NDArray[Any]], metadata: Mapping[str, Any]
) -> None:
    """Write the result of `serialize_archive` to `path`, atomically."""
    write_atomically(path, serialize_archive(kind, arrays, metadata))


def load_archive(path: PathLike, kind: str) -> tuple[Arrays, dict[str, Any]]:
    """Return the arrays and metadata that `save_archive` wrote."""
    Path(path).open("rb").close()  # a missing or unreadable file raises Python's own OSError
    try:
        return _split_metadata(_core.read_archive(Path(path), kind))
    except (KeyError, ValueError) as error:
        raise InputError(f"cannot load {path}: {error}") from None


def _split_metadata(arrays: Arrays) -> tuple[Arrays, dict[str, Any]]:
    return arrays, json.loads(arrays.pop("metadata").tobytes())
