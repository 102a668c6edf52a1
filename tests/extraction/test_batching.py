import pytest
from support.models import load_on_cpu
from support.stories import build_story_inputs

from restabench.extraction.batching import collate_sequences, merge_inputs, select_batch
from restabench.models.protocol import BatchLimits
from restabench.models.tokenization import TokenizedInput


def test_rolling_inputs_share_few_causal_passes(tiny_model):
    inputs = load_on_cpu(tiny_model).tokenizer.tokenize(build_story_inputs(600, "all"))
    story_token_count = sum(tokens.stop - tokens.start for tokens in inputs)
    sequences = merge_inputs(inputs, is_causal=True)
    assert sum(len(sequence.ids) for sequence in sequences) < 2.2 * story_token_count


@pytest.mark.parametrize(
    ("limits", "row_count"),
    [
        (BatchLimits(), 5),
        (BatchLimits(max_size=39), 3),
        (BatchLimits(max_size=1), 1),
        (BatchLimits(max_rows=2), 2),
        (BatchLimits(max_padding=0), 2),
        (BatchLimits(max_padding=3), 4),
    ],
)
def test_select_batch_respects_limits(limits, row_count):
    assert select_batch([99, 10, 10, 9, 8, 1], 1, limits) == slice(1, 1 + row_count)


def test_collated_batch_has_mask_and_spans():
    inputs = [
        TokenizedInput((4, 5), 1, 2, False),
        TokenizedInput((7,), 0, 1, False),
        TokenizedInput((4, 5, 6), 2, 3, False),
    ]
    batch = collate_sequences(merge_inputs(inputs, is_causal=True), inputs)
    assert batch.ids.tolist() == [[4, 5, 6], [7, 7, 7]]
    assert batch.mask.tolist() == [[True, True, True], [True, False, False]]
    assert batch.spans == [(0, 2, 3), (0, 1, 2), (1, 0, 1)]
