"""Generates the JSON Schemas in schemas/ from the Structs, and validates records against them."""

import base64
import inspect
import json
import re
import sys
from pathlib import Path

import msgspec
from jsonschema import Draft202012Validator

from ksharp.stored import progress
from ksharp.stored.baselines import BaselinePart, StoredTable
from ksharp.stored.cells import Cells
from ksharp.stored.commands import CommandRecord
from ksharp.stored.document import Document
from ksharp.stored.estimator import SavedEstimator
from ksharp.stored.events import Event
from ksharp.stored.labels import LabelRecord
from ksharp.stored.merger_status import MergerStatus
from ksharp.stored.rejects import RejectHeaders
from ksharp.stored.sample import SampleRows
from ksharp.stored.state.entries import Manifest
from ksharp.stored.state.ledger import StoredLedger
from ksharp.stored.state.model import StoredModel
from ksharp.stored.state.state import Pin
from ksharp.stored.summaries import SummaryRecord
from ksharp.stored.tally import Omissions

SCHEMAS = Path(__file__).parents[2] / "schemas"
FORMATS = {
    "baselines": [BaselinePart],
    "cells": [Cells],
    "centers": [Document],
    "command": [CommandRecord],
    "estimator": [SavedEstimator],
    "event": [Event],
    "label": [LabelRecord],
    "merger-status": [MergerStatus],
    "progress": [*progress.ProgressRecord.__subclasses__(), progress.ProgressRecord],
    "reject": [RejectHeaders],
    "sample": [SampleRows],
    "state-hour": [StoredTable],
    "state-ledger": [StoredLedger],
    "state-manifest": [Manifest],
    "state-model": [StoredModel],
    "state-pin": [Pin],
    "summary": [SummaryRecord],
}
# Every release has written these, so users may rely on them, though ksharp reads without them.
_ALWAYS_WRITTEN = {
    "Document": [
        "k",
        "weight",
        "cost_bound",
        *Omissions.__struct_fields__,
        "drift",
        "born",
        "retired",
    ],
    "Drift": ["center_shift", "fit_ratio"],
    "Event": ["keywords", "examples"],
    "LabelRecord": ["row", "model", "version", "cluster", "distance", "outlier_score", "reason"],
}
_COMMENTED_FIELD = re.compile(r"(?m)^(?:    # (.+)\n)?    (\w+): [^#\n]+(?:# (.+))?$")


def generated(name):
    references, definitions = msgspec.json.schema_components(FORMATS[name])
    structs = {
        title: kind
        for module_name, module in list(sys.modules.items())
        if module_name.startswith("ksharp.")
        for title, kind in vars(module).items()
        if title in definitions and isinstance(kind, type) and issubclass(kind, msgspec.Struct)
    }
    for title, definition in definitions.items():
        _annotate(definition, structs[title])
    if len(references) == 1:
        root = definitions.pop(FORMATS[name][0].__name__)
    else:
        root = {"anyOf": list(references)}
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **root}
    return json.dumps(schema | ({"$defs": definitions} if definitions else {}), indent=2) + "\n"


def _annotate(definition, kind):
    properties = definition["properties"]
    stored_names = dict(zip(kind.__struct_fields__, kind.__struct_encode_fields__, strict=True))
    for above, field, beside in _COMMENTED_FIELD.findall(inspect.getsource(kind)):
        if field in stored_names and (above or beside):
            properties[stored_names[field]]["description"] = f"{above or beside}."
    if hasattr(kind, "NEWEST"):
        properties["schema"]["maximum"] = kind.NEWEST
    definition["required"] += _ALWAYS_WRITTEN.get(kind.__name__, [])


def write_schemas():
    for name in FORMATS:
        (SCHEMAS / f"{name}.schema.json").write_text(generated(name), encoding="utf-8")


def validate(value, name, *, strict=True):
    """Check a decoded JSON or msgpack value against NAME.schema.json.

    Formats may gain fields, but under `strict` each field of the value must be described.
    """
    schema = json.loads((SCHEMAS / f"{name}.schema.json").read_bytes())
    Draft202012Validator.check_schema(schema)
    for part in [schema, *schema.get("$defs", {}).values()]:
        if strict and "properties" in part:
            part.setdefault("additionalProperties", False)
    as_json = json.loads(json.dumps(value, default=lambda data: base64.b64encode(data).decode()))
    Draft202012Validator(schema).validate(as_json)
