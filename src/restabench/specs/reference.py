"""The JSON Schemas of the YAML files, and the reference page that is made from them."""

import json
from collections.abc import Iterator
from functools import reduce
from operator import or_
from typing import Any

from pydantic import TypeAdapter

from restabench.influence.specs import ReviewCard
from restabench.specs.dataset_card import DatasetCard
from restabench.specs.kinds import KINDS, Suite
from restabench.specs.model_card import ModelCard
from restabench.specs.yaml_loader import StrictModel

Schema = dict[str, Any]

FILE_TYPES: dict[str, list[type[StrictModel]]] = {
    "spec": [*KINDS.values(), Suite],
    "model": [ModelCard],
    "dataset": [DatasetCard, ReviewCard],
}
_TYPE_NAMES = {"string": "text", "integer": "whole number", "boolean": "true or false"}
_HEAD = """# Reference: specs, suites and cards

Made by `restabench schema --markdown`. Where a key takes "one or more", a single value needs no
brackets. `restabench schema spec`, `model` and `dataset` print the JSON Schemas that are also in
[schema/](schema/).
"""


def build_json_schema(file: str) -> Schema:
    schema = TypeAdapter(reduce(or_, FILE_TYPES[file])).json_schema()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def render_reference() -> str:
    lines = [_HEAD]
    for file, classes in FILE_TYPES.items():
        schema = build_json_schema(file)
        parts = {schema.get("title"): schema, **schema.get("$defs", {})}
        names = dict.fromkeys([*(one.__name__ for one in classes), *schema.get("$defs", {})])
        lines.append(f"## {file.capitalize()} files\n")
        lines += [line for name in names if parts[name] for line in _section(name, parts[name])]
    return "\n".join(lines)


def _section(name: str, schema: Schema) -> Iterator[str]:
    kind = schema["properties"].get("kind", {}).get("const")
    yield f"### `kind: {kind}`\n" if kind else f"### {name}\n"
    if "description" in schema:
        yield schema["description"] + "\n"
    yield "| Key | Takes | Default | Meaning |\n|---|---|---|---|"
    for key, field in schema["properties"].items():
        if key == "kind" and kind:
            continue
        default = "required" if key in schema.get("required", ()) else ""
        if field.get("default") not in (None, "", [], {}):
            default = f"`{json.dumps(field['default']).replace(chr(34), '')}`"
        meaning = " ".join(field.get("description", "").split())
        yield f"| `{key}` | {_takes(field)} | {default} | {meaning} |"
    yield ""


def _takes(field: Schema) -> str:
    if "$ref" in field:
        name = field["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if options := [one for one in field.get("anyOf", ()) if one.get("type") != "null"]:
        if len(options) == 2 and options[1].get("items") == options[0]:
            return f"one or more: {_takes(options[0])}"
        return " or ".join(map(_takes, options))
    if "enum" in field or "const" in field:
        return ", ".join(f"`{value}`" for value in field.get("enum") or [field["const"]])
    if field.get("type") == "array":
        return f"list of {_takes(field['items'])}"
    if field.get("type") == "object":
        return "mapping"
    name = field.get("type", "anything")
    return _TYPE_NAMES.get(name) or name
