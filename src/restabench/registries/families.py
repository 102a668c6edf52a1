"""The values of a model card's `family`."""

from collections.abc import Set
from typing import Literal, NamedTuple


class Family(NamedTuple):
    """How the models of one family are identified and loaded.

    identify : `identify(model: ModelChoice) -> ModelIdentity`. It must not import torch.
    load : `load(model, identity, device) -> TextModel | UnitModel`
    card_keys : the optional keys of `ModelCard` that the family reads. A card with any other is
        rejected. A family that reads `random_seed` has untrained twins.
    source_type : what a card's `source` is: a path, a hub id or path, a Python class, or a name
    reads_text : False for a `UnitModel`, whose vectors are not cached
    has_surprisal : whether its models can give token probabilities
    has_position_ids : whether its models can run at shifted positions
    """

    identify: str
    load: str
    card_keys: Set[str] = frozenset()
    source_type: Literal["path", "hub", "class", "name"] = "path"
    reads_text: bool = True
    has_surprisal: bool = False
    has_position_ids: bool = False


_PACKAGE = "restabench.models"
_IDENTIFY_FILES = f"{_PACKAGE}.weight_files:identify"
_DOWNLOAD_KEYS = frozenset({"downloads", "copies", "n_parameters"})
_TORCH_KEYS = frozenset({"precision", "random_seed"})
_HUB_KEYS = frozenset({"revision", "tokenizer", "device_map", "allow_pickle", "trust_remote_code"})

FAMILIES: dict[str, Family] = {
    "huggingface": Family(
        f"{_PACKAGE}.huggingface.loading:identify",
        f"{_PACKAGE}.huggingface.loading:load",
        card_keys=_TORCH_KEYS | _HUB_KEYS | {"revisions", "pooling", "max_tokens"},
        source_type="hub",
        has_surprisal=True,
        has_position_ids=True,
    ),
    "static": Family(
        _IDENTIFY_FILES,
        f"{_PACKAGE}.static.model:load",
        card_keys=_DOWNLOAD_KEYS | {"pooling", "random_seed", "member", "max_words"},
    ),
    "elmo": Family(
        _IDENTIFY_FILES,
        f"{_PACKAGE}.pretrained.elmo:load",
        card_keys=_DOWNLOAD_KEYS | _TORCH_KEYS | {"pooling"},
    ),
    "googlelm": Family(
        _IDENTIFY_FILES,
        f"{_PACKAGE}.pretrained.googlelm:load",
        card_keys=_DOWNLOAD_KEYS | _TORCH_KEYS | {"pooling"},
    ),
    "use-lite": Family(
        _IDENTIFY_FILES,
        f"{_PACKAGE}.pretrained.use_lite:load",
        card_keys=_DOWNLOAD_KEYS | _TORCH_KEYS,
    ),
    "use": Family(
        f"{_PACKAGE}.pretrained.use:identify",
        f"{_PACKAGE}.pretrained.use:load",
        card_keys=_DOWNLOAD_KEYS,
    ),
    "python": Family(
        f"{_PACKAGE}.custom.loading:identify",
        f"{_PACKAGE}.custom.loading:load",
        card_keys={"pooling", "max_tokens", "options", "depends_on"},
        source_type="class",
    ),
    "precomputed": Family(
        f"{_PACKAGE}.custom.precomputed:identify",
        f"{_PACKAGE}.custom.precomputed:load",
        reads_text=False,
    ),
    "control": Family(
        f"{_PACKAGE}.controls:identify",
        f"{_PACKAGE}.controls:load",
        source_type="name",
        reads_text=False,
    ),
}
