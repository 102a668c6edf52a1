"""Locating published files: in RESTABENCH_DATA, among earlier downloads, or on a server."""

import errno
import shutil
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

from restabench.errors import DatasetUnavailableError, RestabenchError, format_cause
from restabench.io.files import compute_digest, is_safe_relative_path, sanitize_filename
from restabench.paths import get_data_directory, get_download_directory
from restabench.specs.downloads import Downloads

TIMEOUT_S = 30
MAX_RETRIES = 2
MAX_CONCURRENT_REQUESTS = 4

_CHUNK_BYTES = 2**18
_DISK_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.ENOTDIR)
_CACHE_HINT = "Set RESTABENCH_CACHE to a writable directory with enough free space."


def format_size(size_bytes: float) -> str:
    """Format `size_bytes` in GB, MB or kB."""
    if size_bytes >= 1e9:
        return f"{size_bytes / 1e9:.1f} GB"
    if size_bytes >= 1e6:
        return f"{size_bytes / 1e6:.1f} MB"
    return f"{size_bytes / 1e3:.1f} kB"


@dataclass(frozen=True)
class RemoteFileSet:
    """The files of a dataset or a model. Each is identified by its relative POSIX path.

    name : their subdirectory of RESTABENCH_DATA
    downloads : their URLs and checksums
    command : the command that downloads them, for error messages
    """

    name: str
    downloads: Downloads
    command: str | None = None

    @property
    def download_directory(self) -> Path:
        """The directory in the cache that receives the downloads."""
        # A card that pins other files must not find those of an earlier card.
        version = compute_digest(self.downloads.url, self.downloads.files)[:8]
        return get_download_directory() / f"{sanitize_filename(self.name)}-{version}"

    @property
    def _search_directories(self) -> list[Path]:
        if data_directory := get_data_directory():
            return [data_directory / self.name, self.download_directory]
        return [self.download_directory]

    def find_file(self, file: str) -> Path | None:
        """Return the local path of `file`, or None if it is not on this machine."""
        if not is_safe_relative_path(file):
            raise RestabenchError(f"{self.name}: {file!r} must be a plain relative path.")
        candidates = (directory / file for directory in self._search_directories)
        return next((path for path in candidates if path.is_file()), None)

    def glob_files(self, pattern: str) -> list[str]:
        """List the files on this machine that match the glob `pattern`."""
        matches = {
            path.relative_to(directory).as_posix()
            for directory in self._search_directories
            for path in directory.glob(pattern)
        }
        return sorted(matches)

    def list_missing_files(self, files: Iterable[str] | None = None) -> list[str]:
        """List those of `files` that are not on this machine. The default is all listed files."""
        requested = self.downloads.files if files is None else dict.fromkeys(files)
        return [file for file in requested if not self.find_file(file)]

    def fetch(self, files: Iterable[str] | None = None, verbose: bool = True) -> dict[str, Path]:
        """Return the local path of each of `files`, downloading it if necessary.

        Parameters
        ----------
        files : relative paths. The default is all listed files.
        verbose : whether to announce a download on standard error
        """
        requested = list(self.downloads.files if files is None else files)
        missing_files = self.list_missing_files(requested)
        if missing_files and verbose:
            amount = f"{len(missing_files)} of its files"
            if self.downloads.size and len(missing_files) == len(self.downloads.files):
                amount = self.downloads.size
            print(
                f"Downloading {self.name} ({amount}) into {self.download_directory}",
                file=sys.stderr,
            )
        for file in missing_files:
            self._download_file(file)
        return {file: self.find_file(file) or self.download_directory / file for file in requested}

    def request_sizes(self, files: Sequence[str]) -> dict[str, int | None]:
        """Ask the server for the size of each of `files`, in bytes.

        A file that the server does not have is omitted. A size that it does not report is None.
        """
        import requests

        send_head_request = partial(
            requests.head,
            headers={"Accept-Encoding": "identity"},
            timeout=TIMEOUT_S,
            allow_redirects=True,
        )
        try:
            with ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as pool:
                responses = list(pool.map(send_head_request, map(self._get_url, files)))
        except OSError as error:
            raise self._build_error("request the file sizes", error) from error
        sizes = {}
        for file, response in zip(files, responses, strict=True):
            if response.status_code != HTTPStatus.NOT_FOUND:
                length = response.headers.get("Content-Length", "")
                sizes[file] = int(length) if response.ok and length.isdecimal() else None
        return sizes

    def check_disk_space(self, required_bytes: int) -> None:
        """Raise an error unless the download directory has `required_bytes` free."""
        candidates = [self.download_directory, *self.download_directory.parents]
        directory = next(path for path in candidates if path.exists())
        free_bytes = shutil.disk_usage(directory).free
        if required_bytes > free_bytes:
            raise DatasetUnavailableError(
                f"{self.name} requires {format_size(required_bytes)}, but {directory} has only "
                f"{format_size(free_bytes)} free. {_CACHE_HINT}"
            )

    def format_download_hint(self) -> str:
        """Format the sentence that tells a user how to obtain the files."""
        action = f"Run `{self.command}` to download it" if self.command else "Retry the download"
        size = f" ({self.downloads.size})" if self.downloads.size else ""
        return (
            f"{action}{size}, or put the files of {self.downloads.url} in "
            f"$RESTABENCH_DATA/{self.name}."
        )

    def _get_url(self, file: str) -> str:
        overrides = self.downloads.other_urls.items()
        base_url = next(
            (url for pattern, url in overrides if fnmatchcase(file, pattern)), self.downloads.url
        )
        return f"{base_url.rstrip('/')}/{self.downloads.remote_paths.get(file, file)}"

    def _download_file(self, file: str) -> None:
        import pooch
        from filelock import FileLock

        pooch.get_logger().setLevel("WARNING")
        # Pooch renames a download to `file` only once it is complete and its checksum matches.
        client = pooch.Pooch(
            self.download_directory,
            self.downloads.url,
            registry={file: self.downloads.files.get(file)},
            urls={file: self._get_url(file)},
            retry_if_failed=MAX_RETRIES,
        )
        try:
            self.download_directory.mkdir(parents=True, exist_ok=True)
            # Parallel workers request the same files.
            with FileLock(self.download_directory / ".lock"):
                client.fetch(file, downloader=partial(self._attempt_download, file))
        except (OSError, ValueError) as error:
            raise self._build_error(f"download {file}", error) from error

    def _attempt_download(self, file: str, url: str, output_file: str, client: Any) -> None:
        """Act as a pooch downloader. Pooch retries every requests error, so wrap permanent ones."""
        import pooch
        import requests
        from tqdm.auto import tqdm

        with tqdm(
            desc=Path(file).name, unit="B", unit_scale=True, leave=False, disable=None, total=1
        ) as progress_bar:
            downloader = pooch.HTTPDownloader(
                progressbar=progress_bar, timeout=TIMEOUT_S, chunk_size=_CHUNK_BYTES
            )
            try:
                downloader(url, output_file, client)
            except (requests.RequestException, ValueError) as error:
                if _is_transient(error):
                    raise
                raise self._build_error(f"download {file}", error) from error

    def _build_error(self, action: str, error: Exception) -> DatasetUnavailableError:
        is_disk_error = isinstance(error, OSError) and error.errno in _DISK_ERRNOS
        hint = _CACHE_HINT if is_disk_error else self.format_download_hint()
        return DatasetUnavailableError(
            f"{self.name}: could not {action} ({format_cause(error)}). {hint}"
        )


def _is_transient(error: Exception) -> bool:
    """Return whether a request that raised `error` may succeed when it is retried."""
    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        # On a machine that is offline, retries would only delay every run.
        return not any(name in str(error) for name in ("NameResolutionError", "ProxyError"))
    return isinstance(error, requests.exceptions.ChunkedEncodingError)
