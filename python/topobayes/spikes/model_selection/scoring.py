"""Decoding held-out blocks of the training data, to score settings."""

from typing import Any, NamedTuple

import numpy as np

from ..._core import spikes as core
from ..._utils.types import Floats, Ints
from ..config import DecoderConfig
from ..data.intervals import compute_group_indices, intersect_intervals
from ..encoding.encoder import Encoder
from ..encoding.rate_maps import OccupancySegments
from ..encoding.training_data import TrainingData
from ..settings import DecoderSettings

BLOCK_COUNT = 3  # few and long, so that drift between training and test shows
MIN_WINDOW_COUNT = 100
MAX_WINDOW_COUNT = 20_000  # held-out windows per evaluation of the score
MAX_WINDOW_STATE_PRODUCT = 4e7  # the same limit, in windows × states
WINDOWS_PER_CHUNK = 400  # held-out time is sampled in chunks this long, so that the filter converges
OUTLIER_PROBABILITY = 0.01  # uniform mixture weight that bounds the log loss of one window
COVERAGE_LEVEL = 0.95


class HeldOutWindows(NamedTuple):
    """The validation windows of one block."""

    source: core.SpikeTrainSource
    bins: Ints
    """The true bin of each window; −1 where it is not scored."""
    position: Floats
    """The true position in each scored window."""


class HeldOutScores(NamedTuple):
    """Scores over the held-out windows."""

    log_posterior: float
    """The mean, of the true bin."""
    log_errors: Floats
    """(windows,), in bins, of the MAP or the mean, whichever is lower on average."""
    coverage: float
    """Of the region at COVERAGE_LEVEL."""


class HeldOutScorer:
    """Scores settings by decoding each block of the training time with maps made from the other blocks."""

    def __init__(self, config: DecoderConfig, data: TrainingData, encoder: Encoder) -> None:
        self.config, self.grid, self.support_size = config, data.grid, int(encoder.support.sum())
        self.unit_count, self.uses_modes = len(data.units), encoder.mode_count > 1
        state_count = self.support_size * encoder.mode_count**2
        max_windows = (
            np.clip(MAX_WINDOW_STATE_PRODUCT / state_count, 6 * WINDOWS_PER_CHUNK, MAX_WINDOW_COUNT)
            / BLOCK_COUNT
        )
        chunk_size = WINDOWS_PER_CHUNK // (3 if self.uses_modes else 1)  # fewer windows need finer sampling
        self.encoders = [encoder.pool_blocks(excluded_block=block) for block in range(BLOCK_COUNT)]
        self.windows = []
        for block in range(BLOCK_COUNT):
            epochs = intersect_intervals(data.epochs, encoder.histograms.blocks[None, block : block + 2])
            epochs = _subsample_epochs(
                epochs, data.segments, config.window, config.effective_step, max_windows, chunk_size
            )
            source = data.trains.to_count_source(data.units, epochs, config.window, config.effective_step)
            times = source.compute_centers()
            bins = data.segments.get_bins(times)
            self.windows.append(
                HeldOutWindows(source, bins, data.tracking.interpolate_position(times[bins >= 0]))
            )
        self._models: tuple[Any, list[tuple[core.Model, Floats]]] = (None, [])
        self._scores: dict[tuple[DecoderSettings, bool], HeldOutScores] = {}

    @property
    def is_reliable(self) -> bool:
        """Whether there are enough validation windows for a search to improve on the initial settings."""
        return sum(len(windows.position) for windows in self.windows) >= MIN_WINDOW_COUNT

    def compute_scores(self, settings: DecoderSettings, causal: bool = True) -> HeldOutScores:
        if (settings, causal) not in self._scores:
            blocks = [
                self._score_block(settings, causal, *model, windows)
                for model, windows in zip(self._get_models(settings), self.windows)
            ]
            log_posterior, *log_errors, is_covered = np.hstack(blocks)
            self._scores[settings, causal] = HeldOutScores(
                log_posterior.mean(), min(log_errors, key=np.mean), is_covered.mean()
            )
        return self._scores[settings, causal]

    def _score_block(
        self,
        settings: DecoderSettings,
        causal: bool,
        model: core.Model,
        occupancy: Floats,
        windows: HeldOutWindows,
    ) -> Floats:
        prior = self.config.compute_prior_weights(self.grid, settings, occupancy)
        pipeline = self.config.to_core(
            settings, prior, np.ones(self.unit_count, bool), marginalizes_modes=self.uses_modes
        )
        decoded = core.decode(model, pipeline, windows.source, causal=causal, truth=windows.bins)
        is_scored = windows.bins >= 0
        log_posterior = np.log(
            decoded["truth_probability"][is_scored] + OUTLIER_PROBABILITY / self.support_size
        )
        errors = [self.grid.distance(decoded[name][is_scored], windows.position) for name in ("map", "mean")]
        log_errors = np.log(np.array(errors) / np.linalg.norm(self.grid.spacing) + 0.5)
        return np.array([log_posterior, *log_errors, decoded["truth_level"][is_scored] < COVERAGE_LEVEL])

    def _get_models(self, settings: DecoderSettings) -> list[tuple[core.Model, Floats]]:
        key = settings.smoothing, settings.shrinkage
        if key != self._models[0]:
            self._models = key, []
            for encoder in self.encoders:
                rates, occupancy, modes = encoder.estimate_maps(
                    np.array(settings.smoothing), settings.shrinkage
                )
                model = (
                    modes.compile_model(self.grid, rates) if modes else core.Model(self.grid.to_core(), rates)
                )
                self._models[1].append((model, occupancy))
        return self._models[1]


def _subsample_epochs(
    epochs: Floats,
    segments: OccupancySegments,
    window: float,
    step: float,
    max_windows: float,
    chunk_size: int,
) -> Floats:
    """Return evenly spaced chunks of `epochs` that have usable time, with about `max_windows` in total."""
    length = chunk_size * step + window
    chunk_counts = np.ceil(np.diff(epochs)[:, 0] / length).astype(np.int64)
    starts = np.repeat(epochs[:, 0], chunk_counts) + length * compute_group_indices(chunk_counts)
    chunks = np.column_stack([starts, np.minimum(starts + length, np.repeat(epochs[:, 1], chunk_counts))])
    usable = np.diff(np.interp(chunks, segments.edges, np.r_[0, np.cumsum(segments.seconds)]))[:, 0]
    chunks = chunks[usable > 0]
    fraction = min(1.0, max_windows * step / max(np.diff(chunks).sum(), step))
    return chunks[np.diff(np.ceil(fraction * np.arange(len(chunks) + 1))) > 0]
