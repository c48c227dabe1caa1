"""Avro payloads to plain values."""

import io
import json
from dataclasses import replace
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from ksharp.core.rejects import Reject
from ksharp.decode.ports import Schema
from ksharp.decode.registry_format import MAX_PAYLOAD_BYTES, Frame, Reader
from ksharp.decode.rejects import too_many
from ksharp.decode.transcoder import FLOAT32, FLOAT64, Field, Flag, Kind, Transcoder
from ksharp.limits import MAX_NESTING

_UNSUPPORTED = Field(Kind.UNSUPPORTED)
_PRIMITIVES = {
    "null": Field(Kind.NULL),
    "boolean": Field(Kind.BOOLEAN),
    "int": Field(Kind.ZIGZAG),
    "long": Field(Kind.ZIGZAG),
    "float": Field(Kind.LITTLE, tag=FLOAT32, size=4),
    "double": Field(Kind.LITTLE, tag=FLOAT64, size=8),
    "string": Field(Kind.TEXT),
    "bytes": Field(Kind.BYTES),
}
_DAY_S = 86_400
# Within these ranges, fastavro can convert a value.
_LOGICAL = {
    "long-timestamp-millis": Field(Kind.TIME, size=10**3, low=0),
    "long-timestamp-micros": Field(Kind.TIME, size=10**6, low=0),
    **{
        name: Field(Kind.ZIGZAG, low=low, high=end - 1, flags=Flag.OPAQUE)
        for name, low, end in (
            ("int-date", -(10**5), 10**6),
            ("int-time-millis", 0, _DAY_S * 10**3),
            ("long-time-micros", 0, _DAY_S * 10**6),
            ("long-local-timestamp-millis", 0, 10**14),
            ("long-local-timestamp-micros", 0, 10**17),
        )
    },
}
_DECIMAL_BYTES = 64


def avro_reader(schema: Schema) -> Reader:
    named: dict[str, Any] = {}
    try:
        for _, text in schema.imports:
            fastavro.parse_schema(_load(text), named)
        # Only a parsed record carries the named types along. It adds no bytes to its one field.
        root = {"name": "root", "type": _load(schema.text)}
        wrapper = {"type": "record", "name": "KsharpRoot", "fields": [root]}
        parsed = fastavro.parse_schema(wrapper, named)
    except Exception as error:  # fastavro's errors share no base class
        raise Reject("malformed", f"expected an Avro schema, found {error!r:.200}") from None
    written = named["KsharpRoot"]["fields"][0]["type"]
    _check_bounded(written, named, MAX_NESTING)
    transcoder = Transcoder(_field(written, named, {}), protobuf=False)

    def read(frame: Frame) -> Any:
        stream = io.BytesIO(frame.body)
        try:
            document: Any = fastavro.schemaless_reader(stream, parsed)
        except Exception as error:
            raise _unlike(frame, f"bytes that do not fit it ({type(error).__name__})") from None
        if stream.read(1):
            raise _unlike(frame, "bytes left over")
        return document["root"]

    return Reader(read, lambda _: transcoder)


def _load(text: str) -> Any:
    """A UUID stays the text that it is, which a condition can match and a model be named by."""
    uuid = "logicalType", "uuid"
    return json.loads(
        text, object_pairs_hook=lambda pairs: dict(one for one in pairs if one != uuid)
    )


def _field(node: Any, named: dict[str, Any], known: dict[str, Field]) -> Field:
    """`known` gathers the named types, so that each is described once."""
    if isinstance(node, list):
        return Field(Kind.UNION, [_field(branch, named, known) for branch in node])
    if isinstance(node, str):
        if node in named and node not in known:
            known[node] = _field(named[node], named, known)
        return known.get(node) or _PRIMITIVES.get(node, _UNSUPPORTED)
    if (logical := f"{node['type']}-{node.get('logicalType')}") in LOGICAL_READERS:
        return _logical(logical, node)
    match node:
        case {"type": "record" | "error", "fields": fields}:
            named_fields = [
                replace(_field(one["type"], named, known), name=one["name"]) for one in fields
            ]
            return (
                Field(Kind.RECORD, named_fields)
                if all(type(one.name) is str for one in named_fields)
                else _UNSUPPORTED
            )
        case {"type": "array", "items": item}:
            return Field(Kind.LIST, [_field(item, named, known)])
        case {"type": "map", "values": item}:
            return Field(Kind.MAP, [_field(item, named, known)])
        case {"type": "enum", "symbols": symbols}:
            return Field(Kind.ENUM, [Field(Kind.NULL, name=symbol) for symbol in symbols])
        case {"type": "fixed", "size": int(size)} if 0 <= size <= MAX_PAYLOAD_BYTES:
            return Field(Kind.FIXED, size=size)
    return _PRIMITIVES.get(str(node["type"]), _UNSUPPORTED)


def _logical(name: str, node: dict[str, Any]) -> Field:
    match node:
        case {"logicalType": "decimal", "precision": int(digits)} if 0 < digits < 1000:
            size = node.get("size", 0)
            kind = Kind.BYTES if node["type"] == "bytes" else Kind.FIXED
            if (
                type(size) is int
                and 0 <= size <= _DECIMAL_BYTES
                and node.get("scale", 0) in range(digits + 1)
            ):
                return Field(kind, size=size, high=_DECIMAL_BYTES, flags=Flag.OPAQUE)
    return _LOGICAL.get(name, _UNSUPPORTED)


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
