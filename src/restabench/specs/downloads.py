"""The schema of a card's `downloads`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from restabench.io.files import is_safe_relative_path
from restabench.specs.fields import Name
from restabench.specs.yaml_loader import StrictModel, build_field_error

Checksum = Annotated[str, Field(pattern=r"^([0-9a-f]{64}|sha1:[0-9a-f]{40}|md5:[0-9a-f]{32})$")]


class Downloads(StrictModel):
    url: Name
    """The base URL, to which each file's path is appended."""
    files: dict[str, Checksum | None] = {}
    """Each file's path, with its SHA-256 if it is known (or `sha1:...`, or `md5:...`)."""
    remote_paths: dict[str, str] = {}
    """The path under the base URL, for each file whose local path differs from it."""
    other_urls: dict[str, str] = {}
    """Another base URL, for the files that match a pattern with `*`."""
    on_request: bool = False
    """If true, only `restabench fetch` downloads the files."""
    size: str = ""
    """The download size, as text for messages."""

    @model_validator(mode="after")
    def _check_paths(self) -> Self:
        for path in self.files:
            if not is_safe_relative_path(path):
                raise build_field_error(("files", path), f"{path!r} must be a plain relative path.")
        return self
