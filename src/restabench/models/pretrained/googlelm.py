"""The family `googlelm` (lm_1b), read from the released checkpoints without their 3 GB softmax."""

import torch
from torch import Tensor

from restabench.errors import RestabenchError
from restabench.models.pretrained.lstm import (
    CharacterCnn,
    Highway,
    Peepholes,
    ProjectedLstm,
    SpecialCharacters,
)
from restabench.models.pretrained.recurrent import RecurrentModel
from restabench.models.pretrained.tf_checkpoint import read_checkpoint
from restabench.models.pretrained.weights import Affine, WeightReader
from restabench.models.protocol import ModelIdentity
from restabench.models.weight_files import fetch_unpacked_files
from restabench.specs.model_choice import ModelChoice

_SPECIAL_CHARACTERS = SpecialCharacters(0, 1, 2, 3, 4)
_CHARACTER_COUNT = 256
_MAX_CHARACTERS = 50
_CONVOLUTION_COUNT = 8
_SHARD_COUNT = 8
_HIGHWAY_GATE_BIAS = -2  # a constant of the graph, which the checkpoints do not store


def load(model: ModelChoice, identity: ModelIdentity, device: str) -> RecurrentModel:
    """Load the GoogleLM `model` onto `device`."""
    card = model.card
    paths = [
        path
        for path in fetch_unpacked_files(card)
        if "ckpt" in path.name and "softmax" not in path.name
    ]
    if not paths:
        raise RestabenchError(
            f"{card.name}: {card.source} has no checkpoint. Set `source` to the directory of "
            "ckpt-char-embedding and ckpt-lstm."
        )
    arrays = {name: array for path in paths for name, array in read_checkpoint(path).items()}
    weights = WeightReader(card, arrays, device)
    cnn = _read_cnn(weights)
    assert cnn.projection
    layers = [
        _read_lstm(weights, group, cnn.projection.output_size)
        for group in ("lstm/lstm_0", "lstm/lstm_1")
    ]
    return RecurrentModel(card.name, cnn, layers, [], weights.build_metadata(is_causal=True))


def _read_sharded_matrix(
    weights: WeightReader, name: str, row_count: int, column_count: int | None
) -> Tensor:
    shape = (row_count // _SHARD_COUNT, column_count)
    return torch.cat([weights.read_tensor(f"{name}_{i}", *shape) for i in range(_SHARD_COUNT)])


def _read_cnn(weights: WeightReader) -> CharacterCnn:
    embedding = weights.read_tensor("char_embedding/W", _CHARACTER_COUNT, None)
    convolutions = []
    for index in range(_CONVOLUTION_COUNT):
        group = f"char_embedding/cnn_{index}"
        kernel = weights.read_tensor(f"{group}/kernel", None, embedding.shape[1], 1, None)
        bias = weights.read_tensor(f"{group}/b", 1, 1, 1, kernel.shape[3])
        convolutions.append(Affine(kernel.flatten(0, 2), bias.flatten()))
    filter_count = sum(convolution.output_size for convolution in convolutions)

    def read_affine(group: str, output_size: int | None, extra_bias: float = 0) -> Affine:
        weight = _read_sharded_matrix(weights, f"{group}/W", filter_count, output_size)
        return Affine(weight, weights.read_tensor(f"{group}/b", 1, weight.shape[1])[0] + extra_bias)

    highways = [
        Highway(
            read_affine(f"{group}/gate", filter_count, _HIGHWAY_GATE_BIAS),
            read_affine(f"{group}/tr", filter_count),
        )
        for group in ("char_embedding/dense_0", "char_embedding/dense_1")
    ]
    return CharacterCnn(
        _SPECIAL_CHARACTERS,
        _MAX_CHARACTERS,
        embedding,
        convolutions,
        torch.relu,
        highways,
        read_affine("char_embedding/proj", None),
    )


def _read_lstm(weights: WeightReader, group: str, feature_count: int) -> ProjectedLstm:
    bias = weights.read_tensor(f"{group}/B", None)
    cell_count = len(bias) // 4
    return ProjectedLstm(
        _read_sharded_matrix(weights, f"{group}/W", 2 * feature_count, 4 * cell_count),
        bias,
        _read_sharded_matrix(weights, f"{group}/W_P", cell_count, feature_count),
        Peepholes(*(weights.read_tensor(f"{group}/W_{gate}_diag", cell_count) for gate in "IFO")),
    )
