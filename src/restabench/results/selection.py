"""A selection of one result's scores, with the tables that give their means an interval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from restabench.results.blocks import Block, decode_blocks, get_block_metrics
from restabench.results.means import average_defined, average_scores
from restabench.results.residual_sums import (
    Residuals,
    add_residuals,
    bound_variance,
    estimate_variance,
)
from restabench.results.scores import get_labels, select_labels
from restabench.results.table_storage import ResultTables, StoredTable
from restabench.results.variance import center_cells

SCOPE_COLUMNS = ("spec", "dataset", "model", "other_model")
# These dimensions are samples. The others are conditions.
_SAMPLE_COLUMNS = ("run", "subject")
_NO_TABLE = -1


@dataclass(frozen=True)
class ScoreSelection:
    """Some `scores` of `metric`, from the result of `source`.

    tables : the result's tables of `metric`
    is_paired : whether `scores` is a pair array
    restricted_columns : the dimensions that have lost labels through `select`
    """

    source: ResultTables
    metric: str
    scores: xr.DataArray
    tables: Sequence[StoredTable]
    is_paired: bool
    restricted_columns: frozenset[str] = frozenset()

    @property
    def constants(self) -> dict[str, Any]:
        """The columns that are equal for all scores of this metric."""
        result = self.source.result
        scope = dict(zip(SCOPE_COLUMNS, result.scope, strict=True))
        return scope | {"metric": self.metric, "series": result.series, "step": result.step}

    def resolve_column(self, name: str) -> str:
        """Return the column that holds `name`. The sides of a pair share those not paired."""
        is_shared = self.is_paired and name not in self.scores.dims
        return name.removeprefix("other_") if is_shared else name

    def list_labels(self, name: str) -> list[Any]:
        """Return the labels of the column `name`, or `[None]` if it does not apply."""
        column = self.resolve_column(name)
        if column in self.constants:
            return [self.constants[column]]
        return get_labels(self.scores, column)

    def select(self, labels: Mapping[str, Any]) -> ScoreSelection | None:
        """Keep `labels`, one or a list for each column. Return None if no score matches."""
        scores, restricted = self.scores, set(self.restricted_columns)
        for name, requested in labels.items():
            available, column = self.list_labels(name), self.resolve_column(name)
            requested = requested if isinstance(requested, list) else [requested]
            if not (matches := [label for label in available if label in requested]):
                return None
            if len(matches) < len(available):
                scores = select_labels(scores, **{column: matches})
                restricted.add(column)
        return replace(self, scores=scores, restricted_columns=frozenset(restricted))

    def compute_margins(self, dimensions: Sequence[str]) -> np.ndarray:
        """Return the half-width of the interval of each mean over all but `dimensions`, or NaN."""
        shape = [self.scores.sizes[name] for name in dimensions]
        if not self.tables:
            return np.full(shape, np.nan)
        splits_samples = any(
            name in self.restricted_columns or (name in dimensions and self.scores.sizes[name] > 1)
            for name in _SAMPLE_COLUMNS
        )
        if not splits_samples:
            numbers = self._group_conditions(dimensions)
            if numbers.shape[-1] == 1 and self._has_full_tables:
                margins = np.concatenate([*(table.margins for table in self.tables), [np.nan]])
                return margins[numbers[..., 0].clip(_NO_TABLE)]
        if self._has_full_tables and self.tables[0].load_residuals(np.arange(0)) is not None:
            exact = [self._compute_margin(dimensions, index) for index in np.ndindex(*shape)]
            return np.reshape(exact, shape)
        if splits_samples:
            return np.full(shape, np.nan)
        by_block, by_subject = self._sum_blocks(numbers), self._sum_subjects(dimensions)
        return bound_variance(by_block, by_subject, self.tables[0].cross_validated).compute_margin()

    def compute_residuals(self) -> Residuals | None:
        """Return the residuals of the mean of all selected scores, or None without their tables."""
        if not self.tables or "run" in self.restricted_columns:
            return None
        numbers = self._group_conditions([])
        defined = numbers[numbers >= _NO_TABLE]
        if not len(defined) or (defined == _NO_TABLE).any():
            return None
        terms, offset = [], 0
        for table in self.tables:
            conditions = defined[(defined >= offset) & (defined < offset + table.condition_count)]
            if len(conditions):
                residuals = self._average_table(table, conditions - offset)
                terms.append((len(conditions) / len(defined), residuals))
            offset += table.condition_count
        residuals = add_residuals(terms)
        if residuals.by_cell is None and "subject" in self.restricted_columns:
            return None
        return residuals

    @property
    def _has_full_tables(self) -> bool:
        """Whether the tables are split by subject wherever the scores are."""
        return "subject" not in self.scores.dims or all(table.subjects for table in self.tables)

    @cached_property
    def _condition_numbers(self) -> xr.Variable:
        """Each condition's number over all tables: `_NO_TABLE` if none, and less if undefined."""
        dimensions = [str(name) for name in self.scores.dims if name not in _SAMPLE_COLUMNS]
        means = average_scores(self.scores, *dimensions)
        axes = {name: get_labels(means, name) for name in dimensions} | {"metric": [self.metric]}
        orientations = [axes]
        if self.is_paired:
            orientations.append({_swap_side(name, axes): labels for name, labels in axes.items()})
        numbers, offset = np.full((*means.shape, 1), _NO_TABLE), 0
        for table in self.tables:
            for oriented_axes in orientations:
                matches = _find_conditions(table, oriented_axes)
                numbers = np.where(matches == _NO_TABLE, numbers, matches + offset)
            offset += table.condition_count
        return xr.Variable(dimensions, np.where(means.isnull(), _NO_TABLE - 1, numbers[..., 0]))

    def _group_conditions(self, dimensions: Sequence[str]) -> np.ndarray:
        """Return condition numbers as (*sizes of `dimensions`, conditions of each mean)."""
        kept = [name for name in dimensions if name not in _SAMPLE_COLUMNS]
        numbers = self._condition_numbers.transpose(*kept, ...).to_numpy()
        return numbers.reshape(*(self.scores.sizes[name] for name in dimensions), -1)

    def _compute_margin(self, dimensions: Sequence[str], index: Sequence[int]) -> float:
        labels = {
            name: self.list_labels(name)[i] for name, i in zip(dimensions, index, strict=True)
        }
        selection = self.select(labels)
        residuals = selection.compute_residuals() if selection else None
        return float(estimate_variance(residuals).compute_margin()) if residuals else np.nan

    def _sum_blocks(self, numbers: np.ndarray) -> np.ndarray:
        """Average the block sums of the conditions `numbers` over the last axis."""
        block_count = max(table.block_sums.shape[1] for table in self.tables)
        sums = [
            np.pad(table.block_sums, [(0, 0), (0, block_count - table.block_sums.shape[1])])
            for table in self.tables
        ]
        # An undefined condition adds nothing, and one without a table leaves no interval.
        by_condition = np.vstack([*sums, np.zeros(block_count), np.full(block_count, np.nan)])
        return by_condition[numbers].sum(-2) / (numbers >= 0).sum(-1, keepdims=True).clip(1)

    def _sum_subjects(self, dimensions: Sequence[str]) -> np.ndarray:
        """Return each subject's deviation from the mean, divided by the number of subjects."""
        if "subject" in dimensions:
            return np.zeros([*(self.scores.sizes[name] for name in dimensions), 1])
        means = average_scores(self.scores, *dimensions, "subject").to_numpy()
        counts = (~np.isnan(means)).sum(-1, keepdims=True).clip(1)
        return (means - average_defined(means, -1)[..., None]) / counts

    def _average_table(self, table: StoredTable, conditions: np.ndarray) -> Residuals:
        subjects = get_labels(self.scores, "subject")
        by_subject = pd.Series(self._sum_subjects([]), subjects).drop([None], errors="ignore")
        by_block, by_cell = pd.Series(table.block_sums[conditions].mean(0)), None
        if self._has_full_tables and (stored := table.load_residuals(conditions)):
            names: Sequence[str | None] = table.subjects or (None,)
            rows = [i for i, name in enumerate(names) if name in subjects or subjects == [None]]
            # The stored residuals are those of the mean over all subjects.
            counts = (~np.isnan(stored.values).all(2)).sum(1)
            selected = stored.values[:, rows]
            scales = counts / (~np.isnan(selected).all(2)).sum(1).clip(1)
            values = center_cells(selected * scales[:, None, None], stored.weights)
            means = np.where(np.isnan(values).all(0), np.nan, np.nansum(values, 0) / len(values))
            cells = pd.MultiIndex.from_arrays(stored.blocks.T)
            by_cell = pd.DataFrame(means, [str(names[i]) for i in rows], cells)
        return Residuals(by_cell, by_block, by_subject.dropna(), table.cross_validated)


