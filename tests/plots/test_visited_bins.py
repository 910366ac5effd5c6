import numpy as np

import topobayes as tb
from topobayes import plot


def test_rate_maps_show_only_visited_bins(ax):
    decoder = tb.SpikeDecoder(5, 0.25, smoothing=5, shrinkage=0.1, tempering=1, prior="flat")
    decoder.fit(*tb.simulate_recording(n_units=3, duration=60))
    is_visited = decoder.occupancy_ > 0
    assert np.isfinite(decoder.rates_[0][~is_visited]).any()
    plot.rate_map(decoder, decoder.units_[0], ax=ax)
    np.testing.assert_array_equal(~ax.collections[0].get_array().mask.T, is_visited)
    assert f"{decoder.rates_[0][is_visited].max():.1f} Hz" in ax.get_title()
