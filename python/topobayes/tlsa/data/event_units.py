"""Detecting onsets that are counted in volumes, by comparing both readings with the images."""

from collections.abc import Sequence

import numpy as np

from ..._formats.nifti import Volumes
from ..._utils.types import Floats, Ints
from ..._utils.warnings import emit_warning
from ...exceptions import Argument, DataWarning, InputError
from .event_tables import RunEvents
from .events import TR_QUESTION, compute_regressors
from .runs import compute_column_space
from .tables import sort_labels

_MIN_EVENT_COUNT = 4  # fewer are no evidence of a unit
_MIN_END_FRACTION = 0.55  # of the run, for events that span it
_MAX_FINAL_REST_SECONDS = 60
_MIN_SCORE_RATIO = 1.5  # for the images to favour one reading
_MAX_RUN_COUNT, _MAX_VOXEL_COUNT = 3, 20_000
_RESPONSIVE_FRACTION = 0.01  # of the voxels


def check_event_units(
    events: Sequence[RunEvents],
    volumes: Volumes,
    runs: Sequence[Ints],
    frame_times: Sequence[Floats],
    tr: float,
) -> None:
    """Reject events that span their runs if read as volumes, unless the images favour seconds."""
    indices = [k for k, run in enumerate(events) if len(run.onsets) >= _MIN_EVENT_COUNT]
    if not indices:
        return
    counts = np.array([len(runs[k]) for k in indices])
    last_onsets = np.array([events[k].onsets.max() for k in indices])
    ends = np.array([(events[k].onsets + events[k].durations).max() for k in indices])
    has_long_rest, overruns = ends < counts * tr - _MAX_FINAL_REST_SECONDS, last_onsets >= counts * tr
    spans_volumes = ((last_onsets <= counts) & (ends > _MIN_END_FRACTION * counts)).all()
    if spans_volumes and (tr > 1 or overruns.any()):
        in_seconds, in_volumes = sum(
            _score_readings(events[k], volumes, runs[k], frame_times[k], tr) for k in indices[:_MAX_RUN_COUNT]
        ) + np.zeros(2)
        is_integer = not any((events[k].onsets % 1).any() for k in indices)
        is_suspect = is_integer and (has_long_rest | overruns).all()
        if in_volumes > in_seconds * (1 / _MIN_SCORE_RATIO if is_suspect else _MIN_SCORE_RATIO):
            raise InputError(
                f"the events of {events[indices[0]].name} end at {ends[0]:g}, and its run has {counts[0]}"
                f" volumes in {counts[0] * tr:g} s, so the onsets appear to be counted in volumes. Give ",
                Argument("event_units", "volumes"),
                " (from 0) or ",
                Argument("event_units", "seconds"),
            )
    for k in np.flatnonzero(has_long_rest & (ends < _MIN_END_FRACTION * counts * tr)):
        problem = f"the events of {events[indices[k]].name} end at {ends[k]:g} s but its run lasts"
        emit_warning(DataWarning(f"{problem} {counts[k] * tr:g} s. Are the onsets in seconds", *TR_QUESTION))


def _score_readings(
    events: RunEvents, volumes: Volumes, rows: Ints, frame_times: Floats, tr: float
) -> Floats:
    """Return the mean R² of the most responsive voxels, for `events` in seconds and in volumes."""
    n_voxels = int(np.prod(volumes.grid.shape))
    voxels = np.random.default_rng(0).permutation(n_voxels)[:_MAX_VOXEL_COUNT]
    images = np.concatenate([block for _, block in volumes.read([rows], voxels)], dtype=float)
    images = images[:, np.isfinite(images).all(axis=0)]
    drift = compute_column_space(np.vander(np.linspace(-1, 1, len(rows)), 3))
    images = images[:, np.ptp(images, axis=0) > 0]
    if not images.size:
        return np.zeros(2)
    images -= drift @ (drift.T @ images)
    # Autocorrelated noise would favour the slower design, so both sides are whitened by an AR(1) model.
    correlation = np.median((images[1:] * images[:-1]).sum(axis=0) / np.square(images).sum(axis=0))
    images = images[1:] - correlation * images[:-1]
    scores = []
    for reading in (events, events.scale_times(tr)):
        design = np.nan_to_num(compute_regressors(reading, sort_labels(events.conditions), frame_times, tr))
        design -= drift @ (drift.T @ design)
        span = compute_column_space(design[1:] - correlation * design[:-1])
        explained = np.sort(np.square(span.T @ images).sum(axis=0) / np.square(images).sum(axis=0))
        scores.append(explained[-1 - int(_RESPONSIVE_FRACTION * len(explained)) :].mean())
    return np.array(scores)
