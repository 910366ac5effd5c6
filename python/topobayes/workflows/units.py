"""The table of unit statistics, and the selection of units by it."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._utils.types import Floats
from ..exceptions import Argument, InputError, ParameterError
from ..io import Position
from ..spikes import SpikeDecoder, compute_unit_statistics
from ..spikes.data.spike_trains import SpikeTrains
from .log import print_status
from .run import CommandRun

if TYPE_CHECKING:
    import pandas

_CONDITION = re.compile(r"\s*(\w+)\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*")
_COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


def write_unit_table(
    run: CommandRun,
    decoder: SpikeDecoder,
    trains: SpikeTrains,
    position: Position,
    epochs: Floats | None,
    conditions: Sequence[str] = (),
) -> "pandas.DataFrame":
    """Write units.csv and return it. With `conditions`, its column `kept` marks the units that meet all."""
    print_status("Measuring the units")
    table = compute_unit_statistics(decoder, trains, position.times, position.values, epochs)
    if conditions:
        table["kept"] = np.all([_evaluate_condition(table, text) for text in conditions], axis=0)
        if not table["kept"].any():
            raise InputError("no unit meets every condition of ", Argument("keep"))
        run.log.exclusions.append(
            f"{(~table['kept']).sum():,} of {len(table):,} units fail {' or '.join(conditions)}."
        )
    run.output.write_table("units.csv", dict(table.reset_index().items()))
    return table


def _evaluate_condition(table: "pandas.DataFrame", text: str) -> "pandas.Series":
    if not (match := _CONDITION.fullmatch(text)) or match[1] not in table:
        raise ParameterError("keep", text, f"a condition such as 'peak_rate>1', on one of {', '.join(table)}")
    return _COMPARISONS[match[2]](table[match[1]], float(match[3]))
