"""The result of a replay test."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core import spikes as core
from ..._utils.types import Floats, Ints
from ..._utils.validation import check_integer
from ...exceptions import Argument, InputError
from ..behavior import Behavior
from ..conversion import create_data_frame, import_pynapple, split_axes
from ..data.spike_trains import UnitId
from ..decoder import SpikeDecoder
from ..settings import SWITCHING_MODES
from .control import ReplayControl, score_permutations
from .scorer import ALPHA, EventScorer

if TYPE_CHECKING:
    import pandas

COLUMNS = (
    *("p_value", "q_value", "reason", "path", "path_probability", "direction", "correlation", "line_score"),
    *("speed", "start_position", "end_position", "jump", "path_length", "n_windows", "n_units", "n_spikes"),
    *("n_shuffles", "forward_log_odds"),
)


class EventView(NamedTuple):
    """The data for plotting one event on its path."""

    times: Floats
    """(T,): the middle of each window."""
    positions: Floats
    """(bins, D)"""
    posterior: Floats
    """(T, bins); NaN in a window with no spike."""
    spikes: dict[UnitId, Floats]
    """The units that fired, in the order of their fields' peaks along the path."""
    line: Floats
    """(2, 2): the time and position at each end of the best line, which may be off the track."""


class Replay:
    """The scores of n events. Each attribute has shape (n,), with NaN or "" where one was not scored.

    Attributes
    ----------
    events : (n, 2)
    score : str
        The one that was tested.
    p_value
        The highest of `p_values`: an event must pass every kind of shuffle. It is never 0.
    q_value
        The false-discovery rate (Benjamini and Hochberg) from which it is significant, among those scored.
    p_values, z_scores : dict
        By kind of shuffle. A higher z means a more sequential event.
    reason
        Why an event was not scored.
    path, path_probability
        The path that holds most of the posterior, and its mean share.
    path_probabilities, path_log_odds : dict
        By path: its mean share of the posterior, and its log odds against the other paths. Neither depends
        on the order of windows.
    direction, forward_log_odds
        "forward" if the event moves the way that the animal ran when its cells fired like this, and else
        "reverse"; with the log odds, from the maps of each running direction. On a one-way track the odds are
        NaN. For a decoder that has no running directions: "increasing" or "decreasing" position.
    correlation
        Weighted, of time and position, with its sign.
    line_score, speed, start_position, end_position
        The best line: the mean probability near it, its velocity, and where it is in the first and last
        window that has a spike. The line stops at the ends of a linear track; on a circular one it is not
        wrapped.
    jump, path_length
        The longest step and the sum of steps between the most probable bins of consecutive windows.
    n_windows, n_units, n_spikes
        Windows and units with a spike, and spikes.
    n_shuffles
        Of each kind.
    animal_position, animal_speed : (n, D) and (n,), or None without `behavior`
        At the middle of the event; NaN where there is no tracking.
    """

    def __init__(
        self,
        scorer: EventScorer,
        events: Floats,
        records: NDArray[Any],
        shuffle_counts: Ints,
        behavior: Behavior | None,
    ) -> None:
        self.events, self.window, self.step, self.score = events, scorer.window, scorer.step, scorer.score
        self._scorer, self._records, self.n_shuffles = scorer, records, shuffle_counts
        self._tracks, self._trains, kinds = scorer.tracks, scorer.trains, scorer.kinds
        self.p_values = {kind: records["p_values"][:, i] for i, kind in enumerate(kinds)}
        self.z_scores = {kind: records["z_scores"][:, i] for i, kind in enumerate(kinds)}
        self.p_value: Floats = np.max(list(self.p_values.values()), axis=0)
        self.q_value = _compute_q_values(self.p_value)
        self.n_windows, self.n_units = records["windows"], records["units"]
        self.n_spikes = records["spikes"].astype(np.int64)
        if self.step < self.window:  # the core counts a spike in each of its windows
            trains = (self._trains.times[unit] for unit in scorer.units)
            self.n_spikes = np.sum([np.diff(np.searchsorted(train, events))[:, 0] for train in trains], 0)
        self.animal_position = behavior.interpolate_position(events.mean(1)) if behavior else None
        self.animal_speed = behavior.compute_speed(events.mean(1)) if behavior else None
        min_windows, min_units = scorer.min_windows, scorer.min_units
        reasons = {
            f"shorter than {min_windows} windows": np.diff(events)[:, 0] - self.window
            < (min_windows - 1 - 1e-6) * self.step,
            f"fewer than {min_windows} windows with a spike": self.n_windows < min_windows,
            f"fewer than {min_units} active units": self.n_units < min_units,
            "the animal was running": records["track"] < 0,
        }
        self.reason = np.select(list(reasons.values()), list(reasons), "")
        self.path = self._select_by_track([track.name for track in self._tracks], "")
        self.path_probability, self.correlation = records["track_probability"], records["correlation"]
        self.jump, self.path_length = records["jump"], records["path_length"]
        self._set_lines()
        self._set_directions()
        self._set_path_evidence()

    def _select_by_track(self, values: list[Any], unscored: Any) -> NDArray[Any]:
        return np.array([*values, unscored])[self._records["track"]]

    def _set_lines(self) -> None:
        records, tracks = self._records, self._tracks
        origin = self._select_by_track([track.centers[0, 0] for track in tracks], np.nan)
        spacing = self._select_by_track([track.spacing for track in tracks], np.nan)
        end = self._select_by_track([np.nan if t.periods[0] else t.centers[-1, 0] for t in tracks], np.nan)
        self._line_ends = origin + spacing * np.array([records["first_bin"], records["last_bin"]])
        self.start_position, self.end_position = np.where(
            np.isnan(end), self._line_ends, self._line_ends.clip(origin, end)
        )
        seconds = self.step * (records["last_window"] - records["first_window"])
        self.line_score, self.speed = records["line_score"], np.diff(self._line_ends, axis=0)[0] / seconds

    def _set_directions(self) -> None:
        progress = np.sign(self.speed if self.score == "line" else self.correlation)
        heading = self._select_by_track([track.heading for track in self._tracks], 0)
        log_odds = np.full(len(self), np.nan)
        for index, track in enumerate(self._tracks):
            rows = self._records["track"] == index
            log_odds[rows] = self._scorer.compute_direction_log_odds(track, self.events[rows])
        self.forward_log_odds = progress * log_odds
        agreement = np.where(heading, progress * heading, self.forward_log_odds)
        self.direction = np.select(
            [agreement > 0, agreement < 0, progress > 0, progress < 0],
            ["forward", "reverse", "increasing", "decreasing"],
            "",
        )

    def _set_path_evidence(self) -> None:
        from scipy.special import logsumexp

        self.path_probabilities: dict[str, Floats] = {}
        self.path_log_odds: dict[str, Floats] = {}
        if len(self._tracks) == 1:
            return
        masses, log_likelihoods = self._scorer.compute_evidence(self._tracks, self.events)
        for index, track in enumerate(self._tracks):
            others = np.delete(log_likelihoods, index, axis=1)
            log_odds = log_likelihoods[:, index] - logsumexp(others, axis=1, b=1 / others.shape[1])
            self.path_probabilities[track.name] = np.where(self.n_windows, masses[:, index], np.nan)
            self.path_log_odds[track.name] = np.where(self.n_windows, log_odds, np.nan)

    def score_control(self, n_permutations: int = 100) -> ReplayControl:
        """Repeat the test with the unit ids permuted, which preserves bursts but not their sequences."""
        count = check_integer("n_permutations", n_permutations)
        return score_permutations(self._scorer, self.events, self.p_value, count)

    def compute_mode_fractions(self, window: float = 0.002, **overrides: Any) -> dict[str, Floats]:
        """Return each scored event's (n,) expected fraction of time in each mode of switching dynamics.

        `window` and `overrides` are as for `SpikeDecoder.predict`.
        """
        fractions = np.full((len(self), len(SWITCHING_MODES)), np.nan)
        arguments: Any = {"window": window, "dynamics": "switching", **overrides}
        for source_state in dict.fromkeys(track.state for track in self._tracks):
            rows = np.flatnonzero(
                self._select_by_track([t.state is source_state for t in self._tracks], False)
            )
            state = replace(source_state)  # a compiled model in the original would prevent pickling
            is_used = np.array([unit in self._scorer.units for unit in state.units])
            pipeline = state.compile_decoder(arguments, is_used).get_config(False)
            source = self._trains.to_count_source(
                state.units, self.events[rows], pipeline.window, pipeline.step
            )
            probability = core.decode(state.model, pipeline, source)["mode_probability"]
            sums = np.vstack([np.zeros(len(SWITCHING_MODES)), probability.cumsum(0)])[source.epoch_offsets]
            fractions[rows] = np.diff(sums, axis=0) / np.diff(source.epoch_offsets)[:, None]
        return dict(zip(SWITCHING_MODES, fractions.T))

    def to_frame(self) -> "pandas.DataFrame":
        """Return a pandas DataFrame with one row for each event."""
        columns = {"start": self.events[:, 0], "stop": self.events[:, 1]}
        columns |= {name: getattr(self, name) for name in COLUMNS}
        if self.animal_position is not None and self.animal_speed is not None:
            columns |= split_axes("animal_{}", self.animal_position) | {"animal_speed": self.animal_speed}
        groups = {"p": self.p_values, "z": self.z_scores}
        groups |= {"probability": self.path_probabilities, "log_odds": self.path_log_odds}
        for prefix, group in groups.items():
            columns |= {f"{prefix}_{name}": values for name, values in group.items()}
        return create_data_frame(columns)

    def to_pynapple(self) -> Any:
        """Return the events in order of time as a pynapple IntervalSet, with the scores as its metadata."""
        frame = self.to_frame().sort_values("start", ignore_index=True)
        starts, stops = frame.pop("start").to_numpy(), frame.pop("stop").to_numpy()
        if (starts[1:] < stops[:-1]).any() or (starts == stops).any():
            raise InputError("an IntervalSet cannot hold events that overlap or are empty; use to_frame")
        return import_pynapple().IntervalSet(starts, stops, metadata=frame)

    def view(self, event: int) -> EventView:
        """Return the spikes, posterior and best line of the scored event at index `event`."""
        record, (start, stop) = self._records[event], self.events[event]
        if record["track"] < 0:
            raise InputError(Argument("event"), f" {event} was not scored: {self.reason[event]}")
        track, units = self._tracks[record["track"]], self._tracks[0].units
        valid = self._trains.valid
        recorded = {
            u: valid[u][(valid[u][:, 0] <= start) & (valid[u][:, 1] >= stop)] for u in units if u in valid
        }
        spikes = {
            unit: times[slice(*np.searchsorted(times, [start, stop]))]
            for unit in units
            for times in [self._trains.times[unit]]
        }
        rates = np.hstack([np.where(each.possible, each.rates, np.nan) for each in self._tracks])
        decoded = SpikeDecoder.from_rates(rates, self.window, units=units, step=self.step).predict(
            spikes, [start, stop], posterior=True, valid=recorded
        )
        assert decoded.posterior is not None
        first = sum(len(each.centers) for each in self._tracks[: record["track"]])
        posterior = decoded.posterior[:, first : first + len(track.centers)]
        posterior[decoded.n_spikes == 0] = np.nan
        by_peak = (units[row] for row in np.argsort(track.rates.argmax(1), kind="stable"))
        times = (
            start + self.window / 2 + self.step * np.array([record["first_window"], record["last_window"]])
        )
        line = np.column_stack([times, self._line_ends[:, event]])
        return EventView(
            decoded.times, track.centers, posterior, {u: spikes[u] for u in by_peak if len(spikes[u])}, line
        )

    def get_periods(self, event: int) -> tuple[float | None, ...]:
        """Return the period of each axis of a scored event's path; None on a linear axis."""
        return self._tracks[self._records[event]["track"]].periods

    def __len__(self) -> int:
        return len(self.events)

    def __repr__(self) -> str:
        scored, passed = np.isfinite(self.p_value).sum(), (self.p_value < ALPHA).sum()
        return f"<Replay: {len(self)} events, {scored} scored by {self.score}, {passed} with p < {ALPHA}>"


def _compute_q_values(p_values: Floats) -> Floats:
    """Return Benjamini–Hochberg adjusted p-values; NaN where `p_values` is NaN."""
    from scipy.stats import false_discovery_control

    q_values, is_scored = np.full(len(p_values), np.nan), np.isfinite(p_values)
    q_values[is_scored] = false_discovery_control(p_values[is_scored])
    return q_values
