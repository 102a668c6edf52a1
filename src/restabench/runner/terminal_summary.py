"""The end of a pytest session: building the report, and printing the scores."""

import json
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from restabench.evaluate.outcome import Outcome
from restabench.paths import SPEC_SUFFIX

if TYPE_CHECKING:
    from restabench.runner.summary import RunSummary

_STATUS_PROPERTY = "resta_status"
_MESSAGE_PROPERTY = "resta_message"
_RESULT_PROPERTY = "resta_result"
_SCOPE_PROPERTY = "resta_scope"


def get_output_directory(config: pytest.Config) -> Path:
    """Return `--resta-out` of `config`, relative to the directory where pytest was invoked."""
    return config.invocation_params.dir / Path(config.option.resta_out).expanduser()


def encode_outcome(outcome: Outcome) -> list[tuple[str, object]]:
    """Encode `outcome` as user properties, which reach xdist's controller and JUnit files."""
    properties = {
        _STATUS_PROPERTY: outcome.status,
        _MESSAGE_PROPERTY: outcome.message,
        _RESULT_PROPERTY: outcome.result_path,
        _SCOPE_PROPERTY: outcome.scope and json.dumps(outcome.scope),
    }
    return [(name, str(value)) for name, value in properties.items() if value]


def _decode_outcome(user_properties: Iterable[tuple[str, Any]]) -> Outcome | None:
    properties = dict(user_properties)
    if _STATUS_PROPERTY not in properties:
        return None
    result_path = Path(properties[_RESULT_PROPERTY]) if _RESULT_PROPERTY in properties else None
    scope = (
        tuple(json.loads(properties[_SCOPE_PROPERTY])) if _SCOPE_PROPERTY in properties else None
    )
    message = properties.get(_MESSAGE_PROPERTY, "")
    return Outcome(properties[_STATUS_PROPERTY], message, result_path, scope)


class SummaryPlugin:
    """Summarizes a session from its test reports, because xdist's controller collects no items."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._outcomes: list[Outcome] = []
        self._summary: RunSummary | None = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        file_path, _, _ = report.location
        if report.when != "call" or not str(file_path).endswith(SPEC_SUFFIX):
            return
        if outcome := _decode_outcome(report.user_properties):
            self._outcomes.append(outcome)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Generator[None]:
        """Summarize the run. As the outermost wrapper, print the verdict after pytest's totals."""
        if self._outcomes and exitstatus != pytest.ExitCode.INTERRUPTED:
            from restabench.runner.summary import summarize_run

            output_directory = get_output_directory(self._config)
            is_verbose = self._config.get_verbosity() > 0
            self._summary = summarize_run(self._outcomes, output_directory, is_verbose)
            if self._summary.report_error and exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
        yield
        reporter = self._config.pluginmanager.getplugin("terminalreporter")
        if reporter and self._summary and (verdict := self._summary.format_verdict()):
            reporter.write_line(f"\n{verdict}", bold=True)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._summary is None:
            return
        terminalreporter.section("restabench")
        for text, is_warning in self._summary.format_paragraphs():
            terminalreporter.write_line(text + "\n", yellow=is_warning, bold=is_warning)
