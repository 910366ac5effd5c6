"""The list of commands."""

from typing import Annotated

import typer

from .._runtime import runtime_info
from .command import Command
from .decode import run_decode
from .demo import run_demo
from .live import run_live, run_play
from .replay import run_replay
from .tlsa import tlsa

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for function in (run_demo, run_decode, run_replay, run_live, run_play, tlsa):
    name = function.__name__.removeprefix("run_")
    app.command(name, cls=Command, no_args_is_help=function is not run_demo)(function)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        info = runtime_info()
        print(f"topobayes {info.version} ({info.level}, {info.threads} threads)")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Bayesian decoding of position from spikes, and source analysis of brain images."""
