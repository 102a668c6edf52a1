"""The terminal table of the `latency` kind."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from restabench.reports.figures.time_courses import find_runs
from restabench.reports.terminal_grid import TerminalCell, TerminalTable
from restabench.results.aggregation import tabulate_means
from restabench.results.intervals import Estimate
from restabench.results.result import Result
from restabench.specs.significance import P_VALUE_SUFFIX, SIGNIFICANCE_LEVEL

_CONDITIONS = ["region", "context", "layer", "delay_s"]
_MAX_LISTED_SPANS = 4


def tabulate_latency(results: Sequence[Result]) -> TerminalTable:
    """Tabulate the peak of each metric of `results` in each region, and the significant times."""
    header = ["model", "metric", "region", "context", "layer", "peak_s", "score", "p"]
    rows = [
        [result.model, metric, *cells]
        for metric in results[0].provenance["spec"]["metrics"]
        for result in results
        for cells in _list_peaks(result, metric)
    ]
    caption = (
        "the best layer and time (chosen on these scores), with p corrected over all layers and "
        "times"
    )
    return TerminalTable(caption, [*header, "significant times (s)"], rows)


def _list_peaks(result: Result, metric: str) -> Iterator[list[TerminalCell]]:
    means, p_values = (
        tabulate_means(result, name, _CONDITIONS) for name in (metric, metric + P_VALUE_SUFFIX)
    )
    for region, scores in means.assign(p=p_values["value"]).groupby("region", sort=False):
        if scores["value"].isna().all():
            yield [str(region), None, None, None, math.nan, math.nan, None]
            continue
        peak = scores.nlargest(1, "value").to_dict("records")[0]
        curve = scores[(scores["context"] == peak["context"]) & (scores["layer"] == peak["layer"])]
        interval = () if math.isnan(peak["low"]) else (peak["low"], peak["high"])
        labels = [str(region), str(peak["context"]), peak["layer"], f"{peak['delay_s']:g}"]
        yield [*labels, Estimate(peak["value"], *interval), peak["p"], _format_spans(curve)]


def _format_spans(curve: pd.DataFrame) -> str:
    if curve["p"].isna().all():
        return "not tested"
    runs = find_runs(curve["p"].to_numpy() <= SIGNIFICANCE_LEVEL)
    spans = [
        f"{start_s:g}" if start_s == stop_s else f"{start_s:g} to {stop_s:g}"
        for start_s, stop_s in curve["delay_s"].to_numpy()[runs]
    ]
    if len(spans) > _MAX_LISTED_SPANS:
        spans[_MAX_LISTED_SPANS - 1 :] = [f"and {len(spans) - _MAX_LISTED_SPANS + 1} more"]
    return ", ".join(spans) or "none"
