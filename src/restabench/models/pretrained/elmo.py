"""The family `elmo`, read from the released `options.json` and `weights.hdf5`."""

import json
from typing import Any

import h5py
import torch

from restabench.errors import RestabenchError, format_cause
from restabench.io.files import read_text
from restabench.models.pretrained.lstm import (
    CharacterCnn,
    Highway,
    ProjectedLstm,
    SpecialCharacters,
)
from restabench.models.pretrained.recurrent import RecurrentModel
from restabench.models.pretrained.weights import Affine, WeightReader
from restabench.models.protocol import ModelIdentity
from restabench.models.weight_files import DAMAGED_FILE_HINT, fetch_unpacked_files, find_unique_file
from restabench.paths import format_path
from restabench.specs.model_choice import ModelChoice

_SPECIAL_CHARACTERS = SpecialCharacters(256, 257, 258, 259, 260)
_CHARACTER_COUNT = 261
_ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh}


def load(model: ModelChoice, identity: ModelIdentity, device: str) -> RecurrentModel:
    """Load the ELMo `model` onto `device`."""
    card = model.card
    paths = fetch_unpacked_files(card)
    options_path = find_unique_file(paths, "*options.json", card)
    weights_path = find_unique_file(paths, "*weights.hdf5", card)
    try:
        options = json.loads(read_text(options_path))
        with h5py.File(weights_path) as arrays:
            weights = WeightReader(card, arrays, device)
            cnn = _read_cnn(weights, options["char_cnn"], options["lstm"]["projection_dim"])
            forward_layers = _read_lstms(weights, options["lstm"], "RNN_0")
            backward_layers = _read_lstms(weights, options["lstm"], "RNN_1")
    except (ValueError, KeyError, TypeError) as error:
        raise RestabenchError(
            f"{format_path(options_path)}: not the options of a character-based ELMo model "
            f"({format_cause(error)}). Use the file that came with the weights."
        ) from error
    except OSError as error:
        # h5py sets no errno for invalid content, unlike for a denied or locked file.
        hint = "" if error.errno else f" {DAMAGED_FILE_HINT}"
        raise RestabenchError(
            f"{format_path(weights_path)}: cannot be read as HDF5 ({format_cause(error)}).{hint}"
        ) from error
    metadata = weights.build_metadata(is_causal=False)
    return RecurrentModel(card.name, cnn, forward_layers, backward_layers, metadata)


def _read_cnn(weights: WeightReader, options: dict[str, Any], feature_count: int) -> CharacterCnn:
    embedding_size = options["embedding"]["dim"]
    filter_count = sum(count for _, count in options["filters"])

    def read_affine(group: str, suffix: str, output_size: int = filter_count) -> Affine:
        weight = weights.read_tensor(f"{group}/W_{suffix}", filter_count, output_size)
        return Affine(weight, weights.read_tensor(f"{group}/b_{suffix}", output_size))

    convolutions = []
    for index, (width, count) in enumerate(options["filters"]):
        kernel = weights.read_tensor(f"CNN/W_cnn_{index}", 1, width, embedding_size, count)
        bias = weights.read_tensor(f"CNN/b_cnn_{index}", count)
        convolutions.append(Affine(kernel.reshape(-1, count), bias))
    # Despite its name, the "carry" gate weights the transformed branch.
    highway_groups = [f"CNN_high_{index}" for index in range(options.get("n_highway", 0))]
    highways = [
        Highway(read_affine(group, "carry"), read_affine(group, "transform"))
        for group in highway_groups
    ]
    has_projection = filter_count != feature_count
    return CharacterCnn(
        _SPECIAL_CHARACTERS,
        options["max_characters_per_token"],
        weights.read_tensor("char_embed", _CHARACTER_COUNT, embedding_size),
        convolutions,
        _ACTIVATIONS[options["activation"]],
        highways,
        read_affine("CNN_proj", "proj", feature_count) if has_projection else None,
    )


def _read_lstms(
    weights: WeightReader, options: dict[str, Any], direction_group: str
) -> list[ProjectedLstm]:
    cell_count, feature_count = options["dim"], options["projection_dim"]
    layers = []
    for index in range(options["n_layers"]):
        group = f"{direction_group}/RNN/MultiRNNCell/Cell{index}/LSTMCell"
        layer = ProjectedLstm(
            weights.read_tensor(f"{group}/W_0", 2 * feature_count, 4 * cell_count),
            weights.read_tensor(f"{group}/B", 4 * cell_count),
            weights.read_tensor(f"{group}/W_P_0", cell_count, feature_count),
            cell_clip=options.get("cell_clip"),
            output_clip=options.get("proj_clip"),
            is_residual=index > 0 and options.get("use_skip_connections", False),
        )
        layers.append(layer)
    return layers
