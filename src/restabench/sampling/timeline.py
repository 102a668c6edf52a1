"""A selection of one run's rows, with the sampling that they come from."""

from typing import NamedTuple

import numpy as np

from restabench.sampling.schemes import Sampling

FOLD_COUNT = 5


class Timeline(NamedTuple):
    """`rows` has shape (row_count,), in increasing order."""

    rows: np.ndarray
    sampling: Sampling

    def select(self, indices: np.ndarray | None) -> Timeline:
        """Keep the rows at `indices`, or all rows if that is None."""
        return self if indices is None else Timeline(self.rows[indices], self.sampling)

    @property
    def passages(self) -> np.ndarray:
        """The passage of each row: (row_count,)."""
        return self.sampling.get_passages(self.rows)

    @property
    def groups(self) -> np.ndarray | None:
        """The group of each row, numbered from 0, which folds, blocks and permutations keep whole.

        A group is a passage. With fewer passages than folds this is None, and rows are split by
        time.
        """
        labels, groups = np.unique(self.passages, return_inverse=True)
        return groups if len(labels) >= FOLD_COUNT else None
