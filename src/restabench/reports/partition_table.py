"""The terminal table of the `variance-partition` kind."""

import math
from collections.abc import Sequence

from restabench.reports.components import Cell
from restabench.reports.terminal_tables import TerminalTable
from restabench.results.aggregation import tabulate_means
from restabench.results.result import Result
from restabench.specs.model_card import ALL_CONTROLS

_METRICS = ("variance_alone", "shared_variance", "unique_variance")
_CONDITIONS = ("model", "layer", "context", "region", "variant")


def tabulate_partition(results: Sequence[Result]) -> TerminalTable:
    """Tabulate the parts of each space in `results`, and the interval of its unique part.

    A control gets only its own row, since those of the baselines would be repeated.
    """
    rows: list[list[Cell]] = []
    for result in results:
        alone, shared, unique = (tabulate_means(result, metric, _CONDITIONS) for metric in _METRICS)
        table = unique.assign(alone=alone["value"], shared=shared["value"]).dropna(subset="value")
        if result.model in ALL_CONTROLS:
            table = table[table["variant"] == unique["variant"].iloc[0]]
        for row in table.to_dict("records"):
            interval = "-" if math.isnan(row["low"]) else f"{row['low']:.4f} to {row['high']:.4f}"
            labels = [str(row[name]) for name in _CONDITIONS]
            rows.append([*labels, row["alone"], row["shared"], row["value"], interval])
    header = [*_CONDITIONS[:-1], "space", "alone", "shared", "unique", "95% interval of unique"]
    return TerminalTable("fraction of variance beyond word rate", header, rows)
