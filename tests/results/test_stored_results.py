"""The committed results, which have format 1, open without loss."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from restabench.results.serialization import list_result_paths, read_result
from restabench.results.table import build_score_table

RESULTS_DIRECTORY = Path(__file__).parents[2] / "reports" / "results"


def list_stored_values(blocks):
    """List the values of `blocks`, with NaN for null. A pair counts once for each order."""
    values = []
    for block in blocks:
        values += block["values"] * (2 if block["pairs"] else 1)
    return np.array(values, float)


@pytest.mark.parametrize("dataset", ["alice2016", "tuckute2024"])
def test_long_table_has_each_stored_value(dataset):
    paths = list_result_paths(RESULTS_DIRECTORY / dataset)
    assert len(paths) > 30
    for path in paths:
        content = json.loads(gzip.decompress(path.read_bytes()))
        assert content["format_version"] == 1
        table = build_score_table([read_result(path)])
        expected = list_stored_values(content["scores"])
        np.testing.assert_array_equal(table["value"], expected, err_msg=str(path), strict=True)
        assert table["reason"].notna().equals(table["value"].isna()), path
        assert not table.drop(columns=["value", "reason"]).duplicated().any(), path


def test_arrays_have_each_stored_value():
    paths = list_result_paths(RESULTS_DIRECTORY)
    assert len(paths) > 60
    for path in paths:
        result = read_result(path)
        arrays = [result.load_scores(metric) for metric in result.metrics]
        values = np.concatenate([a.to_numpy()[a.coords["is_stored"].to_numpy()] for a in arrays])
        expected = list_stored_values(result.scores)
        np.testing.assert_array_equal(np.sort(values), np.sort(expected), err_msg=str(path))
