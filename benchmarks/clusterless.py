"""Clusterless decoding beside peers, on `real` and on `simulated` tetrodes. Name one to run it alone."""

import resource
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import topobayes as tb
from harness import best_seconds, heading, public_recordings, row, run_peer, times

STEP = 0.02
PEER_SETTINGS = [(4, 6, 12), (1, 9, 12), (4, 9, 24)]  # variance per step, position s.d., mark s.d.


def run_peer_on(peer: str, spikes: tb.MarkedSpikes, **arguments: object) -> dict | None:
    return run_peer(
        peer,
        "decode_marks",
        spike_times=spikes.times,
        groups=spikes.group_ids,
        marks=spikes.marks,
        **arguments,
    )


def compare_on_tetrodes() -> None:
    with np.load(public_recordings("spikes") / "tetrode_arena.npz") as file:
        spikes = tb.MarkedSpikes(file["spike_times"], file["spike_groups"], file["spike_marks"])
        is_tracked = np.isfinite(file["position"]).all(1)
        clock, position = file["position_times"][is_tracked], file["position"][is_tracked]
    cut = clock[0] + 0.7 * np.ptp(clock)
    test = [cut, clock[-1]]
    heading("Smoother, 20 ms steps", "Median error, cm", "Seconds", "Peer's time / ours")
    for dynamics in ("momentum", "random_walk"):
        decoder = tb.SpikeDecoder(4, STEP, 5, dynamics=dynamics).fit(spikes, clock, position, [clock[0], cut])
        result, seconds = (
            tb.evaluate(decoder, spikes, clock, position, test),
            best_seconds(partial(decoder.predict, spikes, test)),
        )
        row(dynamics, f"{min(result.median_error, result.median_map_error):.1f}", f"{seconds:.2f}", "")
    arguments = {
        "times": clock[clock < cut],
        "position": position[clock < cut],
        "test_times": result.decoded.times - STEP / 2,
    }
    for name in ("non_local_detector", "replay_trajectory_classification"):
        if peer := run_peer_on(name, spikes, bin_size=4, settings=PEER_SETTINGS, **arguments):
            errors = np.median(
                np.linalg.norm(peer["estimates"] - result.truth, axis=2)[:, result.scored], axis=1
            )
            row(
                peer["name"],
                f"{errors.min():.1f}",
                f"{peer['seconds']:.2f}",
                times(peer["seconds"] / seconds),
            )


def measure_latency(decoder: tb.SpikeDecoder, spikes: tb.MarkedSpikes, ids: np.ndarray) -> float:
    paths = tb.c_library()
    with tempfile.TemporaryDirectory() as directory:
        program, model, rows = (Path(directory, name) for name in ("latency", "model", "spikes"))
        flags = [f"-I{paths.include_dir}", paths.library, f"-Wl,-rpath,{paths.library.parent}"]
        subprocess.run(
            ["cc", "-O2", Path(__file__).with_name("marks_latency.c"), *flags, "-o", program], check=True
        )
        decoder.save(model)
        np.column_stack([np.floor(spikes.times * 30_000), ids, spikes.marks]).tofile(rows)
        return float(subprocess.check_output([program, model, rows]))


def compare_on_simulation() -> None:
    """32 tetrodes of eight place cells, with as many noise spikes as bring each to 100 Hz, for 20 minutes."""
    rng, (trains, clock, position) = (
        np.random.default_rng(0),
        tb.simulate_recording(n_units=256, duration=1200),
    )
    noise_count = 120_000 - sum(map(len, trains.values())) // 32
    trains |= {256 + group: np.sort(rng.uniform(0, 1200, noise_count)) for group in range(32)}
    units, spike_times = (
        np.repeat(list(trains), list(map(len, trains.values()))),
        np.concatenate(list(trains.values())),
    )
    units, spike_times = units[np.argsort(spike_times)], np.sort(spike_times)
    marks = rng.normal(0, 10, (len(units), 4))
    marks += np.r_[rng.uniform(50, 250, (256, 4)), np.full((32, 4), 50)][units]
    spikes = tb.MarkedSpikes(spike_times, units % 32, marks)
    options = {
        "grid": [np.linspace(0, 100, 33)] * 2,
        "dynamics": "random_walk",
        "smoothing": 4,
        "shrinkage": 1,
    }
    start = time.perf_counter()
    decoder = tb.SpikeDecoder(None, 0.05, **options).fit(spikes, clock, position)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"\nFit of {len(units):,} spikes: {time.perf_counter() - start:.0f} s, {gigabytes:.2f} GB in all")
    count = np.searchsorted(spike_times, 101)
    first = tb.MarkedSpikes(spike_times[:count], spikes.group_ids[:count], marks[:count])
    seconds = best_seconds(lambda: decoder.predict(first, [0, 100], window=0.002)) / 100
    print(f"Smoother at 2 ms steps: {seconds:.4f} s per second of data")
    sorted_decoder = tb.SpikeDecoder(
        None, 0.05, tempering=1, diffusion=50, jump_rate=0.01, prior="flat", **options
    ).fit(trains, clock, position)
    latencies = (
        measure_latency(decoder, first, first.group_ids),
        measure_latency(sorted_decoder, first, units[:count]),
    )
    print(
        "p99 step from C: {:.1f} µs with marks, {:.1f} µs with the same spikes sorted".format(*latencies),
        flush=True,
    )
    arguments = {
        "times": clock,
        "position": position,
        "test_times": np.arange(0, 1, 0.002),
        "settings": [(0.1, 4, 12)],
    }
    if peer := run_peer_on("non_local_detector", spikes, bin_size=100 / 32, **arguments):
        print(f"{peer['name']}: {peer['seconds']:.1f} s per second, {times(peer['seconds'] / seconds)}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    parts = {"simulated": compare_on_simulation, "real": compare_on_tetrodes}
    for part in sys.argv[1:] or parts:
        parts[part]()
