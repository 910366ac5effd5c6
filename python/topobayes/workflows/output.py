"""The output directory, which receives all of a run's files or none."""

import json
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from .._utils.optional import require_extra
from ..exceptions import Argument, InputError

SUMMARY_FILE = "summary.json"
REPORT_FILE = "report.html"


class OutputDirectory:
    """Writes the files of `path` to a staging directory, where they stay until the run has succeeded."""

    def __init__(self, path: Path, staging_path: Path) -> None:
        self._path, self._staging_path = path, staging_path
        self.summary: dict[str, Any] = {}
        """The content of summary.json."""

    def write_file(self, name: str, write: Callable[[Path], object]) -> None:
        """Call `write` with the staging path of the file `name`. An `OSError` names the final path."""
        try:
            write(self._staging_path / name)
        except OSError as error:
            raise OSError(error.errno, error.strerror or str(error), str(self._path / name)) from error

    def write_text(self, name: str, text: str) -> None:
        """Write a UTF-8 file."""
        self.write_file(name, lambda path: path.write_text(text, encoding="utf-8", errors="replace"))

    def write_table(self, name: str, columns: Mapping[str, Any]) -> None:
        """Write a CSV file in which no text can be interpreted as a spreadsheet formula."""
        with require_extra("cli"):
            import pandas as pd

        table = pd.DataFrame({_escape_formula(column): values for column, values in columns.items()})
        for column in table.select_dtypes(exclude=["number", "bool"]):
            table[column] = table[column].map(_escape_formula)
        self.write_file(name, lambda path: table.to_csv(path, index=False))


@contextmanager
def open_output_directory(
    path: Path, force: bool, inputs: Iterable[Path | None], command_line: str
) -> Iterator[OutputDirectory]:
    """Move the files that the block writes into `path` if it succeeds, and otherwise change nothing.

    With `force` they replace the earlier results of the same command, except any of the `inputs`.
    """
    check_output_directory(path, force)
    created = [directory for directory in (path, *path.parents) if not directory.exists()]
    with _exit_on_sigterm(), ExitStack() as cleanup:
        for directory in reversed(created):
            cleanup.callback(_remove_if_empty, directory)
        path.mkdir(parents=True, exist_ok=True)
        try:
            temporary = Path(tempfile.mkdtemp(prefix=".partial-", dir=path))
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error
        staging, backup = temporary / "new", temporary / "old"
        cleanup.callback(_remove_if_empty, temporary)
        cleanup.callback(_remove_if_empty, backup)  # after a failed rollback it holds earlier results
        cleanup.callback(shutil.rmtree, staging, ignore_errors=True)
        staging.mkdir()
        backup.mkdir()
        output = OutputDirectory(path, staging)
        output.summary["command"] = command_line
        yield output

        output.summary["files"] = sorted(file.name for file in staging.iterdir())
        names = [*output.summary["files"], SUMMARY_FILE]
        check_output_directory(path, force, names)
        moves, other_files = _plan_moves(path, backup, names, command_line.split()[1], inputs)
        if other_files:
            output.summary["other_files"] = other_files
        output.write_text(SUMMARY_FILE, json.dumps(_to_json_types(output.summary), indent=2) + "\n")
        _move_atomically(moves + [(staging / name, path / name) for name in names])
        shutil.rmtree(backup)


def check_output_directory(
    path: Path, force: bool, names: Iterable[str] = (SUMMARY_FILE, REPORT_FILE)
) -> None:
    """Refuse a `path` that is a file or, without `force`, that contains one of the `names`."""
    if path.exists() and not path.is_dir():
        raise InputError(Argument("out", str(path)), " is a file; expected a directory")
    if not force and (existing := [name for name in names if os.path.lexists(path / name)]):
        raise InputError(
            f"{path} already contains {' and '.join(existing)}. Choose another ",
            *(Argument("out"), ", or add ", Argument("force"), " to replace earlier results"),
        )


def _plan_moves(
    path: Path, backup: Path, names: list[str], command: str, inputs: Iterable[Path | None]
) -> tuple[list[tuple[Path, Path]], dict[str, str]]:
    """Return the moves that free `names` in `path`, and the command of each earlier result that remains.

    The earlier results of `command` go to `backup`. Those of another command stay; one that has a name in
    `names` gets its command as a prefix.
    """
    protected = {file.resolve() for file in inputs if file}
    moves, other_files = [], {}
    for name, owner in (dict.fromkeys(names, command) | _read_file_owners(path)).items():
        file, renamed = path / name, path / f"{owner}-{name}"
        is_replaceable = file.resolve() not in protected and not file.is_dir()
        if name in names and not is_replaceable:
            raise InputError(f"{file} is an input or a directory. Choose another ", Argument("out"))
        if not file.is_file():
            continue
        if owner == command:
            moves += [(file, backup / name)] if is_replaceable else []
        elif name not in names:
            other_files[name] = owner
        elif os.path.lexists(renamed):
            raise InputError(
                f"cannot keep {file} as {renamed}, which exists. Choose another ", Argument("out")
            )
        else:
            moves.append((file, renamed))
            other_files[renamed.name] = owner
    return moves, other_files


def _read_file_owners(path: Path) -> dict[str, str]:
    """Return the command that wrote each file that the summary in `path` lists."""
    try:
        summary = json.loads((path / SUMMARY_FILE).read_bytes())
        command = summary.get("command", "topobayes demo").split()[1]  # the demo's data have no command line
        owners = summary.get("other_files", {}) | dict.fromkeys([*summary["files"], SUMMARY_FILE], command)
        return {name: owner for name, owner in owners.items() if name == Path(name).name and owner.isalpha()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}


def _move_atomically(moves: list[tuple[Path, Path]]) -> None:
    with ExitStack() as rollback:
        for source, target in moves:
            source.replace(target)
            rollback.callback(target.replace, source)
        rollback.pop_all()


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into `SystemExit`, so that cleanup runs. Only the main thread can set a handler."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, previous)
        yield


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


def _escape_formula(text: object) -> str:
    return f"'{text}" if str(text).startswith(("=", "+", "-", "@", "\t", "\r")) else str(text)


def _to_json_types(value: Any) -> Any:
    """Convert NumPy values to Python's, and NaN and infinity to None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _to_json_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_types(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value
