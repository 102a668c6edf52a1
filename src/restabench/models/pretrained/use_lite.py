"""The family `use-lite`: the lite Universal Sentence Encoder, from its TensorFlow.js files."""

import json
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from restabench.errors import RestabenchError, format_cause
from restabench.io.files import read_text
from restabench.models.networks import get_batch_limits
from restabench.models.pretrained.unigram import UnigramTokenizer
from restabench.models.pretrained.weights import Affine, WeightReader
from restabench.models.protocol import ModelIdentity, Pooler, PoolingTask
from restabench.models.token_batch import TokenBatch
from restabench.models.tokenization import WordTokenizer
from restabench.models.weight_files import fetch_unpacked_files, find_unique_file
from restabench.paths import format_path
from restabench.specs.model_choice import ModelChoice
from restabench.stimuli.inputs import TextInput

MAX_TOKENS = 128

_HEAD_COUNT = 4
# Parts of the weights' names.
_ENCODER_SCOPE = "Encoder_en/KonaTransformer/Encode"
_OUTPUT_SCOPE = "module/Encoder_en/hidden_layers/tanh_layer_0"
_CONCAT_SUFFIX = "ConcatPartitions/concat"


class _TransformerBlock:
    """Block number `index` of `weights`, from `input_size` to `output_size` features."""

    def __init__(
        self, weights: WeightReader, index: int, input_size: int, output_size: int
    ) -> None:
        layer = f"Layer_{index}/TransformerLayer"
        scope = f"module_apply_default/{_ENCODER_SCOPE}/{layer}"

        def read_vector(name: str, size: int) -> Tensor:
            return weights.read_tensor(f"{scope}/{name}/{_CONCAT_SUFFIX}", size)

        def read_norm(prefix: str, size: int) -> Callable[[Tensor], Tensor]:
            name = f"{prefix}layer_prepostprocess/layer_norm/layer_norm"
            scale, bias = read_vector(f"{name}_scale", size), read_vector(f"{name}_bias", size)
            return partial(
                functional.layer_norm, normalized_shape=[size], weight=scale, bias=bias, eps=1e-6
            )

        def add_bias(weight: Tensor, group: str) -> Affine:
            return Affine(weight, read_vector(f"{group}/bias", weight.shape[1]))

        def read_attention(name: str, size: int) -> Affine:
            group = f"MultiheadAttention/{name}_transform_single"
            kernel_name = f"module/{_ENCODER_SCOPE}/{layer}/{group}/kernel/part_0"
            return add_bias(weights.read_tensor(kernel_name, 1, 1, input_size, size)[0, 0], group)

        def read_feed_forward(group: str, *shape: int | None) -> Affine:
            stack_scope = f"module_apply_default/{_ENCODER_SCOPE}/TransformerStack/{layer}"
            kernel = weights.read_tensor(f"{stack_scope}/{group}/Tensordot/Reshape_1", *shape)
            return add_bias(kernel, group)

        self._attention_norm = read_norm("", input_size)
        self._attention_input = read_attention("qkv", 3 * input_size)
        self._attention_output = read_attention("output", output_size)
        self._feed_forward_norm = read_norm("FFN/", output_size)
        self._feed_forward_input = read_feed_forward("FFN/conv1", output_size, None)
        hidden_size = self._feed_forward_input.output_size
        self._feed_forward_output = read_feed_forward("FFN/conv2", hidden_size, output_size)
        self._residual_projection = None
        if input_size != output_size:
            name = f"{scope}/dense/kernel/{_CONCAT_SUFFIX}"
            kernel = weights.read_tensor(name, input_size, output_size)
            self._residual_projection = add_bias(kernel, "dense")

    def __call__(self, x: Tensor) -> Tensor:
        """Transform `x`, (row_count, token_count, input_size), which must have no padding."""
        projected = self._attention_input(self._attention_norm(x))
        query, key, value = projected.unflatten(2, (3, _HEAD_COUNT, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value)
        residual = self._residual_projection(x) if self._residual_projection else x
        x = self._attention_output(attended.transpose(1, 2).flatten(2)) + residual
        hidden = self._feed_forward_input(self._feed_forward_norm(x)).relu_()
        return x + self._feed_forward_output(hidden)


class UseLite:
    """The `TokenModel` called `name`, built from `weights` and the tokenizer `unigram`."""

    def __init__(self, name: str, weights: WeightReader, unigram: UnigramTokenizer) -> None:
        self.name = name
        self.is_causal = False
        self.batch_limits = get_batch_limits(weights.device)
        self.tokenizer = WordTokenizer(unigram.encode_word, MAX_TOKENS, name)
        self._embedding = weights.read_tensor("module/Embeddings_en", None, None)
        bias = weights.read_tensor(f"{_OUTPUT_SCOPE}/bias", None)
        embedding_size, output_size = self._embedding.shape[1], len(bias)
        weight = weights.read_tensor(f"{_OUTPUT_SCOPE}/weights", output_size, output_size)
        self._output_layer = Affine(weight, bias)
        self._blocks = [
            _TransformerBlock(weights, 0, embedding_size, output_size),
            _TransformerBlock(weights, 1, output_size, output_size),
        ]
        self._position_encoding = _encode_positions(embedding_size).to(self._embedding)
        self.metadata = {**weights.build_metadata(self.is_causal, MAX_TOKENS), "pooling": "input"}

    def build_tasks(
        self, inputs: Sequence[TextInput], poolings: Sequence[str]
    ) -> list[PoolingTask]:
        """Tokenize `inputs`. `L0` is the vector of the whole text, whatever the `poolings`."""
        tokenized = self.tokenizer.tokenize(inputs, pooling="input")
        return [PoolingTask(tokenized, self._compute_vectors, head=self._apply_head)]

    def _compute_vectors(self, batch: TokenBatch, pool: Pooler) -> dict[str, Tensor]:
        ids = batch.ids.to(self._embedding.device)
        x = 2 * self._embedding[ids]  # the released graph adds it twice
        x += self._position_encoding[: x.shape[1]]
        for block in self._blocks:
            x = block(x)
        return {"L0": pool(x)}

    def _apply_head(self, means: np.ndarray) -> np.ndarray:
        vectors = self._output_layer(torch.from_numpy(means).to(self._embedding)).float().tanh()
        return functional.normalize(vectors).cpu().numpy()


def load(model: ModelChoice, identity: ModelIdentity, device: str) -> UseLite:
    """Load the USE lite `model` onto `device`."""
    card = model.card
    paths = fetch_unpacked_files(card)
    manifest_path = find_unique_file(paths, "model.json", card)
    vocabulary_path = find_unique_file(paths, "vocab.json", card)
    directory = format_path(manifest_path.parent)
    try:
        arrays = _read_arrays(manifest_path)
        unigram = UnigramTokenizer(json.loads(read_text(vocabulary_path)))
    except OSError as error:
        raise RestabenchError(f"{directory}: {format_cause(error)}.") from error
    except (ValueError, LookupError, TypeError) as error:
        raise RestabenchError(
            f"{directory}: not valid USE lite files ({format_cause(error)}). Delete them, and "
            "fetch them again."
        ) from error
    return UseLite(card.name, WeightReader(card, arrays, device), unigram)


def _encode_positions(feature_count: int) -> Tensor:
    frequencies = 10_000 ** -torch.linspace(0, 1, feature_count // 2, dtype=torch.float64)
    angles = torch.arange(MAX_TOKENS)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], 1).float()


def _read_arrays(manifest_path: Path) -> dict[str, np.ndarray]:
    manifest = json.loads(read_text(manifest_path))["weightsManifest"][0]
    shard_paths = [manifest_path.parent / Path(name).name for name in manifest["paths"]]
    data = b"".join(path.read_bytes() for path in shard_paths)
    arrays, offset = {}, 0
    for entry in manifest["weights"]:
        values = np.frombuffer(data, entry["dtype"], math.prod(entry["shape"]), offset)
        arrays[entry["name"]] = values.reshape(entry["shape"])
        offset += values.nbytes
    return arrays
