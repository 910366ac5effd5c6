"""``topobayes demo``."""

from pathlib import Path
from typing import Annotated

import typer

from .options import ForceOption, OutputOption


def run_demo(
    context: typer.Context,
    out: OutputOption = Path("topobayes-demo"),
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The seed of the simulations.")] = 0,
    force: ForceOption = False,
) -> None:
    """Try both models on simulated data.

    Writes a recording and a small imaging study as ordinary files, runs decode and tlsa on them, and prints
    the error of each.
    """
    from ..workflows.demo import simulate_and_analyze

    def run_command(arguments: list[str]) -> None:
        if status := context.find_root().command.main(arguments, "topobayes", standalone_mode=False):
            raise typer.Exit(status)

    simulate_and_analyze(context.obj, out, seed, force, run_command)
