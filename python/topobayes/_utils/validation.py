"""Validation of users' arguments. Each function raises an `InputError` that names the argument."""

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..exceptions import Argument, InputError, ParameterError
from .types import Floats


def as_numeric_array(name: str, value: object) -> NDArray[Any]:
    """Return `value` as an array of real numbers, in its own dtype and not copied. Masked entries are NaN."""
    try:
        # The attribute test comes first because accessing np.ma imports it.
        if hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray):
            value = np.ma.filled(value.astype(float), np.nan)
        array = np.asarray(value)
        if array.dtype == object:
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(Argument(name), f" is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ParameterError(name, array.dtype, "real numbers", attribute="dtype")
    return array


def as_float_array(name: str, value: object, *, allow_nan: bool = False) -> Floats:
    """Return `value` as a float64 array in C order with no infinity and, unless `allow_nan`, no NaN."""
    array = np.asarray(as_numeric_array(name, value), dtype=np.float64, order="C")
    is_invalid = np.isinf(array) if allow_nan else ~np.isfinite(array)
    if is_invalid.any():
        index = tuple(int(i) for i in np.unravel_index(is_invalid.argmax(), array.shape))
        expected = "finite numbers or NaN" if allow_nan else "finite numbers"
        raise ParameterError(f"{name}{list(index)}" if index else name, array[index], expected)
    return array


def check_positive(name: str, value: object, *, allow_zero: bool = False) -> float:
    """Return `value` as a finite float above zero or, with `allow_zero`, at least zero."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    number = float(value) if isinstance(value, numbers.Real) else math.nan
    if not (0 < number < math.inf or (allow_zero and number == 0)):
        raise ParameterError(name, value, "a positive number or 0" if allow_zero else "a positive number")
    return number


def check_integer(name: str, value: object, minimum: int = 1) -> int:
    """Return `value` as an int of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ParameterError(name, value, f"an integer of at least {minimum}")
    return int(value)


def check_choice(name: str, value: object, *choices: object) -> None:
    """Raise a `ParameterError` unless `value` is one of `choices`."""
    if not isinstance(value, str | None) or value not in choices:
        raise ParameterError(name, value, f"one of {', '.join(map(repr, choices))}")
