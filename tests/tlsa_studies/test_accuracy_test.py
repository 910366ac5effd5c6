"""The permutation test of held-out accuracy."""

import numpy as np

from topobayes.tlsa.model_selection.accuracy_test import compute_accuracy_p

N_RUNS, N_BLOCKS, BLOCK_LENGTH = 6, 8, 4


def decode_simulated_study(rng, effect):
    """Leave one run out, with nearest-mean decoding and noise that is constant within a block."""
    labels = rng.permuted(np.tile(np.arange(N_BLOCKS) % 2, (N_RUNS, 1)), axis=1)
    signs = 2 * labels[..., None] - 1
    images = rng.normal(size=(N_RUNS, N_BLOCKS, 30)) + effect * signs
    differences = (signs * images).sum(axis=1, keepdims=True)
    decoded = (images * (differences.sum(axis=0) - differences)).sum(axis=2) > 0
    runs = np.arange(labels.size) // N_BLOCKS
    return [np.repeat(values, BLOCK_LENGTH).astype(int) for values in (labels, decoded, runs)]


def test_false_positive_rate_is_controlled(rng):
    p_values = np.array([compute_accuracy_p(*decode_simulated_study(rng, 0)) for _ in range(600)])
    assert 0.01 < np.mean(p_values <= 0.05) < 0.06


def test_effect_is_detected(rng):
    assert compute_accuracy_p(*decode_simulated_study(rng, 0.5)) < 0.001


def test_independent_trials_are_permuted_across_trials():
    labels = np.arange(40) % 2
    assert compute_accuracy_p(labels, labels, np.arange(40)) < 0.001
    assert compute_accuracy_p(labels, np.zeros_like(labels), np.arange(40)) == 1
