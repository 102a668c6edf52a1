import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import KFold
from support.timelines import (
    PASSAGE_LENGTHS,
    is_constant_within_passages,
    make_scan_timeline,
    make_trial_timeline,
)

from restabench.sampling.folds import generate_folds


@given(st.integers(40, 400), st.sampled_from([0.8, 1.5, 2.0]))
def test_single_run_has_five_folds_with_ten_second_gaps(scan_count, tr_s):
    folds = generate_folds([make_scan_timeline(scan_count, tr_s)], [0])
    for fold, (_, test_rows) in zip(folds, KFold(5).split(range(scan_count)), strict=True):
        assert np.flatnonzero(fold.test).tolist() == test_rows.tolist()
        distances_s = np.abs(np.arange(scan_count)[:, None] - test_rows).min(1) * tr_s
        assert fold.train.tolist() == (distances_s > 10.0001).tolist()


@pytest.mark.parametrize(("run_count", "fold_count"), [(3, 3), (4, 4), (12, 5)])
def test_three_or_more_stories_are_held_out_whole(run_count, fold_count):
    folds = generate_folds([make_scan_timeline(7)] * run_count, range(run_count))
    is_tested = np.stack([fold.test for fold in folds]).reshape(fold_count, run_count, 7)
    assert (is_tested.sum(0) == 1).all()
    assert (is_tested == is_tested[..., :1]).all()
    assert all((fold.train == ~fold.test).all() for fold in folds)


@pytest.mark.parametrize(("stories", "fold_count"), [([0, 0], 5), ([0, 1, 2, 0], 3)])
def test_repeated_story_does_not_leak_into_training(stories, fold_count):
    folds = generate_folds([make_scan_timeline(50)] * len(stories), stories)
    assert len(folds) == fold_count
    for fold in folds:
        assert not (fold.test[:50] & fold.train[-50:]).any()


@given(PASSAGE_LENGTHS)
def test_folds_keep_passages_whole(passage_lengths):
    folds = generate_folds([make_trial_timeline(passage_lengths)], [0])
    assert (np.sum([fold.test for fold in folds], 0) == 1).all()
    for fold in folds:
        assert is_constant_within_passages(fold.train, passage_lengths)
        assert is_constant_within_passages(fold.test, passage_lengths)


def test_too_few_passages_are_split_by_time():
    folds = generate_folds([make_trial_timeline([100, 100])], [0])
    assert [fold.test.sum() for fold in folds] == [40] * 5
