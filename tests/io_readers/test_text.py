from datetime import time, timedelta

import numpy as np
import openpyxl
import pytest

from topobayes.io import Position, read_epochs, read_position, read_spikes


@pytest.fixture
def write_text(tmp_path):
    def write(text):
        (tmp_path / "a.txt").write_text(text, encoding="utf-8")
        return tmp_path / "a.txt"

    return write


@pytest.mark.parametrize(
    ("text", "options", "units"),
    [
        ("time,unit\n0.5,7\n1.5,7\n2,3\n", {}, [7, 7, 3]),
        ("Cluster ID;amplitude;Spike time (ms)\n7;1;500\n7;1;1500\n3;1;2000\n", {}, [7, 7, 3]),
        ("0.5 7\n1.5 7\n2 3\n", {}, [7, 7, 3]),
        ("time,unit\n00:00:00.5,7\n00:00:01.5,7\n00:00:02,3\n", {}, [7, 7, 3]),
        ("7,00:00:00.5\n7,00:00:01.5\n3,00:00:02\n", {}, [7, 7, 3]),
        ("7 0.5\n7 1.5\n3 2\n", {}, [7, 7, 3]),
        ("7 5\n7 15\n3 20\n", {"tick_rate": 10}, [7, 7, 3]),
        ("5.0e-01 7.0e+00\n1.5e+00 7.0e+00\n2.0e+00 3.0e+00\n", {}, [7, 7, 3]),
        ("TT1a 0.5\nTT1a 1.5\nTT2 2\n", {}, ["TT1a", "TT1a", "TT2"]),
        ("t,cell\n0.5,1.1\n1.5,1.10\n2,2.1\n", {}, ["1.1", "1.10", "2.1"]),
        ("a,b,c\n7,0,0.5\n7,0,1.5\n3,0,2\n", {"select": "C,1"}, [7, 7, 3]),
        ("t,tt,clu\n0.5,1,1\n1.5,2,1\n2,2,2\n", {"select": "t,tt,clu"}, ["1-1", "2-1", "2-2"]),
    ],
)
def test_spikes_are_read_from_text(write_text, text, options, units):
    spikes = read_spikes(write_text(text), **options)
    assert (spikes.times.tolist(), spikes.units.tolist()) == ([0.5, 1.5, 2], units)


@pytest.mark.parametrize(
    ("text", "options", "unit"),
    [
        ("time,x,y\n0.5,1,2\n1,NA,4\n", {}, ""),
        ("frame,Y_cm,X_cm,time_ms\n0,2,1,500\n1,4,,1000\n", {}, "cm"),
        ("time,x,y\ns,cm,cm\n0.5,1,2\n1,,4\n", {}, "cm"),
        ("0.5 1 2\n1 NaN 4\n", {}, ""),
        ("time,x,y\n0.5,1,2\n1,-,4\n", {}, ""),
        ("time,x,y\n0.5,1,2\n1,inf,4\n", {}, ""),
        ("time;x;y\n00:00:00,5;1;2\n00:00:01;;4\n", {}, ""),
        (
            "frame,nose_x,nose_y\n15,1,2\n30,,4\n",
            {"select": ["frame", "nose_x", "nose_y"], "tick_rate": 30},
            "",
        ),
    ],
)
def test_position_is_read_from_text(write_text, text, options, unit):
    position = read_position(write_text(text), **options)
    assert (position.times.tolist(), position.unit) == ([0.5, 1], unit)
    np.testing.assert_array_equal(position.values, [[1, 2], [np.nan, 4]])


