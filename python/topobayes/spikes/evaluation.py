"""Accuracy and calibration of a decoder on held-out data."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._utils.progress import show_progress
from .._utils.types import Bools, Floats, Ints
from .._utils.validation import check_integer
from ..exceptions import Argument, InputError, ParameterError
from .data import checks
from .data.intervals import (
    as_intervals,
    complement_intervals,
    intersect_intervals,
    merge_intervals,
)
from .data.marked_trains import convert_spikes, convert_training_spikes
from .data.marks import MarkedSpikes
from .data.spike_trains import CheckNames, Spikes, SpikeTrains, ValidIntervals, as_spike_trains
from .data.tracking import Tracking
from .decoder import SpikeDecoder
from .encoding.clock_offset import check_clock_offset
from .encoding.training_data import TrainingData, find_tracked_epochs
from .fitted_state import FittedDecoderState
from .overrides import Overrides
from .results import Decoded, as_levels
from .state_space.grid import Grid
from .training import fit_decoder, warn_about_training_data

if TYPE_CHECKING:
    from typing_extensions import Unpack

FOLD_GAP_SECONDS = 1.0  # seconds on each side of a test block that are not trained on
MAX_FOLD_COUNT = 1000


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """Held-out estimates beside the true position.

    Attributes
    ----------
    decoded : Decoded
        In time order.
    truth : (T, D)
        The position at each window's middle; NaN where it was not tracked.
    truth_level : (T,)
        The probability of all the bins that are more probable than the true one.
    scored : (T,)
        Whether the window is recorded, tracked and at least at `min_speed`. Only these enter the summaries.
    fold : (T,)
    in_support : (T,)
        Whether the true position is in a bin that the decoder can return.
    """

    decoded: Decoded
    truth: Floats
    truth_level: Floats
    scored: Bools
    fold: Ints
    in_support: Bools

    @property
    def grid(self) -> Grid:
        return self.decoded.grid

    @cached_property
    def error(self) -> Floats:
        """The distance from each posterior mean to the truth; NaN if every axis is categorical."""
        return self._compute_distances(self.decoded.mean, self.truth)

    @cached_property
    def map_error(self) -> Floats:
        """The distance from each MAP to the truth."""
        return self._compute_distances(self.decoded.map, self.truth)

    @property
    def median_error(self) -> float:
        return float(np.median(self.error[self.scored]))

    @property
    def median_map_error(self) -> float:
        return float(np.median(self.map_error[self.scored]))

    @property
    def chance_error(self) -> float:
        """The median distance between the true positions and a random permutation of them."""
        truth = self.truth[self.scored]
        return float(np.median(self._compute_distances(truth, np.random.default_rng(0).permutation(truth))))

    @property
    def accuracy(self) -> Floats:
        """For each categorical axis, the fraction of scored windows whose MAP has the true category."""
        is_correct = np.rint(self.decoded.map[self.scored]) == self.truth[self.scored]
        return is_correct[:, list(self.grid.categorical)].mean(0)

    @property
    def chance_accuracy(self) -> Floats:
        """For each categorical axis, the accuracy of always returning the most frequent true category."""
        columns = self.truth[self.scored].T[list(self.grid.categorical)]
        return np.array([np.unique(x, return_counts=True)[1].max() / len(x) for x in columns])

    @property
    def fraction_outside_support(self) -> float:
        """The fraction of scored windows whose true position the decoder cannot return."""
        return float(np.mean(~self.in_support[self.scored]))

    def coverage(self, level: ArrayLike = 0.95) -> Any:
        """Return the fraction of scored windows whose region at `level` (any shape) contains the true bin."""
        ranked = np.sort(self.truth_level[self.scored])
        return np.searchsorted(ranked, np.asarray(level)) / len(ranked)

    def confusion(self, axis: int | None = 0) -> Ints:
        """Counts of windows by (true bin, MAP bin) along one axis, or for None over all bins in C order."""
        true, decoded = (self.grid.locate(x[self.scored]) for x in (self.truth, self.decoded.map))
        pairs, size = np.array([true, decoded])[:, true >= 0], self.grid.size
        if axis is not None:
            pairs, size = np.unravel_index(pairs, self.grid.shape)[axis], self.grid.shape[axis]
        return np.bincount(pairs[0] * size + pairs[1], minlength=size * size).reshape(size, size)

    def _compute_distances(self, a: Floats, b: Floats) -> Floats:
        return self.grid.distance(a, b) if self.grid.continuous.any() else np.full(len(a), np.nan)

    def __repr__(self) -> str:
        parts = [
            f"accuracy {x:.0%}, {chance:.0%} (chance)"
            for x, chance in zip(self.accuracy, self.chance_accuracy)
        ]
        if self.grid.continuous.any():
            parts.insert(
                0,
                f"median error {self.median_error:.3g} (mean), {self.median_map_error:.3g} (MAP),"
                f" {self.chance_error:.3g} (chance)",
            )
        parts.append(f"the 95% region holds {self.coverage():.0%}")
        if self.fraction_outside_support:
            parts.append(f"{self.fraction_outside_support:.1%} outside the support")
        return f"<Evaluation of {self.scored.sum()} windows: {'; '.join(parts)}>"


def evaluate(
    decoder: SpikeDecoder,
    spikes: Spikes | MarkedSpikes | SpikeTrains,
    position_times: ArrayLike,
    position: ArrayLike | None = None,
    epochs: ArrayLike | None = None,
    *,
    valid: ValidIntervals = None,
    causal: bool = False,
    posterior: bool = False,
    levels: ArrayLike = (),
    clock_offset: float = 0.0,
    skip_checks: CheckNames = (),
    **overrides: "Unpack[Overrides]",
) -> Evaluation:
    """Score a fitted decoder against tracked position.

    Parameters
    ----------
    decoder
        A fitted `SpikeDecoder`.
    spikes, position_times, position, epochs, valid, clock_offset, skip_checks
        The test data, as for `SpikeDecoder.fit`.
    causal, posterior, levels, **overrides
        As for `SpikeDecoder.predict`.

    Returns
    -------
    Evaluation
    """
    trains, grid = convert_spikes(spikes, decoder.state_.codebook, valid, skip_checks), decoder.grid_
    tracking = Tracking(
        position_times,
        position,
        grid.period,
        grid.categorical,
        grid.track,
        clock_offset,
        trains.skipped_checks,
    )
    checks.check_clocks(trains, tracking)
    intervals = find_tracked_epochs(tracking) if epochs is None else as_intervals("epochs", epochs)
    if (ndim := tracking.position.shape[1]) != grid.coordinate_count:
        raise InputError(
            Argument("position"), f" has {ndim} dimensions, but the decoder has {grid.coordinate_count}"
        )
    check_clock_offset(
        trains, tracking, intersect_intervals(merge_intervals(intervals), tracking.tracked_intervals), grid
    )
    return _concatenate_folds(
        [
            _evaluate_fold(
                decoder.state_,
                trains,
                tracking,
                intervals,
                0,
                causal,
                posterior,
                as_levels(levels),
                overrides,
            )
        ]
    )


def cross_validate(
    decoder: SpikeDecoder,
    spikes: Spikes | MarkedSpikes | SpikeTrains,
    position_times: ArrayLike,
    position: ArrayLike | None = None,
    epochs: ArrayLike | None = None,
    *,
    n_folds: int = 5,
    valid: ValidIntervals = None,
    causal: bool = False,
    posterior: bool = False,
    levels: ArrayLike = (),
    clock_offset: float = 0.0,
    skip_checks: CheckNames = (),
) -> Evaluation:
    """Decode each of `n_folds` contiguous blocks with a decoder that is fitted on the other blocks.

    Maps, support and settings are learned in each fold, from data at least a second away from the test
    block. Only the grid's extent is shared.

    Parameters
    ----------
    decoder
        Supplies the parameters. It need not be fitted, and is not modified.
    spikes, position_times, position, epochs, valid, clock_offset, skip_checks
        As for `SpikeDecoder.fit`.
    n_folds
        The number of blocks, which have equal usable duration.
    causal, posterior, levels
        As for `SpikeDecoder.predict`.

    Returns
    -------
    Evaluation
    """
    n_folds, checked_levels = check_integer("n_folds", n_folds, 2), as_levels(levels)
    if n_folds > MAX_FOLD_COUNT:
        raise ParameterError("n_folds", n_folds, f"at most {MAX_FOLD_COUNT}")
    trains = convert_training_spikes(spikes, valid, skip_checks, epochs)
    config = decoder.build_config()
    tracking = config.build_tracking(position_times, position, clock_offset, trains.skipped_checks)
    data = TrainingData.from_recording(config, trains, tracking, epochs)
    warn_about_training_data(data, fit_decoder(config, data, learn=False))
    # The recording has been checked as a whole, and a fold that fits poorly is part of the result.
    trains = as_spike_trains(data.trains, skip_checks=("fit", "units", "silence"))
    edges, folds = data.segments.split_into_blocks(n_folds), []
    for fold in show_progress(range(n_folds), "Cross-validating"):
        block = edges[None, fold : fold + 2]
        training_data = data.select_epochs(
            complement_intervals(block + np.array([-FOLD_GAP_SECONDS, FOLD_GAP_SECONDS])), config.min_speed
        )
        state = fit_decoder(config, training_data)
        test = intersect_intervals(data.epochs, block)
        folds.append(
            _evaluate_fold(state, trains, tracking, test, fold, causal, posterior, checked_levels, {})
        )
    result = _concatenate_folds(folds)
    by_start = np.argsort(data.given_epochs[:, 0])
    epoch = by_start[np.searchsorted(data.given_epochs[by_start, 0], result.decoded.times) - 1]
    return replace(result, decoded=replace(result.decoded, epoch=epoch))


def _evaluate_fold(
    state: FittedDecoderState,
    trains: SpikeTrains,
    tracking: Tracking,
    epochs: Floats,
    fold: int,
    causal: bool,
    posterior: bool,
    levels: Floats,
    overrides: Overrides,
) -> Evaluation:
    decoded, arrays = state.decode(
        trains, epochs, overrides, causal=causal, posterior=posterior, levels=levels, tracking=tracking
    )
    scored = decoded.observed & (tracking.speed(decoded.times) >= state.config.min_speed)
    truth = tracking.interpolate_position(decoded.times)
    in_support = np.r_[state.prior.ravel() > 0, False][state.grid.locate(truth)]
    return Evaluation(decoded, truth, arrays["truth_level"], scored, np.full(len(scored), fold), in_support)


def _concatenate_folds(folds: list[Evaluation]) -> Evaluation:
    def concatenate_fields(parts: list[Any]) -> Any:
        names = [field.name for field in fields(parts[0]) if field.name != "levels"]
        arrays = [name for name in names if isinstance(getattr(parts[0], name), np.ndarray)]
        return replace(
            parts[0], **{name: np.concatenate([getattr(part, name) for part in parts]) for name in arrays}
        )

    if not any(fold.scored.any() for fold in folds):
        raise InputError(
            Argument("epochs"),
            " hold no whole ",
            Argument("window"),
            " in which ",
            Argument("position"),
            " is tracked and reaches ",
            Argument("min_speed"),
        )
    fits = [fold.decoded.goodness_of_fit for fold in folds if np.isfinite(fold.decoded.goodness_of_fit)]
    decoded = concatenate_fields([fold.decoded for fold in folds])
    decoded = replace(decoded, goodness_of_fit=float(np.mean(fits)) if fits else np.nan)
    return replace(concatenate_fields(folds), decoded=decoded)
