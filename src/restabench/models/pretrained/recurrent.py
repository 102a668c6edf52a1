"""A language model of LSTMs over a character CNN, in one direction or both."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch import Tensor

from restabench.models.layers import name_hidden_states
from restabench.models.pretrained.lstm import CharacterCnn, ProjectedLstm
from restabench.models.protocol import BatchLimits, Pooler, PoolingTask
from restabench.models.token_batch import TokenBatch
from restabench.models.tokenization import TokenizedInput, WordTokenizer
from restabench.models.word_splitting import BILLION_WORD_CLITICS, split_clitic, split_punctuation
from restabench.stimuli.inputs import TextInput

_BEGIN_ID, _END_ID, _FIRST_WORD_ID = range(3)
# Each time step reads all the weights, so batches should be large, and padding costs little.
_MAX_BATCH_TOKENS = 16_384
_MAX_PADDING = 1024


@dataclass
class RecurrentModel:
    """A `TokenModel` that reads each input as one sentence, from a state of zeros.

    A layer's features are those of `forward_layers`, then those of `backward_layers`, if any.
    """

    name: str
    cnn: CharacterCnn
    forward_layers: Sequence[ProjectedLstm]
    backward_layers: Sequence[ProjectedLstm]
    metadata: dict[str, Any]
    is_causal: bool = True  # each direction is a separate task, and is causal in its own order
    batch_limits: BatchLimits = field(
        default_factory=lambda: BatchLimits(_MAX_BATCH_TOKENS, max_padding=_MAX_PADDING)
    )

    def build_tasks(
        self, inputs: Sequence[TextInput], poolings: Sequence[str]
    ) -> list[PoolingTask]:
        """Build a task for each direction over `inputs`, with the spans that `poolings` select."""
        tokenized, embedding = self._tokenize(inputs, poolings)
        tasks = [PoolingTask(tokenized, partial(_compute_vectors, self.forward_layers, embedding))]
        if self.backward_layers:
            compute_vectors = partial(_compute_vectors, self.backward_layers, embedding)
            tasks.append(PoolingTask(list(map(_reverse_span, tokenized)), compute_vectors))
        return tasks

    def _tokenize(
        self, inputs: Sequence[TextInput], poolings: Sequence[str]
    ) -> tuple[list[TokenizedInput], Tensor]:
        """Number the distinct tokens of `inputs`, and compute an embedding row for each number."""
        vocabulary: dict[str, int] = {}

        def encode_word(word: str) -> list[int]:
            return [
                vocabulary.setdefault(part, _FIRST_WORD_ID + len(vocabulary))
                for token in split_punctuation(word)
                for part in split_clitic(token, BILLION_WORD_CLITICS)
            ]

        tokenizer = WordTokenizer(encode_word, None, self.name, prefix_ids=(_BEGIN_ID,))
        tokenized = tokenizer.tokenize(inputs, poolings)
        special = self.cnn.special_characters
        words = [[special.begin_sentence], [special.end_sentence], *map(str.encode, vocabulary)]
        return tokenized, self.cnn(words)


def _reverse_span(tokens: TokenizedInput) -> TokenizedInput:
    """The pooled span ends the input, so the backward direction needs no token before it."""
    ids = (_END_ID, *reversed(tokens.ids[tokens.start :]))
    return TokenizedInput(ids, 1, len(ids), truncated=False)


def _compute_vectors(
    layers: Sequence[ProjectedLstm], embedding: Tensor, batch: TokenBatch, pool: Pooler
) -> dict[str, Tensor]:
    states = embedding[batch.ids.to(embedding.device)]
    vectors = [pool(states)]
    for layer in layers:
        states, _ = layer(states)
        vectors.append(pool(states))
    return name_hidden_states(vectors)
