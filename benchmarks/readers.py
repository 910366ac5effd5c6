"""Reading spikes with `topobayes.io.read_spikes`, against the bare library call for each format."""

import argparse
import logging
import tempfile
import time
from collections.abc import Callable
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pynwb
from hdmf.common import VectorData, VectorIndex

from topobayes.io import read_spikes

N_UNITS = 300
SAMPLE_RATE = 30_000


def write_nwb(path: Path, samples: np.ndarray, units: np.ndarray) -> Path:
    by_unit = samples[np.argsort(units, kind="stable")] / SAMPLE_RATE
    times = VectorData(name="spike_times", description="seconds", data=by_unit)
    ends = VectorIndex(name="spike_times_index", data=np.bincount(units).cumsum(), target=times)
    file = pynwb.NWBFile("benchmark", "benchmark", datetime.now(timezone.utc))
    file.units = pynwb.misc.Units(name="units", id=np.arange(N_UNITS), columns=[times, ends])
    with pynwb.NWBHDF5IO(path, "w") as io:
        io.write(file)
    return path


def read_bare_nwb(path: Path) -> object:
    with pynwb.NWBHDF5IO(path, "r") as io:
        units = io.read().units
        return units.id.data[:], units.spike_times.data[:], units.spike_times_index.data[:]


def write_phy(directory: Path, samples: np.ndarray, units: np.ndarray, n_noise: int = 0) -> Path:
    directory.mkdir()
    np.save(directory / "spike_times.npy", samples)
    np.save(directory / "spike_clusters.npy", units)
    (directory / "params.py").write_text(f"sample_rate = {SAMPLE_RATE}\n")
    rows = (f"{unit}\t{'noise' if unit < n_noise else 'good'}\n" for unit in range(N_UNITS))
    (directory / "cluster_group.tsv").write_text("cluster_id\tgroup\n" + "".join(rows))
    return directory


def read_bare_phy(directory: Path) -> object:
    return np.load(directory / "spike_times.npy") / SAMPLE_RATE, np.load(directory / "spike_clusters.npy")


def write_csv(path: Path, samples: np.ndarray, units: np.ndarray) -> Path:
    pyarrow.csv.write_csv(pa.table({"time": np.round(samples / SAMPLE_RATE, 6), "unit": units}), path)
    return path


def read_bare_csv(path: Path) -> object:
    return [column.to_numpy() for column in pyarrow.csv.read_csv(path).columns]


def measure_seconds(read: Callable[[Path], object], path: Path) -> float:
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spikes", type=int, default=10_000_000)
    n_spikes = parser.parse_args().spikes
    logging.disable()
    rng = np.random.default_rng(0)
    samples = np.sort(rng.integers(0, 3600 * SAMPLE_RATE, n_spikes)).astype(np.uint64)
    units = rng.integers(0, N_UNITS, n_spikes).astype(np.int32)
    formats = [
        ("NWB", "pynwb", "spikes.nwb", write_nwb, read_bare_nwb),
        ("Phy", "numpy.load, in seconds", "phy", write_phy, read_bare_phy),
        (
            "Phy, a tenth noise",
            "the same, unfiltered",
            "curated",
            partial(write_phy, n_noise=30),
            read_bare_phy,
        ),
        ("CSV", "pyarrow.csv, to NumPy", "spikes.csv", write_csv, read_bare_csv),
    ]
    print(f"| {n_spikes:,} spikes | Bare read | Bare (ms) | read_spikes (ms) | Ratio |")
    print("|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as directory:
        for name, library, file, write, bare in formats:
            path = write(Path(directory) / file, samples, units)
            bare_ms, reader_ms = 1e3 * np.min(
                [(measure_seconds(bare, path), measure_seconds(read_spikes, path)) for _ in range(7)], axis=0
            )
            print(f"| {name} | {library} | {bare_ms:.0f} | {reader_ms:.0f} | {reader_ms / bare_ms:.2f} |")


if __name__ == "__main__":
    main()
