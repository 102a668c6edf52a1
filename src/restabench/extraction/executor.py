"""Running a loaded model in batches, with a progress bar and out-of-memory retries."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor
from tqdm.auto import tqdm

from restabench.errors import NotApplicableError, RestabenchError, format_cause
from restabench.extraction.batching import (
    SharedSequence,
    collate_sequences,
    iterate_batches,
    merge_inputs,
)
from restabench.extraction.pooling import SpanPooler, VectorBuffer
from restabench.models.memory import MEMORY_HINT, is_out_of_memory
from restabench.models.networks import TokenNetwork
from restabench.models.protocol import (
    BatchLimits,
    EncodedInputs,
    PoolingTask,
    SentenceModel,
    TextModel,
    TokenModel,
)
from restabench.models.tokenization import SubwordTokenizer
from restabench.stats.linalg import enforce_full_precision
from restabench.stats.threads import map_concurrently
from restabench.stimuli.inputs import TextInput


@dataclass(frozen=True)
class BatchExecutor:
    """Runs batches that are as large as the memory allows.

    model_name : for error messages
    limits : bounds each batch. Its `max_size` is halved when a batch runs out of memory.
    label : the label of the progress bar, or None for no bar
    length_unit : what the length of a row counts
    memory_hint : the advice if a single row runs out of memory
    """

    model_name: str
    limits: BatchLimits
    label: str | None
    length_unit: str = "tokens"
    memory_hint: str = MEMORY_HINT

    def run_batches[Row, Output](
        self,
        rows: Sequence[Row],
        lengths: Sequence[int],
        process_batch: Callable[[Sequence[Row]], Output],
        is_thread_safe: bool = False,
    ) -> Iterator[tuple[Sequence[Row], Output]]:
        """Yield each batch of `rows` with its output.

        Parameters
        ----------
        rows : sorted by decreasing length
        lengths : the length of each row
        process_batch : computes the output. It is called again with fewer rows if it runs out
            of memory, so it must have no side effects.
        is_thread_safe : whether `process_batch` may run on several batches at once
        """
        with tqdm(
            desc=self.label,
            total=sum(lengths),
            unit=f" {self.length_unit}",
            leave=False,
            disable=None if self.label else True,  # None shows the bar only on a terminal
        ) as progress_bar:
            start = 0
            while start < len(rows):
                batches = list(iterate_batches(lengths, start, self.limits))
                outputs = map_concurrently(
                    process_batch, [rows[b] for b in batches], is_thread_safe
                )
                with closing(outputs):
                    for batch in batches:
                        try:
                            output = next(outputs)
                        except (RuntimeError, MemoryError) as error:
                            if not is_out_of_memory(error):
                                raise
                            if not is_thread_safe:
                                self._halve_batch_size(lengths[batch], error)
                            is_thread_safe = False  # one batch at a time may fit
                            break
                        yield rows[batch], output
                        progress_bar.update(sum(lengths[batch]))
                        start = batch.stop

    def _halve_batch_size(self, lengths: Sequence[int], error: Exception) -> None:
        if len(lengths) == 1:
            raise RestabenchError(
                f"{self.model_name}: one input of {lengths[0]} {self.length_unit} does not fit in "
                f"memory ({format_cause(error)}). {self.memory_hint}"
            ) from error
        self.limits.max_size = len(lengths) * lengths[0] // 2


def encode_inputs(
    model: TextModel,
    inputs: Sequence[TextInput],
    pooling: str | Sequence[str],
    label: str | None,
    longer_inputs: Sequence[TextInput] = (),
    next_inputs: Sequence[TextInput] = (),
) -> EncodedInputs:
    """Compute every layer's pooled vector for each of `inputs`.

    Parameters
    ----------
    model : from `models.loading.load_model`
    inputs : in any order. Duplicates share one forward pass, even if their poolings differ.
    pooling : `mean`, `last` or `input`, for all inputs or for each; or `surprisal` for all, which
        is then the only layer
    label : the label of the progress bar, or None for no bar
    longer_inputs : for each input, the same unit with more context. If given, each input runs at
        the positions that its tokens have there.
    next_inputs : the inputs of the next call, which are tokenized while the model runs
    """
    poolings = [pooling] * len(inputs) if isinstance(pooling, str) else pooling
    with enforce_full_precision():
        if longer_inputs:
            tasks = _build_shifted_tasks(model, inputs, poolings, longer_inputs)
        elif isinstance(model, TokenModel):
            tasks = model.build_tasks(inputs, poolings)
        else:
            return _encode_sentences(model, inputs, poolings, label)
        assert isinstance(model, TokenModel)
        # Only these tokenizers release the GIL, and are known to work in another thread.
        tokenizer = getattr(model, "tokenizer", None)
        if next_inputs and isinstance(tokenizer, SubwordTokenizer):
            tokenizer.prefetch(next_inputs)
        return _run_tasks(model, tasks, label)


def _build_shifted_tasks(
    model: TextModel,
    inputs: Sequence[TextInput],
    poolings: Sequence[str],
    longer_inputs: Sequence[TextInput],
) -> Sequence[PoolingTask]:
    if not (isinstance(model, TokenNetwork) and model.takes_position_ids):
        raise NotApplicableError(f"{model.name} takes no position ids")
    (task,) = model.build_tasks([*inputs, *longer_inputs], [*poolings, *poolings])
    pairs = zip(task.inputs[: len(inputs)], task.inputs[len(inputs) :], strict=True)
    return [task._replace(inputs=[model.tokenizer.align_positions(*pair) for pair in pairs])]


def _run_tasks(model: TokenModel, tasks: Sequence[PoolingTask], label: str | None) -> EncodedInputs:
    hint = f"{MEMORY_HINT} A lower `max_tokens` in the card also helps."
    executor = BatchExecutor(model.name, model.batch_limits, label, memory_hint=hint)
    vectors, *other_parts = [_run_task(task, executor, model.is_causal) for task in tasks]
    for part in other_parts:
        vectors = {layer: np.hstack([rows, part[layer]]) for layer, rows in vectors.items()}
    return EncodedInputs(vectors, np.array([tokens.truncated for tokens in tasks[0].inputs]))


def _run_task(task: PoolingTask, executor: BatchExecutor, is_causal: bool) -> dict[str, np.ndarray]:
    def pool_batch(sequences: Sequence[SharedSequence]) -> Mapping[str, Tensor]:
        batch = collate_sequences(sequences, task.inputs)
        return task.compute_vectors(batch, SpanPooler(batch, task.reduction))

    sequences = merge_inputs(task.inputs, is_causal)
    lengths = [len(sequence.ids) for sequence in sequences]
    buffer = None
    for batch, pooled in executor.run_batches(sequences, lengths, pool_batch, task.is_thread_safe):
        buffer = buffer or VectorBuffer(len(task.inputs), pooled)
        buffer.write([index for sequence in batch for index in sequence.input_indices], pooled)
    vectors = buffer.read() if buffer else {}
    if task.head:
        return {layer: task.head(rows) for layer, rows in vectors.items()}
    return vectors


def _encode_sentences(
    model: SentenceModel, inputs: Sequence[TextInput], poolings: Sequence[str], label: str | None
) -> EncodedInputs:
    executor = BatchExecutor(model.name, model.batch_limits, label, length_unit="characters")
    keys = list(zip(inputs, poolings, strict=True))
    parts: list[EncodedInputs] = []
    row_indices: dict[tuple[TextInput, str], int] = {}
    for pooling in dict.fromkeys(poolings):
        distinct = sorted(
            {text_input for text_input, other in keys if other == pooling},
            key=lambda text_input: (-len(text_input.text), text_input),
        )
        lengths = [len(text_input.text) for text_input in distinct]
        encode_batch = partial(model.encode_batch, pooling=pooling)
        parts += [part for _, part in executor.run_batches(distinct, lengths, encode_batch)]
        row_indices |= {(item, pooling): i for i, item in enumerate(distinct, len(row_indices))}
    _check_same_layers([part.vectors for part in parts], model.name)
    order = [row_indices[key] for key in keys]

    def restore_order(arrays: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(arrays)[order]

    vectors = {
        layer: restore_order([part.vectors[layer] for part in parts]) for layer in parts[0].vectors
    }
    truncated = restore_order([part.truncated for part in parts])
    unknown = [part.unknown for part in parts if part.unknown is not None]
    return EncodedInputs(vectors, truncated, restore_order(unknown) if unknown else None)


def _check_same_layers(batches: Sequence[Mapping[str, np.ndarray]], model_name: str) -> None:
    expected, *others = [
        {layer: rows.shape[1] for layer, rows in layers.items()} for layers in batches
    ]
    for actual in others:
        if actual != expected:
            raise RestabenchError(
                f"{model_name} returned the feature counts {expected} for one batch and {actual} "
                "for another. Return the same layers on every call."
            )
