import errno
import json
import os
import signal
from pathlib import Path

import pytest

from topobayes.workflows.output import open_output_directory


def write_files(directory, force=False, inputs=(), command="decode", **files):
    with open_output_directory(directory, force, inputs, f"topobayes {command}") as output:
        for name, text in files.items():
            output.write_text(name, text)


def read_files(directory):
    return {path.name: path.read_text() for path in directory.iterdir() if path.suffix != ".json"}


def test_only_force_replaces_results_and_other_files_stay(tmp_path):
    (tmp_path / "notes").write_text("mine")
    write_files(tmp_path, a="1", stale="1", model="1")
    with pytest.raises(ValueError, match="add force"):
        write_files(tmp_path, a="2")
    assert read_files(tmp_path) == {"notes": "mine", "a": "1", "stale": "1", "model": "1"}
    write_files(tmp_path, force=True, inputs=[tmp_path / "model"], a="2")
    assert read_files(tmp_path) == {"notes": "mine", "a": "2", "model": "1"}


@pytest.mark.parametrize("force", [False, True])
def test_an_input_is_never_replaced(tmp_path, force):
    (tmp_path / "a").write_text("mine")
    with pytest.raises(ValueError, match="Choose another out"):
        write_files(tmp_path, force, [tmp_path / "a"], a="1")
    assert read_files(tmp_path) == {"a": "mine"}


def test_failed_run_leaves_no_new_directory(tmp_path):
    with pytest.raises(TypeError):
        write_files(tmp_path / "new" / "out", a="1", b=1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("failing_move", range(6))
def test_a_failure_while_moving_restores_the_earlier_results(tmp_path, monkeypatch, failing_move):
    write_files(tmp_path, a="1", b="1")
    moves, replace = iter(range(100)), Path.replace

    def replace_or_fail(source, target):
        if next(moves) == failing_move:
            raise PermissionError("open in another program")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    with pytest.raises(PermissionError):
        write_files(tmp_path, force=True, a="2", b="2")
    assert read_files(tmp_path) == {"a": "1", "b": "1"}


def test_formulas_are_escaped_and_summary_is_strict_json(tmp_path):
    with open_output_directory(tmp_path, False, [], "topobayes decode") as output:
        output.write_table("t.csv", {"=name": ["=1+1", "face"], "x": [-1.5, 2]})
        output.summary["error"] = float("nan")
    assert (tmp_path / "t.csv").read_text() == "'=name,x\n'=1+1,-1.5\nface,2.0\n"
    assert json.loads((tmp_path / "summary.json").read_text())["error"] is None


def test_force_keeps_the_results_of_other_commands(tmp_path):
    write_files(tmp_path, table="decode", page="decode")
    for text in ("first", "second"):
        write_files(tmp_path, True, command="replay", events=text, page=text)
        assert read_files(tmp_path) == {
            "table": "decode",
            "decode-page": "decode",
            "events": text,
            "page": text,
        }
    write_files(tmp_path, True, command="tlsa", table="tlsa")
    assert read_files(tmp_path)["decode-table"] == "decode"
    write_files(tmp_path, True, page="new")
    assert read_files(tmp_path) == {
        "table": "tlsa",
        "events": "second",
        "replay-page": "second",
        "page": "new",
    }


def test_renaming_never_replaces_a_file(tmp_path):
    write_files(tmp_path, page="decode")
    (tmp_path / "decode-page").write_text("mine")
    with pytest.raises(ValueError, match="decode-page"):
        write_files(tmp_path, True, command="replay", page="replay")
    assert read_files(tmp_path) == {"page": "decode", "decode-page": "mine"}


@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
def test_sigterm_removes_the_staging_directory(tmp_path):
    handler = signal.getsignal(signal.SIGTERM)
    with (
        pytest.raises(SystemExit, match="143"),
        open_output_directory(tmp_path / "out", False, [], "topobayes decode") as output,
    ):
        output.write_file("a", lambda path: (path.touch(), signal.raise_signal(signal.SIGTERM)))
    assert not list(tmp_path.iterdir())
    assert signal.getsignal(signal.SIGTERM) == handler


def test_failed_write_names_the_final_path(run, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("pandas.DataFrame.to_csv", raise_disk_full)
    assert f"{Path('out/data/spikes.csv')}: No space left" in run("demo", "--out", "out", fails=True)
    assert not Path("out").exists()
