"""What a few predictors add to a nuisance, by cross-validated least squares."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from restabench.stats.folds import Fold
from restabench.stats.targets import compute_pseudoinverse


class HeldOutFit(NamedTuple):
    """Both are (row_count, column_count), from the fold that tests each row.

    predictions : the part of the prediction that comes from the predictors
    log_likelihood_gains : the Gaussian log likelihood with the predictors minus that without them,
        in nats. It is NaN in a constant column.
    """

    predictions: Tensor
    log_likelihood_gains: Tensor


def fit_held_out(
    predictors: Tensor, nuisance: Tensor, responses: Tensor, folds: Sequence[Fold]
) -> HeldOutFit:
    """Fit `responses` on the training rows of each fold, with and without `predictors`.

    Parameters
    ----------
    predictors : (row_count, predictor_count)
    nuisance : (row_count, regressor_count), which spans the intercept
    responses : (row_count, column_count)
    folds : their test sets partition the rows
    """
    predictions, gains = torch.zeros_like(responses), torch.zeros_like(responses)
    regressors = torch.cat([predictors, nuisance], 1)
    for fold in folds:
        test = fold.test_indices
        weights, log_likelihoods = _fit_fold(regressors, responses, fold)
        _, baseline_log_likelihoods = _fit_fold(nuisance, responses, fold)
        predictions.index_copy_(0, test, predictors[test] @ weights[: predictors.shape[1]])
        gains.index_copy_(0, test, log_likelihoods - baseline_log_likelihoods)
    return HeldOutFit(predictions, gains)


def _fit_fold(regressors: Tensor, responses: Tensor, fold: Fold) -> tuple[Tensor, Tensor]:
    """Return the weights, and the log likelihood of each test row up to a constant."""
    weights = compute_pseudoinverse(regressors * fold.train[:, None]) @ responses
    squares = responses.addmm(regressors, weights, alpha=-1).square_()
    variances = squares[fold.train_indices].mean(0)
    return weights, -(squares[fold.test_indices] / variances + variances.log()) / 2
