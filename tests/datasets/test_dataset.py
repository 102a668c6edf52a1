"""`Dataset` from cards and from arrays."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.lab import write_and_load_dataset, write_card, write_words
from support.published import get_demo_words

from restabench.datasets.dataset import Dataset
from restabench.datasets.loading import load_dataset
from restabench.errors import RestabenchError
from restabench.specs.catalog import find_dataset

WORDS = get_demo_words(400)
ONSETS_S = np.arange(400) / 2
TEXTS = [f"This is sentence {index}." for index in range(104)]
NOISE = np.random.default_rng(0).normal(size=(104, 6))


@pytest.fixture
def responses(study):
    return {name: np.load(study / f"{name}.npy") for name in ("s2", "s1")}


def assert_same_dataset(build_actual, build_expected, monkeypatch):
    """Build each dataset with an empty cache, so that neither reads the other's entries."""
    contents = []
    for index, build in enumerate([build_actual, build_expected]):
        monkeypatch.setenv("RESTABENCH_CACHE", str(Path(f"cache{index}").absolute()))
        dataset = build()
        (run,) = dataset.runs
        contents.append(
            {
                "hash": dataset.content_hash,
                "settings": dataset.settings.model_dump(),
                "notes": [*dataset.text_notes, *dataset.response_notes],
                "subjects": [subject.name for subject in dataset.subjects],
                "responses": [
                    dataset.load_responses(subject, run, cleaning)
                    for subject in dataset.subjects
                    for cleaning in ("cosine", "mean")
                ],
            }
        )
    actual, expected = contents
    assert expected["responses"]
    np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize(
    "words",
    [WORDS, [word.strip('.,?!"').upper() for word in WORDS]],
    ids=["punctuated", "aligner"],
)
def test_from_timecourse_matches_card(study, responses, monkeypatch, words):
    write_words("words.tsv", words, ONSETS_S)
    assert_same_dataset(
        lambda: Dataset.from_timecourse(np.array(words), ONSETS_S, responses, 2, -4, name="lab"),
        lambda: write_and_load_dataset(study, {"name": "run", "first_scan_s": -4}),
        monkeypatch,
    )


@pytest.mark.parametrize("has_passages", [False, True])
def test_from_trials_matches_card(study, responses, monkeypatch, has_passages):
    table = pd.DataFrame({"text": TEXTS})
    if has_passages:
        table["passage"] = np.arange(104) // 4
    table.to_csv("words.tsv", sep="\t", index=False)
    keys = {"kind": "trials", "tr_s": None, "columns_correspond": True}
    assert_same_dataset(
        lambda: Dataset.from_trials(
            table["text"], responses, table.get("passage"), columns_correspond=True, name="lab"
        ),
        lambda: write_and_load_dataset(study, {"name": "run"}, **keys),
        monkeypatch,
    )


def test_vector_is_one_column_of_one_subject():
    dataset = Dataset.from_trials(TEXTS, NOISE[:, 0].tolist())
    (subject,) = dataset.subjects
    assert subject.name == "subject"
    assert dataset.load_responses(subject, dataset.runs[0], "mean").shape == (104, 1)


