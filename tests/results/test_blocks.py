"""Labelled scores survive their encoding as JSON blocks."""

import json
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import squareform
from support.scores import make_result

from restabench.results.blocks import decode_blocks, encode_block
from restabench.results.scores import build_pair_scores, build_scores, get_labels, select_labels
from restabench.results.table import build_score_table

LABELS = {
    "layer": ["L1", "emb", "L0"],
    "context": [3, "all", 0],
    "variant": ["seed-1", None],
    "delay_s": [4.0, None, 0.5],
    "subject": ["10", "9"],
}
PAIR_AXES = {"context": [0, "all"], "layer": ["L0", "L1", "L2"]}


@st.composite
def draw_axes(draw):
    names = draw(st.lists(st.sampled_from(list(LABELS)), unique=True))
    return {
        name: draw(st.lists(st.sampled_from(LABELS[name]), min_size=1, unique=True))
        for name in names
    }


def round_trip(*scores, metric="rsa"):
    stored = json.dumps([encode_block(array) for array in scores], allow_nan=False)
    return decode_blocks(json.loads(stored), metric)


@given(draw_axes())
def test_round_trip_preserves_values_and_labels(axes):
    shape = [len(labels) for labels in axes.values()]
    values = np.arange(np.prod(shape)) / 8
    values[1::3] = np.nan
    decoded = round_trip(build_scores(values, axes, "constant", metric="rsa", run="story"))
    assert get_labels(decoded, "run") == ["story"]
    for name, labels in axes.items():
        assert repr(get_labels(decoded, name)) == repr(labels)  # `repr` also compares the types
    for cell, expected in zip(product(*axes.values()), values, strict=True):
        actual = select_labels(decoded, **dict(zip(axes, cell, strict=True))).item()
        np.testing.assert_equal(actual, expected)
    assert decoded.coords["is_stored"].all()


@given(draw_axes())
def test_long_table_has_one_row_per_cell(axes):
    cells = list(product(*axes.values()))
    scores = build_scores(range(len(cells)), axes, metric="rsa", region="all")
    table = build_score_table([make_result(scores)])
    assert table["value"].tolist() == list(range(len(cells)))
    assert set(table["region"]) == {"all"}
    assert set(table["run"]) == {None}
    for i, name in enumerate(axes):
        actual = table[name].astype(object).where(table[name].notna(), None)
        assert actual.tolist() == [cell[i] for cell in cells]


def test_block_has_format_1_layout():
    reasons = np.array([[None, "constant"], ["not finite", None]])
    values, axes = [[0.12345678, np.nan], [np.inf, -1e-9]], {"context": [0, "all"], "run": "ab"}
    block = encode_block(build_scores(values, axes, reasons, metric="rsa", delay_s=None))
    assert json.dumps(block) == json.dumps(
        {
            "fixed": {"metric": "rsa", "delay_s": None},
            "axes": [["context", [0, "all"]], ["run", ["a", "b"]]],
            "pairs": [],
            "values": [0.123457, None, None, 0.0],
            "reasons": {"constant": [1], "not finite": [2]},
        }
    )


def test_pair_block_stores_upper_triangle():
    values = np.arange(15.0)
    values[4] = np.nan
    square = squareform(values, checks=False)
    scores = build_pair_scores(square, PAIR_AXES, "constant", metric="rsa")
    block = encode_block(scores)
    assert (block["axes"], dict(block["pairs"])) == ([], PAIR_AXES)
    assert block["values"] == [0, 1, 2, 3, None, *range(5, 15)]
    assert block["reasons"] == {"constant": [4]}
    decoded = round_trip(scores)
    assert decoded.dims == ("context", "layer", "other_context", "other_layer")
    np.fill_diagonal(square, np.nan)
    np.testing.assert_array_equal(decoded.to_numpy().reshape(6, 6), square)
    is_stored = decoded.coords["is_stored"].to_numpy().reshape(6, 6)
    np.testing.assert_array_equal(is_stored, ~np.eye(6, dtype=bool))


def test_pair_array_matches_long_table():
    square = squareform(np.arange(15.0))
    result = make_result(build_pair_scores(square, PAIR_AXES, metric="rsa", variant="original"))
    scores, table = result.load_scores("rsa"), build_score_table([result])
    assert len(table) == 30
    assert set(table["other_model"]) == {"model"}
    assert set(table["other_variant"]) == {"original"}
    for row in table.to_dict("records"):
        labels = {name: row[name] for name in scores.dims}
        assert select_labels(scores, **labels).item() == row["value"]


def test_blocks_with_different_axes_are_merged():
    first = build_scores([[1, 2], [3, 4]], {"subject": "ab", "metric": ["r", "rsa"]}, run="x")
    second = build_scores([5, 6], {"subject": "cb"}, metric="rsa", run="y", layer="L0")
    decoded = round_trip(first, second).transpose("run", "layer", "subject")
    assert [get_labels(decoded, name) for name in decoded.dims] == [
        ["x", "y"],
        [None, "L0"],
        ["a", "b", "c"],
    ]
    expected = np.full((2, 2, 3), np.nan)
    expected[0, 0, :2], expected[1, 1, 1:] = [2, 4], [6, 5]
    np.testing.assert_array_equal(decoded, expected)
    np.testing.assert_array_equal(decoded.coords["is_stored"], ~np.isnan(expected))


def test_load_scores_selects_metric_and_paired_column():
    square = squareform([0.5])
    result = make_result(
        build_pair_scores(square, {"subject": "ab"}, metric="rsa", region="A"),
        build_pair_scores(-square, {"region": "AB"}, metric="rsa", subject="a"),
    )
    assert result.load_scores("rsa", "subject").max() == 0.5
    assert result.load_scores("rsa", "region").max() == -0.5
    assert result.load_scores("rsa", "layer") is None
    assert result.load_scores("r") is None


def test_select_labels_keeps_listed_and_ignores_absent_dimensions():
    scores = build_scores(np.arange(6), {"context": [0, "all", 3], "variant": [None, "seed-1"]})
    selected = select_labels(scores, context=[3, "all"], variant=None, region="all")
    assert (selected.dims, get_labels(selected, "context")) == (("context",), [3, "all"])
    assert selected.to_numpy().tolist() == [4, 2]
    with pytest.raises(KeyError):
        select_labels(scores, context=1)
