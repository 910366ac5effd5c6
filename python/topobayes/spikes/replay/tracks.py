"""Extraction from fitted decoders of the bin sequences on which events are scored."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._core import spikes as core
from ..._utils.types import Bools, Floats, Ints
from ..._utils.warnings import emit_warning
from ...exceptions import Argument, DataWarning, InputError
from ..data.spike_trains import SpikeTrains, UnitId, format_unit_ids, sort_unit_ids
from ..decoder import SpikeDecoder
from ..fitted_state import FittedDecoderState
from ..state_space.grid import Grid
from ..state_space.paths import as_path
from .routes import list_routes

Decoders = SpikeDecoder | Mapping[str, SpikeDecoder]

MIN_DIRECTION_SHARE = 0.1  # of running time: with less in one direction, a track is one-way
PATH_PSEUDOCOUNT = 1.0  # spikes that shrink a unit's map on one path towards its mean rate on all
NOMINAL_SECONDS = 100.0  # the training time assumed for a map of zeros that was given to from_rates


@dataclass(frozen=True)
class ReplayTrack:
    """One path, one running direction, or the supported bins of an arena in C order."""

    name: str
    state: FittedDecoderState
    units: list[UnitId]
    rates: Floats
    """(units, bins)"""
    centers: Floats
    """(bins, axes)"""
    periods: tuple[float | None, ...]
    possible: Bools
    seconds: float
    """The training time of the maps; NaN if unknown."""
    heading: int = 0
    """+1 or −1 if the animal ran it only towards higher or lower positions."""
    direction_rates: Floats | None = None
    """(2, units, bins): while running towards higher and towards lower positions, if it ran both ways."""

    @property
    def is_line(self) -> bool:
        return len(self.periods) == 1

    @property
    def spacing(self) -> float:
        return float(np.ptp(self.centers[:2]))

    def transform_maps(self, transform: Callable[[Floats], Floats], **changes: Any) -> "ReplayTrack":
        """Return a copy with `transform` applied to every (units, bins) array, and with other `changes`."""
        directions = (
            None if self.direction_rates is None else np.stack([*map(transform, self.direction_rates)])
        )
        return replace(self, rates=transform(self.rates), direction_rates=directions, **changes)

    def select_units(self, units: list[UnitId]) -> "ReplayTrack":
        row_by_unit = {unit: row for row, unit in enumerate(self.units)}
        return self.transform_maps(lambda rates: rates[[row_by_unit[unit] for unit in units]], units=units)

    def to_core(self) -> core.ReplayTrack:
        return core.ReplayTrack(
            self.rates, self.centers, [length or 0 for length in self.periods], self.possible
        )


def as_tracks(
    decoders: Decoders,
    paths: Mapping[str, ArrayLike] | None,
    trains: SpikeTrains,
    events: Floats,
    selected_units: Iterable[UnitId] | None,
) -> list[ReplayTrack]:
    """Return the tracks, restricted to the units that have spikes and a rate map on every track."""
    named = decoders if isinstance(decoders, Mapping) else {"": decoders}
    if not named or not all(isinstance(decoder, SpikeDecoder) for decoder in named.values()):
        raise InputError(
            Argument("decoder"), " is not a fitted SpikeDecoder, nor a mapping from path names to them"
        )
    if paths is not None and (isinstance(decoders, Mapping) or not isinstance(paths, Mapping) or not paths):
        raise InputError(
            Argument("paths"),
            " must map names to (corners, dimensions) arrays, with a single ",
            Argument("decoder"),
        )
    tracks: list[ReplayTrack] = []
    for name, decoder in named.items():
        state = decoder.state_
        used = state.find_present_units(trains, "events", events)
        used[state.model.list_unmapped_units()] = False
        # Without the compiled model, a result can be pickled.
        tracks += _build_tracks(str(name), replace(state, compiled_model=None), used, paths)
    if len({track.is_line for track in tracks}) > 1:
        raise InputError(Argument("decoder"), " mixes tracks of one dimension with arenas of more")

    shared = set.intersection(*(set(track.units) for track in tracks))
    if not shared:
        raise InputError(Argument("decoder"), "'s paths have no unit in common")
    if partial := set().union(*(track.units for track in tracks)) - shared:
        emit_warning(
            DataWarning(f"these units lack a map on some path, and are left out: {format_unit_ids(partial)}")
        )
    if selected_units is not None and not (shared := shared & set(selected_units)):
        raise InputError(Argument("units"), f" has none of the decoder's: {format_unit_ids(tracks[0].units)}")
    tracks = [track.select_units(sort_unit_ids(shared)) for track in tracks]
    if len(tracks) == 1:
        return tracks
    mean_rates = np.mean([track.rates.mean(1, keepdims=True) for track in tracks], axis=0)
    return [_shrink_rates(track, mean_rates) for track in tracks]


def _shrink_rates(track: ReplayTrack, mean_rates: Floats) -> ReplayTrack:
    """Apply a gamma prior with (units, 1) `mean_rates`, so that no single spike can rule out the track."""
    prior_weights = PATH_PSEUDOCOUNT / (
        PATH_PSEUDOCOUNT + mean_rates * np.nan_to_num(track.seconds, nan=NOMINAL_SECONDS)
    )
    if np.isnan(track.seconds):
        prior_weights *= ~track.rates.any(1, keepdims=True)
    return track.transform_maps(lambda rates: rates + prior_weights * (mean_rates - rates))


def _build_tracks(
    name: str, state: FittedDecoderState, used: Bools, paths: Mapping[str, ArrayLike] | None
) -> Iterator[ReplayTrack]:
    """A track for each category, or for each path in each category."""
    grid, units = state.grid, [unit for unit, kept in zip(state.units, used) if kept]
    axes = np.flatnonzero(grid.continuous)
    if not len(axes):
        raise InputError(
            Argument("decoder"), " has only categorical axes, along which nothing can be replayed"
        )
    space = grid if grid.track else Grid([grid.edges[a] for a in axes], [grid.period[a] for a in axes])
    centers = np.stack(np.meshgrid(*(grid.centers[a] for a in axes), indexing="ij"), -1).reshape(
        -1, len(axes)
    )
    prefix, has_routes = "", paths is None and grid.track is not None
    if has_routes:
        prefix, paths = name, list_routes(grid.track)
    rates = state.rates[used].reshape(len(units), -1)
    for category in np.ndindex(state.headings.shape):
        chosen = dict(zip(grid.categorical, category))
        bins = (
            np.arange(grid.size)
            .reshape(grid.shape)[tuple(chosen.get(a, slice(None)) for a in range(grid.ndim))]
            .ravel()
        )
        has_rates = np.asarray(~np.isnan(rates[:, bins]).any(0))
        # Exclude the margin: its extrapolated rates are flat, which biases the posterior towards it.
        occupied = has_rates & (state.occupancy.ravel()[bins] != 0)
        if not occupied.any():
            continue
        suffix = "".join(f" {grid.centers[a][i]:g}" for a, i in chosen.items())
        track = ReplayTrack(
            (name + suffix).strip(),
            state,
            units,
            rates[:, bins],
            centers,
            space.period,
            has_rates,
            seconds=float(state.occupancy.ravel()[bins].sum()),
        )
        if paths is not None:
            for path, corners in paths.items():
                distances, period, path_bins, tangents = _sample_path(
                    f"paths[{path!r}]", corners, space, has_rates, has_routes
                )
                sampled = replace(
                    track,
                    name=f"{prefix} {path}{suffix}".strip(),
                    rates=track.rates[:, path_bins],
                    centers=distances[:, None],
                    periods=(period,),
                    possible=has_rates[path_bins] & (path_bins >= 0),
                )
                yield _trim_track(_add_directions(sampled, used, bins[path_bins], tangents))
        elif space.ndim == 1:
            if not space.period[0]:
                is_inside = np.maximum.accumulate(occupied) & np.maximum.accumulate(occupied[::-1])[::-1]
                track = replace(track, possible=has_rates & is_inside)
            track = replace(track, heading=int(state.headings[category]) if category else 0)
            yield _trim_track(_add_directions(track, used, bins, np.ones((len(bins), 1))))
        else:
            yield replace(
                track, rates=track.rates[:, occupied], centers=centers[occupied], possible=has_rates[occupied]
            )


def _add_directions(track: ReplayTrack, used: Bools, bins: Ints, tangents: Floats) -> ReplayTrack:
    """Set the heading or the directions' maps from the modes in `bins`, along (bins, axes) `tangents`."""
    if (modes := track.state.modes) is None:
        return track
    weights = (
        np.stack([tangents, -tangents], axis=2).clip(0).reshape(len(bins), -1).T
    )  # (running modes, bins)
    weights = weights / np.maximum(weights.sum(0), 1e-300)
    weights = np.stack([weights, weights[np.arange(len(weights)) ^ 1]])  # modes come in opposite pairs
    occupancy = np.where(
        track.possible, track.state.occupancy.ravel()[bins] * modes.probabilities[1:, bins], 0
    )
    seconds = (weights * occupancy).sum((1, 2))
    if seconds.min() < MIN_DIRECTION_SHARE * seconds.sum():
        return replace(track, heading=1 if seconds[0] > seconds[1] else -1)
    rates = np.einsum("dmb,mub->dub", weights, modes.rates[1:, :, bins][:, used])
    return replace(track, heading=0, direction_rates=rates)


