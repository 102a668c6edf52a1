"""Synthetic reviews as files, and simulated brain responses to known words."""

import csv
import functools

import numpy as np
import yaml

from restabench.influence.ratings.synthetic import generate_reviews
from restabench.influence.ratings.training import train_model
from restabench.influence.specs import TrainingSettings

VOCABULARY = (
    "the and of to was it in she that had he with on for not her they at but said boat water "
    "one there when then from all would could into out up no were what him his"
)
# For each region, what each word adds to its response 4 s later.
PLANTED_IN_REGIONS = {"A": {"boat": 1, "said": -1}, "B": {"water": 1, "when": -1}, "noise": {}}

_WORDS_PER_UNIT = 3
_VOXELS_PER_REGION = 2


def make_review_rows(review_count=300):
    """Return `review_count` synthetic reviews as rows of a table: [text, rating]."""
    reviews = generate_reviews(review_count)
    rows = zip(reviews.texts, reviews.ratings, strict=True)
    return [[text, f"{rating:g}"] for text, rating in rows]


def write_rows(path, rows, header=("text", "rating"), **dialect):
    """Write `header` and `rows` to `path` as CSV, and return `path`."""
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([header, *rows])
    return path


@functools.cache
def train_synthetic_model():
    """Return the `TrainingOutput` of `demo-reviews` with default settings."""
    return train_model(generate_reviews(), TrainingSettings())


def write_planted_study(directory, unit_count=300, trials=False, seed=0, **card_overrides):
    """Write a dataset of random words to `directory`, and return the path of its card.

    Three subjects respond as `PLANTED_IN_REGIONS` specifies, to `unit_count` scans or `trials`.
    """
    rng = np.random.RandomState(seed)
    units = rng.choice(VOCABULARY.split(), (unit_count, _WORDS_PER_UNIT))
    signal = np.array(
        [
            [sum(effects.get(word, 0) for word in unit) for effects in PLANTED_IN_REGIONS.values()]
            for unit in units
        ]
    ).repeat(_VOXELS_PER_REGION, axis=1)
    if trials:
        sampling = {"kind": "trials"}
        header, rows = ["text"], [[" ".join(unit)] for unit in units]
    else:
        sampling = {"kind": "timecourse", "tr_s": 2.0}
        header = ["word", "onset_s", "sentence"]
        rows = [
            [word, index * sampling["tr_s"] / _WORDS_PER_UNIT + 0.1, index // 6]
            for index, word in enumerate(units.ravel())
        ]
        # Delay the response by two scans, and record four more after it.
        signal = np.pad(signal, [(2, 4), (0, 0)])

    directory.mkdir(exist_ok=True)
    write_rows(directory / "words.csv", rows, header)
    for subject in "abc":
        np.save(directory / f"{subject}.npy", signal + rng.normal(0, 0.3, signal.shape))
    card = {
        "name": "planted",
        "simulated": True,
        **sampling,
        "runs": [{"name": "story", "words": "words.csv", "responses": "{subject}.npy"}],
        "regions": np.repeat(list(PLANTED_IN_REGIONS), _VOXELS_PER_REGION).tolist(),
        **card_overrides,
    }
    card_path = directory / "card.yaml"
    card_path.write_text(yaml.safe_dump(card))
    return card_path
