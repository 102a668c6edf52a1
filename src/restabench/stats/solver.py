"""The ridge solver: one eigendecomposition of a training set serves every target and alpha."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor

from restabench.stats.eigen import Eigendecomposition, decompose_grams
from restabench.stats.folds import Fold
from restabench.stats.linalg import compute_gram, multiply

ALPHAS = torch.logspace(-2, 4, 13, dtype=torch.float64)


def compute_shrinkage(eigenvalues: Tensor, alphas: Tensor = ALPHAS) -> Tensor:
    """Return `1 / (eigenvalues + alphas)` for every combination, as `(alpha_count, rank)`."""
    return 1 / (eigenvalues + alphas.to(eigenvalues)[:, None])


class DesignCache(Protocol):
    """Tensors that were computed from one design, which later analyses can reuse."""

    def get(self, key: Hashable) -> Sequence[Tensor] | None:
        """Return the tensors of `key`, or None."""

    def put(self, key: Hashable, tensors: Sequence[Tensor]) -> None:
        """Store `tensors` under `key`, if there is room."""


class Design:
    """A design matrix whose kernel is the sum over `parts` of `part @ part.T / feature_count`.

    The scaling makes one grid of alphas suit every feature count.

    Parameters
    ----------
    parts : each (row_count, feature_count). The feature counts may differ.
    cache : holds its decompositions and inner errors between analyses
    """

    is_masked = False

    def __init__(self, *parts: Tensor, cache: DesignCache | None = None) -> None:
        self._parts = parts
        self.row_count, self.feature_count = len(parts[0]), sum(part.shape[1] for part in parts)
        self.cache = cache

    @cached_property
    def features(self) -> Tensor:
        """(row_count, feature_count), scaled."""
        scaled = [part / part.shape[1] ** 0.5 for part in self._parts]
        self._parts = ()
        return torch.cat(scaled, 1) if len(scaled) > 1 else scaled[0]

    @cached_property
    def kernel(self) -> Tensor:
        """`features @ features.T`"""
        return compute_gram(self.features)

    def is_primal(self, fold: Fold) -> bool:
        """Return whether `fold` has more training rows than the design has features."""
        return len(fold.train_indices) > self.feature_count

    def compute_train_gram(self, fold: Fold) -> Tensor:
        """Return the smaller of `X.T @ X` and `X @ X.T`, on the training rows of `fold`."""
        train = fold.train_indices
        if self.is_primal(fold):
            return compute_gram(self.features.index_select(0, train).T.contiguous())
        return self.select_kernel(train, train)

    def select_kernel(self, rows: Tensor, columns: Tensor) -> Tensor:
        """Return the kernel at the indices `rows` and `columns`."""
        return self.kernel.index_select(0, rows).gather(1, columns.expand(len(rows), -1))


class MaskedDesign(Design):
    """`design` with zeros where `row_mask`, (row_count, 1), is 0. Such rows affect no fit."""

    is_masked = True

    def __init__(self, design: Design, row_mask: Tensor) -> None:
        self._design, self._row_mask = design, row_mask
        self.row_count, self.feature_count = design.row_count, design.feature_count
        self.cache = None

    @cached_property
    def features(self) -> Tensor:
        return self._design.features * self._row_mask

    @cached_property
    def kernel(self) -> Tensor:
        return (self._design.kernel * self._row_mask).mul_(self._row_mask.T)


class RidgeSolver:
    """Ridge regression of `design` without an intercept, on the training rows of `fold`.

    It uses the primal form if there are more training rows than features, and the dual form
    otherwise. In both, the prediction for the rows `indices` is::

        project(indices) @ diag(1 / (eigenvalues + alpha)) @ basis.T @ y[train_indices]

    `decomposition` is that of `design.compute_train_gram(fold)`.

    Attributes
    ----------
    eigenvalues : (rank,), where rank is the smaller of train_count and feature_count
    basis : (train_count, rank)
    leverages : (rank,). With them in place of 1 in the numerator, `basis` replaces `project` on
        the training rows.
    """

    def __init__(self, design: Design, fold: Fold, decomposition: Eigendecomposition) -> None:
        self._design, self._train_indices = design, fold.train_indices
        self._is_primal = design.is_primal(fold)
        self.eigenvalues, self._eigenvectors = decomposition
        if self._is_primal:
            train_features = design.features.index_select(0, fold.train_indices)
            self.basis = multiply(train_features, self._eigenvectors)
            self.leverages = torch.ones_like(self.eigenvalues)
        else:
            self.basis, self.leverages = self._eigenvectors, self.eigenvalues

    def project(self, indices: Tensor) -> Tensor:
        """Project the rows `indices` onto the eigenvectors. Returns `(len(indices), rank)`."""
        if self._is_primal:
            return multiply(self._design.features.index_select(0, indices), self._eigenvectors)
        kernel = self._design.select_kernel(indices, self._train_indices)
        return multiply(kernel, self._eigenvectors)

    def compute_weights(self, y: Tensor, alphas: Tensor) -> Tensor:
        """Fit each column of `y`, and return weights of shape `(feature_count, column_count)`.

        Parameters
        ----------
        y : (train_count, column_count)
        alphas : (column_count,)
        """
        shrinkage = compute_shrinkage(self.eigenvalues, alphas)
        coefficients = self._eigenvectors @ (shrinkage.T * (self.basis.T @ y))
        if self._is_primal:
            return coefficients
        return self._design.features[self._train_indices].T @ coefficients


def load_decompositions(
    cache: DesignCache | None, folds: Sequence[Fold], compute_matrix: Callable[[int], Tensor]
) -> Iterator[Eigendecomposition]:
    """Yield the decomposition of each of `folds` from `cache`, and store those that are new.

    `compute_matrix` returns the Gram matrix of the training rows, for an index into `folds`.
    """
    cached = [cache.get(fold.key) if cache else None for fold in folds]
    computed = decompose_grams(compute_matrix(i) for i, entry in enumerate(cached) if not entry)
    for fold, entry in zip(folds, cached, strict=True):
        decomposition = Eigendecomposition(*entry) if entry else next(computed)
        if cache and not entry:
            cache.put(fold.key, decomposition)
        yield decomposition


def create_solvers(design: Design, folds: Sequence[Fold]) -> Iterator[RidgeSolver]:
    """Yield the solver of `design` on each of `folds`."""
    decompositions = load_decompositions(
        design.cache, folds, lambda i: design.compute_train_gram(folds[i])
    )
    for fold, decomposition in zip(folds, decompositions, strict=True):
        yield RidgeSolver(design, fold, decomposition)
