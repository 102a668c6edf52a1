"""Finding and parsing specs and suites."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from restabench.analyses.specs import Spec
from restabench.errors import RestabenchError, format_suggestion
from restabench.paths import SPEC_SUFFIX
from restabench.registries.kinds import KINDS
from restabench.registries.lazy import import_object
from restabench.specs.catalog import find_yaml, get_file_name, list_bundled_files
from restabench.specs.suite import Suite
from restabench.specs.yaml_loader import MAX_DEPTH, YamlDocument, read_yaml


class _MappingDocument(YamlDocument):
    """A spec that was given as a mapping. It has no lines, so its locations are subscripts."""

    def format_location(self, *location: str | int) -> str:
        text = "spec"
        value: Any = self.data
        for part in location:
            items = dict(enumerate(value)) if isinstance(value, list) else value
            if isinstance(items, dict) and part in items:
                text, value = f"{text}[{part!r}]", items[part]
        return text


@dataclass(frozen=True)
class SpecFile:
    """A parsed spec. `name` is that of its file, and `document` has its line numbers."""

    name: str
    spec: Spec
    document: YamlDocument

    @property
    def directory(self) -> Path:
        """Where the spec's relative paths start."""
        return self.document.path.parent

    @property
    def path(self) -> Path | None:
        """The spec's file, or None if it was given as a mapping."""
        return None if isinstance(self.document, _MappingDocument) else self.document.path


@dataclass(frozen=True)
class SuiteFile:
    """A parsed suite. `document` has its line numbers."""

    suite: Suite
    document: YamlDocument


def find_spec(reference: str | Path, suite_path: Path | None = None) -> SpecFile | SuiteFile:
    """Read the spec or suite that `reference` names.

    `suite_path` is the suite that lists it. Specs beside that file, or in a sibling `specs`
    directory, take precedence over bundled ones.
    """
    base = suite_path and suite_path.parent
    named_paths = list_bundled_files("benchmark") | list_bundled_files("specs")
    if base:
        nearby = [*base.parent.glob(f"specs/*{SPEC_SUFFIX}"), *base.glob(f"*{SPEC_SUFFIX}")]
        named_paths |= {get_file_name(path): path for path in nearby if path != suite_path}
    document = read_yaml(find_yaml(reference, base, "spec", named_paths))
    if document.data.get("kind") == "suite":
        return SuiteFile(document.parse(Suite), document)
    return SpecFile(get_file_name(document.path), _parse_spec(document), document)


def parse_spec_mapping(mapping: Mapping[str, Any]) -> SpecFile:
    """Parse `mapping`, which has the keys of a spec's file, and optionally a `name`.

    The default name is the kind. Relative paths start from the working directory.
    """
    data = _convert_value(mapping)
    if data.get("kind") == "suite":
        raise RestabenchError("spec['kind']: a suite must be a file. Pass its name or path.")
    name = data.pop("name", None)
    document = _MappingDocument(Path.cwd() / "spec", data, {})
    spec = _parse_spec(document)
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise RestabenchError(f"spec['name'] must be a non-empty string, got {name!r:.80}.")
    return SpecFile(name or spec.kind, spec, document)


def _convert_value(value: Any, depth: int = 0) -> Any:
    """Convert tuples, ranges, paths and NumPy values to the types that YAML would give."""
    if depth > MAX_DEPTH:
        raise RestabenchError(f"spec is nested more than {MAX_DEPTH} levels deep.")
    if isinstance(value, Mapping):
        return {str(key): _convert_value(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_convert_value(item, depth + 1) for item in value]
    if isinstance(value, PathLike):
        return fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _parse_spec(document: YamlDocument) -> Spec:
    kind = document.data.get("kind")
    if not isinstance(kind, str) or kind not in KINDS:
        raise RestabenchError(f"{document.format_location('kind')}: {_describe_invalid_kind(kind)}")
    return document.parse(import_object(KINDS[kind].spec))


def _describe_invalid_kind(kind: object) -> str:
    problem = "the key 'kind' is missing" if kind is None else f"unknown kind {kind!r}"
    if spec_path := list_bundled_files("specs").get(str(kind)):
        intended_kind = read_yaml(spec_path).data["kind"]
        return f"{problem}. That is a spec's name. Did you mean {intended_kind!r}?"
    return f"{problem}. {format_suggestion(kind, [*KINDS, 'suite'])}"
