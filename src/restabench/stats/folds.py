"""One cross-validation split, as masks on the host and indices on the device."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Fold:
    """One cross-validation split of the rows of all runs, concatenated.

    The masks stay on the host, because converting a mask to indices would synchronize a GPU. They
    must not be modified.

    Parameters
    ----------
    train_mask, test_mask : (row_count,), boolean
    device : where the tensors are created
    inner_index : the only other fold that validates this one's alphas. By default, all of them do.
    """

    train_mask: np.ndarray
    test_mask: np.ndarray
    device: torch.device | str = "cpu"
    inner_index: int | None = None
    _inner_folds: dict[Fold, Fold] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def train(self) -> Tensor:
        """`train_mask` on the device."""
        return torch.as_tensor(self.train_mask, device=self.device)

    @cached_property
    def train_indices(self) -> Tensor:
        return torch.as_tensor(np.flatnonzero(self.train_mask), device=self.device)

    @cached_property
    def test_indices(self) -> Tensor:
        return torch.as_tensor(np.flatnonzero(self.test_mask), device=self.device)

    @cached_property
    def key(self) -> bytes:
        """Identifies the rows of this fold in a cache."""
        return np.packbits([self.train_mask, self.test_mask]).tobytes()

    def get_inner_fold(self, other: Fold) -> Fold:
        """Return the fold `other`, restricted to the training rows of this fold."""
        if other not in self._inner_folds:
            train, test = self.train_mask & other.train_mask, self.train_mask & other.test_mask
            self._inner_folds[other] = Fold(train, test, self.device)
        return self._inner_folds[other]
