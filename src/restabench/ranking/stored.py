"""The results in an output directory, and which of them are current."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from restabench.ranking.staleness import get_use_time, split_stale
from restabench.results.result import Result
from restabench.results.serialization import read_result, require_result_paths, write_result


class StoredResult(NamedTuple):
    """A result with its file. `stale_reason` is None if it is current."""

    path: Path
    result: Result
    stale_reason: str | None


def find_stale_reasons(results: Sequence[Result]) -> list[str | None]:
    """Return why each of `results` is stale, with None for a current one."""
    reasons = {(result.scope, result.key): reason for result, reason in split_stale(results)[1]}
    return [reasons.get((result.scope, result.key)) for result in results]


def load_stored_results(directory: Path) -> list[StoredResult]:
    """Read every result below `directory`, and raise if there are none."""
    paths = require_result_paths(directory)
    results = [read_result(path) for path in paths]
    return list(map(StoredResult, paths, results, find_stale_reasons(results), strict=True))


def mark_as_current(directory: Path, used_paths: Collection[Path]) -> list[StoredResult]:
    """Make `used_paths`, the results of a run in `directory`, current. Return all its results.

    A reused result can be older than one with settings that the user has since abandoned. Only
    such a result is rewritten, so that committed files do not change in every run.
    """
    stored, used_paths = load_stored_results(directory), set(used_paths)
    outdated = [item for item in stored if item.stale_reason and item.path in used_paths]
    if not outdated:
        return stored
    # The clock of the machine that wrote another result may be ahead of this one.
    newest_time = max(get_use_time(item.result) for item in stored)
    use_time = max(datetime.now(UTC), newest_time + timedelta(microseconds=1))
    for path, result, _ in outdated:
        result.provenance["reused"] = use_time.isoformat()
        write_result(result, path)
    reasons = find_stale_reasons([item.result for item in stored])
    return [item._replace(stale_reason=r) for item, r in zip(stored, reasons, strict=True)]
