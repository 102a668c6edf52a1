"""Means of labelled scores, against pandas on the long table."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import squareform
from support.scores import make_result
from support.simulated import compute_mean

from restabench.results.aggregation import tabulate_means
from restabench.results.means import average_scores, concatenate_runs
from restabench.results.scores import build_pair_scores, build_scores, get_labels, select_labels
from restabench.results.table import build_score_table

# s2 lacks a run, and the runs list their subjects in different orders.
SUBJECTS_BY_RUN = {"a": ["s1", "s2", "s3"], "b": ["s3", "s1"]}
CONDITIONS = {"context": [3, "all"], "layer": ["L1", "L0"], "delay_s": [None]}


def make_run_scores():
    """Return one array for each run. In each, the first subject has an undefined score."""
    rng, arrays = np.random.default_rng(0), []
    for run, subjects in SUBJECTS_BY_RUN.items():
        values = rng.random((len(subjects), 2, 2)).round(6)
        values[0, 0, 0] = np.nan
        axes = {"subject": subjects, **CONDITIONS}
        arrays.append(build_scores(values, axes, "constant", metric="rsa", run=run))
    return arrays


def make_pair_result():
    """Return a result like that of `brain-brain`: pairs of subjects, and pairs of regions."""
    rng, regions, arrays = np.random.default_rng(0), ["A", "B"], []

    def add_pairs(column, labels, **columns):
        square = squareform(rng.random(len(labels) * (len(labels) - 1) // 2))
        arrays.append(build_pair_scores(square, {column: labels}, metric="rsa", **columns))

    for run, subjects in SUBJECTS_BY_RUN.items():
        for region in regions:
            add_pairs("subject", subjects, run=run, region=region)
        for subject in subjects:
            add_pairs("region", regions, run=run, subject=subject)
    return make_result(*arrays)


def index_by_labels(table, by):
    """Convert `table` to `{labels: value}`, with None for a missing label."""
    return {
        tuple(None if pd.isna(row[name]) else row[name] for name in by): row["value"]
        for row in table.to_dict("records")
    }


def assert_means_match_reference(result, by, **labels):
    means = tabulate_means(result, "rsa", by, **labels)
    reference = compute_mean(build_score_table([result]), "rsa", by, **labels).reset_index()
    assert list(means.columns) == [*by, "value", "low", "high"]
    assert len(means) == len(reference) > 0
    assert index_by_labels(means, by) == pytest.approx(index_by_labels(reference, by), nan_ok=True)


def test_subjects_have_equal_weight():
    scores = build_scores([[0, 0, 0], [1, np.nan, np.nan]], {"subject": "ab", "run": "xyz"})
    assert average_scores(scores).item() == 0.5


@pytest.mark.parametrize("is_stored", [False, True])
def test_average_scores_matches_reference(is_stored):
    result = make_result(*make_run_scores())
    scores = result.load_scores("rsa") if is_stored else concatenate_runs(make_run_scores())
    expected = compute_mean(build_score_table([result]), "rsa", ["layer", "context"])
    means = average_scores(scores, "layer", "context")
    assert (means.dims, len(expected)) == (("layer", "context"), 4)
    for (layer, context), value in expected.items():
        assert select_labels(means, layer=layer, context=context).item() == pytest.approx(value)
        selected = select_labels(scores, layer=layer, context=context, region="all")
        assert average_scores(selected).item() == pytest.approx(value)


def test_absent_dimension_gets_label_none():
    means = average_scores(build_scores([1, 3], {"subject": "ab"}), "region")
    assert (get_labels(means, "region"), means.to_numpy().tolist()) == ([None], [2])


def test_mean_of_undefined_scores_is_nan():
    scores = build_scores([[np.nan, 1], [np.nan, 3]], {"subject": "ab", "layer": ["L0", "L1"]})
    np.testing.assert_array_equal(average_scores(scores, "layer"), [np.nan, 2])


@pytest.mark.parametrize(
    ("by", "labels"),
    [
        (["context", "layer"], {}),
        (["layer", "subject", "context"], {}),
        (["run", "subject", "context", "layer"], {}),
        (["model", "other_model", "region", "delay_s", "context", "layer"], {}),
        (["layer"], {"context": "all"}),
        (["run"], {"context": 3, "layer": "L1", "model": "model", "delay_s": None}),
    ],
    ids=str,
)
def test_tabulate_means_matches_reference(by, labels):
    assert_means_match_reference(make_result(*make_run_scores()), by, **labels)


@pytest.mark.parametrize(
    ("by", "labels"),
    [
        (["region", "other_region", "subject", "other_subject"], {}),
        (["region", "other_region", "run", "other_model"], {}),
        (["region", "other_region", "other_subject"], {"subject": "s1"}),
        (["region", "subject"], {"other_region": "B", "run": "a", "other_subject": "s2"}),
    ],
    ids=str,
)
def test_tabulate_means_matches_reference_on_pairs(by, labels):
    assert_means_match_reference(make_pair_result(), by, **labels)


def test_subject_pairs_with_missing_run_average_runs_first():
    result = make_pair_result()
    rows = build_score_table([result]).query("subject != other_subject")
    by_pair = rows.groupby(["region", "subject", "other_subject"])["value"].mean()
    expected = by_pair.groupby(["region", "subject"]).mean().groupby("region").mean()
    means = tabulate_means(result, rows["metric"].iloc[0], ["region", "other_region"])
    actual = means[means["region"] == means["other_region"]].set_index("region")["value"]
    assert actual.to_dict() == pytest.approx(expected.to_dict())


@pytest.mark.parametrize(
    ("metric", "labels"), [("r", {}), ("rsa", {"layer": "L9"}), ("rsa", {"model": "other"})]
)
def test_empty_selection_gives_empty_table(metric, labels):
    means = tabulate_means(make_result(*make_run_scores()), metric, ["layer"], **labels)
    assert (len(means), list(means.columns)) == (0, ["layer", "value", "low", "high"])
