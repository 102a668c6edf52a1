"""restabench's inner folds, in the form that himalaya's `cv` takes."""

from collections.abc import Sequence

import numpy as np

from restabench.stats.folds import Fold


def list_inner_splits(fold: Fold, folds: Sequence[Fold]) -> list[tuple[np.ndarray, ...]]:
    """Split the training rows of `fold` by each of the other `folds`, as indices among them."""
    return [
        tuple(np.flatnonzero(mask[fold.train_mask]) for mask in (other.train_mask, other.test_mask))
        for other in folds
        if other is not fold
    ]
