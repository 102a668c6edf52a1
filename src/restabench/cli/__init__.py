"""The command line. Each module defines commands, and defers slow imports to its handlers."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from restabench.cli import (
    cache,
    compare,
    datasets,
    influence,
    leaderboard,
    listing,
    models,
    report,
    run,
    schema,
    scores,
    validate,
)
from restabench.errors import RestabenchError

# In the order of --help. Each module defines `add_commands(commands)`. A command sets the default
# `handler`: a function from the parsed options to the exit status.
_COMMAND_MODULES = (
    run,
    scores,
    compare,
    report,
    leaderboard,
    listing,
    validate,
    datasets,
    models,
    influence,
    cache,
    schema,
)
_INTERRUPTED_STATUS = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, by default `sys.argv[1:]`, and return its exit status."""
    options = _build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the console may support only ASCII
    try:
        return options.handler(options)
    except RestabenchError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. Finished results are kept: run again to resume.", file=sys.stderr)
        return _INTERRUPTED_STATUS
    except BrokenPipeError:
        # As in `restabench scores DIR | head`. Redirect stdout, or the flush at exit fails too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="restabench",
        description="Measure how a language model uses context, and how it aligns with the brain.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in _COMMAND_MODULES:
        module.add_commands(commands)
    return parser
