"""Speed, immobility and running direction from tracking."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._utils.types import Bools, Floats
from .._utils.validation import as_float_array, check_choice, check_positive
from ..exceptions import Argument, InputError, ParameterError
from .data.intervals import find_runs
from .data.tracking import SPEED_WINDOW_SECONDS, Tracking
from .results import Decoded
from .state_space.grid import AxisIndices, Period, wrap_differences
from .state_space.track_graph import TrackGraph

IMMOBILITY_FRACTION = 0.15  # of the running speed: the default speed_threshold
JITTER_FACTOR = 4  # its lower limit, in median speeds of the tracking's jitter


class Behavior:
    """The animal's movement, from tracking that is cleaned as for `SpikeDecoder.fit`.

    Parameters
    ----------
    position_times, position
        As for `SpikeDecoder.fit`.
    speed_threshold
        The speed that separates immobility from running, in position units per second. The default is 15% of
        the running speed (the mean speed per distance travelled), and is above the tracking's jitter.
    period, categorical, track
        As for `SpikeDecoder`.

    Attributes
    ----------
    speed_threshold : float

    Examples
    --------
    >>> import topobayes as tb
    >>> behavior = tb.Behavior([0, 0.5, 1, 1.5, 2], [0, 10, 20, 30, 40], speed_threshold=5)
    >>> behavior.find_running("increasing")
    array([[0., 2.]])
    """

    __module__ = "topobayes"

    def __init__(
        self,
        position_times: ArrayLike,
        position: Any = None,
        speed_threshold: float | None = None,
        *,
        period: Period = None,
        categorical: AxisIndices = (),
        track: TrackGraph | None = None,
    ) -> None:
        self._tracking, self._track = Tracking(position_times, position, period, categorical, track), track
        self._midpoints = self._tracking.times[:-1] + np.diff(self._tracking.times) / 2
        self._speeds = self._tracking.speed(self._midpoints)
        if speed_threshold is None:
            speed_threshold = self._choose_speed_threshold()
        self.speed_threshold = (
            np.inf
            if speed_threshold == np.inf
            else check_positive("speed_threshold", speed_threshold, allow_zero=True)
        )

    def interpolate_position(self, times: ArrayLike) -> Floats:
        """Return the (n, D) position at `times`; NaN where there is no tracking."""
        return self._tracking.interpolate_position(as_float_array("times", times).ravel())

    def compute_speed(self, times: ArrayLike) -> Floats:
        """Return the (n,) speed over the 0.6 s around `times`; NaN where there is no tracking."""
        return self._tracking.speed(as_float_array("times", times).ravel())

    def compute_heading(self, times: ArrayLike) -> Floats:
        """Return the (n, D) unit vector of movement at `times`; NaN unless the animal is running."""
        times = as_float_array("times", times).ravel()
        steps = self._tracking.compute_displacement(
            times - SPEED_WINDOW_SECONDS / 2, times + SPEED_WINDOW_SECONDS / 2
        )
        is_running = self.compute_speed(times) > self.speed_threshold
        return steps / np.where(is_running, np.linalg.norm(steps, axis=1), np.nan)[:, None]

    def find_immobility(self, min_duration: float = 1.0) -> Floats:
        """Return the (n, 2) tracked epochs of at least `min_duration` seconds without running."""
        return self._to_epochs(self._speeds <= self.speed_threshold, min_duration)

    def find_running(self, direction: str | None = None, min_duration: float = 0.5) -> Floats:
        """Return the (n, 2) epochs of running that last at least `min_duration` seconds.

        `direction` selects "increasing" or "decreasing" position, on one axis or along a `track`'s edges.
        """
        if direction is None:
            return self._to_epochs(self._speeds > self.speed_threshold, min_duration)
        check_choice("direction", direction, None, "increasing", "decreasing")
        headings = np.delete(self.compute_heading(self._midpoints), self._tracking.categorical, axis=1)
        if self._track:
            edges = self._track.linearize(self.interpolate_position(self._midpoints))[1]
            headings = (headings * self._track.edge_directions[edges]).sum(1, keepdims=True)
        if headings.shape[1] != 1:
            raise InputError(
                Argument("direction", direction),
                f" needs one axis of position, but there are {headings.shape[1]}. Use linearize, or give ",
                Argument("track"),
            )
        return self._to_epochs(headings[:, 0] * (1 if direction == "increasing" else -1) > 0, min_duration)

    def compute_distance_ahead(self, decoded: Decoded) -> Floats:
        """Return the (T,) signed distance of `decoded.map` ahead of the animal; NaN unless it is running.

        On a `TrackGraph` it is measured along the track. Otherwise it is the component along the heading.
        """
        grid, position = decoded.grid, self.interpolate_position(decoded.times)
        if position.shape != decoded.map.shape:
            raise InputError(
                Argument("decoded"), f" has {decoded.map.shape[1]} coordinates; expected {position.shape[1]}"
            )
        heading = self.compute_heading(decoded.times)
        if grid.track is None:
            return (wrap_differences(decoded.map - position, grid.period) * heading).sum(1)
        position = grid.track.get_points(grid.track.linearize(position)[0])
        behind, ahead = (
            grid.distance(position + sign * grid.spacing[0] / 100 * heading, decoded.map) for sign in (-1, 1)
        )
        return np.sign(behind - ahead) * grid.distance(position, decoded.map)

    def _choose_speed_threshold(self) -> float:
        speeds = np.nan_to_num(self._speeds)
        distances = speeds * np.diff(self._tracking.times)
        running_speed = speeds @ distances / (distances.sum() or 1)
        # Independent jitter has 3 times the variance in a second difference that it has in a displacement.
        second_differences = np.linalg.norm(np.diff(self._tracking.steps, axis=0), axis=1)
        jitter = float(np.median(second_differences)) / 3**0.5 if len(second_differences) else 0
        return max(IMMOBILITY_FRACTION * float(running_speed), JITTER_FACTOR * jitter / SPEED_WINDOW_SECONDS)

    def _to_epochs(self, is_selected: Bools, min_duration: float) -> Floats:
        epochs = self._tracking.times[find_runs(is_selected)]
        return epochs[np.diff(epochs)[:, 0] >= check_positive("min_duration", min_duration, allow_zero=True)]


def check_behavior(behavior: object) -> None:
    """Raise a `ParameterError` unless `behavior` is None or a `Behavior`."""
    if not isinstance(behavior, Behavior | None):
        raise ParameterError(
            "behavior", type(behavior).__name__, "Behavior(position_times, position)", attribute="type"
        )
