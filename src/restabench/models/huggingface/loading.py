"""Identifying and loading the family `huggingface`."""

from typing import NamedTuple

from restabench.errors import RestabenchError
from restabench.io.files import compute_digest
from restabench.models.huggingface.architecture import hash_architecture
from restabench.models.huggingface.hub import (
    ADAPTER_CONFIG,
    CONFIG,
    TOKENIZER_CONFIG,
    Repository,
    find_repository,
)
from restabench.models.protocol import ModelIdentity, TokenModel
from restabench.specs.model_card import ModelCard
from restabench.specs.model_choice import ModelChoice, resolve_source

_FINGERPRINTED_KEYS = {"precision", "max_tokens", "random_seed", "pooling"}
_MODEL_CONFIGS = (CONFIG, ADAPTER_CONFIG)
_TOKENIZER_CONFIGS = ("tokenizer.json", TOKENIZER_CONFIG, CONFIG)


class ModelRepositories(NamedTuple):
    """A model's `base` weights, and optionally a PEFT `adapter` and a separate `tokenizer`."""

    base: Repository
    adapter: Repository | None
    tokenizer: Repository | None


def identify(model: ModelChoice) -> ModelIdentity:
    """Fingerprint `model` by the versions of its repositories and the settings of its card.

    A twin reads no weights, so the checkpoints of one architecture have one twin.
    """
    if model.loaded:
        # Hooks and patches change the vectors of a model in memory without changing its weights.
        return ModelIdentity.create_ephemeral()
    repositories = _find_repositories(model.card)
    settings = model.card.model_dump(include=_FINGERPRINTED_KEYS)
    if model.card.role == "twin":
        digest = hash_architecture(*repositories, model.card.trust_remote_code)
        return ModelIdentity(compute_digest(digest, settings), f"sha256:{digest}")
    versions = [repository.compute_version() if repository else None for repository in repositories]
    hub_ids = [repository.source for repository in repositories if repository and repository.commit]
    base_version, adapter_version, _ = versions
    fingerprint = compute_digest(hub_ids, versions, settings)
    return ModelIdentity(fingerprint, adapter_version or base_version)


def load(model: ModelChoice, identity: ModelIdentity, device: str) -> TokenModel:
    """Load `model` onto `device`. A model that is already in memory stays on its device."""
    from restabench.models.huggingface.checkpoints import Checkpoint, InMemoryModel
    from restabench.models.huggingface.transformer import Transformer

    card = model.card
    if model.loaded:
        return Transformer(card, InMemoryModel(card.name, *model.loaded))
    # A hub repository with a config.json may also have an adapter, which only a download shows.
    _find_repositories(card).base.fetch_files(ADAPTER_CONFIG)
    return Transformer(card, Checkpoint(card, *_find_repositories(card), device))


def _find_repositories(card: ModelCard) -> ModelRepositories:
    base = find_repository(card.source, card.revision, _MODEL_CONFIGS)
    if not base.is_adapter and base.list_files(ADAPTER_CONFIG):
        # Transformers also applies an adapter that is saved next to a full model.
        base = find_repository(card.source, card.revision, (ADAPTER_CONFIG,))
    adapter = tokenizer = None
    if base.is_adapter:
        adapter, base = base, _find_base_repository(base, card.name)
    if card.tokenizer:
        tokenizer = find_repository(card.tokenizer, "main", _TOKENIZER_CONFIGS)
    return ModelRepositories(base, adapter, tokenizer)


def _find_base_repository(adapter: Repository, model_name: str) -> Repository:
    config = adapter.read_config()
    if not (source := config.get("base_model_name_or_path")):
        raise RestabenchError(
            f"{model_name}: its {ADAPTER_CONFIG} names no base model. "
            "Set `base_model_name_or_path` there."
        )
    revision = config.get("revision") or "main"
    base = find_repository(resolve_source(source, None), revision, _MODEL_CONFIGS)
    if base.is_adapter:
        raise RestabenchError(
            f"{model_name}: its base model {source!r} is also an adapter. Merge that one first."
        )
    return base
