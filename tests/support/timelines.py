"""Timelines of scans and of trials, for the tests of folds, blocks and permutations."""

import numpy as np
from hypothesis import strategies as st

from restabench.sampling.schemes import ScanSampling, TrialSampling
from restabench.sampling.timeline import Timeline

# Enough passages for each fold to have one.
PASSAGE_LENGTHS = st.lists(st.integers(1, 6), min_size=5, max_size=90)


def make_scan_timeline(scan_count, tr_s=2.0):
    return Timeline(np.arange(scan_count), ScanSampling([], tr_s))


def make_trial_timeline(passage_lengths):
    passages = np.repeat(range(len(passage_lengths)), passage_lengths).tolist()
    return Timeline(np.arange(len(passages)), TrialSampling([1] * len(passages), passages))


def is_constant_within_passages(labels, passage_lengths):
    """Return whether `labels`, one for each trial, have a single value in each passage."""
    by_passage = np.split(labels, np.cumsum(passage_lengths)[:-1])
    return all(len(set(passage_labels)) == 1 for passage_labels in by_passage)
