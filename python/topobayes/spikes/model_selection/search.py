"""Learning a decoder's settings from held-out blocks of its training data."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._utils.progress import show_progress
from ..._utils.types import Floats
from ..encoding.movement_modes import compute_running_speed
from ..encoding.training_data import TrainingData
from ..settings import DEFAULT_JUMP_RATE, DecoderSettings
from .scoring import COVERAGE_LEVEL, HeldOutScorer

COVERAGE_WEIGHT = 10.0  # penalty per unit of coverage below COVERAGE_LEVEL
ERROR_WEIGHT = 2.0  # penalty per unit of mean log distance
MIN_SCORE_GAIN = 0.003  # smaller improvements are treated as noise
SEARCH_FACTORS = (2.0, 2.0, 2**0.5)
SEARCH_RANGE = {
    "tempering": (1 / 256, 4),
    "diffusion": (1 / 64, 64),
    "smoothing": (1 / 8, 8),
    "prior_exponent": (1 / 8, 2),
    "shrinkage": (1 / 64, 64),
    "jump_rate": (1 / 16, 256),
}
"""The settings in the order of the search, and their bounds as multiples of the initial value."""

DIFFUSION_LAG_SECONDS = 0.5  # over which the tracking's variance is measured
MIN_DIFFUSION_BINS = 0.1  # bins² per second
MODE_DIFFUSION_FRACTION = 0.5  # of that variance; the modes' drift explains the rest
SMOOTHING_WIDTHS_PER_AXIS = 40  # on a finer grid, the initial smoothing is wider than one bin

# With modes of movement the initial settings are close to the best, so only a significant gain changes them.
MODE_SEARCH_STEPS = {"smoothing": 2, "tempering": 2, "diffusion": 4}
MIN_Z_SCORE = 3.0
BATCH_COUNT = 20  # of consecutive windows, whose mean errors are taken as independent
SMOOTHER_FACTORS = {"tempering": 0.4, "diffusion": 0.7}  # a smoother pools twice the correlated evidence
NOISE_SECONDS = 0.25  # the initial position noise is the distance run in this time
NOISE_FACTORS = (0.25, 0.5, 1, 1.5, 2.25, 3.4)  # the multiples of it that calibration chooses between


def compute_initial_settings(data: TrainingData, uses_modes: bool) -> DecoderSettings:
    """Return default settings, scaled to the grid's spacing and the recording's movement."""
    grid, segments, lag = data.grid, data.segments, DIFFUSION_LAG_SECONDS
    starts, weights = segments.edges[:-1], segments.seconds
    displacements = grid.project_onto_axes(
        data.tracking.compute_displacement(starts, starts + lag), segments.bins
    )
    variance = np.average(displacements**2, axis=0, weights=weights) / lag
    diffusion = np.maximum(
        variance * (MODE_DIFFUSION_FRACTION if uses_modes else 1), MIN_DIFFUSION_BINS * grid.spacing**2
    )
    indices = np.unravel_index(segments.bins[segments.bins >= 0], grid.shape)
    for a in grid.categorical:
        diffusion[a] = (np.count_nonzero(np.diff(indices[a])) + 1) / weights.sum()
    visited_extent = min((len(np.unique(indices[a])) for a in np.flatnonzero(grid.continuous)), default=0)
    bin_widths = grid.spacing * grid.continuous
    settings = DecoderSettings(
        smoothing=tuple((max(1.0, visited_extent / SMOOTHING_WIDTHS_PER_AXIS) * bin_widths).tolist()),
        shrinkage=0.125,
        tempering=0.25,
        prior_exponent=1.0,
        diffusion=tuple(diffusion.tolist()),
        jump_rate=DEFAULT_JUMP_RATE,
    )
    if not uses_modes:
        return settings
    noise = (
        np.maximum(NOISE_SECONDS * compute_running_speed(data.tracking, segments), bin_widths)
        * grid.continuous
    )
    return replace(
        settings,
        smoothing=tuple((max(1.0, visited_extent / (2 * SMOOTHING_WIDTHS_PER_AXIS)) * bin_widths).tolist()),
        shrinkage=1.0,
        tempering=0.5,
        prior_exponent=1.5,
        jump_rate=DEFAULT_JUMP_RATE / 10,
        position_noise=tuple(noise.tolist()),
    )


def select_settings(
    scorer: HeldOutScorer, initial: DecoderSettings, free: Collection[str]
) -> tuple[DecoderSettings, DecoderSettings]:
    """Return the settings of the filter and of the smoother, with the `free` ones learned."""
    if scorer.uses_modes:
        return _select_with_modes(scorer, initial, free)

    def compute_score(settings: DecoderSettings, causal: bool) -> float:
        log_posterior, log_errors, coverage = scorer.compute_scores(settings, causal)
        return (
            log_posterior
            - ERROR_WEIGHT * float(log_errors.mean())
            - COVERAGE_WEIGHT * max(0.0, COVERAGE_LEVEL - coverage)
        )

    names = [name for name in SEARCH_RANGE if name in free]
    settings = search_settings(partial(compute_score, causal=True), initial, names)
    if not scorer.config.dynamics:
        return settings, settings
    names = [name for name in SMOOTHER_FACTORS if name in free]
    return settings, search_settings(partial(compute_score, causal=False), settings, names)


def _select_with_modes(
    scorer: HeldOutScorer, initial: DecoderSettings, free: Collection[str]
) -> tuple[DecoderSettings, DecoderSettings]:
    """Search for accuracy alone, and then calibrate."""

    def search(best: DecoderSettings) -> DecoderSettings:
        for name in (name for name in MODE_SEARCH_STEPS if name in free):
            low, high = SEARCH_RANGE[name]
            for factor in (1 / MODE_SEARCH_STEPS[name], MODE_SEARCH_STEPS[name]):
                start, total = best, factor
                while low <= total <= high:
                    trial = scale_setting(best, name, factor)
                    if not is_more_accurate(
                        *(scorer.compute_scores(each).log_errors for each in (trial, best))
                    ):
                        break
                    best, total = trial, total * factor
                if best is not start:
                    break
        return best

    def calibrate(settings: DecoderSettings, causal: bool) -> DecoderSettings:
        if "position_noise" not in free:
            return settings
        return calibrate_coverage(lambda trial: scorer.compute_scores(trial, causal).coverage, settings)

    best = search(initial)
    settings = calibrate(best, causal=True)
    if not scorer.config.dynamics:
        return settings, settings
    # A smoother is more sensitive than a filter to a diffusion that is too low.
    best = replace(best, diffusion=max(best.diffusion or (), initial.diffusion or ()))
    for name in SMOOTHER_FACTORS.keys() & free:
        best = scale_setting(best, name, SMOOTHER_FACTORS[name])
    return settings, calibrate(best, causal=False)


def is_more_accurate(log_errors: Floats, reference: Floats) -> bool:
    """Return whether a paired test finds the mean of `log_errors` below that of `reference`."""
    gains = np.array([batch.mean() for batch in np.array_split(reference - log_errors, BATCH_COUNT)])
    return bool(gains.mean() > MIN_Z_SCORE * gains.std(ddof=1) / BATCH_COUNT**0.5)


def scale_setting(settings: DecoderSettings, name: str, factor: float) -> DecoderSettings:
    """Return `settings` with one of them, a number or one for each axis, multiplied by `factor`."""
    value = getattr(settings, name)
    scaled: Any = tuple(x * factor for x in value) if isinstance(value, tuple) else value * factor
    return replace(settings, **{name: scaled})


def search_settings(
    score: Callable[[DecoderSettings], float],
    initial: DecoderSettings,
    names: Sequence[str],
) -> DecoderSettings:
    """Maximize `score` by coordinate search on a log scale over the settings in `names`."""

    def apply_exponents(exponents: dict[str, float]) -> DecoderSettings:
        settings = initial
        for name, exponent in exponents.items():
            settings = scale_setting(settings, name, 2**exponent)
        return settings

    best = dict.fromkeys(names, 0.0)
    for factor, name in show_progress(
        [(f, name) for f in SEARCH_FACTORS for name in names], "Choosing settings"
    ):
        low, high = np.log2(SEARCH_RANGE[name])
        for sign in (-1, 1):
            start, step = best, sign * round(float(np.log2(factor)), 3)
            while low <= best[name] + step <= high:
                trial = best | {name: best[name] + step}
                if score(apply_exponents(best)) + MIN_SCORE_GAIN >= score(apply_exponents(trial)):
                    break
                best = trial
            if best is not start:
                break
    return apply_exponents(best)


def calibrate_coverage(
    compute_coverage: Callable[[DecoderSettings], float], settings: DecoderSettings
) -> DecoderSettings:
    """Scale the position noise until the coverage crosses COVERAGE_LEVEL, and interpolate there."""
    factor, coverage, start = 1.0, compute_coverage(settings), NOISE_FACTORS.index(1)
    for trial_factor in (
        NOISE_FACTORS[start + 1 :] if coverage < COVERAGE_LEVEL else NOISE_FACTORS[start - 1 :: -1]
    ):
        trial_coverage = compute_coverage(scale_setting(settings, "position_noise", trial_factor))
        if (trial_coverage < COVERAGE_LEVEL) != (coverage < COVERAGE_LEVEL):
            factor += (trial_factor - factor) * (COVERAGE_LEVEL - coverage) / (trial_coverage - coverage)
            break
        factor, coverage = trial_factor, trial_coverage
    return scale_setting(settings, "position_noise", factor)
