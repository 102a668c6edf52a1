"""The `influence` kind: a rating model's accuracy, with its views in side files."""

import json
from typing import NamedTuple

import numpy as np

from restabench.analyses.output import AnalysisOutput
from restabench.extraction.feature_set import FeatureSet
from restabench.influence.ratings.model import MODEL_FILE
from restabench.influence.ratings.reviews import Reviews
from restabench.influence.ratings.sources import load_reviews
from restabench.influence.ratings.training import CONSTANT_RATINGS_REASON, train_model
from restabench.influence.ratings.view_data import build_views
from restabench.influence.specs import VIEWS_FILE, Influence, ReviewCard, ReviewFile
from restabench.results.scores import build_scores


class ReviewDataset(NamedTuple):
    """Rated texts, with the card that describes them."""

    settings: ReviewCard
    reviews: Reviews


def load_review_dataset(file: ReviewFile) -> ReviewDataset:
    """Read the reviews that the card in `file` names."""
    return ReviewDataset(file.card, load_reviews(file))


def analyse(spec: Influence, dataset: ReviewDataset, features: FeatureSet) -> AnalysisOutput:
    """Train a rating model on `dataset` with the settings of `spec`. `features` is empty."""
    training = train_model(dataset.reviews, spec)
    metadata = training.model.facts
    values = np.array([metadata[metric] for metric in spec.reported_metrics], float)
    scores = build_scores(values, {"metric": spec.reported_metrics}, CONSTANT_RATINGS_REASON)
    side_files = {}
    if not dataset.settings.text_restricted:
        side_files[VIEWS_FILE] = json.dumps(build_views(training)).encode()
        side_files[MODEL_FILE] = training.model.to_bytes()
    return AnalysisOutput([scores], metadata, side_files, metadata["notes"])
