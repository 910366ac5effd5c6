"""The workflows of ``topobayes decode``."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from .._utils.types import Floats
from .._utils.warnings import emit_warning
from ..exceptions import Argument, DataWarning, GoodnessOfFitError, InputError
from ..io import Position, read_decoder_inputs
from ..report import Report
from ..report import spikes as sections
from ..report.clusterless import add_marks
from ..report.units import add_unit_statistics
from ..spikes import Decoded, Evaluation, SpikeDecoder, cross_validate, decode, evaluate
from ..spikes.conversion import get_axis_names
from ..spikes.data.intervals import complement_intervals, contains_times, intersect_intervals, merge_intervals
from ..spikes.data.marked_trains import MarkedTrains
from ..spikes.data.spike_trains import SpikeTrains
from ..spikes.overrides import Overrides
from ..spikes.settings import Dynamics
from .decoder_options import DECODER_FILE, DEFAULT_WINDOWS, DecoderOptions
from .log import print_status, use_option_names
from .run import CommandRun
from .units import write_unit_table

_TABLE_FILE = "decoded.csv"
_EXCERPT_SECONDS = 90.0
_MAX_EXCERPT_WINDOWS = 2000
_MAX_EXCERPT_FRACTION = 0.2  # the rest of the recording trains the excerpt's decoder
_STEP_CLIP_QUANTILE = 0.98  # longer steps are tracking jumps, and do not count as movement


@dataclass(frozen=True)
class DecodeWorkflow:
    """Decodes `trains` in `epochs`, and writes the table and the report. `unit` is that of position."""

    run: CommandRun
    trains: SpikeTrains
    epochs: Floats | None
    causal: bool
    unit: str

    def fit_and_validate(self, options: DecoderOptions, position: Position, fold_count: int) -> None:
        """Fit a decoder to all data and save it, then cross-validate its configuration."""
        recording, epochs = (self.trains, position.times, position.values), self.epochs
        print_status("Fitting the decoder")
        decoder = options.create_decoder(position, epochs).fit(*recording, epochs)
        self.run.output.write_file(DECODER_FILE, decoder.save)
        with warnings.catch_warnings(), use_option_names(n_folds="--folds"):
            warnings.simplefilter("ignore", UserWarning)  # duplicates of the first fit's warnings
            unit_table = (
                None
                if decoder.state_.codebook
                else write_unit_table(self.run, decoder, self.trains, position, epochs)
            )
            print_status("Cross-validating")
            evaluation = cross_validate(
                decoder.clone(),
                *recording,
                epochs,
                n_folds=fold_count,
                causal=self.causal,
                skip_checks="offset",
            )
            # The posteriors of all windows may not fit in memory, so the excerpt is held out again.
            rows, span = select_excerpt(evaluation.decoded, evaluation, decoder.window, decoder.window)
            epochs = np.array([[position.times.min(), position.times.max()]]) if epochs is None else epochs
            held_out = decoder.clone().fit(
                *recording, intersect_intervals(epochs, complement_intervals(span)), skip_checks="offset"
            )
            excerpt = held_out.predict(
                self.trains, span, causal=self.causal, posterior=True, skip_checks="fit"
            )

        report = self.run.create_report("Decoding from spikes")
        sections.add_score(
            report,
            evaluation,
            position,
            decoder,
            decoder.window,
            self.unit,
            f"In {fold_count}-fold cross-validation",
        )
        sections.add_excerpt(
            report, excerpt, evaluation.truth[rows], self.unit, "It was held out of the fit."
        )
        sections.add_track(report, decoder, self._select_samples(position), self.unit)
        if unit_table is not None:
            add_unit_statistics(report, unit_table)
        sections.add_exclusions(report, decoder.excluded_)
        report.settings["Cross-validation"] = f"{fold_count} folds, each contiguous in time"
        self._write_results(report, decoder, evaluation.decoded, evaluation, {})

    def apply_model(self, path: Path, position: Position | None, overrides: Overrides) -> None:
        """Decode with the saved decoder at `path`, and score the result if there is a `position`."""
        decoder = SpikeDecoder.load(path)
        print_status("Decoding")
        report = self.run.create_report("Decoding with a saved model")
        if "dynamics" in overrides and overrides["dynamics"] != decoder.dynamics:
            overrides = {"window": DEFAULT_WINDOWS[cast(Dynamics, overrides["dynamics"])], **overrides}
        evaluation = None
        if position is None:
            decoded, overrides = self._predict_with_fallback(decoder, overrides)
        else:
            evaluation = evaluate(
                decoder,
                self.trains,
                position.times,
                position.values,
                self.epochs,
                causal=self.causal,
                **overrides,
            )
            decoded = evaluation.decoded
        window = overrides.get("window") or decoder.window
        step = overrides.get("window") or decoder.step or window
        if evaluation and position:
            sections.add_score(
                report, evaluation, position, decoder, step, self.unit, f"With the saved model {path.name}"
            )
        else:
            sections.add_unscored_headline(report, decoded, step, self.unit)
        rows, span = select_excerpt(decoded, evaluation, window, step)
        excerpt = decoder.predict(
            self.trains, span, causal=self.causal, posterior=True, skip_checks="fit", **overrides
        )
        sections.add_excerpt(report, excerpt, evaluation.truth[rows] if evaluation else None, self.unit)
        sections.add_track(report, decoder, self._select_samples(position), self.unit)
        report.settings["Model"] = str(path)
        self._write_results(report, decoder, decoded, evaluation, overrides)

    def _predict_with_fallback(
        self, decoder: SpikeDecoder, overrides: Overrides
    ) -> tuple[Decoded, Overrides]:
        """Return the result and its overrides: switching, if the model's own dynamics do not fit."""
        epochs = np.array(self.trains.span) if self.epochs is None else self.epochs
        try:
            return decoder.predict(self.trains, epochs, causal=self.causal, **overrides), overrides
        except GoodnessOfFitError:
            if "dynamics" in overrides:
                raise
        emit_warning(
            DataWarning(
                "the spikes do not fit a model of running, so they are decoded with ",
                Argument("dynamics", "switching"),
                ". That suits rest and sleep. If the animal was running, the unit ids may be those of another"
                " sorting, or the environment may differ, and these positions are then not valid",
            )
        )
        overrides = {"window": DEFAULT_WINDOWS["switching"], **overrides, "dynamics": "switching"}
        return decoder.predict(self.trains, epochs, causal=self.causal, **overrides), overrides

    def _select_samples(self, position: Position | None) -> Floats | None:
        """Return the tracked positions within the epochs."""
        if position is None or self.epochs is None:
            return position.values if position else None
        return position.values[contains_times(merge_intervals(self.epochs), position.times)]

    def _write_results(
        self,
        report: Report,
        decoder: SpikeDecoder,
        decoded: Decoded,
        evaluation: Evaluation | None,
        overrides: Overrides,
    ) -> None:
        print_status("Writing the report")
        if (unused_count := self.trains.spike_count - int(decoded.n_spikes.sum())) > 0:
            report.log.exclusions.append(
                f"{unused_count:,} of {self.trains.spike_count:,} spikes:"
                " outside the decoded times, or of unused units."
            )
        estimates = {"mean": decoded.mean, "map": decoded.map, "sd": decoded.spread}
        columns: dict[str, Any] = {"time": np.round(decoded.times, 9), "n_spikes": decoded.n_spikes}
        for kind, values in (estimates | ({"true": evaluation.truth} if evaluation else {})).items():
            columns |= {f"{axis}_{kind}": x for axis, x in zip(get_axis_names(values.shape[1]), values.T)}
        if not decoded.observed.all():
            columns["observed"] = decoded.observed.astype(int)
        if decoded.grid.track:
            columns |= {"linear_position": decoded.linear_position, "edge_index": decoded.edge_index}
        if len(decoded.mode_names) > 1:
            columns |= {f"p_{name}": p for name, p in zip(decoded.mode_names, decoded.mode_probability.T)}
        self.run.output.summary |= {"n_units": len(decoder.units_), "n_windows": len(decoded.times)}
        self.run.output.summary["goodness_of_fit"] = decoded.goodness_of_fit
        sections.add_goodness_of_fit(report, decoded)
        if evaluation:
            if decoded.grid.continuous.any():
                sections.add_errors(report, evaluation, self.unit)
            if decoded.grid.categorical:
                self.run.output.summary |= {
                    "accuracy": evaluation.accuracy.tolist(),
                    "chance_accuracy": evaluation.chance_accuracy.tolist(),
                }
            columns |= {"error": evaluation.error, "scored": evaluation.scored.astype(int)}
            self.run.output.summary |= {
                "median_error": evaluation.median_error,
                "chance_error": evaluation.chance_error,
                "coverage_95": evaluation.coverage(0.95),
                "fraction_outside_support": evaluation.fraction_outside_support,
            }
        if isinstance(self.trains, MarkedTrains):
            add_marks(report, self.trains.source)
        sections.add_decoder(report, decoder, self.unit, self.causal, overrides)
        self.run.output.write_table(_TABLE_FILE, columns)
        self.run.write_report(report)


