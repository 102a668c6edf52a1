"""Contrasts between layers, contexts, regions and models, over simulated studies.

On each axis, two labels are exchangeable, so their difference is null. A third has a weaker signal.
"""

from dataclasses import replace

import numpy as np
import pytest
from support.reports import generate_slow_noise
from support.scores import make_result
from support.simulated import sample_words

from restabench.analyses.rsa.alignment import analyse
from restabench.analyses.rsa.specs import Alignment
from restabench.datasets.dataset import Dataset
from restabench.extraction.feature_set import FeatureSet
from restabench.ranking.contrasts import compute_contrast
from restabench.results.selection import select_scores
from restabench.results.side_files import hash_side_files, write_side_files
from restabench.results.table_storage import ResultTables, encode_tables

DRAW_COUNT = 300
SCAN_COUNT = 360
SUBJECT_COUNT = 12
FEATURE_COUNT = 12
REGION_COLUMN_COUNT = 5
LABELS = {
    "layer": ["L0", "L1", "L2"],
    "context": [3, 2, 0],
    "region": ["A", "B", "C"],
    "model": ["first", "second", "weak"],
}
# What each label of the model's axes adds to the SD of its noise.
EXTRA_NOISE_SDS = [0.0, 0.0, 1.0]
REGION_STRENGTHS = [1.0, 1.0, 0.4]


def simulate_dataset(hidden, rng):
    """Subjects share the signal `hidden` and an autocorrelated noise, with their own loadings."""
    shared_noise = generate_slow_noise(rng, hidden.shape, 0.7)
    strengths = np.repeat(REGION_STRENGTHS, REGION_COLUMN_COUNT)
    responses = {}
    for subject in range(SUBJECT_COUNT):
        signal_loadings, noise_loadings = rng.standard_normal((2, FEATURE_COUNT, len(strengths)))
        signal = rng.uniform(0.4, 1) * strengths * (np.roll(hidden, 2, 0) @ signal_loadings)
        noise = 3 * generate_slow_noise(rng, signal.shape, 0.4)
        responses[f"s{subject}"] = signal + shared_noise @ noise_loadings + noise
    onsets_s = np.sort(np.repeat(2.0 * np.arange(SCAN_COUNT), 3) + rng.random(3 * SCAN_COUNT))
    dataset = Dataset.from_timecourse(sample_words(len(onsets_s)), onsets_s, responses, 2.0)
    regions = np.repeat(LABELS["region"], REGION_COLUMN_COUNT)
    vars(dataset)["subjects"] = [replace(subject, regions=regions) for subject in dataset.subjects]
    return dataset


def score_model(dataset, hidden, model_noise_sd, rng, path):
    """Store the alignment of a simulated model at `path`, and return its tables."""
    spec = Alignment(
        kind="alignment", context=LABELS["context"], regions=LABELS["region"], metrics=["rsa_lag"]
    )
    arrays = {
        (spec.build_request(context), dataset.runs[0]): {
            layer: hidden
            + (0.7 + model_noise_sd + context_noise_sd + layer_noise_sd)
            * generate_slow_noise(rng, hidden.shape, 0.5)
            for layer, layer_noise_sd in zip(LABELS["layer"], EXTRA_NOISE_SDS, strict=True)
        }
        for context, context_noise_sd in zip(LABELS["context"], EXTRA_NOISE_SDS, strict=True)
    }
    output = analyse(spec, dataset, FeatureSet("cpu", arrays))
    details, side_files = encode_tables(output.tables)
    write_side_files(path, side_files)
    provenance = {"side_files": hash_side_files(side_files), "models": {}}
    result = replace(make_result(*output.scores), details=details, provenance=provenance)
    return ResultTables(result, path)


def simulate_contrasts(directory, seed):
    """Return, for each axis, the estimates of its null contrast and of its planted one."""
    rng = np.random.default_rng(seed)
    hidden = generate_slow_noise(rng, (SCAN_COUNT, FEATURE_COUNT), 0.5)
    dataset = simulate_dataset(hidden, rng)
    tables = {
        model: score_model(dataset, hidden, sd, rng, directory / f"{model}.resta.json")
        for model, sd in zip(LABELS["model"], EXTRA_NOISE_SDS, strict=True)
    }

    def select_side(**changes):
        labels = {axis: labels[0] for axis, labels in LABELS.items()} | changes
        return select_scores(tables[labels.pop("model")], "rsa_lag", labels)

    return {
        axis: [
            compute_contrast(select_side(), select_side(**{axis: label})).statistic.estimate()
            for label in labels[1:]
        ]
        for axis, labels in LABELS.items()
    }


@pytest.mark.slow
def test_contrasts_are_calibrated(tmp_path):
    draws = [simulate_contrasts(tmp_path, seed) for seed in range(DRAW_COUNT)]
    for axis in LABELS:
        nulls, planted = zip(*(draw[axis] for draw in draws), strict=True)
        false_positive_rate = np.mean([not estimate.contains_zero for estimate in nulls])
        values, low, high = np.array(planted).T
        coverage = np.mean((low <= values.mean()) & (values.mean() <= high))
        print(f"{axis}: {false_positive_rate:.1%} false positives, {coverage:.1%} coverage")
        assert np.mean(low > 0) > 0.5  # an arbitrarily wide interval would pass the other two
        assert false_positive_rate <= 0.07
        assert coverage >= 0.9