def select_scores(
    source: ResultTables, metric: str, labels: Mapping[str, Any]
) -> list[ScoreSelection]:
    """Select `labels` among the scores of `metric` in `source`.

    There is one selection for each kind of pair array: `brain-brain` pairs subjects and regions.
    """
    blocks_by_pairs: dict[tuple[str, ...], list[Block]] = {}
    for block in source.result.scores:
        if metric in get_block_metrics(block):
            blocks_by_pairs.setdefault(tuple(dict(block["pairs"])), []).append(block)
    tables = source.list_tables(metric)
    selections = [
        ScoreSelection(source, metric, decode_blocks(blocks, metric), tables, bool(pairs))
        for pairs, blocks in blocks_by_pairs.items()
    ]
    return [selected for selection in selections if (selected := selection.select(labels))]


def _swap_side(name: str, axes: Mapping[str, Any]) -> str:
    counterpart = name.removeprefix("other_") if name.startswith("other_") else f"other_{name}"
    return counterpart if counterpart in axes else name


def _find_conditions(table: StoredTable, axes: Mapping[str, Sequence[Any]]) -> np.ndarray:
    """Number each combination of the labels in `axes` as a condition of `table`, or `_NO_TABLE`."""
    shape = [len(labels) for labels in axes.values()]
    numbers, is_match, stride = np.zeros(shape, int), np.ones(shape, bool), 1
    for name, table_labels in reversed(table.axes.items()):
        if name in axes:
            index_by_label = {label: index for index, label in enumerate(table_labels)}
            indices = np.array([index_by_label.get(label, _NO_TABLE) for label in axes[name]])
            indices = indices.reshape([-1 if other == name else 1 for other in axes])
            numbers += indices * stride
            is_match &= indices != _NO_TABLE
        stride *= len(table_labels)
    return np.where(is_match, numbers, _NO_TABLE)
