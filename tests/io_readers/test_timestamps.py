"""Incomplete rows, impossible timestamps, clock restarts and resolution."""

import numpy as np
import pytest

from topobayes.exceptions import DataWarning
from topobayes.io import read_epochs, read_position, read_spikes

TIMES = 500.25 + np.arange(300) / 2


@pytest.fixture
def write_npz(tmp_path):
    def write_times(times, units=None):
        units = np.arange(len(times)) % 3 if units is None else units
        np.savez(tmp_path / "a.npz", t=times, x=np.arange(len(times)), units=units)
        return tmp_path / "a.npz"

    return write_times


@pytest.mark.parametrize(
    ("row", "reason"), [("0.7", "no unit"), ("0.7,NA", "no unit"), (",3", "time"), ("1.8e19,3", "time")]
)
def test_incomplete_spike_rows_are_dropped_and_counted(tmp_path, row, reason):
    (tmp_path / "a.csv").write_text("time,unit\n" + "".join(f"{time},3\n" for time in TIMES) + row)
    with pytest.warns(DataWarning, match=f"dropped 1 spike with .*{reason}"):
        spikes = read_spikes(tmp_path / "a.csv")
    assert (spikes.times.tolist(), set(spikes.units.tolist())) == (TIMES.tolist(), {3})


def test_invalid_epochs_are_dropped_and_counted(tmp_path):
    (tmp_path / "a.csv").write_text("start,stop\n1,2\n3,0\n5,8\n9")
    with pytest.warns(DataWarning, match="dropped 2 epochs"):
        assert read_epochs(tmp_path / "a.csv").tolist() == [[1, 2], [5, 8]]


@pytest.mark.parametrize(
    ("rows", "value"),
    [([0], -1.5e9), ([0], 4000), ([299], 0), ([50], np.nan), ([50, 200], 4294.9), (range(50, 58), 0)],
)
def test_impossible_position_times_are_dropped_and_counted(write_npz, rows, value):
    times = TIMES + 1000 * np.searchsorted([3, 100], np.arange(300))  # with real gaps, whose neighbours stay
    corrupt = times.copy()
    corrupt[rows] = value
    with pytest.warns(DataWarning, match=f"dropped {len(rows)} sample"):
        position = read_position(write_npz(corrupt))
    np.testing.assert_array_equal(position.times, np.delete(times, rows))
    np.testing.assert_array_equal(position.values[:, 0], np.delete(np.arange(300), rows))


@pytest.mark.parametrize("read", [read_spikes, read_position])
@pytest.mark.parametrize(
    "order", ["shuffled", "reversed", "rotated", "jittered", "corrected", "burst", "second session"]
)
def test_valid_times_in_any_order_are_kept(write_npz, rng, read, order):
    times = {
        "shuffled": rng.permutation(TIMES),
        "reversed": TIMES[::-1],
        "rotated": np.roll(TIMES, 100),
        "jittered": 0.1 * TIMES + rng.normal(0, 0.04, 300),
        "corrected": TIMES - 4 * (np.arange(300) > 150),
        "burst": np.r_[TIMES[:-5] * 1e-6, TIMES[-5:]],
        "second session": TIMES + 200_000 * (np.arange(300) > 290),
    }[order]
    np.testing.assert_array_equal(read(write_npz(times)).times, times)


@pytest.mark.parametrize("read", [read_spikes, read_position])
@pytest.mark.parametrize("period", [100, 30])
def test_clock_restart_is_refused(write_npz, read, period):
    with pytest.raises(ValueError, match="restart"):
        read(write_npz((TIMES - 500) % period))


def test_one_corrupt_time_does_not_hide_an_unnamed_time_column(tmp_path):
    np.savetxt(tmp_path / "a.txt", np.c_[np.where(np.arange(300) == 50, 0, TIMES), TIMES])
    with pytest.warns(DataWarning, match="dropped 1 sample"):
        assert len(read_position(tmp_path / "a.txt").times) == 299


def test_one_unit_of_merged_clusters_is_not_a_restart(write_npz):
    times, units = np.tile(TIMES, 5), np.repeat([0, 0, 1, 2, 3], 300)
    assert len(read_spikes(write_npz(times, units)).times) == 1500


@pytest.mark.parametrize("read", [read_spikes, read_position])
def test_coarse_float32_times_are_refused_unless_accepted(write_npz, read):
    path = write_npz(np.float32(TIMES + 1e6))
    with pytest.raises(ValueError, match=r"float32.*resolution is 0\.0625 s.*tick_rate=1"):
        read(path)
    np.testing.assert_array_equal(read(path, tick_rate=1).times, TIMES + 1e6)


def test_float32_spike_times_keep_their_dtype(write_npz):
    assert read_spikes(write_npz(np.float32(TIMES))).times.dtype == np.float32
