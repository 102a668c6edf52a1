from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import zscore
from support.published import get_demo_words

from restabench.datasets.dataset import Dataset
from restabench.datasets.loading import load_dataset
from restabench.datasets.long_tables import rows as long_rows
from restabench.errors import RestabenchError
from restabench.specs.catalog import find_dataset

WORDS = ["NA", "null", *get_demo_words(46)]
LAYOUT = {
    "files": "rt.csv",
    "subject": "Participant",
    "passage": "item",
    "position": "zone",
    "word": "word",
    "responses": "RT (ms)",
    "valid": {"reject": False},
    "log": True,
}


@pytest.fixture
def table(tmp_path, monkeypatch, empty_cache):
    """Three simulated readers of 12 sentences of 4 words, who each lack a fifth of them."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    words = pd.DataFrame({"item": np.arange(48) // 4 + 1, "zone": np.arange(48) % 4 + 1})
    rows = pd.concat([words.assign(word=WORDS, Participant=f"id{s}") for s in (1, 2, 10)])
    times_ms = rng.uniform(200, 900, len(rows)).round(1)
    rows = rows.assign(**{"RT (ms)": times_ms, "reject": rng.random(len(rows)) < 0.2})
    return rows.reset_index(drop=True)


def load_table(table=None, covariates=(), **overrides):
    if table is not None:
        table.to_csv("rt.csv", index=False)
    layout = {**LAYOUT, **overrides}
    card = {"name": "rt", "kind": "trials", "long_table": layout, "covariates": list(covariates)}
    Path("card.yaml").write_text(yaml.safe_dump(card))
    return load_dataset(find_dataset("card.yaml"))


def load_matrix(dataset):
    """Return the cleaned responses, as (subject_count, trial_count, column_count)."""
    (run,) = dataset.runs
    return np.array([dataset.load_responses(s, run, "cosine") for s in dataset.subjects])


def test_shuffled_table_matches_arrays(table):
    dataset = load_table(table.sample(frac=1, random_state=0))
    logs = np.log(table["RT (ms)"].mask(table["reject"])).to_numpy().reshape(3, 48)
    expected = zscore(logs, axis=1, ddof=1, nan_policy="omit")
    np.testing.assert_allclose(load_matrix(dataset)[..., 0], expected, atol=1e-4)
    assert [subject.name for subject in dataset.subjects] == ["id1", "id2", "id10"]
    arrays = Dataset.from_trials(WORDS, logs[0], table["item"][:48])
    assert dataset.runs[0].words == WORDS
    assert dataset.runs[0].passage_starts == arrays.runs[0].passage_starts


def test_saved_forms_have_same_hash(table):
    expected = load_table(table).content_hash
    table.to_excel("rt.xlsx", index=False)
    for index, (_, part) in enumerate(table.groupby("Participant")):
        options = [{"sep": ";", "decimal": ","}, {"sep": "\t", "encoding": "utf-16"}, {}][index]
        part = part.astype({"item": float, "reject": int} if index == 2 else {})
        part.to_csv(f"part{index}.csv", index=False, **options)
    assert load_table(files="rt.xlsx").content_hash == expected
    assert load_table(files="part*.csv").content_hash == expected
    table["RT (ms)"] = table["RT (ms)"].mask(table["reject"])
    assert load_table(table, valid={}).content_hash == expected


def test_word_table_supplies_words_that_all_subjects_lack(table):
    table.loc[(table["item"] == 2) & (table["zone"] == 3), "reject"] = True
    expected = load_table(table).content_hash
    table[:48][["item", "zone", "word"]].to_csv("words.csv", index=False)
    kept = table[~table["reject"]]
    with pytest.raises(RestabenchError, match=r"rt\.csv:\d+: no row has the word before zone 4"):
        load_table(kept)
    assert load_table(kept.drop(columns="word"), words="words.csv").content_hash == expected
    with pytest.raises(RestabenchError, match="both tables number the words alike"):
        load_table(kept[kept["zone"] > 1].assign(zone=kept["zone"] - 1).dropna(), words="words.csv")


def test_select_removes_words_and_valid_keeps_them(table):
    conditions = {"item": {"above": 1, "below": 12}, "Participant": ["id1", "id2"]}
    selected, filtered = load_table(table, select=conditions), load_table(valid=conditions)
    assert selected.runs[0].words == WORDS[4:44]
    assert filtered.runs[0].words == WORDS
    assert (~np.isnan(load_matrix(filtered))).sum(axis=(1, 2)).tolist() == [40, 40]


def test_regions_in_rows_match_regions_in_columns(table):
    table["Cz"], table["Pz"] = table["RT (ms)"], table["RT (ms)"].to_numpy()[::-1]
    table.loc[0, ["reject", "Pz"]] = False, np.nan
    wide = load_table(table, ["zone"], responses=["Cz", "Pz"])
    rows = table.melt(table.columns[:-2], ["Cz", "Pz"], "electrode", "amplitude")
    long = load_table(rows, ["zone"], responses="amplitude", region="electrode")
    assert (long.content_hash, long.regions) == (wide.content_hash, ["Cz", "Pz"])
    assert long.text_notes == ["1 rows lack some of their responses, and count as missing."]
    assert long.get_covariates(long.runs[0])[:5, 0].tolist() == [1, 2, 3, 4, 1]


def test_anonymized_subjects_share_one_cache_entry(table, empty_cache):
    dataset = load_table(table, anonymize=True)
    assert len(load_matrix(dataset)) == 3
    assert [subject.name for subject in dataset.subjects] == ["001", "002", "003"]
    (entry,) = empty_cache.rglob("*.npz")
    assert b"id10" not in entry.read_bytes()


def test_batches_do_not_change_result(table, monkeypatch):
    expected = load_table(table).content_hash
    monkeypatch.setattr(long_rows, "_CELLS_PER_BATCH", 40)
    assert load_table(table[::-1]).content_hash == expected


def test_thousands_separator_is_not_read_as_decimal_mark(table):
    table["RT (ms)"] = (2 * table["RT (ms)"]).map("{:,.0f}".format)
    with pytest.raises(RestabenchError, match=r"rt\.csv:\d+: .*thousands separator"):
        load_table(table)


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("word", "other", r"rt\.csv:51: word is 'other', but 'null' at rt\.csv:3"),
        ("Participant", "id1", r"rt\.csv:51: this subject already has a response .* rt\.csv:3"),
        ("Participant", "", r"rt\.csv:51: Participant is empty"),
        ("RT (ms)", 0, r"rt\.csv:51: RT \(ms\) is 0, which has no logarithm"),
        ("RT (ms)", "slow", r"rt\.csv:51: .*'slow'"),
        ("item", "NA", r"rt\.csv:51: item is 'NA', but a number in every other row"),
        ("zone", "", r"rt\.csv:51: zone is"),
        ("reject", "maybe", r"rt\.csv:51: reject is 'maybe', which is neither true nor false"),
    ],
)
def test_invalid_cell_error_names_line(table, column, cell, message):
    table = table.assign(reject=False).astype(object)
    table.loc[49, column] = cell
    with pytest.raises(RestabenchError, match=message):
        load_table(table)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"files": "missing*.csv"}, "no file matches"),
        ({"subject": "reader"}, "no column 'reader'"),
        ({"select": {"Participant": "id3"}}, "no row meets the conditions of 'select'"),
        ({"covariates": ["RT (ms)"]}, "same for every subject"),
        ({"passage": None, "position": None}, "requires 'passage', 'position' or both"),
    ],
)
def test_invalid_layout_errors(table, overrides, message):
    with pytest.raises(RestabenchError, match=message):
        load_table(table, **overrides)
