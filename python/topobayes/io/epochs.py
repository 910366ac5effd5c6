"""Reading epochs."""

import unicodedata
from pathlib import Path

import numpy as np

from .._utils.types import Floats, PathLike
from ..exceptions import Argument, InputError
from ._messages import build_listing_error, format_names, logger, warn_dropped
from ._names import TICK_RATES, Names, parse_names, split_unit
from ._nwb import is_nwb, read_nwb_intervals
from ._sources import DataSource, TableSource, open_source
from ._times import convert_to_seconds

_START_NAMES = ("start", "start_time", "starts", "t_start", "onset", "begin", "from")
_STOP_NAMES = ("stop", "end", "stop_time", "end_time", "stops", "ends", "t_stop", "t_end", "offset", "to")
_DURATION_NAMES = ("duration", "durations", "dur", "length")


def read_epochs(
    path: PathLike, select: Names = None, *, tick_rate: float | None = None, labels: Names = None
) -> Floats:
    """Read intervals of time from NWB, MATLAB, NumPy, a spreadsheet or a text table.

    Parameters
    ----------
    path
        The file.
    select
        What to read, where the file leaves a choice: the names of the starts and the stops, of an (n, 2)
        array, or of a table of intervals in an NWB file.
    tick_rate
        The file's time units per second, if they are not seconds and the file does not state them.
    labels
        Keep only the rows that have one of these as a tag or in a column of text, as in ``"run"``.

    Returns
    -------
    ndarray
        (n, 2) starts and stops in seconds.

    Raises
    ------
    InputError
        If the file is damaged or ambiguous, or has no valid epoch.

    Warns
    -----
    DataWarning
        If epochs are dropped because a time is missing, or the stop is before the start.

    Examples
    --------
    >>> epochs = read_epochs("session.nwb", "epochs", labels="run")  # doctest: +SKIP
    """
    if is_nwb(path):
        epochs, row_labels = read_nwb_intervals(path, select, tick_rate)
    else:
        source = open_source(path, "Choose the starts and then the stops, or one matrix of both")
        names = source.resolve_selection(select) or _find_epoch_names(source)
        epochs = (
            _read_matrix(source, names[0], tick_rate)
            if len(names) == 1
            else _read_pair(source, names, tick_rate)
        )
        row_labels = _read_row_labels(source, len(epochs)) if labels else []
        logger.info("Took epochs from %s in %s.", format_names(names), Path(path).name)

    if requested := {_normalize_label(label) for label in parse_names(labels)}:
        available = sorted({label for row in row_labels for label in row if label})
        if unknown := requested - {_normalize_label(label) for label in available}:
            items = [f"the label {label}" for label in available] or ["no labels"]
            raise build_listing_error(path, f"has no epoch labelled {min(unknown)!r}", items)
        epochs = epochs[[any(_normalize_label(label) in requested for label in row) for row in row_labels]]

    is_complete = np.isfinite(epochs).all(axis=1)
    is_valid = is_complete & (epochs[:, 0] <= epochs[:, 1])
    if len(epochs) and 2 * is_valid.sum() <= is_complete.sum():  # the columns are not starts and stops
        start, stop = epochs[~is_valid][0]
        raise InputError(
            f"{path} has an epoch from {start} to {stop}; expected a start and then a later stop"
        )
    warn_dropped(path, (~is_valid).sum(), "epoch", "a missing time, or a stop before the start")
    return epochs[is_valid].astype(np.float64)


def _normalize_label(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().rstrip(". ")


def _find_epoch_names(source: DataSource) -> list[str]:
    start, stop = source.find_name(_START_NAMES), source.find_name(_STOP_NAMES + _DURATION_NAMES)
    if start and stop:
        return [start, stop]
    if isinstance(source, TableSource):
        columns = source.list_unnamed_columns()
        names = [n for n in columns if not source.is_text(n) or source.is_clock_time(n)]
        if len(names) == 2:
            return names
    elif name := source.find_name(["epochs"]) or (len(source.names) == 1 and source.names[0]):
        return [name]
    raise source.build_error("has nothing with a standard name for epochs, such as start and stop")


def _read_matrix(source: DataSource, name: str, tick_rate: float | None) -> Floats:
    """Read an (n, 2) or (2, n) matrix, or a cell array of pairs."""
    matrix = source.get_matrix(name)
    if all(part.size in (0, 2) for part in source.get_parts(name)) and not isinstance(source, TableSource):
        matrix = matrix.reshape(-1, 2)
    if 2 not in matrix.shape or matrix.shape[1] == 1:
        raise source.build_error(f"has no pairs of a start and a stop in {name}")
    matrix = matrix if matrix.shape[1] == 2 else matrix.T
    return convert_to_seconds(source.path, name, matrix, tick_rate, allow_integers=True)


def _read_pair(source: DataSource, names: list[str], tick_rate: float | None) -> Floats:
    """Read a vector of starts, and one of stops or durations."""
    columns = [source.get_seconds(name, tick_rate, allow_integers=True) for name in names]
    if len(columns) != 2 or len(columns[0]) != len(columns[1]):
        raise source.build_error(f"has no pairs of a start and a stop in {', '.join(names)}")
    rates = [TICK_RATES.get(split_unit(name)[1]) for name in names]
    for name, other_name, rate, other_rate in zip(names, names[::-1], rates, rates[::-1]):
        is_other_in_seconds = other_rate in (None, 1) and not source.is_text(other_name)
        if tick_rate is None and rate is None and not source.is_text(name) and not is_other_in_seconds:
            raise InputError(
                f"{source.path}: {name!r} has no unit, and {other_name!r} is not in seconds."
                f" Name it as in '{name} (s)' or '{name} (min)', or give ",
                Argument("tick_rate"),
            )
    epochs = np.column_stack(columns).astype(np.float64)
    return epochs.cumsum(axis=1) if split_unit(names[1])[0] in _DURATION_NAMES else epochs


def _read_row_labels(source: DataSource, row_count: int) -> list[list[str]]:
    columns = []
    for name in filter(source.is_text, source.names):
        codes, labels = source.encode_ids(name)
        if len(codes) == row_count:
            columns.append(np.append(labels.astype(str), "")[codes].tolist())
    return [[column[row] for column in columns] for row in range(row_count)]
