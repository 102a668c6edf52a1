"""Batching and caching on the device change no score."""

from contextlib import contextmanager
from itertools import product
from unittest.mock import Mock, patch

import numpy as np
import pandas as pd
import pytest
import torch
from support.reports import limit_permutations
from support.simulated import load_card, write_timecourse

from restabench.analyses import brain_rdms
from restabench.analyses.device_cache import DEVICE_CACHE, DeviceCache
from restabench.analyses.rdm_batches import RdmBatch, find_cohorts
from restabench.analyses.regression import cohorts
from restabench.analyses.responses import Responses
from restabench.analyses.rsa import alignment
from restabench.results.aggregation import tabulate_means
from restabench.results.table import build_score_table
from restabench.stats import memory, targets
from restabench.stats.rdm import RdmConfig, compute_rdms
from restabench.stats.signals import interpolate_rows
from restabench.stats.status import Status

VOXEL_REGIONS = np.array(list("AAAABBBBBBCDDDD"))
REGIONS = {"all": None, "A": ("A",), "B": ("B",), "C": ("C",), "D": ("D",), "A+C": ("A", "C")}
RSA_SETTINGS = {"delays_s": [3, 4], "regions": ["all", "each", "top-2"]}
SEGMENT_SETTINGS = {"segments": ["all", "sentence-end"], "random_subsets": 1}
MODEL_SETTINGS = {"context": [0, "all"], "layers": ["last"], "metrics": ["rsa_partial", "rsa"]}


@pytest.fixture(scope="module")
def ragged_study(tmp_path_factory):
    """A card where s1 has two constant voxels in B, D is constant in s2, and s3 lacks run0."""
    directory = tmp_path_factory.mktemp("ragged")
    card = write_timecourse(
        directory,
        subject_count=4,
        run_count=2,
        scan_count=100,
        voxel_count=len(VOXEL_REGIONS),
        regions=VOXEL_REGIONS.tolist(),
    )
    for file_name, columns in {"s1-run1.npy": [4, 7], "s2-run1.npy": VOXEL_REGIONS == "D"}.items():
        responses = np.load(directory / file_name)
        responses[:, columns] = 5
        np.save(directory / file_name, responses)
    (directory / "s3-run0.npy").unlink()
    return card


@pytest.fixture(autouse=True)
def empty_device_cache():
    DEVICE_CACHE.clear()
    yield
    DEVICE_CACHE.clear()


@pytest.fixture
def compute_delayed_rdms(monkeypatch):
    """A spy on the function that computes a batch of RDMs of responses."""
    spy = Mock(wraps=brain_rdms.compute_delayed_rdms)
    monkeypatch.setattr(brain_rdms, "compute_delayed_rdms", spy)
    return spy


@contextmanager
def limit_memory(batch_values, budget_bytes):
    cpu = torch.device("cpu")
    memory.get_memory_budget.cache_clear()
    try:
        with patch.multiple(memory, _CPU_BATCH_VALUES=batch_values, _CPU_BUDGET_BYTES=budget_bytes):
            assert memory.get_batch_size(cpu, 1) == batch_values
            assert memory.get_memory_budget(cpu) == budget_bytes
            yield
    finally:
        memory.get_memory_budget.cache_clear()


def load_brain_rdms(responses, config, regions=REGIONS):
    """Return (delay_count, subject_count, region_count, pair_count) for the second run."""
    run = responses.dataset.runs[1]
    (cohort,) = find_cohorts(responses, run)
    batch = RdmBatch(cohort, slice(None), tuple(regions.values()))
    return brain_rdms.load_brain_rdms(responses, run, batch, config)


def assert_same_scores(actual, expected):
    pd.testing.assert_frame_equal(actual.drop(columns="value"), expected.drop(columns="value"))
    assert expected["value"].notna().mean() > 0.5
    # Dividing by a ceiling near 0 amplifies rounding errors.
    is_share = expected["metric"].str.endswith("_share")
    np.testing.assert_allclose(actual["value"][~is_share], expected["value"][~is_share], atol=1e-5)


