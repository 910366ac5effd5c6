"""Switching dynamics beside both peers, and the cost of a momentum step."""

import numpy as np

import topobayes as tb
from harness import best_seconds, heading, row, run_peer, times

STEP, DURATION, PEER_DURATION = 0.002, 300, 40
SETTINGS = {"smoothing": 4, "shrinkage": 1, "tempering": 0.5, "prior": "flat"}
PEERS = ("replay_trajectory_classification", "non_local_detector")


def compare_switching(name: str, recording: tuple, bin_size: float) -> None:
    spikes, _, position = recording
    edges = STEP * np.arange(PEER_DURATION / STEP + 1)
    counts = np.column_stack([np.histogram(train, edges)[0] for train in spikes.values()])
    # The peers' speed depends only on their bins, which these positions make cover the environment.
    samples = np.random.default_rng(0).uniform(0, 100, (len(counts), position.shape[1]))
    peers = [
        run_peer(peer, "time_switching", position=samples, counts=counts, bin_size=bin_size, variance=18)
        for peer in PEERS
    ]
    grid = [np.arange(0, 100.1, bin_size)] * position.shape[1]
    decoder = tb.SpikeDecoder(
        None, 0.25, grid=grid, mask=np.ones([len(x) - 1 for x in grid]), **SETTINGS
    ).fit(*recording)
    options = {"window": STEP, "dynamics": "switching", "mode_speeds": {"continuous": 800}}  # 18 cm² a step
    seconds = (
        best_seconds(lambda: decoder.predict(spikes, [0, PEER_DURATION], **options)) * STEP / PEER_DURATION
    )
    cells = [
        f"{peer['seconds'] * 1e6:.0f} µs ({peer['bins']} bins), {times(peer['seconds'] / seconds)}"
        if peer
        else "–"
        for peer in peers
    ]
    row(f"{name}, {decoder.grid_.size} bins", f"{seconds * 1e6:.2f} µs", *cells)


def compare_momentum(name: str, recording: tuple, bin_size: float) -> None:
    def time_filter(dynamics: str) -> float:
        decoder = tb.SpikeDecoder(bin_size, 0.05, dynamics=dynamics).fit(*recording)
        mode_count = len(decoder.predict(recording[0], [0, 1]).mode_names)
        return (
            best_seconds(lambda: decoder.predict(recording[0], [0, DURATION], causal=True), 5)
            * 0.05
            / DURATION
            / mode_count
        )

    walk, momentum = time_filter("random_walk"), time_filter("momentum")
    row(name, f"{walk * 1e6:.2f}", f"{momentum * 1e6:.2f}", f"{momentum / walk:.2f}")


def main() -> None:
    spikes, position_times, position = tb.simulate_recording(duration=DURATION)
    cases = {
        "Track": ((spikes, position_times, position[:, :1]), 1.25),
        "Arena": ((spikes, position_times, position), 4),
    }
    heading("Switching smoother, 2 ms steps", "Time per step", *(f"{peer}: time, ratio" for peer in PEERS))
    for name, case in cases.items():
        compare_switching(name, *case)
    heading("Filter step", "Random walk, µs", "Momentum, µs per mode", "Ratio")
    for name, case in cases.items():
        compare_momentum(name, *case)


if __name__ == "__main__":
    main()
