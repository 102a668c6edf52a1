"""Regenerate `spec-reference.md` and the JSON Schemas in `schema/` from the source code."""

import json
from pathlib import Path

from restabench.specs.reference import FILE_TYPES, build_json_schema, render_reference

DOCS_DIRECTORY = Path(__file__).parent
SCHEMA_DIRECTORY = DOCS_DIRECTORY / "schema"

(DOCS_DIRECTORY / "spec-reference.md").write_text(render_reference(), encoding="utf-8")
SCHEMA_DIRECTORY.mkdir(exist_ok=True)
for file_type in FILE_TYPES:
    schema_text = json.dumps(build_json_schema(file_type), indent=1) + "\n"
    (SCHEMA_DIRECTORY / f"{file_type}.json").write_text(schema_text, encoding="utf-8")
