"""How near each kernel comes to this machine's arithmetic or memory limit, on one thread.

The limits are NumPy's: a large matrix product, and one pass over an array far larger than the cache. Each
input is chosen so that nothing is pruned and the count of operations is known.
"""

from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

import topobayes as tb
from harness import best_seconds, heading, row
from topobayes._core import tlsa as core
from topobayes.tlsa.basis import Basis

Work = tuple[float, Callable[[], object]]
"""A count of floating-point operations or of bytes, and the call that gets through them."""

# For each bin: a maximum, a subtraction, exp (9 multiply-adds and 3 more), a sum and 4 multiply-adds.
SUMMARY_OPERATIONS = 32


def decoding(spikes: int, windows: int) -> Work:
    rng, units, shape = np.random.default_rng(0), 200, (48, 48)
    rates = rng.uniform(1, 1.1, (units, *shape))
    counts = rng.permuted(np.tile(np.arange(units) < spikes, (windows, 1)), axis=1)
    operations = windows * rates[0].size * (2 * spikes + SUMMARY_OPERATIONS)
    return operations, lambda: tb.decode(rates, counts, 0.02)


def scanning(large: np.ndarray) -> Work:
    counts = large.reshape(-1, 1000)
    counts[:], counts[:, 7] = 0, 1
    return counts.nbytes, lambda: tb.decode(np.ones((1000, 32)), counts, 0.02)


def keeping_posterior(large: np.ndarray) -> Work:
    counts = np.ones((large.size // 2500, 2))
    return large.nbytes, lambda: tb.decode(np.ones((2, 50, 50)), counts, 0.02, posterior=True)


def reducing(large: np.ndarray) -> Work:
    images = large.reshape(-1, 50_000)
    design, products = np.ones((len(images), 4)), np.zeros((4, images.shape[1]))
    none = np.empty((0, 0), np.float32), [-1] * len(images)
    return images.nbytes, lambda: core.accumulate_products(design, images, products, *none)


def projecting() -> Work:
    rng, basis, sources, rows = np.random.default_rng(0), Basis("spatial"), 100, 300
    coords = rng.random((45_000, 3))
    subject = basis.allocate_subject_data(basis.build_geometry(coords), coords, rows)
    subject.set_rows(0, rng.random((rows, len(coords))))
    operations = len(coords) * sources * (2 * rows + sources)
    return operations, lambda: subject.project(np.pad(rng.random((sources, 3)), ((0, 0), (0, 1))), 1.0)


def main() -> None:
    square, large = np.ones((1500, 1500)), np.ones(50_000_000)
    limits: dict[str, Work] = {
        "GFLOP/s": (2 * 1500**3, lambda: square @ square),
        "GB/s read": (large.nbytes, large.max),
        "GB/s written": (large.nbytes, lambda: np.ones(large.size)),
    }
    heading("Kernel", "Reaches", "Limit", "Share")
    for name, unit, work in [
        ("Likelihood and summary, 4 spikes a window", "GFLOP/s", decoding(4, 60_000)),
        ("Likelihood and summary, 100 spikes a window", "GFLOP/s", decoding(100, 10_000)),
        ("Scanning dense counts", "GB/s read", scanning(large)),
        ("Keeping the posterior", "GB/s written", keeping_posterior(large)),
        ("TLSA, reducing images by a design", "GB/s read", reducing(large)),
        ("TLSA, images × sources", "GFLOP/s", projecting()),
    ]:
        with threadpool_limits(1):
            ours, limit = (count / best_seconds(call, 5) / 1e9 for count, call in (work, limits[unit]))
        row(name, f"{ours:.1f} {unit}", f"{limit:.1f}", f"{ours / limit:.0%}")


if __name__ == "__main__":
    main()
