"""Finding one of the report's figures by its title, without building the site."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from restabench.errors import RestabenchError, format_names, format_suggestion
from restabench.paths import format_path
from restabench.reports.board_views import build_board_view, build_standing
from restabench.reports.components import Figure, Panel
from restabench.reports.panels.leaderboard_figures import build_difference_heatmap
from restabench.reports.result_index import ResultIndex, group_results
from restabench.reports.sections import build_sections, compare_models
from restabench.results.serialization import read_results


class FigureQuery(NamedTuple):
    """Criteria for a figure. None matches anything.

    Attributes
    ----------
    title : its title in the report, in which `*` matches any text
    kind : the kind of the result that it shows
    model : the model whose page has it. None selects the pages that are not a model's. So does
        the name of a series, and it leaves out the other series.
    dataset, spec : the names of its results. The name of an index counts as a dataset.
    """

    title: str
    kind: str | None
    model: str | None
    dataset: str | None
    spec: str | None


class _Candidate(NamedTuple):
    dataset: str
    spec: str
    panel: Panel


def find_figure(results_directory: Path, query: FigureQuery, needs_model: bool = False) -> Figure:
    """Return the figure that `query` selects in the report of `results_directory`.

    With `needs_model`, the default model is the only trained one. An index is preferred to its
    datasets, real data to simulated data, and the first figure of a spec to its others. Any other
    ambiguity raises `RestabenchError`.
    """
    results, location = read_results(results_directory), format_path(results_directory)
    if not needs_model and query.model and any(r.series == query.model for r in results):
        results = [result for result in results if result.series in (None, query.model)]
        query = query._replace(model=None)
    index = ResultIndex(results, True)
    if needs_model and query.model is None:
        trained = [name for name, model in index.models.items() if model["role"] == "model"]
        if len(trained) != 1:
            names = format_names(trained or list(index.models)) or "none"
            raise RestabenchError(f"{location}: pass model=. The models there are: {names}.")
        query = query._replace(model=trained[0])
    for parameter, name, choices in (
        ("model", query.model, list(index.models)),
        ("dataset", query.dataset, [*index.datasets, *(b.dataset for b in index.ranking.indices)]),
        ("spec", query.spec, sorted({result.spec for result in index.results})),
    ):
        if name is not None and name not in choices:
            hint = format_suggestion(name, choices)
            raise RestabenchError(f"{location}: no results of {parameter} {name!r}. {hint}")

    figures = [
        (candidate, candidate.panel)
        for candidate in _list_candidates(index, query)
        if isinstance(candidate.panel, Figure) and query.dataset in (None, candidate.dataset)
    ]
    pattern = re.compile(".*".join(map(re.escape, query.title.split("*"))), re.DOTALL)
    if not (matches := [item for item in figures if pattern.fullmatch(item[1].title)]):
        scope = f" for {query.model}" if query.model else ""
        titles = [repr(title) for title in dict.fromkeys(figure.title for _, figure in figures)]
        hint = f"Run a spec of kind {query.kind!r} that gives it." if query.kind else ""
        if titles:
            hint += f" The figures there are: {', '.join(titles)}."
        raise RestabenchError(
            f"{location}: no figure {query.title!r}{scope}. {hint.strip()}".strip()
        )

    def get_priority(dataset: str) -> int:
        return 1 + index.datasets[dataset]["simulated"] if dataset in index.datasets else 0

    priority = min(get_priority(candidate.dataset) for candidate, _ in matches)
    matches = [item for item in matches if get_priority(item[0].dataset) == priority]
    for parameter in ("dataset", "spec"):
        choices = list(dict.fromkeys(getattr(candidate, parameter) for candidate, _ in matches))
        if len(choices) > 1:
            raise RestabenchError(
                f"{location}: several figures match {query.title!r}. Pass {parameter}= as one of: "
                f"{', '.join(choices)}."
            )
    return matches[0][1]


def _list_candidates(index: ResultIndex, query: FigureQuery) -> Iterator[_Candidate]:
    """Yield the panels of the pages that `query` selects, for its kind and its spec."""
    for board in index.boards:
        if query.kind is None and query.spec in (None, *board.specs):
            if query.model is None:
                view = build_board_view(index, board)
                panels = [view.interval_figure, *view.panels, build_difference_heatmap(board)]
            else:
                standing = build_standing(index, board, query.model)
                panels = list(standing.panels) if standing else []
            yield from (_Candidate(board.dataset, board.spec, panel) for panel in panels if panel)

    results = index.list_model_results(query.model) if query.model else index.results
    groups = group_results(results, lambda result: (result.dataset, result.spec, result.kind))
    for (dataset, spec, kind), group in groups.items():
        if query.kind not in (None, kind) or query.spec not in (None, spec):
            continue
        if query.model or group[0].model is None:
            for section in build_sections(index, group, query.model):
                yield from (_Candidate(dataset, spec, panel) for panel in section.panels)
        else:
            yield from (_Candidate(dataset, spec, panel) for panel in compare_models(index, group))
