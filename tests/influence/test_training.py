import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csc_array, csr_array
from scipy.stats import spearmanr
from support.reviews import train_synthetic_model

from restabench import RestabenchError
from restabench.influence.ratings.reviews import Reviews, read_reviews
from restabench.influence.ratings.sources import load_reviews
from restabench.influence.ratings.synthetic import WORD_EFFECTS, generate_reviews
from restabench.influence.ratings.training import CHANCE_LEVEL_NOTE, split_reviews, train_model
from restabench.influence.specs import TrainingSettings
from restabench.specs.catalog import find_any_dataset


def train_default_model(reviews):
    return train_model(reviews, TrainingSettings()).model


def test_training_recovers_word_effects():
    output = train_synthetic_model()
    terms = output.model.influence()["term"].tolist()
    assert terms[:5] + terms[-5:] == list(WORD_EFFECTS)
    contextual = output.model.influence(output.held_out_texts, context=True).set_index("term")
    actual = contextual["influence"][list(WORD_EFFECTS)]
    np.testing.assert_allclose(actual, list(WORD_EFFECTS.values()), atol=0.15)
    assert output.model.facts["r"] > 0.9
    assert output.model.facts["notes"] == []


def test_accuracy_uses_held_out_reviews():
    output, reviews = train_synthetic_model(), generate_reviews()
    predictions, ratings = output.model.predict(output.held_out_texts), output.held_out_ratings
    training_mean = reviews.ratings[split_reviews(reviews, 0).training].mean()
    metadata = output.model.facts
    assert metadata["r"] == pytest.approx(np.corrcoef(predictions, ratings)[0, 1])
    assert metadata["mae"] == pytest.approx(np.abs(predictions - ratings).mean())
    assert metadata["mae_baseline"] == pytest.approx(np.abs(training_mean - ratings).mean())


def test_held_out_reviews_do_not_affect_model():
    reviews = replace(generate_reviews(200), held_out=np.arange(200) >= 150)
    altered_reviews = replace(
        reviews,
        texts=[*reviews.texts[:150], *(f"top secret {index}" for index in range(50))],
        ratings=np.where(reviews.held_out, 99, reviews.ratings),
    )
    expected, actual = train_default_model(reviews), train_default_model(altered_reviews)
    assert actual.vocabulary == expected.vocabulary
    assert all(map(np.array_equal, actual.network, expected.network, strict=True))
    assert actual.facts["r"] is None


def test_training_keeps_counts_sparse(monkeypatch):
    for array_class in (csr_array, csc_array):
        monkeypatch.setattr(array_class, "toarray", lambda *_, **__: pytest.fail("made dense"))
    assert train_default_model(generate_reviews(200)).vocabulary.terms


def test_split_keeps_duplicates_together():
    reviews = Reviews("x", [f"text {index % 50}" for index in range(150)], np.arange(150.0))
    subsets = [{reviews.texts[index] for index in indices} for indices in split_reviews(reviews, 0)]
    assert list(map(len, subsets)) == [40, 5, 5]
    assert len(set.union(*subsets)) == 50


def test_shuffled_ratings_get_chance_level_note():
    reviews = generate_reviews(300)
    shuffled = replace(reviews, ratings=np.random.RandomState(0).permutation(reviews.ratings))
    assert train_default_model(shuffled).facts["notes"] == [CHANCE_LEVEL_NOTE]


def test_influence_scales_with_ratings():
    reviews = generate_reviews(200)
    scaled_reviews = replace(reviews, ratings=reviews.ratings * 10 + 50)
    expected = 10 * train_default_model(reviews).compute_gradients("output")
    actual = train_default_model(scaled_reviews).compute_gradients("output")
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("texts", "ratings", "message"),
    [
        (["a b"] * 99, range(99), "found 1 distinct texts"),
        ([], [], "found 0 distinct texts"),
        ([f"a {'b' * length}" for length in range(99)], [3] * 99, "every training rating is 3"),
        (["b" * length for length in range(1, 100)], range(99), "no word occurs 10 times"),
    ],
)
def test_degenerate_reviews_raise(texts, ratings, message):
    with pytest.raises(RestabenchError, match=f"reviews.csv: {message}"):
        train_default_model(Reviews("reviews.csv", texts, np.array(ratings, float)))


def test_scotch_model_beats_baseline(real_data):
    reviews = read_reviews(real_data("scotch/scotch_review.csv"), "description", "review.point")
    metadata = train_default_model(reviews).facts
    assert metadata["mae"] < 0.85 * metadata["mae_baseline"]
    assert metadata["r"] > 0.55


@pytest.mark.parametrize("phrase_passes", [2, pytest.param(0, marks=pytest.mark.slow)])
def test_imdb_model_matches_published_references(real_data, phrase_passes):
    imdb_directory = real_data("imdb")
    word_lists_path = real_data("../reference/post-word-lists.json")
    real_data("imdb/imdb_train.csv.xz")  # without the tables, the card downloads the archive
    reviews = load_reviews(find_any_dataset("imdb"))
    output = train_model(reviews, TrainingSettings(phrase_passes=phrase_passes))
    model = output.model
    assert model.facts["r"] >= 0.82
    assert model.facts["mae"] < 1.52

    most_negative = model.influence()["term"].tolist()[::-1]
    assert {"worst", "waste", "awful", "horrible", "avoid"} <= set(most_negative[:8])
    published_terms = {term for term, _ in json.loads(word_lists_path.read_text())["imdb_yellow"]}
    assert len(published_terms & {term.replace(" ", "") for term in most_negative[:100]}) >= 14

    words = (imdb_directory / "imdb.vocab").read_text("utf-8").split("\n")
    ratings = map(float, (imdb_directory / "imdbEr.txt").read_text("utf-8").split())
    expected_ratings = dict(zip(words, ratings, strict=True))
    text_counts = (output.held_out_counts > 0).sum(0)
    frequent_terms = {
        term: index
        for index, term in enumerate(model.vocabulary.terms)
        if text_counts[index] >= 100 and term in expected_ratings
    }
    actual = model.compute_gradients("output")[list(frequent_terms.values())]
    assert spearmanr(actual, [expected_ratings[term] for term in frequent_terms]).statistic > 0.57
