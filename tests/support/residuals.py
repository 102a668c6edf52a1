"""A plain implementation of `rsa_residual`, and the fast one on given features."""

import numpy as np
import pandas as pd
import torch
from scipy.stats import zscore
from wordfreq import zipf_frequency

from restabench.analyses.headline.residual import score_candidates, select_held_out
from restabench.analyses.residuals import ResidualRows
from restabench.analyses.responses import Responses
from restabench.results.intervals import BlockScores


def make_residual_scorer(dataset):
    """Return a function from `{layer: one array for each run}` to its held-out `BlockScores`."""
    rows = ResidualRows(Responses(dataset, "cosine", "cpu"))
    targets = rows.list_targets()

    def score_layers(layers):
        candidates = {
            layer: [torch.as_tensor(x, dtype=torch.float32) for x in by_run]
            for layer, by_run in layers.items()
        }
        scores, _ = score_candidates(targets, candidates)
        return BlockScores.from_stored(select_held_out(rows, scores, list(layers))[2])

    return score_layers


def describe_unit(run, unit):
    words = run.words[unit.start : unit.stop]
    frequency = sum(zipf_frequency(word, "en") for word in words)
    return [len(words), sum(map(str.isalnum, "".join(words))), frequency]


def build_plain_row(run, row, features):
    """Return the design and the nuisance of one `row`, for a TR of 2 s or trials of many words."""
    if run.sampling.has_delays:
        indices = {unit.row: index for index, unit in enumerate(run.units)}
        design, nuisance = [], [1, *np.exp(-2 * row / np.array([4, 16, 64]))]
        for lag in range(1, 6):
            index = indices.get(row - lag)
            nuisance += [0] * 4 if index is None else [1, *describe_unit(run, run.units[index])]
            if lag <= 4:
                design += list(0 * features[0] if index is None else features[index])
        return design, nuisance
    passages = list(run.sampling.passages)
    index, length = row - passages.index(passages[row]), passages.count(passages[row])
    position = [index, index == 0, index == length - 1]
    return features[row], [1, *describe_unit(run, run.units[row]), *position]


def compute_plain_score(dataset, subjects, features_by_run):
    """Score `{run name: (unit_count, feature_count)}` on the mean response of `subjects`."""
    records = []
    for run in dataset.runs:
        features = zscore(features_by_run[run.name].astype(float), ddof=1)
        recorded = [subject for subject in subjects if run.name in subject.row_counts]
        by_subject = [dataset.load_responses(subject, run, "cosine") for subject in recorded]
        for row in range(dataset.get_row_count(run)):
            if present := [x[row] for x in by_subject if not np.isnan(x[row]).all()]:
                passage = run.sampling.passages[row] if run.sampling.passages else run.name
                response = np.mean(present, 0, float)
                records.append((row, passage, response, *build_plain_row(run, row, features)))
    rows, passages, responses, design, nuisance = map(np.array, zip(*records, strict=True))

    def residualize(x):
        return x - nuisance @ np.linalg.pinv(nuisance) @ x

    if dataset.runs[0].sampling.has_delays:
        follows = np.r_[False, (np.diff(rows) == 1) & (passages[1:] == passages[:-1])]
        residuals = residualize(responses)
        phi = (residuals * np.roll(residuals, 1, 0))[follows].mean() / (residuals**2).mean()
        responses, design, nuisance = (
            np.where(follows[:, None], x - phi * np.roll(x, 1, 0), x * (1 - phi**2) ** 0.5)
            for x in (responses, design, nuisance)
        )
    responses, design = residualize(responses), residualize(design)
    design /= np.linalg.norm(design, axis=1, keepdims=True)
    i, j = np.triu_indices(len(rows), 1)
    hat = nuisance @ np.linalg.pinv(nuisance)
    matrices = {"brain": responses @ responses.T, "model": design @ design.T, "hat": hat}
    pairs = pd.DataFrame({name: matrix[i, j] for name, matrix in matrices.items()})
    pairs -= pairs.groupby([abs(rows[i] - rows[j]), passages[i] == passages[j]]).transform("mean")
    brain, model = (
        pairs[name] - pairs["hat"] * (pairs[name] @ pairs["hat"]) / (pairs["hat"] @ pairs["hat"])
        for name in ("brain", "model")
    )
    return np.corrcoef(brain, model)[0, 1]
