"""tb.decode beside tuned NumPy, neurospatial and pynapple."""

from functools import partial

import numpy as np
from scipy import sparse

import topobayes as tb
from harness import best_seconds, geometric_mean, heading, place_cells, row, run_peer, times

# units, grid, window in seconds, windows
WORKLOADS = [
    (60, (100,), 0.02, 200_000),
    (150, (48, 48), 0.02, 30_000),
    (300, (40, 60), 0.25, 20_000),
    (900, (70, 60), 0.02, 15_000),
    (1100, (16, 16, 16), 0.25, 10_000),
]


def with_numpy(rates: np.ndarray, counts: np.ndarray, window: float, matrix: type, keep: bool) -> np.ndarray:
    """MAP and mean, in blocks that fit the cache, by a dense or a sparse product."""
    table = np.log(rates.reshape(len(rates), -1))
    silence, centers = window * rates.sum(0).ravel(), np.argwhere(np.ones(rates.shape[1:])).astype(float)
    block = max(64, 2**19 // len(centers))
    estimates = np.empty((2, len(counts), centers.shape[1]))
    posterior = np.empty((len(counts) * keep, len(centers)))
    for first in range(0, len(counts), block):
        rows = slice(first, first + block)
        weights = matrix(counts[rows], dtype=float) @ table
        weights -= silence
        best = weights.argmax(1)
        weights -= np.take_along_axis(weights, best[:, None], 1)
        total = np.exp(weights, out=weights).sum(1, keepdims=True)
        estimates[:, rows] = centers[best], weights @ centers / total
        if keep:
            np.divide(weights, total, out=posterior[rows])
    return estimates


def main() -> None:
    rng, columns = np.random.default_rng(0), [[], [], [], []]
    heading(
        "Units, bins, window", "µs a window", "NumPy", "NumPy, with posterior", "neurospatial", "pynapple"
    )
    for units, shape, window, windows in WORKLOADS:
        rates = place_cells(rng, units, shape)
        counts = rng.poisson(window * rates.reshape(units, -1).T[rng.integers(rates[0].size, size=windows)])
        ours = partial(tb.decode, rates, counts, window, silent="decode")
        assert np.allclose(ours().mean, with_numpy(rates, counts, window, sparse.csr_array, False)[1])
        seconds, ratios = best_seconds(ours, 5), []
        for keep in (False, True):
            forms = (
                partial(with_numpy, rates, counts, window, form, keep)
                for form in (np.asarray, sparse.csr_array)
            )
            ratios.append(
                min(best_seconds(form, 2) for form in forms) / best_seconds(partial(ours, posterior=keep), 5)
            )
        # pynapple holds windows × bins × units numbers, so it gets only as many windows as fit in 1 GB.
        for package, some in (("neurospatial", windows), ("pynapple", 2**27 // rates.size)):
            peer = run_peer(package, "decode", rates=rates, counts=counts[:some], window=window)
            ratios.append(peer and peer["seconds"] / len(counts[:some]) / (seconds / windows))
        for column, ratio in zip(columns, ratios):
            column += [ratio] if ratio else []
        work = f"{units}, {' × '.join(map(str, shape))}, {window * 1000:.0f} ms"
        row(work, f"{seconds / windows * 1e6:.2f}", *map(times, ratios))
    row("Geometric mean", "", *(times(geometric_mean(column)) for column in columns))


if __name__ == "__main__":
    main()
