"""The `surprisal` kind, against a plain implementation and on real data."""

import numpy as np
import pytest
from scipy.stats import norm
from support.latency import draw_words
from support.residuals import describe_unit
from support.simulated_device import simulate_cuda

import restabench
from restabench.analyses.surprisal.analysis import analyse
from restabench.analyses.surprisal.specs import Surprisal
from restabench.datasets.dataset import Dataset
from restabench.errors import NotApplicableError
from restabench.extraction.feature_set import FeatureSet
from restabench.results.intervals import BlockScores

PASSAGE_LENGTH, WORD_COUNT = 15, 600
PASSAGES = np.arange(WORD_COUNT) // PASSAGE_LENGTH
POSITIONS = np.arange(WORD_COUNT) % PASSAGE_LENGTH


def shift_words(values, lag):
    return (np.roll(values, lag, 0).T * (lag <= POSITIONS)).T


def simulate_study(weights, missing_fraction=0.1):
    """Return words, their surprisal, and a response to it with `weights` at the lags 0, 1, ..."""
    rng = np.random.default_rng(0)
    words, surprisal = draw_words(rng, WORD_COUNT), rng.gamma(3, 2, WORD_COUNT)
    response = 4 * rng.standard_normal(WORD_COUNT) + list(map(len, words))
    response += sum(weight * shift_words(surprisal, lag) for lag, weight in enumerate(weights))
    response[(rng.random(WORD_COUNT) < missing_fraction) & (POSITIONS > 0)] = np.nan
    return words, surprisal, response[:, None]


def compute_output(dataset, surprisal, device="cpu", **settings):
    spec = Surprisal(kind="surprisal", **settings)
    arrays = {(spec.request, dataset.runs[0]): {"surprisal": np.float32(surprisal)[:, None]}}
    return analyse(spec, dataset, FeatureSet(device, arrays))


def estimate_scores(dataset, surprisal, **settings):
    tables = compute_output(dataset, surprisal, **settings).details["tables"]
    return [BlockScores.from_stored(table, metric).estimate() for metric, table in tables.items()]


def compute_plain_scores(run, surprisal, response):
    by_word = np.array([describe_unit(run, unit) for unit in run.units])
    position = [np.ones(WORD_COUNT), POSITIONS, POSITIONS == 0, POSITIONS == PASSAGE_LENGTH - 1]
    nuisance = np.column_stack([*position, *(shift_words(by_word, lag) for lag in range(3))])
    terms = np.column_stack([shift_words(surprisal, lag) for lag in range(3)])
    nuisance, terms, folds, y = (
        x[~np.isnan(response)] for x in (nuisance, terms, PASSAGES // 8, response)
    )
    predictions, gains = np.zeros((2, len(y)))
    for test in folds == np.arange(5)[:, None]:
        for sign, x in ((-1, nuisance), (1, np.hstack([terms, nuisance]))):
            weights = np.linalg.lstsq(x[~test], y[~test])[0]
            residuals = y - x @ weights
            gains[test] += sign * norm.logpdf(residuals[test], scale=residuals[~test].std())
        predictions[test] = terms[test] @ weights[:3]
    both = np.column_stack([predictions, y])
    return np.corrcoef((both - nuisance @ np.linalg.lstsq(nuisance, both)[0]).T)[0, 1], gains.mean()


def test_scores_match_plain_least_squares():
    words, surprisal, response = simulate_study([0.6, 0.3, 0.2])
    dataset = Dataset.from_trials(words, response, PASSAGES)
    expected_r, expected_gain = compute_plain_scores(dataset.runs[0], surprisal, response[:, 0])
    with simulate_cuda():
        on_device = compute_output(dataset, surprisal, "cuda").scores[0]
    r, gain = estimate_scores(dataset, surprisal)
    assert r.value == pytest.approx(expected_r, abs=2e-4)
    assert gain.value == pytest.approx(expected_gain, abs=1e-4)
    assert 0 < r.low < r.value < r.high
    assert 0 < gain.low < gain.value < gain.high
    np.testing.assert_allclose(on_device.squeeze(), [r.value, gain.value], atol=1e-4)


def test_effect_on_next_word_needs_spillover():
    words, surprisal, response = simulate_study([0, 0.8])
    dataset = Dataset.from_trials(words, response, PASSAGES)
    assert estimate_scores(dataset, surprisal, spillover=0)[0].contains_zero
    assert estimate_scores(dataset, surprisal, spillover=1)[0].low > 0.3


def test_covariate_removes_effect_that_it_explains():
    words, surprisal, response = simulate_study([0.8])
    noisy = surprisal + np.random.default_rng(1).standard_normal(WORD_COUNT)
    plain, controlled = (
        estimate_scores(Dataset.from_trials(words, response, PASSAGES, covariates=x), noisy)[0]
        for x in (None, {"cloze": surprisal})
    )
    assert plain.low > 0.3
    assert not controlled.is_above_zero


def test_subjects_are_scored_separately_unless_columns_correspond():
    words, surprisal, response = simulate_study([0.8])
    partial = np.where(PASSAGES[:, None] < 20, response, np.nan)
    dataset = Dataset.from_trials(words, {"a": response, "b": partial}, PASSAGES)
    output = compute_output(dataset, surprisal)
    scores = output.scores[0].sel(metric="r_partial")
    assert list(scores["subject"]) == ["a", "b"]
    table = BlockScores.from_stored(output.details["tables"]["r_partial"], "r_partial")
    assert np.isnan(table.values).sum(1).tolist() == [0, 20]
    assert table.estimate().value == pytest.approx(float(scores.mean()), abs=1e-4)


def test_constant_surprisal_is_undefined():
    words, _, response = simulate_study([0])
    output = compute_output(Dataset.from_trials(words, response, PASSAGES), np.ones(WORD_COUNT))
    assert output.scores[0].isnull().all()
    assert output.details["tables"] == {}


def test_trials_of_several_words_have_no_spillover():
    words, surprisal, response = simulate_study([0.8])
    dataset = Dataset.from_trials([f"{word} too" for word in words], response, PASSAGES)
    assert "without spillover" in compute_output(dataset, surprisal).notes[0]
    assert estimate_scores(dataset, surprisal) == estimate_scores(dataset, surprisal, spillover=0)


def test_time_course_is_skipped(tiny_model):
    with pytest.raises(NotApplicableError, match="demo is a time course"):
        restabench.score(tiny_model, "demo", "surprisal")


@pytest.mark.parametrize(
    ("model", "dataset", "expected"),
    [
        ("distilgpt2", "frank2015-n400", 0.170),
        ("gpt2", "frank2015-n400", 0.167),
        ("distilgpt2", "futrell2018", 0.330),
        ("gpt2", "futrell2018", 0.322),
    ],
)
@pytest.mark.slow
def test_real_models_match_reference_values(model, dataset, expected):
    scores = restabench.score(model, dataset, "surprisal").set_index("metric")["value"]
    assert scores["r_partial"] == pytest.approx(expected, abs=0.01)
