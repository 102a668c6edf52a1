"""The summary of a run, shared by pytest and the command line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from restabench.errors import RestabenchError, format_cause
from restabench.evaluate.outcome import Outcome, Status
from restabench.paths import format_path
from restabench.ranking.staleness import get_ranking_criterion
from restabench.ranking.stored import mark_as_current
from restabench.ranking.verdicts import Verdict, build_ranking
from restabench.reports.influence_table import format_influence_tables
from restabench.reports.site import build_site
from restabench.reports.terminal import format_run_tables, format_verdicts
from restabench.reports.terminal_grid import strip_control_characters
from restabench.reports.terminal_series import list_earlier_checkpoints
from restabench.results.failures import Failure, write_failures
from restabench.results.serialization import list_result_paths

SITE_DIRECTORY_NAME = "site"


class Paragraph(NamedTuple):
    text: str
    is_warning: bool = False


@dataclass(frozen=True)
class RunSummary:
    """What is printed at the end of a run.

    Attributes
    ----------
    outcomes : the outcome of each job
    tables : the formatted score tables
    verdicts : on the models of this run
    report_path : the report's index page, if it was built
    report_error : why the tables or the report could not be built
    """

    outcomes: Sequence[Outcome]
    tables: Sequence[str] = ()
    verdicts: Sequence[Verdict] = ()
    report_path: Path | None = None
    report_error: str | None = None

    def get_messages(self, status: Status) -> list[str]:
        """Return the distinct messages of the outcomes with `status`."""
        messages = (outcome.message for outcome in self.outcomes if outcome.status == status)
        return list(dict.fromkeys(messages))

    def format_paragraphs(self) -> Iterator[Paragraph]:
        """Yield the score tables, the reasons for skips, and the path of the report."""
        yield from map(Paragraph, self.tables)
        if skip_reasons := self.get_messages("skipped"):
            yield Paragraph(strip_control_characters("\n".join(skip_reasons)))
        warnings = [f"SKIPPED: {message}" for message in self.get_messages("unavailable")]
        if self.report_error:
            warnings.append(f"No report: {self.report_error}")
        for warning in warnings:
            yield Paragraph(strip_control_characters(warning), is_warning=True)
        if self.report_path:
            yield Paragraph(f"Report: {format_path(self.report_path)}")

    def format_verdict(self) -> str:
        """Format the verdicts, which end the output. They are empty if no model was ranked."""
        return format_verdicts(self.verdicts)


def summarize_run(
    outcomes: Sequence[Outcome], output_directory: Path, is_verbose: bool = False
) -> RunSummary:
    """Record the run of `outcomes` in `output_directory`, summarize it, and update the report.

    `is_verbose` adds the table of each spec.
    """
    result_paths = [outcome.result_path for outcome in outcomes if outcome.result_path]
    failures = list_failures(outcomes)
    summary = RunSummary(outcomes, verdicts=build_ranking([], failures=failures).verdicts)
    if not result_paths and not (failures and list_result_paths(output_directory)):
        return summary
    try:
        stored = mark_as_current(output_directory, result_paths)
        result_by_path = {item.path: item.result for item in stored}
        results = [result_by_path[path] for path in result_paths]
        ranking = build_ranking(list(result_by_path.values()), reference=True, failures=failures)
        ranked_models = {result.model for result in results if get_ranking_criterion(result)}
        ranked_models -= list_earlier_checkpoints(results)
        influence_tables = format_influence_tables(zip(result_paths, results, strict=True))
        summary = replace(
            summary,
            tables=[*influence_tables, *format_run_tables(results, ranking, is_verbose)],
            verdicts=[v for v in ranking.verdicts if v.model in ranked_models or v.has_failed],
        )
        write_failures(output_directory, failures)
        report_path = build_site(output_directory, output_directory / SITE_DIRECTORY_NAME)
    except RestabenchError as error:
        return replace(summary, report_error=str(error))
    except Exception as error:  # the verdict and the exit status must still reach the user
        hint = f"Run `restabench report {format_path(output_directory)}` for the traceback."
        return replace(summary, report_error=f"{format_cause(error)}. {hint}")
    return replace(summary, report_path=report_path)


def list_failures(outcomes: Sequence[Outcome]) -> list[Failure]:
    """List the valid jobs among `outcomes` that failed without a result."""
    return [
        Failure(*outcome.scope[:3], outcome.message)
        for outcome in outcomes
        if outcome.status == "failed" and outcome.scope and not outcome.result_path
    ]


def format_status_line(job_name: str, outcome: Outcome) -> str:
    """Format the progress line of the job `job_name`, which ended with `outcome`."""
    return strip_control_characters(f"{outcome.status:<11} {job_name}")
