"""The textbook computations, dense and slow."""

import numpy as np
from scipy.special import ive, softmax


def log_likelihood(rates, counts, window):
    """(T, bins), −∞ where any rate is NaN."""
    flat = rates.reshape(len(rates), -1)
    known = ~np.isnan(flat).any(0)
    flat = np.nan_to_num(flat)
    return np.where(known, counts @ np.log(flat + 2.0**-52) - window * flat.sum(0), -np.inf)


def compute_posterior(rates, counts, window, prior=1.0, tempering=1.0):
    with np.errstate(divide="ignore"):
        return softmax(tempering * log_likelihood(rates, counts, window) + np.log(np.ravel(prior)), axis=1)


def bin_indices(shape):
    return np.indices(shape).reshape(len(shape), -1).T


def count_spikes(trains, starts, window):
    return np.array([[((t >= start) & (t < start + window)).sum() for t in trains] for start in starts])


def axis_kernel(support, axis, variance, circular=False):
    """(bins, bins) discrete Gaussian weights, found by walking from each bin until a wall."""
    size = support.shape[axis]
    radius = min(size - 1, int(np.ceil(3.5 * np.sqrt(variance) + 0.5)))
    kernel = np.eye(support.size) * support.ravel()
    for start in np.argwhere(support):
        for direction in (-1, 1):
            here = start.copy()
            for distance in range(1, radius + 1):
                here[axis] += direction
                if circular:
                    here[axis] %= size
                if not 0 <= here[axis] < size or not support[tuple(here)]:
                    break
                pair = np.ravel_multi_index(np.transpose([start, here]), support.shape)
                kernel[tuple(pair)] += ive(distance, variance) / ive(0, variance)
    return kernel


def build_transition_matrix(prior, variances, circular):
    """(from, to) probabilities of one step with no jump."""
    matrix = np.eye(prior.size)
    for axis, variance in enumerate(variances):
        weights = axis_kernel(prior > 0, axis, variance, circular[axis]) * np.sqrt(prior.ravel())
        matrix = matrix @ (weights / np.maximum(weights.sum(1, keepdims=True), 1e-300))
    return matrix


def filter_and_smoother(likelihood, prior, transition):
    filtered, predicted = [], prior
    for row in likelihood:
        filtered.append(predicted * row / (predicted @ row))
        predicted = filtered[-1] @ transition
    smoothed, future = [], np.ones_like(prior)
    for belief, row in zip(filtered[::-1], likelihood[::-1]):
        smoothed.append(belief * future / (belief @ future))
        future = transition @ (row * future)
        future /= future.max()
    return np.array(filtered), np.array(smoothed[::-1])


def find_viterbi_path(likelihood, prior, transition):
    best, origins = prior * likelihood[0], []
    for row in likelihood[1:]:
        ways = best[:, None] * transition / best.max()
        origins.append(ways.argmax(0))
        best = ways.max(0) * row
    path = [best.argmax()]
    for origin in origins[::-1]:
        path.append(origin[path[-1]])
    return np.array(path[::-1])
