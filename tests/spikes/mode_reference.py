"""Dense transition matrices over (mode, bin), from the equations of docs/dynamics.md."""

import numpy as np
from scipy.special import ive


def compute_step_weight(steps, variance, drift=0.0, has_drift=False):
    """The discrete Gaussian with a peak of 1, interpolated at `steps` − `drift`."""
    radius = int(np.ceil(3.5 * np.sqrt(variance) + 0.5)) if variance else 0
    table = np.r_[ive(np.arange(radius + 1), variance) / ive(0, variance), 0]
    weight = np.interp(abs(steps - drift), np.arange(radius + 2), table)
    if not has_drift:
        return weight
    return max(weight, 1e-12) if steps == 0 else weight * (weight >= 2e-3)


def list_grid_paths(support, axis, is_circular):
    """Yield (source, target, steps, probability, is_reversed) for each straight path within `support`."""
    size = support.shape[axis]
    for start in np.argwhere(support):
        source = np.ravel_multi_index(start, support.shape)
        yield source, source, 0, 1, False
        for sign in (-1, 1):
            here = start.copy()
            for distance in range(1, size):
                here[axis] = (here[axis] + sign) % size if is_circular else here[axis] + sign
                if not 0 <= here[axis] < size or not support[tuple(here)]:
                    break
                yield source, np.ravel_multi_index(here, support.shape), sign * distance, 1, False


def list_track_paths(edges, bin_counts, max_steps):
    """Likewise for each path along a track that does not turn back."""
    first = np.r_[0, np.cumsum(bin_counts)]

    def walk(source, sign, edge, index, heading, steps, probability):
        yield source, first[edge] + index, sign * steps, probability, heading != sign
        if steps == max_steps:
            return
        if 0 <= index + heading < bin_counts[edge]:
            yield from walk(source, sign, edge, index + heading, heading, steps + 1, probability)
            return
        ends = [(e, end) for e, end in np.argwhere(edges == edges[edge, int(heading > 0)]) if e != edge]
        for e, end in ends:
            yield from walk(
                source, sign, e, end * (bin_counts[e] - 1), 1 - 2 * end, steps + 1, probability / len(ends)
            )

    for edge, count in enumerate(bin_counts):
        for index in range(count):
            paths = [
                path for sign in (-1, 1) for path in walk(first[edge] + index, sign, edge, index, sign, 0, 1)
            ]
            yield from paths[:1] + [path for path in paths if path[2]]


def build_walk(prior, paths_by_axis, get_weight, reverse_modes):
    """Return W over (mode, bin). `get_weight(mode, axis, source, steps)` is the kernel."""
    bin_count, walk = prior.shape[1], np.eye(prior.size)
    for axis, paths in enumerate(paths_by_axis):
        weights = np.zeros_like(walk)
        for mode in range(len(prior)):
            for source, target, steps, probability, is_reversed in paths:
                column = (reverse_modes[mode] if is_reversed else mode) * bin_count + target
                weights[mode * bin_count + source, column] += probability * get_weight(
                    mode, axis, source, steps
                )
        weights *= np.sqrt(prior.ravel())
        walk = walk @ (weights / np.maximum(weights.sum(1, keepdims=True), 1e-300))
    return walk


def build_switch(prior, switch_rates, step):
    """Return S over (mode, bin)."""
    rates = switch_rates * (1 - np.eye(len(prior)))
    limit = 1 - 1 / len(prior)
    stay = 1 - limit + limit * np.exp(-step * rates.sum(1) / limit)
    matrix = np.diag(stay) + (1 - stay)[:, None] * rates / rates.sum(1, keepdims=True)
    weights = matrix[:, :, None] * np.sqrt(prior / prior.sum(1, keepdims=True))  # (from, to, bins)
    weights /= np.maximum(weights.sum(1, keepdims=True), 1e-300)
    return np.block([[np.diag(row) for row in rows] for rows in weights])


def build_jumps(prior):
    """Return the matrix that draws a bin from the prior of the same mode."""
    same_mode = np.kron(np.eye(len(prior)), np.ones((prior.shape[1],) * 2))
    return same_mode * (prior / prior.sum(1, keepdims=True)).ravel()
