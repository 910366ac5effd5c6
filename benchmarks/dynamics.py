"""The filter, the smoother and streams, beside replay_trajectory_classification and neurospatial."""

import re
import resource
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import topobayes as tb
from harness import best_seconds, heading, place_cells, row, run_peer, times

WINDOW, TICK_RATE, BIN_SIZE = 0.02, 30_000, 2.0


def stream_from_python(decoder: tb.SpikeDecoder, spikes: dict[int, np.ndarray], steps: int = 5000) -> float:
    ticks = (np.concatenate(list(spikes.values())) * TICK_RATE).astype(np.int64)
    units = np.repeat(list(spikes), [len(train) for train in spikes.values()])
    order, ends = np.argsort(ticks), round(WINDOW * TICK_RATE) * np.arange(1, steps + 1)
    cuts = np.searchsorted(ticks[order], ends)
    blocks = list(zip(np.split(ticks[order], cuts), np.split(units[order], cuts), ends.tolist()))

    def run() -> None:
        stream = decoder.stream(TICK_RATE, 0)
        for some_ticks, some_units, end in blocks:
            stream.push(some_ticks, some_units)
            _ = stream.advance(end).mean

    return best_seconds(run) / steps


def stream_from_c() -> dict[str, list[float]]:
    """The median, p99 and p99.9 step in µs, from stream_latency.c built against the installed library."""
    paths = tb.c_library()
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "latency"), Path(__file__).with_name("stream_latency.c")
        flags = [f"-I{paths.include_dir}", paths.library, f"-Wl,-rpath,{paths.library.parent}", "-lm"]
        subprocess.run(["cc", "-O2", source, *flags, "-o", program], check=True)
        lines = subprocess.run([program], capture_output=True, text=True, check=True).stdout.splitlines()
    return {line.split(":")[0]: [float(x) for x in re.findall(r"([\d.]+) us", line)] for line in lines}


def smooth_an_hour() -> tuple[float, float]:
    """Seconds, and the MB by which peak memory rises, for 1,000 units at 5 Hz on 64 × 64 bins."""
    rng = np.random.default_rng(0)
    rates = place_cells(rng, 1000, (64, 64))
    spikes = [np.sort(rng.uniform(0, 3600, 5 * 3600)) for _ in rates]
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    tb.SpikeDecoder.from_rates(rates, WINDOW, dynamics="random_walk", diffusion=30).predict(spikes, [0, 3600])
    return time.perf_counter() - start, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def main() -> None:
    spikes, position_times, position = tb.simulate_recording(n_units=200, duration=600)
    edges = [np.arange(0, 101, BIN_SIZE)] * 2
    decoder = tb.SpikeDecoder(
        None, WINDOW, dynamics="random_walk", grid=edges, mask=np.ones((50, 50)), diffusion=6 / WINDOW
    )
    decoder.fit(spikes, position_times, position)
    steps = len(position_times)
    counts = np.column_stack([np.histogram(train, steps, (0, 600))[0] for train in spikes.values()])
    peer = run_peer(
        "replay_trajectory_classification", "steps", position=position, counts=counts, bin_size=BIN_SIZE
    )

    heading("200 units, 2,500 bins", "µs a step", f"{peer['name']}, {peer['bins']} bins" if peer else "Peer")
    for name, seconds in {
        "filter": best_seconds(lambda: decoder.predict(spikes, [0, 600], causal=True)) / steps,
        "smoother": best_seconds(lambda: decoder.predict(spikes, [0, 600])) / steps,
        "filter, streamed from Python": stream_from_python(decoder, spikes),
    }.items():
        row(name, f"{seconds * 1e6:.1f}", times(peer and peer[name.split(",")[0]] / seconds))

    if shutil.which("cc"):
        single = run_peer(
            "neurospatial", "single_windows", rates=decoder.rates_, counts=counts[:200], window=WINDOW
        )
        rivals = {"filter": peer and peer["filter"], "windowed": single and single["seconds"]}
        heading("A step from C", "Median µs", "p99", "p99.9", "Peer's mean step, µs", "Peer / p99")
        for name, figures in stream_from_c().items():
            rival = rivals[name] and rivals[name] * 1e6
            row(name, *figures, f"{rival:.0f}" if rival else "–", times(rival and rival / figures[1]))

    with ProcessPoolExecutor(1, get_context("forkserver")) as fresh:
        seconds, megabytes = fresh.submit(smooth_an_hour).result()
    print(f"\nSmoothing an hour of 1,000 units on 64 × 64 bins: {seconds:.1f} s, {megabytes:.0f} MB more.")


if __name__ == "__main__":
    main()
