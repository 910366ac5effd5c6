"""``topobayes decode``."""

from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

from . import options
from .options import declare_option, reject_options


class DynamicsChoice(str, Enum):
    """The choices of ``--dynamics``."""

    momentum = "momentum"
    random_walk = "random-walk"
    switching = "switching"
    none = "none"


def run_decode(
    context: typer.Context,
    spikes: options.SpikesOption,
    out: options.OutputOption,
    position: options.PositionOption = None,
    epochs: options.EpochsOption = None,
    min_speed: Annotated[
        float | None,
        declare_option("SPEED", "Fit and score only above this speed, in position units per second."),
    ] = None,
    bin_size: options.BinSizeOption = None,
    window: Annotated[
        float | None, declare_option("SECONDS", "[default: 0.05; 0.01 with switching; 0.25 with no dynamics]")
    ] = None,
    dynamics: Annotated[
        DynamicsChoice | None,
        typer.Option(help="How position moves; switching is for rest. [default: momentum, or the model's]"),
    ] = None,
    causal: Annotated[
        bool, typer.Option("--causal", help="Use only past spikes, as a live decoder must.")
    ] = False,
    clusterless: options.ClusterlessOption = False,
    period: options.PeriodOption = None,
    track: options.TrackOption = None,
    folds: Annotated[
        int | None, typer.Option(min=2, metavar="N", help="Folds of cross-validation. [default: 5]")
    ] = None,
    model: Annotated[Path | None, declare_option("FILE", "Apply this saved decoder, and fit none.")] = None,
    unit: options.UnitOption = None,
    spike_select: options.SpikeSelectOption = None,
    position_select: options.PositionSelectOption = None,
    epoch_select: options.EpochSelectOption = None,
    spike_rate: options.SpikeRateOption = None,
    position_rate: options.PositionRateOption = None,
    epoch_rate: options.EpochRateOption = None,
    allow_restart: options.AllowRestartOption = False,
    clock_offset: options.ClockOffsetOption = None,
    skip_checks: options.SkipChecksOption = None,
    individual: options.IndividualOption = None,
    min_confidence: options.MinConfidenceOption = None,
    unit_labels: options.UnitLabelsOption = None,
    epoch_labels: options.EpochLabelsOption = None,
    force: options.ForceOption = False,
) -> None:
    """Decode position from spikes.

    Cross-validates a decoder, and writes decoded.csv, decoder.topobayes and report.html. A MATLAB file of
    map, spk and dectimewin, given as --spikes, is decoded with those rate maps.
    """
    from ..io import read_track
    from ..io.matlab import has_decoder_inputs
    from ..workflows.decode import DecodeWorkflow, decode_maps_and_counts
    from ..workflows.decoder_options import DecoderOptions
    from ..workflows.recording import IntervalInput, PositionInput, SpikeInput
    from ..workflows.run import start_run

    spike_input = SpikeInput(
        spikes, spike_select, spike_rate, unit_labels, allow_restart, skip_checks, clusterless
    )
    position_input = PositionInput(
        position, position_select, position_rate, individual, min_confidence, clock_offset
    )
    epoch_input = IntervalInput("epochs", epochs, epoch_select, epoch_rate, epoch_labels)
    overrides: Any = {} if window is None else {"window": window}
    if dynamics:
        overrides["dynamics"] = None if dynamics is DynamicsChoice.none else dynamics.name
    fit_parameters = ["min_speed", "bin_size", "period", "folds", "track"]
    if model:
        reject_options(context, fit_parameters, "a saved --model, which has its own settings")
    inputs = [*spikes, position, model, track, epoch_input.path]
    with start_run(context.obj, out, force, inputs, spike_input.name) as run:
        is_matlab = len(spikes) == 1 and spikes[0].suffix.lower() == ".mat"
        if is_matlab and not (position or model or clusterless) and has_decoder_inputs(spikes[0]):
            reject_options(
                context,
                [*fit_parameters, "window", "dynamics", "epochs", "causal", "clock_offset"],
                "a file of map, spk and dectimewin",
            )
            decode_maps_and_counts(run, spikes[0])
            return
        decoder_options = DecoderOptions(
            bin_size,
            min_speed,
            period,
            window,
            overrides.get("dynamics", "momentum"),
            read_track(track) if track else None,
        )
        trains, intervals, tracking = spike_input.load_trains(), epoch_input.load_epochs(), None
        if position or position_select or not model:
            tracking = position_input.load_position(spike_input)
            unit = unit or decoder_options.get_position_unit(tracking)
        else:
            reject_options(context, ["clock_offset"], "no --position")
        workflow = DecodeWorkflow(run, trains, intervals, causal, unit or "")
        if model:
            workflow.apply_model(model, tracking, overrides)
        elif tracking:
            workflow.fit_and_validate(decoder_options, tracking, folds or 5)
