"""Intervals of `rsa_residual` must exclude null models on real data, and cover planted effects."""

import numpy as np
import pytest
from support.reports import generate_slow_noise
from support.residuals import make_residual_scorer
from support.simulated import load_card, sample_words

import restabench
from restabench.datasets.dataset import Dataset
from restabench.ranking.indices import load_index_suite
from restabench.results.intervals import average_independent

DATASETS = [
    *("alice2016", "naturalstories-fmri", "tuckute2024-participants"),
    *("pereira2018-mean", "frank2015-n400"),
]
NULL_TYPES = ["white", "slow", "shifted"]
NULL_COUNT = 200
LAYER_COUNT = 13
# Fewer features than a real model has, which would only make the simulation slower.
NULL_FEATURE_COUNT = 32
MIN_SHIFT_UNITS = 30
HIDDEN_FEATURE_COUNT = 24
LAYER_CORRELATION = 0.9


def generate_null_models(null_type, dataset, count):
    """Yield `{layer: one array for each run}`: noise, or GPT-2 shifted along the units."""
    unit_counts = [len(run.units) for run in dataset.runs]
    if null_type == "shifted":
        by_run = restabench.represent("gpt2", dataset.name).values()
        layers = {name: np.vstack([x[name] for x in by_run]) for name in next(iter(by_run))}
        projection = np.random.default_rng(0).standard_normal((768, NULL_FEATURE_COUNT))
        layers = {name: (x / x.std(0)) @ projection for name, x in layers.items()}
        shifts = np.linspace(MIN_SHIFT_UNITS, sum(unit_counts) - MIN_SHIFT_UNITS, count).round()
    for index in range(count):
        if null_type == "shifted":
            null = {name: np.roll(x, int(shifts[index]), 0) for name, x in layers.items()}
        else:
            rng = np.random.default_rng([len(null_type), sum(unit_counts), index])
            shape = sum(unit_counts), LAYER_COUNT, NULL_FEATURE_COUNT
            noise = generate_slow_noise(rng, shape, 0.9 if null_type == "slow" else 0.0)
            null = {f"L{layer}": noise[:, layer] for layer in range(LAYER_COUNT)}
        yield {name: np.split(x, np.cumsum(unit_counts)[:-1]) for name, x in null.items()}


def score_null_models(null_type, name, count):
    dataset = load_card(name)
    score_layers = make_residual_scorer(dataset)
    null_models = generate_null_models(null_type, dataset, count)
    return [score_layers(layers).compute_statistic() for layers in null_models]


def compute_positive_rate(statistics):
    return np.mean([statistic.estimate().is_above_zero for statistic in statistics])


def test_slow_noise_is_rarely_significant_on_alice(real_data):
    real_data("alice2016")
    assert compute_positive_rate(score_null_models("slow", "alice2016", 60)) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("null_type", NULL_TYPES)
def test_false_positive_rate_on_each_dataset_and_overall(real_data, null_type):
    real_data(".")
    statistics = {name: score_null_models(null_type, name, NULL_COUNT) for name in DATASETS}
    scales = load_index_suite("overall").index.scales
    statistics["overall"] = [
        average_independent([statistics[name][i].scale(100 / scales[name]) for name in DATASETS])
        for i in range(NULL_COUNT)
    ]
    rates = {name: compute_positive_rate(nulls) for name, nulls in statistics.items()}
    print(null_type, {name: f"{rate:.1%}" for name, rate in rates.items()})
    assert max(rates.values()) <= 0.05


def draw_layers(hidden, noise_sds, rng):
    """Add noise to `hidden`. As in a residual stream, a layer shares most of it with the last."""
    noise = generate_slow_noise(rng, (len(noise_sds), *hidden.shape), LAYER_CORRELATION)
    return {f"L{i}": [hidden + sd * noise[i]] for i, sd in enumerate(noise_sds)}


def simulate_study(kind, is_group, seed):
    """Draw a text, responses and two models. Return one's statistic, and the difference's."""
    rng, row_count = np.random.default_rng(seed), 360
    has_delays, shape = kind == "timecourse", (row_count, HIDDEN_FEATURE_COUNT)
    hidden = generate_slow_noise(rng, shape, 0.3 * has_delays)
    shared_noise = generate_slow_noise(rng, shape, 0.6 * has_delays)
    # A group's interval holds for its participants, who are therefore the same in every draw.
    subject_rng = np.random.default_rng(0) if is_group else rng
    responses = {}
    for subject in range(1 if is_group else 8):
        signal_loadings, noise_loadings = subject_rng.standard_normal((2, shape[1], 4))
        signal = np.roll(hidden, 2 * has_delays, 0) @ signal_loadings
        noise = 5 * generate_slow_noise(rng, (row_count, 4), 0.4 * has_delays)
        strength = subject_rng.uniform(0.4, 1)
        responses[f"s{subject}"] = strength * signal + shared_noise @ noise_loadings + noise
    word_counts = rng.integers(2, 7, row_count)
    words = sample_words(word_counts.sum(), seed)
    if has_delays:
        onsets_s = np.repeat(2.0 * np.arange(row_count), word_counts)
        onsets_s = np.sort(onsets_s + rng.uniform(0, 1.9, len(words)))
        dataset = Dataset.from_timecourse(words, onsets_s, responses, 2.0)
    else:
        texts = map(" ".join, np.split(words, word_counts.cumsum()[:-1]))
        dataset = Dataset.from_trials(texts, responses)
    score_layers = make_residual_scorer(dataset)
    better, worse = (
        score_layers(draw_layers(hidden, sds, rng)) for sds in ([0.6, 0.5, 1.5], [1.1, 1.0, 2.0])
    )
    return better.compute_statistic(), better.compute_difference(worse)


@pytest.mark.parametrize(
    ("kind", "is_group", "draw_count", "min_coverage"),
    [
        ("timecourse", True, 40, 0.8),
        *(
            pytest.param(kind, is_group, 1000 if is_group else 300, 0.93, marks=pytest.mark.slow)
            for kind in ("timecourse", "trials")
            for is_group in (True, False)
        ),
    ],
)
def test_intervals_cover_planted_effect_and_difference(kind, is_group, draw_count, min_coverage):
    draws = [simulate_study(kind, is_group, seed) for seed in range(draw_count)]
    for name, statistics in zip(["effect", "difference"], zip(*draws, strict=True), strict=True):
        values, low, high = np.array([statistic.estimate() for statistic in statistics]).T
        coverage = np.mean((low <= values.mean()) & (values.mean() <= high))
        relative_width = np.mean(high - low) / (2 * 1.96 * values.std())
        print(f"{kind}, group {is_group}, {name}: {coverage:.1%}, width {relative_width:.2f}")
        assert values.mean() > 3 * values.std() / draw_count**0.5
        assert relative_width < 2  # an arbitrarily wide interval would cover any effect
        assert coverage >= min_coverage
