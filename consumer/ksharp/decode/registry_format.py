"""Records in Schema Registry's framing: the schema's id, in a prefix or a header, and a payload."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from ksharp.core.rejects import Reject
from ksharp.decode.json_format import parse_json
from ksharp.decode.ports import Format, Registry, Schema, Syntax
from ksharp.decode.rejects import too_many
from ksharp.runtime.records import Record, last_header

# Avro's and Protobuf's parsers cannot be stopped part way, and one byte can become a whole map.
MAX_PAYLOAD_BYTES = 2 * 2**20
SCHEMA_HEADER = "__value_schema_id"
_ID_ENDS = {b"\x00": 5, b"\x01": 17}  # by magic byte: a number, or a GUID


class Frame(NamedTuple):
    schema_id: int | str
    rest: bytes  # what follows the id, wherever that stood
    payload: bytes | None  # the record's value, if the id stood in the header

    @property
    def body(self) -> bytes:
        """The payload of a format that puts nothing after the id."""
        return self.rest if self.payload is None else self.payload


Reader = Callable[[Frame], Any]


def read_frame(value: bytes, record: Record) -> Frame:
    header = last_header(record, SCHEMA_HEADER)
    framed = header or value
    end = _ID_ENDS.get(framed[:1])
    if end is None or len(framed) < end:
        raise Reject(
            "malformed",
            f"expected a schema id in the value's prefix or the header {SCHEMA_HEADER}, "
            f"found {framed[:5].hex(' ')}",
        )
    code = framed[1:end]
    schema_id = str(uuid.UUID(bytes=code)) if framed[0] else int.from_bytes(code)
    return Frame(schema_id, framed[end:], value if header else None)


def framing(
    values: list[bytes | None], records: Sequence[Record]
) -> tuple[list[bytes], list[bytes | None]]:
    """Each record's schema id as it was written, and what follows it, as `Frame.body` does."""
    ids, bodies = [], []
    for value, record in zip(values, records, strict=True):
        header = last_header(record, SCHEMA_HEADER)
        framed = header or value or b""
        end = _ID_ENDS.get(framed[:1], 0)
        ids.append(framed[:end])
        bodies.append(None if not end or len(framed) < end else value if header else framed[end:])
    return ids, bodies


class JsonSchemaFormat(Format):
    """The payload describes itself, so the registry is never asked."""

    syntax: Syntax = "json"

    def parse(self, value: bytes, record: Record) -> Any:
        return parse_json(read_frame(value, record).body)

    def payloads(self, values: list[bytes | None], records: Sequence[Record]) -> list[bytes | None]:
        return framing(values, records)[1]


class RegistryFormat(Format):
    """Each record is read with the schema that it was written with."""

    syntax = None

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
        for record in records:
            with suppress(Reject):
                schema_ids.add(read_frame(record.value() or b"", record).schema_id)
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
        return reader(frame)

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
