"""Synthetic reviews of cafés, whose ratings are a linear function of ten known words."""

from collections.abc import Sequence

import numpy as np

from restabench.influence.ratings.reviews import Reviews

# The rating points that each occurrence adds. No other word has an effect.
WORD_EFFECTS = {
    "superb": 1.5,
    "delicious": 1.2,
    "charming": 0.9,
    "generous": 0.7,
    "pleasant": 0.5,
    "bland": -0.5,
    "overpriced": -0.7,
    "stale": -0.9,
    "filthy": -1.2,
    "dreadful": -1.5,
}

_BASE_RATING = 5.5
_NOISE_SD = 0.5
_NEUTRAL_WORDS = "average local typical ordinary familiar simple standard usual modern traditional"
_ITEMS = "coffee tea soup cake bread salad lunch breakfast sandwich pastry menu room terrace pie"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_COMPANIONS = "sister brother neighbour colleague friend cousin aunt uncle"
_OPINION_TEMPLATES = (
    "The {item} was {adjective}.",
    "We found the {item} {adjective}.",
    "Their {item} seemed {adjective} to my {companion}.",
    "I had the {adjective} {item} on {day}.",
    "{adjective} {item}, said my {companion}.",
)
_FILLER_TEMPLATES = (
    "We came on {day} at {number}.",
    "My {companion} ordered the {item}.",
    "It is {number} minutes from the station.",
)


def generate_reviews(review_count: int = 2000, seed: int = 0) -> Reviews:
    """Generate `review_count` reviews with integer ratings from 1 to 10, determined by `seed`."""
    # RandomState's stream is frozen, so the dataset's hash is the same in every NumPy release.
    rng = np.random.RandomState(seed)
    all_adjectives = [*WORD_EFFECTS, *_NEUTRAL_WORDS.split()]
    texts, ratings = [], []
    for _ in range(review_count):
        adjectives = [_draw_choice(rng, all_adjectives) for _ in range(rng.randint(3, 8))]
        sentences = [_draw_sentence(rng, _OPINION_TEMPLATES, word) for word in adjectives]
        sentences += [_draw_sentence(rng, _FILLER_TEMPLATES) for _ in range(rng.randint(1, 4))]
        texts.append(" ".join(sentences[index] for index in rng.permutation(len(sentences))))
        effect = sum(WORD_EFFECTS.get(word, 0) for word in adjectives)
        ratings.append(_BASE_RATING + effect + rng.normal(0, _NOISE_SD))
    return Reviews("synthetic reviews", texts, np.clip(np.round(ratings), 1, 10))


def _draw_choice(rng: np.random.RandomState, choices: Sequence[str]) -> str:
    return choices[rng.randint(len(choices))]


def _draw_sentence(
    rng: np.random.RandomState, templates: Sequence[str], adjective: str = ""
) -> str:
    sentence = _draw_choice(rng, templates).format(
        item=_draw_choice(rng, _ITEMS.split()),
        day=_draw_choice(rng, _DAYS.split()),
        companion=_draw_choice(rng, _COMPANIONS.split()),
        number=rng.randint(2, 13),
        adjective=adjective,
    )
    return sentence[0].upper() + sentence[1:]
