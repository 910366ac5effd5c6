"""The sections of a report on spike decoding."""

import math
from collections.abc import Mapping
from dataclasses import asdict

import numpy as np

from .. import plot
from .._utils.types import Floats, Ints
from ..io import DecoderInputs, Position
from ..spikes import Decoded, Evaluation, SpikeDecoder
from ..spikes.data.tracking import Tracking
from ..spikes.overrides import Overrides
from . import Report, format_count, format_duration, format_quantity

_MAPS_PER_ROW = 8
_MAX_MAPS = 24
_MAX_POINTS = 2000
_MAX_CROSSING_SECONDS = 30  # the movement threshold is the arena's length divided by this
_MAX_MOVING_FRACTION = 0.8  # below this, the error while moving is reported separately
_NEAR_CHANCE_RATIO = 0.8  # a higher ratio of median error to chance error gives a warning
_MAX_FRACTION_OUTSIDE_SUPPORT = 0.05  # a higher fraction of true positions gives a warning
_MIN_COVERAGE = 0.85  # a lower coverage of the 95% regions gives a warning


def add_score(
    report: Report,
    evaluation: Evaluation,
    position: Position,
    decoder: SpikeDecoder,
    step: float,
    unit: str,
    method: str,
) -> None:
    """Add the headline, warnings and exclusions of a recording with known position."""
    coverage, units = evaluation.coverage(0.95), format_count(len(decoder.units_), "unit")
    if codebook := decoder.state_.codebook:
        units = format_count(len(codebook.group_ids), "electrode group")
    scores, report.key_figures = [], []
    if has_error := evaluation.grid.continuous.any():
        error, chance = (format_quantity(x, unit) for x in (evaluation.median_error, evaluation.chance_error))
        scores.append(f"the position with a median error of {error}, against {chance} by chance")
        report.key_figures += [(error, "median error"), (chance, "median error by chance")]
    for accuracy, chance_accuracy in zip(evaluation.accuracy, evaluation.chance_accuracy):
        scores.append(
            f"the category with an accuracy of {accuracy:.0%}, against {chance_accuracy:.0%} by chance"
        )
        report.key_figures += [
            (f"{accuracy:.0%}", "accuracy"),
            (f"{chance_accuracy:.0%}", "accuracy by chance"),
        ]
    report.headline = (
        f"{method}, {units} gave {', and '.join(scores)}."
        f" The 95% credible regions contained the true position {coverage:.0%} of the time."
    )
    report.key_figures += [
        (f"{coverage:.0%}", "coverage of 95% regions"),
        (format_duration(evaluation.scored.sum() * step), f"scored, from {units}"),
    ]
    if has_error and not decoder.min_speed:
        _add_error_while_moving(report, evaluation, position, unit)
    if (fraction := evaluation.fraction_outside_support) > _MAX_FRACTION_OUTSIDE_SUPPORT:
        report.log.warnings.append(f"{fraction:.0%} of the true positions are outside the decoder's support.")
    if has_error and not evaluation.median_error < _NEAR_CHANCE_RATIO * evaluation.chance_error:
        report.log.warnings.append(
            "The error is close to chance. Check that spikes and position are on the same clock, and that the"
            " epochs cover one environment."
        )
    elif coverage < _MIN_COVERAGE:
        report.log.warnings.append(f"The coverage of the 95% credible regions is only {coverage:.0%}.")
    if missing_count := int(np.isnan(position.values).any(axis=1).sum()):
        report.log.exclusions.append(
            f"{missing_count:,} of {len(position.times):,} position samples, which are missing."
        )
    is_tracked = np.isfinite(evaluation.truth).all(axis=1)
    for unscored, reason in [
        (~is_tracked, "the position was not tracked"),
        (
            is_tracked & evaluation.decoded.observed & ~evaluation.scored,
            f"the speed was under {format_quantity(decoder.min_speed, unit)} per second",
        ),
    ]:
        if unscored.any():
            seconds = format_duration(unscored.sum() * step)
            report.log.exclusions.append(f"Decoded but not scored: {seconds} in which {reason}.")


def add_goodness_of_fit(report: Report, decoded: Decoded) -> None:
    """Add the goodness of fit, and the windows in which nothing was recorded."""
    if math.isfinite(decoded.goodness_of_fit):
        report.settings["Goodness of fit"] = (
            f"{decoded.goodness_of_fit:+.2f} bits per spike over constant rates; running gives 0 or more"
        )
    if count := int(np.sum(~decoded.observed)):
        report.log.exclusions.append(f"{format_count(count, 'window')} in which no unit was recorded.")


