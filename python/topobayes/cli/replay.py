"""``topobayes replay``."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from ..exceptions import InputError
from . import options
from .options import declare_option, reject_options


class ScoreChoice(str, Enum):
    """The choices of ``--score``."""

    correlation = "correlation"
    line = "line"
    jump = "jump"
    path_length = "path-length"


class ShuffleChoice(str, Enum):
    """The choices of ``--shuffle``."""

    time = "time"
    posterior = "posterior"
    units = "units"
    rate_maps = "rate-maps"


def run_replay(
    context: typer.Context,
    spikes: options.SpikesOption,
    out: options.OutputOption,
    events: Annotated[
        str | None, declare_option("FILE|SPANS", "The events to test, such as ripples.")
    ] = None,
    extend: Annotated[
        bool, typer.Option("--extend", help="Widen each event to the burst around it.")
    ] = False,
    rest: Annotated[
        str | None,
        declare_option("FILE|SPANS", "Epochs of rest to compare. With no --events, their bursts are tested."),
    ] = None,
    threshold: Annotated[
        float | None, declare_option("SD", "How far above the mean rate a burst must peak. [default: 3]")
    ] = None,
    model: Annotated[Path | None, declare_option("FILE", "Use this saved decoder, and fit none.")] = None,
    position: options.PositionOption = None,
    epochs: Annotated[
        str | None, declare_option("FILE|SPANS", "The times of running, to fit the decoder to.")
    ] = None,
    min_speed: Annotated[float | None, declare_option("SPEED", "Fit only above this speed.")] = None,
    bin_size: options.BinSizeOption = None,
    period: options.PeriodOption = None,
    path: Annotated[
        list[str] | None,
        declare_option(
            "NAME=FILE[:NAMES]", "A path's vertices, as in left=left.csv or left=maze.mat:arm1. Repeatable."
        ),
    ] = None,
    track: options.TrackOption = None,
    score: Annotated[
        ScoreChoice | None, typer.Option(help="[default: correlation on a track, path-length in an arena]")
    ] = None,
    shuffle: Annotated[
        list[ShuffleChoice] | None,
        typer.Option(help="A kind that events must pass. Repeatable. [default: all]"),
    ] = None,
    n_shuffles: Annotated[
        int | None,
        typer.Option(min=20, metavar="N", help="Shuffles of each kind. [default: 1000, more where needed]"),
    ] = None,
    n_permutations: Annotated[
        int | None,
        typer.Option(min=20, metavar="N", help="Repeats with unit ids permuted. [default: 100; 20 for line]"),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The seed of the shuffles.")] = 0,
    window: Annotated[float, typer.Option(metavar="SECONDS", help="The decoding window.")] = 0.02,
    step: Annotated[float | None, declare_option("SECONDS", "Between windows. [default: --window]")] = None,
    max_speed: Annotated[
        float | None,
        declare_option("SPEED", "Exclude events at higher speeds. [default: --min-speed, or from tracking]"),
    ] = None,
    keep: Annotated[
        list[str] | None,
        declare_option(
            "CONDITION", "Use the units that meet it in units.csv, as in 'peak_rate>1'. Repeatable."
        ),
    ] = None,
    unit: options.UnitOption = None,
    spike_select: options.SpikeSelectOption = None,
    position_select: options.PositionSelectOption = None,
    epoch_select: options.EpochSelectOption = None,
    event_select: Annotated[str | None, declare_option("NAMES", "As --epoch-select, for --events.")] = None,
    rest_select: Annotated[str | None, declare_option("NAMES", "As --epoch-select, for --rest.")] = None,
    spike_rate: options.SpikeRateOption = None,
    position_rate: options.PositionRateOption = None,
    epoch_rate: options.EpochRateOption = None,
    event_rate: Annotated[float | None, declare_option("HZ", "As --epoch-rate, for --events.")] = None,
    rest_rate: Annotated[float | None, declare_option("HZ", "As --epoch-rate, for --rest.")] = None,
    allow_restart: options.AllowRestartOption = False,
    individual: options.IndividualOption = None,
    min_confidence: options.MinConfidenceOption = None,
    unit_labels: options.UnitLabelsOption = None,
    epoch_labels: options.EpochLabelsOption = None,
    event_labels: Annotated[str | None, declare_option("LABELS", "As --epoch-labels, for --events.")] = None,
    rest_labels: Annotated[str | None, declare_option("LABELS", "As --epoch-labels, for --rest.")] = None,
    clock_offset: options.ClockOffsetOption = None,
    skip_checks: options.SkipChecksOption = None,
    force: options.ForceOption = False,
) -> None:
    """Test bursts of spikes for replay.

    Scores each event against shuffles, and writes events.csv and report.html. Give --events, --rest or both.
    """
    from ..io import read_track
    from ..workflows import replay as workflow
    from ..workflows.decoder_options import DecoderOptions
    from ..workflows.recording import IntervalInput, PositionInput, SpikeInput
    from ..workflows.run import start_run

    if events is not None:
        reject_options(context, ["threshold"], "--events, which replaces burst detection")
    elif rest is None:
        raise InputError("there is nothing to test. Give --events FILE, or --rest FILE to detect bursts in")
    else:
        reject_options(context, ["extend"], "detected bursts. Give --events to extend")
    if model:
        fit_parameters = ["epochs", "min_speed", "bin_size", "period", "track"]
        reject_options(context, fit_parameters, "a saved --model, which has its own settings")
        if keep:
            raise InputError("--keep cannot be used with a saved --model: it needs the recording of running")
    spike_input = SpikeInput(spikes, spike_select, spike_rate, unit_labels, allow_restart, skip_checks)
    position_input = PositionInput(
        position, position_select, position_rate, individual, min_confidence, clock_offset
    )
    epoch_input = IntervalInput("epochs", epochs, epoch_select, epoch_rate, epoch_labels)
    event_input = IntervalInput("events", events, event_select, event_rate, event_labels)
    rest_input = IntervalInput("rest", rest, rest_select, rest_rate, rest_labels)
    path_inputs = workflow.parse_path_inputs(path or [])
    inputs = [*spikes, position, model, track, epoch_input.path, event_input.path, rest_input.path]
    inputs += [file for file, _ in path_inputs.values()]
    with start_run(context.obj, out, force, inputs, spike_input.name) as run:
        trains, paths = spike_input.load_trains(), workflow.load_paths(path_inputs)
        intervals, rests = event_input.load_intervals(), rest_input.load_epochs()
        if model:
            decoder, unit_table = workflow.load_decoder(run, model), None
            is_required = any(value is not None for value in (position, position_select, max_speed))
            tracking = workflow.load_optional_position(position_input, spike_input, is_required)
        else:
            tracking = position_input.load_position(spike_input)
            fit_options = DecoderOptions(
                bin_size, min_speed, period, track=read_track(track) if track else None
            )
            unit = unit or fit_options.get_position_unit(tracking)
            decoder, unit_table = workflow.fit_decoder(
                run, fit_options, trains, tracking, epoch_input.load_epochs(), rests, keep or []
            )
        behavior = workflow.create_behavior(run, tracking, decoder, max_speed)
        intervals, description = workflow.select_events(trains, intervals, rests, extend, threshold, behavior)
        arguments: dict[str, object] = {
            "window": window,
            "step": step,
            "n_shuffles": n_shuffles,
            "seed": seed,
            "paths": paths,
            "behavior": behavior,
            "score": score and score.name,
            "shuffles": [kind.name for kind in shuffle or ShuffleChoice],
        }
        workflow.score_and_report(
            run,
            decoder,
            trains,
            intervals,
            description,
            rests,
            unit or "",
            unit_table,
            n_permutations,
            **arguments,
        )
