"""Importing the libraries that come with an extra."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an extra's libraries, so that a missing one says how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or "a library").partition(".")[0]
        raise ModuleNotFoundError(
            f"this needs {library}, which is not installed. In the topobayes source directory, run:"
            f' pip install ".[{extra}]"',
            name=error.name,
        ) from error