def _add_error_while_moving(report: Report, evaluation: Evaluation, position: Position, unit: str) -> None:
    """Add the median error during movement, since long immobility lowers the overall median."""
    grid = evaluation.grid
    threshold = float(
        f"{max(map(np.ptp, grid.track.nodes.T if grid.track else grid.edges)) / _MAX_CROSSING_SECONDS:.1g}"
    )
    speed = Tracking(position.times, position.values, grid.period, grid.categorical, grid.track).speed(
        evaluation.decoded.times
    )
    is_moving = speed[evaluation.scored] > threshold
    if 0 < is_moving.mean() < _MAX_MOVING_FRACTION:
        error = format_quantity(np.median(evaluation.error[evaluation.scored][is_moving]), unit)
        report.headline += (
            f" In the {is_moving.mean():.0%} of the time spent moving faster than"
            f" {format_quantity(threshold, unit)} per second, the median error was {error}."
        )
        report.key_figures.insert(1, (error, "median error while moving"))


def add_unscored_headline(report: Report, decoded: Decoded, step: float, unit: str) -> None:
    """Add the headline of a recording with unknown position."""
    length = format_duration(len(decoded.times) * step)
    spread = format_quantity(np.nanmedian(np.linalg.norm(decoded.spread, axis=1)), unit)
    report.headline = (
        f"Decoded {length} in {format_count(len(decoded.times), 'window')}; the posterior's median spread was"
        f" {spread}. No position was given, so the error is not known."
    )
    if len(decoded.mode_names) > 1:
        shares = zip(decoded.mode_names, np.nanmean(decoded.mode_probability, axis=0))
        listing = ", ".join(f"{name} {share:.0%}" for name, share in shares)
        report.headline += f" The modes' shares of the time were: {listing}."
    report.key_figures = [
        (length, "decoded"),
        (f"{int(decoded.n_spikes.sum()):,}", "spikes used"),
        (spread, "median posterior s.d."),
    ]


def add_excerpt(
    report: Report, excerpt: Decoded, truth: Floats | None, unit: str, caption_suffix: str = ""
) -> None:
    """Add a figure of the posterior over a short interval."""
    caption = "Blue is the posterior probability at the start of the recording."
    if truth is not None:
        caption = (
            "Blue is the posterior probability and orange is the true path, over the interval with the most"
            f" movement, regardless of its error. {caption_suffix}"
        )
    ndim, has_modes = excerpt.grid.ndim, len(excerpt.mode_names) > 1
    heights = [2.6 if excerpt.grid.track else 1.5] * ndim + ([0.8] if has_modes else [])
    with report.add_figure("The posterior over time", caption, 1.2 + sum(heights)) as figure:
        axes = figure.subplots(len(heights), squeeze=False, sharex=True, height_ratios=heights)[:, 0]
        for axis in range(ndim):
            plot.posterior(excerpt, truth, axis, unit=unit, ax=axes[axis]).label_outer()
        if has_modes:
            plot.mode_probability(excerpt, ax=axes[-1])


def add_track(report: Report, decoder: SpikeDecoder, position: Floats | None, unit: str) -> None:
    """Add a figure of the decoder's track graph, if it has one."""
    if track := decoder.grid_.track:
        caption = (
            "Linear position runs along the arrows, through the edges in order. Errors follow the track."
        )
        with report.add_figure("The track", caption, 3.8) as figure:
            plot.track_graph(track, position, unit=unit, ax=figure.subplots())


def add_errors(report: Report, evaluation: Evaluation, unit: str) -> None:
    """Add a figure of the error, confusion and calibration."""
    caption = (
        "The error is the distance from the posterior mean to the true position. A calibration curve below"
        " the diagonal means overconfidence, and one above it underconfidence."
        " It starts above 0 because the smallest region is a whole bin."
    )
    n_axes = min(evaluation.grid.ndim, 2)
    with report.add_figure("Error and calibration", caption, 3.3 if n_axes == 1 else 2.7) as figure:
        first, *middle, last = figure.subplots(1, 2 + n_axes)
        plot.errors(evaluation, unit=unit, ax=first).set(title="Error", box_aspect=1)
        for axis, ax in enumerate(middle):
            plot.confusion(evaluation, axis, unit=unit, ax=ax).set_title("Confusion")
        plot.calibration(evaluation, ax=last).set(title="Calibration", box_aspect=1)


