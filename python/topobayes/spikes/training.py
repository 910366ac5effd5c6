"""Fitting a decoder to a recording."""

from dataclasses import replace

import numpy as np

from .._utils.types import Floats, Ints
from .._utils.warnings import emit_warning
from ..exceptions import Argument, DataWarning, InputError, ParameterError
from .config import DecoderConfig
from .data.marked_trains import MarkedTrains
from .data.spike_trains import format_unit_ids
from .encoding.diagnostics import warn_about_disconnected_regions
from .encoding.encoder import Encoder
from .encoding.training_data import TrainingData
from .fitted_state import FittedDecoderState
from .model_selection import scoring, search
from .model_selection.mark_sharing import apply_sharing, select_sharing


def fit_decoder(config: DecoderConfig, data: TrainingData, *, learn: bool = True) -> FittedDecoderState:
    """Estimate rate maps and, if `learn`, search the settings that `config` does not fix."""
    data.check_nonzero_occupancy(config.min_speed)
    grid, uses_modes = data.grid, config.uses_modes(data.grid)
    fixed = config.get_fixed_settings(grid)
    is_switching = config.dynamics == "switching"
    settings = replace(search.compute_initial_settings(data, uses_modes or is_switching), **fixed)
    names = [*search.SEARCH_RANGE, "position_noise"] if uses_modes else list(search.SEARCH_RANGE)
    # Switching describes rest, where there is no true position to learn from.
    free = set(names) - fixed.keys() if learn and not is_switching else set()
    codebook = data.trains.codebook if isinstance(data.trains, MarkedTrains) else None
    encoder = Encoder.from_data(config, data, scoring.BLOCK_COUNT if free or codebook else 1, uses_modes)
    sharing = (
        select_sharing(codebook, config, data, encoder, settings)
        if codebook and learn and not is_switching
        else []
    )
    encoder = apply_sharing(encoder, sharing)

    smoother_settings = settings
    if free and (scorer := scoring.HeldOutScorer(config, data, encoder)).is_reliable:
        settings, smoother_settings = search.select_settings(scorer, settings, free)

    # On a single axis modes are cheap, and replay needs their direction-specific maps.
    needs_modes = (
        grid.ndim == 1 and not grid.categorical if config.movement_modes is None else config.movement_modes
    )
    if needs_modes and learn and not uses_modes:
        encoder = apply_sharing(Encoder.from_data(config, data, 1, with_modes=True), sharing)
    encoder = encoder.pool_blocks()
    rates, occupancy, modes = encoder.estimate_maps(np.array(settings.smoothing), settings.shrinkage)
    prior = normalize_prior(config.compute_prior_weights(grid, settings, occupancy), rates)
    return FittedDecoderState(
        config=config,
        units=data.units,
        grid=grid,
        rates=rates.reshape(-1, *grid.shape),
        occupancy=encoder.histograms.seconds[0, 0, 0].reshape(grid.shape),
        prior=prior.reshape(grid.shape),
        settings=settings,
        smoother_settings=smoother_settings,
        excluded=data.excluded,
        headings=_compute_headings(data),
        modes=modes,
        marginalizes_modes=uses_modes,
        codebook=codebook,
        mean_rates=data.trains.compute_mean_rates(data.units),
    )


def warn_about_training_data(data: TrainingData, state: FittedDecoderState) -> None:
    """Warn about disconnected epochs and units without a rate map."""
    rates = state.rates.reshape(len(state.units), -1)
    warn_about_disconnected_regions(
        data.given_epochs,
        data.segments,
        data.grid,
        np.isfinite(rates).any(0) | (data.segments.entry_counts > 0),
    )
    if unmapped := [unit for unit, rate in zip(state.units, rates) if np.isnan(rate).all()]:
        emit_warning(
            DataWarning(
                "these units are never valid in ",
                Argument("epochs"),
                f", and are left out: {format_unit_ids(unmapped)}",
            )
        )


def _compute_headings(data: TrainingData) -> Ints:
    """Return −1 for each category whose net displacement is below −1/2 of its path length, else 1."""
    grid, segments = data.grid, data.segments
    shape = tuple(grid.shape[a] for a in grid.categorical)
    used = segments.bins >= 0
    steps = data.tracking.compute_displacement(segments.edges[:-1][used], segments.edges[1:][used]).sum(1)
    indices = np.unravel_index(segments.bins[used], grid.shape)
    net, gross = np.zeros((2, 1, *shape))
    categories = (np.zeros(len(steps), int), *(indices[a] for a in grid.categorical))
    np.add.at(net, categories, steps)
    np.add.at(gross, categories, np.abs(steps))
    return np.where(net < -gross / 2, -1, 1).reshape(shape)


def normalize_prior(prior: Floats, rates: Floats) -> Floats:
    """Return (bins,) probabilities from `prior` weights; 0 where a mapped unit's rate is NaN."""
    unknown = np.isnan(rates)
    weights = np.nan_to_num(prior) * ~unknown[~unknown.all(1)].any(0)
    if (prior < 0).any():
        raise ParameterError("prior", np.nanmin(prior), "non-negative weights", attribute="minimum")
    if not weights.any():
        raise InputError(
            Argument("prior"), " is 0 or NaN in every bin that has rates; expected a positive weight"
        )
    weights /= weights.max()
    return weights / weights.sum()
