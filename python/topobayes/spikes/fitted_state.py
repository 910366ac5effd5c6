"""The result of a fit, on which prediction, evaluation, streams and replay operate."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import spikes as core
from .._utils.memory import check_memory
from .._utils.types import Bools, Floats, Ints
from .._utils.warnings import emit_warning
from ..exceptions import Argument, DataWarning, InputError
from .config import DecoderConfig
from .data.checks import check_epochs
from .data.mark_codebook import MarkCodebook
from .data.spike_trains import SpikeTrains, UnitId, format_unit_ids
from .data.tracking import Tracking
from .encoding.movement_modes import MovementModes
from .goodness_of_fit import MapSample
from .overrides import Overrides, convert_overrides
from .prediction_checks import check_spikes, mask_unobserved
from .results import Decoded
from .settings import DYNAMICS, SWITCHING_MODES, DecoderSettings
from .state_space.grid import Grid


@dataclass(eq=False)
class FittedDecoderState:
    """See the attributes of `SpikeDecoder`. The maps have the grid's shape, and are made read-only."""

    config: DecoderConfig
    units: list[UnitId]
    grid: Grid
    rates: Floats
    occupancy: Floats
    prior: Floats
    settings: DecoderSettings
    smoother_settings: DecoderSettings
    excluded: dict[str, float]
    headings: Ints
    """For each category of a track: −1 if the animal ran it mostly towards lower positions, and else 1."""
    modes: MovementModes | None = None
    marginalizes_modes: bool = False
    """Whether independent windows use `modes`."""
    mean_rates: Floats | None = None
    """(units,) in Hz, over the whole recording: those of the nonspatial mode."""
    codebook: MarkCodebook | None = None
    """If the units are components of marks."""
    compiled_model: core.Model | None = None
    """The cache of `model`."""

    def __post_init__(self) -> None:
        for array in (self.rates, self.occupancy, self.prior):
            array.flags.writeable = False  # a change would not reach the compiled model

    @property
    def model(self) -> core.Model:
        """The core's likelihood table, which is built on first use."""
        if self.compiled_model is None:
            self.compiled_model = (
                self.modes.compile_model(self.grid, self.rates)
                if self.modes
                else core.Model(self.grid.to_core(), self.rates)
            )
        return self.compiled_model

    @property
    def has_numeric_ids(self) -> bool:
        return not any(isinstance(unit, str) for unit in self.units)

    @property
    def numeric_ids(self) -> Ints:
        """The units' ids for the core: their own, or their rows if any is a string."""
        return np.array(self.units if self.has_numeric_ids else range(len(self.units)), np.int64)

    @cached_property
    def _mean_rate(self) -> float:
        return float(np.mean(self.rates, where=np.isfinite(self.rates)))

    @cached_property
    def _map_sample(self) -> MapSample:
        return MapSample.from_rates(self.units, self.rates, self.prior)

    def compile_decoder(self, overrides: Overrides, is_present: Bools | None = None) -> core.Decoder:
        """Return the core's decoder, with `overrides` applied and only the (units,) `is_present` in use."""
        is_present = np.ones(len(self.units), bool) if is_present is None else is_present
        filter_config, smoother_config = (
            self.config.to_core(
                settings,
                self.prior,
                is_present,
                marginalizes_modes=self.marginalizes_modes,
                nonspatial_rates=() if self.mean_rates is None else self.mean_rates,
            )
            for settings in (self.settings, self.smoother_settings)
        )
        if overrides.get("dynamics") == "momentum" and not self.modes:
            raise InputError(
                Argument("dynamics", "momentum"),
                " needs a decoder that was fitted with it, or with ",
                Argument("movement_modes", True),
            )
        decoder = core.Decoder(
            self.model,
            filter_config,
            smoother_config,
            self.numeric_ids.tolist(),
            self.codebook.quantizer if self.codebook else None,
        )
        return decoder.with_overrides(**convert_overrides(overrides, self.grid, self.config))

    def get_mode_names(self, pipeline: core.PipelineConfig) -> tuple[str, ...]:
        if (dynamics := DYNAMICS[pipeline.dynamics]) == "switching":
            return SWITCHING_MODES
        return (
            self.modes.names
            if self.modes and pipeline.count_modes(self.model) > 1
            else (dynamics or "independent",)
        )

    def decode(
        self,
        trains: SpikeTrains,
        epochs: Floats,
        overrides: Overrides,
        *,
        causal: bool,
        posterior: bool,
        levels: Floats,
        path: bool = False,
        tracking: Tracking | None = None,
    ) -> tuple[Decoded, dict[str, NDArray[Any]]]:
        """Return the estimates and the core's arrays, which include the true bins' levels if `tracking`."""
        is_present = self.find_present_units(trains, "epochs", epochs)
        pipeline = self.compile_decoder(overrides, is_present).get_config(bool(causal))
        if path and (causal or not pipeline.dynamics):
            raise InputError(
                Argument("path", True), " needs ", Argument("dynamics"), " and ", Argument("causal", False)
            )
        dynamics = DYNAMICS[pipeline.dynamics]
        trains, goodness_of_fit = check_spikes(
            self._map_sample,
            trains,
            epochs,
            pipeline.window,
            dynamics,
            None if tracking is None else lambda times: tracking.speed(times) >= self.config.min_speed,
        )
        source = trains.to_count_source(self.units, epochs, pipeline.window, pipeline.step)
        mode_names, window_count = self.get_mode_names(pipeline), int(source.epoch_offsets[-1])
        column_count = (
            3
            + len(mode_names)
            + 4 * self.grid.coordinate_count
            + 2 * len(levels)
            + self.grid.size * bool(posterior)
        )
        checkpoints = (
            8 * window_count**0.5 * self.grid.size * len(mode_names)
            if pipeline.dynamics and not causal
            else 0
        )
        check_memory(
            8 * (window_count * column_count + checkpoints), f"decoding epochs of {window_count} windows"
        )
        times = source.compute_centers()
        truth = None if tracking is None else self.grid.locate(tracking.interpolate_position(times))
        arrays = core.decode(
            self.model,
            pipeline,
            source,
            causal=bool(causal),
            posterior=bool(posterior),
            levels=levels.tolist(),
            truth=truth,
            path=bool(path),
        )
        epoch = np.repeat(np.arange(len(epochs)), np.diff(source.epoch_offsets))
        mask_unobserved(arrays, epoch, pipeline.step, dynamics, causal)
        return Decoded.from_arrays(
            arrays,
            self.grid,
            levels,
            times=times,
            epoch=epoch,
            mode_names=mode_names,
            goodness_of_fit=goodness_of_fit,
        ), arrays

    def find_present_units(self, trains: SpikeTrains, name: str, epochs: Floats) -> Bools:
        """Return a (units,) mask of the units in `trains`, after checking them against `epochs`."""
        present = np.array([unit in trains.times for unit in self.units])
        if not present.any():
            raise InputError(
                Argument("spikes"),
                f" has the units {format_unit_ids(trains.times)}, but the decoder's are"
                f" {format_unit_ids(self.units)}",
            )
        check_epochs(trains, name, epochs, self._mean_rate)
        if missing := set(self.units) - trains.times.keys():
            emit_warning(
                DataWarning(
                    "these units are not in ",
                    Argument("spikes"),
                    f", and are left out: {format_unit_ids(missing)}",
                )
            )
        if unknown := trains.times.keys() - set(self.units):
            emit_warning(
                DataWarning(
                    f"these units are new to the decoder, and are left out: {format_unit_ids(unknown)}"
                )
            )
        return present
