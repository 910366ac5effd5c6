"""The validated parameters of a `SpikeDecoder`."""

from collections.abc import Container
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._core import spikes as core
from .._utils.types import Bools, Floats
from .._utils.validation import as_numeric_array, check_choice, check_integer, check_positive
from ..exceptions import Argument, InputError, ParameterError
from .data.tracking import Tracking
from .decoding import as_prior
from .settings import DEFAULT_JUMP_RATE, DYNAMICS, DecoderSettings, Dynamics
from .state_space.grid import AxisIndices, Grid, Period, broadcast_to_axes
from .state_space.track_graph import TrackGraph, TrackGrid

MAX_MODE_AXES = 7  # each has two modes, and the core allows 16
PRIOR_FLOOR = 0.01  # relative to peak occupancy; keeps a learned prior positive on the whole support


@dataclass(eq=False, repr=False)
class DecoderConfig:
    """The arguments of `SpikeDecoder`, which documents them, checked and converted to canonical types."""

    bin_size: ArrayLike | None
    window: float
    min_speed: float
    period: Period
    dynamics: Dynamics
    step: float | None
    categorical: AxisIndices
    grid: Grid | None
    mask: ArrayLike | None
    margin: int
    prior: Literal["learned", "flat", "occupancy"] | ArrayLike
    smoothing: ArrayLike | None
    shrinkage: float | None
    tempering: float | None
    diffusion: ArrayLike | None
    jump_rate: float | None
    track: TrackGraph | None = None
    movement_modes: bool | None = None
    position_noise: ArrayLike | None = None

    def __post_init__(self) -> None:
        check_choice("dynamics", self.dynamics, *DYNAMICS)
        if isinstance(self.prior, str):
            check_choice("prior", self.prior, "learned", "flat", "occupancy")
        self.window = check_positive("window", self.window)
        self.min_speed = check_positive("min_speed", self.min_speed, allow_zero=True)
        self.margin = check_integer("margin", self.margin, 0)
        for name in ("step", "tempering", "shrinkage", "jump_rate"):
            if (value := getattr(self, name)) is not None:
                setattr(
                    self, name, check_positive(name, value, allow_zero=name in ("shrinkage", "jump_rate"))
                )
        if self.dynamics and self.effective_step < self.window:
            raise InputError(
                Argument("step"),
                f" ({self.step} s) is shorter than ",
                Argument("window"),
                f" ({self.window} s): with ",
                Argument("dynamics"),
                ", overlapping windows would count spikes twice. Use a short ",
                Argument("window"),
                " and omit ",
                Argument("step"),
            )
        if not self.has_diffusion and (self.diffusion is not None or self.jump_rate is not None):
            raise InputError(
                Argument("diffusion"),
                " and ",
                Argument("jump_rate"),
                " need ",
                Argument("dynamics", "random_walk"),
                " or ",
                Argument("dynamics", "momentum"),
            )
        if self.movement_modes not in (None, True, False) or (
            self.movement_modes is False and self.dynamics == "momentum"
        ):
            raise ParameterError(
                "movement_modes", self.movement_modes, "None, True or, without momentum, False"
            )
        grid: Any = self.grid  # a Grid, or the edges of each axis
        if self.track is None and isinstance(grid, TrackGrid):
            self.track = grid.track
        if self.track is not None:
            self._check_track()
        elif grid is not None:
            if not isinstance(grid, Grid):
                self.grid = grid = Grid(grid, self.period, self.categorical)
            elif self.period is not None and Grid(grid.edges, self.period).period != grid.period:
                raise ParameterError("period", self.period, f"{grid.period}, the period of the grid")
            self.period, self.categorical = grid.period, grid.categorical
        elif self.mask is not None:
            raise InputError(
                Argument("mask"), " needs ", Argument("grid"), ", the edges of the bins that it refers to"
            )
        elif np.ndim(self.bin_size) == 0:  # type: ignore[arg-type]
            check_positive("bin_size", self.bin_size)

    def _check_track(self) -> None:
        if not isinstance(self.track, TrackGraph):
            raise ParameterError("track", type(self.track).__name__, "a TrackGraph", attribute="type")
        conflicting_names = ["period", "categorical", "mask"]
        # The repr lists the nodes and edges, so it is equal for copies of a track.
        if not (isinstance(self.grid, TrackGrid) and repr(self.grid.track) == repr(self.track)):
            conflicting_names.append("grid")
        for name in conflicting_names:
            if (value := getattr(self, name)) is not None and (
                isinstance(value, Grid) or len(np.atleast_1d(np.array(value, object)))
            ):
                raise InputError(Argument(name), " cannot be used with ", Argument("track"))
        if self.grid is None:
            check_positive("bin_size", self.bin_size)

    def get_params(self) -> dict[str, Any]:
        """Return the arguments that construct a `SpikeDecoder` with this configuration."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def effective_step(self) -> float:
        """Seconds between window starts."""
        return self.step or self.window

    @property
    def has_diffusion(self) -> bool:
        return self.dynamics in ("random_walk", "momentum")

    def uses_modes(self, grid: Grid) -> bool:
        """Return whether the decoder's own dynamics, or its independent windows, use modes of movement."""
        is_possible = 1 <= grid.continuous.sum() <= MAX_MODE_AXES
        if not is_possible and (self.dynamics == "momentum" or self.movement_modes):
            raise InputError(
                f"modes of movement need 1 to {MAX_MODE_AXES} axes that are not ",
                Argument("categorical"),
                "; use ",
                Argument("dynamics", "random_walk"),
            )
        if self.dynamics:
            return self.dynamics == "momentum"
        if self.movement_modes is not None:
            return self.movement_modes
        # A decoder with given settings stays the textbook decoder that they describe.
        is_learned = all(value is None for value in (self.smoothing, self.shrinkage, self.tempering))
        return is_possible and is_learned and not grid.categorical

    def build_tracking(
        self,
        times: ArrayLike,
        position: ArrayLike | None,
        clock_offset: float = 0.0,
        skipped_checks: Container[str] = (),
    ) -> Tracking:
        return Tracking(
            times, position, self.period, self.categorical, self.track, clock_offset, skipped_checks
        )

    def to_core(
        self, settings: DecoderSettings, prior: Floats, is_present: Bools, **others: Any
    ) -> core.PipelineConfig:
        """Return the core's configuration. Units that are not `is_present` get a tempering of 0."""
        return core.PipelineConfig(
            self.window,
            self.effective_step,
            np.where(is_present, settings.tempering, 0.0),
            prior,
            dynamics=DYNAMICS.index(self.dynamics),
            diffusion=settings.diffusion or (),
            jump_rate=settings.jump_rate,
            position_noise=settings.position_noise or (),
            **others,
        )

    def build_grid(self, position: Floats) -> Grid:
        """Return the given grid, or one that covers the (n, D) `position`."""
        if self.track:
            return self.grid or TrackGrid.from_bin_size(self.track, self.bin_size)
        if self.grid is None:
            assert self.bin_size is not None
            return Grid.from_positions(position, self.bin_size, self.period, self.categorical, self.margin)
        if self.grid.ndim != position.shape[1]:
            raise InputError(
                Argument("position"),
                f" has {position.shape[1]} dimensions, but ",
                Argument("grid"),
                f" has {self.grid.ndim} axes",
            )
        return self.grid

    def build_mask(self, grid: Grid) -> Bools | None:
        """Return `mask` as (bins,) booleans, or None if there is none."""
        if self.mask is None:
            return None
        mask = np.nan_to_num(as_numeric_array("mask", self.mask)) != 0
        if mask.shape != grid.shape:
            raise ParameterError("mask", mask.shape, f"the grid's shape {grid.shape}", attribute="shape")
        return mask.ravel()

    def get_fixed_settings(self, grid: Grid) -> dict[str, Any]:
        """Return the settings that the search must not change, by name."""
        fixed: dict[str, Any] = {
            name: getattr(self, name) for name in ("shrinkage", "tempering", "jump_rate")
        }
        for name, ignored in (
            ("smoothing", grid.categorical),
            ("diffusion", ()),
            ("position_noise", grid.categorical),
        ):
            if (value := getattr(self, name)) is not None:
                fixed[name] = tuple(
                    broadcast_to_axes(name, value, grid.ndim, ignored, allow_zero=True).tolist()
                )
        fixed = {name: value for name, value in fixed.items() if value is not None}
        if self.tempering is not None:  # calibration is then the user's
            fixed.setdefault("position_noise", None)
        if self.dynamics == "switching":
            fixed = {"tempering": 1.0, "prior_exponent": 0.0, "position_noise": None} | fixed
        if not self.has_diffusion:
            fixed |= {"diffusion": None, "jump_rate": DEFAULT_JUMP_RATE}
        if (kind := self.prior if isinstance(self.prior, str) else "given") != "learned":
            fixed["prior_exponent"] = float(kind == "occupancy")
        if not grid.track and (self.dynamics or fixed.get("smoothing") != (0,) * grid.ndim):
            _check_uniform_bins(grid)
        return fixed

    def compute_prior_weights(self, grid: Grid, settings: DecoderSettings, occupancy: Floats) -> Floats:
        """Return the unnormalized (bins,) prior for a smoothed (bins,) `occupancy`."""
        if not isinstance(self.prior, str):
            return as_prior(self.prior, grid.shape).ravel()
        floor = PRIOR_FLOOR if self.prior == "learned" else 0.0
        return (occupancy / occupancy.max() + floor) ** settings.prior_exponent


def _check_uniform_bins(grid: Grid) -> None:
    for a in np.flatnonzero(grid.continuous):
        if not np.allclose(np.diff(grid.edges[a]), grid.spacing[a], rtol=1e-3, atol=0):
            raise InputError(
                Argument("grid"),
                f" axis {a} has non-uniform bins; ",
                Argument("smoothing"),
                " and ",
                Argument("dynamics"),
                " need uniform bins",
            )
