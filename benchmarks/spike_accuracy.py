"""Error and coverage on public recordings: trained on the first 70% of the tracking, tested on the rest."""

import warnings
from pathlib import Path

import numpy as np

import topobayes as tb
from harness import heading, public_recordings, row, run_peer

# name: file, which run epoch, bin size, min_speed, period
RECORDINGS = {
    "Open field": ("open_field", None, 2.5, 5, None),
    "Linear track": ("linear_track", None, 3, 5, None),
    "Short track A": ("hc3_track_a", 0, 3, 5, None),
    "Short track B": ("hc3_track_b", 0, 3, 5, None),
    "W maze, run 1": ("w_maze", 0, 3, 5, None),
    "W maze, run 2": ("w_maze", 1, 3, 5, None),
    "W maze, run 3": ("w_maze", 2, 3, 5, None),
    "T maze": ("t_maze_replay", None, 3, 5, None),
    "Head direction, degrees": ("head_direction", None, 6, 0, 360),
}
# On the mazes, the few settings of the peer that this script tries would not be a fair tuning.
PEER_RECORDINGS = ("Open field", "Linear track", "Short track A", "Short track B")
STEP = 0.05
TEXTBOOK = {"shrinkage": 0, "tempering": 1, "prior": "flat", "margin": 0}


def load(path: Path, run: int | None) -> tuple[tb.FlatSpikes, np.ndarray, np.ndarray, np.ndarray]:
    """Spikes, tracking, and the epochs in which the animal was on the maze."""
    with np.load(path) as file:
        spikes, times, position = (
            tb.FlatSpikes(file["spike_times"], file["spike_units"]),
            file["position_times"],
            file["position"],
        )
        epochs = (
            file["trials"]
            if "trials" in file
            else times[None, [0, -1]]
            if run is None
            else file["run_epochs"][[run]]
        )
    kept = (np.searchsorted(epochs.ravel(), times) % 2 == 1) & np.isfinite(position).all(1)
    return spikes, times[kept], position[kept], epochs


def compute_peer_errors(
    spikes: tb.FlatSpikes, whole: tb.Evaluation, cut: float, bin_size: float, by_direction: bool
) -> list[str]:
    """The filter's and smoother's error of replay_trajectory_classification, tuned on the test split."""
    is_tracked = np.isfinite(whole.truth).all(1)
    times, truth, is_scored = (
        whole.decoded.times[is_tracked],
        whole.truth[is_tracked],
        whole.scored[is_tracked],
    )
    trains = (np.sort(spikes.times[spikes.units == unit]) for unit in np.unique(spikes.units))
    counts = np.column_stack(
        [np.searchsorted(t, times + STEP / 2) - np.searchsorted(t, times - STEP / 2) for t in trains]
    )
    is_test, is_rising = times > cut, np.roll(truth[:, 0], -6) > np.roll(truth[:, 0], 6)
    peer = run_peer(
        "replay_trajectory_classification",
        "decode_with_each_setting",
        position=truth,
        counts=counts,
        is_training=is_scored,
        is_test=is_test,
        groups=is_rising * int(by_direction),
        bin_size=bin_size,
        variances=[1, 3, 9, 27, 81][: 5 if truth.shape[1] == 1 else 3],
        deviations=[bin_size, 2 * bin_size],
    )
    if not peer:
        return ["–", "–"]
    distances = (
        whole.grid.distance(peer[mode], truth[is_test])[:, is_scored[is_test]]
        for mode in ("filter", "smoother")
    )
    return [f"{np.median(each, axis=1).min():.1f}" for each in distances]


def get_error(result: tb.Evaluation) -> float:
    return min(result.median_error, result.median_map_error)


def format_result(result: tb.Evaluation) -> str:
    return f"{get_error(result):.1f} ({result.coverage():.0%})"


def main() -> None:
    directory = public_recordings("spikes")
    warnings.simplefilter("ignore", UserWarning)
    heading(
        "Recording", "Textbook", "Windowed", "Filter", "Smoother", "RTC's filter, smoother", "With directions"
    )
    for name, (file, run, bin_size, min_speed, period) in RECORDINGS.items():
        spikes, times, position, epochs = load(directory / f"{file}.npz", run)
        recording = spikes, times, np.degrees(position) if period else position
        cut = np.quantile(times, 0.7)
        train, test = epochs.clip(None, cut), epochs.clip(cut, None)
        textbook = (
            tb.SpikeDecoder(bin_size, 0.25, min_speed, period, smoothing=factor * bin_size, **TEXTBOOK)
            for factor in (0.5, 1, 1.5, 2.5)
        )
        results = [
            min(
                (tb.evaluate(each.fit(*recording, train), *recording, test) for each in textbook),
                key=get_error,
            )
        ]
        results.append(
            tb.evaluate(
                tb.SpikeDecoder(bin_size, 0.25, min_speed, period).fit(*recording, train), *recording, test
            )
        )
        decoder = tb.SpikeDecoder(bin_size, STEP, min_speed, period, "momentum").fit(*recording, train)
        results += [tb.evaluate(decoder, *recording, test, causal=causal) for causal in (True, False)]
        whole = tb.evaluate(decoder, *recording, epochs, causal=True)
        peer_cells = [
            ", ".join(compute_peer_errors(spikes, whole, cut, bin_size, by_direction))
            if name in PEER_RECORDINGS and (position.shape[1] == 1 or not by_direction)
            else "–"
            for by_direction in (False, True)
        ]
        row(name, *map(format_result, results), *peer_cells)


if __name__ == "__main__":
    main()
