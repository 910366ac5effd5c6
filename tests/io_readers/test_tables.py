import gzip

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest
from hypothesis import given
from hypothesis import strategies as st

from topobayes._formats.tables import find_column, parse_numbers, read_table

# Runs of spaces are left to pandas, which could miss the last digit before version 3.1.
PANDAS_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
CLEAN = "time,unit,label\n0.5,1,rest\n1000.25,2,left hand\n1234.125,3,café\n"
EXPECTED = {"time": [0.5, 1000.25, 1234.125], "unit": [1, 2, 3], "label": ["rest", "left hand", "café"]}


@pytest.fixture
def read_content(tmp_path):
    def read_content(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read_content


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace("1000", "1,000").replace("1234", "1,234"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1000", "1.000").replace("1234", "1.234"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1000", "1\xa0000").replace("1234", "1\xa0234"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("rest\n", "rest\n  \n,,\n# a comment\n"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN + ",,\n,,\n",
        "Rat 7, day 2\n\n" + CLEAN,
        "Rat 7,,\n,,\n" + CLEAN,
        "Rat seven,,\n" + CLEAN,
        "Exported by,someone,\nRate,30000,\n\n" + CLEAN,
        "spike,spike,task\n" + CLEAN,
        "sep=,\n" + CLEAN,
        "```csv\n" + CLEAN + "```\n",
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
    ],
)
def test_dialects_give_the_same_table(read_content, content):
    assert read_content(content).to_dict("list") == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_gzip_table_is_read(read_content, encoding):
    assert read_content(gzip.compress(CLEAN.encode(encoding)), "table.csv.gz").to_dict("list") == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("word", ["A×B", "→left", "€5", "−a", "顔", "±±±±"])
def test_encoding_detection_preserves_symbols(read_content, word, encoding):
    table = read_content(f"label,run\n{word},1\n".encode(encoding))
    assert table.to_dict("list") == {"label": [word], "run": [1]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_arrows_threads_get_no_python_object_to_free_at_exit(read_content, monkeypatch, encoding):
    calls, read_csv = [], pyarrow.csv.read_csv

    def spy(source, reading, parsing, converting):
        calls.append((reading.encoding, reading.use_threads, parsing.invalid_row_handler is not None))
        return read_csv(source, reading, parsing, converting)

    monkeypatch.setattr(pyarrow.csv, "read_csv", spy)
    assert read_content((CLEAN + "# a comment\n").encode(encoding)).to_dict("list") == EXPECTED
    assert calls == [("utf8", True, False)]


@pytest.mark.parametrize(
    "content", ["1.5 2\n2.5 NA\n", "  1.5e0\t  2\n\n  2.5 nan \n", "1,5 2\n2,5 NA\n", "1.5,2,\n2.5,,\n"]
)
def test_no_header(read_content, content):
    table = read_content(content, "table.txt")
    assert list(table.columns) == ["1", "2"]
    np.testing.assert_array_equal(table, [[1.5, 2], [2.5, np.nan]])


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("# time unit\n1.5 2\n", ["time", "unit"]),
        ("# spike times\n1.5 2\n", ["1", "2"]),
        ('"time" "unit"\n"1" 1.5 2\n"2" 1.5 2\n', ["1", "time", "unit"]),
        ("time,x\nms,cm\n1,2\n3,4\n", ["time (ms)", "x (cm)"]),
        ("label\nleft hand\nright hand\n", ["label"]),
        ("label\ntask 1\ntask 2\n", ["label"]),
        ("rest 0\nface 0\n", ["1", "2"]),
        ("1, 2\n3, 4\n", ["1", "2"]),
        ("Study,\nNotes,\n\nlabel,side\nface,left\nhouse,right\ncat,left\n", ["label", "side"]),
        ("label,side\nface,left\n\nhouse,right\ncat,left\n", ["label", "side"]),
        ("Rate,30000\nSpikes\ntime,unit\n0.5,1\n0.6,2\n0.7,3\n", ["time", "unit"]),
        (",label\nfirst,face\nsecond,house\nthird,cat\n", ["1", "label"]),
        (",0,1\n0,1.5,2\n1,2.5,3\n", ["column 1", "0", "1"]),
        ("face 1\nhouse 2\nleft hand 3\nrest\nright big toe 4\nface 1\n", ["face 1"]),
        ("t,note\n1,a;b\n2,c;d\n3,e;f\n4,g;h\n5,none\n", ["t", "note"]),
        ("my spike times\n1.5 2\n2.5 3\n", ["1", "2"]),
        (",label\n0,rest\n1,face\n", ["1", "label"]),
    ],
)
def test_column_names_are_parsed(read_content, content, columns):
    assert list(read_content(content, "table.txt").columns) == columns


