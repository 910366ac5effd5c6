"""The sections of a report on replay."""

import math
from typing import Any

import numpy as np

from .. import plot
from .._utils.types import Bools, Floats, Ints
from ..plot._common import BLUE, GREY, ORANGE, escape_mathtext
from ..spikes import SpikeDecoder
from ..spikes.replay import Replay, ReplayControl
from ..spikes.replay.scorer import ALPHA
from . import Report, format_count, format_duration, format_quantity

_EVENTS_PER_ROW = 4
_MAX_PLOTTED_EVENTS = 8
_MAX_TABLE_ROWS = 20
_SCORE_LABELS = {
    "correlation": "weighted correlation",
    "line": "best line fit",
    "jump": "longest jump",
    "path_length": "path length",
}


def add_headline(report: Report, replay: Replay, control: ReplayControl) -> None:
    """Add the number of significant events, compared with the control."""
    scored, passed = np.isfinite(replay.p_value).sum(), (replay.p_value < ALPHA).sum()
    discoveries, all_rows = (replay.q_value < ALPHA).sum(), np.ones(len(replay), bool)
    fraction, chance = _format_significant_fraction(replay, all_rows), _format_control(control, all_rows)
    report.headline = (
        f"{passed:,} of {format_count(scored, 'scored event')} ({fraction}) passed every kind of shuffle"
        f" at p < {ALPHA} by {_SCORE_LABELS[replay.score]}, against {chance} with unit ids permuted."
        f" {discoveries or 'None'} passed at a false-discovery rate of {ALPHA:.0%}."
    )
    report.key_figures = [
        (f"{scored:,}", f"events scored, of {len(replay):,}"),
        (fraction, f"significant: {format_count(passed, 'event')}"),
        (f"{control.fractions.mean():.1%}", "with unit ids permuted"),
        (f"{discoveries:,}", f"at {ALPHA:.0%} false discovery"),
    ]
    if passed and control.p_value > ALPHA:
        report.log.warnings.append(
            f"The fraction of significant events is not clearly above that with unit ids permuted"
            f" (p = {control.p_value:.2g} in {len(control.fractions)} permutations), so many of them"
            " may be false positives."
        )
    for reason, count in zip(*np.unique(replay.reason[replay.reason != ""], return_counts=True)):
        report.log.exclusions.append(f"Not scored: {format_count(count, 'event')} ({reason}).")


def add_best_events(report: Report, replay: Replay, unit: str) -> None:
    """Add a figure of the events with the lowest p-values."""
    indices = _rank_events(replay)[:_MAX_PLOTTED_EVENTS]
    is_track = np.isfinite(replay.speed[indices]).any()
    caption = "Each event, significant or not, has its spikes above its posterior."
    if is_track:
        caption += " Orange is the best line, and grey windows have no spike."
    else:
        caption += " The posterior is averaged over time, and the most probable path goes from light to dark."
    n_rows = math.ceil(len(indices) / _EVENTS_PER_ROW)
    with report.add_figure("Events with the lowest p-values", caption, 3.6 * n_rows) as figure:
        for panel, event in zip(figure.subfigures(n_rows, _EVENTS_PER_ROW, squeeze=False).flat, indices):
            axes = tuple(panel.subplots(2, height_ratios=[2, 3]))
            raster, _ = plot.replay_event(replay, event, unit=unit, axes=axes)
            raster.set_title(f"#{event + 1} · {raster.get_title()}", fontsize=9)
            panel.align_ylabels()


