"""Datasets of sentences, and Brain-Score's protocol."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import pearsonr, zscore
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold
from support.published import write_blank, write_fedorenko, write_pereira
from support.reports import compute_headline_tables
from support.simulated import compute_mean, get_score, load_card, write_trials

import restabench
from restabench.errors import NotApplicableError
from restabench.models import controls
from restabench.results.intervals import BlockScores
from restabench.results.table import build_score_table

PASSAGE_LENGTHS = [3, 4] * 25


@pytest.fixture(scope="module")
def sentence_study(tiny_model, tmp_path_factory):
    """The card of five subjects whose voxels follow the tiny model's L1."""

    def make_signal(card):
        return zscore(restabench.represent(tiny_model, card)["rows"]["L1"])

    return write_trials(
        tmp_path_factory.mktemp("sentences"),
        PASSAGE_LENGTHS,
        subject_count=5,
        voxel_count=20,
        make_signal=make_signal,
        regions=["A"] * 10 + ["B"] * 10,
    )


@pytest.mark.parametrize(
    ("spec", "metric", "lower_bound"),
    [
        ("context", "rsa_lag", 0.1),
        ("regions", "rsa_lag", 0.1),
        ("brain-brain", "rsa_lag_ceiling", 0.1),
        ("probe", "explained_variance", 0.2),
        ("encoding", "gain", 0.2),
        ("brainscore-linear", "r", 0.15),
        ("headline", "rsa_lag", 0.1),
        ("perturbation", "rsa", 0.5),
        ("describe", "n_units", 174),
    ],
)
def test_bundled_specs_run_on_trials(sentence_study, tiny_model, spec, metric, lower_bound):
    table = restabench.score(tiny_model, sentence_study, spec)
    assert compute_mean(table, metric) > lower_bound
    assert table["delay_s"].isna().all()


@pytest.mark.parametrize(
    ("spec", "passage_lengths", "voxel_count", "reason"),
    [
        ("delay", PASSAGE_LENGTHS, 12, "no delays"),
        ("segments", PASSAGE_LENGTHS, 12, "no segments"),
        ("context", [1] * 30, 12, "stands alone"),
        ("regions", [1] * 30, 1, "one column"),
    ],
)
def test_inapplicable_spec_gives_reason(tmp_path, spec, passage_lengths, voxel_count, reason):
    card = write_trials(tmp_path, passage_lengths, voxel_count=voxel_count)
    with pytest.raises(NotApplicableError, match=reason):
        restabench.score("word-rate", card, spec)


def test_rsa_lag_counts_lags_within_passages(score, sentence_study, tiny_model):
    passages = np.repeat(range(len(PASSAGE_LENGTHS)), PASSAGE_LENGTHS)[:, None]
    lags = np.where(pdist(passages) == 0, pdist(np.arange(len(passages))[:, None]), -1)

    def compute_lag_rdm(space):
        rdm = pdist(zscore(space), "cosine")
        for lag in set(lags):
            rdm[lags == lag] -= rdm[lags == lag].mean()
        return rdm

    features = restabench.represent(tiny_model, sentence_study)["rows"]["L0"]
    responses = np.load(sentence_study.with_name("s2.npy"))
    expected = pearsonr(compute_lag_rdm(features), compute_lag_rdm(responses)).statistic
    table = score(tiny_model, sentence_study, "alignment")
    actual = get_score(table, metric="rsa_lag", layer="L0", subject="s2")
    assert actual == pytest.approx(expected, abs=2e-5)


def test_length_and_position_are_nuisance_regressors(score, tiny_model, tmp_path):
    def make_signal(card):
        (run,) = load_card(card).runs
        positions = np.arange(len(run.units)) - run.passage_starts
        return 2 * zscore(np.c_[list(run.word_rates.values()), positions])

    card = write_trials(tmp_path, PASSAGE_LENGTHS, make_signal=make_signal)
    table = score(tiny_model, card, "encoding")
    assert compute_mean(table, "r_nuisance") > 0.7
    assert compute_mean(table, "gain", "layer").max() < 0.005


@pytest.mark.parametrize("is_planted", [True, False])
@pytest.mark.parametrize("metric", ["rsa_lag", "gain"])
def test_headline_is_significant_only_if_planted(
    score, sentence_study, tiny_model, metric, is_planted
):
    model = tiny_model if is_planted else "white-noise"
    result = score.compute_result(model, sentence_study, "headline")
    table = result.details["tables"][metric]
    estimate = BlockScores.from_stored(table).estimate()
    assert np.max(table["blocks"]) + 1 == 40
    expected = compute_mean(build_score_table([result]), metric)
    assert estimate.value == pytest.approx(expected, abs=1e-4)
    assert estimate.is_above_zero == is_planted


def test_single_column_has_no_rsa_lag(score, tmp_path):
    card = write_trials(tmp_path, [1] * 60, subject_count=1, voxel_count=1)
    details = score.compute_result("white-noise", card, "headline").details
    assert (details["metric"], list(details["tables"])) == (
        "rsa_residual",
        ["rsa_residual", "gain"],
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "generate_noise", [controls.generate_white_noise, controls.generate_slow_noise]
)
def test_false_positive_rate_on_tuckute(real_data, generate_noise):
    real_data("tuckute2024")
    dataset = load_card("tuckute2024")
    (run,) = dataset.runs
    values, decisions = set(), []
    for seed in range(100):
        layers = {"L0": generate_noise(run, seed)}
        table = compute_headline_tables(dataset, {run.name: layers})["gain"]
        estimate, p_value = BlockScores.from_stored(table).estimate(), table["p_value"]
        values.add(estimate.value)
        decisions.append(
            [estimate.is_above_zero and p_value <= 0.05, estimate.is_above_zero, p_value <= 0.05]
        )
    assert len(values) > 90
    rate, interval_rate, p_value_rate = np.mean(decisions, 0)
    print(f"significant: {rate}, by the interval: {interval_rate}, by the p-value: {p_value_rate}")
    assert rate <= 0.08


@pytest.mark.parametrize(
    ("write_files", "name"),
    [
        (write_blank, "blank2014"),
        (write_fedorenko, "fedorenko2016"),
        pytest.param(write_pereira, "pereira2018-243", marks=pytest.mark.slow),
    ],
)
def test_brainscore_matches_scikit_learn(score, tmp_path, monkeypatch, write_files, name):
    write_files(tmp_path)
    monkeypatch.setenv("RESTABENCH_DATA", str(tmp_path))
    dataset, by_run = load_card(name), restabench.represent("word-rate", name)
    x = np.vstack([layers["L0"] for layers in by_run.values()]).astype(float)
    y = np.block(
        [[dataset.load_responses(s, run, "mean") for s in dataset.subjects] for run in dataset.runs]
    )
    groups = np.concatenate([dataset.fold_groups[run.name] for run in dataset.runs])
    folds = GroupKFold(min(10, len(set(groups))), shuffle=True, random_state=1234)
    ridge, medians = RidgeCV(np.logspace(-3, 3, 7)), []
    for train, test in folds.split(x, groups=groups):
        is_recorded = y[test].any(0)  # a column may be missing from a story
        predictions = ridge.fit(x[train], y[train]).predict(x[test])
        r = pearsonr(predictions[:, is_recorded], y[test][:, is_recorded], axis=0).statistic
        medians.append(np.median(r))
    actual = get_score(score("word-rate", name, "brainscore"), metric="r")
    assert actual == pytest.approx(np.mean(medians), abs=2e-5)