def decode_maps_and_counts(run: CommandRun, path: Path) -> None:
    """Decode the arguments of ComputeBayesMAP, and write its four results under its names."""
    inputs = read_decoder_inputs(path)
    with use_option_names(rates="map", counts="spk", window="dectimewin", prior="mapprior"):
        decoded = decode(*inputs)
    (y_map, x_map), (y_mean, x_mean) = decoded.map.T + 1, decoded.mean.T + 1
    run.output.write_table(
        _TABLE_FILE, {"XMaxDec": x_map, "YMaxDec": y_map, "XMeanDec": x_mean, "YMeanDec": y_mean}
    )
    run.log.inputs.append(
        f"Read map, spk, dectimewin{'' if inputs.prior is None else ' and mapprior'} from {path.name}."
    )
    report = run.create_report("Decoding from rate maps and counts")
    sections.add_matlab_result(report, decoded, inputs)
    run.write_report(report)


def select_excerpt(
    decoded: Decoded, evaluation: Evaluation | None, window: float, step: float
) -> tuple[slice, Floats]:
    """Return the rows and the (1, 2) interval of the contiguous windows with the most movement.

    Without `evaluation`, these are the first observed windows of an epoch that is long enough.
    """
    count = len(decoded.times)
    if not count:
        raise InputError(f"no epoch is as long as one window of {window} s")
    length = max(1, int(min(_EXCERPT_SECONDS / step, _MAX_EXCERPT_WINDOWS, _MAX_EXCERPT_FRACTION * count)))
    distances = decoded.observed[1:] * 1.0
    if evaluation and count > 1:
        distances = np.nan_to_num(evaluation.grid.distance(evaluation.truth[1:], evaluation.truth[:-1]))
        distances = np.minimum(distances, np.quantile(distances, _STEP_CLIP_QUANTILE))
    cumulative, starts = np.r_[0, np.cumsum(distances)], np.arange(count)
    breaks = np.r_[np.flatnonzero(np.abs(np.diff(decoded.times) - step) > step / 1000) + 1, count]
    stops = np.minimum(starts + length, breaks[np.searchsorted(breaks, starts, side="right")])
    start = int((cumulative[stops - 1] - cumulative).argmax())
    start_time = decoded.times[start] - window / 2
    duration = window + (stops[start] - start - 0.5) * step  # half a step extra, against rounding
    return slice(start, stops[start]), np.array([[start_time, start_time + duration]])
