"""The permutation test of held-out accuracy."""

import numpy as np

from ..._utils.types import Ints

_PERMUTATION_COUNT = 1999
# Each of two runs trains the decoder that is tested on the other, so their chance agreement counts twice.
# Permuting against fixed predictions counts it once, and so has half of the null variance.
_NULL_SCALE = 2**0.5


def compute_accuracy_p(true: Ints, decoded: Ints, runs: Ints) -> float:
    """Return the one-sided p-value of the accuracy of `decoded` (N,), for images in time order.

    Noise is autocorrelated, so consecutive images of one class move as a block, within their run. Runs that
    have one class, such as independent trials, exchange their labels with each other.
    """
    is_start = np.r_[True, (np.diff(true) != 0) | (np.diff(runs) != 0)]
    labels, block_runs = true[is_start], np.unique(runs[is_start], return_inverse=True)[1]
    counts = np.zeros((len(labels), max(true.max(), decoded.max()) + 1), np.int64)
    np.add.at(counts, (np.cumsum(is_start) - 1, decoded), 1)
    groups = np.where(np.bincount(block_runs)[block_runs] > 1, block_runs, -1)
    rng, null = np.random.default_rng(0), np.zeros(_PERMUTATION_COUNT)
    for group in np.unique(groups):
        blocks = np.flatnonzero(groups == group)
        permuted = rng.permuted(np.tile(labels[blocks].astype(np.int32), (_PERMUTATION_COUNT, 1)), axis=1)
        null += counts[blocks, permuted].sum(axis=1)
    null = null.mean() + _NULL_SCALE * (null - null.mean())
    return float((1 + (null >= (true == decoded).sum() - 1e-9).sum()) / (_PERMUTATION_COUNT + 1))
