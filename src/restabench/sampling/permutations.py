"""Row permutations for null distributions, and the p-values that they give."""

from collections.abc import Sequence

import numpy as np

from restabench.sampling.timeline import Timeline

MIN_SHIFT_S = 60.0
# With fewer permutations, no p-value can reach 0.05.
MIN_PERMUTATIONS = 19


def generate_permutations(timelines: Sequence[Timeline], max_permutations: int) -> list[np.ndarray]:
    """Generate row permutations that preserve autocorrelation.

    A time course is shifted circularly by at least `MIN_SHIFT_S` in either direction. Passages
    are permuted whole.

    Parameters
    ----------
    timelines : the rows of each run
    max_permutations : upper bound on the number of permutations

    Returns
    -------
    For each run, indices of shape (1 + permutation_count, row_count), starting with the identity.
    `permutation_count` is 0 if the runs are too short for `MIN_PERMUTATIONS`.
    """
    shift_ranges = [_get_shift_range(line) for line in timelines if line.groups is None]
    count = min(max_permutations, max(shift_ranges, default=max_permutations) + 1)
    if min(shift_ranges, default=0) < 0 or count < MIN_PERMUTATIONS:
        count = 0
    random_state = np.random.RandomState(0)
    permutations = []
    for timeline in timelines:
        if (groups := timeline.groups) is None:
            nulls = _shift_rows(timeline, count)
        else:
            nulls = _permute_groups(groups, count, random_state)
        permutations.append(np.stack([np.arange(len(timeline.rows)), *nulls]))
    return permutations


def compute_p_value(scores: np.ndarray) -> float | None:
    """Return the one-sided p-value of `scores[0]` against the nulls `scores[1:]`, if any."""
    if len(scores) < 2:
        return None
    return (1 + int(np.sum(scores[1:] >= scores[0]))) / len(scores)


def _get_min_shift(timeline: Timeline) -> int:
    return int(-(-MIN_SHIFT_S // timeline.sampling.row_duration_s))


def _get_shift_range(timeline: Timeline) -> int:
    return len(timeline.rows) - 2 * _get_min_shift(timeline)


def _shift_rows(timeline: Timeline, count: int) -> list[np.ndarray]:
    indices = np.arange(len(timeline.rows))
    min_shift, shift_range = _get_min_shift(timeline), _get_shift_range(timeline)
    return [
        np.roll(indices, min_shift + round(i * shift_range / (count - 1))) for i in range(count)
    ]


def _permute_groups(
    groups: np.ndarray, count: int, random_state: np.random.RandomState
) -> list[np.ndarray]:
    lengths = np.bincount(groups)
    group_rows = np.split(np.arange(len(groups)), lengths.cumsum()[:-1])
    # Swapping groups of equal length preserves each row's position within its passage. That
    # restriction is dropped if most groups have fewer than two others of their length.
    has_matches = np.bincount(lengths)[lengths] >= 3
    strata = lengths if has_matches.mean() >= 0.5 else np.zeros_like(lengths)
    permutations = []
    for _ in range(count):
        order = np.empty_like(lengths)
        shuffled = np.lexsort([random_state.permutation(len(strata)), strata])
        order[strata.argsort(kind="stable")] = shuffled
        permutations.append(np.concatenate([group_rows[i] for i in order]))
    return permutations
