"""Model files that are not on the hub: next to the card, in RESTABENCH_DATA, or on the web."""

from collections.abc import Sequence
from pathlib import Path

from restabench.downloads import RemoteFileSet
from restabench.errors import DatasetUnavailableError, RestabenchError
from restabench.io.archives import unpack_archive
from restabench.io.cache import hash_file
from restabench.io.files import compute_digest
from restabench.models.protocol import ModelIdentity
from restabench.paths import format_path
from restabench.specs.model_card import ModelCard
from restabench.specs.model_choice import ModelChoice

DAMAGED_FILE_HINT = "Delete it, and fetch it again."

_FINGERPRINTED_KEYS = {
    "family",
    "precision",
    "random_seed",
    "pooling",
    "member",
    "max_words",
    "n_parameters",
}
_ARCHIVE_SUFFIXES = (".zip", ".tgz", ".tar.gz", ".tar")
_IGNORED_PREFIXES = (".", "__pycache__")
# Published parameter counts are rounded, and counted in several ways.
_MAX_PARAMETER_RATIO = 1.5


def identify(model: ModelChoice) -> ModelIdentity:
    """Fingerprint `model` by the content of its files and the settings of its card."""
    card = model.card
    checksums = _get_sha256_checksums(card)
    # Checksums identify the files without a download, so that stored results can be reused.
    is_pinned = card.downloads and (card.copies or checksums.keys() == card.downloads.files.keys())
    if is_pinned and checksums:
        content_hash = compute_digest(sorted(checksums.items()))
    else:
        content_hash = hash_files(fetch_files(card))
    settings = card.model_dump(include=_FINGERPRINTED_KEYS)
    return ModelIdentity(compute_digest(content_hash, settings), f"sha256:{content_hash}")


def list_files(path: Path) -> list[Path]:
    """List `path` itself, or the files below it except hidden ones and Python's caches."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise RestabenchError(
            f"{format_path(path)}: no such file or directory. Check the model's card."
        )
    return [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file()
        and not any(part.startswith(_IGNORED_PREFIXES) for part in file.relative_to(path).parts)
    ]


def hash_files(paths: Sequence[Path]) -> str:
    """Hash the names and the content of `paths`, but not their location."""
    return compute_digest([(path.name, hash_file(path)) for path in paths])


def fetch_files(card: ModelCard) -> list[Path]:
    """List the files of `card`. Missing ones are downloaded, and checksums are verified."""
    if not card.downloads:
        return list_files(Path(card.source))
    remote_files = RemoteFileSet(card.source, card.downloads)
    paths = {name: path for name in card.copies if (path := remote_files.find_file(name))}
    if not paths and card.downloads.on_request and remote_files.list_missing_files():
        raise RestabenchError(
            f"{card.name}: put the files of {card.downloads.url} in $RESTABENCH_DATA/{card.source}."
        )
    try:
        paths = paths or remote_files.fetch()
    except DatasetUnavailableError as error:  # that type would be a skip, but this is a failure
        raise RestabenchError(str(error)) from error
    for name, expected in _get_sha256_checksums(card).items():
        if name in paths and (actual := hash_file(paths[name])) != expected:
            raise RestabenchError(
                f"{format_path(paths[name])} is not the released file of {card.name}: its SHA-256 "
                f"is {actual}, expected {expected}. Delete it, or write a card with another name "
                "for these weights."
            )
    return list(paths.values())


def fetch_unpacked_files(card: ModelCard) -> list[Path]:
    """List the files of `card` as `fetch_files` does, but unpack a single archive."""
    paths = fetch_files(card)
    if len(paths) == 1 and paths[0].name.lower().endswith(_ARCHIVE_SUFFIXES):
        return list_files(unpack_archive(paths[0]))
    return paths


def find_unique_file(paths: Sequence[Path], pattern: str, card: ModelCard) -> Path:
    """Find the only one of `paths`, the files of `card`, that matches the glob `pattern`."""
    matches = [path for path in paths if path.match(pattern)]
    if len(matches) != 1:
        raise RestabenchError(
            f"{card.name}: {format_path(Path(card.source))} has {len(matches)} files that match "
            f"{pattern}, expected 1. Set `source` to the directory of one {card.family} model."
        )
    return matches[0]


def check_parameter_count(card: ModelCard, parameter_count: int) -> None:
    """Reject files whose `parameter_count` is far from the `n_parameters` of `card`.

    This keeps other weights from being scored under the name of a model that has no checksums.
    """
    if not card.n_parameters:
        return
    if not 1 / _MAX_PARAMETER_RATIO < parameter_count / card.n_parameters < _MAX_PARAMETER_RATIO:
        raise RestabenchError(
            f"{card.name} has about {card.n_parameters:,} parameters, but the files in "
            f"{card.source!r} have {parameter_count:,}. Write a card with another name for them."
        )


def _get_sha256_checksums(card: ModelCard) -> dict[str, str]:
    checksums = {**card.downloads.files, **card.copies} if card.downloads else {}
    # Other algorithms have a prefix, such as "md5:".
    return {name: value for name, value in checksums.items() if value and ":" not in value}
