"""Hashing what an untrained twin depends on: the configuration and the tokenizer."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from restabench.io import cache
from restabench.io.files import compute_digest
from restabench.models.huggingface.hub import METADATA_PATTERNS, TOKENIZER_CONFIG, Repository

_TOKENIZER_PATTERNS = (
    *("*token*.json", "*vocab*.json", "*vocab*.txt", "*merges*.txt", "*dict.txt", "tekken.json"),
    *("emoji.json", "*.model", "*.spm", "*.tiktoken", "*.codes"),
)
# These record where and how a checkpoint was saved, or describe its head.
_IGNORED_KEYS = {
    *("_name_or_path", "name_or_path", "transformers_version", "dtype", "torch_dtype", "use_cache"),
    *("architectures", "is_local", "local_files_only", "tokenizer_file", "special_tokens_map_file"),
}
# An adapter selects the class that is initialized, which changes the order of the random draws.
_ADAPTER_KEYS = ("task_type", "auto_mapping")


def hash_architecture(
    base: Repository, adapter: Repository | None, tokenizer: Repository | None, has_code: bool
) -> str:
    """Hash a checkpoint without its weights, its location and its training state.

    Parameters
    ----------
    base : has the configuration, and by default the tokenizer
    adapter : a PEFT adapter, which may have a tokenizer, or None
    tokenizer : a separate tokenizer, or None
    has_code : whether the repositories' Python files are run
    """
    repositories = [repository for repository in (base, adapter, tokenizer) if repository]

    def compute_hash() -> str:
        for repository in repositories:
            repository.fetch_files(*METADATA_PATTERNS, *code_patterns)
        adapter_config = adapter.read_config() if adapter else {}
        return compute_digest(
            _read_settings(base, base.config_path),
            [adapter_config.get(key) for key in _ADAPTER_KEYS],
            [
                _hash_files(repository, *_TOKENIZER_PATTERNS, *code_patterns)
                for repository in repositories
            ],
        )

    code_patterns = ["*.py"] if has_code else []
    if not all(repository.commit for repository in repositories):
        return compute_hash()
    # A commit never changes, so later runs need not list or download its files.
    commits = [repository and repository.commit for repository in (base, adapter, tokenizer)]
    entry = cache.get_or_compute(
        ["architecture", commits, has_code], lambda: cache.CacheEntry({}, {"hash": compute_hash()})
    )
    return entry.metadata["hash"]


def _hash_files(repository: Repository, *patterns: str) -> dict[str, object]:
    return {
        path.name: _read_settings(repository, path)
        if path.name == TOKENIZER_CONFIG
        else cache.hash_file(path)
        for path in repository.list_files(*patterns)
    }


def _read_settings(repository: Repository, path: Path) -> dict[str, Any]:
    settings = replace(repository, config_path=path).read_config()
    return {key: value for key, value in settings.items() if key not in _IGNORED_KEYS}
