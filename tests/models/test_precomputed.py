import numpy as np
import pytest
from support.features import extract_features
from support.models import load_on_cpu, write_card
from support.stories import build_story

from restabench.errors import NotApplicableError, RestabenchError
from restabench.models.loading import identify_model
from restabench.specs.model_choice import find_model


@pytest.fixture
def card(tmp_path):
    np.save(tmp_path / "story.npy", np.arange(6))
    return write_card(tmp_path, family="precomputed", source="{run}.npy")


def test_rows_are_words_or_units(card):
    assert load_on_cpu(card).encode_units(build_story(6), 3)["L0"].tolist() == [[1.5], [4.5]]
    assert load_on_cpu(card).encode_units(build_story(24), 3)["L0"].tolist() == [
        [0],
        [1],
        [2],
        [3],
        [4],
        [5],
    ]


def test_one_file_does_not_serve_different_texts(card, tmp_path):
    model = load_on_cpu(write_card(tmp_path, "fixed", family="precomputed", source="story.npy"))
    for context in (0, 3):
        assert model.encode_units(build_story(6), context)["L0"].shape == (2, 1)
    with pytest.raises(RestabenchError, match=r"story.npy .* two different texts.* `\{run\}`"):
        model.encode_units(build_story(5, ["other"]), 3)


def test_perturbation_is_not_applicable(card):
    with pytest.raises(NotApplicableError, match="original text only"):
        extract_features(find_model(card), build_story(6), 3, perturbation="shuffle-context")


def test_identity_depends_on_file_content(card, tmp_path):
    identity = identify_model(find_model(card))
    np.save(tmp_path / "story.npy", np.ones(6))
    assert identify_model(find_model(card)) != identity


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.ones((5, 3)), r"shape \(5, 3\), but run 'story' has 2 units and 6 words"),
        (np.array([[1], [np.nan]]), "NaN or infinity in row 1"),
        (np.array([{}, {}]), r"not a valid .npy or .npz file of numbers \(.*Object arrays"),
    ],
)
def test_invalid_vectors_are_rejected(card, tmp_path, rows, message):
    np.save(tmp_path / "story.npy", rows)
    with pytest.raises(RestabenchError, match=message):
        load_on_cpu(card).encode_units(build_story(6), 3)
