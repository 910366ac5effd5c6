"""Progress bars that appear only for long work on a terminal."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def show_progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Iterate over `items`, with a bar on standard error once two seconds have passed."""
    from tqdm import tqdm

    return tqdm(items, description, total=total, delay=2, leave=False, disable=None)
