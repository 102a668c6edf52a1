"""What the timings of extraction share: their inputs, their baselines and their checks."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from perf.timing import Row, time_function
from restabench.datasets.loading import load_dataset
from restabench.errors import DatasetUnavailableError
from restabench.extraction.batching import merge_inputs
from restabench.extraction.executor import encode_inputs
from restabench.models.huggingface.transformer import Transformer
from restabench.specs.catalog import find_dataset
from restabench.stats.linalg import multiply
from restabench.stimuli.inputs import TextInput, build_text_inputs
from restabench.stimuli.run import Run

MAX_CONTEXT = 7
PEER_BATCH_SIZE = 32
MAX_RELATIVE_ERROR = 1e-4
RATE_REPEAT_COUNT = 5


class ReferenceModel(NamedTuple):
    """A network and its tokenizer, run directly with transformers."""

    network: Any
    tokenizer: Any


def load_story() -> tuple[Run, str]:
    """Return block 3 of the paper's story, or else a run of the demo, with its label."""
    try:
        return load_dataset(find_dataset("wehbe2014")).runs[2], "block 3"
    except DatasetUnavailableError:
        return load_dataset(find_dataset("demo")).runs[0], "the demo's first run"


def build_inputs(run: Run, word_count: int | None) -> list[TextInput]:
    """Build the inputs of `run` at every context, for the first `word_count` words or for all."""
    unit_count = sum(word_count is None or unit.stop <= word_count for unit in run.units)
    contexts = range(MAX_CONTEXT + 1)
    return [item for context in contexts for item in build_text_inputs(run, context)[:unit_count]]


def encode_layers(
    model: Transformer, inputs: Sequence[TextInput], pooling: str = "mean"
) -> list[np.ndarray]:
    """Encode `inputs` with `model` and `pooling`: (input_count, feature_count) for each layer."""
    return list(encode_inputs(model, inputs, pooling, label=None).vectors.values())


@torch.inference_mode()
def encode_padded_batches(
    reference: ReferenceModel, inputs: Sequence[TextInput], batch_size: int = PEER_BATCH_SIZE
) -> np.ndarray:
    """Run `reference` on `inputs` in their given order, in batches of `batch_size`.

    Returns the means of each unit's tokens, (layer_count, input_count, feature_count).
    """
    pooled_batches, device = [], reference.network.device
    for start in range(0, len(inputs), batch_size):
        batch = inputs[start : start + batch_size]
        encoded = reference.tokenizer(
            [item.text for item in batch],
            padding=batch_size > 1,
            return_offsets_mapping=True,
            return_tensors="pt",
        ).to(device)
        unit_starts = torch.tensor([item.unit_start for item in batch], device=device)
        token_ends = encoded.pop("offset_mapping")[..., 1]
        unit_mask = (token_ends > unit_starts[:, None]).float()[:, None]
        output = reference.network(**encoded, output_hidden_states=True, use_cache=False)
        sums = [(unit_mask @ states.float())[:, 0] for states in output.hidden_states]
        pooled_batches.append(torch.stack(sums) / unit_mask.sum(2))
    return torch.cat(pooled_batches, 1).cpu().numpy()


def check_agreement(
    actual: Sequence[np.ndarray] | np.ndarray,
    expected: np.ndarray,
    tolerance: float = MAX_RELATIVE_ERROR,
) -> None:
    """Assert that each vector of `actual` is within `tolerance` of `expected`, by its length."""
    distances = np.linalg.norm(np.subtract(actual, expected), axis=-1)
    max_error = (distances / np.linalg.norm(expected, axis=-1)).max()
    assert max_error < tolerance, f"a vector has a relative error of {max_error:.2g}"


def count_operations(model: Transformer, inputs: Sequence[TextInput]) -> int:
    """Count the floating-point operations of the causal `model`'s linear layers on `inputs`.

    Padding is excluded, and a shared prefix counts once.
    """
    sequences = merge_inputs(model.tokenizer.tokenize(inputs), is_causal=True)
    token_count = sum(len(sequence.ids) for sequence in sequences)
    blocks = next(m for m in model.module.modules() if isinstance(m, torch.nn.ModuleList))
    return (
        2 * token_count * sum(matrix.numel() for matrix in blocks.parameters() if matrix.ndim == 2)
    )


def compare_throughput(
    workload: str, encode: Callable[[], object], operation_count: int, matrix: Tensor, target: str
) -> tuple[Row, float]:
    """Compare the rate of `encode`, which does `operation_count`, with that of squaring `matrix`.

    The two alternate and run equally long, since a shared machine has bursts of speed that only a
    short timing would fit in. Each gets its best rate. Also returns the seconds of `encode`.
    """
    durations_s, peak_gflops = [], 0.0
    for _ in range(RATE_REPEAT_COUNT):
        durations_s.append(time_function(encode)[0])
        peak_gflops = max(peak_gflops, _measure_gflops(matrix, min(durations_s)))
    gflops = operation_count / min(durations_s) / 1e9
    peer = f"a product of {len(matrix)} x {len(matrix)} matrices, {peak_gflops:.0f} GFLOPS"
    row = Row(workload, f"{gflops:.0f} GFLOPS", peer, f"{gflops / peak_gflops:.0%}", target)
    return row, min(durations_s)


def _measure_gflops(x: Tensor, duration_s: float) -> float:
    """Square `x` for about `duration_s`, with the faster of PyTorch's function and ours."""

    def time_products(function: Callable[[Tensor, Tensor], Tensor], count: int) -> float:
        def compute_products() -> float:
            for _ in range(count):
                product = function(x, y.T)
            return product[0, 0].item()  # reading an element synchronizes with a GPU

        return time_function(compute_products)[0] / count

    y = x.clone()
    product_s = {function: time_products(function, 2) for function in (torch.matmul, multiply)}
    fastest = min(product_s, key=product_s.__getitem__)
    return (
        2 * len(x) ** 3 / time_products(fastest, math.ceil(duration_s / product_s[fastest])) / 1e9
    )
