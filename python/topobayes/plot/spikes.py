"""Plots of a spike decoder and of its results."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._utils.types import Floats
from .._utils.validation import as_float_array, check_integer
from ..exceptions import ParameterError
from ._common import (
    BLUE,
    GREY,
    ORANGE,
    Axes,
    draw_confusion_matrix,
    escape_mathtext,
    format_axis_label,
    get_axes,
)

if TYPE_CHECKING:
    from ..spikes import Decoded, Evaluation, Grid, SpikeDecoder


def rate_map(decoder: SpikeDecoder, unit_id: int | str, *, unit: str = "", ax: Axes | None = None) -> Axes:
    """Draw one unit's firing rate: a curve in one dimension, and otherwise a map of the first two.

    `unit`, here and in the other plots, is the unit of position for the labels, such as "cm".
    """
    ids = list(decoder.units_)
    if unit_id not in ids:
        raise ParameterError("unit_id", unit_id, f"one of decoder.units_, such as {ids[0]!r}")
    rates = _get_visited_rates(decoder)[ids.index(unit_id)]
    ax = get_axes(ax)
    _draw_over_grid(ax, decoder.grid_, rates, "rate (Hz)", unit, "viridis")
    ax.set_title(f"{escape_mathtext(unit_id)} · {np.nanmax(rates):.1f} Hz")
    return ax


def rate_maps(decoder: SpikeDecoder, axis: int = 0, *, unit: str = "", ax: Axes | None = None) -> Axes:
    """Draw every unit's rate along one `axis` as a row, scaled to its peak and sorted by peak position."""
    axis = _check_axis(decoder.grid_, axis)
    other_axes = tuple(k + 1 for k in range(decoder.grid_.ndim) if k != axis)
    rates = np.ma.masked_invalid(_get_visited_rates(decoder))
    rates = rates.max(axis=other_axes) if other_axes else rates
    rates = rates[np.argsort(rates.argmax(axis=1), kind="stable")]
    ax = get_axes(ax)
    rows = np.arange(len(rates) + 1) + 0.5
    mesh = ax.pcolormesh(
        decoder.grid_.edges[axis], rows, rates / rates.max(axis=1)[:, None], vmin=0, rasterized=True
    )
    ax.figure.colorbar(mesh, ax=ax, label="rate / peak rate", pad=0.02)
    ax.set(xlabel=_get_axis_label(decoder.grid_, axis, unit), ylabel="units, in order of their peaks")
    ax.locator_params("y", integer=True)
    _mark_track_edges(ax, decoder.grid_, "x")
    return ax


def occupancy(decoder: SpikeDecoder, *, unit: str = "", ax: Axes | None = None) -> Axes:
    """Draw the time that the training data spent in each bin."""
    ax = get_axes(ax)
    seconds = decoder.occupancy_
    if decoder.grid_.ndim == 1:
        _draw_over_grid(ax, decoder.grid_, seconds, "time in bin (s)", unit, "")
        return ax
    seconds = seconds.sum(axis=tuple(range(2, seconds.ndim)))
    mesh = _draw_over_grid(ax, decoder.grid_, np.where(seconds > 0, seconds, np.nan), "", unit, "magma_r")
    mesh.set_clim(0, np.quantile(seconds[seconds > 0], 0.98))
    ax.figure.colorbar(mesh, cax=ax.inset_axes((1.04, 0, 0.04, 1)), label="time in bin (s)", extend="max")
    return ax


def posterior(
    decoded: Decoded, truth: ArrayLike | None = None, axis: int = 0, *, unit: str = "", ax: Axes | None = None
) -> Axes:
    """Draw the posterior along one `axis` over time, with the true path, (windows, dimensions), if given.

    A result that holds no posterior is drawn as its mean and two standard deviations either side.
    """
    grid, times = decoded.grid, decoded.times
    axis = _check_axis(grid, axis)
    if not len(decoded.mean):
        raise ParameterError("decoded", 0, "at least one window", attribute="length")
    ax = get_axes(ax)
    ax.set(xlabel="time (s)", ylabel=_get_axis_label(grid, axis, unit))
    window = float(np.median(np.diff(times))) if len(times) > 1 else 1.0
    breaks = np.flatnonzero(np.abs(np.diff(times) - window) > window / 2) + 1

    if decoded.posterior is None:
        mean, half_width = decoded.mean[:, axis], 2 * decoded.spread[:, axis]
        if grid.track:
            mean, half_width = (
                grid.track.linearize(decoded.mean)[0],
                2 * np.linalg.norm(decoded.spread, axis=1),
            )
        x, low, high = (
            np.insert(values, breaks, np.nan) for values in (times, mean - half_width, mean + half_width)
        )
        ax.fill_between(x, low, high, color=BLUE, alpha=0.2, linewidth=0, label="± 2 s.d.")
        ax.plot(times, mean, ".", color=BLUE, markersize=2, label="decoded")
    else:
        marginal = np.nansum(decoded.posterior, axis=tuple(k + 1 for k in range(grid.ndim) if k != axis))
        vmax = max(np.quantile(marginal.max(axis=1), 0.3), min(8 / grid.shape[axis], 1))  # flat stays pale
        for x, values in zip(np.split(times, breaks), np.split(marginal, breaks)):
            edges = np.append(x, x[-1] + window) - window / 2
            ax.pcolormesh(edges, grid.edges[axis], values.T, cmap="Blues", vmin=0, vmax=vmax, rasterized=True)
    if truth is not None:
        path = as_float_array("truth", truth, allow_nan=True)
        path = path[:, None] if path.ndim == 1 else path
        if path.shape != decoded.mean.shape:
            raise ParameterError(
                "truth", path.shape, f"{decoded.mean.shape}, a row for each window", attribute="shape"
            )
        if grid.track:  # the line is broken where consecutive edges are not adjacent in linear position
            linear = grid.track.linearize(path)[0]
            is_jump = np.abs(np.diff(linear)) > grid.distance(path[1:], path[:-1]) + grid.spacing[0]
            path, breaks = linear[:, None], np.union1d(breaks, np.flatnonzero(is_jump) + 1)
        ax.plot(
            *_insert_line_breaks(times, path[:, axis], breaks, grid, axis),
            color=ORANGE,
            linewidth=1.2,
            label="true",
        )
    ax.set(xlim=(times[0] - window / 2, times[-1] + window / 2), ylim=grid.edges[axis][[0, -1]])
    _mark_track_edges(ax, grid, "y")
    ax.ticklabel_format(axis="x", useOffset=False, style="plain")
    return ax


