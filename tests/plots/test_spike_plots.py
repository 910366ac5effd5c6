import numpy as np
import pytest

import topobayes as tb
from topobayes import plot


@pytest.fixture(scope="module")
def recording():
    spikes, times, position = (
        getattr(tb.simulate_recording(20, 100), n) for n in ("spikes", "position_times", "position")
    )
    return spikes, times, position * [1, 0.5]


@pytest.fixture(scope="module")
def decoder(recording):
    return tb.SpikeDecoder(8, 0.25).fit(*recording)


@pytest.fixture(scope="module")
def evaluation(recording):
    return tb.cross_validate(tb.SpikeDecoder(8, 0.25), *recording, n_folds=2)


def get_peak_position(mesh):
    """Return the (x, y) centre of the cell with the highest value."""
    row, column = np.unravel_index(mesh.get_array().argmax(), mesh.get_array().shape)
    return mesh.get_coordinates()[row : row + 2, column : column + 2].mean(axis=(0, 1))


def test_maps_have_x_horizontal_and_y_vertical(decoder, ax):
    assert plot.rate_map(decoder, decoder.units_[3], unit="cm", ax=ax) is ax
    plot.occupancy(decoder, ax=ax)
    for mesh, values in zip(ax.collections, [decoder.rates_[3], decoder.occupancy_], strict=True):
        peak = np.unravel_index(np.nanargmax(values), values.shape)
        np.testing.assert_allclose(
            get_peak_position(mesh), [x[k] for x, k in zip(decoder.grid_.centers, peak)]
        )


def test_rate_maps_are_ordered_by_their_peaks(decoder, ax):
    rows = plot.rate_maps(decoder, axis=1, ax=ax).collections[0].get_array()
    assert rows.shape == (20, decoder.grid_.shape[1])
    assert (np.diff(rows.argmax(axis=1)) >= 0).all()


def test_the_posterior_is_marginal_and_leaves_gaps_between_epochs(decoder, recording, ax):
    decoded = decoder.predict(recording[0], [[10, 12], [20, 21]], posterior=True)
    plot.posterior(decoded, decoded.mean, axis=1, ax=ax)
    assert [tuple(mesh.get_coordinates()[0, [0, -1], 0]) for mesh in ax.collections] == [(10, 12), (20, 21)]
    np.testing.assert_allclose(ax.collections[0].get_array().T, decoded.posterior[:8].sum(axis=1), rtol=1e-5)
    assert np.flatnonzero(np.isnan(ax.lines[0].get_ydata())).tolist() == [8]


def test_without_a_posterior_the_mean_is_drawn(evaluation, ax):
    plot.posterior(evaluation.decoded, ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), evaluation.decoded.mean[:, 0])


def test_errors_cross_one_half_at_the_median(evaluation, ax):
    error, fraction = plot.errors(evaluation, ax=ax).lines[0].get_data()
    assert np.interp(0.5, fraction, error) == pytest.approx(evaluation.median_error)


def test_each_true_position_sums_to_one(evaluation, ax):
    np.testing.assert_allclose(
        plot.confusion(evaluation, ax=ax).collections[0].get_array().sum(axis=0).compressed(), 1
    )


def test_calibration_shows_coverage(evaluation, ax):
    level, fraction = plot.calibration(evaluation, ax=ax).lines[1].get_data()
    assert fraction[40] == evaluation.coverage(level[40])


def test_invalid_arguments_are_refused(decoder, evaluation, ax):
    with pytest.raises(ValueError, match="unit_id is 'x'"):
        plot.rate_map(decoder, "x", ax=ax)
    with pytest.raises(ValueError, match="axis is 2"):
        plot.confusion(evaluation, 2, ax=ax)
    with pytest.raises(ValueError, match="truth has shape"):
        plot.posterior(evaluation.decoded, [1, 2], ax=ax)
