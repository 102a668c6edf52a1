"""Turning the results of each spec into panels, through the registry of kinds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from restabench.io.files import sanitize_filename
from restabench.ranking.staleness import RANKED_KINDS
from restabench.registries.kinds import get_kind
from restabench.registries.lazy import import_object
from restabench.reports.components import Panel, Table
from restabench.reports.panels.leaderboard_figures import build_difference_heatmap
from restabench.reports.panels.training import build_training_figure, collect_spec_scores
from restabench.reports.panels.view import ResultView
from restabench.reports.result_index import ResultIndex, group_results
from restabench.results.result import Result

# The shipped specs, in the order of the paper. Other specs follow, under their names.
_SPEC_TITLES = {
    "describe": "Text",
    "brain-brain": "Reliability",
    "stability": "Stability",
    "stability-short": "Stability, up to context 3",
    "stability-content": "Stability, with positions held fixed",
    "stability-rowwise": "Stability, in the measure of the paper's code",
    "perturbation": "Changes to the text",
    "precision": "Precision",
    "cross-model": "Other models",
    "cross-model-fixed": "Similarity to fixed models",
    "delay": "Delay",
    "latency": "Latency",
    "context": "Context",
    "segments": "Segments",
    "regions": "Regions",
    "probe": "Probe",
    "encoding": "Encoding model",
    "encoding-regions": "Encoding model, by region",
    "variance-partition": "Variance partition",
    "surprisal": "Surprisal",
    "brainscore-linear": "Brain-Score's protocol",
}


class Section(NamedTuple):
    """The panels of one spec on the page of a model or a dataset."""

    title: str
    anchor: str
    panels: Sequence[Panel]
    undefined_reason: str | None
    stale_reason: str | None


def build_sections(
    index: ResultIndex, results: Iterable[Result], model: str | None = None
) -> Iterator[Section]:
    """Yield a section for each spec whose kind has panels.

    Parameters
    ----------
    index : all results of the report
    results : those of the page, on one dataset
    model : the model of the page, or None on the page of a dataset
    """
    for spec_results in _group_by_spec(results):
        current = [result for result in spec_results if not index.get_stale_reason(result)]
        displayed = current or spec_results[-1:]
        result = displayed[0]
        if (reference := get_kind(result.kind).panels) is None:
            continue
        is_defined = any(other.undefined_reason is None for other in displayed)
        view = ResultView(index, result, model, displayed)
        panels = list(import_object(reference)(view)) if is_defined else []
        stale_reason = index.get_stale_reason(result)
        yield Section(
            title=_SPEC_TITLES.get(result.spec, result.spec),
            anchor=f"{sanitize_filename(result.dataset)}--{sanitize_filename(result.spec)}",
            panels=list(map(_mark_stale, panels)) if stale_reason else panels,
            undefined_reason=None if is_defined else result.undefined_reason,
            stale_reason=stale_reason,
        )


def build_comparison_panels(index: ResultIndex, dataset: str) -> Iterator[Panel]:
    """Yield the panels that compare the models in `index` on `dataset`, or on that index."""
    for board in index.boards:
        if board.dataset == dataset and (figure := build_difference_heatmap(board)):
            yield figure
    for results in _group_by_spec(result for result in index.current if result.dataset == dataset):
        yield from compare_models(index, results)


def compare_models(index: ResultIndex, results: Sequence[Result]) -> Iterator[Panel]:
    """Yield the panels that compare the current ones of `results`, of one spec on one dataset."""
    views = [ResultView(index, result) for result in results if not index.get_stale_reason(result)]
    unranked = [view.result for view in views if view.result.kind not in RANKED_KINDS]
    if figure := build_training_figure(collect_spec_scores(unranked)):  # a board has its own
        yield figure
    if views and (reference := get_kind(views[0].result.kind).comparison):
        yield from import_object(reference)(views)


def _mark_stale(panel: Panel) -> Panel:
    """Mark `panel` in each format that it can be downloaded in."""
    if isinstance(panel, Table):
        return replace(panel, stale=True)
    chart = replace(panel.chart, title=f"{panel.chart.title} (stale)")
    return replace(panel, chart=chart, data=panel.data and replace(panel.data, stale=True))


def _group_by_spec(results: Iterable[Result]) -> list[list[Result]]:
    groups = group_results(results, lambda result: result.spec)
    specs = [*_SPEC_TITLES, *sorted(groups.keys() - _SPEC_TITLES.keys())]
    return [groups[spec] for spec in specs if spec in groups]
