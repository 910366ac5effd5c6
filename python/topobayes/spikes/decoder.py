"""The estimator that decodes position from spike times."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._utils.archive import load_archive, parse_archive, write_atomically
from .._utils.estimator import Estimator
from .._utils.types import Floats, PathLike
from ..exceptions import Argument, InputError
from . import serialization
from .config import DecoderConfig
from .data.intervals import as_intervals
from .data.labeled_rates import split_labels
from .data.marked_trains import convert_spikes, convert_training_spikes
from .data.marks import MarkedSpikes
from .data.spike_trains import (
    CheckNames,
    Spikes,
    SpikeTrains,
    UnitId,
    ValidIntervals,
    as_unit_id,
)
from .decoding import as_rates, compile_rates
from .encoding.training_data import TrainingData
from .fitted_state import FittedDecoderState
from .overrides import Overrides
from .results import Decoded, as_levels
from .settings import DEFAULT_JUMP_RATE, DecoderSettings, Dynamics
from .state_space.grid import AxisIndices, Grid, Period
from .state_space.track_graph import TrackGraph
from .stream import Stream
from .training import fit_decoder, normalize_prior, warn_about_training_data

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(eq=False, repr=False)
class SpikeDecoder(Estimator):
    """Decodes position, or any tracked variable, from spike times.

    Parameters
    ----------
    bin_size
        In position units: one for all axes, or one for each. None if `grid` is given.
    window
        The length of a decoding window in seconds.
    min_speed
        In position units per second. Slower samples are excluded from training.
    period
        The length of a circular axis: one for all axes, or one for each with None on linear axes.
    dynamics
        How the windows of an epoch are linked. "momentum" is the most accurate for running: it has rate maps
        and a drift for each running direction. "random_walk" has one map per unit. Both work best with short
        windows, such as 0.05 s. "switching" is for replay and rest, with windows of a few milliseconds. None
        decodes each window independently.
    step
        Seconds from one window's start to the next. The default is `window`.
    categorical
        The axes of position that hold integer categories, such as running direction.
    grid
        A `Grid`, or each axis' edges. By default it covers the training positions.
    mask
        The bins of `grid` that the animal can be in. By default, those that it visited and a margin.
    margin
        The number of bins by which the support extends beyond the visited bins. It does not fill walls.
    prior
        "learned" (a power of occupancy), "flat", "occupancy", or weights in the grid's shape.
    track
        A `TrackGraph`. Tracking is projected onto it, and bins, dynamics and errors follow its edges.
    movement_modes
        Whether to learn rate maps for immobility and for each running direction. Independent windows then
        marginalize over them. By default they do so unless `smoothing`, `shrinkage`, `tempering` or
        `categorical` is given, and other decoders learn them for momentum or on a single axis.
    smoothing, shrinkage, tempering, diffusion, jump_rate, position_noise
        See `DecoderSettings`. Each is learned unless it is given. The textbook decoder has
        ``shrinkage=0, tempering=1, prior="flat"`` and some fixed `smoothing`.

    Attributes
    ----------
    units_ : list
        Unit ids, in the order of `rates_`.
    grid_ : Grid
    rates_ : (units, *grid shape)
        In Hz; NaN outside the support.
    mode_rates_ : dict
        Likewise for each mode of movement, by name; empty if none were learned.
    occupancy_, prior_ : grid shape
        Training time in seconds, and prior probability, by bin.
    settings_, smoother_settings_ : DecoderSettings
        The smoother has its own tempering, diffusion and position noise; all else uses `settings_`.
    excluded_ : dict
        Seconds of the training epochs that were left out, by reason.

    Examples
    --------
    >>> import topobayes as tb
    >>> recording = tb.simulate_recording(duration=120)
    >>> decoder = tb.SpikeDecoder(bin_size=5, window=0.25).fit(*recording, epochs=[0, 100])
    >>> decoder.predict(recording.spikes, [100, 120]).mean.shape
    (80, 2)
    """

    __module__ = "topobayes"  # pickles refer to the public path, which survives moves of this module

    bin_size: ArrayLike | None
    window: float
    min_speed: float = 0.0
    period: Period = None
    dynamics: Dynamics = None
    _: KW_ONLY
    step: float | None = None
    categorical: AxisIndices = ()
    grid: Any = None
    mask: ArrayLike | None = None
    margin: int = 2
    prior: Literal["learned", "flat", "occupancy"] | ArrayLike = "learned"
    smoothing: ArrayLike | None = None
    shrinkage: float | None = None
    tempering: float | None = None
    diffusion: ArrayLike | None = None
    jump_rate: float | None = None
    track: TrackGraph | None = None
    movement_modes: bool | None = None
    position_noise: ArrayLike | None = None

    def __post_init__(self) -> None:
        self._state: FittedDecoderState | None = None
        self.build_config()  # report invalid arguments before any data is loaded

    def build_config(self) -> DecoderConfig:
        """Validate the current parameters and return them as a configuration. For use within the package."""
        return DecoderConfig(**self.get_params())

    def fit(
        self,
        spikes: Spikes | MarkedSpikes | SpikeTrains,
        position_times: ArrayLike,
        position: ArrayLike | None = None,
        epochs: ArrayLike | None = None,
        *,
        valid: ValidIntervals = None,
        clock_offset: float = 0.0,
        skip_checks: CheckNames = (),
    ) -> "SpikeDecoder":
        """Learn rate maps and settings.

        Parameters
        ----------
        spikes
            Times in seconds: {unit id: times} (a pynapple TsGroup is one), a list of arrays, `FlatSpikes`,
            or a (times, ids) tuple. `MarkedSpikes` give a clusterless decoder, whose `valid` is by group.
        position_times, position : (n,) and (n, D) or (n,)
            On any clock rate, with gaps and NaNs. A pynapple Tsd or TsdFrame stands for both.
        epochs : (n, 2)
            Starts and stops of the training data, in seconds. The default is all tracked time.
        valid
            For any unit, the (n, 2) intervals in which it was recorded.
        clock_offset
            Seconds by which `position_times` are later than the spikes' clock. It is subtracted from them.
        skip_checks
            Checks of the data to turn off: any of "fit", "units", "silence", "offset", "clocks", "resolution"
            and "sentinels". Each error or warning names its own.

        Returns
        -------
        SpikeDecoder
            This decoder, fitted.
        """
        config = self.build_config()
        trains = convert_training_spikes(spikes, valid, skip_checks, epochs)
        tracking = config.build_tracking(position_times, position, clock_offset, trains.skipped_checks)
        data = TrainingData.from_recording(config, trains, tracking, epochs)
        self._state = fit_decoder(config, data)
        warn_about_training_data(data, self._state)
        return self

    @classmethod
    def from_rates(
        cls,
        rates: ArrayLike,
        window: float,
        grid: Grid | Sequence[ArrayLike] | ArrayLike | None = None,
        units: Sequence[UnitId] | None = None,
        **options: Any,
    ) -> "SpikeDecoder":
        """Create a fitted decoder from existing rate maps.

        Parameters
        ----------
        rates : (units, *grid shape)
            Rate maps in Hz. The labels of pynapple's tuning curves are the default `grid` and `units`.
        window
            The length of a decoding window in seconds.
        grid
            As for `decode`.
        units
            The id of each map's unit. The default is 0, 1, ….
        **options
            Constructor arguments. Nothing is learned: by default tempering is 1 and the prior is flat.
            A random walk needs `diffusion`.

        Returns
        -------
        SpikeDecoder
        """
        labeled = split_labels(rates)
        grid, units = labeled.centers if grid is None else grid, labeled.units if units is None else units
        maps = np.array(as_rates(labeled.rates), dtype=float, order="C")
        ids = [as_unit_id(unit) for unit in (range(len(maps)) if units is None else units)]
        if len(set(ids)) != len(ids) or len(ids) != len(maps):
            raise InputError(
                Argument("units"),
                f" has {len(set(ids))} distinct ids among {len(ids)}; expected {len(maps)}, one for each"
                " map in ",
                Argument("rates"),
            )
        unsupported = options.keys() & {"smoothing", "shrinkage", "mask", "track", "movement_modes"}
        if options.get("dynamics") == "momentum":
            raise InputError(
                Argument("dynamics", "momentum"), " needs a recording; use fit instead of from_rates"
            )
        if unsupported or (isinstance(options.get("prior"), str) and options["prior"] != "flat"):
            raise InputError(
                Argument(min(unsupported, default="prior")),
                " needs a recording; use fit instead of from_rates",
            )
        if options.get("dynamics") == "random_walk" and options.get("diffusion") is None:
            raise InputError(
                "from_rates with ",
                Argument("dynamics"),
                " needs ",
                Argument("diffusion"),
                ", the variance of movement per second",
            )
        map_grid = Grid.from_shape(
            grid, maps.shape[1:], options.pop("period", None), options.pop("categorical", ())
        )
        options = {"prior": "flat", "smoothing": 0, **options}
        decoder = cls(None, window, grid=map_grid, **options)
        config = decoder.build_config()
        defaults = DecoderSettings((0.0,) * map_grid.ndim, 0.0, 1.0, 0.0, None, DEFAULT_JUMP_RATE)
        settings = replace(defaults, **config.get_fixed_settings(map_grid))
        model = compile_rates(map_grid, maps, ids)
        prior = normalize_prior(
            config.compute_prior_weights(map_grid, settings, np.ones(map_grid.size)),
            maps.reshape(len(ids), -1),
        )
        occupancy = np.full(map_grid.shape, np.nan)
        headings = np.ones([map_grid.shape[a] for a in map_grid.categorical], np.int64)
        decoder._state = FittedDecoderState(
            config,
            ids,
            map_grid,
            maps,
            occupancy,
            prior.reshape(map_grid.shape),
            settings,
            settings,
            {},
            headings,
            compiled_model=model,
        )
        return decoder

    def predict(
        self,
        spikes: Spikes | MarkedSpikes | SpikeTrains,
        epochs: ArrayLike,
        causal: bool = False,
        posterior: bool = False,
        *,
        levels: ArrayLike = (),
        path: bool = False,
        valid: ValidIntervals = None,
        skip_checks: CheckNames = (),
        **overrides: "Unpack[Overrides]",
    ) -> Decoded:
        """Decode every whole window of each epoch, silent ones too.

        Parameters
        ----------
        spikes, valid, skip_checks
            As for `fit`. Units are matched by id. One that is missing, or outside its valid intervals, is
            left out, not taken as silent.
        epochs : (n, 2)
            Starts and stops in seconds. Epochs are decoded independently.
        causal
            With dynamics, whether to use only the past (the filter) or the whole epoch (the smoother).
        posterior
            Whether to keep the (T, *grid shape) posterior.
        levels
            Probabilities, such as 0.95, at which to measure the highest-density region.
        path
            With dynamics, whether to find the most probable path too.
        window, step, dynamics, tempering, diffusion, jump_rate, prior
            Override the decoder's values. A new `window` is also the step, unless `step` is given;
            `diffusion` turns on a random walk; `prior` is "flat" or weights. With ``dynamics="switching"``
            the likelihood is not tempered and the prior is flat, unless they are given.
        mode_speeds
            For switching: {"stationary" or "continuous": position units per second}. The defaults are 0, and
            the speed that crosses the environment in 0.2 s.
        dwell_times
            For switching: the mean seconds in a mode, for all or as {mode: seconds}. The default is 0.1.

        Returns
        -------
        Decoded
            One row for each window, in the order of `epochs`.

        Raises
        ------
        GoodnessOfFitError
            With "random_walk" or "momentum", if the spikes do not fit the rate maps.
        """
        trains, intervals = (
            convert_spikes(spikes, self.state_.codebook, valid, skip_checks),
            as_intervals("epochs", epochs),
        )
        return self.state_.decode(
            trains,
            intervals,
            overrides,
            causal=causal,
            posterior=posterior,
            levels=as_levels(levels),
            path=path,
        )[0]

    def stream(self, tick_rate: float, start_tick: int, lateness: float = 0.0, **options: Any) -> Stream:
        """Create a causal decoder for spikes that arrive in real time.

        Parameters
        ----------
        tick_rate, start_tick, lateness, **options
            See `Stream`.

        Returns
        -------
        Stream
        """
        return Stream(self.state_, tick_rate, start_tick, lateness, **options)

    def save(self, path: PathLike) -> None:
        """Write the fitted decoder atomically to an archive that `load` and the C library read."""
        write_atomically(path, serialization.serialize_state(self.state_))

    @classmethod
    def load(cls, path: PathLike) -> "SpikeDecoder":
        """Return the fitted decoder that `save` wrote to `path`."""
        state = serialization.restore_state(*load_archive(path, serialization.ARCHIVE_KIND), source=str(path))
        decoder = cls(**state.config.get_params())
        decoder._state = state
        return decoder

    def __getstate__(self) -> dict[str, Any]:
        # The parameters are stored too, since `set_params` may have changed them after the fit.
        archive = None if self._state is None else serialization.serialize_state(self._state)
        return {"params": serialization.encode_params(self.get_params()), "archive": archive}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        for name, value in serialization.decode_params(pickled["params"]).items():
            setattr(self, name, value)
        self._state = None
        if pickled["archive"] is not None:
            contents = parse_archive(pickled["archive"], serialization.ARCHIVE_KIND)
            self._state = serialization.restore_state(*contents, source="the pickle")

    @property
    def state_(self) -> FittedDecoderState:
        """The result of the fit, for use within the package. Raises `NotFittedError` before `fit`."""
        return self._require_fitted(self._state)

    @property
    def units_(self) -> list[UnitId]:
        return list(self.state_.units)

    @property
    def grid_(self) -> Grid:
        return self.state_.grid

    @property
    def rates_(self) -> Floats:
        return self.state_.rates

    @property
    def mode_rates_(self) -> dict[str, Floats]:
        modes, rates = self.state_.modes, self.rates_
        return (
            {
                name: np.where(np.isnan(rates), np.nan, maps.reshape(rates.shape))
                for name, maps in zip(modes.names, modes.rates)
            }
            if modes
            else {}
        )

    @property
    def occupancy_(self) -> Floats:
        return self.state_.occupancy

    @property
    def prior_(self) -> Floats:
        return self.state_.prior

    @property
    def settings_(self) -> DecoderSettings:
        return self.state_.settings

    @property
    def smoother_settings_(self) -> DecoderSettings:
        return self.state_.smoother_settings

    @property
    def excluded_(self) -> dict[str, float]:
        return dict(self.state_.excluded)
