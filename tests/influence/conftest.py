import numpy as np
import pytest

from restabench.influence.ratings.model import RatingModel
from restabench.influence.ratings.network import Network
from restabench.influence.ratings.vocabulary import Vocabulary


@pytest.fixture
def toy_rating_model():
    """A model with three terms, two hidden units and fixed weights."""
    weights = {"w1": [[1, -1], [-2, 0.5], [-1, -1]], "b1": [0, 0], "w2": [4, -2], "b2": [5]}
    network = Network(**{name: np.array(values, np.float32) for name, values in weights.items()})
    return RatingModel(Vocabulary(["top shelf", "flat", "."], [[("top", "shelf")]]), network, {})
