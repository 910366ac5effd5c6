"""Place-cell statistics of each unit."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._core import spikes as core
from .._utils.memory import check_memory
from .._utils.types import Floats, Ints
from .._utils.validation import check_integer
from ..exceptions import Argument, InputError, ParameterError
from .conversion import create_data_frame, split_axes
from .data.spike_trains import CheckNames, Spikes, SpikeTrains, ValidIntervals, as_spike_trains
from .decoder import SpikeDecoder
from .encoding.encoder import Encoder
from .encoding.movement_modes import MovementModes
from .encoding.rate_maps import OccupancySegments
from .encoding.training_data import TrainingData
from .state_space.grid import Grid

if TYPE_CHECKING:
    import pandas

FIELD_FRACTION = 0.5  # of the peak rate
MAX_SAMPLE_SECONDS = 0.01  # the time resolution of the shift test
MAX_SHUFFLES = 100_000


def compute_unit_statistics(
    decoder: SpikeDecoder,
    spikes: Spikes | SpikeTrains,
    position_times: ArrayLike,
    position: Any = None,
    epochs: ArrayLike | None = None,
    *,
    n_shuffles: int = 1000,
    valid: ValidIntervals = None,
    clock_offset: float = 0.0,
    skip_checks: CheckNames = (),
) -> "pandas.DataFrame":
    """Measure each unit's spatial tuning, in the bins that the animal visited.

    Parameters
    ----------
    decoder
        A fitted decoder. The recording is mapped with its grid, `min_speed`, smoothing and shrinkage.
    spikes, position_times, position, epochs, valid, clock_offset, skip_checks
        As for `SpikeDecoder.fit`.
    n_shuffles
        The number of circular shifts of each spike train, evenly spaced over the tracked time.

    Returns
    -------
    pandas.DataFrame
        Indexed by unit id, with these columns:

        - ``n_spikes``, ``mean_rate``, ``peak_rate``: in the time that is used; rates are in Hz
        - ``field_position``, or ``field_x``, ``field_y``, …: the peak's bin
        - ``field_size``: the length or area with at least half of the peak rate
        - ``information``, ``unsmoothed_information``: in bits per spike
        - ``p_value``: of the unsmoothed information summed over spikes, against the shifts
        - ``stability``: the correlation between the maps of the first and second half
        - ``directionality``: 0 if all running directions have one map; 1 if only one of two has spikes

    Examples
    --------
    >>> import topobayes as tb
    >>> recording = tb.simulate_recording(n_units=10, duration=120, ndim=1)
    >>> decoder = tb.SpikeDecoder(4, 0.25).fit(*recording)
    >>> len(tb.compute_unit_statistics(decoder, *recording))
    10
    """
    if check_integer("n_shuffles", n_shuffles) > MAX_SHUFFLES:
        raise ParameterError("n_shuffles", n_shuffles, f"at most {MAX_SHUFFLES:,}")
    state = decoder.state_
    if np.isnan(state.occupancy).all():
        raise InputError(Argument("decoder"), " was made by from_rates; expected one that was fitted")
    config, trains = state.config, as_spike_trains(spikes, valid, skip_checks)
    tracking = config.build_tracking(position_times, position, clock_offset, trains.skipped_checks)
    data = TrainingData.from_recording(config, trains, tracking, epochs)
    data = replace(data, grid=state.grid, mask=config.build_mask(state.grid))
    data = data.select_epochs(data.epochs, config.min_speed)
    data.check_nonzero_occupancy(config.min_speed)
    halves = Encoder.from_data(config, data, 2, with_modes=True)
    whole, settings = halves.pool_blocks(), (np.array(state.settings.smoothing), state.settings.shrinkage)
    rates, _, modes = whole.estimate_maps(*settings)
    assert modes is not None
    group = whole.histograms.validity_group
    counts, seconds = whole.histograms.spikes[0, :, 0], whole.histograms.seconds[0, group, 0]
    half_rates = [
        halves.histograms.pool_blocks(i).estimate_rates(halves.support, *settings)[0] for i in (0, 1)
    ]
    is_in_both_halves = halves.histograms.seconds[:, group, 0].min(0) > 0

    with np.errstate(invalid="ignore", divide="ignore"):
        rates = np.where(seconds > 0, np.nan_to_num(rates), 0)
        columns = {"n_spikes": counts.sum(1).astype(np.int64), "mean_rate": counts.sum(1) / seconds.sum(1)}
        columns |= _measure_fields(rates, data.grid)
        columns |= {
            "information": compute_information(rates, seconds),
            "unsmoothed_information": compute_information(counts / seconds, seconds),
            "p_value": _compute_p_values(data, group, config.min_speed, n_shuffles),
            "stability": _correlate_rows(np.where(is_in_both_halves, half_rates, np.nan)),
            "directionality": np.where(counts.any(1), _compute_directionality(modes, seconds), np.nan),
        }
    return create_data_frame({"unit": data.units, **columns}, "unit")


def compute_information(rates: Floats, seconds: Floats) -> Floats:
    """Return Σ p · (r / mean) · log2(r / mean) for (units, bins) `rates`, with p the share of `seconds`."""
    from scipy.special import rel_entr

    expected = np.where(seconds > 0, rates * seconds, 0)
    spike_share, time_share = (x / x.sum(-1, keepdims=True) for x in (expected, seconds))
    return rel_entr(spike_share, time_share).sum(1) / np.log(2)


def compute_shift_p_values(segments: OccupancySegments, trains: list[Floats], n_shuffles: int) -> Floats:
    """Return each train's p-value, from circular shifts over the tracked `segments` joined end to end.

    The shifts run through slow periods too, whose irregular lengths keep a shift from mapping lap onto lap.
    """
    tracked, shift_count = segments.include_all_speeds(), n_shuffles + 1
    elapsed = np.r_[0, np.cumsum(tracked.seconds)]
    if not segments.seconds.any():
        return np.full(len(trains), np.nan)
    sample_count = shift_count * int(np.ceil(elapsed[-1] / shift_count / MAX_SAMPLE_SECONDS))
    check_memory(32 * sample_count, f"shifting spikes over {elapsed[-1]:g} s")
    edges = elapsed * (sample_count / elapsed[-1])
    sample_bins = np.repeat(segments.bins, np.diff(np.rint(edges)).astype(np.int64))
    spike_samples = [
        np.minimum(
            np.interp(train[tracked.get_bins(train) >= 0], segments.edges, edges), sample_count - 1
        ).astype(np.int64)
        for train in trains
    ]
    return core.test_spatial_information(sample_bins, spike_samples, shift_count)


def _compute_p_values(data: TrainingData, groups: Ints, min_speed: float, n_shuffles: int) -> Floats:
    """Shift each group of units within its own valid intervals."""
    units, p_values = data.units, np.empty(len(groups))
    for group in np.unique(groups):
        members = [units[row] for row in np.flatnonzero(groups == group)]
        segments = (data.select_epochs(data.trains.valid[members[0]], min_speed) if group else data).segments
        trains = [data.trains.times[unit] for unit in members]
        p_values[groups == group] = compute_shift_p_values(segments, trains, n_shuffles)
    return p_values


def _measure_fields(rates: Floats, grid: Grid) -> dict[str, Floats]:
    peak_rates, indices = rates.max(1), np.unravel_index(rates.argmax(1), grid.shape)
    peaks = np.column_stack([centers[index] for centers, index in zip(grid.centers, indices)])
    peaks = grid.track.get_points(peaks[:, 0]) if grid.track else peaks
    widths = [
        np.diff(edges) if is_continuous else np.ones(len(edges) - 1)
        for edges, is_continuous in zip(grid.edges, grid.continuous)
    ]
    sizes = np.prod(np.meshgrid(*widths, indexing="ij"), axis=0).ravel()
    fields = {"field_position": peaks[:, 0]} if peaks.shape[1] == 1 else split_axes("field_{}", peaks)
    fields["field_size"] = (rates >= FIELD_FRACTION * peak_rates[:, None]) @ sizes
    return {"peak_rate": peak_rates} | {
        name: np.where(peak_rates > 0, x, np.nan) for name, x in fields.items()
    }


def _correlate_rows(pairs: Floats) -> Floats:
    """Return the correlation of each pair in (2, units, bins), over the bins where both are finite."""
    is_finite = np.isfinite(pairs).all(0)
    means = pairs.sum(2, where=is_finite, keepdims=True) / is_finite.sum(1, keepdims=True)
    first, second = np.where(is_finite, pairs - means, 0)
    return (first * second).sum(1) / np.sqrt((first**2).sum(1) * (second**2).sum(1))


def _compute_directionality(modes: MovementModes, seconds: Floats) -> Floats:
    """Return the time-weighted mean of |a direction's rate − the mean over directions| / the mean rate."""
    shares, rates = modes.probabilities[1:, None], modes.rates[1:]
    mean = (shares * rates).sum(0) / shares.sum(0)
    deviation = (shares * np.abs(rates - mean)).sum(0) / shares.sum(0)
    return (seconds * deviation).sum(1, where=seconds > 0) / (seconds * mean).sum(1, where=seconds > 0)
