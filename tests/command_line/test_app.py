import subprocess
import sys

import pytest

from topobayes import __version__
from topobayes._utils.warnings import emit_warning
from topobayes.exceptions import Argument, DataWarning, InputError
from topobayes.workflows.log import capture_log, use_option_names

SLOW_IMPORTS = {
    "scipy",
    "pandas",
    "pyarrow",
    "matplotlib",
    "pynwb",
    "h5py",
    "nibabel",
    "nilearn",
    "jinja2",
    "rich",
}


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_help_imports_no_slow_library():
    process = run_python(
        "import sys; from topobayes.cli import main;"
        "[main([*command, '--help']) for command in ([], ['decode'])]; print(*sys.modules, file=sys.stderr)"
    )
    assert "--bin-size" in process.stdout
    assert not SLOW_IMPORTS & set(process.stderr.split())


def test_missing_extra_reports_install_command():
    process = run_python(
        "import sys; sys.modules['typer'] = None; from topobayes.cli import main; sys.exit(main([]))"
    )
    assert process.returncode == 1
    assert process.stderr.startswith("Error: this needs typer")
    assert 'pip install ".[cli]"' in process.stderr


def test_version_and_usage(run):
    assert __version__ in run("--version")
    assert "Missing option '--out'" in run("decode", "--spikes", "a.csv", fails=True)


def test_only_argument_parts_become_options():
    parts = ("window.csv has no window; set ", Argument("window", 2), " or ", Argument("select"))
    with capture_log() as log, use_option_names(window="--window"):
        with pytest.raises(InputError) as caught, use_option_names(select="--spike-select"):
            raise InputError(*parts)
        emit_warning(DataWarning(*parts))
    assert str(caught.value) == "window.csv has no window; set --window 2 or --spike-select"
    assert log.warnings == ["Window.csv has no window; set --window 2 or select."]


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        ("decode --spikes a --out b --position c --position=d", "--position"),
        ("replay --spikes a --out b --rest 0-1 --rest 2-3", "--rest"),
        ("live model --input a --input b", "--input"),
        ("play --spikes a --speed 1 --speed 2", "--speed"),
        ("demo --seed 1 --seed 2", "--seed"),
        ("tlsa a --sources 2 --out b --decoding --no-decoding", "--decoding/--no-decoding"),
    ],
)
def test_repeated_single_value_option_is_refused(run, arguments, option):
    assert f"{option} is given 2 times" in run(*arguments.split(), fails=True)
