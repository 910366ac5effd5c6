"""Choosing how widely neighbouring mark components share their spikes."""

from dataclasses import replace

import numpy as np

from ..._utils.types import Floats
from ..config import DecoderConfig
from ..data.mark_codebook import MarkCodebook
from ..encoding.encoder import Encoder
from ..encoding.rate_maps import Histograms
from ..encoding.training_data import TrainingData
from ..settings import DecoderSettings
from .scoring import HeldOutScorer
from .search import ERROR_WEIGHT

SHARING_KERNELS = ((0.9, False), (0.9, True), (1.4, True))
"""The arguments of `MarkCodebook.compute_sharing` that are compared with no sharing."""


def select_sharing(
    codebook: MarkCodebook,
    config: DecoderConfig,
    data: TrainingData,
    encoder: Encoder,
    settings: DecoderSettings,
) -> list[Floats]:
    """Return each group's sharing matrix under which held-out blocks are decoded best; [] for no sharing."""

    def compute_score(matrices: list[Floats]) -> float:
        scorer = HeldOutScorer(config, data, apply_sharing(encoder, matrices))
        if not scorer.is_reliable:
            return 0
        log_posterior, log_errors, _ = scorer.compute_scores(settings)
        return log_posterior - ERROR_WEIGHT * float(log_errors.mean())

    return max([[], *(codebook.compute_sharing(*kernel) for kernel in SHARING_KERNELS)], key=compute_score)


def apply_sharing(encoder: Encoder, matrices: list[Floats]) -> Encoder:
    """Return `encoder` with each group's spikes redistributed among its components."""
    if not matrices:
        return encoder
    modes = encoder.mode_statistics
    modes = modes and replace(modes, histograms=share_spikes(modes.histograms, matrices))
    return Encoder(encoder.support, share_spikes(encoder.histograms, matrices), modes)


def share_spikes(histograms: Histograms, matrices: list[Floats]) -> Histograms:
    """Return `histograms` with each group's spikes multiplied by its matrix, and totals preserved."""
    spikes = histograms.spikes.reshape(*histograms.spikes.shape[:2], -1)
    shared, totals, first = np.empty_like(spikes), spikes.sum((0, 2)), 0
    for matrix in matrices:
        rows = slice(first, first := first + len(matrix))
        shared[:, rows] = (matrix * (totals[rows] / (matrix @ totals[rows] + 1e-300))[:, None]) @ spikes[
            :, rows
        ]
    return replace(histograms, spikes=shared.reshape(histograms.spikes.shape))
