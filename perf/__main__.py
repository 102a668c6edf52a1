"""`python -m perf [NAME ...]` runs each `perf/time_NAME.py`, and prints one Markdown table."""

import argparse
import inspect
import os
import sys
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path

from perf.timing import Row

PERF_DIRECTORY = Path(__file__).parent
UNSET_VARIABLES = (
    # These two slow down the BLAS of the peers.
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
    # With this set, the time of each command would include compiling its modules.
    "PYTHONDONTWRITEBYTECODE",
)


def print_row(cells: Iterable[str]) -> None:
    """Print `cells` as one row of a Markdown table."""
    print("| " + " | ".join(cells) + " |", flush=True)


def main(arguments: Sequence[str]) -> None:
    """Run the timings that `arguments` name, or all of them."""
    names = sorted(path.stem.removeprefix("time_") for path in PERF_DIRECTORY.glob("time_*.py"))
    parser = argparse.ArgumentParser("python -m perf")
    parser.add_argument("names", nargs="*", choices=names, metavar="NAME", help=", ".join(names))
    parser.add_argument(
        "--device",
        choices=["auto", "cpu", "cuda", "simulated"],
        help="for the timings that can use a GPU; `simulated` needs none, and uses small inputs",
    )
    parser.add_argument(
        "--baseline",
        help="the release to compare with: a git revision, or the directory that holds its package",
    )
    options = parser.parse_args(arguments)
    for variable in UNSET_VARIABLES:
        os.environ.pop(variable, None)
    sys.path.append(str(PERF_DIRECTORY.parent / "tests"))  # for the data generators in `support`

    print_row(field.capitalize() for field in Row._fields)
    print_row("---" for _ in Row._fields)
    for name in options.names or names:
        run_timings = import_module(f"perf.time_{name}").run_timings
        parameters = inspect.signature(run_timings).parameters
        settings = {
            key: value for key, value in vars(options).items() if value and key in parameters
        }
        for row in run_timings(**settings):
            print_row(row)


if __name__ == "__main__":
    main(sys.argv[1:])
