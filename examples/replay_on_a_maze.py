"""Test awake population bursts for replay on two linear tracks and a W maze, and rest on a T maze.

    python examples/replay_on_a_maze.py DIRECTORY

Each recording is an .npz file with spike_times, spike_units, position_times and position in cm.
"""

import argparse
from pathlib import Path

import numpy as np

import topobayes as tb

W_MAZE = tb.TrackGraph(
    nodes=[(181, 150), (181, 74), (215, 74), (215, 150), (246, 74), (246, 150)],
    edges=[(0, 1), (1, 2), (2, 3), (2, 4), (4, 5)],
)


def print_result(name: str, replay: tb.Replay, n_permutations: int = 100) -> None:
    directions = replay.direction[replay.p_value < 0.05]
    print(
        f"{name}: {np.isfinite(replay.p_value).sum()} scored, {(directions == 'forward').sum()} forward,"
        f" {(directions == 'reverse').sum()} reverse, {(replay.q_value < 0.05).sum()} with q < 0.05"
        f"\n  {replay.score_control(n_permutations)}"
    )


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("directory", type=Path)
directory = parser.parse_args().directory

for name, track in {"hc3_track_b": None, "linear_track": None, "w_maze": W_MAZE}.items():
    file = dict(np.load(directory / f"{name}.npz"))
    spikes = tb.FlatSpikes(file["spike_times"], file["spike_units"])
    tracking = file["position_times"], file["position"]
    epoch = file["run_epochs"][0] if "run_epochs" in file else file["position_times"][[0, -1]]
    decoder = tb.SpikeDecoder(3, 0.25, min_speed=5, track=track).fit(spikes, *tracking, epoch)
    # Interneurons would dominate the population rate.
    units = tb.compute_unit_statistics(decoder, spikes, *tracking, epoch).query("mean_rate < 5").index
    spikes = {unit: spikes.times[spikes.units == unit] for unit in decoder.units_}
    behavior = tb.Behavior(*tracking, speed_threshold=5)
    bursts = tb.find_bursts({unit: spikes[unit] for unit in units}, epoch, behavior=behavior)
    print_result(name, tb.score_replay(decoder, spikes, bursts, behavior=behavior, units=units))

# Here each route has its own rate maps, from its own trials.
file = dict(np.load(directory / "t_maze_replay.npz"))
spikes, decoders = tb.FlatSpikes(file["spike_times"], file["spike_units"]), {}
for side in ("left", "right"):
    along = tb.linearize(file["position"], file[f"path_{side}"], max_distance=15)
    trials = file["trials"][file["trial_side"] == side[0].upper()]
    decoders[side] = tb.SpikeDecoder(3, 0.25, min_speed=5).fit(spikes, file["position_times"], along, trials)
bursts = tb.find_bursts(spikes, file["rest_epochs"][1])
for score, n_permutations in {"correlation": 100, "line": 20}.items():
    replay = tb.score_replay(decoders, spikes, bursts, n_shuffles=200, score=score)
    print_result(f"T maze after the task, by {score}", replay, n_permutations)
