"""Blocks: stretches of time, or sets of passages, that intervals treat as independent."""

from collections.abc import Sequence

import numpy as np

from restabench.sampling.timeline import Timeline

BLOCK_S = 30.0
MAX_BLOCKS = 40


def assign_blocks(timelines: Sequence[Timeline]) -> list[np.ndarray]:
    """Return the block of each row of `timelines`, numbered from 0 across all of them.

    Blocks last `BLOCK_S` or hold one passage, and grow if there would be over `MAX_BLOCKS`.
    """
    positions, widths = [], []
    for timeline in timelines:
        if (groups := timeline.groups) is None:
            positions.append(timeline.rows - timeline.rows[0])
            widths.append(BLOCK_S / timeline.sampling.row_duration_s)
        else:
            positions.append(groups)
            widths.append(1.0)
    spans = [int(run_positions[-1]) + 1 for run_positions in positions]
    counts = [max(1, round(span / width)) for span, width in zip(spans, widths, strict=True)]
    if sum(counts) > MAX_BLOCKS:
        counts = [max(1, span * MAX_BLOCKS // sum(spans)) for span in spans]
        widths = [span / count for span, count in zip(spans, counts, strict=True)]
    blocks, offset = [], 0
    for run_positions, width, count in zip(positions, widths, counts, strict=True):
        # The last block takes the remainder. A block without rows gets no number.
        indices = np.minimum((run_positions / width + 1e-9).astype(np.int64), count - 1)
        labels, indices = np.unique(indices, return_inverse=True)
        blocks.append(indices + offset)
        offset += len(labels)
    return blocks
