"""Design matrices from events."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._utils.optional import require_extra
from ..._utils.types import Floats
from ...exceptions import Argument, InputError
from .designs import Design, clear_ignored_labels
from .event_tables import RunEvents
from .tables import as_labels, logger, sort_labels

TR_QUESTION = (", and is ", Argument("tr"), " correct?")
_MAX_LATE_FRACTION = 0.25  # of the events; a scan that was stopped early misses a few
_MAX_END_RATIO = 1.5  # of an event's end to the run's duration
_OVERSAMPLING = 50
_IMPULSE_SECONDS = 1.0  # an impulse has the area of an event this long


def build_event_design(
    events: Sequence[RunEvents], frame_times: Sequence[Floats], tr: float, ignore: Any
) -> Design:
    """Build a column for each trial type, convolved within each run with Glover's haemodynamic response."""
    types = as_labels("events", np.concatenate([run.conditions for run in events]))
    types = clear_ignored_labels(types, ignore)
    if not (columns := sort_labels(types)):
        raise InputError(Argument("events"), " has no event with a trial_type that is not ignored")
    blocks, run_types = [], np.split(types, np.cumsum([len(run.onsets) for run in events]))
    for run, times, conditions in zip(events, frame_times, run_types):
        if n_untyped := int((run.conditions == "").sum()):
            logger.warning("%d events of %s, which have no trial_type.", n_untyped, run.name)
        modelled = replace(run, conditions=conditions).select_events(conditions != "")
        _check_events(modelled, len(times) * tr)
        blocks.append(compute_regressors(modelled, columns, times, tr))
    matrix = np.concatenate(blocks)
    # A volume has a label if exactly one response is above half its peak.
    is_active = matrix > matrix.max(axis=0) / 2
    labels = np.where(is_active.sum(axis=1) == 1, np.array(columns)[is_active.argmax(axis=1)], "")
    return Design(matrix, columns, np.ones(len(matrix), bool), labels)


def compute_regressors(events: RunEvents, columns: Sequence[str], frame_times: Floats, tr: float) -> Floats:
    """Return the response (volumes, columns) to each condition of one run."""
    with require_extra("images"):
        from nilearn.glm.first_level import compute_regressor

    # nilearn lengthens a shorter event to one time step, so its area would depend on `tr`.
    step, durations = tr / _OVERSAMPLING, events.durations
    is_short = durations < step
    gains = np.where(is_short, np.where(durations > 0, durations, _IMPULSE_SECONDS) / step, 1)
    timing = np.array([events.onsets, np.where(is_short, 0, durations), gains * events.amplitudes])
    matrix = np.zeros((len(frame_times), len(columns)))
    for index, condition in enumerate(columns):
        if (is_selected := events.conditions == condition).any():
            regressor, _ = compute_regressor(
                timing[:, is_selected], "glover", frame_times, oversampling=_OVERSAMPLING
            )
            matrix[:, index] = regressor[:, 0]
    return matrix


def _check_events(events: RunEvents, run_seconds: float) -> None:
    name, onsets, durations = events.name, events.onsets, events.durations
    if not (is_finite := np.isfinite(events.amplitudes)).all():
        raise InputError(
            f"{name}: column 'modulation' has no number for the onset {onsets[is_finite.argmin()]:g}"
        )
    max_late_count, run_text = _MAX_LATE_FRACTION * len(onsets), f"but its run lasts {run_seconds:g} s."
    if (onsets >= run_seconds).sum() > max_late_count:
        problem = f"{name} has onsets up to {onsets.max():g} {run_text}"
        raise InputError(f"{problem} Are they seconds from the run's first volume", *TR_QUESTION)
    if (onsets + durations > _MAX_END_RATIO * run_seconds).sum() > max_late_count:
        raise InputError(f"{name} has durations up to {durations.max():g} {run_text} Are they milliseconds?")
    if n_late := int((onsets >= run_seconds).sum()):
        logger.warning("%d events of %s, which start after the run's %g s.", n_late, name, run_seconds)
