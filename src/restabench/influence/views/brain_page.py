"""The page of word influence on the brain."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from restabench.influence.views.components import (
    DIRECTIONS,
    HighlightedText,
    WordList,
    WordListContent,
    build_word_lists,
    highlight_by_sign,
)
from restabench.reports.components import Column, Table
from restabench.results.aggregation import tabulate_means
from restabench.results.result import Result
from restabench.stimuli.spacing import find_separators

BRAIN_TEMPLATE = "influence/brain.html"

# These limits keep a page under about 5 MB. The side file has every word for every region.
MAX_HIGHLIGHTED_WORDS = 6000
MAX_HIGHLIGHTED_REGIONS = 12

# Scaling the colors by the maximum would let a few outliers wash out the other words.
_SATURATION_QUANTILE = 0.99
_METRIC_TITLES = {"r": "r", "r_nuisance": "r of word rate alone", "gain": "Gain", "p": "p"}


class _RegionSection(NamedTuple):
    name: str
    title: str
    word_lists: list[WordList]
    highlighted_runs: list[HighlightedText]


def build_brain_context(result: Result, views: Mapping[str, Any] | None) -> dict[str, Any]:
    """Build the variables that are specific to `BRAIN_TEMPLATE`.

    `views` is the content of the side file of `result`, or None if there is none.
    """
    sections = []
    if views:
        sections = [
            _RegionSection(
                name=region,
                title="All voxels" if region == "all" else region,
                word_lists=_build_region_lists(region, views, result.simulated),
                highlighted_runs=_highlight_runs(region, views)
                if index < MAX_HIGHLIGHTED_REGIONS
                else [],
            )
            for index, region in enumerate(result.details["above_chance"])
        ]
    return {"accuracy_table": _build_accuracy_table(result), "regions": sections}


def _build_accuracy_table(result: Result) -> Table:
    means = {
        metric: tabulate_means(result, metric, ["region"]).set_index("region")["value"]
        for metric in _METRIC_TITLES
    }
    rows = [
        [
            region,
            *(float(means[metric][region]) for metric in _METRIC_TITLES),
            "yes" if region in result.details["above_chance"] else "no: its words are not shown",
        ]
        for region in means["r"].index
    ]
    metric_columns = [Column(title, 3) for title in _METRIC_TITLES.values()]
    return Table(
        "Which regions are predicted better than chance?",
        [Column("Region"), *metric_columns, Column("Above chance")],
        rows,
        f"Held-out prediction of each region's mean response from layer {result.details['layer']}. "
        "p compares the gain with that of shifted or permuted responses, and is corrected for "
        "the number of regions.",
        result.simulated,
    )


def _build_region_lists(region: str, views: Mapping[str, Any], simulated: bool) -> list[WordList]:
    caption = (
        f"The mean over a word's occurrences (at least {views['least_count']}), in standard "
        "deviations of the response, summed over the scans that follow."
    )
    rows_by_direction = views["regions"][region]["lists"]
    contents = [
        WordListContent(f"{verb} {region}", caption, rows_by_direction[direction], color)
        for direction, verb, color in DIRECTIONS
    ]
    return build_word_lists(contents, "Influence", simulated)


def _highlight_runs(region: str, views: Mapping[str, Any]) -> list[HighlightedText]:
    """Highlight the text of each run, up to `MAX_HIGHLIGHTED_WORDS` words in total."""
    influence_by_run = views["regions"][region]["runs"]
    magnitudes = np.abs(np.concatenate(list(influence_by_run.values())))
    scale = float(np.quantile(magnitudes, _SATURATION_QUANTILE)) or 1
    total_word_count = len(magnitudes)
    remaining_word_count = MAX_HIGHLIGHTED_WORDS
    highlighted_runs = []
    for run, influence in influence_by_run.items():
        words = views["words"][run][:remaining_word_count]
        passage_starts = set(views["breaks"][run])
        separators = find_separators(words)
        pieces: list[tuple[str, float]] = []
        for index, word in enumerate(words):
            if index > 0:
                pieces.append(("\n" if index in passage_starts else separators[index], 0))
            pieces.append((word.lstrip(), influence[index]))
        remaining_word_count -= len(words)
        caption = "The influence of each occurrence, relative to that of an average word."
        if remaining_word_count == 0 and total_word_count > MAX_HIGHLIGHTED_WORDS:
            caption += (
                f" The page ends after {MAX_HIGHLIGHTED_WORDS:,} of {total_word_count:,} words."
            )
        highlighted_runs.append(highlight_by_sign(f"{run}, for {region}", caption, pieces, scale))
        if remaining_word_count == 0:
            break
    return highlighted_runs
