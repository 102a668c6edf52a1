"""`restabench cache`: show the location and size of the cache, or clear it."""

import argparse
import shutil

from restabench.cli.arguments import Subparsers
from restabench.paths import get_cache_directory, get_download_directory


def add_commands(commands: Subparsers) -> None:
    """Add `cache` to `commands`."""
    parser = commands.add_parser("cache", help="show or clear the cache")
    parser.set_defaults(handler=_manage_cache)
    parser.add_argument(
        "action",
        nargs="?",
        choices=("show", "clear"),
        default="show",
        help="`clear` deletes everything that a run can recompute, such as features.",
    )
    parser.add_argument("--downloads", action="store_true", help="Also clear the downloads.")


def _manage_cache(options: argparse.Namespace) -> int:
    from restabench.io import cache

    download_directory = get_download_directory()
    if options.action == "clear":
        cache.evict_entries(0)
        if options.downloads:
            shutil.rmtree(download_directory, ignore_errors=True)
    limit_bytes = cache.get_limit_bytes()
    downloads = [path for path in download_directory.rglob("*") if path.is_file()]
    download_bytes = sum(path.stat().st_size for path in downloads)
    print(f"Directory: {get_cache_directory()}")
    print(f"Arrays:    {cache.get_size_bytes() / 1e9:.2f} GB (limit: {limit_bytes / 1e9:g} GB)")
    print(f"Downloads: {download_bytes / 1e9:.2f} GB")
    return 0
