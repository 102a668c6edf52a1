"""The results of one report, indexed by dataset, model and spec."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from restabench.io.files import sanitize_filename
from restabench.ranking.boards import Leaderboard
from restabench.ranking.staleness import split_stale
from restabench.ranking.verdicts import build_ranking
from restabench.registries.kinds import get_kind
from restabench.results.failures import Failure
from restabench.results.result import Result
from restabench.results.selection import ScoreSelection, select_scores
from restabench.results.table_storage import ResultTables


def group_results[Key](
    results: Iterable[Result], key: Callable[[Result], Key]
) -> dict[Key, list[Result]]:
    """Group `results` by `key`, keeping their order."""
    groups: dict[Key, list[Result]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return groups


def get_model_role(result: Result) -> str | None:
    """Return `model`, `twin` or `control`, or None if `result` has no model."""
    return result.provenance["models"].get("model", {}).get("role")


class ResultIndex:
    """An index of `results`. `reference` and `failures` are as in `build_ranking`.

    Attributes
    ----------
    ranking : the boards and the verdicts
    boards : the boards of the indices, and then those of the datasets
    main_boards : the boards on the first page. The others are on the pages of their datasets.
    results : one for each scope: the current result, or else the newest stale one
    standalone_results : the same, for the kinds with their own pages, which are not indexed
    current : the `results` that are not stale
    datasets : the provenance of each dataset, real datasets first
    models : the provenance of each model, in alphabetical order
    results_by_model : the results of each model, without those in which it is the other model
    """

    def __init__(
        self, results: Sequence[Result], reference: bool = False, failures: Sequence[Failure] = ()
    ) -> None:
        self.ranking = build_ranking(results, reference, failures)
        self.boards = [*self.ranking.indices, *self.ranking.boards]
        self.main_boards = self._select_main_boards()
        current, stale = split_stale(results)
        self._stale_reasons = {id(result): reason for result, reason in stale}
        self._selections: dict[tuple[int, str], ScoreSelection | None] = {}
        # Later results overwrite earlier ones.
        stale_first = [*(result for result, _ in stale), *current]
        by_standalone = group_results(
            {result.scope: result for result in stale_first}.values(),
            lambda result: get_kind(result.kind).standalone_pages is not None,
        )
        self.results = by_standalone.get(False, [])
        self.standalone_results = by_standalone.get(True, [])
        self.current = [result for result in self.results if not self.get_stale_reason(result)]
        self._current_by_spec = group_results(
            self.current, lambda result: (result.dataset, result.spec)
        )
        self._results_by_other = group_results(self.results, lambda result: result.other_model)

        datasets = {result.dataset: result.provenance["dataset"] for result in self.results}
        self.datasets: dict[str, Mapping[str, Any]] = {
            name: datasets[name]
            for name in sorted(datasets, key=lambda name: (datasets[name]["simulated"], name))
        }
        self.results_by_model = group_results(
            (result for result in self.results if result.model), lambda result: str(result.model)
        )
        self.models: dict[str, Mapping[str, Any]] = {
            name: self.results_by_model[name][-1].provenance["models"]["model"]
            for name in sorted(self.results_by_model, key=str.lower)
        }

    def load_scores(self, result: Result, metric: str) -> xr.DataArray | None:
        """Decode `metric` of `result` to an array named `metric`, or None if none is defined."""
        selection = self.load_selection(result, metric)
        if selection is None or np.isnan(selection.scores.to_numpy()).all():
            return None
        return selection.scores

    def load_selection(self, result: Result, metric: str) -> ScoreSelection | None:
        """Decode `metric` of `result` with its tables, or return None if it has no such scores.

        The selections are cached, since the controls appear on the page of every model.
        """
        key = id(result), metric
        if key not in self._selections:
            self._selections[key] = None
            if selections := select_scores(ResultTables(result), metric, {}):
                selections[0].scores.name = metric
                self._selections[key] = selections[0]
        return self._selections[key]

    def get_stale_reason(self, result: Result) -> str | None:
        """Return why `result` is stale, or None if it is current."""
        return self._stale_reasons.get(id(result))

    def find_controls(self, result: Result) -> list[Result]:
        """Find the controls' results that are comparable with `result`."""
        if self.get_stale_reason(result):
            return []
        controls = [
            other
            for other in self._current_by_spec[result.dataset, result.spec]
            if get_model_role(other) == "control" and other is not result
        ]
        return sorted(controls, key=lambda control: str(control.model), reverse=True)

    def find_selected_layer(self, result: Result) -> str | None:
        """Find the layer that most folds of the ranking selected for the model of `result`."""
        for board in self.ranking.boards:
            row = board.get_row(str(result.model)) if board.dataset == result.dataset else None
            if row and row.layers and not row.is_reference:
                ((layer, _),) = Counter(row.layers).most_common(1)
                return layer.removesuffix(" (last)")
        return None

    def list_model_results(self, name: str) -> list[Result]:
        """List the results on the page of the model `name`, which can be either of a pair."""
        # Every model is paired with the controls, and those pairs belong on the models' pages.
        if self.models[name]["role"] == "control":
            return self.results_by_model[name]
        return [*self.results_by_model[name], *self._results_by_other.get(name, [])]

    def list_parent_boards(self, board: Leaderboard) -> list[Leaderboard]:
        """List the indices with rows that `board` is a part of."""
        indices = self.ranking.indices
        return [
            index for index in indices if index.rows and index.parts.get(board.dataset) is board
        ]

    def is_main_board(self, board: Leaderboard) -> bool:
        """Return whether `board` is on the first page."""
        return any(board is other for other in self.main_boards)

    def get_board_page(self, board: Leaderboard) -> str:
        """Return the file name of the page that shows `board`."""
        is_on_index = board.is_index or self.is_main_board(board)
        return "index.html" if is_on_index else self.get_dataset_page(board.dataset)

    def get_model_page(self, name: str) -> str | None:
        """Return the file name of the page of the model `name`, or None if it has no results."""
        return f"model-{sanitize_filename(name)}.html" if name in self.models else None

    def get_dataset_page(self, name: str) -> str:
        """Return the file name of the page of the dataset `name`."""
        return f"dataset-{sanitize_filename(name)}.html"

    def _select_main_boards(self) -> list[Leaderboard]:
        """Select the indices, and the datasets outside them: simulated ones only without others."""
        boards = [
            board
            for board in self.boards
            if (board.rows if board.is_index else not self.list_parent_boards(board))
        ]
        has_real_rows = any(board.rows and not board.simulated for board in boards)
        return [board for board in boards if not (board.simulated and has_real_rows)]