@pytest.mark.parametrize("distance", ["cosine", "correlation", "euclidean"])
@pytest.mark.parametrize("zscored", [False, True])
@pytest.mark.parametrize("max_narrow_width", [2, 64])
def test_ragged_regions_match_individual_rdms(
    ragged_study, monkeypatch, distance, zscored, max_narrow_width
):
    monkeypatch.setattr(brain_rdms, "_MAX_NARROW_WIDTH", max_narrow_width)
    dataset, config = load_card(ragged_study), RdmConfig(distance, zscored)
    responses, run = Responses(dataset, "cosine", "cpu", [2, 3, 4]), dataset.runs[1]
    rdms = load_brain_rdms(responses, config)
    assert rdms.status.shape == (3, 4, len(REGIONS))
    for (i, subject), (j, delay_s), (k, names) in product(
        enumerate(dataset.subjects), enumerate(responses.delays_s), enumerate(REGIONS.values())
    ):
        values = torch.as_tensor(dataset.load_responses(subject, run, "cosine"))
        is_used = np.isin(VOXEL_REGIONS, names or VOXEL_REGIONS) & values.any(0).numpy()
        space = interpolate_rows(values[:, is_used], responses.get_delayed_rows(run, delay_s))
        expected = compute_rdms(space, config)
        # A Euclidean distance near 0 is the square root of a rounding error.
        torch.testing.assert_close(rdms.select((j, i, k)), expected, atol=1e-3, rtol=0)
    status_in_d = rdms.status[0, :, list(REGIONS).index("D")].tolist()
    assert status_in_d == [
        Status.DEFINED,
        Status.DEFINED,
        Status.NO_VARYING_FEATURE,
        Status.DEFINED,
    ]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("alignment", RSA_SETTINGS | SEGMENT_SETTINGS | MODEL_SETTINGS | {"regions": ["D", "all"]}),
        ("brain-brain", RSA_SETTINGS | {"metrics": ["rsa_lag", "cka"]}),
        ("headline", {"metrics": ["rsa_lag"]}),
    ],
    ids=["alignment", "brain-brain", "headline"],
)
def test_memory_limits_change_no_rsa_score(
    score, ragged_study, tiny_model, compute_delayed_rdms, tmp_path, monkeypatch, kind, settings
):
    tables, largest_batches = [], []
    for batch_values, budget_bytes in [(1_000, 1), (60_000, 200_000), (10**12, 10**12)]:
        monkeypatch.setenv("RESTABENCH_CACHE", str(tmp_path / str(batch_values)))
        compute_delayed_rdms.reset_mock()
        with limit_memory(batch_values, budget_bytes), limit_permutations():
            tables.append(score(tiny_model, ragged_study, kind, **settings))
        largest_batches.append(max(len(c.args[0]) for c in compute_delayed_rdms.call_args_list))
    assert largest_batches[0] == 1 < largest_batches[-1]
    for table in tables[:-1]:
        assert_same_scores(table, tables[-1])


def test_memory_limits_change_no_stability_score(
    score, ragged_study, tiny_model, tmp_path, monkeypatch
):
    results = []
    for budget_bytes in (150_000, 10**9):  # two spaces at a time, or all six
        monkeypatch.setenv("RESTABENCH_CACHE", str(tmp_path / str(budget_bytes)))
        with limit_memory(10_000, budget_bytes):
            results.append(
                score.compute_result(tiny_model, ragged_study, "stability", context=[0, 1])
            )
    assert_same_scores(*(build_score_table([result]) for result in results))
    lows = (tabulate_means(result, "context_sensitivity", ["layer"])["low"] for result in results)
    np.testing.assert_allclose(*lows, atol=1e-3, equal_nan=False)


def test_narrow_regions_without_tables_match_rdms(
    score, ragged_study, compute_delayed_rdms, tmp_path, monkeypatch
):
    settings = {"delays_s": [3, 4], "regions": list("ABCD"), "metrics": ["rsa_lag", "rsa"]}
    tables = []
    for max_values in (alignment.MAX_TABLE_VALUES, 0):
        monkeypatch.setenv("RESTABENCH_CACHE", str(tmp_path / str(max_values)))
        monkeypatch.setattr(alignment, "MAX_TABLE_VALUES", max_values)
        compute_delayed_rdms.reset_mock()
        tables.append(score("white-noise", ragged_study, "alignment", **settings))
    assert not compute_delayed_rdms.called
    assert_same_scores(*tables)


