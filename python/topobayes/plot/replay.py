"""Plots of one event of a replay test."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._utils.types import Floats
from .._utils.validation import check_integer
from ..exceptions import ParameterError
from ._common import GREY, ORANGE, Axes, escape_mathtext, format_axis_label, get_axes

if TYPE_CHECKING:
    from ..spikes.replay import Replay
    from ..spikes.replay.result import EventView

_TIME_LABEL = "time in event (ms)"


def replay_event(
    replay: Replay, event: int, *, unit: str = "", axes: tuple[Axes, Axes] | None = None
) -> tuple[Axes, Axes]:
    """Draw a scored event's raster and its posterior on a pair of `axes`, or on new ones."""
    _get_event_view(replay, event)  # validate before opening a figure
    if axes is None:
        import matplotlib.pyplot as plt

        axes = tuple(plt.subplots(2, height_ratios=[2, 3], figsize=(4, 5), layout="constrained")[1])
    raster_ax, posterior_ax = axes
    path_label = ", ".join(filter(None, [replay.path[event], replay.direction[event]]))
    replay_raster(replay, event, ax=raster_ax).set_title(
        escape_mathtext(
            f"{replay.events[event, 0]:.2f} s · p = {replay.p_value[event]:.2g}\n{path_label}".strip()
        )
    )
    if replay_posterior(replay, event, unit=unit, ax=posterior_ax).get_xlabel() == _TIME_LABEL:
        raster_ax.set_xlabel("")
        raster_ax.tick_params(labelbottom=False)
    return raster_ax, posterior_ax


def replay_raster(replay: Replay, event: int, *, ax: Axes | None = None) -> Axes:
    """Draw a scored event's spikes, with a row for each unit that fired, in the order of their fields."""
    view, (start, stop) = _get_event_view(replay, event), replay.events[event]
    ax, n_units = get_axes(ax), len(view.spikes)
    trains = [1000 * (times - start) for times in view.spikes.values()]
    ax.eventplot(trains, lineoffsets=range(1, n_units + 1), linelengths=0.9, linewidths=1.2, colors="black")
    ax.set(xlabel=_TIME_LABEL, xlim=(0, 1000 * (stop - start)))
    ax.set(ylabel="units, by field", ylim=(0.4, n_units + 0.6), yticks=[1, n_units])
    return ax


def replay_posterior(replay: Replay, event: int, *, unit: str = "", ax: Axes | None = None) -> Axes:
    """Draw a scored event's posterior.

    On a track it is drawn over time, with the best line; windows with no spike are grey. In an arena it is
    averaged over time, under the path of the most probable bins, which goes from light to dark.
    """
    view, ax = _get_event_view(replay, event), get_axes(ax)
    if view.positions.shape[1] > 1:
        _draw_in_arena(ax, view, unit)
        return ax
    (start, stop), centers, (period,) = replay.events[event], view.positions[:, 0], replay.get_periods(event)
    times = 1000 * (replay.step * np.arange(len(view.times) + 1) + (replay.window - replay.step) / 2)
    edges = _compute_bin_edges(centers)
    vmax = np.nanmedian(view.posterior.max(axis=1)) or 1
    mesh = ax.pcolormesh(times, edges, view.posterior.T, cmap="Blues", vmin=0, vmax=vmax, rasterized=True)
    mesh.set_cmap(mesh.cmap.with_extremes(bad=(GREY, 0.2)))

    line_times, ends = 1000 * (view.line[:, 0] - start), view.line[:, 1]
    shifts = np.zeros(1)
    if period:  # a copy of the line for each period that it crosses
        first, last = np.sort((ends - edges[0]) // period)
        shifts = period * np.arange(first, last + 1)
    for shift in shifts:
        ax.plot(line_times, ends - shift, color=ORANGE, linewidth=1.8)
    ax.set(xlabel=_TIME_LABEL, xlim=(0, 1000 * (stop - start)))
    ax.set(ylabel=format_axis_label("position", unit), ylim=edges[[0, -1]])
    return ax


def _get_event_view(replay: Replay, event: int) -> EventView:
    if check_integer("event", event, minimum=0) >= len(replay):
        raise ParameterError("event", event, f"less than the {len(replay)} events")
    return replay.view(event)


def _compute_bin_edges(centers: Floats) -> Floats:
    half_widths = np.diff(centers) / 2 if len(centers) > 1 else np.array([0.5])
    return np.concatenate(
        [centers[:1] - half_widths[0], centers[:-1] + half_widths, centers[-1:] + half_widths[-1]]
    )


def _draw_in_arena(ax: Axes, view: EventView, unit: str) -> None:
    has_spike = np.isfinite(view.posterior).all(axis=1)
    posterior = view.posterior[has_spike]
    (x, columns), (y, rows) = (np.unique(values, return_inverse=True) for values in view.positions.T[:2])
    mean = np.full((len(y), len(x)), np.nan)
    mean[rows, columns] = 0
    np.add.at(mean, (rows, columns), posterior.mean(axis=0))
    vmax = np.quantile(mean[mean > 0], 0.97)  # the path's markers cover the peaks
    # A negative vmin tints every bin, which shows the arena's shape.
    ax.pcolormesh(
        _compute_bin_edges(x),
        _compute_bin_edges(y),
        mean,
        cmap="Blues",
        vmin=-vmax / 8,
        vmax=vmax,
        rasterized=True,
    )
    map_x, map_y = view.positions[posterior.argmax(axis=1), :2].T
    ax.plot(map_x, map_y, color=ORANGE, linewidth=1)
    ax.scatter(
        map_x,
        map_y,
        s=22,
        c=view.times[has_spike],
        cmap="Oranges",
        edgecolors=ORANGE,
        linewidths=0.6,
        zorder=3,
    )
    ax.set(xlabel=format_axis_label("x", unit), ylabel=format_axis_label("y", unit), aspect="equal")
