"""Tables of mean scores, with their intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from restabench.results.means import average_scores
from restabench.results.result import Result
from restabench.results.scores import get_labels
from restabench.results.selection import ScoreSelection, select_scores
from restabench.results.table_storage import ResultTables

ESTIMATE_COLUMNS = ["value", "low", "high"]


def tabulate_means(
    result: Result | ResultTables, metric: str, by: Sequence[str], **labels: Any
) -> pd.DataFrame:
    """Average one metric of `result`, as a table with the columns `by`, `value`, `low` and `high`.

    Parameters
    ----------
    result : the stored scores. With their side file, a mean of several conditions has an exact
        interval, and otherwise a conservative one.
    metric : the metric to average
    by : columns of the long table, which get a row for each stored combination of labels
    **labels : a label, or a list of them, for each column to select before averaging

    The table is empty if `result` has no such scores. `low` and `high` are NaN without an interval.
    """
    tables = result if isinstance(result, ResultTables) else ResultTables(result)
    if selections := select_scores(tables, metric, labels):
        return pd.concat([tabulate_selection(s, by) for s in selections], ignore_index=True)
    empty = pd.DataFrame(columns=[*by, *ESTIMATE_COLUMNS])
    return empty.astype(dict.fromkeys(ESTIMATE_COLUMNS, float))


def tabulate_selection(selection: ScoreSelection, by: Sequence[str]) -> pd.DataFrame:
    """Average `selection` for each combination of the columns `by`, as `tabulate_means` does."""
    scores = selection.scores
    resolved = [selection.resolve_column(name) for name in by]
    dimensions = [name for name in dict.fromkeys(resolved) if name in scores.dims]
    means = average_scores(scores, *dimensions)
    is_stored = scores.coords["is_stored"].variable
    is_stored = is_stored.any([name for name in scores.dims if name not in dimensions])
    cells = np.argwhere(is_stored.transpose(*dimensions).to_numpy())
    columns = {}
    for name, column in zip(by, resolved, strict=True):
        if column in dimensions:
            labels = np.array(get_labels(means, column), object)[cells[:, dimensions.index(column)]]
        else:
            labels = np.full(len(cells), selection.constants.get(column), object)
        columns[name] = pd.Series(labels, dtype=object)
    values, margins = (
        np.broadcast_to(array[tuple(cells.T)], len(cells))
        for array in (means.to_numpy(), selection.compute_margins(dimensions))
    )
    return pd.DataFrame(
        {**columns, "value": values, "low": values - margins, "high": values + margins}
    )
