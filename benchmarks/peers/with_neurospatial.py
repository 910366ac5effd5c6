"""Runs in neurospatial's own interpreter."""

import numpy as np
from neurospatial import Environment
from neurospatial.decoding import decode_position, decode_position_summary, detect_trajectory_radon
from neurospatial.stats import shuffle

from harness import best_seconds


def environment(shape):
    return Environment.from_grid_mask(np.ones(shape, bool), tuple(np.arange(n + 1.0) for n in shape))


def decode(rates, counts, window):
    bins, flat = environment(rates.shape[1:]), rates.reshape(len(rates), -1)
    return {"seconds": best_seconds(lambda: decode_position_summary(bins, counts, flat, float(window)))}


def single_windows(rates, counts, window):
    bins, flat = environment(rates.shape[1:]), rates.reshape(len(rates), -1)
    seconds = best_seconds(
        lambda: [decode_position_summary(bins, n[None], flat, float(window)) for n in counts]
    )
    return {"seconds": seconds / len(counts)}


def replay(rates, counts, window, shuffles):
    """Seconds a shuffle, by "score kind", for the loop that its documentation gives."""
    bins, n = environment(rates.shape[1:]), {"n_shuffles": int(shuffles)}

    def decoded(spikes, maps):
        return decode_position(bins, spikes, maps, float(window)).posterior

    def correlation(p):  # it has no weighted correlation of its own
        t, x, p = np.arange(len(p)), np.arange(p.shape[1]), p / p.sum()
        t, x = t - p.sum(1) @ t, x - p.sum(0) @ x
        return t @ p @ x / np.sqrt(p.sum(1) @ t**2 * (p.sum(0) @ x**2))

    scores = {
        "correlation": correlation,
        "line": detect_trajectory_radon,
        "jump": lambda p: np.abs(np.diff(p.argmax(1))).max(),
        "path_length": lambda p: np.abs(np.diff(p.argmax(1))).sum(),
    }
    kinds = {
        "time": lambda: (decoded(each, rates) for each in shuffle.shuffle_time_bins(counts, **n)),
        "posterior": lambda: shuffle.shuffle_posterior_circular(decoded(counts, rates), **n),
        "units": lambda: (decoded(*each) for each in shuffle.shuffle_cell_identity(counts, rates, **n)),
        "rate_maps": lambda: (
            decoded(counts, each) for each in shuffle.shuffle_place_fields_circular(rates, **n)
        ),
    }
    return {
        f"{name} {kind}": best_seconds(lambda score=score, shuffled=shuffled: list(map(score, shuffled())), 2)
        / shuffles
        for name, score in scores.items()
        for kind, shuffled in kinds.items()
    }
