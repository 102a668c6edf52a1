import numpy as np
from hypothesis import given
from support.timelines import PASSAGE_LENGTHS, make_scan_timeline, make_trial_timeline

from restabench.sampling.permutations import compute_p_value, generate_permutations


def test_time_courses_are_shifted_by_at_least_one_minute():
    by_run = generate_permutations([make_scan_timeline(100), make_scan_timeline(300)], 199)
    assert [permutations.shape for permutations in by_run] == [(200, 100), (200, 300)]
    assert len(set(by_run[1][1:, 0])) == 199
    for identity, *permutations in by_run:
        row_count = len(identity)
        assert identity.tolist() == list(range(row_count))
        for permutation in permutations:
            assert np.array_equal(permutation, (permutation[0] + identity) % row_count)
            assert 30 <= permutation[0] <= row_count - 30


def test_short_time_course_has_only_the_identity():
    (permutations,) = generate_permutations([make_scan_timeline(70)], 199)
    assert permutations.tolist() == [list(range(70))]


@given(PASSAGE_LENGTHS)
def test_passages_are_permuted_whole(passage_lengths):
    timeline = make_trial_timeline(passage_lengths)
    ((identity, *permutations),) = generate_permutations([timeline], 19)
    assert identity.tolist() == list(range(sum(passage_lengths)))
    assert len(permutations) == 19
    assert any(not np.array_equal(permutation, identity) for permutation in permutations)
    for permutation in permutations:
        assert np.array_equal(np.sort(permutation), identity)
        is_same_passage = np.diff(timeline.passages[permutation]) == 0
        assert (np.diff(permutation)[is_same_passage] == 1).all()
        assert (~is_same_passage).sum() == len(passage_lengths) - 1


def test_permutations_preserve_position_within_passages():
    passage_lengths = [3, 4] * 10
    positions = np.concatenate([np.arange(length) for length in passage_lengths])
    (permutations,) = generate_permutations([make_trial_timeline(passage_lengths)], 30)
    assert (positions[permutations] == positions).all()
    assert len(np.unique(permutations, axis=0)) == 1 + 30


def test_p_value_counts_observed_score_and_ties():
    assert compute_p_value(np.array([2, 0, 1, 2, 3])) == 3 / 5


def test_p_value_requires_permutations():
    assert compute_p_value(np.array([2])) is None
