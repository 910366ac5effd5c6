"""Testing events for replay."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._utils.types import Floats, Ints
from ..._utils.validation import check_choice, check_integer, check_positive
from ...exceptions import Argument, InputError, ParameterError
from ..behavior import Behavior, check_behavior
from ..data.checks import check_resolution
from ..data.intervals import as_intervals
from ..data.mark_codebook import MarkCodebook
from ..data.marked_trains import convert_spikes
from ..data.marks import MarkedSpikes
from ..data.spike_trains import CheckNames, Spikes, SpikeTrains, UnitId, ValidIntervals
from ..decoder import SpikeDecoder
from .result import Replay
from .scorer import ALPHA, EventScorer, ScoreName, ShuffleName
from .tracks import Decoders, as_tracks

MAX_WINDOWS = 5000  # in one event
MAX_SHUFFLES = 10**7
INITIAL_SHUFFLES = 1000
MIN_EXCEEDANCES = 10  # an event that fewer shuffles match gets this many times more of them


def score_replay(
    decoder: Decoders,
    spikes: Spikes | MarkedSpikes | SpikeTrains,
    events: ArrayLike,
    window: float = 0.02,
    n_shuffles: int | None = None,
    seed: int = 0,
    *,
    step: float | None = None,
    behavior: Behavior | None = None,
    units: Iterable[UnitId] | None = None,
    paths: Mapping[str, ArrayLike] | None = None,
    score: ScoreName | None = None,
    shuffles: ShuffleName | Sequence[ShuffleName] = ("time", "posterior", "units", "rate_maps"),
    band: float | None = None,
    min_windows: int = 5,
    min_units: int = 3,
    valid: ValidIntervals = None,
    skip_checks: CheckNames = (),
) -> Replay:
    """Test whether each event's spikes encode a trajectory, against several kinds of shuffle.

    Events are decoded with the textbook likelihood and a flat prior, whatever the decoder learned. Windows
    with no spike are left out. With several paths the posterior is normalised over all of them, and the
    event, like each shuffle, is scored on the path that holds most of it.

    Parameters
    ----------
    decoder
        A fitted decoder, or {path name: decoder}. Each category of a categorical axis is a path too, and so
        is each route through a `TrackGraph`.
    spikes, valid, skip_checks
        As for `SpikeDecoder.fit`.
    events : (n, 2)
        Starts and stops in seconds; see `find_bursts` and `extend_to_bursts`.
    window, step
        The length of a decoding window in seconds, and the time between windows, which defaults to `window`.
    n_shuffles, seed
        Shuffles of each kind. By default 1,000, and more for the events with the lowest p-values, until one
        event alone could pass at a false-discovery rate of 5%. An event's sequence of shuffles depends only
        on the seed and its start time.
    behavior
        With tracking, the result has the animal's position and speed, and events in running are not scored.
    units
        The ids of the units to use, such as a selection from `compute_unit_statistics`. The default is all.
    paths
        {name: (corners, D)}: routes through the decoder's arena, along which its rate maps are read.
    score
        What is tested: weighted "correlation" (the default on a track), best "line" fit, longest "jump", or
        "path_length" (the default in an arena). The last two should be short.
    shuffles
        The order of windows in "time"; a circular shift of each window's "posterior"; the identity of
        "units"; a circular shift of each unit's "rate_maps". The p-value is the highest among them.
    band
        How far from a line probability counts, in position units. By default, 5% of the longest path.
    min_windows, min_units
        An event with fewer windows or units that have a spike gets NaN and a reason. With 4 windows, no order
        can reach p < 0.05.

    Returns
    -------
    Replay
        Scores and p-values, with one entry for each event.
    """
    window = check_positive("window", window)
    step = window if step is None else check_positive("step", step)
    if step > window:
        raise ParameterError("step", step, f"at most the window, {window:g} s")
    shuffle_count = INITIAL_SHUFFLES if n_shuffles is None else check_integer("n_shuffles", n_shuffles)
    if shuffle_count > MAX_SHUFFLES:
        raise ParameterError("n_shuffles", n_shuffles, f"at most {MAX_SHUFFLES:,}")
    check_behavior(behavior)
    min_windows, min_units = (
        check_integer("min_windows", min_windows, 2),
        check_integer("min_units", min_units),
    )
    seed = check_integer("seed", seed, 0) % 2**64
    kinds: list[str] = list(dict.fromkeys([shuffles] if isinstance(shuffles, str) else shuffles))
    for kind in kinds or ["nothing"]:
        check_choice("shuffles", kind, *get_args(ShuffleName))
    if step < window and not {"units", "rate_maps"} & set(kinds):
        raise InputError(
            "overlapping windows share spikes, which a shuffle of windows would mistake for order. With ",
            *(Argument("step", step), ", ", Argument("shuffles"), " must include units or rate_maps"),
        )
    check_choice("score", score, None, *get_args(ScoreName))
    trains, intervals = (
        convert_spikes(spikes, _get_codebook(decoder), valid, skip_checks),
        np.array(as_intervals("events", events, allow_empty=True)),
    )
    check_resolution(trains, window)
    if (seconds := np.diff(intervals).max(initial=0)) > MAX_WINDOWS * step:
        raise InputError(
            Argument("events"),
            f" has one of {seconds:g} s, over the limit of {MAX_WINDOWS} windows. Are they in"
            " seconds? For whole rest epochs, call find_bursts first",
        )
    tracks = as_tracks(decoder, paths, trains, intervals, units)
    score = score or ("correlation" if tracks[0].is_line else "path_length")
    if score in ("correlation", "line") and not tracks[0].is_line:
        raise InputError(
            Argument("score"),
            f" {score!r} needs a track, but the decoder has more dimensions; give ",
            Argument("paths"),
        )
    if band is None:
        band = max(track.spacing * len(track.centers) for track in tracks) / 20

    band = check_positive("band", band, allow_zero=True)
    min_windows = math.ceil((min_windows - 1) * window / step - 1e-9) + 1  # to span the same time
    scorer = EventScorer(
        tracks, trains, window, step, score, kinds, shuffle_count, seed, band, min_windows, min_units
    )
    is_running = np.zeros(len(intervals), bool)
    if behavior is not None:
        is_running = behavior.compute_speed(intervals.mean(1)) > behavior.speed_threshold
    records = scorer.score_events(intervals[~is_running])
    shuffle_counts = np.where(records["track"] >= 0, shuffle_count, 0)
    if n_shuffles is None:
        _refine_p_values(scorer, intervals[~is_running], records, shuffle_counts)
    order = np.argsort(np.argsort(is_running, kind="stable"))
    unscored = replace(scorer, min_windows=MAX_WINDOWS + 2).score_batch(intervals[is_running], scorer.units)
    records = np.concatenate([records, unscored])[order]
    shuffle_counts = np.r_[shuffle_counts, np.zeros(len(unscored), np.int64)][order]
    return Replay(scorer, intervals, records, shuffle_counts, behavior)


def _refine_p_values(
    scorer: EventScorer, events: Floats, records: NDArray[Any], shuffle_counts: Ints
) -> None:
    """Update in place the events whose p-value is limited by the number of shuffles.

    The p-values stay valid: one below MIN_EXCEEDANCES / shuffles always comes from the longer run.
    """
    required_count = math.ceil(np.count_nonzero(shuffle_counts) / ALPHA)
    while scorer.n_shuffles < required_count:
        p_values = records["p_values"][:, : len(scorer.kinds)].max(1)
        is_limited = (shuffle_counts == scorer.n_shuffles) & (p_values * scorer.n_shuffles < MIN_EXCEEDANCES)
        scorer = replace(scorer, n_shuffles=min(scorer.n_shuffles * MIN_EXCEEDANCES, required_count))
        records[is_limited] = scorer.score_events(events[is_limited])
        shuffle_counts[is_limited] = scorer.n_shuffles


def _get_codebook(decoders: Any) -> MarkCodebook | None:
    """Return the components of marks that one decoder, or a list or mapping of them, has."""
    each = (
        decoders.values()
        if isinstance(decoders, Mapping)
        else decoders
        if isinstance(decoders, list | tuple)
        else [decoders]
    )
    codebooks = [decoder.state_.codebook for decoder in each if isinstance(decoder, SpikeDecoder)]
    if any(codebooks) and len(codebooks) > 1:
        raise InputError(
            "each clusterless decoder quantises marks in its own way; give one decoder, with ",
            Argument("paths"),
            " or a track",
        )
    return codebooks[0] if codebooks else None