@pytest.mark.parametrize("n_parts", [2, 6])
def test_deeplabcut_table_is_read(write_text, n_parts):
    rows = [
        "scorer" + ",net,net,net" * n_parts,
        "bodyparts" + "".join(f",{part}" * 3 for part in "abcdef"[:n_parts]),
        "coords" + ",x,y,likelihood" * n_parts,
        *(f"{frame}" + "".join(f",{part},{frame},0.9" for part in range(n_parts)) for frame in range(9)),
    ]
    position = read_position(write_text("\n".join(rows)), "1,b_x,b_y", tick_rate=2)
    assert (position.times[-1], position.values[-1].tolist()) == (4, [1, 8])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_file_longer_than_the_inspected_head(tmp_path, encoding):
    rows = "".join(f"{k}.5,é{k % 7}\n" for k in range(120_000))
    (tmp_path / "a.csv").write_text(f"time,unit\n{rows},\n", encoding=encoding)
    spikes = read_spikes(tmp_path / "a.csv")
    np.testing.assert_array_equal(spikes.times, np.arange(120_000) + 0.5)
    assert spikes.units[-1] == "é5"


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("start,stop\n1,2\n5,8\n", None),
        ("1 2\n5 8\n", None),
        ("start,stop\n00:00:01,0:00:02.0\n00:00:05,00:00:08\n", None),
        ("00:00:01,00:00:02\n00:00:05,00:00:08\n", None),
        ("start,duration (ms)\n0 days 00:00:01,1000\n0 days 00:00:05,3000\n", None),
        (
            "start,stop\n1970-01-01T01:00:01+01:00,1970-01-01 00:00:02\n"
            "1970-01-01T00:00:05Z,1970-01-01T00:00:08\n",
            None,
        ),
        ("start,stop,note\n1,2\n5,8,moved\n", None),
        ("start,stop,state\n1,2,run.\n3,4,\n5,8,ｒｕｎ\n", "run"),
        ("onset\tduration\n1\t1\n5\t3\n", None),
        ("End (ms),Start (ms),state\n2000,1000,Run\n4000,3000,sleep\n8000,5000,run\n", "run"),
    ],
)
def test_epochs_are_read_from_text(write_text, text, labels):
    assert read_epochs(write_text(text), labels=labels).tolist() == [[1, 2], [5, 8]]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_spikes, "time,unit\n30000,1\n60000,2\n", "whole numbers.*tick_rate=30000"),
        (read_spikes, "time,x,y\n0.5,1,2\n", "no units.*column x: 1.*select="),
        (read_spikes, "time,unit\nNA,1\nNA,2\n", "no spike"),
        (read_spikes, "time,unit\n0.5,\n0.7,\n", "2 times in 'time' but 0 units"),
        (read_epochs, "start (min),duration\n10,5\n", "'duration' has no unit"),
        (read_epochs, "start,duration\n00:10:00,5\n", "'duration' has no unit"),
        (read_epochs, "start,stop\n10:00,15:00\n", "'10:00' in data row 1.*hh:mm:ss"),
        (read_epochs, "start (frames),stop (frames)\n10,50\n", "tick_rate"),
        (read_spikes, "0.5 1.5\n0.7 2.5\n", "neither looks like unit ids"),
        (read_spikes, "time,tetrode,cluster\n0.5,1,1\n0.7,2,1\n", "select='time,tetrode,cluster'"),
        (read_position, "t,gaze_x,gaze_y\n0.5,1,2\n", "may not be position"),
        (read_position, "t,vel_x,vel_y\n0.5,1,2\n", "may not be position"),
        (read_position, "t,x\n23:59:59,1\n00:00:00,2\n", "passes midnight"),
        (read_position, "t,x_cm,y_mm\n0.5,1,2\n", "different units"),
        (read_position, "x,y\n1,2\n", "no times"),
        (read_position, "5.5 1\n2.5 3\n4.5 1\n", "does not increase"),
        (read_position, "0.5 1 2 3 4\n", "column 5: 4"),
        (read_position, "t,x\n0.5,inf\n", "no sample"),
        (read_position, "t,x,y\n0.5,1,\n", "no sample in which the time and every coordinate"),
        (read_epochs, "start,stop\n5,2\n", "from 5.0 to 2.0"),
    ],
)
def test_invalid_tables_raise(write_text, read, text, message):
    with pytest.raises(ValueError, match=rf"(?s)a\.txt.*{message}"):
        read(write_text(text))


@pytest.mark.parametrize("period", [2 * np.pi, 360])
def test_period_requires_wrapping_or_an_angular_unit(period):
    times = np.linspace(0, 5, 1000)
    assert Position(times, (times[:, None] % 1) * period).period == period
    assert Position(times, np.abs(times[:, None] % 2 - 1) * period).period is None
    assert Position(times, (times[:, None] % 1) * period, "cm").period is None


def test_spreadsheet_epochs_with_time_cells(tmp_path):
    book = openpyxl.Workbook()
    for row in [("start", "stop"), (time(0, 10), time(0, 15, 0, 500_000)), (time(23), timedelta(hours=25))]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_epochs(tmp_path / "a.xlsx").tolist() == [[600, 900.5], [82_800, 90_000]]


def test_curation_column_in_a_table(write_text):
    path = write_text("time,unit,quality\n0.5,1,good\n0.6,2,noise\n0.7,3,\n")
    assert read_spikes(path).units.tolist() == [1, 3]
    assert read_spikes(path, labels="good").units.tolist() == [1]
    assert read_spikes(write_text("time,unit,label\n0.5,1,tone\n0.6,1,noise\n")).units.tolist() == [1, 1]
    with pytest.raises(ValueError, match="labels='good' does not apply"):
        read_spikes(write_text("time,unit\n0.5,1\n"), labels="good")
