"""Tables of responses: no row or column is dropped, added or moved unreported."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import lab

from restabench.datasets.formats.arrays import read_array
from restabench.datasets.formats.table_layout import TableOptions
from restabench.errors import RestabenchError

VALUES = np.random.default_rng(0).normal(size=(12, 3)).round(3)
NAMES = ["IFG", "STG", "MFG"]
TRIALS = {"kind": "trials", "tr_s": None}


def format_rows(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@pytest.fixture
def read_text(tmp_path):
    def read(text, **options):
        (tmp_path / "a.csv").write_text(text)
        return read_array(tmp_path / "a.csv", options=TableOptions(**options))

    return read


@settings(max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(12, 70), st.integers(1, 5)),
    decimals=st.sampled_from([1, 3, 6]),
    mean=st.sampled_from([0, 700]),
    header=st.sampled_from(["names", "labels", "numbering", None]),
    dialect=st.sampled_from([",.", "\t.", ";,", "\t,"]),
    missing_marker=st.sampled_from(["", "n/a"]),
    censored=st.sets(st.integers(0, 11), max_size=3),
    has_index=st.booleans(),
    has_total=st.booleans(),
)
def test_rows_keep_their_positions_or_a_key_is_named(
    tmp_path,
    seed,
    shape,
    decimals,
    mean,
    header,
    dialect,
    missing_marker,
    censored,
    has_index,
    has_total,
):
    rng = np.random.default_rng(seed)
    values = rng.normal(mean, 1, shape).round(decimals)
    values[list(censored)] = np.nan
    table = pd.DataFrame(values)
    if header == "names":
        table.columns = [f"roi {i}" for i in range(shape[1])]
    elif header == "labels":
        table.columns = rng.choice(np.arange(2, 2000), shape[1], replace=False)
    if has_total:
        table.loc["Total"] = table.sum()
    path = tmp_path / "a.csv"
    keys = {"sep": dialect[0], "decimal": dialect[1], "na_rep": missing_marker}
    table.to_csv(path, header=bool(header), index=has_index, **keys)
    options = TableOptions()
    for _ in range(3):
        try:
            responses = read_array(path, options=options)
            break
        except RestabenchError as error:
            answers = {"header": bool(header), "empty_rows": "censored", "decimal_mark": dialect[1]}
            answers = {key: answer for key, answer in answers.items() if repr(key) in str(error)}
            if not answers:
                raise
            options = options._replace(**answers)
    np.testing.assert_array_equal(responses.values[: shape[0]], values)
    notes = " ".join(responses.notes)
    if len(responses.values) > shape[0]:  # an unlabeled total that looks like any other scan
        assert has_total
        assert np.nanmin(values) <= np.nansum(values) <= np.nanmax(values)
    else:
        assert has_total == ("left out" in notes)


@pytest.mark.parametrize("labels", [[17, 53, 18], ["1.7e+01", "5.3e+01", "1.8e+01"]])
@pytest.mark.parametrize("title", ["", "Subject one\n"])
def test_unsorted_atlas_labels_are_a_header(read_text, labels, title):
    responses = read_text(title + format_rows([labels, *VALUES]))
    assert (responses.values.tolist(), responses.names) == (VALUES.tolist(), [*map(str, labels)])
    assert "read as the header" in responses.notes[0]


@pytest.mark.parametrize(
    ("text", "key", "shapes"),
    [
        (format_rows([[17], *VALUES[:, :1]]), "header", {True: (12, 1), False: (13, 1)}),
        (format_rows([[7, 7, 2], *VALUES]), "header", {True: (12, 3), False: (13, 3)}),
        ("1,5\n2,25\n4,75\n3,5\n", "decimal_mark", {",": (4, 1), ".": (4, 2)}),
        ("A\tB\n987\t1,204\n1,013\t995\n", "decimal_mark", {".": (2, 2)}),
        ("A,B\n1.5,2.5\n\n0.5,3.5\n", "empty_rows", {"censored": (3, 2), "skip": (2, 2)}),
        ("A\n1.5\n\n0.5\n2.5\n", "empty_rows", {"censored": (4, 1), "skip": (3, 1)}),
        (",\n1.5,2.5\n0.5,3.5\n", "empty_rows", {"censored": (3, 2), "skip": (2, 2)}),
    ],
)
def test_ambiguous_table_names_the_key_that_settles_it(read_text, text, key, shapes):
    with pytest.raises(RestabenchError, match=rf"a\.csv:\d+: .*'{key}'"):
        read_text(text)
    assert {value: read_text(text, **{key: value}).values.shape for value in shapes} == shapes


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("IFG\n0,5\n1,25\n2,5\n", {}, [[0.5], [1.25], [2.5]]),
        ("0,5\n1,25\n-0,5\n", {}, [[0.5], [1.25], [-0.5]]),
        ("0,5 1,5\n1,25 2,5\n", {}, [[0.5, 1.5], [1.25, 2.5]]),
        ("A,B\n3,5\n1,25\n2,5\n", {}, [[3, 5], [1, 25], [2, 5]]),
        ("A\tB\n987\t1,204\n", {"decimal_mark": "."}, [[987, 1204]]),
        ("A\n\n0.5\n\n1.5\n\n2.5\n\n", {}, [[0.5], [1.5], [2.5]]),
        ("0,0\n1.5,2.5\n0.5,0.25\n", {}, [[0, 0], [1.5, 2.5], [0.5, 0.25]]),
        ("roi,0,1\nA,1.5,2.5\nB,0.5,3.5\n", {"transpose": True}, [[1.5, 0.5], [2.5, 3.5]]),
    ],
)
def test_unambiguous_layouts(read_text, text, options, expected):
    assert read_text(text, **options).values.tolist() == expected


def test_placeholder_row_is_not_skipped_as_units(read_text):
    with pytest.raises(RestabenchError, match=r"a\.csv:2: found '-'"):
        read_text(format_rows([NAMES, "---", *VALUES]))


@pytest.mark.parametrize("columns", [None, NAMES])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_censored_scans_are_missing_rows(study, columns, suffix):
    table = pd.DataFrame(np.load("s1.npy")[:, :3], columns=NAMES)
    table.iloc[[0, 40, 41]] = np.nan
    (table.to_csv if suffix == "csv" else table.to_excel)(f"s1.{suffix}", index=False)
    dataset = lab.write_and_load_dataset(study, {"responses": f"s1.{suffix}", "columns": columns})
    is_present = dataset.get_present_rows(dataset.subjects[0], dataset.runs[0])
    assert (len(is_present), np.flatnonzero(~is_present).tolist()) == (104, [0, 40, 41])


@pytest.mark.parametrize(("name", "step"), [("", 1), ("scan", 1), ("Time (s)", 0.72)])
def test_gaps_in_scan_numbers_are_censored_scans(read_text, name, step):
    table = pd.DataFrame(VALUES, step * np.arange(12), NAMES).iloc[[*range(4), *range(6, 12)]]
    responses = read_text(table.to_csv(index_label=name))
    expected = VALUES.copy()
    expected[4:6] = np.nan
    np.testing.assert_array_equal(responses.values, expected)
    assert "skip 2 scans" in responses.notes[0]


@pytest.mark.parametrize(
    "footer",
    [
        [VALUES.sum(0).round(3)],
        [VALUES.mean(0).round(3)],
        [["", "", ""], ["Total", *VALUES.sum(0)[1:]]],
        [["Mean", 1, 2], ["SD", 3, 4]],
    ],
)
def test_summary_rows_are_left_out_with_a_note(read_text, footer):
    responses = read_text(format_rows([NAMES, *VALUES, *footer]))
    assert responses.values.tolist() == VALUES.tolist()
    assert "left out" in responses.notes[0]


def test_word_named_total_is_a_row_unless_it_is_the_sum(read_text):
    rows = [["text", "roi"], *(["word", value] for value in VALUES[:, 0])]
    for last_value, row_count in ((VALUES[:, 0].sum(), 12), (9.5, 13)):
        text = format_rows([*rows, ["Total", last_value]])
        assert len(read_text(text, columns=["roi"]).values) == row_count


def test_label_columns_are_dropped_or_rejected(read_text):
    table = pd.DataFrame(VALUES, columns=NAMES).assign(subject="s1", run=1, volume=range(1, 13))
    assert read_text(table.to_csv(index=False)).names == NAMES
    text = table.assign(condition=[1, 2] * 6).to_csv(index=False)
    with pytest.raises(RestabenchError, match=r"condition look like labels.*'ignore_columns'"):
        read_text(text)
    assert read_text(text, ignore_columns=["condition"]).names == NAMES
    assert read_text(text, ignore_columns=[]).names == [*NAMES, "condition"]


def load_trials(trial_columns, response_table, **run_keys):
    texts = [f"Sentence {i}." for i in range(12)]
    pd.DataFrame({"text": texts, **trial_columns}).to_csv("words.tsv", sep="\t", index=False)
    response_table.to_csv("s1.csv", index=False)
    dataset = lab.write_and_load_dataset(".", {"responses": "s1.csv", **run_keys}, **TRIALS)
    assert dataset.regions == NAMES
    return dataset.load_responses(dataset.subjects[0], dataset.runs[0], "mean")


@pytest.mark.parametrize(
    ("trial_columns", "response_columns"),
    [
        ({"item_id": range(12)}, None),
        ({"code": [f"s{i}" for i in range(12)]}, None),
        ({"block": [1] * 6 + [2] * 6, "position": [*range(6)] * 2}, None),
        ({"item": [f"{i:03}" for i in range(12)]}, {"item_id": range(12)}),
        ({}, {"text": [f"Sentence {i}." for i in range(12)]}),
    ],
)
@pytest.mark.parametrize("columns", [None, NAMES])
def test_trials_are_matched_by_shared_columns(study, trial_columns, response_columns, columns):
    table = pd.DataFrame(VALUES, columns=NAMES).assign(**(response_columns or trial_columns))
    shuffled = table.drop(index=4).sample(frac=1, random_state=0)
    expected = VALUES.copy()
    expected[4] = np.nan
    actual = load_trials(trial_columns, shuffled, columns=columns)
    np.testing.assert_allclose(actual, expected - np.nanmean(expected, 0), atol=1e-6)


@pytest.mark.parametrize(
    ("trial_columns", "ids", "message"),
    [
        ({"item_id": range(12)}, range(1, 13), r"s1\.csv:13: item_id '12' is not in words\.tsv"),
        ({"item_id": range(12)}, [0, *range(11)], r"occurs 2 times in s1\.csv"),
        ({}, range(12, 0, -1), "item_id look like labels"),
        ({"item_id": range(12), "IFG": VALUES[:, 1]}, range(12), "IFG look like labels"),
    ],
)
def test_unmatched_identifiers_are_rejected(study, trial_columns, ids, message):
    with pytest.raises(RestabenchError, match=message):
        load_trials(trial_columns, pd.DataFrame(VALUES, columns=NAMES).assign(item_id=ids))


def test_id_columns_settle_conflicting_identifiers(study):
    ids = {"item": range(12), "trial": range(12)}
    table = pd.DataFrame(VALUES, columns=NAMES).assign(**ids)[::-1].assign(trial=range(12))
    with pytest.raises(RestabenchError, match="'id_columns'"):
        load_trials(ids, table)
    actual = load_trials(ids, table, id_columns=["item"])
    np.testing.assert_allclose(actual, VALUES - VALUES.mean(0), atol=1e-6)