def errors(evaluation: Evaluation, *, unit: str = "", ax: Axes | None = None) -> Axes:
    """Draw the cumulative distribution of the decoding error, with its median and that of chance."""
    ax = get_axes(ax)
    fractions = np.linspace(0, 1, 501)
    error = np.quantile(evaluation.error[evaluation.scored], fractions)
    ax.plot(error, fractions, color=BLUE, linewidth=2)
    ax.plot(evaluation.median_error, 0.5, "o", color=BLUE, label="median")
    ax.axvline(evaluation.chance_error, color=GREY, linestyle="--", label="chance")
    ax.set(xlabel=format_axis_label("error", unit), ylabel="cumulative fraction of windows", ylim=(0, 1.01))
    ax.set_xlim(0, 1.1 * max(evaluation.chance_error, error[450]) or 1)
    ax.legend(loc="lower right", handlelength=1.4)
    return ax


def confusion(evaluation: Evaluation, axis: int = 0, *, unit: str = "", ax: Axes | None = None) -> Axes:
    """Draw the distribution of the most probable bin for each true position along one `axis`."""
    axis = _check_axis(evaluation.grid, axis)
    ax = get_axes(ax)
    draw_confusion_matrix(ax, evaluation.confusion(axis), evaluation.grid.edges[axis], top=None)
    label = _get_axis_label(evaluation.grid, axis, unit)
    ax.set(xlabel=f"true {label}", ylabel=f"decoded {label}")
    return ax


def calibration(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Draw the coverage of the credible regions against their nominal level."""
    ax = get_axes(ax)
    levels = np.linspace(0.01, 0.99, 50)
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", label="nominal")
    ax.plot(levels, evaluation.coverage(levels), color=BLUE, linewidth=2, label="observed")
    ax.set(xlabel="credible level", ylabel="coverage", xlim=(0, 1), ylim=(0, 1.01))
    ax.legend(loc="lower right")
    return ax


def _get_visited_rates(decoder: SpikeDecoder) -> Floats:
    """Return the rate maps with NaN in unvisited bins, whose rates are extrapolated."""
    return np.where(decoder.occupancy_ == 0, np.nan, decoder.rates_)


def _check_axis(grid: Grid, axis: int) -> int:
    if check_integer("axis", axis, minimum=0) >= grid.ndim:
        raise ParameterError("axis", axis, f"less than the grid's {grid.ndim} dimensions")
    return axis


def _mark_track_edges(ax: Axes, grid: Grid, direction: str) -> None:
    """On a track graph, separate and number the edges along the "x" or "y" `direction` of `ax`."""
    if grid.track is None:
        return
    offsets = grid.track.edge_offsets
    for offset in offsets[1:-1]:
        (ax.axvline if direction == "x" else ax.axhline)(offset, color=GREY, linewidth=0.8, linestyle=":")
    labels = ax.secondary_xaxis("top") if direction == "x" else ax.secondary_yaxis("right")
    labels.set_ticks((offsets[:-1] + offsets[1:]) / 2, [f"edge {i}" for i in range(len(offsets) - 1)])
    labels.tick_params(length=0, labelsize="small")


def _get_axis_label(grid: Grid, axis: int, unit: str) -> str:
    if grid.track:
        return format_axis_label("linear position", unit)
    if grid.ndim == 1:
        return format_axis_label("position" if grid.period[0] is None else "angle", unit)
    return format_axis_label("xyz"[axis] if axis < 3 else f"axis {axis}", unit)


def _draw_over_grid(ax: Axes, grid: Grid, values: NDArray[Any], label: str, unit: str, cmap: str) -> Any:
    ax.set_xlabel(_get_axis_label(grid, 0, unit))
    if grid.ndim == 1:
        ax.set_ylabel(label)
        return ax.stairs(values, grid.edges[0], fill=True, color=BLUE)
    flat = np.ma.masked_invalid(values).reshape(*grid.shape[:2], -1).max(axis=2)
    ax.set(ylabel=_get_axis_label(grid, 1, unit), aspect="equal")
    return ax.pcolormesh(*grid.edges[:2], flat.T, cmap=cmap, vmin=0, rasterized=True)


def _insert_line_breaks(
    times: Floats, path: Floats, breaks: NDArray[Any], grid: Grid, axis: int
) -> tuple[Floats, Floats]:
    """Return `times` and `path` with a NaN at each time gap and each wrap around a circular axis."""
    if (period := grid.period[axis]) is not None:
        path = (path - grid.edges[axis][0]) % period + grid.edges[axis][0]
        breaks = np.union1d(breaks, np.flatnonzero(np.abs(np.diff(path)) > period / 2) + 1)
    return np.insert(times, breaks, np.nan), np.insert(path, breaks, np.nan)
