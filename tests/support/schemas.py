"""Validation of stored records against the files in schemas/."""

import base64
import json
from pathlib import Path

from jsonschema import Draft202012Validator
from referencing import Registry, Resource

SCHEMAS = Path(__file__).parents[2] / "schemas"
OPEN_FORMATS = "centers", "label", "reject"


def validate(value, name):
    """Check a decoded JSON or msgpack value against NAME.schema.json.

    Users' formats may gain fields, but each field that is written today must be described.
    """
    schemas = {path.name: json.loads(path.read_bytes()) for path in SCHEMAS.glob("*.schema.json")}
    schema = schemas[f"{name}.schema.json"]
    Draft202012Validator.check_schema(schema)
    if name in OPEN_FORMATS:
        _forbid_unnamed_fields(schema)
    resources = [(file, Resource.from_contents(contents)) for file, contents in schemas.items()]
    as_json = json.loads(json.dumps(value, default=lambda data: base64.b64encode(data).decode()))
    Draft202012Validator(schema, registry=Registry().with_resources(resources)).validate(as_json)


def _forbid_unnamed_fields(schema):
    if schema.get("type") == "object" and "properties" in schema:
        schema.setdefault("additionalProperties", False)
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for part in filter(None, [*inner, schema.get("items")]):
        _forbid_unnamed_fields(part)
