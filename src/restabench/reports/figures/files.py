"""Rendering charts to files, through a disk cache that is keyed by their data."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import batched, chain
from pathlib import Path

import numpy as np

from restabench.io.cache import CacheEntry, load_entry, save_entry
from restabench.io.files import compute_digest, fingerprint_files
from restabench.reports.figures.chart import Chart
from restabench.versions import get_package_versions

# A worker takes as long to start as this many charts take to draw.
_MIN_CHARTS_PER_WORKER = 30
_BATCH_SIZE = 8
_MAX_WORKERS = 8


def render_charts(charts: Iterable[Chart], file_format: str = "svg") -> dict[Chart, bytes]:
    """Return the content of a file for each of `charts`. Many are drawn in parallel.

    `file_format` is `svg`, `pdf` or `png`. An SVG file has no element ids, so that several can be
    inlined in one page.
    """
    keys = {
        chart: ("figure", _fingerprint_renderer(), file_format, chart.compute_digest())
        for chart in charts
    }
    contents, missing = {}, {}
    for chart, key in keys.items():
        if entry := load_entry(key):
            contents[key] = entry.arrays["content"].tobytes()
        else:
            missing[key] = chart
    for key, content in zip(missing, _draw_charts([*missing.values()], file_format), strict=True):
        save_entry(key, CacheEntry({"content": np.frombuffer(content, np.uint8)}, {}))
        contents[key] = content
    return {chart: contents[key] for chart, key in keys.items()}


def _draw_charts(charts: list[Chart], file_format: str) -> Iterable[bytes]:
    if (worker_count := min(len(charts) // _MIN_CHARTS_PER_WORKER, _MAX_WORKERS)) < 2:
        return _draw_batch(charts, file_format) if charts else []
    # Unlike `multiprocessing`, joblib's workers do not run the user's main module again.
    from joblib import Parallel, cpu_count, delayed

    parallel = Parallel(min(worker_count, cpu_count()), return_as="generator")
    batches = batched(charts, _BATCH_SIZE, strict=False)
    return chain.from_iterable(
        parallel(delayed(_draw_batch)(batch, file_format) for batch in batches)
    )


def _draw_batch(charts: Sequence[Chart], file_format: str) -> list[bytes]:
    # Importing matplotlib takes a second, which a process that draws nothing does not spend.
    from restabench.reports.figures.canvas import draw_files

    return draw_files(charts, file_format)


@cache
def _fingerprint_renderer() -> str:
    source_fingerprint = fingerprint_files(Path(__file__).parent.glob("*.py"))
    return compute_digest(source_fingerprint, get_package_versions("matplotlib", "nilearn"))
