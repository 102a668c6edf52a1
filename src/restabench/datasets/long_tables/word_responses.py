"""The content of a long table, as arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class WordResponses(NamedTuple):
    """The trials of a long table in reading order, and all responses to them.

    texts, passages : the text and the passage index of each trial
    covariates : for each covariate's name, one cell for each trial
    subjects, regions : the labels of the first and the last axis of `values`
    values : (subject_count, trial_count, column_count), float32, NaN where missing
    notes : remarks on how the table was read
    """

    texts: Sequence[str]
    passages: Sequence[int]
    covariates: dict[str, list[str]]
    subjects: Sequence[str]
    regions: Sequence[str]
    values: np.ndarray
    notes: Sequence[str]
