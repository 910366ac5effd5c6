"""Options that several commands share, and checks of their combinations."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..exceptions import InputError


def declare_option(metavar: str, help_text: str) -> Any:
    """Return an option that takes a value. `help_text` states any default."""
    return typer.Option(metavar=metavar, help=help_text, show_default=False)


def reject_options(context: typer.Context, names: list[str], reason: str) -> None:
    """Raise an error if any of the parameters `names`, whose defaults are None or False, was given."""
    values = [
        (each.opts[0], context.params[each.name]) for each in context.command.params if each.name in names
    ]
    if given := [option for option, value in values if value is not None and value is not False]:
        raise InputError(f"{' and '.join(given)} cannot be used with {reason}")


OutputOption = Annotated[Path, typer.Option("--out", metavar="DIR", help="The output directory.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace this command's earlier results there.")]
SpikesOption = Annotated[
    list[Path],
    declare_option(
        "FILE",
        "Spikes: NWB, a Phy or Kilosort directory, MATLAB, NumPy or a table. Repeat it for each probe.",
    ),
]
PositionOption = Annotated[Path | None, declare_option("FILE", "Position. [default: in the first --spikes]")]
EpochsOption = Annotated[
    str | None, declare_option("FILE|SPANS", "The times to use: a file, or seconds as in 0-600,900-1500.")
]
SpikeSelectOption = Annotated[
    str | None, declare_option("NAMES", "The spike times and units in the file, as in time,cluster.")
]
PositionSelectOption = Annotated[
    str | None, declare_option("NAMES", "The times and coordinates in the file, as in t,x,y.")
]
EpochSelectOption = Annotated[
    str | None, declare_option("NAMES", "The table, matrix or two columns that hold the epochs.")
]
SpikeRateOption = Annotated[
    float | None, declare_option("HZ", "Spike time units per second, such as 30000 for samples.")
]
PositionRateOption = Annotated[
    float | None, declare_option("HZ", "Position time units per second, such as 1000 for ms.")
]
EpochRateOption = Annotated[float | None, declare_option("HZ", "Time units per second in the epochs' file.")]
UnitLabelsOption = Annotated[
    str | None, declare_option("LABELS", "Curation labels to keep, as in good. [default: all but noise]")
]
EpochLabelsOption = Annotated[
    str | None, declare_option("LABELS", "Keep only the epochs with these labels, as in run.")
]
AllowRestartOption = Annotated[
    bool, typer.Option("--allow-restart", help="Accept spike times that restart, and sort them.")
]
SkipChecksOption = Annotated[
    list[str] | None,
    declare_option(
        "NAMES", "Data checks to skip: fit, units, silence, offset, clocks, resolution, sentinels."
    ),
]
ClockOffsetOption = Annotated[
    float | None, declare_option("SECONDS", "How much later the position's clock is than the spikes'.")
]
IndividualOption = Annotated[str | None, declare_option("NAME", "The animal or track in a pose table.")]
MinConfidenceOption = Annotated[
    float | None,
    declare_option("SCORE", "Treat poses with a lower confidence as missing. [default: by format]"),
]
BinSizeOption = Annotated[
    float | None, declare_option("SIZE", "In position units. [default: from the extent]")
]
PeriodOption = Annotated[
    float | None,
    declare_option("LENGTH", "Where position wraps around; 0 for never. [default: detected for angles]"),
]
TrackOption = Annotated[
    Path | None,
    declare_option("FILE", "A maze: a table of edges x1,y1,x2,y2, or arrays nodes and edges."),
]
UnitOption = Annotated[str | None, declare_option("TEXT", "The unit of position for the report, such as cm.")]
ClusterlessOption = Annotated[
    bool, typer.Option("--clusterless", help="Use unsorted spikes: their electrode groups and marks.")
]
