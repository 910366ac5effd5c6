"""The result of decoding."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._utils.types import Bools, Floats, Ints
from .._utils.validation import as_float_array
from ..exceptions import Argument, InputError, ParameterError
from .conversion import create_data_frame, import_pynapple, split_axes
from .data.intervals import as_intervals, merge_intervals
from .state_space.grid import Grid

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, repr=False, eq=False)
class Decoded:
    """Estimates for T windows on a grid of D axes, in the grid's units.

    Attributes
    ----------
    map : (T, D)
        The centre of the most probable bin.
    mean, spread : (T, D)
        The posterior's mean and standard deviation; their circular forms on a circular axis.
    times, epoch : (T,)
        The middle of each window in seconds, and the row of `epochs` that it lies in.
    n_spikes : (T,)
        The spikes that each window's likelihood used.
    levels : (L,)
    region_bins, region_size : (T, L)
        The highest-density region at each level, as a number of bins and as a length, area or volume.
    posterior : (T, *grid.shape), or None unless asked for
    path : (T, D), or None unless asked for
        The most probable sequence of bins.
    observed : (T,)
        False where no unit was being recorded. Estimates are NaN there, except in a short gap that dynamics
        bridge.
    goodness_of_fit : float
        In bits per spike: how much better the rate maps predict which units fire than constant rates do, in a
        sample of the epochs. Running gives 0 or more. NaN from `decode`, or without spikes.
    mode_names, mode_probability : (M,) and (T, M)
        The modes of the dynamics, and the posterior probability of each. `posterior` is summed over them.
    linear_position, edge_index : (T,)
        With a `TrackGraph`: where `map` is along it, and on which edge.
    grid : Grid
    """

    map: Floats
    mean: Floats
    spread: Floats
    times: Floats
    epoch: Ints
    n_spikes: Floats
    levels: Floats
    region_bins: Ints
    grid: Grid
    observed: Bools
    mode_probability: Floats
    mode_names: tuple[str, ...] = ("independent",)
    posterior: Floats | None = None
    path: Floats | None = None
    goodness_of_fit: float = np.nan
    _region_floor: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, NDArray[Any]], grid: Grid, levels: Floats, **others: Any
    ) -> "Decoded":
        """Wrap the core's output `arrays`; `others` are the remaining fields."""
        posterior = arrays["posterior"].reshape(-1, *grid.shape) if "posterior" in arrays else None
        shared: dict[str, Any] = {
            name: arrays[name] for name in ("map", "mean", "spread", "n_spikes", "region_bins", "observed")
        }
        if (mode_probability := arrays.get("mode_probability")) is None:
            mode_probability = np.broadcast_to(1.0, (len(arrays["map"]), 1))
        others |= {"mode_probability": mode_probability, "path": arrays.get("path")}
        floor = arrays["region_floor"]
        return cls(**shared, **others, levels=levels, grid=grid, posterior=posterior, _region_floor=floor)

    @property
    def linear_position(self) -> Floats:
        return self._linearize()[0]

    @property
    def edge_index(self) -> Ints:
        return self._linearize()[1]

    def _linearize(self) -> tuple[Floats, Ints]:
        if self.grid.track is None:
            raise AttributeError("linear_position and edge_index need a decoder with a track")
        return self.grid.track.linearize(self.map)

    @property
    def region_size(self) -> Floats:
        return self.region_bins * self.grid.spacing.prod()

    def region(self, level: float) -> Bools:
        """Return each window's highest-density region.

        Parameters
        ----------
        level
            One of `levels`.

        Returns
        -------
        (T, *grid.shape) bool
        """
        if self.posterior is None or level not in self.levels:
            raise InputError(
                "the region at ",
                Argument("level"),
                f" {level} needs predict with ",
                Argument("posterior", True),
                " and ",
                Argument("levels", [level]),
            )
        floor = self._region_floor[:, self.levels.tolist().index(level)]
        return self.posterior >= floor.reshape(-1, *[1] * self.grid.ndim)

    def to_frame(self) -> "pandas.DataFrame":
        """Return a pandas DataFrame with a row for each window, indexed by time."""
        columns: dict[str, Any] = {"time": self.times, "n_spikes": self.n_spikes, "observed": self.observed}
        for kind, values in {
            "mean": self.mean,
            "map": self.map,
            "sd": self.spread,
            "path": self.path,
        }.items():
            columns |= {} if values is None else split_axes(f"{{}}_{kind}", values)
        if self.grid.track:
            columns |= {"linear_position": self.linear_position, "edge_index": self.edge_index}
        if len(self.mode_names) > 1:
            columns |= {f"p_{name}": p for name, p in zip(self.mode_names, self.mode_probability.T)}
        return create_data_frame(columns, "time")

    def to_pynapple(self, epochs: ArrayLike | None = None) -> Any:
        """Return the columns of `to_frame` as a pynapple TsdFrame, with `epochs` as its time support."""
        pynapple, frame = import_pynapple(), self.to_frame().sort_index().astype(float)
        if epochs is None:
            return pynapple.TsdFrame(frame)
        support = pynapple.IntervalSet(*merge_intervals(as_intervals("epochs", epochs)).T)
        return pynapple.TsdFrame(frame, time_support=support)

    def __len__(self) -> int:
        return len(self.map)

    def __repr__(self) -> str:
        return f"<Decoded: {len(self)} windows on {' × '.join(map(str, self.grid.shape))} bins>"


def as_levels(levels: ArrayLike) -> Floats:
    values = as_float_array("levels", levels).ravel()
    if ((values <= 0) | (values >= 1)).any():
        raise ParameterError("levels", levels, "probabilities between 0 and 1, such as 0.95")
    return values
