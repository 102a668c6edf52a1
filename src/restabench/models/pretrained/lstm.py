"""The character CNN and the projected LSTM that ELMo and GoogleLM share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from restabench.models.pretrained.weights import Affine

_WORDS_PER_CHUNK = 256
_TOKENS_PER_CHUNK = 1024
_FORGET_BIAS = 1


class SpecialCharacters(NamedTuple):
    """The character ids that do not stand for a byte."""

    begin_sentence: int
    end_sentence: int
    begin_word: int
    end_word: int
    pad: int


class Highway(NamedTuple):
    """A highway layer, in which `gate` weights the output of `transform` against the input."""

    gate: Affine
    transform: Affine

    def __call__(self, x: Tensor) -> Tensor:
        return torch.lerp(x, self.transform(x).relu(), self.gate(x).sigmoid())


@dataclass(frozen=True)
class CharacterCnn:
    """Computes a word's vector from its bytes.

    max_characters : the length that words are truncated or padded to, with their delimiters
    embedding : (character_count, embedding_size)
    convolutions : each with a weight of (width * embedding_size, filter_count)
    """

    special_characters: SpecialCharacters
    max_characters: int
    embedding: Tensor
    convolutions: Sequence[Affine]
    activation: Callable[[Tensor], Tensor]
    highways: Sequence[Highway]
    projection: Affine | None

    def __call__(self, words: Sequence[Sequence[int]]) -> Tensor:
        """Encode `words`, each a sequence of character ids: (word_count, feature_count)."""
        ids = torch.tensor([self._pad_word(word) for word in words], device=self.embedding.device)
        return torch.cat([self._encode_ids(chunk) for chunk in ids.split(_WORDS_PER_CHUNK)])

    def _pad_word(self, word: Sequence[int]) -> list[int]:
        special = self.special_characters
        ids = [special.begin_word, *word[: self.max_characters - 2], special.end_word]
        # Padding has a learned vector that takes part in the max pooling, so none can be omitted.
        return ids + [special.pad] * (self.max_characters - len(ids))

    def _encode_ids(self, ids: Tensor) -> Tensor:
        characters = self.embedding[ids]
        maxima = []
        for convolution in self.convolutions:
            # As a matrix product, since cuDNN's convolutions would round to TF32.
            width = len(convolution.weight) // characters.shape[2]
            windows = characters.unfold(1, width, 1).transpose(2, 3).flatten(2).contiguous()
            maxima.append(convolution(windows).amax(1))
        x = self.activation(torch.cat(maxima, 1))
        for highway in self.highways:
            x = highway(x)
        return self.projection(x) if self.projection else x


class LstmState(NamedTuple):
    """cell: (row_count, cell_count). output: (row_count, feature_count)."""

    cell: Tensor
    output: Tensor


class Peepholes(NamedTuple):
    """The weights from the cell state to each gate, (cell_count,)."""

    input_gate: Tensor
    forget_gate: Tensor
    output_gate: Tensor


@dataclass(frozen=True)
class ProjectedLstm:
    """TensorFlow's LSTM cell. `torch.nn.LSTM` has neither clipping nor peepholes.

    kernel : (2 * feature_count, 4 * cell_count). The rows for the input come first. The columns
        are the input gate, the candidate, the forget gate and the output gate.
    bias : (4 * cell_count,)
    projection : (cell_count, feature_count)
    cell_clip, output_clip : bounds on absolute values, or None
    is_residual : whether the input is added to the output
    """

    kernel: Tensor
    bias: Tensor
    projection: Tensor
    peepholes: Peepholes | None = None
    cell_clip: float | None = None
    output_clip: float | None = None
    is_residual: bool = False

    def __call__(self, x: Tensor, state: LstmState | None = None) -> tuple[Tensor, LstmState]:
        """Run `x`, (row_count, token_count, feature_count), from `state` or else from zeros.

        Returns the outputs, with the shape of `x`, and the final state.
        """
        row_count, (cell_count, feature_count) = len(x), self.projection.shape
        if state is None:
            cell = x.new_zeros(row_count, cell_count)
            state = LstmState(cell, x.new_zeros(row_count, feature_count))
        input_layer = Affine(self.kernel[:feature_count], self.bias)
        recurrent_layer = Affine(self.kernel[feature_count:])
        outputs = []
        for chunk in x.split(max(1, _TOKENS_PER_CHUNK // row_count), dim=1):
            for gates in input_layer(chunk.contiguous()).unbind(1):
                state = self._update_state(recurrent_layer(state.output).add_(gates), state.cell)
                outputs.append(state.output)
        stacked = torch.stack(outputs, 1)
        return (stacked + x if self.is_residual else stacked), state

    def _update_state(self, gates: Tensor, cell: Tensor) -> LstmState:
        input_gate, candidate, forget_gate, output_gate = gates.chunk(4, dim=1)
        if self.peepholes:
            input_gate = input_gate + self.peepholes.input_gate * cell
            forget_gate = forget_gate + self.peepholes.forget_gate * cell
        retained = (forget_gate + _FORGET_BIAS).sigmoid() * cell
        cell = _clip_values(retained + input_gate.sigmoid() * candidate.tanh(), self.cell_clip)
        if self.peepholes:
            output_gate = output_gate + self.peepholes.output_gate * cell
        output = Affine(self.projection)(output_gate.sigmoid() * cell.tanh())
        return LstmState(cell, _clip_values(output, self.output_clip))


def _clip_values(x: Tensor, bound: float | None) -> Tensor:
    return x.clamp_(-bound, bound) if bound else x
