import numpy as np
from support.published import load_validated_dataset

from restabench.datasets.readers import demo


def test_demo_is_deterministic_and_labeled_simulated(tmp_path, monkeypatch):
    dataset = load_validated_dataset("demo")
    monkeypatch.setenv("RESTABENCH_CACHE", str(tmp_path))
    assert load_validated_dataset("demo").content_hash == dataset.content_hash
    assert dataset.settings.simulated


def test_words_explain_only_planted_region_and_delay():
    dataset = load_validated_dataset("demo")
    subject, runs = dataset.subjects[0], dataset.runs
    responses = np.vstack([dataset.load_responses(subject, run, "cosine") for run in runs])

    def compute_explained_variance(delay_s, region):
        features = np.vstack(
            [demo.compute_word_signal(run, dataset.get_row_count(run), delay_s) for run in runs]
        )
        targets = responses[:, subject.columns[region]]
        _, squared_errors, _, _ = np.linalg.lstsq(features, targets)
        return 1 - squared_errors.sum() / np.square(targets).sum()

    chance_level = max(
        compute_explained_variance(delay_s, region)
        for delay_s, region in [(0, "LATL"), (8, "LATL"), (4, "V1")]
    )
    assert compute_explained_variance(demo.PLANTED_DELAY_S, "LATL") > chance_level + 0.15
