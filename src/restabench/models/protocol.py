"""The interfaces of loaded models. `extraction.executor` runs them.

A family's `load` returns one of three kinds of model:

- a `TokenModel` gives a vector for each token, and the executor pools them;
- a `SentenceModel` gives a pooled vector for each text;
- a `UnitModel` gives a vector for each unit of a run, without reading texts.
"""

import sys
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np

from restabench.models.tokenization import TokenizedInput
from restabench.stimuli.inputs import Context, TextInput
from restabench.stimuli.run import Run

if TYPE_CHECKING:  # identifying a model must not import torch
    from torch import Tensor

    from restabench.models.token_batch import TokenBatch

_EPHEMERAL_PREFIX = "passing-"

# Maps (row_count, token_count, feature_count) to (span_count, feature_count).
type Pooler = Callable[[Tensor], Tensor]


class ModelIdentity(NamedTuple):
    """What identifies a model without loading it.

    fingerprint : a digest of everything that changes the model's vectors
    revision : the hub commit or the content hash of its files, for provenance
    """

    fingerprint: str
    revision: str | None = None

    @classmethod
    def create_ephemeral(cls) -> ModelIdentity:
        """Create an identity that nothing stored matches, for a model that can change at will."""
        return cls(_EPHEMERAL_PREFIX + uuid.uuid4().hex)

    @property
    def is_cacheable(self) -> bool:
        return not self.fingerprint.startswith(_EPHEMERAL_PREFIX)


class EncodedInputs(NamedTuple):
    """The pooled vectors of a sequence of inputs.

    vectors : for each layer, in order, (input_count, feature_count)
    truncated : (input_count,), whether the input lost its start to the model's token limit
    unknown : (input_count,), whether no pooled word is in the model's vocabulary. None if the
        vocabulary is open.
    """

    vectors: Mapping[str, np.ndarray]
    truncated: np.ndarray
    unknown: np.ndarray | None = None


@dataclass
class BatchLimits:
    """Upper bounds on a batch. Lengths are in tokens for a `TokenModel`, otherwise in characters.

    max_size : the row count times the longest row's length. The executor lowers it when a batch
        runs out of memory.
    max_rows : the row count
    max_padding : the sum, over the rows, of how much shorter each is than the longest
    """

    max_size: int = sys.maxsize
    max_rows: int = sys.maxsize
    max_padding: int = sys.maxsize


class PoolingTask(NamedTuple):
    """Token sequences to run through a network, and how to pool the states over their spans.

    inputs : one for each text input
    compute_vectors : runs a batch, and applies the pooler to the states of each layer
    reduction : how the states of a span are combined
    head : applied to each layer's pooled vectors, (input_count, feature_count)
    is_thread_safe : whether `compute_vectors` may run on several batches at once, on the CPU
    """

    inputs: Sequence[TokenizedInput]
    compute_vectors: Callable[[TokenBatch, Pooler], Mapping[str, Tensor]]
    reduction: Literal["mean", "sum"] = "mean"
    head: Callable[[np.ndarray], np.ndarray] | None = None
    is_thread_safe: bool = False


@runtime_checkable
class TokenModel(Protocol):
    """A model that gives a vector for each token.

    metadata : what results record about the model, serializable as JSON
    is_causal : whether a token's states are independent of all later tokens
    """

    name: str
    metadata: dict[str, Any]
    is_causal: bool
    batch_limits: BatchLimits

    def build_tasks(
        self, inputs: Sequence[TextInput], poolings: Sequence[str]
    ) -> Sequence[PoolingTask]:
        """Tokenize `inputs`. The features of several tasks are concatenated, layer by layer.

        `poolings` has `mean`, `last` or `input` for each input. If they are all `surprisal`, that
        is the only layer.
        """


class SentenceModel(Protocol):
    """A model that does its own tokenization and pooling."""

    name: str
    metadata: dict[str, Any]
    batch_limits: BatchLimits

    def encode_batch(self, inputs: Sequence[TextInput], pooling: str) -> EncodedInputs:
        """Encode one batch of `inputs` with `pooling`: `mean`, `last` or `input`."""


@runtime_checkable
class UnitModel(Protocol):
    """A model that gives vectors for the units of a run without reading their texts."""

    metadata: dict[str, Any]

    def encode_units(self, run: Run, context: Context) -> Mapping[str, np.ndarray]:
        """Return each layer's vectors for `run` at `context`: (unit_count, feature_count)."""


type TextModel = TokenModel | SentenceModel
