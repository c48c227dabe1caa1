"""Avro payloads to plain values."""

import io
import json
from typing import Any

import fastavro

from ksharp.core.rejects import Reject
from ksharp.decode.ports import Schema
from ksharp.decode.registry_format import Frame, Reader
from ksharp.decode.rejects import too_many
from ksharp.limits import MAX_NESTING


def avro_reader(schema: Schema) -> Reader:
    named: dict[str, Any] = {}
    try:
        for _, text in schema.imports:
            fastavro.parse_schema(json.loads(text), named)
        # Only a parsed record carries the named types along. It adds no bytes to its one field.
        root = {"name": "root", "type": json.loads(schema.text)}
        wrapper = {"type": "record", "name": "KsharpRoot", "fields": [root]}
        parsed = fastavro.parse_schema(wrapper, named)
    except Exception as error:  # fastavro's errors share no base class
        raise Reject("malformed", f"expected an Avro schema, found {error!r:.200}") from None
    _check_bounded(named["KsharpRoot"]["fields"][0]["type"], named, MAX_NESTING)

    def read(frame: Frame) -> Any:
        stream = io.BytesIO(frame.body)
        try:
            document: Any = fastavro.schemaless_reader(stream, parsed)
        except Exception as error:
            raise _unlike(frame, f"bytes that do not fit it ({type(error).__name__})") from None
        if stream.read(1):
            raise _unlike(frame, "bytes left over")
        return document["root"]

    return read


def _unlike(frame: Frame, found: str) -> Reject:
    return Reject("malformed", f"expected Avro of schema {frame.schema_id}, found {found}")


def _check_bounded(node: Any, named: dict[str, Any], levels: int) -> bool:
    """Whether the type takes up any bytes.

    Refuses the schemas under which a few bytes would overflow the parser's stack (recursive ones)
    or claim endless items (arrays of a type that takes up none).
    """
    if levels < 0:
        raise too_many("levels of nesting in an Avro schema", MAX_NESTING)
    match node:
        case str():
            return _check_bounded(named[node], named, levels) if node in named else node != "null"
        case list():
            for branch in node:
                _check_bounded(branch, named, levels)
        case {"type": "record" | "error", "fields": fields}:
            return sum(_check_bounded(field["type"], named, levels - 1) for field in fields) > 0
        case {"type": "array", "items": items} if not _check_bounded(items, named, levels - 1):
            raise Reject("too_large", "expected a bounded Avro schema, found an array of nothing")
        case {"type": "map", "values": values}:
            _check_bounded(values, named, levels - 1)
        case {"type": "null"} | {"type": "fixed", "size": 0}:
            return False
    return True
