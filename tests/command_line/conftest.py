import pytest

from topobayes.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in an empty directory; return its standard output, or standard error if it `fails`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        status = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert bool(status) == fails, printed.err
        assert "\r" not in printed.err  # no progress bar in a pipe
        return printed.err if fails else printed.out

    return run
