"""The files of a Hugging Face repository, on the hub or in a directory. Nothing is loaded."""

import json
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tqdm.auto import tqdm

from restabench.errors import RestabenchError, format_cause, format_suggestion
from restabench.io.cache import hash_file
from restabench.io.files import compute_digest
from restabench.paths import format_path
from restabench.specs.catalog import list_bundled_files
from restabench.specs.model_card import ALL_CONTROLS

CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
METADATA_PATTERNS = ("*.json", "*.txt", "*.model", "*.spm", "*.tiktoken", "*.codes")
# The hub's HTTP client polls its sockets with a 32-bit count of milliseconds, and raises an
# OverflowError if a timeout exceeds 24 days.
MAX_TIMEOUT_S = 86_400

_TIMEOUT_SETTINGS = ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
_HASHED_PATTERNS = (
    *METADATA_PATTERNS,
    "*.safetensors",
    "pytorch_model*.bin",
    "adapter_model.bin",
    "*.py",
)
# A model, its twin and its variants share one lookup, but a notebook still sees a new push.
_LOOKUP_LIFETIME_S = 60


class HubUnavailableError(RestabenchError):
    """A file is not in the local cache, and the hub could not be reached."""


class _Lookup(NamedTuple):
    config_path: Path
    expiry_s: float


_lookups: dict[tuple[str, str, tuple[str, ...]], _Lookup] = {}