def _sample_path(
    name: str, path: ArrayLike, space: Grid, has_rates: Bools, closes_loops: bool
) -> tuple[Floats, float | None, Ints, Floats]:
    """Return distances along `path` about one bin apart, its period, and the bin and tangent at each."""
    corners, distances_along = as_path(name, path)
    if corners.shape[1] != space.coordinate_count:
        raise InputError(
            Argument(name),
            f" has {corners.shape[1]} dimensions, but the decoder has {space.coordinate_count}",
        )
    if distances_along[-1] > 1e5 * space.spacing.min():
        raise InputError(
            Argument(name),
            f" is {distances_along[-1]:g} long, over 100,000 bins. Is it in the decoder's units?",
        )
    length, spacing, period = distances_along[-1], space.spacing.min(), None
    if closes_loops and (corners[0] == corners[-1]).all():
        spacing, period = length / max(np.rint(length / spacing), 1), length
    distances = np.arange(spacing / 2, length, spacing)
    bins = space.locate(np.column_stack([np.interp(distances, distances_along, x) for x in corners.T]))
    if 2 * (has_rates[bins] & (bins >= 0)).sum() <= len(bins):
        raise InputError(
            Argument(name),
            " lies mostly where the decoder has no rates. Is it in the decoder's units and axes?",
        )
    tangents = np.diff(corners, axis=0)[np.searchsorted(distances_along[1:-1], distances)]
    return distances, period, bins, space.project_onto_axes(tangents, bins)


def _trim_track(track: ReplayTrack) -> ReplayTrack:
    """Trim impossible bins from a linear track's ends. Interior ones get interpolated rates, for shuffles."""
    possible, centers, (period,) = track.possible, track.centers[:, 0], track.periods
    kept = (
        slice(None)
        if period or not possible.any()
        else slice(possible.argmax(), len(possible) - possible[::-1].argmax())
    )
    steps = np.diff(centers[kept])
    if possible.sum() < 2 or not np.allclose(steps, steps[0], rtol=1e-3, atol=0):
        raise InputError(
            Argument("decoder"), f" needs two or more uniform bins with rates along the track {track.name!r}"
        )
    return track.transform_maps(
        lambda rates: np.array(
            [np.interp(centers[kept], centers[possible], rate, period=period) for rate in rates[:, possible]]
        ),
        centers=track.centers[kept],
        possible=possible[kept],
    )
