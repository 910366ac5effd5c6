"""What the benchmarks share: the clock, the peers and the tables."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

# Peers make large temporaries, and run up to three times as fast if glibc does not hand them back each time.
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**32), "MALLOC_MMAP_THRESHOLD_": str(2**32)}


def best_seconds(call: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        time.sleep(0.2)  # lets the other library's spinning threads go to sleep
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def run_peer(package: str, task: str, **arrays: Any) -> dict[str, Any] | None:
    """Run `task` of peers/with_PACKAGE.py, or return None if that package is not installed.

    Its interpreter is $TOPOBAYES_PEERS/PACKAGE/bin/python if that exists, and else this one.
    """
    own = Path(os.environ.get("TOPOBAYES_PEERS", ""), package, "bin", "python")
    python = str(own) if own.exists() else sys.executable
    version = f"import importlib.metadata as m; print(m.version('{package}'))"
    found = subprocess.run([python, "-c", version], capture_output=True, text=True)
    if found.returncode:
        return None
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "input.npz"), **arrays)
        code = (
            f"import json, sys, numpy, peers.with_{package} as peer\n"
            f"result = peer.{task}(**numpy.load(sys.argv[1] + '/input.npz'))\n"
            "open(sys.argv[1] + '/result.json', 'w').write(json.dumps(result))"
        )
        done = subprocess.run(
            [python, "-c", code, folder],
            cwd=Path(__file__).parent,
            env=os.environ | KEEP_FREED_MEMORY,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"{package} failed:\n{done.stderr[-2000:]}")
        return json.loads(Path(folder, "result.json").read_text()) | {
            "name": f"{package} {found.stdout.strip()}"
        }


def public_recordings(kind: str) -> Path:
    """The folder `kind` of $TOPOBAYES_DATA. Without it, the benchmark ends here."""
    folder = Path(os.environ.get("TOPOBAYES_DATA", ""), kind)
    if not folder.is_dir():
        print("Set TOPOBAYES_DATA to the folder of public recordings.")
        sys.exit()
    return folder


def place_cells(rng: np.random.Generator, units: int, shape: tuple[int, ...]) -> np.ndarray:
    """(units, *shape) rate maps, each with one field of 5 to 25 Hz over a low background."""
    axes = np.meshgrid(*(np.arange(n) / n for n in shape), indexing="ij", sparse=True)
    fields = (np.exp(-sum((x - rng.random()) ** 2 for x in axes) / (2 * 0.07**2)) for _ in range(units))
    return np.array([rng.exponential(0.35) + 0.01 + rng.uniform(5, 25) * field for field in fields])


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|" + "---|" * len(cells))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def times(ratio: float | None) -> str:
    return "–" if ratio is None else f"{ratio:,.0f}×" if ratio >= 20 else f"{ratio:.1f}×"


def geometric_mean(ratios: list[float]) -> float | None:
    return float(np.exp(np.log(ratios).mean())) if ratios else None