@dataclass(frozen=True)
class Repository:
    """A model, adapter or tokenizer repository.

    source : a hub id, or the absolute path of a directory
    config_path : the local file that describes the repository's content
    commit : the commit on the hub, or None for a directory
    """

    source: str
    config_path: Path
    commit: str | None

    @property
    def directory(self) -> Path:
        return self.config_path.parent

    @property
    def is_adapter(self) -> bool:
        return self.config_path.name == ADAPTER_CONFIG

    def read_config(self) -> dict[str, Any]:
        """Parse the file at `config_path`."""
        try:
            return dict(json.loads(self.config_path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise RestabenchError(
                f"{format_path(self.config_path)}: not valid JSON ({format_cause(error)}). "
                "Save the model again."
            ) from error

    def compute_version(self) -> str:
        """Return the commit. A directory is hashed by content instead, so that it can move."""
        if self.commit:
            return self.commit
        hashes = {path.name: hash_file(path) for path in self.list_files(*_HASHED_PATTERNS)}
        return f"sha256:{compute_digest(hashes)}"

    def list_files(self, *patterns: str) -> list[Path]:
        """List the local top-level files that match one of the glob `patterns`."""
        paths = self.directory.iterdir()
        return [path for path in paths if path.is_file() and any(map(path.match, patterns))]

    def fetch_files(self, *patterns: str) -> list[Path]:
        """Download the top-level files that match one of the glob `patterns`, and list them."""
        if self.commit:
            _download_files(self.source, self.commit, patterns)
        return self.list_files(*patterns)


def find_repository(source: str, revision: str, config_names: tuple[str, ...]) -> Repository:
    """Find a repository, downloading only its config file.

    Parameters
    ----------
    source : a hub id, or the absolute path of a directory
    revision : a branch, tag or commit. It must be `main` for a directory.
    config_names : the repository must have one of these files
    """
    if Path(source).is_absolute():
        return Repository(source, _find_local_config(Path(source), revision, config_names), None)
    key = (source, revision, config_names)
    if key not in _lookups or time.monotonic() > _lookups[key].expiry_s:
        config_path = _download_config(source, revision, config_names)
        _lookups[key] = _Lookup(config_path, time.monotonic() + _LOOKUP_LIFETIME_S)
    config_path = _lookups[key].config_path
    return Repository(source, config_path, commit=config_path.parent.name)  # the snapshot's name


@contextmanager
def configure_client() -> Iterator[None]:
    """Cap the timeouts of huggingface_hub and hide its log of retries, until exit.

    The environment's timeouts override the `etag_timeout` argument, so the constants are set.
    """
    from huggingface_hub import constants

    logger = logging.getLogger("huggingface_hub")
    log_level = logger.level
    timeouts_s = {name: getattr(constants, name) for name in _TIMEOUT_SETTINGS}
    logger.setLevel(logging.ERROR)
    for name, timeout_s in timeouts_s.items():
        setattr(constants, name, min(timeout_s, MAX_TIMEOUT_S))
    try:
        yield
    finally:
        logger.setLevel(log_level)
        for name, timeout_s in timeouts_s.items():
            setattr(constants, name, timeout_s)


def _find_local_config(directory: Path, revision: str, config_names: Sequence[str]) -> Path:
    paths = [directory / name for name in config_names if (directory / name).is_file()]
    if not paths:
        reason = f"has no {config_names[0]}" if directory.is_dir() else "is not a directory"
        hint = "Give the directory that `save_pretrained` wrote"
        if nested_paths := sorted(directory.glob(f"*/{config_names[0]}")):
            hint += f", such as {format_path(nested_paths[-1].parent)}"
        raise RestabenchError(f"{format_path(directory)} {reason}. {hint}.")
    if revision != "main":
        raise RestabenchError(
            f"{format_path(directory)}: a directory has no revision {revision!r}. Remove "
            "`revision`, or give another `source`."
        )
    return paths[0]


def _download_config(source: str, revision: str, config_names: Sequence[str]) -> Path:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    def is_uncached(name: str) -> bool:
        return not isinstance(try_to_load_from_cache(source, name, revision=revision), str)

    with _wrap_hub_errors(source, revision), configure_client():
        # Offline, the client falls back to its cache, so a cached file is requested first.
        for name in sorted(config_names, key=is_uncached):
            try:
                path = hf_hub_download(source, name, revision=revision, tqdm_class=_DownloadBar)
            except errors.RemoteEntryNotFoundError:
                continue
            return Path(path)
    reason = f"has no {config_names[0]} on the hub, so it is not a Transformers model"
    raise RestabenchError(f"{source!r} {reason}. Check the id.{_suggest_model(source)}")


def _download_files(source: str, commit: str, patterns: Sequence[str]) -> None:
    from huggingface_hub import snapshot_download

    with _wrap_hub_errors(source, commit), configure_client():
        snapshot_download(
            source,
            revision=commit,
            allow_patterns=list(patterns),
            ignore_patterns="*/*",
            tqdm_class=_DownloadBar,
        )


@contextmanager
def _wrap_hub_errors(source: str, revision: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.LocalEntryNotFoundError as error:
        # The client's message is generic. The failed request is its cause.
        raise HubUnavailableError(
            f"{source!r} is not in the local cache, and the hub did not provide it "
            f"({format_cause(error.__cause__ or error)}). Check the id and the network, or give "
            f"the model's directory.{_suggest_model(source)}"
        ) from error
    except Exception as error:  # the client also raises the errors of its HTTP library
        match error:
            case errors.GatedRepoError():
                reason = "is gated. Accept its terms on its hub page, then run `hf auth login`."
            case errors.RevisionNotFoundError():
                reason = f"has no revision {revision!r}. See its branches and tags on the hub."
            case errors.RepositoryNotFoundError():
                reason = "is not on the hub. Check the id; if it is private, run `hf auth login`."
                reason += _suggest_model(source)
            case errors.HFValidationError():
                reason = f"is not a directory, card or hub id.{_suggest_model(source)}"
            case _:
                reason = "could not be downloaded."
        # The first line has the HTTP status. The others are the client's generic advice.
        cause = format_cause(error)
        if isinstance(error, errors.RepositoryNotFoundError | errors.RevisionNotFoundError):
            cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise RestabenchError(f"{source!r} {reason} ({cause})") from error


def _suggest_model(source: str) -> str:
    """Return a space and a suggestion if a shipped model has a similar name, or else nothing."""
    name, choices = source.rpartition("/")[2], [*list_bundled_files("models"), *ALL_CONTROLS]
    suggestion = format_suggestion(name, choices)
    return f" {suggestion}" if suggestion.endswith("?") and name not in choices else ""


class _DownloadBar(tqdm):
    """Shown only on a terminal, and only if the download takes over a second."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options.pop("name", None)  # only the hub's subclass of tqdm takes it
        super().__init__(*arguments, **{**options, "disable": None, "leave": False, "delay": 1})
