"""Grouping inputs into the fewest forward passes, and selecting the size of each batch."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from restabench.models.protocol import BatchLimits
from restabench.models.token_batch import Span, TokenBatch, build_token_batch
from restabench.models.tokenization import TokenizedInput


class SharedSequence(NamedTuple):
    """Token `ids` that are run once, for all of the inputs at `input_indices`.

    `position_offset` is that of each of those inputs.
    """

    ids: tuple[int, ...]
    input_indices: list[int]
    position_offset: int = 0


def merge_inputs(inputs: Sequence[TokenizedInput], is_causal: bool) -> list[SharedSequence]:
    """Merge equal `inputs` into one sequence each, sorted by decreasing length.

    If the model `is_causal`, an input is also merged into any input that it is a prefix of.
    """
    indices_by_key = defaultdict(list)
    for index, tokens in enumerate(inputs):
        ids = tokens.ids[: tokens.stop] if is_causal else tokens.ids
        indices_by_key[tokens.position_offset, ids].append(index)
    sequences: list[SharedSequence] = []
    # In reverse lexicographic order, a prefix directly follows the sequences that extend it.
    for (offset, ids), indices in sorted(indices_by_key.items(), reverse=True):
        last = sequences[-1] if is_causal and sequences else None
        if last and last.position_offset == offset and last.ids[: len(ids)] == ids:
            last.input_indices.extend(indices)
        else:
            sequences.append(SharedSequence(ids, indices, offset))
    return sorted(sequences, key=lambda sequence: -len(sequence.ids))


def select_batch(lengths: Sequence[int], start: int, limits: BatchLimits) -> slice:
    """Select the largest batch within `limits` that begins at index `start`: at least one row.

    `lengths` has the length of every row, in decreasing order.
    """
    longest = max(1, lengths[start])
    max_rows = min(limits.max_rows, max(1, limits.max_size // longest))
    paddings = accumulate(lengths[start] - length for length in lengths[start : start + max_rows])
    row_count = bisect_right(list(paddings), limits.max_padding)
    return slice(start, start + row_count)


def iterate_batches(lengths: Sequence[int], start: int, limits: BatchLimits) -> Iterator[slice]:
    """Yield `select_batch` from index `start` until the end of `lengths`."""
    while start < len(lengths):
        yield (batch := select_batch(lengths, start, limits))
        start = batch.stop


def collate_sequences(
    sequences: Sequence[SharedSequence], inputs: Sequence[TokenizedInput]
) -> TokenBatch:
    """Build a batch with a row for each of `sequences`, and a span for each of their `inputs`."""
    spans = [
        Span(row, inputs[index].start, inputs[index].stop)
        for row, sequence in enumerate(sequences)
        for index in sequence.input_indices
    ]
    offsets = [sequence.position_offset for sequence in sequences]
    return build_token_batch([sequence.ids for sequence in sequences], spans, offsets)