def test_a_row_of_missing_values_is_kept_and_an_empty_row_is_not(read_content):
    table = read_content("a\tb\nn/a\tn/a\n\t\n1\t2\n")
    np.testing.assert_array_equal(table, [[np.nan, np.nan], [1, 2]])


def test_words_that_other_readers_convert_stay_text(read_content):
    assert read_content("a,b\nNone,true\nleft,false\n").to_dict("list") == {
        "a": ["None", "left"],
        "b": ["true", "false"],
    }


def test_find_column(read_content):
    table = read_content("Spike Time (s),Unit_ID\n1,2\n")
    assert find_column(table, "t", "spike_time") == "Spike Time (s)"
    assert find_column(table, "x") is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("a,b\n", "no rows"),
        ("a,a\n1,2\n", "several columns are named 'a'"),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "data row 2 has more than the 2 cells"),
        ("a,b\n0,5,1\n0,7,2\n", "2 names but the rows below have 3 cells"),
        ("a,b,c\n1,2\n3,4\n", "3 names but the rows below have 2 cells"),
        ("a,b\n1,2\n\nnext,day\n3,4\n5,6\n7,8\n", "'next' in data row 2"),
        ("a,b\n1,2\nabout 3,4\n", "'about 3' in data row 2"),
        ("a,b\nabout 3,x\n1,y\n2,z\n", "'about 3' in data row 1"),
        ("a,b\n#DIV/0!,2\n1,4\n2,4\n", "'#DIV/0!' in data row 1"),
        ("a;b\n1,234;2\n12,500;4\n", "'1,234'.*thousands"),
        ('a,b\n"1,234.5",2\n"3,5",4\n', "'1,234.5'.*thousands"),
        (bytes(range(256)) * 4, "Save it as CSV"),
    ],
)
def test_errors_name_the_file_and_the_cause(read_content, content, message):
    with pytest.raises(ValueError, match=rf"table\.csv.*{message}"):
        parse_numbers(read_content(content), "a")


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=9),
    st.sampled_from(",;\t" + " " * PANDAS_IS_EXACT),
)
def test_numbers_round_trip_exactly(tmp_path_factory, values, separator):
    path = tmp_path_factory.mktemp("exact") / "table.txt"
    path.write_text("".join(f"{value!r}{separator}1\n" for value in values))
    assert parse_numbers(read_table(path), "1").tolist() == values


@pytest.mark.parametrize("separator", [",", " "])
def test_text_columns_keep_their_spelling(read_content, separator):
    content = "a,b,c\nNA,1.1,NA\nPA,1.10,2\nn/a,-,3\n".replace(",", separator)
    table = read_content(content, "table.txt", as_text=True)
    assert table[["a", "b"]].fillna("?").to_dict("list") == {
        "a": ["NA", "PA", "?"],
        "b": ["1.1", "1.10", "-"],
    }
    np.testing.assert_array_equal(parse_numbers(table, "c"), [np.nan, 2, 3])
    assert read_content(content, "table.txt")["a"].tolist()[:2] == ["NA", "PA"]


def test_spaces_do_not_separate_text_in_a_csv_file(read_content):
    assert read_content("task 1\ntask 2\n", header=False)["1"].tolist() == ["task 1", "task 2"]


def test_short_rows_are_padded(read_content):
    table = read_content("a,b,c\n1,2\n3,4,5\n6,7\n8,9\n−1")
    np.testing.assert_array_equal(table["a"], [1, 3, 6, 8, -1])
    np.testing.assert_array_equal(table["c"], [np.nan, 5, np.nan, np.nan, np.nan])


def test_header_gives_the_width_where_most_rows_are_short(read_content):
    assert read_content("t,x,y\n1,5,6\n2\n3\n4\n5\n").shape == (5, 3)


def test_header_below_group_names_is_joined(read_content):
    assert list(read_content("t,a,a,b,b\ns,x,y,x,y\n1,2,3,4,5\n6,7,8,9,0\n")) == [
        "t_s",
        "a_x",
        "a_y",
        "b_x",
        "b_y",
    ]


def test_spreadsheet_equals_text_and_several_sheets_need_a_name(tmp_path):
    path = tmp_path / "book.xlsx"
    pd.DataFrame(EXPECTED).to_excel(path, index=False, startrow=2, startcol=1)
    with pd.ExcelWriter(path, mode="a") as writer:
        pd.DataFrame({"notes": ["Rat 7"]}).to_excel(writer, sheet_name="Read me", index=False)
    assert read_table(path).to_dict("list") == EXPECTED
    with pd.ExcelWriter(path, mode="a") as writer:
        pd.DataFrame({"condition": ["NA", "1.10"], "run": 1}).to_excel(
            writer, sheet_name="day 2", index=False
        )
    with pytest.raises(ValueError, match=r"'day 2'.*book\.xlsx#Sheet1"):
        read_table(path)
    assert read_table(f"{path}#day 2", as_text=True)["condition"].tolist() == ["NA", "1.10"]
