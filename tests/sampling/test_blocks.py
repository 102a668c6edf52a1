import numpy as np
from hypothesis import given
from support.timelines import (
    PASSAGE_LENGTHS,
    is_constant_within_passages,
    make_scan_timeline,
    make_trial_timeline,
)

from restabench.sampling.blocks import assign_blocks


def test_blocks_last_thirty_seconds():
    (blocks,) = assign_blocks([make_scan_timeline(357)])
    assert np.bincount(blocks).tolist() == [15] * 23 + [12]


def test_block_count_is_at_most_forty():
    by_run = assign_blocks([make_scan_timeline(340)] * 4)
    expected = np.arange(40).reshape(4, 10).tolist()
    assert [np.unique(blocks).tolist() for blocks in by_run] == expected


@given(PASSAGE_LENGTHS)
def test_blocks_keep_passages_whole(passage_lengths):
    (blocks,) = assign_blocks([make_trial_timeline(passage_lengths)])
    assert len(np.unique(blocks)) == min(len(passage_lengths), 40)
    assert is_constant_within_passages(blocks, passage_lengths)


def test_too_few_passages_are_split_by_time():
    (blocks,) = assign_blocks([make_trial_timeline([100, 100])])
    assert len(np.unique(blocks)) == 7
