"""Writing a site into a directory that may also contain the user's files."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from restabench.errors import RestabenchError
from restabench.io.files import atomic_write
from restabench.paths import format_path

MANIFEST = ".restabench-site.json"
DOWNLOAD_DIRECTORY = "files"

# Other manifest entries are ignored, so that an edited manifest cannot delete files elsewhere.
_SITE_FILE_PATTERN = re.compile(rf"(?:{DOWNLOAD_DIRECTORY}/)?\w[\w.-]*")
_PAGE_SIGNATURE = " · restabench</title>"


class SiteDirectory:
    """The site at `path`. Its manifest lists the generated files, and fingerprints their inputs."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._generated_names: set[str] = set()
        self._fingerprint = None
        with suppress(OSError, ValueError, KeyError, TypeError):  # missing or corrupt
            manifest = json.loads((path / MANIFEST).read_bytes())
            self._generated_names = set(filter(_SITE_FILE_PATTERN.fullmatch, manifest["files"]))
            self._fingerprint = manifest["stamp"]
        self._is_recovered = not self._generated_names and os.path.lexists(path / MANIFEST)
        if self._is_recovered:
            self._generated_names, self._fingerprint = self._find_linked_files(), None

    def is_current(self, fingerprint: str) -> bool:
        """Return whether the site is complete, and was built from inputs with `fingerprint`."""
        return fingerprint == self._fingerprint and all(
            (self._path / name).exists() for name in self._generated_names
        )

    def write(self, files: Mapping[str, bytes], fingerprint: str) -> None:
        """Replace the generated files with `files`, the content of each by its relative path.

        `fingerprint` identifies their inputs. Raises `RestabenchError` before any change if a file
        that is not in the manifest would be overwritten.
        """
        for name in files.keys() - self._generated_names:
            if self._is_user_file(name):
                raise RestabenchError(
                    f"{format_path(self._path / name)}: the report would overwrite this file, "
                    "which it did not write. Move the file, or choose another site directory."
                )
        try:
            # List the new files first, so that the next build can replace them if this one fails.
            self._write_manifest([*self._generated_names, *files], fingerprint=None)
            (self._path / DOWNLOAD_DIRECTORY).mkdir(exist_ok=True)
            for name in self._generated_names | files.keys():
                (self._path / name).unlink(missing_ok=True)
            for name, content in files.items():
                (self._path / name).write_bytes(content)
            self._write_manifest(files, fingerprint)
        except OSError as error:
            message = f"{format_path(self._path)}: cannot write the site: {error.strerror}."
            if isinstance(error, PermissionError | FileExistsError | NotADirectoryError):
                message += " Choose a writable directory."
            raise RestabenchError(message) from error

    def _is_user_file(self, name: str) -> bool:
        """Return whether `name`, which the manifest does not list, must not be overwritten."""
        path = self._path / name
        if self._is_recovered and path.is_file():
            # A crash that empties the manifest can also empty pages, and so hide their downloads.
            return path.stat().st_size > 0 and not name.startswith(f"{DOWNLOAD_DIRECTORY}/")
        return os.path.lexists(path)

    def _find_linked_files(self) -> set[str]:
        """Recover an empty or corrupt manifest, by following the links of the generated pages."""
        names, pending = set(), {"index.html"}
        while pending:
            name = pending.pop()
            with suppress(OSError):
                page = (self._path / name).read_text("utf-8", errors="replace")
                if _PAGE_SIGNATURE in page:
                    links = set(re.findall(rf'<a href="({_SITE_FILE_PATTERN.pattern})["#]', page))
                    names |= {name, *(link for link in links if "/" in link)}
                    pending |= {link for link in links if link not in names}
        return names

    def _write_manifest(self, names: Iterable[str], fingerprint: str | None) -> None:
        with atomic_write(self._path / MANIFEST) as file:
            file.write(json.dumps({"stamp": fingerprint, "files": sorted(set(names))}).encode())
