"""Parsing of the names of columns, variables and units."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._formats.tables import normalize_name

Names: TypeAlias = str | Sequence[str] | None

TIME_NAMES = ("time", "times", "t", "timestamp", "timestamps", "ts", "seconds", "sample", "samples")

NON_POSITION_NAME = re.compile(r"eye|gaze|pupil|veloc|accel|(?<![a-z])(vel|acc|speed)(?![a-z])", re.I)
"""Matches variables that have coordinates but are read as position only if selected."""

TICK_RATES = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "msecs", "millisecond", "milliseconds"), 1e3),
    **dict.fromkeys(("us", "µs", "μs", "usec", "microsecond", "microseconds"), 1e6),
    **dict.fromkeys(("ns", "nanoseconds"), 1e9),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 1 / 60),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 1 / 3600),
    "days": 1 / 86_400,
}
COUNT_UNITS = ("samples", "frames", "ticks")

_POSITION_UNITS = ("m", "cm", "mm", "px", "pixels", "rad", "radians", "deg", "degrees")
_UNITS_PATTERN = "|".join([*TICK_RATES, *COUNT_UNITS, *_POSITION_UNITS])
_NAME_WITH_UNIT = re.compile(rf"(.+?)(?:\s*[(\[](?:in )?(.*)[)\]]|(?:[_ ]in)?[_ ./]({_UNITS_PATTERN}))", re.I)


def split_unit(name: str) -> tuple[str, str]:
    """Return the normalised name and the unit of a name such as ``Time (ms)`` or ``x_cm``."""
    if match := _NAME_WITH_UNIT.fullmatch(name):
        return normalize_name(match[1]), (match[2] or match[3] or "").strip().lower()
    return normalize_name(name), ""


def parse_names(names: Names) -> list[str]:
    """Return a list of names from a sequence, or from one string with commas."""
    items = names.split(",") if isinstance(names, str) else names or []
    return [str(item).strip() for item in items if str(item).strip()]


def expand_column_range(name: str) -> list[str]:
    """Expand ``a:1-3`` to ``a:1``, ``a:2`` and ``a:3``."""
    match = re.fullmatch(r"(.*):(\d{1,3})-(\d{1,3})", name)
    return [f"{match[1]}:{k}" for k in range(int(match[2]), int(match[3]) + 1)] if match else [name]


def parse_ids(names: Iterable[str]) -> NDArray[Any]:
    """Return ids as int64 if all are integers, and else as text."""
    names = list(names)
    # Integers may be written as floats, as numpy.savetxt does.
    if all(re.fullmatch(r"-?\d{1,15}([.,]0+)?|-?\d\.\d+[eE]\+?(0?\d|1[0-4])", name) for name in names):
        values = np.array([float(name.replace(",", ".")) for name in names])
        if (values == np.round(values)).all():
            return values.astype(np.int64)
    return np.array(names, str)