@pytest.mark.parametrize("kind", ["encoding", "probe"])
def test_column_batches_change_no_ridge_score(
    score, ragged_study, tiny_model, tmp_path, monkeypatch, kind
):
    settings = {"context": 0, "layers": ["last"], "delays_s": [4], "regions": ["all", "each"]}
    create_target = Mock(wraps=targets.Target)
    monkeypatch.setattr(cohorts, "Target", create_target)
    tables, target_counts = [], []
    for max_columns in (4, 10**6):
        monkeypatch.setenv("RESTABENCH_CACHE", str(tmp_path / str(max_columns)))
        monkeypatch.setattr(cohorts, "MAX_BATCH_COLUMNS", max_columns)
        monkeypatch.setattr(targets, "MAX_CHUNK_COLUMNS", max_columns)
        create_target.reset_mock()
        tables.append(score(tiny_model, ragged_study, kind, **settings))
        target_counts.append(create_target.call_count)
    assert target_counts == [8, 4]  # for `all` and `each`: one for each subject, or each cohort
    assert_same_scores(*tables)


def test_device_cache_evicts_least_recently_used():
    cache = DeviceCache()
    for key in "abc":
        cache.put(key, key.upper(), size_bytes=10, budget_bytes=30)
    assert cache.get("a") == "A"
    cache.put("d", "D", size_bytes=10, budget_bytes=30)
    assert [cache.get(key) for key in "abcd"] == ["A", None, "C", "D"]
    cache.put("e", "E", size_bytes=20, budget_bytes=30)
    assert [cache.get(key) for key in "acde"] == [None, None, "D", "E"]


def test_device_cache_evicts_cheap_entries_first():
    cache = DeviceCache()
    for key in "abc":
        cache.put(key, key.upper(), size_bytes=10, budget_bytes=20, is_cheap=key != "a")
    assert [cache.get(key) for key in "abc"] == ["A", None, "C"]


def test_second_model_reuses_normalized_rdms(
    score, ragged_study, compute_delayed_rdms, empty_cache
):
    score("white-noise", ragged_study, "alignment")
    first_count = compute_delayed_rdms.call_count
    with patch.object(DEVICE_CACHE, "clear"):  # as between the jobs of one run
        score("slow-noise", ragged_study, "alignment")
        compute_delayed_rdms.reset_mock()
        score("position", ragged_study, "alignment")
    assert first_count > 0 == compute_delayed_rdms.call_count


def test_device_cache_counts_replaced_entry_once():
    cache = DeviceCache()
    cache.put("a", "A", size_bytes=10, budget_bytes=20)
    for value in ("old", "new"):
        cache.put("b", value, size_bytes=10, budget_bytes=20)
    assert [cache.get("a"), cache.get("b")] == ["A", "new"]


def test_device_cache_drops_entry_larger_than_budget():
    cache = DeviceCache()
    cache.put("a", "A", size_bytes=21, budget_bytes=20)
    assert cache.get("a") is None


def test_cleared_device_cache_has_its_full_budget():
    cache = DeviceCache()
    cache.put("a", "A", size_bytes=20, budget_bytes=20)
    cache.clear()
    cache.put("b", "B", size_bytes=20, budget_bytes=20)
    assert [cache.get("a"), cache.get("b")] == [None, "B"]


@pytest.mark.parametrize(("budget_bytes", "is_reused"), [(10**9, True), (50_000, False)])
def test_rdms_are_reused_within_budget(
    ragged_study, compute_delayed_rdms, monkeypatch, budget_bytes, is_reused
):
    monkeypatch.setattr(brain_rdms, "_MAX_NARROW_WIDTH", 2)
    dataset, config = load_card(ragged_study), RdmConfig("cosine", zscored=True)
    with limit_memory(10**6, budget_bytes):
        first = load_brain_rdms(Responses(dataset, "cosine", "cpu"), config)
        compute_delayed_rdms.reset_mock()
        second = load_brain_rdms(Responses(dataset, "cosine", "cpu"), config)
    assert compute_delayed_rdms.called != is_reused
    torch.testing.assert_close(second, first)


def test_disk_cache_holds_no_rdm(score, ragged_study, tiny_model, empty_cache):
    for kind in ("alignment", "brain-brain"):
        result = score.compute_result(tiny_model, ragged_study, kind, **RSA_SETTINGS)
    unit_counts = result.details["n_units"].values()
    shapes = []
    for path in empty_cache.rglob("*.npz"):
        with np.load(path) as archive:
            shapes += [array.shape for array in archive.values() if array.dtype.kind == "f"]
    assert (100, len(VOXEL_REGIONS)) in shapes  # the cleaned responses
    # The largest legitimate array, a layer of 32 features, is smaller than one condensed RDM.
    assert max(map(np.prod, shapes)) < min(count * (count - 1) // 2 for count in unit_counts)
