"""The generated pages of the manual are current. If not, run `python docs/generate.py`."""

import json
from pathlib import Path

import jsonschema
import pytest

from restabench.paths import get_bundled_directory
from restabench.specs.reference import FILE_TYPES, build_json_schema, render_reference
from restabench.specs.yaml_loader import read_yaml

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
BUNDLED_DIRECTORIES = {
    "spec": ["specs", "benchmark"],
    "model": ["models"],
    "dataset": ["brain", "reviews"],
}


def list_schema_keys(schema):
    definitions = {"": schema, **schema.get("$defs", {})}
    return {name: set(definition.get("properties", ())) for name, definition in definitions.items()}


def test_reference_page_is_current():
    assert (DOCS_DIRECTORY / "spec-reference.md").read_text(encoding="utf-8") == render_reference()


@pytest.mark.parametrize("file_type", FILE_TYPES)
def test_stored_schema_accepts_bundled_files_and_rejects_unknown_keys(file_type):
    schema = json.loads((DOCS_DIRECTORY / f"schema/{file_type}.json").read_text(encoding="utf-8"))
    assert list_schema_keys(schema) == list_schema_keys(build_json_schema(file_type))
    validator = jsonschema.Draft202012Validator(schema)
    directories = map(get_bundled_directory, BUNDLED_DIRECTORIES[file_type])
    paths = [path for directory in directories for path in directory.glob("*.yaml")]
    assert paths
    for path in paths:
        content = read_yaml(path).data
        assert validator.is_valid(content), path
        assert not validator.is_valid({**content, "no_such_key": 1}), path
