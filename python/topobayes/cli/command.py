"""The behaviour that all commands share."""

import shlex
from collections import Counter
from typing import Any

from typer.core import TyperCommand

from ..workflows.log import use_option_names


class Command(TyperCommand):
    """Refuses repeated options, names options in messages, and stores the command line in ``context.obj``."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.obj = shlex.join(["topobayes", ctx.info_name, *args])
        occurrences: list[Any] = self.make_parser(ctx).parse_args(list(args))[2]
        for option, count in Counter(occurrences).items():
            # The parser would keep only the last value. Repeating a plain flag loses nothing.
            if count > 1 and not option.multiple and (option.secondary_opts or not option.is_flag):
                ctx.fail(
                    f"{'/'.join(option.opts + option.secondary_opts)} is given {count} times; expected once."
                )
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        options = {str(each.name): each.opts[0] for each in self.params if each.param_type_name == "option"}
        with use_option_names(**options):
            return super().invoke(ctx)
