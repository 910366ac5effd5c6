"""The ``topobayes`` command. Commands import their libraries when they run, so that ``--help`` is quick."""

import sys
from collections.abc import Sequence

from .._utils.optional import require_extra


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status. Invalid input gives a message, not a traceback."""
    try:
        with require_extra("cli"):
            from .app import app
        app(list(sys.argv[1:] if arguments is None else arguments), prog_name="topobayes")
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except MemoryError:
        message = "out of memory. Try larger bins or windows, or less data at a time"
    except (ValueError, ModuleNotFoundError) as error:
        message = str(error)
    except SystemExit as exit_request:
        return int(exit_request.code or 0)
    else:
        return 0
    print(f"Error: {message}", file=sys.stderr)
    return 1
