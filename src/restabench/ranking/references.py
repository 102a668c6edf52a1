"""The reference results that ship with the package, for comparison with a user's models."""

from collections.abc import Iterable
from pathlib import Path

from restabench.io.files import sanitize_filename
from restabench.paths import get_bundled_directory
from restabench.ranking.staleness import get_ranking_criterion
from restabench.results.result import Result
from restabench.results.serialization import COMPRESSED_SUFFIX, read_result

# The results that ranking reads. `pyproject.toml` puts the same files in the wheel.
_FILE_PATTERNS = (f"headline*{COMPRESSED_SUFFIX}", f"surprisal{COMPRESSED_SUFFIX}")


def get_reference_directory() -> Path:
    """Return the directory of the published leaderboard's results."""
    return get_bundled_directory("reports/results")


def list_reference_paths(datasets: Iterable[str] | None = None) -> list[Path]:
    """List the reference results on `datasets`, by default on all."""
    directories = ["*"] if datasets is None else map(sanitize_filename, datasets)
    return sorted(
        path
        for directory in directories
        for pattern in _FILE_PATTERNS
        for path in get_reference_directory().glob(f"{directory}/*/{pattern}")
    )


def load_references(results: Iterable[Result]) -> list[Result]:
    """Read the reference results on each dataset that `results` rank models on."""
    datasets = {result.dataset for result in results if get_ranking_criterion(result)}
    return [read_result(path) for path in list_reference_paths(datasets)]
