"""Rate maps that carry their own unit ids and bin centres, as pynapple's tuning curves do."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...exceptions import Argument, InputError


class LabeledRates(NamedTuple):
    rates: Any
    """(units, *grid shape)"""
    units: list[Any] | None
    centers: list[Any] | None


def split_labels(rates: Any) -> LabeledRates:
    """Separate the labels of an xarray DataArray, a pandas DataFrame or {unit id: map} from the values."""
    if isinstance(rates, Mapping):
        return LabeledRates(list(rates.values()), list(rates), None)
    if hasattr(rates, "dims") and hasattr(rates, "coords"):
        rates = rates.transpose("unit", ...) if "unit" in rates.dims else rates
        units, *centers = (rates.coords[name].values if name in rates.coords else None for name in rates.dims)
        has_centers = all(axis is not None and axis.dtype.kind in "iuf" for axis in centers)
        return LabeledRates(
            rates.values, None if units is None else units.tolist(), centers if has_centers else None
        )
    if hasattr(rates, "columns") and hasattr(rates, "index"):
        for frame in (rates.T, rates):  # the axis with floating-point labels holds the bins
            if frame.columns.dtype.kind == "f" and frame.index.dtype.kind != "f":
                return LabeledRates(frame.to_numpy(), frame.index.tolist(), [frame.columns.to_numpy()])
    return LabeledRates(rates, None, None)


def align_columns(counts: Any, units: list[Any] | None) -> Any:
    """Return `counts` with its columns in the order of `units`, if both have labels."""
    if units is None or not hasattr(counts, "columns"):
        return counts
    indices = {unit: index for index, unit in enumerate(counts.columns)}
    if indices.keys() == set(units):
        return np.asarray(counts)[:, [indices[unit] for unit in units]]
    if list(indices) == list(range(len(indices))):  # default labels
        return counts
    raise InputError(
        Argument("counts"),
        f" has the columns {list(indices)}, but ",
        Argument("rates"),
        f" the units {units}",
    )
