"""tb.compute_unit_statistics on 1,000 units × 1,000 shuffles, beside vectorised NumPy's shuffles alone."""

from functools import partial

import numpy as np
from scipy.special import xlogy

import topobayes as tb
from harness import best_seconds, heading, row, times

UNITS, SHUFFLES, NUMPY_UNITS, SECONDS, SAMPLE_SECONDS = 1000, 1000, 10, 1200, 0.01


def compute_p_values(trains: list[np.ndarray], bins: np.ndarray) -> list[float]:
    """All of a unit's shifts at once: one look-up in two laps of the samples' `bins`, and one histogram."""
    bins = np.unique(bins, return_inverse=True)[1]
    occupancy, laps, p_values = np.bincount(bins), np.tile(bins, 2), []
    shifts = np.linspace(0, len(bins), SHUFFLES + 1, endpoint=False).astype(int)[:, None]
    for train in trains:
        cells = (
            laps[(train / SAMPLE_SECONDS).astype(int) + shifts]
            + len(occupancy) * np.arange(SHUFFLES + 1)[:, None]
        )
        counts = np.bincount(cells.ravel(), minlength=len(shifts) * len(occupancy)).reshape(len(shifts), -1)
        information = xlogy(counts, counts / occupancy).sum(1)
        p_values.append((information >= information[0]).mean())
    return p_values


def main() -> None:
    heading("Environment", "Spikes per unit", "Seconds", "NumPy")
    for name, ndim, bin_size in [("Track", 1, 2), ("Arena", 2, 4)]:
        spikes, position_times, position = tb.simulate_recording(n_units=UNITS, duration=SECONDS, ndim=ndim)
        decoder = tb.SpikeDecoder(
            bin_size, 0.25, smoothing=4, shrinkage=0.1, tempering=1, prior="flat", movement_modes=False
        )
        decoder.fit(spikes, position_times, position)
        samples = np.searchsorted(position_times, np.arange(0, SECONDS, SAMPLE_SECONDS)).clip(
            max=len(position) - 1
        )
        trains = [spikes[unit] for unit in decoder.units_]
        seconds = best_seconds(
            partial(tb.compute_unit_statistics, decoder, spikes, position_times, position), 2
        )
        rival = best_seconds(
            partial(
                compute_p_values, trains[:: UNITS // NUMPY_UNITS], decoder.grid_.locate(position[samples])
            ),
            2,
        )
        row(
            name,
            f"{np.mean([len(x) for x in trains]):,.0f}",
            f"{seconds:.2f}",
            times(rival * UNITS / NUMPY_UNITS / seconds),
        )


if __name__ == "__main__":
    main()
