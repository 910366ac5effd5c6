"""The calls of the core's replay test."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from ..._core import spikes as core
from ..._utils.progress import show_progress
from ..._utils.types import Floats
from ..data.spike_trains import SpikeTrains, UnitId
from .tracks import ReplayTrack

# In the order of the core's enumerations.
ScoreName = Literal["correlation", "line", "jump", "path_length"]
ShuffleName = Literal["time", "posterior", "units", "rate_maps"]

ALPHA = 0.05
EVENTS_PER_CALL = 256


@dataclass(frozen=True)
class EventScorer:
    """The tracks, spikes and validated options of `score_replay`."""

    tracks: list[ReplayTrack]
    trains: SpikeTrains
    window: float
    step: float
    score: ScoreName
    kinds: list[str]
    n_shuffles: int
    seed: int
    band: float
    min_windows: int
    min_units: int

    @property
    def units(self) -> list[UnitId]:
        return self.tracks[0].units

    def score_events(self, events: Floats) -> NDArray[Any]:
        """Return the core's record of each event."""
        firsts = range(0, max(len(events), 1), EVENTS_PER_CALL)
        return np.concatenate(
            [
                self.score_batch(events[first : first + EVENTS_PER_CALL], self.units)
                for first in show_progress(firsts, "Shuffling")
            ]
        )

    def score_batch(self, events: Floats, units: list[UnitId], max_p_value: float = 1.0) -> NDArray[Any]:
        """Return the records when the rate maps, in order, are given the spikes of `units`."""
        return core.score_events(
            [track.to_core() for track in self.tracks],
            self.trains.to_count_source(units, events, self.window, self.step),
            starts=events[:, 0],
            window=self.window,
            score=get_args(ScoreName).index(self.score),
            kinds=[get_args(ShuffleName).index(kind) for kind in self.kinds],
            shuffles=self.n_shuffles,
            seed=self.seed,
            band=self.band,
            min_windows=self.min_windows,
            min_units=self.min_units,
            max_p_value=max_p_value,
        )

    def compute_evidence(self, tracks: list[ReplayTrack], events: Floats) -> tuple[Floats, Floats]:
        """Return each of the `tracks`' (events, tracks) mean posterior mass and log-likelihood.

        The likelihood, up to a factor for each event, is that of independent positions uniform on the track.
        """
        source = self.trains.to_count_source(self.units, events, self.window, self.step)
        # Overlapping windows count each spike window / step times.
        weight = min(self.step / self.window, 1)
        evidence = core.compute_track_evidence([track.to_core() for track in tracks], source, self.window)
        log_bin_counts = np.log([track.possible.sum() for track in tracks])
        log_likelihood = evidence["sum_log_probability"] - evidence["windows"] * log_bin_counts
        return evidence["mean_probability"], weight * log_likelihood

    def compute_direction_log_odds(self, track: ReplayTrack, events: Floats) -> Floats:
        """Return the log odds that `events` use the maps of running towards higher positions on `track`."""
        if track.direction_rates is None:
            return np.full(len(events), np.nan)
        # Rates that sum to 1 in each bin condition on the spike count, since bursts have their own gain.
        tracks = [replace(track, rates=x / np.maximum(x.sum(0), 1e-300)) for x in track.direction_rates]
        log_likelihood = self.compute_evidence(tracks, events)[1]
        return log_likelihood[:, 0] - log_likelihood[:, 1]
