"""Records in Schema Registry's framing: the schema's id, in a prefix or a header, and a payload."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ksharp.core.deferred import objects
from ksharp.core.rejects import Reject
from ksharp.decode.json_format import parse_json
from ksharp.decode.ports import Format, Registry, Schema, Syntax
from ksharp.decode.rejects import too_many
from ksharp.decode.transcoder import Transcoder
from ksharp.limits import MAX_RECORD_BYTES
from ksharp.runtime.records import Record, headers_of, last_header

# Avro's and Protobuf's parsers cannot be stopped part way, and one byte can become a whole map.
MAX_PAYLOAD_BYTES = 2 * 2**20
SCHEMA_HEADER = "__value_schema_id"
_ID_ENDS = {b"\x00": 5, b"\x01": 17}  # by magic byte: a number, or a GUID

_Head = tuple[bytes, int]  # what names a record's schema, and where its payload starts in the value


class Frame(NamedTuple):
    schema_id: int | str
    rest: bytes  # what follows the id, wherever that stood
    payload: bytes | None  # the record's value, if the id stood in the header

    @property
    def body(self) -> bytes:
        """The payload of a format that puts nothing after the id."""
        return self.rest if self.payload is None else self.payload


class Reader(NamedTuple):
    """What a schema compiles to."""

    read: Callable[[Frame], Any]
    transcoder: Callable[[bytes], Transcoder | None]  # by what follows the id in a record's head


def read_frame(value: bytes, record: Record) -> Frame:
    header = last_header(record, SCHEMA_HEADER)
    return Frame(*_split(header or value), value if header else None)


def _split(framed: bytes) -> tuple[int | str, bytes]:
    """The schema's id, and what follows it."""
    end = _ID_ENDS.get(framed[:1])
    if end is None or len(framed) < end:
        raise Reject(
            "malformed",
            f"expected a schema id in the value's prefix or the header {SCHEMA_HEADER}, "
            f"found {framed[:5].hex(' ')}",
        )
    code = framed[1:end]
    return str(uuid.UUID(bytes=code)) if framed[0] else int.from_bytes(code), framed[end:]


def _within(values: list[bytes | None], most_bytes: int) -> list[bytes | None]:
    return [value if value and len(value) <= most_bytes else None for value in values]


def _by_head(
    values: list[bytes | None], records: Sequence[Record], *, indexed: bool = False
) -> dict[_Head, list[int]]:
    """The records that are framed alike. Those with no value are left out.

    A head is `indexed` if Protobuf's list of positions follows the id.
    """
    groups: defaultdict[_Head, list[int]] = defaultdict(list)
    usual, members = b"", list[int]()
    for place, (value, headers) in enumerate(zip(values, map(headers_of, records), strict=True)):
        if not value:
            continue
        if headers and (header := dict(headers).get(SCHEMA_HEADER)):
            groups[header, 0].append(place)
        elif usual and value.startswith(usual):
            members.append(place)
        else:
            end = _ID_ENDS.get(value[:1], 1)
            end += 1 + int.from_bytes(value[end : end + 1]) // 2 if indexed else 0
            members = groups[value[:end], end]
            members.append(place)
            usual = value[:end] if len(value) >= end else b""
    return groups


def _payloads(
    values: list[bytes | None],
    groups: dict[_Head, list[int]],
    convert: Callable[[int | str, bytes, list[bytes]], Sequence[bytes | None]],
) -> list[bytes | None]:
    """`convert` is given a schema's id, the rest of the head, and the payloads that follow it."""
    found = np.full(len(values), None)
    framed: Any = values
    for (head, start), members in groups.items():
        with suppress(Reject):
            found[members] = objects(convert(*_split(head), [framed[at][start:] for at in members]))
    payloads: list[bytes | None] = found.tolist()
    return payloads


class JsonSchemaFormat(Format):
    """The payload describes itself, so the registry is never asked."""

    syntax: Syntax = "json"

    def parse(self, value: bytes, record: Record) -> Any:
        return parse_json(read_frame(value, record).body)

    def payloads(self, values: list[bytes | None], records: Sequence[Record]) -> list[bytes | None]:
        groups = _by_head(_within(values, MAX_RECORD_BYTES), records)
        return _payloads(values, groups, lambda _, __, bodies: bodies)


class RegistryFormat(Format):
    """Each record is read with the schema that it was written with."""

    syntax: Syntax = "transcoded"

    def __init__(
        self, kind: str, registry: Registry, compile_reader: Callable[[Schema], Reader]
    ) -> None:
        self._kind = kind
        self._registry = registry
        self._compile_reader = compile_reader
        self._cached_reader = lru_cache(maxsize=256)(self._fetch_reader)
        self._readers: dict[int | str, Reader | Reject] = {}

    def fetch_schemas(self, records: Sequence[Record]) -> None:
        """Only these records can be parsed, until the next call."""
        schema_ids = set()
        for head, _ in _by_head([record.value() for record in records], records):
            with suppress(Reject):
                schema_ids.add(_split(head)[0])
        self._readers = {}
        for schema_id in schema_ids:
            try:
                self._readers[schema_id] = self._cached_reader(schema_id)
            except Reject as unknown:
                self._readers[schema_id] = unknown

    def parse(self, value: bytes, record: Record) -> Any:
        if len(value) > MAX_PAYLOAD_BYTES:
            raise too_many("bytes", MAX_PAYLOAD_BYTES, len(value))
        frame = read_frame(value, record)
        reader = self._readers[frame.schema_id]
        if isinstance(reader, Reject):
            raise reader.at()
        return reader.read(frame)

    def payloads(self, values: list[bytes | None], records: Sequence[Record]) -> list[bytes | None]:
        indexed = self._kind == "PROTOBUF"
        groups = _by_head(_within(values, MAX_PAYLOAD_BYTES), records, indexed=indexed)
        return _payloads(values, groups, self._transcoded)

    def _transcoded(
        self, schema_id: int | str, rest: bytes, bodies: list[bytes]
    ) -> list[bytes | None]:
        reader = self._readers[schema_id]
        transcoder = None if isinstance(reader, Reject) else reader.transcoder(rest)
        return transcoder.to_msgpack(bodies) if transcoder else [None] * len(bodies)

    def _fetch_reader(self, schema_id: int | str) -> Reader | Reject:
        """What it returns is cached. An unknown id raises, since it may yet be registered."""
        schema = self._registry.schema(schema_id)
        if schema is None:
            raise Reject("malformed", f"expected an id that the registry knows, found {schema_id}")
        if schema.kind != self._kind:
            return Reject(
                "malformed", f"expected schema {schema_id} to be {self._kind}, found {schema.kind}"
            )
        try:
            return self._compile_reader(schema)
        except Reject as reject:
            return reject
