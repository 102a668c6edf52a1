"""The base class of torch networks that map token ids to a vector for each token."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from restabench.models.probes import probe_causality, probe_padding_mask
from restabench.models.protocol import BatchLimits, Pooler, PoolingTask
from restabench.models.token_batch import TokenBatch
from restabench.models.tokenization import SubwordTokenizer, Tokenizer
from restabench.stats.linalg import FastLinear
from restabench.stimuli.inputs import TextInput

# On a CPU, a larger batch no longer fits in the cache.
_MAX_BATCH_TOKENS = {"cpu": 1024, "cuda": 16_384}
_DEFAULT_MAX_BATCH_TOKENS = 4096
# A batch is split where its padding costs more than another forward call. On a CPU, a call reads
# all the weights. On a GPU it launches kernels, which takes fewer tokens' time in a large model.
_MAX_CPU_PADDING = 48
_MAX_GPU_PADDING = 2048
_MAX_LARGE_MODEL_PADDING = 256
_MIN_LARGE_MODEL_PARAMETERS = 1_000_000_000
_PROBE_INPUT = TextInput("One day the small boat left, and so did I", 40)


def get_batch_limits(
    device: torch.device, allows_padding: bool = False, parameter_count: int = 0
) -> BatchLimits:
    """Return the limits on `device` of a Transformer with `parameter_count` parameters.

    Unless it `allows_padding`, the rows of a batch have one length.
    """
    if not allows_padding:
        max_padding = 0
    elif device.type == "cpu":
        max_padding = _MAX_CPU_PADDING
    elif parameter_count >= _MIN_LARGE_MODEL_PARAMETERS:
        max_padding = _MAX_LARGE_MODEL_PADDING
    else:
        max_padding = _MAX_GPU_PADDING
    max_tokens = _MAX_BATCH_TOKENS.get(device.type, _DEFAULT_MAX_BATCH_TOKENS)
    return BatchLimits(max_tokens, max_padding=max_padding)


@contextmanager
def use_eval_mode(module: torch.nn.Module, with_gradients: bool = False) -> Iterator[None]:
    """Turn off the dropout of `module`, and autograd unless `with_gradients`, until exit."""
    training_modules = [child for child in module.modules() if child.training]
    is_cudnn_enabled = torch.backends.cudnn.enabled
    # `FastLinear` adds a Python call to every operation, which would delay a GPU's kernels.
    is_on_cpu = all(parameter.is_cpu for parameter in islice(module.parameters(), 1))
    try:
        for child in training_modules:
            child.training = False
        if with_gradients:  # cuDNN has no backward pass for an RNN in evaluation mode
            torch.backends.cudnn.enabled = False
        with torch.set_grad_enabled(with_gradients), FastLinear() if is_on_cpu else nullcontext():
            yield
    finally:
        if with_gradients:
            torch.backends.cudnn.enabled = is_cudnn_enabled
        for child in training_modules:
            child.training = True


class TokenNetwork(ABC):
    """A `TokenModel` that is one torch module, and so also gives gradients.

    Parameters
    ----------
    name : the model's name, for error messages
    architecture : recorded in `metadata`
    tokenizer : converts inputs to the module's ids
    device : where the module takes its ids
    """

    def __init__(
        self, name: str, architecture: str, tokenizer: Tokenizer, device: torch.device
    ) -> None:
        self.name = name
        self.tokenizer = tokenizer
        self.device = device
        (tokens,) = tokenizer.tokenize([_PROBE_INPUT])
        self._probe_ids = tokens.ids[: tokens.stop]
        self.is_causal = False  # the safe assumption, while the probe runs
        self.is_causal = probe_causality(self.compute_states, self._probe_ids, name)
        if self.is_causal and isinstance(tokenizer, SubwordTokenizer):
            tokenizer.ensure_prefix(self._list_start_ids())
        parameters = list(self.module.parameters())
        parameter_count = sum(parameter.numel() for parameter in parameters)
        allows_padding = self.is_causal or probe_padding_mask(self.compute_states, self._probe_ids)
        self.batch_limits = get_batch_limits(device, allows_padding, parameter_count)
        dtype = parameters[0].dtype if parameters else torch.float32
        self.metadata: dict[str, Any] = {
            "architecture": architecture,
            "n_parameters": parameter_count,
            "causal": self.is_causal,
            "max_tokens": tokenizer.max_tokens,
            "precision": str(dtype).removeprefix("torch."),
        }

    @property
    @abstractmethod
    def module(self) -> Any:
        """The torch module that computes the states."""

    @abstractmethod
    def compute_states(self, batch: TokenBatch, with_gradients: bool = False) -> dict[str, Tensor]:
        """Run `batch`, and return each layer's (row_count, token_count, feature_count).

        Autograd records the pass only `with_gradients`.
        """

    @property
    def takes_position_ids(self) -> bool:
        """Whether `compute_states` applies the `position_offsets` of a batch."""
        return False

    def compute_vectors(self, batch: TokenBatch, pool: Pooler) -> dict[str, Tensor]:
        """Run `batch`, and apply `pool` to the states of each layer."""
        return {layer: pool(states) for layer, states in self.compute_states(batch).items()}

    def build_tasks(
        self, inputs: Sequence[TextInput], poolings: Sequence[str]
    ) -> list[PoolingTask]:
        """Tokenize `inputs`, each with the span that its element of `poolings` selects."""
        return [PoolingTask(self.tokenizer.tokenize(inputs, poolings), self.compute_vectors)]

    def _list_start_ids(self) -> list[int | list[int] | None]:
        """List the tokens that can start an input if the tokenizer has no BOS, the best first."""
        return [self.tokenizer.backend.eos_token_id] if hasattr(self.tokenizer, "backend") else []