def add_group_counts(
    report: Report, replay: Replay, control: ReplayControl, rests: Floats | None, epoch: Ints | None
) -> None:
    """Add a table of event counts by rest epoch and by path. `epoch` is 0 for events outside `rests`."""
    groups: dict[str, Any] = {"All": np.ones(len(replay), bool)}
    if rests is not None and len(rests) <= _MAX_TABLE_ROWS:
        groups |= {f"Rest {k}: {a:,.0f} to {b:,.0f} s": epoch == k for k, (a, b) in enumerate(rests, 1)}
        groups |= {"Outside rest": epoch == 0} if np.any(epoch == 0) else {}
    chance = [_format_control(control, rows) for rows in groups.values()]
    for path in np.unique(replay.path[replay.path != ""]):
        groups[f"Path {path}"] = replay.path == path
        chance.append(_format_control(control, control.path == path))
    passed = replay.p_value < ALPHA

    def count_by_group(mask: Bools) -> list[str]:
        return [f"{(mask & rows).sum():,}" for rows in groups.values()]

    columns = {"Events": list(groups), "Scored": count_by_group(np.isfinite(replay.p_value))}
    columns |= {
        "Significant": count_by_group(passed),
        "Fraction": [_format_significant_fraction(replay, rows) for rows in groups.values()],
    }
    columns["With ids permuted"] = chance
    columns |= {
        name.title(): count_by_group(passed & (replay.direction == name))
        for name in ("forward", "reverse", "increasing", "decreasing")
        if name in replay.direction
    }
    caption = (
        "Permuting the units' ids keeps each burst and destroys its order, so that column estimates the"
        f" fraction of false positives: the mean and central 95% of {len(control.fractions)} permutations."
    )
    if "increasing" in replay.direction or "decreasing" in replay.direction:
        caption += " Increasing and decreasing refer to position, where the maps show no running direction."
    report.add_table("Significant events by group", caption, columns)


def add_overview(report: Report, replay: Replay, control: ReplayControl, rests: Floats | None) -> None:
    """Add a figure of the p-values over time, their distribution, and the pass rate of each shuffle."""
    caption = (
        f"An event's p-value is the highest among the kinds of shuffle, and the dashed line is at {ALPHA}."
        + ("" if rests is None else " Rest is shaded.")
    )
    passed = replay.p_value < ALPHA
    with report.add_figure("All events", caption, 2.9) as figure:
        time_ax, cdf_ax, shuffle_ax = figure.subplots(1, 3, width_ratios=[2, 1.15, 1.1])
        for start, stop in () if rests is None else rests:
            time_ax.axvspan(start, stop, color=GREY, alpha=0.12, linewidth=0)
        time_ax.scatter(replay.events[:, 0], replay.p_value, 9, np.where(passed, ORANGE, GREY), linewidths=0)
        time_ax.axhline(ALPHA, color=GREY, linestyle="--", linewidth=1)
        time_ax.set(title="Over time", xlabel="time (s)", ylabel="p-value", yscale="log")
        time_ax.invert_yaxis()

        # The control is resolved only to the initial number of shuffles, and only up to ALPHA.
        levels = np.geomspace(min(1 / replay.n_shuffles[replay.n_shuffles > 0].min(), ALPHA / 2), ALPHA, 100)
        recorded, *permuted = (
            100
            * np.searchsorted(np.sort(p_values), levels, side="right")
            / max(np.isfinite(p_values).sum(), 1)
            for p_values in (replay.p_value, *control.p_values)
        )
        cdf_ax.plot(levels, recorded, color=BLUE, linewidth=2, label="recorded")
        cdf_ax.plot(levels, np.mean(permuted, axis=0), color=GREY, linewidth=2, label="ids permuted")
        cdf_ax.fill_between(
            levels, *np.quantile(permuted, [0.025, 0.975], axis=0), color=GREY, alpha=0.25, linewidth=0
        )
        cdf_ax.set(
            title="Against the control", xlabel="p-value", ylabel="events at or below it (%)", xscale="log"
        )
        cdf_ax.legend(loc="upper left", handlelength=1.2)

        tests = {kind.replace("_", " "): p for kind, p in replay.p_values.items()} | {"all": replay.p_value}
        heights = [100 * (p < ALPHA).sum() / np.isfinite(p).sum() for p in tests.values()]
        shuffle_ax.barh(list(tests), heights, color=[BLUE] * len(replay.p_values) + [ORANGE])
        shuffle_ax.set(title="By kind of shuffle", xlabel="events that pass (%)")
        shuffle_ax.invert_yaxis()


