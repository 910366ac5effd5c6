"""The workflow of ``topobayes replay``."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._utils.types import Floats
from .._utils.warnings import emit_warning
from ..exceptions import Argument, DataWarning, InputError, ParameterError
from ..io import Position, read_path
from ..report import format_count
from ..report import replay as sections
from ..report.spikes import add_exclusions
from ..report.units import add_unit_statistics
from ..spikes import Behavior, SpikeDecoder
from ..spikes.data.intervals import complement_intervals, intersect_intervals, merge_intervals
from ..spikes.data.spike_trains import SpikeTrains
from ..spikes.replay import extend_to_bursts, find_bursts, score_replay
from ..spikes.replay.scorer import ALPHA
from .decoder_options import DECODER_FILE, DecoderOptions
from .log import print_status, use_option_names
from .recording import PositionInput, SpikeInput
from .run import CommandRun
from .units import write_unit_table

if TYPE_CHECKING:
    import pandas

PathInputs = dict[str, tuple[Path, str | None]]
"""The arguments of `read_path`, by the name of each path."""


def parse_path_inputs(texts: list[str]) -> PathInputs:
    """Parse each ``NAME=FILE[:NAMES]``."""
    inputs: PathInputs = {}
    for text in texts:
        name, _, source = text.partition("=")
        if not (name and source) or name in inputs:
            raise ParameterError("path", text, "a unique name and a file, as in left=left.csv")
        file, _, select = source.rpartition(":")
        has_select = Path(file).is_file() or Path(file.rpartition("#")[0]).is_file()  # FILE#SHEET
        inputs[name] = (Path(file), select) if has_select else (Path(source), None)
    return inputs


def load_paths(inputs: PathInputs) -> dict[str, Floats] | None:
    """Return the vertices of each path, or None if there is no path."""
    with use_option_names(select="--path NAME=FILE:NAMES with NAMES"):
        return {name: read_path(*arguments) for name, arguments in inputs.items()} or None


def load_decoder(run: CommandRun, path: Path) -> SpikeDecoder:
    """Load a saved decoder, and log its file."""
    run.log.inputs.append(f"Read the rate maps from {path.name}.")
    return SpikeDecoder.load(path)


def fit_decoder(
    run: CommandRun,
    options: DecoderOptions,
    trains: SpikeTrains,
    position: Position,
    epochs: Floats | None,
    rests: Floats | None,
    conditions: list[str],
) -> tuple[SpikeDecoder, "pandas.DataFrame"]:
    """Fit and save a decoder and its unit table, from `epochs` or else the tracked time outside `rests`."""
    print_status("Fitting the decoder")
    decoder = options.create_decoder(position, epochs)
    if epochs is None and rests is not None:
        tracked = np.array([[position.times.min(), position.times.max()]])
        if not len(epochs := intersect_intervals(tracked, complement_intervals(rests))):
            raise InputError(
                Argument("rest"),
                " covers all tracked time. Give the times of running with ",
                Argument("epochs"),
            )
    decoder.fit(trains, position.times, position.values, epochs)
    run.output.write_file(DECODER_FILE, decoder.save)
    return decoder, write_unit_table(run, decoder, trains, position, epochs, conditions)


def load_optional_position(position: PositionInput, spikes: SpikeInput, is_required: bool) -> Position | None:
    """Return the tracking; None if it is not required and the spikes' file has none."""
    with suppress(*([] if is_required else [InputError])):
        return position.load_position(spikes)
    return None


def create_behavior(
    run: CommandRun, position: Position | None, decoder: SpikeDecoder, max_speed: float | None
) -> Behavior | None:
    """Return the speed gate. Its threshold defaults to the decoder's `min_speed`, if that is set."""
    if position is None:
        run.log.exclusions.append("No tracking was read, so events during running are not excluded.")
        return None
    grid = decoder.grid_
    period = grid.period if position.values.shape[1] == grid.ndim else position.period
    threshold = decoder.min_speed or None if max_speed is None else max_speed
    with use_option_names(speed_threshold="--max-speed"):
        return Behavior(position.times, position.values, threshold, period=period)


