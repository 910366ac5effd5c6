import numpy as np
import pytest

import topobayes as tb
from topobayes import plot
from topobayes.spikes.replay import score_replay


def score_sequence(order, shape=(20,), **options):
    """Score one event in which the units of the bins `order` fire in sequence, and one with no spikes."""
    rates = (0.5 + 60 * np.eye(np.prod(shape))).reshape(-1, *shape)
    decoder = tb.SpikeDecoder.from_rates(rates, 0.02, [np.arange(n + 1.0) for n in shape], **options)
    spikes = {unit: np.array([0.0, 3.0]) for unit in range(len(rates))}
    spikes |= {unit: 1 + 0.02 * k + np.array([0.005, 0.01, 0.015]) for k, unit in enumerate(order)}
    return score_replay(decoder, spikes, [[1, 1.001 + 0.02 * len(order)], [2, 2.2]], n_shuffles=50)


def test_the_raster_is_in_the_order_of_the_fields(ax):
    plot.replay_raster(score_sequence(range(15, 5, -1)), 0, ax=ax)
    assert [row.get_positions()[1] for row in ax.collections] == pytest.approx(range(190, 0, -20))


def test_the_line_lies_on_the_posterior(ax):
    plot.replay_posterior(score_sequence(range(15, 5, -1)), 0, unit="cm", ax=ax)
    assert ax.collections[0].get_array().argmax(axis=0).tolist() == list(range(15, 5, -1))
    assert ax.lines[0].get_xydata() == pytest.approx(np.array([[10, 15.5], [190, 6.5]]), abs=1.01)
    assert ax.get_ylabel() == "position (cm)"


def test_the_line_wraps_around_a_circular_track(ax):
    plot.replay_posterior(score_sequence([16, 17, 18, 19, 0, 1, 2, 3], period=20), 0, ax=ax)
    leaving, entering = (line.get_ydata() for line in ax.lines)
    assert (leaving[0], entering[1]) == pytest.approx((16.5, 3.5), abs=1.01)
    assert ax.get_ylim() == (0, 20)


def test_an_arena_shows_the_most_probable_path(ax):
    axes = (ax.figure.add_subplot(211), ax)
    assert plot.replay_event(score_sequence([0, 1, 5, 6, 10, 11], shape=(5, 4)), 0, axes=axes) == axes
    assert (ax.lines[0].get_xydata() - 0.5).tolist() == [[0, 0], [0, 1], [1, 1], [1, 2], [2, 2], [2, 3]]
    assert ax.collections[0].get_array().shape == (4, 5)


@pytest.mark.parametrize(("event", "message"), [(1, "was not scored"), (2, "less than the 2 events")])
def test_unscored_or_missing_event_is_refused(event, message):
    with pytest.raises(ValueError, match=message):
        plot.replay_event(score_sequence(range(8)), event)
