"""Analyses recover the effects that are planted in simulated responses, and no others."""

from functools import partial

import numpy as np
import pytest
from scipy.stats import zscore
from support.simulated import compute_mean
from support.wehbe import REGIONS, write_wehbe

import restabench
from restabench.datasets.readers import demo

DELAYS_S = [0, 2, 4, 6, 8, 10]
PLANTED_REGION, PLANTED_DELAY_S = "Frontal_Inf_Tri_L", 6
SIZE = {"scan_counts": (150, 160, 140, 170), "voxel_count": 180}
EACH_METHOD = pytest.mark.parametrize(
    ("kind", "metric", "max_null_score"),
    [("alignment", "rsa_lag", 0.015), ("probe", "explained_variance", 0.005)],
)


@pytest.fixture(scope="module")
def data_directories(tiny_model, tmp_path_factory):
    """Simulated Wehbe files, by the segment that has the tiny model's L1 planted (or None)."""
    directories = {None: write_wehbe(tmp_path_factory.mktemp("wehbe"), **SIZE)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RESTABENCH_DATA", str(directories[None]))
        vectors = restabench.represent(tiny_model, "wehbe2014", context=1)

    def make_signal(segment, subject, run, regions, scan_count):
        features = zscore(vectors[run.name]["L1"])
        if segment != "all":
            features[~np.array(run.segments[segment])] = 0
        tuning = np.random.default_rng(subject).normal(size=(features.shape[1], len(regions)))
        signal = np.zeros((scan_count, len(regions)))
        signal[[unit.row + PLANTED_DELAY_S // 2 for unit in run.units]] = features @ tuning / 4
        return np.where(regions == PLANTED_REGION, signal, 0)

    for segment in ("all", "character"):
        directory = tmp_path_factory.mktemp("wehbe")
        directories[segment] = write_wehbe(directory, **SIZE, signal=partial(make_signal, segment))
    return directories


@pytest.fixture
def score_wehbe(score, data_directories, tiny_model, monkeypatch):
    def score_last_layer(planted_segment, kind, **settings):
        monkeypatch.setenv("RESTABENCH_DATA", str(data_directories[planted_segment]))
        if kind == "alignment":
            settings["metrics"] = ["rsa_lag"]
        return score(tiny_model, "wehbe2014", kind, context=1, layers=["last"], **settings)

    return score_last_layer


@EACH_METHOD
@pytest.mark.parametrize("segment", ["all", None])
def test_delay_and_region_are_recovered_only_if_planted(
    score_wehbe, segment, kind, metric, max_null_score
):
    table = score_wehbe(segment, kind, delays_s=DELAYS_S, regions=["each"])
    means = compute_mean(table, metric, ["region", "delay_s"]).sort_index()
    assert set(means.index.get_level_values("region")) == set(REGIONS[:8])
    assert means.drop(PLANTED_REGION).max() < max_null_score
    if segment:
        peak = PLANTED_REGION, PLANTED_DELAY_S
        assert means.idxmax() == peak
        assert means.max() > max(10 * max_null_score, 3 * means.drop(peak).max())
    else:
        assert means.max() < max_null_score


@EACH_METHOD
@pytest.mark.parametrize("segment", ["character", None])
def test_segment_is_recovered_only_if_planted(score_wehbe, segment, kind, metric, max_null_score):
    settings = {"delays_s": [PLANTED_DELAY_S], "regions": [PLANTED_REGION]}
    table = score_wehbe(segment, kind, segments=["all", "each"], **settings)
    means = compute_mean(table, metric, "segment")
    assert {"all", "character", "sentence-end"} <= set(means.index)
    assert ("random:character" in means) == (kind == "alignment")
    if segment:
        assert means["character"] > max(0.15, 2 * means.drop("character").max())
    else:
        assert means.max() < 4 * max_null_score  # a segment has few units


def test_demo_delay_and_regions_are_recovered(score, tiny_model):
    settings = {"layers": ["emb"], "delays_s": DELAYS_S, "metrics": ["rsa_lag"]}
    table = score(tiny_model, "demo", "alignment", regions=["all", "each"], **settings)
    assert compute_mean(table, "rsa_lag", "delay_s", region="all").idxmax() == demo.PLANTED_DELAY_S
    by_region = compute_mean(table, "rsa_lag", "region", delay_s=demo.PLANTED_DELAY_S).drop("all")
    assert set(by_region.nlargest(2).index) == {"LATL", "LPTL"}
    assert by_region.drop(list(demo.SIGNAL_BY_REGION)).abs().max() < by_region["LATL"] / 3


@pytest.mark.parametrize("model", ["white-noise", "position"])
def test_top_regions_are_independent_of_model(score, model):
    result = score.compute_result(model, "demo", "alignment", regions="top-2", metrics="rsa_lag")
    assert result.details["selected_regions"] == {"top-2": ["LATL", "LPTL"]}
