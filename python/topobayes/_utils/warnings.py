"""Warnings that are attributed to the user's code."""

import inspect
import warnings

from ..exceptions import TopobayesWarning

# Decorators from contextlib put their own frames between this package's.
_INTERNAL_PACKAGES = ("topobayes", "contextlib")


def emit_warning(warning: TopobayesWarning) -> None:
    """Issue `warning` at the innermost line outside this package."""
    frame, stacklevel = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _INTERNAL_PACKAGES:
        frame, stacklevel = frame.f_back, stacklevel + 1
    warnings.warn(warning, stacklevel=stacklevel)
