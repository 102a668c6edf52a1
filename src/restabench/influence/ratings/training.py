"""Training a rating model on reviews, and measuring its accuracy on held-out reviews."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from restabench.errors import RestabenchError
from restabench.influence.ratings.model import RatingModel
from restabench.influence.ratings.optimization import BATCH_SIZE, Examples, fit_network
from restabench.influence.ratings.reviews import Reviews
from restabench.influence.ratings.vocabulary import fit_vocabulary
from restabench.influence.specs import TrainingSettings

MIN_DISTINCT_TEXTS = 30
# The fraction of texts that is held out, and the fraction of the remainder used for validation.
SPLIT_FRACTION = 0.1
# A larger validation set would slow down each evaluation, and shrink the training set.
MAX_VALIDATION_TEXTS = 5000

CONSTANT_RATINGS_REASON = "the held-out ratings, or their predictions, are all the same"
CHANCE_LEVEL_NOTE = (
    "On the held-out reviews, the model is not significantly better than the mean, so its word "
    "lists may be noise. Check the text and rating columns, or add reviews."
)

_ONE_SIDED_CRITICAL_Z = 1.645


class Split(NamedTuple):
    """The indices of the reviews in each subset."""

    training: np.ndarray
    validation: np.ndarray
    held_out: np.ndarray


class TrainingOutput(NamedTuple):
    """A model, and the held-out reviews. `held_out_counts` is (review_count, term_count)."""

    model: RatingModel
    held_out_texts: list[str]
    held_out_ratings: np.ndarray
    held_out_counts: csr_array


def split_reviews(reviews: Reviews, seed: int) -> Split:
    """Split `reviews` at random, as determined by `seed`. A published test set is kept.

    Duplicates of a text go to the same subset, so that no test text is also a training text.
    """
    id_by_text: dict[str, int] = {}
    text_ids = np.array([id_by_text.setdefault(text, len(id_by_text)) for text in reviews.texts])
    if len(id_by_text) < MIN_DISTINCT_TEXTS:
        message = (
            f"{reviews.source_name}: found {len(id_by_text)} distinct texts with a rating, but "
            f"training needs at least {MIN_DISTINCT_TEXTS}. Check the text column, or add reviews."
        )
        raise RestabenchError(" ".join([message, *reviews.notes]))
    shuffled_ids = np.random.RandomState(seed).permutation(len(id_by_text))[text_ids]

    def select_fraction(is_candidate: np.ndarray, max_count: int) -> np.ndarray:
        candidate_ids = np.unique(shuffled_ids[is_candidate])
        selected_count = min(math.ceil(len(candidate_ids) * SPLIT_FRACTION), max_count)
        return is_candidate & (shuffled_ids <= candidate_ids[selected_count - 1])

    is_held_out = reviews.held_out
    if is_held_out is None:
        is_held_out = select_fraction(np.ones(len(text_ids), bool), len(text_ids))
    is_remaining = ~np.isin(text_ids, text_ids[is_held_out])
    is_validation = select_fraction(is_remaining, MAX_VALIDATION_TEXTS)
    return Split(
        training=np.flatnonzero(is_remaining & ~is_validation),
        validation=np.flatnonzero(is_validation),
        held_out=np.flatnonzero(is_held_out),
    )


def train_model(reviews: Reviews, settings: TrainingSettings) -> TrainingOutput:
    """Split `reviews`, fit a vocabulary and a network with `settings`, and score them."""
    split = split_reviews(reviews, settings.seed)
    training_texts, validation_texts, held_out_texts = (
        [reviews.texts[index] for index in indices] for indices in split
    )
    training_ratings = reviews.ratings[split.training]
    if training_ratings.min() == training_ratings.max():
        raise RestabenchError(
            f"{reviews.source_name}: every training rating is {training_ratings[0]:g}, but "
            "training needs ratings that vary. Check the rating column."
        )
    vocabulary, training_counts = fit_vocabulary(
        training_texts, settings.min_count, settings.phrase_passes
    )
    if not vocabulary.terms:
        raise RestabenchError(
            f"{reviews.source_name}: no word occurs {settings.min_count} times in the training "
            "reviews. Check the text column, or lower min_count."
        )

    mean_rating, rating_sd = float(training_ratings.mean()), float(training_ratings.std())
    targets = ((reviews.ratings - mean_rating) / rating_sd).astype(np.float32)
    validation_counts = vocabulary.count_terms(vocabulary.tokenize(validation_texts))
    network, step_count = fit_network(
        Examples(training_counts, targets[split.training]),
        Examples(validation_counts, targets[split.validation]),
        settings.hidden_units,
        settings.seed,
    )
    # Undo the z-scoring of the targets, so that the output is in rating points.
    network = network._replace(w2=network.w2 * rating_sd, b2=network.b2 * rating_sd + mean_rating)

    held_out_counts = vocabulary.count_terms(vocabulary.tokenize(held_out_texts))
    held_out_ratings = reviews.ratings[split.held_out]
    predictions = network.predict(held_out_counts).astype(np.float64)
    accuracy = _compute_accuracy(predictions, held_out_ratings, mean_rating)
    notes = list(reviews.notes)
    if not _is_above_chance(accuracy, len(held_out_ratings)):
        notes.append(CHANCE_LEVEL_NOTE)
    metadata = {
        **accuracy,
        "notes": notes,
        "n_training": len(split.training),
        "n_validation": len(split.validation),
        "n_held_out": len(split.held_out),
        "n_terms": len(vocabulary.terms),
        "n_phrases": sum(" " in term for term in vocabulary.terms),
        "epochs": round(step_count / math.ceil(len(training_texts) / BATCH_SIZE), 1),
        "settings": settings.model_dump(include=set(TrainingSettings.model_fields)),
        "mean_rating": mean_rating,
        "lowest_rating": float(reviews.ratings.min()),
        "highest_rating": float(reviews.ratings.max()),
    }
    model = RatingModel(vocabulary, network, metadata)
    return TrainingOutput(model, held_out_texts, held_out_ratings, held_out_counts)


def _compute_accuracy(
    predictions: np.ndarray, ratings: np.ndarray, baseline_prediction: float
) -> dict[str, float | None]:
    """Compute `r`, `r2`, `mae` and `mae_baseline`. A metric that is undefined is None."""
    errors, baseline_errors = predictions - ratings, baseline_prediction - ratings
    r = r2 = None
    if np.ptp(ratings) > 0:
        r2 = float(1 - np.square(errors).sum() / np.square(baseline_errors).sum())
        if np.ptp(predictions) > 0:
            r = float(np.corrcoef(predictions, ratings)[0, 1])
    return {
        "r": r,
        "r2": r2,
        "mae": float(np.abs(errors).mean()),
        "mae_baseline": float(np.abs(baseline_errors).mean()),
    }


def _is_above_chance(accuracy: dict[str, float | None], review_count: int) -> bool:
    """Return whether `r2` is positive and `r` passes Fisher's z-test, one-sided at 5%."""
    r, r2 = accuracy["r"], accuracy["r2"]
    if r is None or r2 is None or review_count <= 3:
        return False
    return r2 > 0 and r > math.tanh(_ONE_SIDED_CRITICAL_Z / math.sqrt(review_count - 3))
