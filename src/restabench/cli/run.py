"""`restabench run`: the equivalent of `pytest benchmark/`, without a checkout."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from restabench.cli.arguments import Subparsers, parse_path
from restabench.errors import RestabenchError
from restabench.runner.options import OPTIONS

if TYPE_CHECKING:
    from restabench.runner.batch import Batch, FinishedJob


def add_commands(commands: Subparsers) -> None:
    """Add `run` to `commands`."""
    parser = commands.add_parser("run", help="score models, and write the report")
    parser.set_defaults(handler=_run_specs)
    parser.add_argument(
        "specs",
        nargs="*",
        metavar="SPEC",
        help="Names or paths of specs and suites. Default: the default suite.",
    )
    for name, settings in OPTIONS.items():
        parser.add_argument(f"--{name}", **settings)
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="Also print the table of each spec."
    )
    execution_options = parser.add_mutually_exclusive_group()
    execution_options.add_argument(
        "--jobs",
        type=_parse_positive_integer,
        metavar="N",
        help="Distribute the models over N processes. Default: one for each GPU.",
    )
    for option, cluster, help_text in (
        ("--slurm", "slurm", "Submit one Slurm job for each model and dataset, and wait for them."),
        ("--slurm-local", "local", "Run the jobs of --slurm on this machine, for testing."),
    ):
        execution_options.add_argument(
            option, dest="cluster", action="store_const", const=cluster, help=help_text
        )
    parser.add_argument(
        "--sbatch",
        action="append",
        default=[],
        type=_parse_key_value,
        metavar="KEY=VALUE",
        help="With --slurm: an option of sbatch, such as partition=gpu. Repeatable.",
    )


def _parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)


def _parse_key_value(text: str) -> tuple[str, str]:
    key, separator, value = text.lstrip("-").partition("=")
    if not (key and separator):
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, got {text!r}")
    return key, value


def _run_specs(options: argparse.Namespace) -> int:
    from restabench.reports.terminal_grid import strip_control_characters
    from restabench.runner.batch import Batch
    from restabench.runner.summary import format_status_line, summarize_run
    from restabench.specs.catalog import DEFAULT_SUITE

    if options.sbatch and not options.cluster:
        raise RestabenchError("--sbatch applies only to Slurm jobs. Add --slurm.")
    batch = Batch(
        specs=options.specs or [DEFAULT_SUITE],
        models=options.model or [],
        datasets=options.dataset or [],
        output_directory=parse_path(options.out).absolute(),
        device=options.device,
        strict=options.strict,
        precision=options.precision,
    )
    outcomes = []
    for job_name, outcome in _execute_batch(batch, options):
        outcomes.append(outcome)
        print(format_status_line(job_name, outcome), flush=True)

    summary = summarize_run(outcomes, batch.output_directory, options.verbose)
    for paragraph in summary.format_paragraphs():
        print(f"\n{paragraph.text}", flush=True)
    for message in summary.get_messages("failed"):
        print(strip_control_characters(f"\nFAILED: {message}"), file=sys.stderr)
    status_counts = Counter(outcome.status for outcome in outcomes)
    print("\n" + ", ".join(f"{count} {status}" for status, count in status_counts.items()))
    if verdict := summary.format_verdict():
        print(f"\n{verdict}")
    return 1 if status_counts["failed"] or summary.report_error else 0


def _execute_batch(batch: Batch, options: argparse.Namespace) -> Iterator[FinishedJob]:
    from restabench.runner.processes import count_gpus, run_in_processes
    from restabench.runner.slurm import run_on_slurm

    if options.cluster:
        return run_on_slurm(batch, options.cluster, dict(options.sbatch))
    process_count = options.jobs
    if process_count is None:
        # Counting GPUs imports torch, which a fully cached run of one model must avoid.
        process_count = count_gpus(batch.device) if batch.count_models() > 1 else 1
    return run_in_processes(batch, process_count) if process_count > 1 else batch.run()