def add_decoder(report: Report, decoder: SpikeDecoder, unit: str, causal: bool, overrides: Overrides) -> None:
    """Add the rate maps, the occupancy and the settings."""
    grid = decoder.grid_
    if np.isnan(decoder.occupancy_).all():  # made from given rate maps
        with report.add_figure("Rate maps", "Every unit, along the first axis.", 3.6) as figure:
            plot.rate_maps(decoder, unit=unit, ax=figure.subplots())
    elif grid.ndim == 1:
        with report.add_figure(
            "Rate maps", "Every unit, and the time spent at each position.", 4.6
        ) as figure:
            upper, lower = figure.subplots(2, sharex=True, height_ratios=[3.5, 1])
            plot.rate_maps(decoder, unit=unit, ax=upper).label_outer()
            plot.occupancy(decoder, unit=unit, ax=lower)
    else:
        _add_rate_maps(report, decoder)
        with report.add_figure(
            "Occupancy", "Rate maps are less precise where occupancy is low.", 3.2
        ) as figure:
            plot.occupancy(decoder, unit=unit, ax=figure.subplots())

    dynamics = "none: each window is decoded alone"
    if name := overrides.get("dynamics", decoder.dynamics):
        dynamics = (
            f"{name.replace('_', ' ')}, from {'past spikes only' if causal else 'past and future spikes'}"
        )
    sizes = " × ".join(format_quantity(edges[1] - edges[0]) for edges in grid.edges)
    report.settings |= {
        "Bins": f"{' × '.join(map(str, grid.shape))}, each {sizes} {unit}",
        "Window": format_duration(overrides.get("window") or decoder.window),
        "Dynamics": dynamics,
        "Minimum speed": f"{format_quantity(decoder.min_speed, unit)} per second",
        "Wraps around at": ", ".join(
            format_quantity(period, unit) if period else "never" for period in set(grid.period)
        ),
        "Learned from the data": ", ".join(
            f"{name.replace('_', ' ')} {' × '.join(map(format_quantity, np.ravel(value)))}"
            for name, value in asdict(decoder.settings_ if causal else decoder.smoother_settings_).items()
            if value is not None
        ),
    }


def add_exclusions(report: Report, excluded: Mapping[str, float]) -> None:
    """Add the time that was excluded from the fit, in seconds by reason."""
    report.log.exclusions[:0] = [
        f"Not used in the fit: {format_duration(seconds)} ({reason})."
        for reason, seconds in excluded.items()
        if seconds
    ]


def add_matlab_result(report: Report, decoded: Decoded, inputs: DecoderInputs) -> None:
    """Add all sections of a report on given rate maps and counts."""
    n_units, n_rows, n_columns = inputs.rates.shape
    n_silent = int(np.isnan(decoded.mean[:, 0]).sum())
    windows = format_count(len(decoded.mean), "window")
    report.headline = (
        f"Decoded {windows} of {format_duration(inputs.window)} from {format_count(n_units, 'unit')}."
        " Positions are bin numbers from 1, as in MATLAB."
    )
    report.key_figures = [(f"{len(decoded.mean):,}", "windows"), (f"{n_units:,}", "units")]
    report.key_figures.append((f"{n_rows} × {n_columns}", "bins, y by x"))
    report.settings = {
        "Window": format_duration(inputs.window),
        "Prior": "flat" if inputs.prior is None else "mapprior",
    }
    if n_silent:
        report.log.exclusions.append(
            f"{format_count(n_silent, 'window')} with no spike, whose estimates are left empty."
        )
    caption = f"The posterior mean and its standard deviation, in up to the first {_MAX_POINTS:,} windows."
    mean, spread = decoded.mean[:_MAX_POINTS] + 1, decoded.spread[:_MAX_POINTS]
    with report.add_figure("The decoded path", caption, 4.1) as figure:
        for ax, name, axis in zip(figure.subplots(2, sharex=True), "XY", (1, 0)):
            ax.errorbar(np.arange(len(mean)) + 1, mean[:, axis], spread[:, axis], fmt=".", elinewidth=0.5)
            ax.set(xlabel="window", ylabel=f"{name} bin")
            ax.label_outer()


def _add_rate_maps(report: Report, decoder: SpikeDecoder) -> None:
    indices = _sort_by_information(decoder)[:_MAX_MAPS]
    subset = (
        "All units" if len(indices) == len(decoder.units_) else f"The {len(indices)} most informative units"
    )
    caption = f"{subset}, in order of spatial information per second, with their ids and peak rates."
    width, height = (np.ptp(edges) for edges in decoder.grid_.edges[:2])
    n_columns = _MAPS_PER_ROW if width < 2 * height else _MAPS_PER_ROW // 2
    n_rows = math.ceil(len(indices) / n_columns)
    with report.add_figure(
        "Rate maps", caption, n_rows * (0.3 + 9.4 / n_columns * min(height / width, 2))
    ) as figure:
        axes = figure.subplots(n_rows, n_columns, squeeze=False).ravel()
        for ax, index in zip(axes, indices):
            plot.rate_map(decoder, decoder.units_[index], ax=ax).title.set_fontsize(9)
        for ax in axes:
            ax.set_axis_off()


def _sort_by_information(decoder: SpikeDecoder) -> Ints:
    """Return unit indices by descending Σ p(bin) · rate · log(rate / mean rate) (Skaggs et al. 1993)."""
    from scipy.special import rel_entr

    probability = (decoder.occupancy_ / decoder.occupancy_.sum()).ravel()
    rates = np.nan_to_num(decoder.rates_).reshape(-1, len(probability))
    return np.argsort(
        -(rel_entr(rates, (rates @ probability)[:, None] + 1e-300) @ probability), kind="stable"
    )
