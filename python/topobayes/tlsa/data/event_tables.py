"""Reading each run's events from BIDS tables or FSL's three-column files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..._formats.nifti import is_path
from ..._formats.tables import find_column, parse_numbers
from ..._utils.types import Bools, Floats
from ..._utils.warnings import emit_warning
from ...exceptions import Argument, DataWarning, InputError
from .tables import (
    LABEL_COLUMNS,
    Labels,
    as_list,
    as_table,
    find_run_columns,
    read_finite_column,
    read_label_column,
    read_run_columns,
    report_unused_columns,
    require_column,
    sort_labels,
)

_DEFAULT_CONDITION = "event"
_NON_CONDITION_PART = re.compile(r"(?<![a-z])((sub|ses|task)-[a-z0-9]+|run[-_]?\d+|events$)", re.IGNORECASE)


@dataclass(frozen=True)
class RunEvents:
    """The n events of one run."""

    name: str
    conditions: Labels  # "" where the event is not modelled
    onsets: Floats
    durations: Floats
    amplitudes: Floats

    def select_events(self, is_selected: Bools) -> "RunEvents":
        """Return the events where `is_selected` (n,) is true."""
        arrays = (self.conditions, self.onsets, self.durations, self.amplitudes)
        return RunEvents(self.name, *(array[is_selected] for array in arrays))  # type: ignore[arg-type]

    def scale_times(self, factor: float) -> "RunEvents":
        """Return the events with their onsets and durations multiplied by `factor`."""
        return replace(self, onsets=factor * self.onsets, durations=factor * self.durations)


def read_event_tables(events: Any, n_runs: int, run_labels: Labels | None) -> list[RunEvents]:
    """Return the events of each run, from the `events` argument of `Scans`."""
    items = as_list(events)
    if all(map(_is_three_column_file, items)):
        items = _group_three_column_files(items, n_runs)
    elif _is_file_mapping(events) and not any(map(is_path, events.values())):
        items = [dict(zip(events, files)) for files in zip(*events.values(), strict=True)]
    tables = list(map(_read_table, items))
    if len(tables) == 1 and (columns := find_run_columns(tables[0])):
        event_runs = read_run_columns(tables[0], columns)
        order = tuple(dict.fromkeys(event_runs.tolist()))
        if run_labels is not None and set(order) == set(run_labels):
            order = tuple(dict.fromkeys(run_labels.tolist()))
        elif len({re.sub(r"\d+", "", run) for run in order}) == 1:  # words, such as pre and post, do not sort
            order = sort_labels(order)
        tables = [tables[0][event_runs == run] for run in order]
    if len(tables) != n_runs:
        problem = f" describes {len(tables)} runs but the images have {n_runs}"
        raise InputError(Argument("events"), f"{problem}; expected a table for each, or a 'run' column")
    return list(map(_parse_events, tables))


def _is_file_mapping(value: Any) -> bool:
    """Return whether `value` maps conditions to a file, or to a file for each run."""
    if not isinstance(value, Mapping) or not value:
        return False
    return all(is_path(file) for files in value.values() for file in as_list(files))


def _is_three_column_file(value: Any) -> bool:
    if not is_path(value):
        return False
    table = as_table("events", value)
    is_numeric = all(dtype.kind in "iuf" for dtype in table.dtypes)
    return not table.attrs["has_header"] and len(table.columns) == 3 and is_numeric


def _get_condition_name(file: Any) -> str:
    return _NON_CONDITION_PART.sub("", Path(file).stem).strip("-_. ") or _DEFAULT_CONDITION


def _group_three_column_files(files: Sequence[Any], n_runs: int) -> list[dict[str, Any]]:
    """Return each run's files by condition. The k-th file of a condition belongs to run k."""
    groups: dict[str, list[Any]] = {}
    for file in files:
        groups.setdefault(_get_condition_name(file), []).append(file)
    for condition, group in groups.items():
        if len(group) != n_runs:
            problem = f" has {len(group)} three-column files for the condition {condition!r}"
            expected = f"one for each of {n_runs} runs, named as in run-1_{condition}.txt"
            raise InputError(Argument("events"), f"{problem}; expected {expected}")
    return [dict(zip(groups, run_files)) for run_files in zip(*groups.values())]


def _read_table(source: Any) -> Any:
    """Return a BIDS table, or one run's three-column files as such a table."""
    if isinstance(source, list | tuple) and source and all(map(_is_three_column_file, source)):
        [source] = _group_three_column_files(source, 1)
    if not _is_file_mapping(source):
        return as_table("events", source, header=True, as_text=True)
    import pandas as pd

    parts = []
    for condition, file in source.items():
        if not _is_three_column_file(file):
            raise InputError(f"{file} is not an FSL event file; expected three numeric columns and no header")
        part = as_table("events", file).set_axis(["onset", "duration", "modulation"], axis=1)
        parts.append(part[part.any(axis=1)].assign(trial_type=condition))  # 0 0 0 stands for no events
    table = pd.concat(parts, ignore_index=True)
    table.attrs["path"] = ", ".join(map(str, source.values()))
    return table


def _is_numeric_column(table: Any, column: str) -> bool:
    try:
        parse_numbers(table, column)
    except InputError:
        return False
    return True


def _parse_events(table: Any) -> RunEvents:
    name, run_columns = table.attrs["path"], find_run_columns(table)
    onset_column, duration_column = require_column(table, "onset"), require_column(table, "duration")
    onsets, durations = parse_numbers(table, onset_column), parse_numbers(table, duration_column)
    type_column, modulation = (
        find_column(table, "trial_type", *LABEL_COLUMNS),
        find_column(table, "modulation"),
    )
    if not type_column and not all(c in run_columns or _is_numeric_column(table, c) for c in table.columns):
        require_column(table, "trial_type")
    conditions = (
        read_label_column(table, type_column) if type_column else np.full(len(table), _DEFAULT_CONDITION)
    )
    report_unused_columns(table, [onset_column, duration_column, type_column, modulation, *run_columns])
    if (durations < 0).any():
        raise InputError(f"{name} has a duration of {np.nanmin(durations):g}; expected seconds, 0 or more")
    has_onset = ~np.isnan(onsets)
    read_finite_column(table, onset_column, np.where(has_onset, onsets, 0))
    if n_missing := int((~has_onset & (conditions != "")).sum()):
        emit_warning(
            DataWarning(f"excluded {n_missing} of {len(table)} events of {name}: their onset is n/a")
        )
    amplitudes = parse_numbers(table, modulation) if modulation else np.ones(len(table))
    return RunEvents(name, conditions, onsets, np.nan_to_num(durations), amplitudes).select_events(has_onset)
