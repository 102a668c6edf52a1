"""The terminal table of `brain-influence`. Its words are in a side file, and not in the result."""

import json
from collections.abc import Iterable
from pathlib import Path

from restabench.reports.terminal_grid import (
    TerminalCell,
    TerminalTable,
    format_table,
    strip_control_characters,
)
from restabench.results.aggregation import tabulate_means
from restabench.results.result import Result
from restabench.results.side_files import find_side_files

MAX_PRINTED_WORDS = 5
MAX_PRINTED_REGIONS = 20

_METRICS = ("r", "r_nuisance", "gain", "p")
_DIRECTIONS = {"up": "raised by", "down": "lowered by"}


def format_influence_tables(stored: Iterable[tuple[Path, Result]]) -> list[str]:
    """Format a table for each result of that kind among `stored`, pairs of a path and a result."""
    return [
        strip_control_characters(format_table(_format_title(result), _tabulate(path, result)))
        for path, result in stored
        if result.kind == "brain-influence"
    ]


def _format_title(result: Result) -> str:
    suffix = " (simulated)" if result.simulated else ""
    return f"{result.spec} of {result.model} on {result.dataset}{suffix}"


def _tabulate(path: Path, result: Result) -> TerminalTable:
    means = {
        metric: tabulate_means(result, metric, ["region"]).set_index("region")["value"]
        for metric in _METRICS
    }
    by_gain = means["gain"].sort_values(ascending=False).index
    regions = list(dict.fromkeys([*result.details["above_chance"], *by_gain]))
    caption = f"held-out prediction from layer {result.details['layer']}"
    if len(regions) > MAX_PRINTED_REGIONS:
        caption += f", for the best {MAX_PRINTED_REGIONS} of {len(regions)} regions"
    region_views = {}
    if result.provenance["dataset"].get("text_restricted"):
        caption += "; no words, since its text is restricted"
    elif side_files := find_side_files(path, result):
        (views_path,) = side_files.values()
        region_views = json.loads(views_path.read_bytes())["regions"]
    rows: list[list[TerminalCell]] = []
    for region in regions[:MAX_PRINTED_REGIONS]:
        rows.append([region, *(float(means[metric][region]) for metric in _METRICS)])
        for direction in _DIRECTIONS if region_views else ():
            terms = region_views[region]["lists"][direction] if region in region_views else []
            rows[-1].append(", ".join(word for word, _ in terms[:MAX_PRINTED_WORDS]))
    header = ["region", *_METRICS, *(_DIRECTIONS.values() if region_views else ())]
    return TerminalTable(caption, header, rows)
