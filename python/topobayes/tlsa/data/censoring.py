"""Volumes that enter neither the cleaning nor the fit: dummy scans, and those outside a sample mask."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._formats.nifti import Volumes
from ..._utils.types import Bools, Floats, Ints
from ..._utils.validation import check_integer
from ..._utils.warnings import emit_warning
from ...exceptions import Argument, DataWarning, ParameterError

_WINDOW_VOLUMES, _MIN_WINDOW_VOLUMES = 24, 9  # the last two thirds of the window are the steady state
_SAMPLE_VOXEL_COUNT = 4096
_MIN_DEVIATION_SD = 5
_MIN_DEVIATION_FRACTION = 0.01  # of the global signal; a response to a task changes it by less
_MIN_BASELINE_SNR = 20  # a series without a baseline has no relative brightness


def find_censored_volumes(
    volumes: Volumes, runs: Sequence[Ints], dummy_scans: Any, sample_mask: Any
) -> Bools | None:
    """Return whether each volume is censored, or None if none is. `dummy_scans` None detects them."""
    is_censored = np.zeros(len(volumes), bool)
    if sample_mask is not None:
        is_one_mask = len(sample_mask) > 0 and np.isscalar(sample_mask[0])
        for rows, mask in zip(runs, _broadcast_to_runs("sample_mask", sample_mask, is_one_mask, len(runs))):
            if mask is not None:
                is_censored[rows] = ~_parse_sample_mask(mask, len(rows))
    if dummy_scans is None:
        counts = list(map(_count_dummy_scans, _read_global_signals(volumes, runs)))
    else:
        counts = _broadcast_to_runs("dummy_scans", dummy_scans, not np.iterable(dummy_scans), len(runs))
    dummy_rows = np.concatenate([rows[: check_integer("dummy_scans", n, 0)] for rows, n in zip(runs, counts)])
    if dummy_scans is None and not is_censored[dummy_rows].all():
        problem = f"excluded {sum(counts)} non-steady-state volumes of {volumes.name}, {counts} by run"
        emit_warning(DataWarning(f"{problem}. To keep them, give ", Argument("dummy_scans", 0)))
    is_censored[dummy_rows] = True
    return is_censored if is_censored.any() else None


def _broadcast_to_runs(name: str, value: Any, is_shared: bool, n_runs: int) -> list[Any]:
    if not is_shared and len(value) != n_runs:
        raise ParameterError(name, len(value), f"one item for each of {n_runs} runs", attribute="length")
    return [value] * n_runs if is_shared else list(value)


def _parse_sample_mask(mask: Any, n_volumes: int) -> Bools:
    values = np.asarray(mask)
    if values.dtype == bool and values.shape == (n_volumes,):
        return values
    if values.dtype == bool or values.ndim != 1 or not np.isin(values, np.arange(n_volumes)).all():
        raise ParameterError("sample_mask", values, f"{n_volumes} booleans, or indices below {n_volumes}")
    return np.isin(np.arange(n_volumes), values)


def _read_global_signals(volumes: Volumes, runs: Sequence[Ints]) -> list[Floats]:
    """Return the mean over voxels of each run's first volumes."""
    n_voxels = int(np.prod(volumes.grid.shape))
    voxels = np.arange(n_voxels)
    if n_voxels > _SAMPLE_VOXEL_COUNT:
        voxels = np.sort(np.random.default_rng(0).choice(n_voxels, _SAMPLE_VOXEL_COUNT, replace=False))
    blocks: list[list[Any]] = [[] for _ in runs]
    for index, block in volumes.read([rows[:_WINDOW_VOLUMES] for rows in runs], voxels):
        blocks[index].append(block)
    windows = map(np.concatenate, blocks)
    return [w.sum(axis=1, dtype=float, where=np.isfinite(w).all(axis=0)) / len(voxels) for w in windows]


def _count_dummy_scans(signal: Floats) -> int:
    """Return the number of leading volumes whose global `signal` is far from its steady state."""
    leading, steady = np.split(signal, [len(signal) // 3])
    if len(signal) < _MIN_WINDOW_VOLUMES:
        return 0
    level = np.median(steady)
    sd = 1.4826 * np.median(np.abs(steady - level))
    if level <= _MIN_BASELINE_SNR * sd:
        return 0
    is_outlier = np.abs(leading - level) > max(_MIN_DEVIATION_SD * sd, _MIN_DEVIATION_FRACTION * level)
    return int(np.cumprod(is_outlier).sum())
