"""Direction, speed and closed-loop triggers on sweeps that are simulated through real rate maps."""

import numpy as np

import topobayes as tb
from harness import heading, public_recordings, row

EVENTS, TICK_RATE, GAIN = 300, 1000, 4  # GAIN: the rates in an event, relative to running
SWEEP_TICKS, DWELL_TICKS = 200, 150
W_MAZE = tb.TrackGraph(
    [(181, 150), (181, 74), (215, 74), (215, 150), (246, 74), (246, 150)],
    [(3, 2), (2, 1), (1, 0), (2, 4), (4, 5)],  # away from the centre well
)


def fit_decoder(name: str) -> tb.SpikeDecoder:
    file = np.load(public_recordings("spikes") / f"{name}.npz")
    decoder = tb.SpikeDecoder(3, 0.25, min_speed=5, track=W_MAZE if name == "w_maze" else None)
    spikes = tb.FlatSpikes(file["spike_times"], file["spike_units"])
    epoch = file["run_epochs"][0] if "run_epochs" in file else None
    return decoder.fit(spikes, file["position_times"], file["position"], epoch)


def simulate_spikes(rng: np.random.Generator, rates: np.ndarray, start_tick: int) -> np.ndarray:
    """Return the (2, spikes) ticks and unit rows for (units, ticks) `rates`."""
    rows, ticks = np.nonzero(counts := rng.poisson(rates / TICK_RATE))
    return np.repeat([start_tick + ticks, rows], counts[rows, ticks], axis=1)


def measure_sweeps(rng: np.random.Generator, decoder: tb.SpikeDecoder, dwell_ticks: int) -> list[str]:
    """Sweep along the whole track either way, through the maps of either running direction."""
    visited = np.flatnonzero(decoder.occupancy_)
    bins = np.linspace(visited[0], visited[-1] + 0.999, SWEEP_TICKS).astype(int)
    is_rising, uses_rising_maps = rng.random((2, EVENTS)) < 0.5
    events = []
    for event in range(EVENTS):
        path = np.pad(bins if is_rising[event] else bins[::-1], (0, dwell_ticks), "edge")
        maps = decoder.mode_rates_["forward" if uses_rising_maps[event] else "backward"]
        events.append(simulate_spikes(rng, GAIN * maps[:, path], event * TICK_RATE))
    ticks, rows = np.hstack(events)
    spikes = tb.FlatSpikes(
        (ticks + 0.5) / TICK_RATE, np.array(decoder.units_)[rows], dict.fromkeys(decoder.units_, (0, EVENTS))
    )
    intervals = np.arange(EVENTS)[:, None] + np.array([0, len(path) / TICK_RATE])
    replay = tb.score_replay(decoder, spikes, intervals, n_shuffles=200)
    is_detected = replay.p_value < 0.05
    is_correct = replay.direction == np.where(is_rising == uses_rising_maps, "forward", "reverse")
    speed = (
        np.where(is_rising, 1, -1)
        * (np.ptp(visited) + 1)
        * decoder.grid_.spacing[0]
        * TICK_RATE
        / SWEEP_TICKS
    )
    error = np.median(np.abs(replay.speed / speed - 1)[is_detected])
    return [f"{is_detected.mean():.0%}", f"{is_correct[is_detected].mean():.1%}", f"{error:.1%}"]


def measure_trigger(rng: np.random.Generator, decoder: tb.SpikeDecoder, routes: list[list[int]]) -> list[str]:
    """Play rest with a sweep every 2 s, alternately along two `routes`. The first ends in the target."""
    edge_index, target_edge = decoder.grid_.bin_edge_index, routes[0][-1]
    background = decoder.state_.mean_rates[:, None]
    stream = decoder.stream(
        TICK_RATE, 0, region=edge_index == target_edge, window=0.002, dynamics="switching"
    )
    trigger = tb.Trigger(stream, mode="continuous", min_rate=2 * background.sum())
    latencies, other_count, outside_count, total_count = [], 0, 0, 0
    for event in range(EVENTS):
        route = np.hstack([np.flatnonzero(edge_index == edge) for edge in routes[event % 2]])
        path = route[np.linspace(0, len(route), SWEEP_TICKS, endpoint=False).astype(int)]
        rates, onset = background.repeat(2 * TICK_RATE, axis=1), TICK_RATE
        rates[:, onset : onset + SWEEP_TICKS] = GAIN * decoder.rates_[:, path]
        ticks, rows = simulate_spikes(rng, rates, start := 2 * event * TICK_RATE)
        stream.push(ticks, np.array(decoder.units_)[rows])
        result = stream.advance(start + 2 * TICK_RATE)
        fired = result.end_ticks[trigger.update(result)] - start - onset
        is_inside = (fired >= 0) & (fired <= SWEEP_TICKS)
        total_count, outside_count = total_count + len(fired), outside_count + (~is_inside).sum()
        if event % 2:
            other_count += is_inside.any()
        else:
            latencies.append(np.r_[fired[is_inside], np.inf][0] - np.argmax(edge_index[path] == target_edge))
    return [
        f"{np.mean(np.abs(latencies) <= 60):.0%}",
        f"{np.median(np.compress(np.isfinite(latencies), latencies)):.0f} ms",
        f"{other_count / (EVENTS / 2):.0%}",
        f"{outside_count / total_count:.1%}",
    ]


def main() -> None:
    rng = np.random.default_rng(0)
    heading("Maps", "Dwell", "Detected", "Correct direction", "Median speed error")
    for name in ("linear_track", "hc3_track_b"):
        decoder = fit_decoder(name)
        for dwell_ticks in (0, DWELL_TICKS):
            row(name, f"{dwell_ticks} ms", *measure_sweeps(rng, decoder, dwell_ticks))
    heading(
        "Target arm",
        "Fired within 60 ms",
        "Median latency",
        "Fired for the other arm",
        "Triggers outside events",
    )
    decoder, left, right = fit_decoder("w_maze"), [0, 1, 2], [0, 3, 4]
    row("Left", *measure_trigger(rng, decoder, [left, right]))
    row("Right", *measure_trigger(rng, decoder, [right, left]))


if __name__ == "__main__":
    main()
