"""Simulated recordings for examples and tests."""

from typing import NamedTuple

import numpy as np

from .._utils.types import Floats
from .._utils.validation import check_integer, check_positive

ARENA_WIDTH = 100.0  # cm
FRAME_RATE = 50.0  # Hz
RMS_SPEED = 20.0  # cm/s, root mean square


class Recording(NamedTuple):
    """Spikes and tracking, in the order that `SpikeDecoder.fit` takes them."""

    spikes: dict[int, Floats]
    position_times: Floats
    position: Floats


def simulate_recording(n_units: int = 60, duration: float = 600.0, ndim: int = 2, seed: int = 0) -> Recording:
    """Simulate Poisson place cells along a smooth random trajectory in an arena 100 cm wide.

    Parameters
    ----------
    n_units, ndim
        The number of units, and of position axes.
    duration
        In seconds.
    seed
        For the random number generator.

    Returns
    -------
    Recording
        Spike times by unit and (n,) position times in seconds, and (n, ndim) position in cm, at 50 Hz.
    """
    n_units, ndim = check_integer("n_units", n_units), check_integer("ndim", ndim)
    rng = np.random.default_rng(seed)
    times = np.arange(0, check_positive("duration", duration), 1 / FRAME_RATE)
    kernel = np.exp(-0.5 * np.linspace(-3, 3, 301) ** 2)  # velocity changes over a second or two
    noise = rng.normal(size=(ndim, len(times) + len(kernel) - 1))
    velocity = np.column_stack([np.convolve(x, kernel / np.linalg.norm(kernel), "valid") for x in noise])
    unbounded = ARENA_WIDTH / 2 + np.cumsum(velocity, axis=0) * RMS_SPEED / np.sqrt(ndim) / FRAME_RATE
    position = ARENA_WIDTH - np.abs(unbounded % (2 * ARENA_WIDTH) - ARENA_WIDTH)  # reflected at the walls

    spikes = {}
    for unit in range(n_units):
        center, width, peak = rng.uniform(0, ARENA_WIDTH, ndim), rng.uniform(7, 13), rng.uniform(5, 20)
        rate = 0.2 + peak * np.exp(-((position - center) ** 2).sum(1) / (2 * width**2))
        frames = np.repeat(times, rng.poisson(rate / FRAME_RATE))
        spikes[unit] = np.sort(frames + rng.uniform(-0.5, 0.5, len(frames)) / FRAME_RATE)
    return Recording(spikes, times, position)
