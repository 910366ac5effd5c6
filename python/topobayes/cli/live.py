"""``topobayes live`` and ``topobayes play``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..exceptions import InputError
from ..workflows.log import capture_log
from . import options
from .decode import DynamicsChoice
from .options import declare_option, reject_options

_SPIKE_STREAM, _ESTIMATE_STREAM = "topobayes-spikes", "topobayes-estimates"

TimeoutOption = Annotated[float, typer.Option(metavar="SECONDS", help="How long to wait for a connection.")]
OutputNameOption = Annotated[str, typer.Option("--output", metavar="NAME", help="The stream to publish.")]


def run_live(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A saved decoder.")],
    input_name: Annotated[
        str, typer.Option("--input", metavar="NAME", help="The stream of spikes.")
    ] = _SPIKE_STREAM,
    output_name: OutputNameOption = _ESTIMATE_STREAM,
    region: Annotated[
        list[str] | None,
        declare_option(
            "NAME=LOW:HIGH,...", "Publish a box's probability, as in goal=20:40,0:15. Repeatable."
        ),
    ] = None,
    lateness: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long a window waits for spikes after its end.")
    ] = 0.0,
    max_gap: Annotated[
        float, typer.Option(metavar="SECONDS", help="Clock samples further apart than this mark a gap.")
    ] = 0.25,
    window: Annotated[float | None, declare_option("SECONDS", "[default: the model's]")] = None,
    step: Annotated[
        float | None, declare_option("SECONDS", "Between windows. [default: the model's, or --window]")
    ] = None,
    dynamics: Annotated[
        DynamicsChoice | None, typer.Option(help="Use switching for replay. [default: the model's]")
    ] = None,
    tempering: Annotated[
        float | None, declare_option("POWER", "[default: the model's; 1 with switching]")
    ] = None,
    diffusion: Annotated[
        float | None, declare_option("VARIANCE", "Per second. [default: the model's]")
    ] = None,
    jump_rate: Annotated[float | None, declare_option("HZ", "[default: the model's]")] = None,
    flat_prior: Annotated[bool, typer.Option("--flat-prior", help="Ignore the model's prior.")] = False,
    mode_speeds: Annotated[
        float | None, typer.Option("--mode-speed", metavar="SPEED", help="Of switching's continuous mode.")
    ] = None,
    dwell_times: Annotated[
        float | None,
        typer.Option("--dwell-time", metavar="SECONDS", help="The mean time in a switching mode."),
    ] = None,
    trigger: Annotated[str | None, declare_option("NAME", "Publish a trigger for this --region.")] = None,
    threshold: Annotated[
        float | None, declare_option("P", "The probability that triggers. [default: 0.8]")
    ] = None,
    mode: Annotated[
        list[str] | None, declare_option("NAME", "Trigger only in this mode. Repeatable.")
    ] = None,
    min_rate: Annotated[
        float | None, declare_option("HZ", "Trigger only above this rate of all units together.")
    ] = None,
    refractory: Annotated[
        float | None, declare_option("SECONDS", "Between triggers. [default: 0.25]")
    ] = None,
    tick_rate: Annotated[
        float | None, declare_option("HZ", "Ticks per second. [default: as the stream states]")
    ] = None,
    timeout: TimeoutOption = 30.0,
) -> None:
    """Decode a Lab Streaming Layer stream of spikes.

    Publishes an estimate for each window to another stream, until the sender ends or you press Ctrl-C.
    """
    from ..workflows.decoder_options import DEFAULT_WINDOWS
    from ..workflows.live import decode_stream

    if input_name == output_name:
        raise InputError(f"--input and --output are both {input_name!r}; expected different names")
    given = {"threshold": threshold, "mode": mode, "min_rate": min_rate, "refractory": refractory}
    trigger_arguments = {name: value for name, value in given.items() if value is not None}
    if trigger is None:
        reject_options(context, list(trigger_arguments), "no --trigger")
    overrides: dict[str, Any] = {
        "window": window,
        "step": step,
        "tempering": tempering,
        "diffusion": diffusion,
    }
    overrides |= {"jump_rate": jump_rate, "mode_speeds": mode_speeds, "dwell_times": dwell_times}
    overrides["prior"] = "flat" if flat_prior else None
    if dynamics:
        overrides["dynamics"] = None if dynamics is DynamicsChoice.none else dynamics.name
    if dynamics is DynamicsChoice.switching and window is None:
        overrides["window"] = DEFAULT_WINDOWS["switching"]
    decode_stream(
        model,
        input_name,
        output_name,
        region or [],
        lateness,
        max_gap,
        tick_rate,
        timeout,
        trigger,
        trigger_arguments,
        **overrides,
    )


def run_play(
    spikes: options.SpikesOption,
    output_name: OutputNameOption = _SPIKE_STREAM,
    epochs: options.EpochsOption = None,
    speed: Annotated[float, typer.Option(metavar="TIMES", help="How much faster than real time.")] = 1.0,
    tick_rate: Annotated[float, typer.Option(metavar="HZ", help="The stream's ticks per second.")] = 30000.0,
    timeout: TimeoutOption = 30.0,
    clusterless: options.ClusterlessOption = False,
    spike_select: options.SpikeSelectOption = None,
    epoch_select: options.EpochSelectOption = None,
    spike_rate: options.SpikeRateOption = None,
    epoch_rate: options.EpochRateOption = None,
    allow_restart: options.AllowRestartOption = False,
    unit_labels: options.UnitLabelsOption = None,
    epoch_labels: options.EpochLabelsOption = None,
) -> None:
    """Play a recording as a stream for `live`.

    Waits for a receiver, and then sends the spikes at the rate at which they were recorded.
    """
    from ..workflows.live import play_recording
    from ..workflows.recording import IntervalInput, SpikeInput

    with capture_log():
        spike_input = SpikeInput(spikes, spike_select, spike_rate, unit_labels, allow_restart)
        trains = spike_input.load_marks() if clusterless else spike_input.load_trains()
        intervals = IntervalInput("epochs", epochs, epoch_select, epoch_rate, epoch_labels).load_epochs()
    play_recording(trains, intervals, output_name, speed, tick_rate, timeout)
