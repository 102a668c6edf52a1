"""Building a static site from stored results."""

from collections.abc import Sequence
from pathlib import Path

from restabench.io.cache import acquire_lock
from restabench.io.files import compute_digest, fingerprint_files, fingerprint_source_tree
from restabench.paths import get_bundled_directory
from restabench.ranking.references import list_reference_paths
from restabench.reports.provenance import ReportArguments
from restabench.reports.site_directory import SiteDirectory
from restabench.results.failures import read_failures
from restabench.results.serialization import read_result, require_result_paths


def build_site(
    results_directories: Path | Sequence[Path],
    site_directory: Path,
    reference: bool = True,
    *,
    figure_formats: Sequence[str] = (),
) -> Path:
    """Build a report, unless it is up to date, and return the path of its `index.html`.

    Parameters
    ----------
    results_directories : the directory of the results, or several
    site_directory : where to write the pages
    reference : whether the boards include the shipped reference results
    figure_formats : `pdf`, `png` or both, to export each figure in besides SVG
    """
    if isinstance(results_directories, Path):
        results_directories = [results_directories]
    arguments = ReportArguments(
        [_format_relative_path(path, results_directories[0]) for path in results_directories],
        _format_relative_path(site_directory, results_directories[0]),
        reference,
        sorted(set(figure_formats)),
    )
    # Two runs can finish in the same output directory at the same time.
    with acquire_lock(["site", str(site_directory.resolve())]):
        paths = [path for item in results_directories for path in require_result_paths(item)]
        failures = [failure for item in results_directories for failure in read_failures(item)]
        fingerprint = compute_digest(arguments, failures, _fingerprint_inputs(paths, reference))
        if not (site := SiteDirectory(site_directory)).is_current(fingerprint):
            # A site that is up to date does not need Jinja or the panels.
            from restabench.reports.pages import render_site_files

            stored = [(path, read_result(path)) for path in paths]
            site.write(render_site_files(stored, failures, arguments), fingerprint)
    return site_directory / "index.html"


def _fingerprint_inputs(result_paths: Sequence[Path], reference: bool) -> str:
    """Fingerprint the results, their side files, the bundled files and the code."""
    directories = {path.parent for path in result_paths}
    side_files = [path for directory in directories for path in directory.glob("*.files/*")]
    bundled_files = [
        *get_bundled_directory("reports/templates").rglob("*.*"),
        *get_bundled_directory("benchmark").glob("*.yaml"),
        *(list_reference_paths() if reference else ()),
    ]
    files_fingerprint = fingerprint_files([*result_paths, *side_files, *bundled_files])
    return compute_digest(files_fingerprint, fingerprint_source_tree())


def _format_relative_path(path: Path, results_directory: Path) -> str:
    """Format `path` for a page that may be published, which must not reveal absolute paths."""
    path = path.resolve()
    bases = Path.cwd(), results_directory.resolve().parent, path.parent
    return path.relative_to(next(filter(path.is_relative_to, bases))).as_posix()
