"""A recording, checked and binned for fitting."""

from dataclasses import dataclass, replace

import numpy as np

from ..._utils.types import Bools, Floats
from ...exceptions import Argument, InputError
from ..config import DecoderConfig
from ..data import checks
from ..data.intervals import as_intervals, contains_times, intersect_intervals, merge_intervals, sum_durations
from ..data.spike_trains import SpikeTrains, UnitId, sort_unit_ids
from ..data.tracking import Tracking
from ..state_space.grid import Grid
from .clock_offset import check_clock_offset
from .diagnostics import invalidate_training_dropouts
from .rate_maps import OccupancySegments

MAX_PAUSE_SECONDS = 10.0  # seconds without tracking that do not end a default epoch


@dataclass(frozen=True)
class TrainingData:
    trains: SpikeTrains
    tracking: Tracking
    given_epochs: Floats
    epochs: Floats
    """Merged, and cut to when spikes were recorded."""
    grid: Grid
    mask: Bools | None
    segments: OccupancySegments

    @classmethod
    def from_recording(
        cls, config: DecoderConfig, trains: SpikeTrains, tracking: Tracking, epochs: object
    ) -> "TrainingData":
        checks.check_clocks(trains, tracking)
        checks.check_resolution(trains, config.window)
        given = find_tracked_epochs(tracking) if epochs is None else as_intervals("epochs", epochs)
        if "clocks" not in trains.skipped_checks:
            checks.check_training_epochs(given, tracking)
        kept = merge_intervals(given).clip(*tracking.times[[0, -1]])
        kept = kept[kept[:, 1] > kept[:, 0]]
        if not contains_times(kept, tracking.times).any():
            raise InputError(
                Argument("epochs"),
                f" ({given.min():.10g} to {given.max():.10g} s) hold no tracked position; ",
                Argument("position_times"),
                f" run from {tracking.times[0]:.10g} to {tracking.times[-1]:.10g} s",
            )
        kept = checks.find_recorded_intervals(trains, kept)
        sampled = tracking.position[contains_times(kept, tracking.times)]
        if not len(sampled):
            raise InputError(
                "no unit in ",
                Argument("spikes"),
                " was recorded while ",
                Argument("position"),
                " was tracked in ",
                Argument("epochs"),
            )
        grid = config.build_grid(sampled)
        mask = config.build_mask(grid)
        check_clock_offset(trains, tracking, kept, grid)
        segments = OccupancySegments.from_tracking(tracking, kept, grid, config.min_speed, mask)
        trains = invalidate_training_dropouts(trains, kept, segments)
        return cls(trains, tracking, given, kept, grid, mask, segments)

    def select_epochs(self, epochs: Floats, min_speed: float) -> "TrainingData":
        """Return the data within `epochs`, on the same grid."""
        kept = intersect_intervals(self.epochs, epochs)
        return replace(
            self,
            epochs=kept,
            segments=OccupancySegments.from_tracking(self.tracking, kept, self.grid, min_speed, self.mask),
        )

    @property
    def units(self) -> list[UnitId]:
        return sort_unit_ids(self.trains.times)

    @property
    def excluded(self) -> dict[str, float]:
        """Seconds of the given epochs that are not learned from, by reason."""
        given = merge_intervals(self.given_epochs)
        untracked = sum_durations(given) - sum_durations(
            intersect_intervals(given, self.tracking.tracked_intervals)
        )
        reasons = {"no tracking": untracked, **self.segments.excluded}
        reasons["no spikes recorded"] = (
            sum_durations(given) - sum(reasons.values()) - float(self.segments.seconds.sum())
        )
        return {reason: seconds for reason, seconds in reasons.items() if seconds > 1e-3}

    def check_nonzero_occupancy(self, min_speed: float) -> None:
        if not self.segments.seconds.any():
            reasons = ", ".join(f"{seconds:.4g} s {reason}" for reason, seconds in self.excluded.items())
            hint: list[str | Argument] = []
            if min_speed > 0:
                hint = [". Is ", Argument("min_speed", min_speed), " in position units per second?"]
            raise InputError(Argument("epochs"), f" leave no time to learn from ({reasons})", *hint)


def find_tracked_epochs(tracking: Tracking) -> Floats:
    """Return the tracked intervals, merged across gaps of up to `MAX_PAUSE_SECONDS`."""
    intervals = tracking.tracked_intervals
    is_separate = intervals[1:, 0] - intervals[:-1, 1] > MAX_PAUSE_SECONDS
    return np.column_stack([intervals[np.r_[True, is_separate], 0], intervals[np.r_[is_separate, True], 1]])
