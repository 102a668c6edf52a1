"""The `encoding` and `probe` kinds."""

from unittest.mock import Mock

import numpy as np
import pytest
import yaml
from support.reports import write_yaml
from support.simulated import compute_mean, load_card, replace_responses, write_timecourse

import restabench
from restabench.analyses.device_cache import DEVICE_CACHE
from restabench.analyses.regression import cohorts
from restabench.errors import RestabenchError
from restabench.results.side_files import find_side_files
from restabench.results.table import build_score_table
from restabench.stats import targets


def test_encoding_gains_only_at_planted_region_and_delay(score, layer_study, tiny_model):
    settings = {"regions": ["all", "each"], "layers": ["last"], "alpha": "subject"}
    table = score(tiny_model, layer_study, "encoding", **settings)
    gains = compute_mean(table, "gain", "region")
    assert gains["tuned"] > 0.4
    assert abs(gains["untuned"]) < 0.02
    assert gains["all"] == pytest.approx((gains["tuned"] + 3 * gains["untuned"]) / 4, abs=1e-5)
    assert abs(compute_mean(score("slow-noise", layer_study, "encoding"), "gain")) < 0.02
    late_table = score(tiny_model, layer_study, "encoding", layers=["last"], delays_s=[10, 12])
    assert compute_mean(late_table, "gain") < gains["all"] / 4


def test_alpha_per_voxel_improves_tuned_and_untuned_regions(score, layer_study, tiny_model):
    def compute_explained_variance(alpha):
        settings = {"context": 3, "layers": ["last"], "delays_s": [4], "regions": ["each"]}
        table = score(tiny_model, layer_study, "probe", alpha=alpha, **settings)
        return compute_mean(table, "explained_variance", "region")

    improvements = compute_explained_variance("voxel") - compute_explained_variance("subject")
    assert (improvements[["tuned", "untuned"]] > 0.01).all()


@pytest.mark.usefixtures("empty_cache")
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        # With fewer delays, the design is narrow enough to be tuned on its moments instead.
        ("encoding", {"delays_s": list(range(0, 16, 2)), "r_partial_max_columns": 1}),
        ("probe", {"delays_s": [3, 4], "segments": ["all", "sentence-end"]}),
    ],
    ids=["encoding", "probe"],
)
def test_cached_gram_matrix_changes_no_score(
    layer_study, tiny_model, tmp_path, monkeypatch, kind, settings
):
    settings = {"context": 3, "regions": ["all", "tuned"], "alpha": "subject", **settings}
    compute_gram = Mock(wraps=cohorts.compute_gram)
    get_gram_correction = Mock(wraps=targets.Target.get_gram_correction)
    monkeypatch.setattr(cohorts, "compute_gram", compute_gram)
    monkeypatch.setattr(targets.Target, "get_gram_correction", lambda *a: get_gram_correction(*a))

    def compute_values(spec_name, expected_gram_count, should_use_gram):
        """A new `spec_name` misses the result cache, so that the analysis runs again."""
        DEVICE_CACHE.clear()
        compute_gram.reset_mock()
        get_gram_correction.reset_mock()
        spec = write_yaml(tmp_path / f"{spec_name}.resta.yaml", kind=kind, **settings)
        table = restabench.score(tiny_model, layer_study, spec)
        assert set(table["spec"]) == {spec_name}
        assert compute_gram.call_count == expected_gram_count
        assert get_gram_correction.called == should_use_gram
        return table["value"]

    from_new_gram = compute_values("new", expected_gram_count=3, should_use_gram=True)
    from_cached_gram = compute_values("cached", expected_gram_count=0, should_use_gram=True)
    for module in (targets, cohorts):
        monkeypatch.setattr(module, "should_use_gram", lambda *_: False)
    from_columns = compute_values("columns", expected_gram_count=0, should_use_gram=False)
    np.testing.assert_allclose(from_new_gram, from_columns, atol=2e-5)
    np.testing.assert_allclose(from_cached_gram, from_columns, atol=2e-5)


def test_unique_variance_excludes_controls(score, layer_study, tiny_model):
    def compute_unique_variance(control):
        settings = {"layers": ["last"], "regions": ["tuned"], "control_for": [control]}
        table = score(tiny_model, layer_study, "encoding", **settings)
        return compute_mean(table, "unique_variance")

    assert compute_unique_variance("word-rate") > 0.25
    assert abs(compute_unique_variance({"model": str(tiny_model), "layers": ["last"]})) < 0.02


def test_surprisal_serves_as_feature_and_control(score, tiny_model, tmp_path):
    card = write_timecourse(tmp_path, run_count=3)
    signals = {
        run: layers["surprisal"] / layers["surprisal"].std()
        for run, layers in restabench.represent(tiny_model, card, pooling="surprisal").items()
    }
    replace_responses(card, signals)
    table = score(tiny_model, card, "encoding", layers=["L1", "surprisal"], control_for="surprisal")
    r = compute_mean(table, "r", "layer")
    assert r["surprisal"] > max(0.6, r["L1"])
    assert compute_mean(table, "unique_variance", "layer").max() < 0.02


def test_r_ceiling_uses_subjects_repeats_or_card(score, tmp_path):
    card = write_timecourse(tmp_path, subject_count=2, scan_count=400)
    (run,) = load_card(card).runs
    replace_responses(card, {run.name: np.random.default_rng(1).normal(size=(len(run.units), 12))})
    content = yaml.safe_load(card.read_text())

    def compute_ceiling(**overrides):
        write_yaml(card, **content | overrides)
        return compute_mean(score("word-rate", card, "encoding"), "r_ceiling")

    assert np.isnan(compute_ceiling())
    assert compute_ceiling(r_ceiling=0.7) == pytest.approx(0.7)
    between_subjects = compute_ceiling(columns_correspond=True)
    assert between_subjects == pytest.approx(0.5, abs=0.03)
    subjects_as_repeats = [
        {**content["runs"][0], "name": subject, "responses": f"{subject}-run0.npy"}
        for subject in ("s0", "s1")
    ]
    assert compute_ceiling(runs=subjects_as_repeats) == pytest.approx(between_subjects, abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "metric", "file_name"),
    [
        ("encoding", "gain", "s1_context-3_layer-L1_gain.npy"),
        ("probe", "r", "s1_context-3_layer-L1_delay-4.0_segment-all_r.npy"),
    ],
)
def test_saved_voxels_average_to_region_score(
    score, layer_study, tiny_model, tmp_path, kind, metric, file_name
):
    settings = {"context": 3, "layers": ["last"], "delays_s": [4], "regions": ["tuned"]}
    settings["save_voxels"] = True
    result = score.compute_result(tiny_model, layer_study, kind, tmp_path, **settings)
    (result_path,) = tmp_path.rglob("*.resta.json")
    voxels = np.load(find_side_files(result_path, result)[file_name])
    assert np.isnan(voxels).tolist() == [False] * 32 + [True] * 96
    expected = compute_mean(build_score_table([result]), metric, subject="s1")
    assert voxels[:32].mean() == pytest.approx(expected, abs=1e-5)


def test_encoding_rejects_too_few_scans(score, tmp_path):
    with pytest.raises(RestabenchError, match="too few to fit and test"):
        score("word-rate", write_timecourse(tmp_path, scan_count=16), "encoding")
