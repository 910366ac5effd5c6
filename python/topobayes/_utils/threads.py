"""Keeping NumPy's and SciPy's idle threads, which spin, off the cores that the C++ core needs."""

import sys
import threading
from contextlib import ContextDecorator
from functools import cache
from typing import Any


@cache
def _get_blas_pools(with_scipy: bool) -> Any:
    """Finding them takes milliseconds, so it is repeated only once SciPy has brought its own BLAS."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasThreadLimit(ContextDecorator):
    """The limit is the whole process's, so the last caller to leave lifts it."""

    def __init__(self) -> None:
        self._lock, self._callers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limit = _get_blas_pools("scipy.linalg" in sys.modules).limit(limits=1)
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.restore_original_limits()


limit_blas_threads = _BlasThreadLimit()
