"""Each public call on a tiny, a usual and a ten-times input, to find one that grows faster than its job."""

import argparse
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import topobayes as tb
from harness import best_seconds, heading, row, times

Calls = Iterator[tuple[str, Callable[[], object]]]
DURATIONS = (20, 470, 4700)
BOXES = ((7, 6, 5), (23, 29, 21), (50, 62, 45))


def spike_calls(duration: float, folder: Path) -> Calls:
    recording = spikes, _, position = tb.simulate_recording(83, duration)
    whole, rng = [0, duration], np.random.default_rng(0)
    windowed, walk = tb.SpikeDecoder(2.7, 0.23), tb.SpikeDecoder(2.7, 0.033, dynamics="random_walk")
    yield "fit", lambda: windowed.fit(*recording)
    yield "fit, random walk", lambda: walk.fit(*recording)
    yield "predict", lambda: windowed.predict(spikes, whole)
    yield "predict, with regions", lambda: windowed.predict(spikes, whole, levels=[0.5, 0.95])
    yield "predict, filter", lambda: walk.predict(spikes, whole, causal=True)
    yield "predict, smoother", lambda: walk.predict(spikes, whole)
    yield "predict, path", lambda: walk.predict(spikes, whole, path=True)
    short = np.arange(0, duration - 1, 0.5)[:, None] + [0, 0.3]
    yield "predict, short epochs", lambda: walk.predict(spikes, short)
    yield "evaluate", lambda: tb.evaluate(walk, *recording)
    yield "cross_validate", lambda: tb.cross_validate(windowed, *recording)

    counts = rng.poisson(0.07, (int(duration / 0.033), 83))
    for name, form in {
        "int64": counts,
        "uint8": counts.astype("u1"),
        "float32, column order": counts.astype("f4", "F"),
    }.items():
        yield f"decode, {name}", lambda form=form: tb.decode(windowed.rates_, form, 0.033)
    yield "Stream.push_counts", lambda: walk.stream(30_000, 0).push_counts(counts)

    angles = np.linspace(0, 6, 300)
    spiral = 50 + 7 * angles[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    paths = {"first": position[:500:10]}
    yield "linearize, 300 corners", lambda: tb.linearize(position, spiral)
    yield "find_bursts", lambda: tb.find_bursts(spikes, whole)
    yield "extend_to_bursts", lambda: tb.extend_to_bursts(spikes, short[::4])
    yield "score_replay, path", lambda: tb.score_replay(windowed, spikes, short[::20], paths=paths)
    yield "score_replay, arena", lambda: tb.score_replay(windowed, spikes, short[::40])
    yield "SpikeDecoder.save", lambda: walk.save(folder / "decoder")
    yield "SpikeDecoder.load", lambda: tb.SpikeDecoder.load(folder / "decoder")


def tlsa_calls(box: tuple[int, ...], folder: Path) -> Calls:
    n_sources = 2 if box == BOXES[0] else 13
    study = tb.simulate_study(n_sources, 5, box, 72, 3)
    rest, rng = tb.simulate_study(n_sources, 2, box, 72, None), np.random.default_rng(0)
    arguments, images, runs = (study.images, study.coords, study.design), study.images[0], np.arange(72) // 12
    scattered = study.coords + rng.uniform(-0.3, 0.3, study.coords.shape)
    singles = [each.astype("f4", "F") for each in study.images]
    model, factors = tb.TLSA(n_sources), tb.TLSA(n_sources)
    yield "TLSA.fit", lambda: model.fit(*arguments, runs=[runs] * 5)
    yield "TLSA.fit, float32, column order", lambda: tb.TLSA(n_sources).fit(singles, *arguments[1:])
    yield "TLSA.fit, scattered", lambda: tb.TLSA(n_sources).fit(study.images, scattered, study.design)
    yield "TLSA.fit, spatiotemporal", lambda: tb.TLSA(n_sources, "spatiotemporal").fit(*arguments)
    yield "TLSA.fit, no design", lambda: factors.fit(rest.images, rest.coords)

    subject, free = model.subjects_[0], factors.subjects_[0]
    yield "basis", subject.basis
    yield "transform", lambda: free.transform(images)
    yield "inverse_transform", lambda: free.inverse_transform(free.weights)
    yield "connectivity", free.connectivity
    yield "decode_discrete", lambda: subject.decode_discrete(images, np.eye(3))
    yield "decode_continuous", lambda: subject.decode_continuous(images)
    yield "decode_map", lambda: subject.decode_map(images, lambda x: -np.abs(x).sum())
    volumes = subject.volume_decoder(np.eye(3))
    yield "VolumeDecoder.push × 72", lambda: list(map(volumes.push, images))
    yield "contrast", lambda: model.contrast([1, -1, 0])
    labelled = images, study.coords, np.eye(3)[np.arange(72) % 3]
    yield "cross_decode", lambda: tb.cross_decode(tb.TLSA(n_sources), *labelled, runs=runs)
    yield (
        "choose_n_sources",
        lambda: tb.choose_n_sources([1, 2, n_sources + 1], images, study.coords, study.design[0], runs=runs),
    )
    yield "TLSA.save", lambda: model.save(folder / "fit")
    yield "TLSA.load", lambda: tb.TLSA.load(folder / "fit")


def measure(calls: Calls, threads: tuple[int, ...]) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {}
    for name, call in calls:
        for count in threads:
            with threadpool_limits(count):
                first = best_seconds(call, 1)
                seconds.setdefault(name, []).append(min(first, best_seconds(call, 1)) if first < 2 else first)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["spikes", "tlsa"])
    only = parser.parse_args().only
    warnings.simplefilter("ignore", UserWarning)
    heading("Call", "Tiny, ms", "Usual, ms", "Ten times, ms", "Growth", "Gain from a second thread")
    for name, calls, sizes in ("spikes", spike_calls, DURATIONS), ("tlsa", tlsa_calls, BOXES):
        if only not in (None, name):
            continue
        with tempfile.TemporaryDirectory() as folder:
            tiny, usual, large = (
                measure(calls(size, Path(folder)), (2, 1) if size == sizes[1] else (2,)) for size in sizes
            )
        for call, (two, one) in usual.items():
            milliseconds = (f"{1e3 * seconds:,.1f}" for seconds in (*tiny[call], two, *large[call]))
            row(call, *milliseconds, times(large[call][0] / two), times(one / two))


if __name__ == "__main__":
    main()
