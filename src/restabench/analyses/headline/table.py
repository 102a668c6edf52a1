"""The stored form of a headline score, which `BlockScores` reads to compute intervals."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

HELD_OUT_LAYER = "held-out"


def serialize_cell_scores(
    cell_scores: Tensor,
    cell_blocks: Tensor,
    cell_weights: Tensor,
    layers: Sequence[str],
    p_value: float | None,
) -> dict[str, Any]:
    """Convert a score that is split by subject and cell to JSON.

    Subjects without data are dropped, and the stored values sum to the mean of the others.

    Parameters
    ----------
    cell_scores : (subject_count, cell_count). A row sums to its subject's score. NaN is no data.
    cell_blocks : (cell_count, 2)
    cell_weights : (cell_count,), proportional to each cell's share of a score
    layers : the layer that was selected for each fold
    p_value : from the permutation test, if there was one
    """
    rows = cell_scores[~cell_scores.isnan().all(1)]
    return {
        "values": [[_round_value(value / len(rows)) for value in row] for row in rows.tolist()],
        "blocks": cell_blocks.tolist(),
        "weights": [_round_value(weight) for weight in cell_weights.tolist()],
        "layers": list(layers),
        "p_value": p_value,
    }


def _round_value(value: float) -> float | None:
    return None if math.isnan(value) else float(f"{value:.4g}")