def test_arrays_are_copied_and_hashed_by_content(empty_cache):
    values = NOISE.astype(np.float32)
    original = Dataset.from_trials(TEXTS, values)
    values *= -1
    assert Dataset.from_trials(TEXTS, values).content_hash != original.content_hash
    actual = original.load_responses(original.subjects[0], original.runs[0], "mean")
    np.testing.assert_allclose(actual, NOISE - NOISE.mean(axis=0), atol=1e-5)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"responses": NOISE[:100]}, "104 trials, but responses has 100 rows"),
        ({"responses": {"a": NOISE.T}}, r"responses\['a'\] has 6 rows.*transposed"),
        ({"responses": {"a": NOISE, "b": NOISE}}, "the same responses"),
        ({"responses": np.where(NOISE > 2, np.nan, NOISE)}, "missing or infinite"),
        ({"responses": np.ma.masked_greater(NOISE, 2)}, "missing or infinite"),
        ({"responses": NOISE.astype(str)}, "expected a 2D array of numbers"),
        ({"responses": [[1, 2], [3]]}, "not an array .*inhomogeneous"),
        ({"responses": np.broadcast_to(0.0, (104, 10**7))}, "the limit for a run"),
        ({"responses": np.ones((104, 6))}, "every column is constant"),
        ({"responses": {}}, "at least one key"),
        ({"responses": {1: NOISE}}, "non-empty string"),
        (
            {"responses": {"a": NOISE, "b": NOISE[:, :3]}, "columns_correspond": True},
            "different columns",
        ),
        ({"texts": "A sentence."}, "texts must be a sequence of strings"),
        ({"texts": WORDS[:104]}, "words of a running text"),
        ({"texts": []}, "texts must not be empty"),
        ({"texts": [*TEXTS[:-1], " "]}, r"texts\[103\] must be a non-empty string"),
        ({"texts": ["a"] * 20_001}, "the limits are 20,000"),
        ({"passages": [1, 2]}, "each of the 104 texts, got 2"),
        ({"passages": np.arange(104) % 2}, "row 3 goes back to passage"),
    ],
)
def test_from_trials_rejects_invalid_input(overrides, message):
    with pytest.raises(RestabenchError, match=message):
        Dataset.from_trials(**{"texts": TEXTS, "responses": NOISE, **overrides})


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"onsets_s": ONSETS_S * 1000}, "seem to be in milliseconds"),
        ({"onsets_s": ONSETS_S[::-1]}, "entry 7: 196.5 s follows 199.5 s"),
        ({"onsets_s": ONSETS_S[1:]}, "each of the 400 words, got 399"),
        ({"onsets_s": [np.nan, *ONSETS_S[1:]]}, r"onsets_s\[0\] must be a finite number"),
        ({"words": ["one whole phrase"] * 400}, "each word needs an onset"),
        ({"tr_s": 1}, "responses ends at 104.0 s"),
        ({"tr_s": 2000}, "tr_s: .*30, got 2000"),
        ({"first_scan_s": None}, "first_scan_s must be a finite number"),
    ],
)
def test_from_timecourse_rejects_invalid_input(overrides, message):
    arguments = {"words": WORDS, "onsets_s": ONSETS_S, "responses": NOISE, "tr_s": 2}
    with pytest.raises(RestabenchError, match=message):
        Dataset.from_timecourse(**(arguments | overrides))


def test_text_is_available_without_reading_responses(study):
    np.save("s1.npy", NOISE[:10])
    dataset = load_dataset(find_dataset(write_card(study)))
    assert dataset.text_hash
    assert dataset.runs[0].words == WORDS
    with pytest.raises(RestabenchError, match=r"s1\.npy ends at"):
        dataset.get_subjects(dataset.runs[0])


def test_changed_file_invalidates_hash_and_responses(study):
    old = write_and_load_dataset(study)
    old_responses = old.load_responses(old.subjects[1], old.runs[0], "mean")
    np.save("s2.npy", -np.load("s2.npy"))
    new = write_and_load_dataset(study)
    assert new.content_hash != old.content_hash
    new_responses = new.load_responses(new.subjects[1], new.runs[0], "mean")
    np.testing.assert_allclose(new_responses, -old_responses)


def test_settings_have_card_values_without_file_keys():
    card = find_dataset("tuckute2024").card
    settings = card.settings.model_dump()
    assert settings == card.model_dump(include=set(settings))
    assert settings["headline"] == {"region": "all", "metric": "rsa_residual"}
    assert settings.keys().isdisjoint({"reader", "runs", "downloads"})


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("demo", "63801528b5d2ea0a1b5f2697bb20e43ca16d5ec2275b8b4f7fdc782b8be4270e"),
        ("alice2016", "c7b331e5000b8de68c8cd9452b4f95c0068a0bd63ab7fef6cfb532687cad5452"),
        ("tuckute2024", "039fb1a7efc538070e5cc6428ab2fb64573beb0f34a556dab682384a7cd55ba2"),
    ],
)
def test_content_hash_matches_released_value(real_data, name, expected):
    """A different hash would make users' stored results stale."""
    if name != "demo":
        real_data(name)
    assert load_dataset(find_dataset(name)).content_hash == expected
