"""The fitted encoding model itself: its weights, its alphas and its held-out predictions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from restabench.analyses.regression.alpha_groups import AlphaScope
from restabench.analyses.regression.cohorts import TargetBatch, build_cohorts
from restabench.analyses.regression.encoding_setup import EncodingSetup
from restabench.analyses.responses import Responses
from restabench.analyses.specs import ENCODING_DELAYS_S
from restabench.datasets.dataset import Dataset
from restabench.stats.accuracy import evaluate_predictors
from restabench.stats.predictors import FoldModel, build_predictors, select_alphas
from restabench.stats.ridge import (
    ALPHAS,
    Design,
    compute_inner_errors,
    compute_ridge_weights,
    predict_held_out_rows,
)


class SubjectEncodingFit(NamedTuple):
    """The encoding model of one subject. A column that is constant in some run is NaN throughout.

    Attributes
    ----------
    weights : (delay_count, feature_count, column_count), fitted to all rows after the nuisance.
        They apply to features that are z-scored within each run.
    delays_s : the delay of each weight, rounded to scans. Trials have the single delay 0.
    alphas : (column_count,), the penalty of `weights`, for a kernel that is divided by
        `delay_count * feature_count`. It has the lowest error over all inner folds.
    fold_alphas : (fold_count, column_count), the penalties of `predictions`
    predictions : (row_count, column_count) by run, from the nuisance and the ridge of the fold that
        held each row out. Missing rows are NaN.
    responses : the cleaned responses, in the layout of `predictions`
    r, r_nuisance : (column_count,), held-out Pearson r with and without the features
    """

    weights: np.ndarray
    delays_s: list[float]
    alphas: np.ndarray
    fold_alphas: np.ndarray
    predictions: dict[str, np.ndarray]
    responses: dict[str, np.ndarray]
    r: np.ndarray
    r_nuisance: np.ndarray


def fit_encoding_model(
    dataset: Dataset,
    features: Mapping[str, np.ndarray],
    device: str = "cpu",
    delays_s: Sequence[float] = ENCODING_DELAYS_S,
    cleaning: str = "cosine",
    alpha: AlphaScope = "subject",
) -> dict[str, SubjectEncodingFit]:
    """Fit the model of the `encoding` kind to every column, and return it by the subject's name.

    Parameters
    ----------
    dataset : a dataset with responses
    features : one layer, as (unit_count, feature_count), by the name of each recorded run
    device : where the fit runs
    delays_s, cleaning, alpha : as in an `encoding` spec
    """
    responses = Responses(dataset, cleaning, device)
    fits: dict[str, SubjectEncodingFit] = {}
    for cohort in build_cohorts(responses, {"all": None}, alpha):
        setup = EncodingSetup(cohort, delays_s)
        by_run = [responses.to_tensor(features[run.name]).float() for run in cohort.runs]
        delayed_features = setup.build_design(by_run)
        design, batches = Design(delayed_features), cohort.build_batches(setup.nuisance)
        errors = compute_inner_errors(design, [batch.target for batch in batches], setup.folds)
        models = [FoldModel(design, fold) for fold in setup.folds]
        for batch, batch_errors in zip(batches, errors, strict=True):
            fits |= _fit_batch(setup, delayed_features, models, batch, batch_errors)
    return {s.name: fits[s.name] for s in dataset.subjects if s.name in fits}


def _fit_batch(
    setup: EncodingSetup,
    delayed_features: Tensor,
    models: Sequence[FoldModel],
    batch: TargetBatch,
    errors: Tensor,
) -> dict[str, SubjectEncodingFit]:
    (target, layout), cohort = batch, setup.cohort
    (alpha_indices,) = select_alphas([torch.cat([errors, errors.sum(0, keepdim=True)])], [target])
    predictors = build_predictors(models, target, alpha_indices[:-1])
    (fit,) = evaluate_predictors(target, setup.folds, [predictors])
    alphas = ALPHAS.numpy()[alpha_indices]
    y, is_present = target.select(target.load()), cohort.responses.to_tensor(target.present_rows)
    rows = cohort.responses.to_tensor(np.flatnonzero(target.present_rows))
    residuals = target.compute_residuals(y, is_present)[rows]
    weights = compute_ridge_weights(delayed_features[rows], residuals, torch.as_tensor(alphas[-1]))
    series = torch.stack([predict_held_out_rows(target, setup.folds, predictors), y])
    arrays = [
        weights.unflatten(0, (len(setup.delays), -1)).cpu().numpy(),
        alphas,
        series.masked_fill_(~is_present[:, None], torch.nan).cpu().numpy(),
        torch.stack([fit.r, fit.r_nuisance]).cpu().numpy(),
    ]
    run_names, sampling = [run.name for run in cohort.runs], cohort.runs[0].sampling
    delays_s = [delay * sampling.row_duration_s for delay in setup.delays]
    fits = {}
    for parts in zip(*map(layout.scatter_to_voxels, arrays), strict=True):
        subject_weights, subject_alphas, subject_series, (r, r_nuisance) = (x for _, x in parts)
        predictions, observed = (
            dict(zip(run_names, np.split(x, cohort.row_offsets[1:]), strict=True))
            for x in subject_series
        )
        fits[parts[0][0].name] = SubjectEncodingFit(
            subject_weights,
            delays_s,
            subject_alphas[-1],
            subject_alphas[:-1],
            predictions,
            observed,
            r,
            r_nuisance,
        )
    return fits
