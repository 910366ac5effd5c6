import numpy as np
import pytest
from numpy.testing import assert_array_equal

import topobayes as tb
from spikes.test_replay import make_decoder, make_rate_maps

REGIONS = np.array([np.arange(45) < 10, np.arange(45) >= 30])


@pytest.mark.parametrize("options", [{}, {"mode": ["continuous", "stationary"]}, {"min_rate": 400}])
def test_trigger_equals_its_reference_in_any_chunks(options, rng):
    rates = make_rate_maps()
    counts = rng.poisson(
        rates.T[np.arange(3000) // 2 % 45] * 0.004 * rng.choice([0.1, 3], 30).repeat(100)[:, None]
    )
    streams = [
        make_decoder(rates).stream(1000, 0, region=REGIONS, window=0.004, dynamics="switching")
        for _ in range(2)
    ]
    for stream in streams:
        stream.mark_gap(2000, 4000)
    whole, rate, last, expected = streams[0].push_counts(counts), 0, -np.inf, []
    for w in range(len(whole)):
        rate += (1 - np.exp(-0.2)) * (whole.n_spikes[w] * whole.observed[w] / 0.004 - rate)
        is_in_mode = "mode" not in options or whole.mode_probability[w, :2].sum() > 0.5
        is_ready = whole.observed[w] and rate >= options.get("min_rate", 0) and w - last >= 10
        if is_ready and is_in_mode and whole.region_probability[w, 1] > 0.6:
            expected.append(last := w)
    trigger = tb.Trigger(streams[1], 0.6, region_index=1, refractory=0.04, **options)
    chunks = np.split(counts, np.unique(rng.integers(1, 3000, size=200)))
    actual = np.concatenate([trigger.update(streams[1].push_counts(chunk)) for chunk in chunks])
    assert len(expected) > 10
    assert_array_equal(np.flatnonzero(actual), expected)


@pytest.mark.parametrize(
    ("region", "options", "message"),
    [
        (None, {}, "needs a stream with a region"),
        (REGIONS, {"region_index": 2}, "region_index is 2"),
        (REGIONS, {"threshold": 80}, "threshold is 80"),
        (REGIONS, {"mode": "continuous"}, "mode is 'continuous'"),
        (REGIONS, {"refractory": -1}, "refractory is -1"),
    ],
)
def test_invalid_input_names_argument(region, options, message):
    with pytest.raises(ValueError, match=message):
        tb.Trigger(make_decoder(make_rate_maps()).stream(1000, 0, region=region), **options)
