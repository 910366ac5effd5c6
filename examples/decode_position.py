"""Decode held-out position from a recording, three ways.

    python examples/decode_position.py RECORDING.npz

The file holds spike_times (s), spike_units, position_times (s) and position (cm).
"""

import argparse

import numpy as np

import topobayes as tb

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("recording")
with np.load(parser.parse_args().recording) as file:
    spikes = tb.FlatSpikes(file["spike_times"], file["spike_units"])
    times, position = file["position_times"], file["position"]

cut = np.quantile(times, 0.7)
train, test = [times[0], cut], [cut, times[-1]]
windowed = tb.SpikeDecoder(bin_size=2.5, window=0.25, min_speed=5).fit(spikes, times, position, train)
walker = tb.SpikeDecoder(bin_size=2.5, window=0.05, min_speed=5, dynamics="random_walk")
walker.fit(spikes, times, position, train)

print(tb.runtime_info())
print("windowed", tb.evaluate(windowed, spikes, times, position, test))
print("filter  ", tb.evaluate(walker, spikes, times, position, test, causal=True))
print("smoother", tb.evaluate(walker, spikes, times, position, test))
