"""Gradients of a model's unit vectors with respect to the presence of each word of a run.

Presence interpolates a token's embedding between the run's mean embedding (0) and its own (1).
Interpolating from zero would show little, since layer norms undo a change of length.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from restabench.errors import NotApplicableError
from restabench.extraction.batching import SharedSequence, collate_sequences, merge_inputs
from restabench.extraction.executor import BatchExecutor
from restabench.extraction.pooling import compute_pooling_weights
from restabench.models.networks import TokenNetwork
from restabench.models.token_batch import TokenBatch
from restabench.models.tokenization import TokenizedInput, Tokenizer
from restabench.stats.linalg import multiply, multiply_transposed
from restabench.stimuli.inputs import Context, TextInput, build_text_inputs
from restabench.stimuli.run import Run
from restabench.stimuli.spacing import add_separators

_NO_WORD = -1  # the word index of special tokens and padding
_MEMORY_HINT = "Gradients need more memory: use less context, or a card with a lower `max_tokens`."


class Readout(NamedTuple):
    """The dot products of each unit's vector with `directions`, (direction_count, feature_count).

    The vector is that of `layer`, at `context` and with `pooling`.
    """

    context: Context
    layer: str
    pooling: str
    directions: Tensor


class GradientModel(NamedTuple):
    """A `network`, and its `embedding` module, which maps token ids to vectors."""

    network: TokenNetwork
    embedding: torch.nn.Module


def require_gradients(model: object, name: str) -> GradientModel:
    """Prepare the loaded `model` for gradients, or raise a NotApplicableError with its `name`."""
    if isinstance(model, TokenNetwork) and (embedding := _find_token_embedding(model.module)):
        return GradientModel(model, embedding)
    raise NotApplicableError(f"{name} gives no gradients with respect to its words")


def compute_word_gradients(
    model: GradientModel, run: Run, readout: Readout, label: str | None
) -> Tensor:
    """Differentiate the sum of `readout` over all units of `run` by each word's presence.

    Parameters
    ----------
    model : from `require_gradients`
    run : its words are the variables
    readout : the linear functions of a unit's vector
    label : the label of the progress bar, or None for no bar

    Returns
    -------
    (direction_count, word_count), on the CPU.
    """
    network = model.network
    word_ids = _tokenize_words(network.tokenizer, run.words)
    with torch.no_grad():
        run_ids = [token_id for ids in word_ids for token_id in ids]
        mean_embedding = model.embedding(torch.tensor([run_ids], device=network.device))[0]
        mean_embedding = mean_embedding.float().mean(0)
    text_inputs = build_text_inputs(run, readout.context)
    inputs = network.tokenizer.tokenize(text_inputs, readout.pooling)
    token_words = _map_tokens_to_words(network.tokenizer, run, text_inputs, inputs, word_ids)

    def differentiate_batch(sequences: Sequence[SharedSequence]) -> Tensor:
        batch = collate_sequences(sequences, inputs)
        word_indices = torch.full(batch.ids.shape, _NO_WORD)
        for row, sequence in enumerate(sequences):
            for index in sequence.input_indices:
                word_indices[row, : len(token_words[index])] = torch.tensor(token_words[index])
        token_gradients = _compute_token_gradients(model, batch, readout, mean_embedding)
        # The last column collects the tokens of no word.
        columns = word_indices.flatten().remainder(len(run.words) + 1).to(token_gradients.device)
        gradients = token_gradients.new_zeros(len(readout.directions), len(run.words) + 1)
        return gradients.index_add_(1, columns, token_gradients.flatten(1))[:, :-1]

    sequences = _merge_inputs_by_first_word(inputs, token_words, network.is_causal)
    lengths = [len(sequence.ids) for sequence in sequences]
    # The backward pass keeps the intermediate values of every layer.
    limits = replace(network.batch_limits, max_size=network.batch_limits.max_size // 2)
    executor = BatchExecutor(network.name, limits, label, memory_hint=_MEMORY_HINT)
    total = mean_embedding.new_zeros(len(readout.directions), len(run.words))
    for _, gradients in executor.run_batches(sequences, lengths, differentiate_batch):
        total += gradients
    return total.cpu()


def _find_token_embedding(module: Any) -> torch.nn.Module | None:
    if hasattr(module, "get_input_embeddings"):
        return module.get_input_embeddings()
    embeddings = [child for child in module.modules() if isinstance(child, torch.nn.Embedding)]
    return embeddings[0] if len(embeddings) == 1 else None


def _tokenize_words(tokenizer: Tokenizer, words: Sequence[str]) -> list[tuple[int, ...]]:
    # After another word and with its space, since the start of a text is tokenized differently.
    inputs = tokenizer.tokenize([TextInput(f"a {word}", 1) for word in words])
    return [tokens.ids[tokens.start : tokens.stop] for tokens in inputs]


def _map_tokens_to_words(
    tokenizer: Tokenizer,
    run: Run,
    text_inputs: Sequence[TextInput],
    inputs: Sequence[TokenizedInput],
    word_ids: Sequence[Sequence[int]],
) -> list[list[int]]:
    """For each unit, list the index in `run.words` of each token up to the unit's end.

    An input ends with its unit's last word, so its tokens are counted backwards from there. A
    token that spans several words belongs to the last.
    """
    run_token_words = [word for word, ids in enumerate(word_ids) for _ in ids]
    token_offsets = [0, *accumulate(map(len, word_ids))]
    word_stops = list(accumulate(map(len, add_separators(run.words))))
    prefix_length, token_words = len(tokenizer.prefix_ids), []
    for unit, text_input, tokens in zip(run.units, text_inputs, inputs, strict=True):
        first_character = word_stops[unit.stop - 1] - len(text_input.text)
        first_word = bisect_left(word_stops, first_character + 1)
        if token_stops := tokenizer.find_token_stops(text_input.text):
            words = [bisect_left(word_stops, first_character + max(1, i)) for i in token_stops]
        else:
            words = run_token_words[token_offsets[first_word] : token_offsets[unit.stop]]
        # The first word may have more tokens at the start of a text than within the run.
        token_count = tokens.stop - prefix_length
        words = [first_word] * (token_count - len(words)) + words[-token_count:]
        token_words.append([_NO_WORD] * prefix_length + words)
    return token_words


def _merge_inputs_by_first_word(
    inputs: Sequence[TokenizedInput], token_words: Sequence[Sequence[int]], is_causal: bool
) -> list[SharedSequence]:
    """Merge only inputs that start at the same word: equal ids elsewhere are other variables."""
    indices_by_word = defaultdict(list)
    for index, words in enumerate(token_words):
        indices_by_word[next(word for word in words if word != _NO_WORD)].append(index)
    sequences = [
        SharedSequence(sequence.ids, [indices[i] for i in sequence.input_indices])
        for indices in indices_by_word.values()
        for sequence in merge_inputs([inputs[index] for index in indices], is_causal)
    ]
    return sorted(sequences, key=lambda sequence: -len(sequence.ids))


def _compute_token_gradients(
    model: GradientModel, batch: TokenBatch, readout: Readout, mean_embedding: Tensor
) -> Tensor:
    """Differentiate by each token's presence: (direction_count, row_count, token_count)."""
    presence = mean_embedding.new_ones(batch.ids.shape, requires_grad=True)

    def apply_presence(module: object, arguments: object, embedded: Tensor) -> Tensor:
        return torch.lerp(mean_embedding, embedded.float(), presence[..., None]).to(embedded.dtype)

    with (
        torch.enable_grad(),
        _FrozenLinearMode(),
        model.embedding.register_forward_hook(apply_presence),
    ):
        states = model.network.compute_states(batch, with_gradients=True)[readout.layer].float()
        pooled = (states * compute_pooling_weights(batch).to(states)[..., None]).sum((0, 1))
    gradients = presence.new_empty(len(readout.directions), *batch.ids.shape)
    for index, direction in enumerate(readout.directions.to(pooled)):
        gradients[index] = torch.autograd.grad(pooled, presence, direction, retain_graph=True)[0]
    return gradients


class _FrozenLinear(torch.autograd.Function):
    """A linear layer without weight gradients, which uses `stats.linalg` in both directions."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight
        return multiply_transposed(x, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return multiply(gradient, context.weight), None, None


class _FrozenLinearMode(TorchFunctionMode):
    """While active, linear layers on the CPU run as `_FrozenLinear`."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func is torch.nn.functional.linear and not kwargs and args[0].is_cpu:
            bias = args[2] if len(args) > 2 else None
            return _FrozenLinear.apply(args[0], args[1], bias)
        return func(*args, **(kwargs or {}))
