"""The `variance-partition` kind, and banded ridge regression."""

import numpy as np
import pytest
import torch
from himalaya.kernel_ridge import MultipleKernelRidgeCV
from support.simulated import compute_mean, sample_words, write_timecourse
from support.simulated_device import simulate_cuda

from restabench.analyses.regression import partition
from restabench.analyses.regression.specs import VariancePartition
from restabench.datasets.dataset import Dataset
from restabench.errors import RestabenchError
from restabench.extraction.feature_set import FeatureSet
from restabench.reports.panels.partition import build_panels
from restabench.reports.panels.view import ResultView
from restabench.reports.partition_table import tabulate_partition
from restabench.reports.result_index import ResultIndex
from restabench.results.table import build_score_table
from restabench.stats import banded
from restabench.stats.banded import WeightedDesign, fit_banded_ridge, generate_weightings
from restabench.stats.folds import Fold
from restabench.stats.ridge import ALPHAS, Design, Target


@pytest.mark.parametrize("column_count", [6, 80], ids=["columns", "gram"])
def test_banded_ridge_matches_himalaya(column_count):
    random, rows = np.random.default_rng(0), np.arange(90)
    spaces = [random.standard_normal((90, count)) for count in (100, 3)]
    y = random.normal(
        spaces[0][:, :column_count] + spaces[1] @ random.normal(size=(3, column_count))
    )
    folds = [Fold(rows // 30 != k, rows // 30 == k) for k in range(3)]
    weightings, designs = (
        generate_weightings(2)[:7],
        [Design(torch.tensor(x).float()) for x in spaces],
    )
    groups = torch.zeros(column_count, dtype=torch.long)
    target = Target(torch.tensor(y).float().clone, torch.empty(90, 0), groups)
    ((fit,),) = fit_banded_ridge(
        lambda weights: WeightedDesign(designs, weights), [weightings], [target], folds
    )
    kernels, expected = np.stack([x @ x.T / x.shape[1] for x in spaces]), 0
    settings = {"n_iter": np.array(weightings), "alphas": ALPHAS.numpy(), "local_alpha": False}
    for fold in folds:
        train, test = fold.train_mask, fold.test_mask
        model = MultipleKernelRidgeCV(
            "precomputed", solver_params={**settings, "progress_bar": False}, cv=2
        ).fit(kernels[:, train][:, :, train], y[train])
        expected += ((model.predict(kernels[:, test][:, :, train]) - y[test]) ** 2).sum(0)
    np.testing.assert_allclose(fit.error, expected, rtol=1e-3)


def partition_planted_variance(device, row_count, baselines):
    """The model and a baseline explain 0.2 and 0.1 of the variance uniquely, and share 0.3."""
    random = np.random.default_rng(0)
    sources = np.linalg.qr(random.standard_normal((row_count, 12)))[0] * row_count**0.5
    own, shared, other, unused = np.split(sources.astype(np.float32), 4, 1)
    signal = np.sqrt(0.2) * own + np.sqrt(0.3) * shared + np.sqrt(0.1) * other
    responses = {name: random.normal(signal, np.sqrt(0.4)) for name in ("s0", "s1")}
    dataset = Dataset.from_trials(sample_words(row_count), responses, range(row_count))
    spec = VariancePartition(kind="variance-partition", baselines=baselines)
    spaces = [np.hstack([own, shared]), np.hstack([shared, other]), unused]
    keys = spec.list_feature_keys(dataset)
    features = FeatureSet(device, {key: {"L0": x} for key, x in zip(keys, spaces, strict=False)})
    return partition.analyse(spec, dataset, features)


def test_planted_variance_is_recovered():
    by_space, total = partition_planted_variance("cpu", 1500, ["position", "oasm"]).scores
    expected = [[0.5, 0.2, 0.3], [0.4, 0.1, 0.3], [0, 0, 0]]  # alone, unique, shared
    np.testing.assert_allclose(by_space.mean("subject").squeeze(), expected, atol=0.02)
    assert float(total.mean()) == pytest.approx(0.6, abs=0.02)


def test_partition_stays_on_simulated_device(monkeypatch):
    monkeypatch.setattr(banded, "RANDOM_WEIGHTING_COUNT", 1)
    expected = partition_planted_variance("cpu", 60, ["position"]).scores[0]
    with simulate_cuda() as device:
        actual = partition_planted_variance("cuda", 60, ["position"]).scores[0]
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    assert device.synchronization_count <= 12  # one for each of 4 weightings, and a few more


def test_control_keeps_its_scores_without_surprisal(score, tmp_path):
    card = write_timecourse(tmp_path, subject_count=2, voxel_count=6)
    baselines = ["word-frequency", "surprisal"]
    result = score.compute_result("white-noise", card, "variance-partition", baselines=baselines)
    table = build_score_table([result])
    unique = compute_mean(table, "unique_variance", "variant")
    assert unique.isna().to_dict() == {"model": False, "word-frequency": False, "surprisal": True}
    assert table[table["variant"] == "surprisal"]["reason"].str.contains("no surprisal").all()
    (row,) = tabulate_partition([result]).rows
    assert row[-2] == pytest.approx(unique["model"])
    assert " to " in row[-1]
    (figure,) = build_panels(ResultView(ResultIndex([result]), result))
    assert "Not applicable to this model: surprisal." in figure.caption

    table = score("white-noise", card, "encoding", control_for="surprisal")
    assert np.isfinite(compute_mean(table, "gain"))
    assert table[table["metric"] == "unique_variance"]["reason"].str.contains("no surprisal").all()


def test_ambiguous_space_name_is_rejected(score):
    with pytest.raises(RestabenchError, match="two spaces are named 'model'"):
        score("position", "demo", "variance-partition", baselines=["oasm", "model"])
