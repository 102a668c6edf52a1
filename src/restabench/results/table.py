"""The long table: one row for each stored score."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from restabench.results.blocks import Block
from restabench.results.result import Result

_RESULT_COLUMNS = ("spec", "dataset", "model", "other_model", "simulated", "series", "step")
_PAIRED_COLUMNS = ("model", "layer", "context", "variant", "subject", "region")
_DTYPES = {"value": float, "delay_s": float, "step": float, "simulated": bool, "stale": bool}
COLUMNS = [
    *["spec", "dataset", "model", "metric", "value"],
    *["layer", "context", "variant", "subject", "run", "region", "delay_s", "segment"],
    *(f"other_{name}" for name in _PAIRED_COLUMNS),
    *["reason", "simulated", "stale", "stale_reason", "series", "step"],
]


def build_score_table(
    results: Sequence[Result], stale_reasons: Sequence[str | None] | None = None
) -> pd.DataFrame:
    """List every score of `results` with the columns `COLUMNS`. A pair appears in both orders.

    `stale_reasons` has an entry for each result, None if it is current. By default, all are.
    """
    parts = [
        _expand_block(block, result, stale_reason)
        for result, stale_reason in zip(
            results, stale_reasons or [None] * len(results), strict=True
        )
        for block in result.scores
    ]
    columns = {}
    for name in COLUMNS:
        dtype = _DTYPES.get(name, object)
        values = np.concatenate([part[name].astype(dtype) for part in parts] or [np.empty(0)])
        columns[name] = pd.Series(values, dtype=dtype, copy=False)
    return pd.DataFrame(columns, copy=False)


def _expand_block(block: Block, result: Result, stale_reason: str | None) -> dict[str, np.ndarray]:
    values = np.array(block["values"], np.float64)
    reasons = np.full(len(values), None, object)
    for reason, reason_indices in block["reasons"].items():
        reasons[reason_indices] = reason
    columns = {name: getattr(result, name) for name in _RESULT_COLUMNS} | block["fixed"]
    columns |= {"stale": stale_reason is not None, "stale_reason": stale_reason}
    indices = np.arange(len(values))
    if pairs := block["pairs"]:
        first, second = np.triu_indices(math.prod(len(labels) for _, labels in pairs), 1)
        outer, pair = np.divmod(indices, max(len(first), 1))
        indices = np.tile(indices, 2)
        columns |= _look_up_labels(block["axes"], np.tile(outer, 2))
        columns |= {f"other_{name}": columns[name] for name in _PAIRED_COLUMNS if name in columns}
        columns |= _look_up_labels(pairs, np.r_[first[pair], second[pair]])
        other_labels = _look_up_labels(pairs, np.r_[second[pair], first[pair]])
        columns |= {f"other_{name}": labels for name, labels in other_labels.items()}
    else:
        columns |= _look_up_labels(block["axes"], indices)
    columns |= {"value": values[indices], "reason": reasons[indices]}
    return {name: np.broadcast_to(np.asarray(columns.get(name)), len(indices)) for name in COLUMNS}


def _look_up_labels(axes: Sequence[Sequence[Any]], indices: np.ndarray) -> dict[str, np.ndarray]:
    if not axes:
        return {}
    axis_indices = np.unravel_index(indices, [len(labels) for _, labels in axes])
    return {
        name: np.array(labels, object)[index]
        for (name, labels), index in zip(axes, axis_indices, strict=True)
    }
