"""tb.score_replay on 1,000 events × 1,000 shuffles, beside vectorised NumPy and neurospatial's loop."""

import math
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

import topobayes as tb
from harness import best_seconds, geometric_mean, heading, place_cells, row, run_peer, times

UNITS, BINS, WINDOWS, WINDOW, REACH = 100, 60, 10, 0.02, 3
EVENTS, SHUFFLES, NUMPY_EVENTS = 1000, 1000, 10
LINE_DIVISOR = 10  # the line score is timed on a tenth of the events
SCORES, KINDS = ("correlation", "line", "jump", "path_length"), ("time", "posterior", "units", "rate_maps")


class Vectorised:
    """All of an event's shuffles at once, as one (shuffles, windows, bins) array."""

    def __init__(self, rates: np.ndarray) -> None:
        self.rng, self.rates, self.logs = np.random.default_rng(0), rates, np.log(rates)
        self.rolled_rates, self.rolled_logs = self.rolls(rates), self.rolls(self.logs)
        rises = list(range(BINS + 1))
        while (rise := rises[-1] + math.ceil(rises[-1] / 16)) <= 4 * (BINS - 1):
            rises.append(rise)
        rising = np.array(
            [(x, x + r) for r in rises for x in range(math.ceil(r / 4) - r, BINS - math.ceil(r / 4))]
        )
        start, end = np.unique(np.vstack([rising, BINS - 1 - rising]), axis=0).T
        on_line = (
            np.rint(start + np.outer(np.linspace(0, 1, WINDOWS), end - start)).astype(int).clip(0, BINS - 1)
        )
        indices = (on_line + BINS * np.arange(WINDOWS)[:, None]).T.ravel()
        self.lines = sparse.csr_array((np.ones(indices.size), indices, WINDOWS * np.arange(len(start) + 1)))
        self.band = (np.abs(np.subtract.outer(np.arange(BINS), np.arange(BINS))) <= REACH).astype(float)

    @staticmethod
    def rolls(rows: np.ndarray) -> np.ndarray:
        return sliding_window_view(np.hstack([rows, rows]), BINS, axis=1)

    @staticmethod
    def normalized(scores: np.ndarray) -> np.ndarray:
        scores -= scores.max(-1, keepdims=True)
        np.exp(scores, out=scores)
        return np.divide(scores, scores.sum(-1, keepdims=True), out=scores)

    def shuffled(self, kind: str, counts: np.ndarray) -> np.ndarray:
        silence, active = WINDOW * self.rates.sum(0), np.flatnonzero(counts.any(0))
        posterior = self.normalized(counts @ self.logs - silence)
        if kind == "time":
            return posterior[self.rng.permuted(np.tile(np.arange(WINDOWS), (SHUFFLES, 1)), axis=1)]
        if kind == "posterior":
            return self.rolls(posterior)[
                np.arange(WINDOWS), self.rng.integers(BINS, size=(SHUFFLES, WINDOWS))
            ]
        if kind == "units":
            logs = self.logs[self.rng.permuted(np.tile(np.arange(UNITS), (SHUFFLES, 1)), axis=1)[:, active]]
        else:
            shifts = self.rng.integers(BINS, size=(SHUFFLES, UNITS))
            logs = self.rolled_logs[active, shifts[:, active]]
            silence = WINDOW * self.rolled_rates[np.arange(UNITS), shifts].sum(1, keepdims=True)
        return self.normalized(counts[:, active] @ logs - silence)

    def score(self, name: str, posteriors: np.ndarray) -> np.ndarray:
        if name == "correlation":
            t = np.arange(WINDOWS) - (WINDOWS - 1) / 2
            x, x2 = (posteriors.reshape(-1, BINS) @ np.arange(BINS)[:, None] ** [1.0, 2.0]).T.reshape(
                2, -1, WINDOWS
            )
            return np.abs(x @ t) / WINDOWS / np.sqrt(t.var() * (x2.mean(1) - x.mean(1) ** 2))
        if name == "line":
            bands = (posteriors.reshape(-1, BINS) @ self.band).reshape(len(posteriors), -1)
            return (self.lines @ bands.T).max(0) / WINDOWS
        steps = np.abs(np.diff(posteriors.argmax(2)))
        return steps.max(1) if name == "jump" else steps.sum(1)

    def run(self, name: str, kind: str, events: np.ndarray) -> None:
        for counts in events.astype(float):
            self.score(name, self.shuffled(kind, counts))


def main() -> None:
    rng = np.random.default_rng(0)
    rates = place_cells(rng, UNITS, (BINS,))
    places = np.linspace(*rng.uniform(0, BINS, (2, EVENTS)), WINDOWS).T.astype(int)
    counts = rng.poisson(rates.T[places] * WINDOW)
    centers = (np.arange(EVENTS)[:, None] + WINDOW * (np.arange(WINDOWS) + 0.5)).ravel()
    spikes = [np.repeat(centers, train) for train in counts.reshape(-1, UNITS).T]
    events = np.arange(EVENTS)[:, None] + np.array([0, WINDOWS * WINDOW])
    ours = partial(
        tb.score_replay,
        tb.SpikeDecoder.from_rates(rates, WINDOW),
        spikes,
        band=REACH,
    )
    peer = run_peer("neurospatial", "replay", rates=rates, counts=counts[0], window=WINDOW, shuffles=100)

    heading("Score", "Shuffle", "Seconds", "NumPy", peer["name"] if peer else "neurospatial")
    numpy, columns = Vectorised(rates), ([], [])
    for name in SCORES:
        for kind in KINDS:
            divisor = LINE_DIVISOR if name == "line" else 1
            subset = partial(ours, events[: EVENTS // divisor], WINDOW, SHUFFLES, score=name, shuffles=kind)
            seconds, rival_events = divisor * best_seconds(subset), counts[: NUMPY_EVENTS // divisor]
            rival = best_seconds(partial(numpy.run, name, kind, rival_events)) * EVENTS / len(rival_events)
            ratios = rival / seconds, peer and peer[f"{name} {kind}"] * EVENTS * SHUFFLES / seconds
            for column, ratio in zip(columns, ratios):
                column += [ratio] if ratio else []
            row(name, kind, f"{seconds:.3f}", *map(times, ratios))
    row("Geometric mean", "", "", *(times(geometric_mean(column)) for column in columns))


if __name__ == "__main__":
    main()
