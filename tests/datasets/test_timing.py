"""The timing check, on simulated responses and on Alice."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import gamma
from support import lab
from support.published import get_demo_words

import restabench
from restabench.cli import main
from restabench.datasets import timing
from restabench.datasets.cleaning import clean_responses
from restabench.datasets.dataset import Dataset
from restabench.datasets.loading import load_dataset
from restabench.datasets.timing import TimingEstimate, check_timing, estimate_timing
from restabench.datasets.timing_search import fit_timing
from restabench.errors import RestabenchError
from restabench.sampling.schemes import ScanSampling
from restabench.specs.catalog import find_dataset

NULL_KINDS = ["white", "autocorrelated", "shared", "transient", "periodic", "lexical", "spikes"]


def generate_onsets(rng, duration_s):
    gaps_s = rng.uniform(0.2, 0.4, 5 * duration_s)
    gaps_s += rng.exponential(1.5, len(gaps_s)) * (rng.random(len(gaps_s)) < 0.1)
    onsets_s = np.cumsum(gaps_s).round(3) + 6
    return onsets_s[onsets_s < duration_s - 10]


def convolve_events(onsets_s, amplitudes, scan_count):
    """Return the standardized response to events, with a kernel that peaks at 5 s."""
    lags_s = (2 * np.arange(scan_count) + 1)[:, None] - onsets_s
    kernel = np.zeros_like(lags_s)
    is_near = (lags_s > 0) & (lags_s < 25)
    kernel[is_near] = gamma.pdf(lags_s[is_near], 6)
    signal = kernel @ amplitudes
    return (signal - signal.mean(0)) / signal.std(0)


def generate_null(rng, kind, onsets_s, shape):
    scans, weights = np.arange(shape[0]), rng.normal(size=(3, shape[1]))
    noise = rng.normal(size=shape)
    if kind != "white":
        noise = lfilter([1], [1, -rng.uniform(0.2, 0.9)], noise, axis=0)
    match kind:
        case "shared":
            return noise + lfilter([1], [1, -0.8], rng.normal(size=(len(scans), 3)), 0) @ weights
        case "transient":
            return noise + np.outer(30 * np.exp(-scans / rng.uniform(1, 10)), weights[0])
        case "periodic":
            return noise + np.outer(3 * np.sin(scans * rng.uniform(0.1, 1)), weights[0])
        case "lexical":
            amplitudes = rng.normal(size=(len(onsets_s), 3))
            return noise + 2 * convolve_events(onsets_s, amplitudes, len(scans)) @ weights
        case "spikes":
            return noise + np.outer(20 * (rng.random(len(scans)) < 0.02), weights[0])
    return noise


def fit_null(seed):
    rng, kind = np.random.default_rng(seed), NULL_KINDS[seed % len(NULL_KINDS)]
    shape = (int(rng.choice([80, 150, 340])), int(rng.choice([1, 6, 100])))
    onsets_s = generate_onsets(rng, 2 * shape[0])
    values = generate_null(rng, kind, onsets_s, shape).astype(np.float32)
    fit = fit_timing(clean_responses(values, "cosine", 2.0), ScanSampling(onsets_s, 2.0))
    return TimingEstimate(kind, 2.0, fit)


@pytest.fixture(scope="module")
def story():
    """Onsets, and 340 scans of 400 voxels, of which a quarter follow the word rate weakly."""
    rng = np.random.default_rng(0)
    onsets_s = generate_onsets(rng, 680)
    signal = convolve_events(onsets_s, np.ones(len(onsets_s)), 340)
    responses = generate_null(rng, "shared", onsets_s, (340, 400)) + rng.uniform(500, 900, 400)
    responses[:, :100] += 0.6 * signal[:, None]
    return onsets_s, responses


@pytest.fixture
def responses(story, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onsets_s, values = story
    lab.write_words("words.tsv", np.resize(get_demo_words(400), len(onsets_s)), onsets_s)
    np.save("s1.npy", values)
    return values


def test_correct_card_is_confirmed(responses, capsys):
    assert main(["validate", str(lab.write_card("."))]) == 0
    assert "at a lag of 5 s and a TR of 2 s" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("run_keys", "card_keys", "message"),
    [
        ({}, {"tr_s": 2.4}, r"a TR of 2 s .* Check 'tr_s', which is 2\.4"),
        ({"first_scan_s": 12}, {}, "'first_scan_s' seems to need a change of about -12 s"),
        ({"first_scan_s": -12}, {}, r"about \+12 s"),
        ({"transpose": True}, {}, "switch the run's 'transpose'"),
    ],
)
def test_contradicted_card_is_rejected_unless_overridden(responses, run_keys, card_keys, message):
    dataset = lab.write_and_load_dataset(".", run_keys, **card_keys)
    with pytest.raises(RestabenchError, match=message):
        check_timing(dataset)
    assert main(["validate", "card.yaml"]) == 1
    card = lab.write_card(".", run_keys, **card_keys, check_timing=False)
    assert main(["validate", str(card)]) == 0


def test_contradicted_card_stops_scoring(responses):
    card = lab.write_card(".", {"first_scan_s": 12})
    with pytest.raises(RestabenchError, match="check_timing: false"):
        restabench.score("word-rate", card, "delay")


def test_report_shows_estimate(responses):
    assert main(["run", "describe", "--dataset", str(lab.write_card(".")), "--out", "out"]) == 0
    pages = [path.read_text() for path in Path("out/site").rglob("*.html")]
    assert any("consistent with the card" in page for page in pages)


def test_applied_delay_and_missing_rows_are_respected(responses):
    shifted = responses[4:].copy()
    shifted[np.random.default_rng(0).random(len(shifted)) < 0.1] = np.nan
    np.save("s1.npy", shifted)
    (estimate,) = estimate_timing(lab.write_and_load_dataset(".", applied_delay_s=8))
    assert (estimate.verdict, estimate.fit.lag_s) == ("consistent with the card", 5)


def test_estimate_is_cached_by_timing(responses, monkeypatch):
    expected = estimate_timing(lab.write_and_load_dataset("."))
    monkeypatch.setattr(timing, "fit_timing", lambda *arguments: None)
    assert estimate_timing(lab.write_and_load_dataset(".")) == expected != []
    assert estimate_timing(lab.write_and_load_dataset(".", {"first_scan_s": 0.001})) == []


def test_wide_responses_are_averaged_without_losing_the_evidence(story, monkeypatch):
    onsets_s, values = story
    monkeypatch.setattr(timing, "_MAX_COLUMN_COUNT", 40)
    dataset = Dataset.from_timecourse(["word."] * len(onsets_s), onsets_s, values, 2.0, 12.0)
    assert estimate_timing(dataset)[0].contradicts_card


def test_nulls_are_weak_evidence():
    assert {fit_null(seed).verdict for seed in range(7)} == {"weak evidence"}
    demo_estimates = estimate_timing(load_dataset(find_dataset("demo")))
    assert [estimate.verdict for estimate in demo_estimates] == ["weak evidence"] * 2


@pytest.mark.slow
def test_false_stop_rate():
    estimates = [fit_null(seed) for seed in range(1400, 2100)]
    stops = Counter(estimate.run for estimate in estimates if estimate.contradicts_card)
    print(f"largest z: {max(estimate.fit.z for estimate in estimates):.2f}")
    assert not stops


def test_natural_stories_is_not_rejected(real_data):
    real_data("naturalstories-fmri")
    estimates = estimate_timing(load_dataset(find_dataset("naturalstories-fmri")))
    assert [estimate.contradicts_card for estimate in estimates] == [False] * 9


def test_alice_confirms_its_timing_and_rejects_others(real_data):
    real_data("alice2016")
    dataset = load_dataset(find_dataset("alice2016"))
    (run,), (estimate,) = dataset.runs, estimate_timing(dataset)
    assert (estimate.verdict, estimate.fit.lag_s) == ("consistent with the card", 5)
    values = np.hstack([dataset.load_responses(s, run, "cosine") for s in dataset.subjects])
    for change in ({"tr_s": 2.4}, {"first_scan_s": run.sampling.first_scan_s + 12}):
        sampling = replace(run.sampling, **change)
        assert TimingEstimate("", sampling.tr_s, fit_timing(values, sampling)).contradicts_card
