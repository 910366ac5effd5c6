"""The readers' log, and the errors and warnings that they share."""

import logging
from collections.abc import Iterable, Sequence

from .._utils.types import PathLike
from .._utils.warnings import emit_warning
from ..exceptions import Argument, DataWarning, InputError

logger = logging.getLogger("topobayes.io")

_MAX_LISTED_ITEMS = 25


def format_names(names: Sequence[str]) -> str:
    """Format column or variable names. A number is the index of an unnamed column."""
    return " and ".join(f"column {name}" if name.isdecimal() else repr(name) for name in names)


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def build_listing_error(
    path: PathLike, problem: str, items: Iterable[str], *hint: str | Argument
) -> InputError:
    """Return an error that states `problem`, lists the file's `items` and ends with `hint`."""
    lines = list(items) or ["nothing that can be read"]
    if len(lines) > _MAX_LISTED_ITEMS:
        lines[_MAX_LISTED_ITEMS:] = [f"and {len(lines) - _MAX_LISTED_ITEMS} more"]
    listing = "".join(f"\n  {line}" for line in lines)
    return InputError(f"{path} {problem}. It contains:{listing}", "\n" if hint else "", *hint)


def reject_options(path: PathLike, description: str, **options: object) -> None:
    """Raise an error for any of `options` that is set, because it would have no effect on this file."""
    for name, value in options.items():
        if value is not None:
            raise InputError(Argument(name, value), f" does not apply to {path}, which {description}")


def warn_dropped(path: PathLike, count: int, noun: str, reason: str) -> None:
    if count:
        emit_warning(DataWarning(f"{path}: dropped {format_count(int(count), noun)} with {reason}"))
