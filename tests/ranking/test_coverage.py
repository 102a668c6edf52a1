"""Intervals must cover a planted effect. Every draw has a new story and new noise.

The true effect is the mean of the headline over draws, with its layer selected on held-out data.
"""

from typing import NamedTuple

import numpy as np
import pytest
from support.reports import (
    compute_headline_tables,
    generate_slow_noise,
    limit_permutations,
    write_story,
)
from support.simulated import load_card, write_card

from restabench.results.intervals import BlockScores
from restabench.results.variance import MIN_SUBJECTS

HIDDEN_FEATURE_COUNT = 6
LAYER_NOISE_SDS = {"L0": 1.1, "L1": 1.0, "L2": 2.0}


class Design(NamedTuple):
    """`row_counts` has one entry for each run. The first subject lacks the third run."""

    row_counts: list[int]
    subject_count: int
    has_trials: bool = False


DESIGNS = {
    "one run": Design([180], 8),
    "three runs, one missing": Design([75, 90, 75], 6),
    "three fixed subjects": Design([180], 3),
    "trials, one column": Design([240], 1, has_trials=True),
}


def draw_loadings(design, rng):
    """Draw each subject's loadings on the signal and on the shared noise.

    Returns (subject_count, 2, hidden_feature_count, column_count).
    """
    if design.subject_count < MIN_SUBJECTS:  # such intervals hold for fixed subjects only
        rng = np.random.default_rng(0)
    column_count, strength = (1, 2) if design.has_trials else (6, 1)
    loadings = rng.standard_normal((design.subject_count, 2, HIDDEN_FEATURE_COUNT, column_count))
    loadings[:, 0] *= strength * rng.uniform(0.2, 0.8, (design.subject_count, 1, 1))
    return loadings


def simulate_headline(directory, design, seed):
    """Draw a study of `design` and a model, and return the tables of their headline."""
    rng = np.random.default_rng(seed)
    loadings, delay_rows = draw_loadings(design, rng), 0 if design.has_trials else 2

    def draw_features(row_count, autocorrelation):
        shape = row_count, HIDDEN_FEATURE_COUNT
        return generate_slow_noise(rng, shape, 0.0 if design.has_trials else autocorrelation)

    runs, layers_by_run = [], {}
    for run_index, row_count in enumerate(design.row_counts):
        runs.append(run := write_story(directory, f"run{run_index}", row_count, rng))
        if design.has_trials:
            texts = [" ".join(["word"] * rng.integers(3, 9)) for _ in range(row_count)]
            (directory / run["words"]).write_text("\n".join(["text", *texts]))
        hidden, shared_noise = draw_features(row_count, 0.5), draw_features(row_count, 0.8)
        layers_by_run[run["name"]] = {
            layer: hidden + sd * draw_features(row_count, 0.5)
            for layer, sd in LAYER_NOISE_SDS.items()
        }
        for subject_index, (signal_loadings, noise_loadings) in enumerate(loadings):
            if (subject_index, run_index) == (0, 2):
                continue
            signal = np.roll(hidden, delay_rows, 0) @ signal_loadings
            responses = signal + 0.5 * shared_noise @ noise_loadings
            responses += 2 * generate_slow_noise(rng, responses.shape, 0.4)
            np.save(directory / run["responses"].format(subject=f"s{subject_index}"), responses)
    sampling = {"kind": "trials"} if design.has_trials else {"kind": "timecourse", "tr_s": 2.0}
    dataset = load_card(write_card(directory, runs=runs, **sampling))
    return compute_headline_tables(dataset, layers_by_run)


@pytest.mark.parametrize(
    ("design", "draw_count"),
    [("one run", 40), *(pytest.param(name, 200, marks=pytest.mark.slow) for name in DESIGNS)],
)
def test_intervals_cover_planted_effect(design, draw_count, tmp_path):
    with limit_permutations(0):
        draws = [simulate_headline(tmp_path, DESIGNS[design], seed) for seed in range(draw_count)]
    coverage = {}
    for metric in draws[0]:
        estimates = [BlockScores.from_stored(tables[metric], metric).estimate() for tables in draws]
        values, low, high = np.array(estimates).T
        effect = values.mean()
        coverage[metric] = np.mean((low <= effect) & (effect <= high))
        relative_width = np.mean(high - low) / (2 * 1.96 * values.std())
        print(
            f"{design}, {metric}: {effect:.3f}, covered {coverage[metric]:.1%}, "
            f"relative width {relative_width:.2f}"
        )
        assert effect > 3 * values.std() / draw_count**0.5
        assert relative_width < 2  # an arbitrarily wide interval would cover any effect
    assert min(coverage.values()) >= 0.9
