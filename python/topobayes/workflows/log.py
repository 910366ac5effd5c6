"""Status lines, warnings and errors of a command, with parameters named as command-line options."""

import logging
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType

from ..exceptions import InputError, TopobayesWarning
from ..report import RunLog

_OPTION_NAMES: ContextVar[Mapping[str, str]] = ContextVar("option_names", default=MappingProxyType({}))


@contextmanager
def use_option_names(**options: str) -> Iterator[None]:
    """Name parameters as `options` in the block's errors and warnings, as in ``n_folds="--folds"``.

    Each command already maps its own parameters, so this is needed only where the library's name differs.
    """
    token = _OPTION_NAMES.set({**_OPTION_NAMES.get(), **options})
    try:
        yield
    except InputError as error:
        raise InputError(format_message(error)) from error
    finally:
        _OPTION_NAMES.reset(token)


def format_message(message: object) -> str:
    """Return the text of an error or a warning, with the option names that are in use."""
    if isinstance(message, InputError | TopobayesWarning):
        return message.format_message(_OPTION_NAMES.get())
    return str(message)


def print_status(text: str) -> None:
    """Print a progress line if standard error is a terminal."""
    if sys.stderr.isatty():
        print(text, file=sys.stderr)


class _RunLogHandler(logging.Handler):
    def __init__(self, log: RunLog) -> None:
        super().__init__()
        self.log = log

    def emit(self, record: logging.LogRecord) -> None:
        entries = self.log.inputs if record.levelno < logging.WARNING else self.log.exclusions
        entries.append(record.getMessage())
        print_status(entries[-1])


@contextmanager
def capture_log() -> Iterator[RunLog]:
    """Collect the package's log records and all warnings. Each distinct warning is also printed."""
    log = RunLog()

    def show_warning(message: Warning | str, *_: object, **__: object) -> None:
        text = format_message(message).rstrip(".")
        if (sentence := f"{text[:1].upper()}{text[1:]}.") not in log.warnings:
            log.warnings.append(sentence)
            print(f"Warning: {sentence}", file=sys.stderr)

    logger = logging.getLogger("topobayes")
    handler, level = _RunLogHandler(log), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from")
            warnings.showwarning = show_warning
            yield log
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
