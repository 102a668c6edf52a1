"""The pages and downloads of a site."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from restabench.ranking.boards import Leaderboard
from restabench.ranking.staleness import get_ranking_criterion
from restabench.registries.kinds import get_kind
from restabench.registries.lazy import import_object
from restabench.reports.board_views import build_board_view, build_standing, encode_differences
from restabench.reports.components import StandalonePage
from restabench.reports.figures.files import render_charts
from restabench.reports.provenance import ReportArguments, build_provenance, format_run_commands
from restabench.reports.render import Download, find_charts, render_page
from restabench.reports.result_index import ResultIndex, group_results
from restabench.reports.sections import build_comparison_panels, build_sections
from restabench.reports.site_directory import DOWNLOAD_DIRECTORY
from restabench.results.failures import Failure
from restabench.results.result import Result


def render_site_files(
    stored: Sequence[tuple[Path, Result]], failures: Sequence[Failure], arguments: ReportArguments
) -> dict[str, bytes]:
    """Render a site, as the content of each file by its relative path.

    Parameters
    ----------
    stored : each result, preceded by the path of its file
    failures : the jobs that failed in the last run
    arguments : the options of the report, and the directories that its commands show
    """
    index = ResultIndex([result for _, result in stored], arguments.reference, failures)
    return _SiteRenderer(index, list(_build_standalone_pages(index, stored)), arguments).render()


def _build_standalone_pages(
    index: ResultIndex, stored: Sequence[tuple[Path, Result]]
) -> Iterator[StandalonePage]:
    path_by_id = {id(result): path for path, result in stored}
    groups = group_results(
        index.standalone_results,
        lambda result: (get_kind(result.kind).standalone_pages, index.get_stale_reason(result)),
    )
    for (reference, stale_reason), results in groups.items():
        build_pages = import_object(str(reference))
        for page in build_pages([(path_by_id[id(result)], result) for result in results]):
            yield page._replace(context=page.context | {"stale_reason": stale_reason})


class _SiteRenderer:
    def __init__(
        self,
        index: ResultIndex,
        standalone_pages: Sequence[StandalonePage],
        arguments: ReportArguments,
    ) -> None:
        self._index = index
        self._standalone_pages = standalone_pages
        self._arguments = arguments
        self._pages: dict[str, tuple[str, dict[str, Any]]] = {}
        self._files: dict[str, bytes] = {}
        names = [board.dataset for board in index.ranking.indices] + list(index.datasets)
        self._comparisons = {
            name: panels for name in names if (panels := list(build_comparison_panels(index, name)))
        }
        self._picker = _build_picker([board for board in index.boards if len(board.rows) > 1])
        links = [
            ("Leaderboard" if index.boards else "Overview", "index.html", True),
            ("Compare", "compare.html", self._comparisons),
            ("Models", "index.html#models", index.models),
            ("Datasets", "index.html#datasets", index.datasets),
            ("Word influence", "index.html#influence", standalone_pages),
        ]
        self._links = [(label, url) for label, url, has_content in links if has_content]

    def render(self) -> dict[str, bytes]:
        index = self._index
        self._add_index_page()
        if self._comparisons:
            self._add_comparison_page()
        for name in index.models:
            self._add_model_page(name)
        for name in index.datasets:
            self._add_dataset_page(name)
        for page in self._standalone_pages:
            self._add_page(page.file_name, page.template, **page.context)

        # The charts of all pages are rendered together, so that they can be drawn in parallel.
        charts = list(find_charts(self._pages))
        file_formats = "svg", *self._arguments.figure_formats
        figure_files = {name: render_charts(charts, name) for name in file_formats}
        for file_name, (template, context) in self._pages.items():
            add_download = partial(self._add_download, file_name.removesuffix(".html"))
            text = render_page(template, add_download, figure_files, **context)
            self._files[file_name] = text.encode(errors="replace")
        return self._files

    def _add_page(self, file_name: str, template: str, /, **context: Any) -> None:
        site = {"links": self._links, "index": self._index, "current_page": file_name}
        self._pages[file_name] = template, context | {"site": site}

    def _add_download(self, page_stem: str, stem: str, suffix: str, content: bytes) -> Download:
        file_name, copy_number = f"{page_stem}--{stem}{suffix}", 1
        while (path := f"{DOWNLOAD_DIRECTORY}/{file_name}") in self._files:
            copy_number += 1
            file_name = f"{page_stem}--{stem}-{copy_number}{suffix}"
        self._files[path] = content
        return Download(file_name, path)

    def _describe_stale(self, results: Iterable[Result]) -> dict[str, Any]:
        """Build the argument of the macro `stale_notice`, for the stale ones of `results`."""
        reasons = [(result, self._index.get_stale_reason(result)) for result in results]
        stale = [result for result, reason in reasons if reason]
        return {
            "count": len(stale),
            "reasons": list(dict.fromkeys(reason for _, reason in reasons if reason)),
            "commands": format_run_commands(stale, self._arguments),
        }

    def _add_index_page(self) -> None:
        index = self._index
        headlines = [result for result in index.current if get_ranking_criterion(result)]
        self._add_page(
            "index.html",
            "index.html",
            provenance=build_provenance(headlines or index.results, self._arguments),
            rankings=[build_board_view(index, board) for board in index.main_boards],
            picker=self._picker,
            stale=self._describe_stale([*index.results, *index.standalone_results]),
            standalone_pages=self._standalone_pages,
        )

    def _add_comparison_page(self) -> None:
        results = [
            result
            for result in self._index.current
            if result.model and result.dataset in self._comparisons
        ]
        self._add_page(
            "compare.html",
            "compare.html",
            provenance=build_provenance(results, self._arguments),
            comparisons=self._comparisons,
            picker=self._picker,
            stale=self._describe_stale(result for result in self._index.results if result.model),
        )

    def _add_model_page(self, name: str) -> None:
        index, results = self._index, self._index.results_by_model[name]
        by_dataset = group_results(index.list_model_results(name), lambda result: result.dataset)
        standings = [
            standing for board in index.boards if (standing := build_standing(index, board, name))
        ]
        datasets = [
            {
                "name": dataset,
                "standings": [item for item in standings if item.board.dataset == dataset],
                "sections": list(build_sections(index, by_dataset[dataset], name)),
            }
            for dataset in index.datasets
            if dataset in by_dataset
        ]
        self._add_page(
            str(index.get_model_page(name)),
            "model.html",
            provenance=build_provenance(results, self._arguments),
            model=index.models[name],
            index_standings=[item for item in standings if item.board.is_index and item.view],
            datasets=[item for item in datasets if item["standings"] or item["sections"]],
            notes=[
                f"{dataset}: {note}"
                for dataset, dataset_results in by_dataset.items()
                for note in _collect_notes(dataset_results)
            ],
            stale=self._describe_stale(results),
        )

    def _add_dataset_page(self, name: str) -> None:
        index = self._index
        results = [result for result in index.results if result.dataset == name]
        without_model = [result for result in results if result.model is None]
        scored_models = {result.model for result in results}
        boards = [board for board in index.ranking.boards if board.dataset == name]
        self._add_page(
            index.get_dataset_page(name),
            "dataset.html",
            provenance=build_provenance(without_model or results, self._arguments),
            name=name,
            subjects=max((result.provenance["dataset"]["subjects"] for result in results), key=len),
            boards=[board for board in boards if board.rows],
            rankings=[
                build_board_view(index, board) for board in boards if not index.is_main_board(board)
            ],
            sections=list(build_sections(index, without_model)),
            notes=_collect_notes(without_model or results),
            models=[model for model in index.models if model in scored_models],
            stale=self._describe_stale(results),
        )


def _collect_notes(results: Iterable[Result]) -> list[str]:
    return list(dict.fromkeys(note for result in results for note in result.notes))


def _build_picker(boards: Sequence[Leaderboard]) -> dict[str, Any] | None:
    """Build the argument of the macro `picker`, which compares two rows on each of `boards`."""
    if not boards:
        return None
    rows = {row.model: row for board in reversed(boards) for row in board.rows}
    names = dict.fromkeys(row.model for board in boards for row in board.rows)
    ordered = sorted((rows[name] for name in names), key=lambda row: row.rank is None)
    first = min(ordered, key=lambda row: (row.rank is None, row.is_reference))
    return {
        "rows": ordered,
        "selected": [first.model, next(row.model for row in ordered if row is not first)],
        "boards": encode_differences(boards),
    }