def select_events(
    trains: SpikeTrains,
    events: Floats | None,
    rests: Floats | None,
    extend: bool,
    threshold: float | None,
    behavior: Behavior | None,
) -> tuple[Floats, str]:
    """Return the events to test, which default to the bursts in `rests`, and a description of them."""
    if events is None:
        assert rests is not None
        threshold = 3.0 if threshold is None else threshold
        with use_option_names(epochs="--rest"):
            bursts = find_bursts(trains, rests, threshold=threshold, behavior=behavior)
        if not len(bursts):
            raise InputError(
                Argument("rest"), f" has no burst of {threshold:g} s.d. Try a lower ", Argument("threshold")
            )
        return bursts, f"bursts in rest that peak {threshold:g} s.d. above the mean rate"
    events = extend_to_bursts(trains, events) if extend else events
    if overlap_count := len(events) - len(merge_intervals(events)):
        emit_warning(
            DataWarning(
                f"{overlap_count:,} of the events overlap an earlier one, so a replay may count twice"
            )
        )
    return events, "as given, each extended to its burst" if extend else "as given"


def score_and_report(
    run: CommandRun,
    decoder: SpikeDecoder,
    trains: SpikeTrains,
    events: Floats,
    description: str,
    rests: Floats | None,
    unit: str,
    unit_table: "pandas.DataFrame | None",
    permutation_count: int | None,
    **arguments: Any,
) -> None:
    """Score the events and a control with the `arguments` of `score_replay`, and write the results."""
    if unit_table is not None and "kept" in unit_table:
        arguments["units"] = unit_table.index[unit_table["kept"]].tolist()
    print_status(f"Scoring {format_count(len(events), 'event')}")
    with use_option_names(paths="--path", shuffles="--shuffle"):
        replay = score_replay(decoder, trains, events, **arguments)
    if not np.isfinite(replay.p_value).any():
        was_running = "the animal was running" in replay.reason
        raise InputError(
            f"no event can be scored: {', or '.join(np.unique(replay.reason))}. Try ",
            *(Argument("extend"), " for events as short as a ripple, or a shorter ", Argument("window")),
            *((", or a higher ", Argument("max_speed")) if was_running else ()),
        )
    print_status("Scoring the control with unit ids permuted")
    control = replay.score_control(
        permutation_count or (20 if replay.score == "line" else 100)
    )  # lines are slow

    print_status("Writing the report")
    columns: dict[str, Any] = {"event": np.arange(len(events)) + 1}
    if rests is not None:
        midpoints = events.mean(axis=1)
        epoch_numbers = np.searchsorted(rests[:, 0], midpoints, side="right")
        columns["rest_epoch"] = np.where(midpoints < rests[epoch_numbers - 1, 1], epoch_numbers, 0)
    report = run.create_report("Replay")
    sections.add_headline(report, replay, control)
    sections.add_best_events(report, replay, unit)
    sections.add_group_counts(report, replay, control, rests, columns.get("rest_epoch"))
    sections.add_overview(report, replay, control, rests)
    sections.add_significant_events(report, replay, unit)
    if unit_table is not None:
        add_unit_statistics(report, unit_table)
    sections.add_method(report, replay, decoder, description, arguments, unit)
    add_exclusions(report, decoder.excluded_)
    columns |= dict(replay.to_frame().items())
    columns |= {f"fraction_{mode}": x for mode, x in replay.compute_mode_fractions().items()}
    run.output.write_table("events.csv", columns)
    run.output.summary |= {
        "n_events": len(replay),
        "n_scored": np.isfinite(replay.p_value).sum(),
        "n_significant": (replay.p_value < ALPHA).sum(),
        "n_discoveries": (replay.q_value < ALPHA).sum(),
        "n_significant_permuted": round((control.p_values < ALPHA).sum(1).mean()),
        "permuted_fraction_interval": control.interval.tolist(),
        "permutation_p_value": control.p_value,
    }
    run.write_report(report)
