"""Resolving the `"module:name"` strings of the registries."""

from pkgutil import resolve_name
from typing import Any


def import_object(reference: str) -> Any:
    """Import the object that `reference` names, as `"package.module:name"`."""
    return resolve_name(reference)
