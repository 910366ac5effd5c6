"""Unsorted spikes with waveform features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._utils.types import Floats, Ints
from ..._utils.validation import as_float_array, as_numeric_array
from ...exceptions import Argument, InputError, ParameterError


@dataclass(frozen=True, init=False, eq=False, repr=False)
class MarkedSpikes:
    """Spikes that are not sorted into units, for clusterless decoding. They may be in any order.

    Parameters
    ----------
    times : (n,)
        In seconds.
    group_ids : (n,)
        Each spike's electrode group, such as its tetrode, as an integer.
    marks : (n, m)
        Each spike's waveform features, such as its peak amplitude on each channel, in any unit. A group with
        fewer channels is padded with NaN.
    """

    times: Floats
    group_ids: Ints
    marks: Floats
    resolution: float
    """The spacing in seconds of the latest times, in the dtype in which they were given."""

    def __init__(self, times: ArrayLike, group_ids: ArrayLike, marks: ArrayLike) -> None:
        seconds = as_float_array("times", times).ravel()
        ids, features = as_group_ids_and_marks(group_ids, marks)
        if len(seconds) != len(ids) or not len(ids):
            raise InputError(
                Argument("times"),
                f" has {len(seconds)} values and ",
                Argument("group_ids"),
                f" has {len(ids)}; expected one for each spike, and at least one spike",
            )
        given = np.asarray(times)
        spacing = np.spacing(np.abs(given).max()) if given.dtype.kind == "f" else 0
        object.__setattr__(self, "resolution", float(spacing))
        order: Any = np.argsort(seconds, kind="stable") if (np.diff(seconds) < 0).any() else slice(None)
        for name, values in (("times", seconds), ("group_ids", ids), ("marks", features)):
            object.__setattr__(self, name, values[order])

    def __repr__(self) -> str:
        return f"<MarkedSpikes: {len(self.times)} spikes with {self.marks.shape[1]} marks each>"


def as_group_ids_and_marks(group_ids: ArrayLike, marks: ArrayLike) -> tuple[Ints, Floats]:
    """Return (n,) int64 ids and (n, m) float64 marks."""
    ids: NDArray[Any] = as_numeric_array("group_ids", group_ids).ravel()
    if ids.dtype.kind == "f" and not (np.isfinite(ids) & (ids == np.rint(ids))).all():
        raise InputError(
            Argument("group_ids"), " holds fractions or NaN; expected integers. The times come first"
        )
    features = as_float_array("marks", marks, allow_nan=True)
    features = features[:, None] if features.ndim == 1 else features
    if features.ndim != 2 or len(features) != len(ids) or not features.shape[1]:
        hint = ["Is it transposed?"] if features.shape[-1:] == ids.shape else []
        raise ParameterError(
            "marks", features.shape, f"({len(ids)}, marks), one row for each spike", *hint, attribute="shape"
        )
    return ids.astype(np.int64, copy=False), features
