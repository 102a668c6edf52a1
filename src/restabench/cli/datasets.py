"""`restabench fetch`, `restabench init`, and the dataset part of `restabench validate`."""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from restabench.errors import DatasetUnavailableError, RestabenchError

if TYPE_CHECKING:
    from restabench.downloads import RemoteFileSet
    from restabench.specs.catalog import DatasetFile

_CARD_FILENAME = "card.yaml"


def add_commands(commands: Any) -> None:
    """Add `fetch` and `init` to the argparse subparsers `commands`."""
    parser = commands.add_parser("fetch", help="download a dataset, or part of a large one")
    parser.set_defaults(handler=_fetch_dataset)
    parser.add_argument(
        "dataset", metavar="NAME", help="The name of a shipped dataset, or the path of a card."
    )
    for key in ("subjects", "stories"):
        parser.add_argument(
            f"--{key}",
            nargs="+",
            metavar="NAME",
            help=f"The {key} to download from a large dataset, or `all`.",
        )
    parser.add_argument(
        "--dry-run", action="store_true", help="Print the download size, and download nothing."
    )

    parser = commands.add_parser("init", help="draft a dataset card from the files in a directory")
    parser.set_defaults(handler=_write_draft_card)
    parser.add_argument(
        "directory",
        nargs="?",
        default=".",
        metavar="DIR",
        help=f"The directory with the data files. {_CARD_FILENAME} is written there.",
    )
    parser.add_argument(
        "--tr", type=float, metavar="SECONDS", help="The TR, if no file header specifies it."
    )


def validate_dataset(file: DatasetFile) -> int:
    """Read and check the dataset of the card `file`, print a summary, and return an exit status."""
    from restabench.datasets.loading import load_dataset
    from restabench.datasets.summary import describe_dataset
    from restabench.datasets.timing import check_timing
    from restabench.io import cache

    dataset = load_dataset(file)
    print("\n".join(describe_dataset(dataset)))
    cache.evict_entries(cache.get_limit_bytes())  # reading has cached the cleaned responses
    if dataset.response_notes and not dataset.subjects:
        raise RestabenchError(f"{dataset.name}: no subject is left. Check the response files.")
    check_timing(dataset)
    return 0


def _write_draft_card(options: argparse.Namespace) -> int:
    from restabench.datasets.card_draft import draft_card
    from restabench.paths import format_path
    from restabench.specs.catalog import resolve_path

    directory = resolve_path(options.directory, None)
    path = Path(format_path(directory / _CARD_FILENAME))
    if not directory.is_dir():
        raise RestabenchError(
            f"{options.directory}: not a directory. Pass the directory with the data files."
        )
    if path.exists():
        raise RestabenchError(f"{path} already exists. Rename it to draft a new card.")
    text = draft_card(directory, options.tr)
    try:
        path.write_text(text, "utf-8")
    except OSError as error:
        raise RestabenchError(
            f"{path}: {error.strerror}. Save this card elsewhere:\n{text}"
        ) from error
    print(f"{text}\nWrote {path}. Resolve each CHECK and FILL IN comment, then run:")
    print(f"  restabench validate {shlex.quote(str(path))}")
    return 0


def _fetch_dataset(options: argparse.Namespace) -> int:
    from restabench.downloads import format_size

    remote, files = _resolve_requested_files(options.dataset, options.subjects, options.stories)
    if missing_files := remote.list_missing_files(files):
        sizes = remote.request_sizes(missing_files)
        # Not every subject heard every story, so `all` may include files that do not exist.
        if unavailable_files := [file for file in missing_files if file not in sizes]:
            print(f"The server has no {', '.join(unavailable_files)}.")
            if "all" not in [*(options.subjects or []), *(options.stories or [])]:
                raise DatasetUnavailableError(f"{remote.name}: nothing was downloaded.")
        total_bytes = sum(size or 0 for size in sizes.values())
        amount = format_size(total_bytes)
        if None in sizes.values():
            amount = f"at least {amount}"
        print(f"{remote.name}: {amount} to download, in {len(sizes)} of its files.", flush=True)
        if options.dry_run:
            return 0
        remote.check_disk_space(total_bytes)
        remote.fetch(sizes, verbose=False)
    print(f"{remote.name} is ready.")
    return 0


def _resolve_requested_files(
    dataset: str, subjects: Sequence[str] | None, stories: Sequence[str] | None
) -> tuple[RemoteFileSet, list[str]]:
    from restabench.datasets.readers.published import get_remote_files
    from restabench.downloads import RemoteFileSet
    from restabench.registries.lazy import import_object
    from restabench.registries.readers import READERS
    from restabench.specs.catalog import find_any_dataset
    from restabench.specs.dataset_card import DatasetCard

    file = find_any_dataset(dataset)
    if isinstance(file.card, DatasetCard):
        remote, card = get_remote_files(file), file.card
        if reference := READERS[card.reader].select_files:
            select_files = import_object(reference)
            return remote, select_files(file, subjects or card.subjects, stories or card.stories)
    elif file.card.downloads:
        remote = RemoteFileSet(file.card.name, file.card.downloads)
    else:
        raise RestabenchError(f"{file.card.name} has nothing to download.")
    if subjects or stories:
        raise RestabenchError(
            f"{remote.name} cannot be downloaded in parts. Omit --subjects and --stories."
        )
    return remote, list(remote.downloads.files)
