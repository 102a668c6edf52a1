"""`restabench leaderboard update`: score new and changed model cards, and build the site."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from restabench.cli.arguments import Subparsers, parse_path
from restabench.errors import RestabenchError
from restabench.runner.options import OPTIONS


def add_commands(commands: Subparsers) -> None:
    """Add `leaderboard` to `commands`."""
    leaderboard = commands.add_parser("leaderboard", help="maintain a leaderboard of model cards")
    subcommands = leaderboard.add_subparsers(metavar="COMMAND", required=True)
    parser = subcommands.add_parser(
        "update", help="score the cards whose results are missing or stale, and build the site"
    )
    parser.set_defaults(handler=_update_leaderboard)
    parser.add_argument("names", nargs="*", metavar="NAME", help="Score only these cards.")
    for option, default, description in (
        ("--cards", "models", "The directory of model cards."),
        ("--results", "reports/results", "The directory of results."),
        ("--site", "site", "The directory for the pages."),
    ):
        help_text = f"{description} Default: {default}."
        parser.add_argument(option, type=parse_path, default=default, metavar="DIR", help=help_text)
    parser.add_argument("--suite", default="leaderboard", help="A suite's name or path.")
    parser.add_argument(
        "--summary", type=parse_path, metavar="FILE", help="Append scores to this Markdown file."
    )
    parser.add_argument("--device", **OPTIONS["device"])
    parser.add_argument("--strict", **OPTIONS["strict"])


def _update_leaderboard(options: argparse.Namespace) -> int:
    from restabench.reports.site import build_site
    from restabench.results.failures import write_failures
    from restabench.results.serialization import list_result_paths
    from restabench.runner.summary import format_status_line, list_failures
    from restabench.runner.update import LeaderboardUpdate

    update = LeaderboardUpdate(
        options.cards, options.results, options.suite, options.names, options.device, options.strict
    )
    scored_models: list[str] = []
    error_messages: list[str] = []
    outcomes = []
    for job_name, model_name, outcome in update.run():
        print(format_status_line(job_name, outcome), flush=True)
        if outcome.status == "passed":
            if model_name and model_name not in scored_models:
                scored_models.append(model_name)
        elif outcome.message not in error_messages:
            error_messages.append(outcome.message)
        outcomes.append(outcome)

    _print_scored_models(scored_models, error_messages)
    _print_orphaned_models(update.find_orphaned_models())
    if options.summary:
        _append_markdown_summary(options.summary, options.results, scored_models, error_messages)
    if list_result_paths(options.results):
        write_failures(options.results, list_failures(outcomes))
        print(f"Report: {build_site(options.results, options.site, reference=False)}")
    return int(any(outcome.status == "failed" for outcome in outcomes))


def _print_scored_models(model_names: Sequence[str], error_messages: Sequence[str]) -> None:
    from restabench.reports.terminal_grid import strip_control_characters

    for message in error_messages:
        print(strip_control_characters(f"\nNOT SCORED: {message}"), file=sys.stderr)
    line = f"Scored: {', '.join(model_names)}." if model_names else "No model was scored."
    print(strip_control_characters(line))


def _print_orphaned_models(model_names: Sequence[str]) -> None:
    from restabench.reports.terminal_grid import strip_control_characters

    if model_names:
        line = f"No card, but listed until you delete their results: {', '.join(model_names)}."
        print(strip_control_characters(line))


def _append_markdown_summary(
    path: Path, result_directory: Path, scored_models: list[str], error_messages: list[str]
) -> None:
    from restabench.ranking.verdicts import build_ranking
    from restabench.reports.summary import format_markdown_summary
    from restabench.results.serialization import list_result_paths, read_result

    ranking = build_ranking([read_result(path) for path in list_result_paths(result_directory)])
    boards = [*ranking.indices, *ranking.boards]
    text = format_markdown_summary(boards, scored_models, error_messages)
    try:
        with path.open("a", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise RestabenchError(f"{path}: {error.strerror}. Choose another --summary.") from error