def add_significant_events(report: Report, replay: Replay, unit: str) -> None:
    """Add a table of the significant events with the lowest p-values."""
    passed = _rank_events(replay)[: (replay.p_value < ALPHA).sum()]
    if not len(rows := passed[:_MAX_TABLE_ROWS]):
        return
    columns: dict[str, Any] = {
        "Event": rows + 1,
        "Start (s)": [f"{start:.2f}" for start in replay.events[rows, 0]],
        "Length": [format_duration(stop - start) for start, stop in replay.events[rows]],
        "Units": replay.n_units[rows],
    }
    for name, labels in [("Path", replay.path), ("Direction", replay.direction)]:
        columns |= {name: labels[rows]} if any(labels[rows]) else {}
    numbers = {
        _SCORE_LABELS[replay.score].capitalize(): getattr(replay, replay.score.replace("line", "line_score"))
    }
    numbers |= {f"Speed ({unit or 'units'}/s)": replay.speed, "p": replay.p_value, "q": replay.q_value}
    columns |= {
        name: list(map(format_quantity, x[rows])) for name, x in numbers.items() if np.isfinite(x[rows]).any()
    }
    subset = "All of them" if len(rows) == len(passed) else f"The first {len(rows)} of {len(passed):,}"
    caption = f"{subset}, by p-value; events.csv has every event. q is the false-discovery rate."
    report.add_table("Significant events", caption, columns)


def add_method(
    report: Report,
    replay: Replay,
    decoder: SpikeDecoder,
    description: str,
    arguments: dict[str, Any],
    unit: str,
) -> None:
    """Add the settings, which are `arguments` of `score_replay`, and a figure of the paths."""
    if arguments["paths"] and decoder.grid_.ndim == 2 and np.isfinite(decoder.occupancy_).all():
        caption = "Rate maps are read along each path. Position counts from the dot."
        with report.add_figure("Paths", caption, 3.2) as figure:
            ax = plot.occupancy(decoder, unit=unit, ax=figure.subplots())
            lines = [
                ax.plot(*vertices.T, "o-", markevery=[0], color=color, linewidth=2)[0]
                for vertices, color in zip(
                    arguments["paths"].values(), ["C0", "C2", "C9", "C7"] * len(arguments["paths"])
                )
            ]
            figure.legend(
                lines, map(escape_mathtext, arguments["paths"]), loc="outside upper center", ncols=4
            )
    if decoder.grid_.track and not arguments["paths"]:
        report.settings["Nodes that name the paths"] = "; ".join(
            f"{index} at ({', '.join(map(format_quantity, node))})"
            for index, node in enumerate(decoder.grid_.track.nodes)
        )
    if behavior := arguments["behavior"]:
        report.settings["Speed limit of events"] = (
            f"{format_quantity(behavior.speed_threshold, unit)} per second"
        )
    counts = " to ".join(
        f"{count:,}" for count in dict.fromkeys(np.sort(replay.n_shuffles[replay.n_shuffles > 0])[[0, -1]])
    )
    step = "" if replay.step == replay.window else f" every {format_duration(replay.step)}"
    kinds = ", ".join(replay.p_values).replace("_", " ")
    shape = " × ".join(map(str, decoder.grid_.shape))
    report.settings |= {
        "Events": description,
        "Decoding": f"windows of {format_duration(replay.window)}{step}, a flat prior and no dynamics",
        "Rate maps": f"{format_count(len(arguments.get('units', decoder.units_)), 'unit')}, {shape} bins",
        "Score": _SCORE_LABELS[replay.score],
        "Shuffles": f"{counts} of each kind ({kinds}), from the seed {arguments['seed']}",
    }


def _rank_events(replay: Replay) -> Ints:
    """Return the indices of the scored events by ascending p-value, then by descending minimum z-score."""
    order = np.lexsort([-np.min(list(replay.z_scores.values()), axis=0), replay.p_value])
    return order[: np.isfinite(replay.p_value).sum()]


def _format_significant_fraction(replay: Replay, rows: Bools) -> str:
    scored = np.isfinite(replay.p_value[rows]).sum()
    return f"{(replay.p_value[rows] < ALPHA).sum() / scored:.1%}" if scored else "–"


def _format_control(control: ReplayControl, is_selected: Bools) -> str:
    fractions = control.compute_fractions(is_selected)
    low, high = np.quantile(fractions, [0.025, 0.975])
    return f"{fractions.mean():.1%} ({low:.1%} to {high:.1%})"
