"""The sections of a TLSA report."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import plot
from .._utils.types import Bools, Floats
from ..plot._common import BLUE, GREY, Axes
from ..tlsa import TLSA, Contrast, CrossDecoded, Network
from ..tlsa.data import Layout, Subject
from . import Report, format_count, format_quantity
from .networks import add_network

_MIN_TABLE_ROWS = 5


def get_source_columns(fit: Any, layout: Layout) -> dict[str, Floats]:
    """Return the table columns with the centre and width of each source of a subject or group."""
    unit = "_mm" if layout.grid else ""
    names = "xyz" if fit.centers.shape[1] <= 3 else [f"r{k + 1}" for k in range(fit.centers.shape[1])]
    return {name + unit: values for name, values in [*zip(names, fit.centers.T), ("width", fit.widths)]}


def fill_report(
    report: Report,
    model: TLSA,
    study: list[Subject],
    contrasts: dict[str, Contrast],
    decoded: CrossDecoded | None,
    single_source: CrossDecoded | None = None,
    network: Network | None = None,
) -> None:
    """Add every section to `report`. `single_source` is the decoding by a fit of one source."""
    layout = model.subjects_[0].layout
    _add_headline(report, model, study, contrasts, decoded)
    description = "the group's sources" if len(study) > 1 else "the sources"
    if plot.views(model):
        caption = f"Circles are one standard deviation of {description}, and grey is the fitted region."
        with _add_view_figure(report, model, "Source locations", caption) as views:
            for view, ax in views:
                plot.sources(model, view, ax=ax)
    if network:
        add_network(report, network)
    if decoded:
        _add_decoding(report, decoded)
        _add_accuracy_table(report, model.n_sources, decoded, single_source)
    for name, test in contrasts.items():
        _add_contrast(report, model, name, test)

    _add_weights(report, model)
    state = "converged" if model.converged_ else "had not converged"
    caption = f"The fit {state} after {format_count(len(model.objective_), 'iteration')}."
    with report.add_figure("Convergence", caption, 2) as figure:
        plot.convergence(model, ax=figure.subplots())

    table: dict[str, Any] = {"source": range(1, model.n_sources + 1)}
    for name, values in get_source_columns(model.group_, layout).items():
        table[name.replace("_mm", " (mm)")] = [
            f"{x:.1f}" if layout.grid else format_quantity(x) for x in values
        ]
    report.add_table("Sources", f"The centres and standard deviations of {description}.", table)
    _add_inputs(report, model, study)


def _add_weights(report: Report, model: TLSA) -> None:
    columns = model.subjects_[0].layout.columns
    caption = f"The weight of each source in each {'condition' if columns else 'image'}"
    caption += ", averaged over subjects." if columns and len(model.subjects_) > 1 else "."
    with report.add_figure(
        "Weights", caption, np.clip(1 + len(columns) / 4, 2, 7) if columns else 4
    ) as figure:
        plot.weights(model, ax=figure.subplots())


def _add_headline(
    report: Report,
    model: TLSA,
    study: list[Subject],
    contrasts: dict[str, Contrast],
    decoded: CrossDecoded | None,
) -> None:
    n_images = sum(subject.n_images for subject in study)
    sources, images = format_count(model.n_sources, "source"), format_count(n_images, "image")
    explained = np.mean([fit.explained for fit in model.subjects_])
    subject_text = f" of {len(study)} subjects" if len(study) > 1 else ""
    report.headline = f"Fitted {sources} to {images}{subject_text}."
    report.key_figures = [(str(model.n_sources), "sources"), (f"{n_images:,}", f"images{subject_text}")]
    report.key_figures.append((f"{explained:.1%}", "of the sum of squares explained"))
    if decoded:
        chance = format_quantity(100 * decoded.chance)
        report.headline += (
            f" In held-out {decoded.by}s the fit identified the condition, one of {len(decoded.classes)}, in"
            f" {decoded.accuracy:.0%} of images, against {chance}% by chance"
            f" (p {_format_p(decoded.p_value)})."
        )
        report.key_figures.insert(0, (f"{decoded.accuracy:.0%}", f"decoded; chance is {chance}%"))
    for name, test in contrasts.items():
        count = int(test.significant.sum())
        sources = format_count(count, "source") if count else "no source"
        report.headline += f" The test of “{name}” was significant in {sources}."


def _add_decoding(report: Report, decoded: CrossDecoded) -> None:
    caption = (
        f"Each image was decoded by a fit that excluded its {decoded.by}. Each column of the matrix gives"
        " percentages of one true condition. Chance is the accuracy of predicting the most frequent one."
    )
    with report.add_figure("Held-out decoding", caption, 4) as figure:
        left, right = figure.subplots(1, 2)
        plot.class_confusion(decoded, ax=left)
        folds = np.arange(len(decoded.fold_accuracy)) + 1
        right.bar(folds, 100 * decoded.fold_accuracy, color=BLUE, width=0.7)
        right.axhline(100 * decoded.chance, color=GREY, linestyle="--")
        right.set(
            xlabel="fold (the dashed line is chance)", ylabel="correct (%)", ylim=(0, 100), xticks=folds
        )


def _format_p(p_value: float) -> str:
    return "< 0.001" if p_value < 0.001 else f"= {p_value:.2g}"


def _add_accuracy_table(
    report: Report, n_sources: int, decoded: CrossDecoded, single_source: CrossDecoded | None
) -> None:
    caption, rows = "p is from permuting blocks of labels within each run.", {n_sources: decoded}
    if single_source:
        rows[1], gain = single_source, 100 * (decoded.accuracy - single_source.accuracy)
        caption = (
            f"Going from 1 source to {n_sources} changes the accuracy by {gain:+.1f} points. The decoder"
            f" also uses effects outside the sources, so accuracy does not validate them. {caption}"
        )
    table: dict[str, list[Any]] = {
        "sources": list(rows),
        "correct": [f"{row.accuracy:.1%}" for row in rows.values()],
        "mean confidence": [f"{row.confidence:.1%}" for row in rows.values()],
        "p": [_format_p(row.p_value).removeprefix("= ") for row in rows.values()],
    }
    report.add_table("What the sources add to decoding", caption, table)


def _add_contrast(report: Report, model: TLSA, name: str, test: Contrast) -> None:
    method = f"a permutation test across {format_count(test.n, test.unit)}, corrected for all sources"
    if plot.views(model):
        caption = f"The fitted effect under the numbered sources, which have p ≤ {test.alpha} in {method}."
        if not test.significant.any():
            caption = f"No source reached p ≤ {test.alpha} in {method}. This is the effect with no threshold."
        with _add_view_figure(report, model, f"Contrast: {name}", caption) as views:
            for view, ax in views:
                plot.projection(model, test.map(bool(test.significant.any())), view, ax=ax)
                _label_sources(ax, view, model.group_.centers, test.significant)
            ax.figure.colorbar(ax.collections[0], cax=ax.inset_axes((1.04, 0.1, 0.04, 0.8)), label="effect")
    ranking = np.lexsort((-np.abs(test.t), test.p_value))[: max(_MIN_TABLE_ROWS, test.significant.sum())]
    columns = {"effect": test.effect, "t": test.t, "corrected p": test.p_value}
    table = {name: list(map(format_quantity, values[ranking])) for name, values in columns.items()}
    report.add_table(f"Strongest sources: {name}", f"By {method}.", {"source": list(ranking + 1), **table})


def _label_sources(ax: Axes, view: str, centers: Floats, is_labeled: Bools) -> None:
    """Draw the number of each selected source at its center in `view`."""
    box = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "linewidth": 0.5, "alpha": 0.8}
    for index in np.flatnonzero(is_labeled):
        x, y = (centers[index, "xyz".index(name)] for name in view)
        ax.text(x, y, str(index + 1), ha="center", va="center", fontsize=7, bbox=box, clip_on=True)


def _add_inputs(report: Report, model: TLSA, study: list[Subject]) -> None:
    exclusions = report.log.exclusions
    for number, (subject, fit) in enumerate(zip(study, model.subjects_), 1):
        layout, prefix = fit.layout, f"Subject {number}, {subject.name}"
        runs = f" in {format_count(len(np.unique(layout.units)), 'run')}" if layout.cleaning else ""
        features = format_count(len(layout.coords), "voxel" if layout.grid else "feature")
        report.log.inputs.append(f"{prefix}: {format_count(subject.n_images, 'image')}{runs}, {features}.")
        censored = np.zeros(len(subject.units), bool) if subject.is_censored is None else subject.is_censored
        for run in np.unique(subject.units[censored]):
            numbers = np.flatnonzero(censored[subject.units == run]) + 1
            count, listed = format_count(len(numbers), "volume"), ", ".join(map(str, numbers))
            exclusions.append(
                f"Subject {number}, run {run + 1}: {count}, non-steady-state or outliers: {listed}."
            )
        if n_unused := len(subject.units) - subject.n_images - int(censored.sum()):
            exclusions.append(
                f"{prefix}: {format_count(n_unused, 'image')} whose label is ignored or missing."
            )
        if layout.left_out:
            exclusions.append(f"{prefix}: {format_count(layout.left_out, 'voxel')}, constant or not finite.")
    cleaning = "none"
    if layout.cleaning:
        removed = ["mean", "linear trend", *(["confounds"] if subject.confounds else [])]
        if layout.cleaning.high_pass:
            removed.append(f"drifts under {format_quantity(layout.cleaning.high_pass, 'Hz')}")
        cleaning = f"removed each voxel's {', '.join(removed)} in each run, then scaled it to a variance of 1"
    report.settings = {
        "Sources": f"{model.n_sources}, Gaussian",
        "Design": ", ".join(layout.columns) if layout.columns else "none: a weight for each image",
        "Cleaning": cleaning,
    }


@contextmanager
def _add_view_figure(
    report: Report, model: TLSA, heading: str, caption: str
) -> Iterator[list[tuple[str, Axes]]]:
    """Add a figure, and yield each view of the imaged region with its axes, all on one scale."""
    views = plot.views(model)
    extent = dict(zip("xyz", np.ptp(model.subjects_[0].layout.coords, axis=0)))
    widths, height = [extent[view[0]] for view in views], max(extent[view[1]] for view in views)
    with report.add_figure(heading, caption, np.clip(0.6 + 7.5 * height / sum(widths), 2, 4.6)) as figure:
        yield list(zip(views, figure.subplots(1, len(views), squeeze=False, width_ratios=widths)[0]))
