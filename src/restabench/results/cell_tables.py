"""Scores that are split by subject and cell, from which intervals and contrasts are computed."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np


class CellTable(NamedTuple):
    """The decomposition of an array of scores. A cell is a pair of blocks, or one block twice.

    values : (*axes, subject_count, cell_count). The sum over cells is a subject's score, averaged
        over runs. A cell without data is NaN. A group response, or a score that involves no
        responses, has one subject.
    axes : the labels of each leading dimension, such as `{"layer": [...], "delay_s": [...]}`
    columns : the columns that have a single value, such as `{"metric": "rsa_lag"}`
    blocks : (cell_count, 2), the blocks of each cell, numbered across all runs
    weights : (cell_count,), proportional to each cell's expected share of a score
    subjects : the name of each subject, or empty if the scores have no subject column
    cross_validated : whether each block was scored by a regression fitted to the other blocks
    """

    values: np.ndarray
    axes: Mapping[str, Sequence[Any]]
    columns: Mapping[str, Any]
    blocks: np.ndarray
    weights: np.ndarray
    subjects: Sequence[str] = ()
    cross_validated: bool = False
