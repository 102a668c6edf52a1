"""Strict YAML loading. Every error is reported with its file and line."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from restabench.errors import RestabenchError, format_cause, format_suggestion
from restabench.io.files import read_text
from restabench.paths import format_path

MAX_BYTES = 1_000_000
MAX_NODES = 100_000
MAX_DEPTH = 20
_MAX_REPORTED_ERRORS = 10

# The mapping keys and list indices that lead from the root of a document to a value.
type Location = tuple[str | int, ...]


# The base class of specs and cards: immutable, without type coercion or unknown keys.
# It has no docstring, because docstrings of schemas appear in the generated reference.
class StrictModel(BaseModel):
    model_config = ConfigDict(
        strict=True,
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            for key in data:
                if key not in cls.model_fields:
                    hint = format_suggestion(key, cls.model_fields)
                    raise build_field_error((key,), f"unknown key {key!r}. {hint}")
        return data


def build_field_error(location: Location, message: str) -> PydanticCustomError:
    """Build the error of a model validator, to report `message` at `location` within the model."""
    return PydanticCustomError("located", "{text}", {"text": message, "location": location})


@dataclass(frozen=True)
class YamlDocument:
    """A parsed YAML file. `lines` has the line number, from 1, of every value in `data`."""

    path: Path
    data: dict[str, Any]
    lines: Mapping[Location, int]

    def format_location(self, *location: str | int) -> str:
        """Format `location` as `path:line`, ignoring any parts that are not in the document."""
        resolved: Location = ()
        for part in location:
            # Pydantic's locations also contain the names of union members, which have no line.
            if (*resolved, part) in self.lines:
                resolved = (*resolved, part)
        return f"{format_path(self.path)}:{self.lines[resolved]}"

    def parse[Schema: StrictModel](self, schema: type[Schema]) -> Schema:
        """Validate the data against `schema`. The error lists the first violation on each line."""
        try:
            return schema.model_validate(self.data)
        except ValidationError as error:
            message_by_line: dict[str, str] = {}
            for details in error.errors():
                location = (*details["loc"], *details.get("ctx", {}).get("location", ()))
                message_by_line.setdefault(
                    self.format_location(*location), _format_violation(details)
                )
            messages = [f"{line}: {message}" for line, message in message_by_line.items()]
            raise RestabenchError("\n".join(messages[:_MAX_REPORTED_ERRORS])) from error


class _Loader(yaml.SafeLoader):
    """A safe loader that also reads `1e-3` as a number, which YAML 1.1 reads as a string."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d{1,3}$"), "-+0123456789"
)


def read_yaml(path: Path) -> YamlDocument:
    """Read the mapping in `path`, rejecting duplicate keys and files that exceed the limits."""
    if path.is_file() and (size := path.stat().st_size) > MAX_BYTES:
        raise RestabenchError(
            f"{format_path(path)}: the file has {size:,} bytes, but the limit is {MAX_BYTES:,}. "
            "Move long lists to a separate file."
        )
    return _parse_document(read_text(path), path)


@lru_cache(maxsize=32)  # a suite reads the same dataset card for each spec
def _parse_document(text: str, path: Path) -> YamlDocument:
    file_name = format_path(path)
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if not isinstance(root, yaml.MappingNode):
            raise RestabenchError(f"{file_name}:1: expected lines of the form 'key: value'.")
        lines: dict[Location, int] = {(): root.start_mark.line + 1}
        _record_lines(root, (), lines, file_name)
        return YamlDocument(path, loader.construct_document(root), lines)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise RestabenchError(f"{file_name}:{line}: not valid YAML: {cause}.") from error
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise RestabenchError(f"{file_name}:1: not valid YAML: {format_cause(error)}.") from error


def _record_lines(
    node: yaml.Node, location: Location, lines: dict[Location, int], file_name: str
) -> None:
    """Add the descendants of `node` to `lines`. Aliases are expanded, so the limits count them."""
    if len(lines) > MAX_NODES or len(location) > MAX_DEPTH:
        raise RestabenchError(
            f"{file_name}:{lines[location]}: with aliases expanded, the file exceeds {MAX_NODES:,} "
            f"values or {MAX_DEPTH} levels. Remove nested aliases, or shorten the file."
        )
    # Each child has a key or index, the position where its entry starts, and a value.
    children: list[tuple[str | int, yaml.Mark, yaml.Node]] = []
    if isinstance(node, yaml.MappingNode):
        if not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
            raise RestabenchError(
                f"{file_name}:{lines[location]}: a key must be a scalar. "
                "Quote a value that starts with a brace."
            )
        children = [(key.value, key.start_mark, value) for key, value in node.value]
    elif isinstance(node, yaml.SequenceNode):
        children = [(index, item.start_mark, item) for index, item in enumerate(node.value)]
    for key, start_mark, child in children:
        child_location, line = (*location, key), start_mark.line + 1
        if child_location in lines:
            raise RestabenchError(
                f"{file_name}:{line}: duplicate key {key!r}, first given on line "
                f"{lines[child_location]}. Remove one."
            )
        lines[child_location] = line
        _record_lines(child, child_location, lines, file_name)


def _format_violation(details: ErrorDetails) -> str:
    key, value = _find_innermost_key(details["loc"]), details["input"]
    match details["type"]:
        case "located":
            return details["msg"]
        case "missing":
            return f"the key {key!r} is missing. Add it."
        case "literal_error":
            choices = re.findall(r"'([^']*)'", details["ctx"]["expected"])
            return f"unknown value {value!r} for {key!r}. {format_suggestion(value, choices)}"
        case "value_error":
            message = str(details["ctx"]["error"])
            return message if not key or message.startswith(f"{key} ") else f"{key}: {message}"
        case "string_type" if not isinstance(value, list | dict | None):
            return f"{key!r} must be a string, but was parsed as {value!r}. Put it in quotes."
    constraint = details["msg"].replace("Input should", "should").replace("List should", "should")
    return f"{key!r} {constraint}, but is {value!r:.80}."


def _find_innermost_key(location: Location) -> str:
    """Return the last YAML key of a pydantic `location`, skipping the names of union members."""
    for part in map(str, reversed(location)):
        if re.fullmatch(r"[a-z]\w*", part) and part not in ("str", "float", "int"):
            return part
    return ""
