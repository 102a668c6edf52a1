"""Contiguous cross-validation folds. Shuffled folds would leak through autocorrelation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from restabench.sampling.timeline import FOLD_COUNT, Timeline

# This much time on each side of a test fold is excluded from training.
GAP_S = 10.0
MIN_STORIES_FOR_STORY_FOLDS = 3


class FoldMasks(NamedTuple):
    """Boolean masks over the concatenated rows of all runs, each (row_count,)."""

    train: np.ndarray
    test: np.ndarray


def generate_folds(timelines: Sequence[Timeline], stories: Sequence[int]) -> list[FoldMasks]:
    """Split by story if there are at least three stories, and otherwise within each run.

    Parameters
    ----------
    timelines : the rows of each run
    stories : the story of each run, numbered from 0. Runs of one story share a fold, so that a
        model is never trained on the words that it is tested on.
    """
    story_count = max(stories) + 1
    if story_count >= MIN_STORIES_FOR_STORY_FOLDS:
        fold_count = min(FOLD_COUNT, story_count)
        row_stories = np.repeat(stories, [len(timeline.rows) for timeline in timelines])
        row_folds = row_stories * fold_count // story_count
        return [FoldMasks(row_folds != k, row_folds == k) for k in range(fold_count)]
    folds = []
    for k in range(FOLD_COUNT):
        train, test = zip(*(_split_run(timeline, k) for timeline in timelines), strict=True)
        folds.append(FoldMasks(np.concatenate(train), np.concatenate(test)))
    return folds


def _split_run(timeline: Timeline, fold_index: int) -> FoldMasks:
    groups = timeline.groups
    positions = timeline.rows if groups is None else groups
    test_positions = np.array_split(np.unique(positions), FOLD_COUNT)[fold_index]
    test = np.isin(positions, test_positions)
    if groups is not None or not len(test_positions):
        return FoldMasks(~test, test)
    gap_rows = GAP_S / timeline.sampling.row_duration_s + 1e-3
    is_before = positions < test_positions[0] - gap_rows
    is_after = positions > test_positions[-1] + gap_rows
    return FoldMasks(is_before | is_after, test)
