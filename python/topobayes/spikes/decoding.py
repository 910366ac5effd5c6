"""Decoding from precomputed rate maps and spike counts."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import spikes as core
from .._utils.memory import check_memory
from .._utils.types import Floats
from .._utils.validation import as_float_array, as_numeric_array, check_choice, check_positive
from .._utils.warnings import emit_warning
from ..exceptions import Argument, DataWarning, InputError, ParameterError
from .data.labeled_rates import align_columns, split_labels
from .data.spike_trains import UnitId, format_unit_ids
from .results import Decoded
from .state_space.grid import Grid


def decode(
    rates: ArrayLike,
    counts: ArrayLike,
    window: float,
    prior: ArrayLike | None = None,
    grid: Grid | Sequence[ArrayLike] | ArrayLike | None = None,
    posterior: bool = False,
    silent: Literal["nan", "decode"] = "nan",
) -> Decoded:
    """Decode each window of spike counts independently, with an independent Poisson model for each unit.

    Parameters
    ----------
    rates : (units, *grid shape)
        Rate maps in Hz. A bin where any unit is NaN has probability 0. A unit that is NaN everywhere is left
        out, with a warning. Labelled tuning curves supply the default `grid`, and the order of labelled
        `counts`.
    counts : (T, units)
        Spike counts, which may be fractional. They are read in place, in their own dtype and memory order.
    window
        The length of a window in seconds.
    prior : grid shape, optional
        Weights that need not sum to 1; 0 or NaN excludes a bin. Flat by default.
    grid
        A `Grid`, or each axis' bin edges or centres. Without it, positions are 0-based bin indices.
    posterior
        Whether to keep the (T, *grid shape) posterior.
    silent
        Whether a window with no spike gives NaN or is decoded.

    Returns
    -------
    Decoded
        Its `times` take the windows as consecutive from 0. Ties go to the first bin in C order.
    """
    check_choice("silent", silent, "nan", "decode")
    window = check_positive("window", window)
    labeled = split_labels(rates)
    rates = as_rates(labeled.rates)
    counts = as_counts(align_columns(counts, labeled.units), len(rates))
    grid = Grid.from_shape(labeled.centers if grid is None else grid, rates.shape[1:])
    if posterior:
        check_memory(
            8 * len(counts) * grid.size, f"the posterior of {len(counts)} windows × {grid.size} bins"
        )
    weights = np.empty(0) if prior is None else as_prior(prior, grid.shape)
    arrays = core.decode(
        compile_rates(grid, rates, range(len(rates))),
        core.PipelineConfig(window, window, np.ones(len(rates)), weights),
        core.view_dense_counts(counts),
        silent_is_nan=silent == "nan",
        posterior=bool(posterior),
    )
    times = np.arange(0.5, len(counts))
    times *= window
    return Decoded.from_arrays(arrays, grid, np.empty(0), times=times, epoch=np.zeros(len(counts), np.int64))


def as_rates(rates: ArrayLike) -> NDArray[Any]:
    """Check the shape of rate maps. The core checks their values."""
    array = as_numeric_array("rates", rates)
    if array.ndim < 2 or not array.size:
        raise ParameterError(
            "rates", array.shape, "(units, *grid shape), with no empty axis", attribute="shape"
        )
    return array


def compile_rates(grid: Grid, rates: NDArray[Any], units: Sequence[UnitId]) -> core.Model:
    """Build the core's likelihood table, and warn about units whose map is all NaN."""
    model = core.Model(grid.to_core(), rates)
    if unmapped := [units[row] for row in model.list_unmapped_units()]:
        emit_warning(
            DataWarning(
                Argument("rates"),
                f" is NaN everywhere for these units, which are left out: {format_unit_ids(unmapped)}",
            )
        )
    return model


def as_prior(prior: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """Return `prior` as float weights of the grid's `shape`."""
    weights = as_float_array("prior", prior, allow_nan=True)
    if weights.shape not in (shape, (1, *shape)):
        hint = ["Is it transposed?"] if weights.shape[::-1] == shape else []
        raise ParameterError("prior", weights.shape, f"the grid's shape {shape}", *hint, attribute="shape")
    return weights.reshape(shape)


def as_counts(counts: ArrayLike, units: int) -> NDArray[Any]:
    """Return (windows, units) counts in a dtype that the core reads, without a copy where possible."""
    array = as_numeric_array("counts", counts)
    if array.ndim == 1 and len(array) == units:
        array = array[None]
    if array.ndim != 2 or array.shape[1] != units or not len(array):
        hint = ". Is it transposed?" if array.ndim == 2 and len(array) == units else ""
        raise InputError(
            Argument("counts"),
            f" has shape {array.shape} but ",
            Argument("rates"),
            f" has {units} units; expected (windows, {units}) with at least one window{hint}",
        )
    if array.dtype == bool:
        return array.view(np.uint8)
    if array.dtype.kind == "f" and array.itemsize not in (4, 8):
        return array.astype(np.float32 if array.itemsize < 4 else np.float64)
    return array.astype(array.dtype.newbyteorder("="), copy=False)
