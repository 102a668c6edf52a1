"""The `alignment` and `brain-brain` kinds, against the same comparisons made one at a time."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import zscore
from support.simulated import compute_mean, get_score, load_card, select_rows, write_timecourse

import restabench

REGION_COLUMNS = {"A": slice(20), "B": slice(20, 59), "all": slice(None)}

approx = partial(pytest.approx, abs=2e-5)


class ReferenceRun:
    """The run `run1` of `card`, restricted to the units that have a response 10 s later."""

    def __init__(self, card):
        self._card, self._dataset = card, load_card(card)
        self._run = self._dataset.runs[1]
        scans = np.array([unit.row for unit in self._run.units])
        self._is_valid = scans + 5 < self._dataset.get_row_count(self._run)
        self.scans = scans[self._is_valid]

    def load_features(self, model, layer, context=3):
        return restabench.represent(model, self._card, context)["run1"][layer][self._is_valid]

    def load_responses(self, subject_index, region="all", delay_s=4):
        subject = self._dataset.subjects[subject_index]
        responses = self._dataset.load_responses(subject, self._run, "cosine")
        positions, scans = self.scans + delay_s / 2, range(len(responses))
        voxels = responses[:, REGION_COLUMNS[region]].T
        return np.column_stack([np.interp(positions, scans, voxel) for voxel in voxels])

    def compute_rsa(self, x, y, metric="rsa_lag", **options):
        return restabench.rsa(x, y, metric=metric, scans=self.scans, **options)


@pytest.fixture(scope="module")
def reference(noise_study):
    return ReferenceRun(noise_study)


def test_alignment_by_context_layer_delay_and_region(score, noise_study, reference, tiny_model):
    settings = {"context": [0, 2], "delays_s": [3, 4], "regions": ["B", "all", "A"]}
    table = score(tiny_model, noise_study, "alignment", **settings)
    table = select_rows(table, subject="s3", run="run1")
    for context, layer, delay_s, region in product([0, 2], ["emb", "L1"], [3, 4], REGION_COLUMNS):
        features = reference.load_features(tiny_model, layer, context)
        responses = reference.load_responses(3, region, delay_s)
        rows = select_rows(table, context=context, layer=layer, delay_s=delay_s, region=region)
        for metric in ("rsa_lag", "rsa", "rsa_rowwise"):
            expected = reference.compute_rsa(features, responses, metric)
            assert get_score(rows, metric=metric) == approx(expected)


def test_alignment_applies_distance_and_comparison(score, noise_study, reference):
    options = {"distance": "euclidean", "comparison": "spearman"}
    table = score("white-noise", noise_study, "alignment", metrics=["rsa"], **options)
    features, responses = reference.load_features("white-noise", "L0"), reference.load_responses(0)
    expected = reference.compute_rsa(features, responses, "rsa", **options)
    assert get_score(table, metric="rsa", subject="s0", run="run1") == approx(expected)


def test_ceiling_compares_subject_with_mean_of_others(score, noise_study, reference):
    lags = pdist(reference.scans[:, None]).astype(int)

    def subtract_lag_means(rdm):
        return rdm - (np.bincount(lags, rdm) / np.bincount(lags).clip(1))[lags]

    rdm, *other_rdms = (pdist(zscore(reference.load_responses(i)), "cosine") for i in range(5))
    expected = np.corrcoef(subtract_lag_means(rdm), subtract_lag_means(sum(other_rdms)))[0, 1]
    table = score("white-noise", noise_study, "alignment", metrics=["rsa_lag"])
    assert get_score(table, metric="rsa_lag_ceiling", subject="s0", run="run1") == approx(expected)


def test_share_of_ceiling_is_not_clipped(score, noise_study):
    table = score("white-noise", noise_study, "alignment", metrics=["rsa_lag"])
    expected = compute_mean(table, "rsa_lag") / compute_mean(table, "rsa_lag_ceiling")
    assert expected > 1
    assert get_score(table, metric="rsa_lag_share") == pytest.approx(expected, rel=1e-3)


def test_single_column_region_has_no_rsa(score, noise_study):
    table = score("white-noise", noise_study, "alignment", regions=["each"], metrics=["rsa"])
    assert set(table["region"]) == {"A", "B"}
    table = score("white-noise", noise_study, "alignment", regions=["single"])
    rows = select_rows(table, metric="rsa")
    assert rows["value"].isna().all()
    assert set(rows["reason"]) == {"a single feature has no RSA"}


def test_control_for_regresses_out_other_models(score, noise_study, tiny_model):
    def score_partial(model, control_for):
        settings = {"metrics": ["rsa_partial"], "layers": ["last"], "control_for": control_for}
        return score(model, noise_study, "alignment", **settings)

    rsa_lag = compute_mean(score("white-noise", noise_study, "alignment"), "rsa_lag")
    unrelated_controls = [{"model": str(tiny_model), "layers": ["L0"]}, "word-rate"]
    rsa_partial = compute_mean(score_partial("white-noise", unrelated_controls), "rsa_partial")
    assert rsa_partial == pytest.approx(rsa_lag, rel=0.02)
    reasons = score_partial("white-noise", "white-noise")["reason"]
    assert set(reasons) == {"the control explains all of the RDM"}
    assert abs(compute_mean(score_partial(tiny_model, "surprisal"), "rsa_partial")) < 0.01


def test_brain_brain_compares_subjects_and_regions(score, noise_study, reference):
    table = score("word-rate", noise_study, "brain-brain", regions=["all", "each"])
    rows = select_rows(table, metric="rsa_lag", run="run1", subject="s1", region="A")
    responses = reference.load_responses(1, "A")
    between_subjects = reference.compute_rsa(responses, reference.load_responses(4, "A"))
    assert get_score(rows, other_subject="s4") == approx(between_subjects)
    between_regions = reference.compute_rsa(responses, reference.load_responses(1, "B"))
    assert get_score(rows, other_subject="s1", other_region="B") == approx(between_regions)


def test_subject_may_lack_a_run(score, tmp_path):
    card = write_timecourse(tmp_path, run_count=2, source_count=768)

    def score_rsa_lag():
        table = score("white-noise", card, "alignment", metrics=["rsa_lag"])
        return select_rows(table, metric="rsa_lag")

    expected = score_rsa_lag().query("subject != 's1' or run != 'run0'")
    (tmp_path / "s1-run0.npy").unlink()
    np.testing.assert_allclose(score_rsa_lag()["value"], expected["value"], atol=2e-6)
    for kind in ("encoding", "headline"):
        assert compute_mean(score("white-noise", card, kind), "gain", "subject").count() == 3


@pytest.mark.parametrize("kind", ["alignment", "brain-brain"])
@pytest.mark.parametrize(
    ("regions", "expected_note"),
    [
        (None, "'each' selects nothing: simulated names no regions"),
        (["A", "B", "C"], "'each' leaves out A, B, C: a region of one column has no RSA"),
        (["A", "A", "C"], "'each' leaves out C:"),
    ],
)
def test_omitted_regions_are_reported(score, tmp_path, kind, regions, expected_note):
    card = write_timecourse(tmp_path, scan_count=30, voxel_count=3, regions=regions)
    settings = {"regions": ["all", "each", "top-2"], "metrics": ["rsa"]}
    notes = "\n".join(score.compute_result("word-rate", card, kind, **settings).notes)
    assert expected_note in notes
    assert "'top-2' is left out" in notes
