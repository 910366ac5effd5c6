"""Spike decoders in files. docs/formats.md lists the arrays."""

from dataclasses import fields
from typing import Any

import numpy as np

from .._utils.archive import Arrays, serialize_archive
from ..exceptions import InputError
from .config import DecoderConfig
from .data.mark_codebook import MarkCodebook
from .encoding.movement_modes import MovementModes
from .fitted_state import FittedDecoderState
from .settings import DYNAMICS, DecoderSettings
from .state_space.grid import Grid
from .state_space.track_graph import TrackGraph, TrackGrid

ARCHIVE_KIND = "spike decoder"
# The other settings are stored as arrays, which the C library reads.
METADATA_SETTINGS = ("smoothing", "shrinkage", "prior_exponent")
MODE_ARRAYS = {
    "rates": "mode_rates",
    "probabilities": "mode_probabilities",
    "velocities": "mode_velocities",
    "diffusion_scales": "mode_diffusion_scales",
    "switch_rates": "mode_switch_rates",
    "reverse_modes": "reverse_modes",
}


def serialize_state(state: FittedDecoderState) -> bytes:
    """Return the archive of a fitted decoder."""
    config, grid, settings = state.config, state.grid, state.settings
    arrays = {
        "rates": state.rates,
        "occupancy": state.occupancy,
        "prior": state.prior,
        "headings": state.headings.astype(np.int64),
        "unit_ids": state.numeric_ids,
        "centers": np.concatenate(grid.centers),
        "edges": np.concatenate(grid.edges),
        "period": np.array([length or 0.0 for length in grid.period]),
        "categorical": (~grid.continuous).astype(np.uint8),
        "window": np.array([config.window], float),
        "step": np.array([config.effective_step], float),
        "jump_rate": np.array([settings.jump_rate], float),
    }
    arrays["dynamics"] = np.array([DYNAMICS.index(config.dynamics)], np.int64)
    arrays["marginalizes_modes"] = np.array([state.marginalizes_modes], np.uint8)
    if state.mean_rates is not None:
        arrays["nonspatial_rates"] = state.mean_rates
    if state.modes:
        arrays |= {key: getattr(state.modes, name) for name, key in MODE_ARRAYS.items()}
    if state.codebook:
        arrays |= {f"mark_{each.name}": getattr(state.codebook, each.name) for each in fields(MarkCodebook)}
    if isinstance(grid, TrackGrid):
        arrays |= {
            "track_nodes": grid.track.nodes,
            "track_edges": grid.track.edges,
            "track_bin_counts": grid.bin_counts,
        }
    for prefix, each in (("", settings), ("smoother_", state.smoother_settings)):
        arrays[f"{prefix}tempering"] = np.array([each.tempering], float)
        arrays[f"{prefix}diffusion"] = np.array(each.diffusion or (), float)
        arrays[f"{prefix}position_noise"] = np.array(each.position_noise or (), float)
    given = {
        name: np.asarray(value).tolist() for name, value in config.get_params().items() if name != "track"
    }
    metadata = {
        "units": state.units,
        "options": given | {"grid": config.grid is not None},
        "settings": [{name: getattr(settings, name) for name in METADATA_SETTINGS}],
        "excluded": state.excluded,
    }
    return serialize_archive(ARCHIVE_KIND, arrays, metadata)


def restore_state(arrays: Arrays, metadata: dict[str, Any], source: str) -> FittedDecoderState:
    """Rebuild a fitted decoder from its parsed archive. `source` names the archive in error messages."""
    try:
        sizes = np.array(arrays["rates"].shape[1:])
        period = [length or None for length in arrays["period"].tolist()[: len(sizes)]]
        edges = np.split(arrays["edges"], np.cumsum(sizes + 1)[:-1])
        grid = Grid(edges, period, np.flatnonzero(arrays["categorical"]).tolist())
        grid.centers = tuple(np.split(arrays["centers"], np.cumsum(sizes)[:-1]))
        if "track_nodes" in arrays:
            grid = TrackGrid(
                TrackGraph(arrays["track_nodes"], arrays["track_edges"]), arrays["track_bin_counts"]
            )
        shared = _convert_lists_to_tuples({name: metadata["settings"][0][name] for name in METADATA_SETTINGS})
        settings, smoother_settings = (
            DecoderSettings(
                tempering=arrays[f"{prefix}tempering"].item(),
                diffusion=tuple(arrays[f"{prefix}diffusion"].tolist()) or None,
                jump_rate=arrays["jump_rate"].item(),
                position_noise=tuple(map(float, arrays.get(f"{prefix}position_noise", ()))) or None,
                **shared,
            )
            for prefix in ("", "smoother_")
        )
        params = _convert_lists_to_tuples(metadata["options"])
        params["grid"] = grid if params["grid"] else None
        config = DecoderConfig(**params, track=grid.track)
        maps = arrays["rates"], arrays["occupancy"], arrays["prior"]
        return FittedDecoderState(
            config,
            metadata["units"],
            grid,
            *maps,
            settings,
            smoother_settings,
            metadata["excluded"],
            arrays["headings"],
            MovementModes(**{name: arrays[key] for name, key in MODE_ARRAYS.items()})
            if "mode_rates" in arrays
            else None,
            bool(arrays.get("marginalizes_modes", False)),
            arrays.get("nonspatial_rates"),
            MarkCodebook(*(arrays[f"mark_{each.name}"] for each in fields(MarkCodebook)))
            if "mark_offsets" in arrays
            else None,
        )
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"cannot load {source}: the saved {ARCHIVE_KIND} is damaged ({error!r})") from None


def encode_params(params: dict[str, Any]) -> dict[str, Any]:
    """Replace a `Grid` among constructor arguments by a dict, so that a pickle names no internal module."""
    if not isinstance(grid := params["grid"], Grid):
        return params
    if isinstance(grid, TrackGrid):
        return params | {"grid": {"track": grid.track, "bin_counts": grid.bin_counts}}
    return params | {
        "grid": {name: getattr(grid, name) for name in ("edges", "centers", "period", "categorical")}
    }


def decode_params(params: dict[str, Any]) -> dict[str, Any]:
    """Invert `encode_params`."""
    if not isinstance(encoded := params["grid"], dict):
        return params
    if "track" in encoded:
        return params | {"grid": TrackGrid(**encoded)}
    grid = Grid(encoded["edges"], encoded["period"], encoded["categorical"])
    grid.centers = encoded["centers"]
    return params | {"grid": grid}


def _convert_lists_to_tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
