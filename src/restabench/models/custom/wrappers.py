"""Adapting a user's object to `models.protocol`, and validating what it returns."""

import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from restabench.errors import NotApplicableError, RestabenchError, format_cause
from restabench.models.layers import parse_layers
from restabench.models.memory import is_out_of_memory
from restabench.models.networks import TokenNetwork, use_eval_mode
from restabench.models.protocol import BatchLimits, EncodedInputs
from restabench.models.token_batch import TokenBatch
from restabench.models.tokenization import (
    SubwordTokenizer,
    Tokenizer,
    WordTokenizer,
    is_huggingface_tokenizer,
)
from restabench.paths import PACKAGE_DIRECTORY, format_path
from restabench.specs.model_card import ModelCard
from restabench.stimuli.inputs import TextInput

_MAX_BATCH_TEXTS = 32
_LIBRARY_DIRECTORIES = (
    str(PACKAGE_DIRECTORY),
    sysconfig.get_path("stdlib"),
    sysconfig.get_path("purelib"),
)


@contextmanager
def wrap_user_errors(model_name: str) -> Iterator[None]:
    """Convert an exception to a RestabenchError with `model_name` and the line of user code.

    Out-of-memory errors pass through, so that the executor can retry with a smaller batch.
    """
    try:
        yield
    except RestabenchError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        user_frames = [
            frame for frame in frames if not frame.filename.startswith(_LIBRARY_DIRECTORIES)
        ]
        frame = (user_frames or frames)[-1]
        location = f"{format_path(Path(frame.filename))}:{frame.lineno}"
        raise RestabenchError(f"{model_name}: {location}: {format_cause(error)}") from error


class CustomNetwork(TokenNetwork):
    """A user's torch module.

    Parameters
    ----------
    card : its name, and optionally `max_tokens`
    module : maps ids, (row_count, token_count), to layers, (row_count, token_count, feature_count)
    tokenizer : a Hugging Face tokenizer, or a function from a word to an id or a list of ids
    """

    def __init__(self, card: ModelCard, module: torch.nn.Module, tokenizer: Any) -> None:
        self._module = module
        max_tokens = card.max_tokens or getattr(module, "max_tokens", None)
        device = next((tensor.device for tensor in module.parameters()), torch.device("cpu"))
        wrapped_tokenizer = _wrap_tokenizer(tokenizer, max_tokens, card.name)
        super().__init__(card.name, type(module).__name__, wrapped_tokenizer, device)

    @property
    def module(self) -> torch.nn.Module:
        return self._module

    def compute_states(self, batch: TokenBatch, with_gradients: bool = False) -> dict[str, Tensor]:
        with wrap_user_errors(self.name), use_eval_mode(self._module, with_gradients):
            layers = parse_layers(self._module(batch.ids.to(self.device)), self.name)
        if not layers or not all(isinstance(states, Tensor) for states in layers.values()):
            raise RestabenchError(
                f"{self.name}: `forward` must return a tensor (batch, tokens, features), or a "
                "list or dict of them. For an LSTM, return the output without the state."
            )
        return layers


class CustomEncoder:
    """A user's `instance` with a method `represent(texts, unit_starts)`, as a `SentenceModel`.

    The `pooling` of `card` declares what that method does.
    """

    def __init__(self, card: ModelCard, instance: Any) -> None:
        self.name = card.name
        self.metadata: dict[str, Any] = {"architecture": type(instance).__name__}
        self.batch_limits = BatchLimits(max_rows=_MAX_BATCH_TEXTS)
        self._instance = instance
        self._pooling = card.pooling or "mean"

    def encode_batch(self, inputs: Sequence[TextInput], pooling: str) -> EncodedInputs:
        """Call `represent` on `inputs`. `pooling` must be the declared one."""
        if pooling != self._pooling:
            raise NotApplicableError(
                f"{self.name} pools by itself, so it has no {pooling!r} pooling"
            )
        layers = self._call_represent(inputs)
        for layer, rows in layers.items():
            if rows.ndim != 2 or len(rows) != len(inputs):
                raise RestabenchError(
                    f"{self.name}: for {len(inputs)} texts, `represent` returned shape "
                    f"{rows.shape} at {layer}. Return one vector for each text."
                )
        return EncodedInputs(layers, truncated=np.zeros(len(inputs), bool))

    def _call_represent(self, inputs: Sequence[TextInput]) -> dict[str, np.ndarray]:
        texts = [text_input.text for text_input in inputs]
        unit_starts = [text_input.unit_start for text_input in inputs]
        is_module = isinstance(self._instance, torch.nn.Module)
        with wrap_user_errors(self.name), torch.no_grad():
            with use_eval_mode(self._instance) if is_module else nullcontext():
                output = self._instance.represent(texts, unit_starts)
            if isinstance(output, Sequence) and np.ndim(output[0]) == 1:  # a vector for each text
                output = np.stack([_convert_to_array(vector) for vector in output])
            layers = parse_layers(output, self.name)
            return {layer: _convert_to_array(rows) for layer, rows in layers.items()}


def _wrap_tokenizer(tokenizer: Any, max_tokens: int | None, model_name: str) -> Tokenizer:
    if is_huggingface_tokenizer(tokenizer):
        return SubwordTokenizer(tokenizer, max_tokens, model_name)

    def encode_word(word: str) -> list[int]:
        with wrap_user_errors(model_name):
            ids = tokenizer(word)
            return [int(ids)] if isinstance(ids, Integral) else list(map(int, ids))

    return WordTokenizer(encode_word, max_tokens, model_name)


def _convert_to_array(values: Any) -> np.ndarray:
    return np.array(values.float().cpu().numpy() if torch.is_tensor(values) else values, np.float32)
