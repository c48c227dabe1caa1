"""Protobuf payloads to plain values."""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC
from functools import cache
from operator import attrgetter
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

from ksharp.core.rejects import Reject
from ksharp.decode.ports import Schema
from ksharp.decode.protoc import compile_text
from ksharp.decode.registry_format import Frame, Reader
from ksharp.decode.transcoder import (
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT32,
    UINT64,
    Field,
    Flag,
    Kind,
    Transcoder,
)

# Room for the list of positions that names a message, however deeply it is declared.
_INDEX_BYTES = 128
_FILE_NAME = re.compile(r"[\w/.-]{1,200}\.proto")
_TIMESTAMP, _WRAPPERS = "google.protobuf.Timestamp", "google/protobuf/wrappers.proto"
_INT32 = Field(Kind.VARINT, low=-(2**31), high=2**31 - 1)
_SCALARS = {
    FieldDescriptor.TYPE_DOUBLE: Field(Kind.LITTLE, tag=FLOAT64, size=8),
    FieldDescriptor.TYPE_FLOAT: Field(Kind.LITTLE, tag=FLOAT32, size=4),
    FieldDescriptor.TYPE_FIXED64: Field(Kind.LITTLE, tag=UINT64, size=8),
    FieldDescriptor.TYPE_FIXED32: Field(Kind.LITTLE, tag=UINT32, size=4),
    FieldDescriptor.TYPE_SFIXED64: Field(Kind.LITTLE, tag=INT64, size=8),
    FieldDescriptor.TYPE_SFIXED32: Field(Kind.LITTLE, tag=INT32, size=4),
    FieldDescriptor.TYPE_INT64: Field(Kind.VARINT),
    FieldDescriptor.TYPE_INT32: _INT32,
    FieldDescriptor.TYPE_ENUM: _INT32,
    FieldDescriptor.TYPE_UINT64: Field(Kind.VARINT, tag=UINT64),
    FieldDescriptor.TYPE_UINT32: Field(Kind.VARINT, low=0, high=2**32 - 1),
    FieldDescriptor.TYPE_SINT64: Field(Kind.ZIGZAG),
    FieldDescriptor.TYPE_SINT32: replace(_INT32, kind=Kind.ZIGZAG),
    FieldDescriptor.TYPE_BOOL: Field(Kind.BOOLEAN),
    FieldDescriptor.TYPE_STRING: Field(Kind.TEXT),
    FieldDescriptor.TYPE_BYTES: Field(Kind.BYTES),
}


def protobuf_reader(schema: Schema) -> Reader:
    pool = descriptor_pool.DescriptorPool()
    files: dict[str, Any] = {}  # by name, each after those that it imports
    try:
        for name, text in (*schema.imports, ("ksharp/record.proto", schema.text)):
            proto = _descriptor(text, files)
            proto.name = name
            _add_imports(proto.dependency, files)
            files[name] = proto
        for one in files.values():
            pool.AddSerializedFile(one.SerializeToString())
    except (DecodeError, KeyError, TypeError, ValueError) as error:
        raise Reject("malformed", f"expected a Protobuf schema, found {error!r:.200}") from None
    classes = dict(_message_classes(pool, proto.message_type, proto.package, ()))

    def read(frame: Frame) -> Any:
        try:
            index, end = _message_index(frame.rest)
            payload = frame.rest[end:] if frame.payload is None else frame.payload
            return _plain(classes[index].FromString(payload))
        except (DecodeError, KeyError, StopIteration, ValueError) as error:
            raise Reject(
                "malformed", f"expected Protobuf of schema {frame.schema_id}, found {error!r:.200}"
            ) from None

    @cache
    def transcoder_of(index: tuple[int, ...]) -> Transcoder:
        return Transcoder(_message_field(classes[index].DESCRIPTOR, {}), protobuf=True)

    def transcoder(rest: bytes) -> Transcoder | None:
        with suppress(KeyError, StopIteration, RecursionError):
            index, end = _message_index(rest)
            return transcoder_of(index) if end == len(rest) else None
        return None

    return Reader(read, transcoder)


def _descriptor(text: str, files: dict[str, Any]) -> Any:
    if not {";", "{"} & set(text):  # which base64 lacks
        return descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(text))
    for name in _FILE_NAME.findall(text):
        with suppress(KeyError):  # it may stand in a comment
            _add_imports([name], files)
    return compile_text(text, files.values())


def _add_imports(names: Iterable[str], files: dict[str, Any]) -> None:
    """A registry does not hold the well-known files. The libraries bring those."""
    for name in names:
        if name not in files:
            known = descriptor_pool.Default().FindFileByName(name).serialized_pb
            proto = descriptor_pb2.FileDescriptorProto.FromString(known)
            _add_imports(proto.dependency, files)
            files[name] = proto


def _message_classes(
    pool: Any, messages: Any, scope: str, index: tuple[int, ...]
) -> Iterator[tuple[tuple[int, ...], Any]]:
    for position, message in enumerate(messages):
        name = f"{scope}.{message.name}".lstrip(".")
        yield (*index, position), message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
        yield from _message_classes(pool, message.nested_type, name, (*index, position))


def _message_index(data: bytes) -> tuple[tuple[int, ...], int]:
    """Which of the file's messages this is, and where that list ends. An empty list is (0,)."""
    numbers = _zigzag_varints(data[:_INDEX_BYTES])
    count, end = next(numbers)
    index = []
    for _ in range(count):
        position, end = next(numbers)
        index.append(position)
    return tuple(index) or (0,), end


def _zigzag_varints(data: bytes) -> Iterator[tuple[int, int]]:
    number = shift = 0
    for end, byte in enumerate(data, 1):
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield (number >> 1) ^ -(number & 1), end
            number = shift = 0


def _by_number(descriptor: Any) -> list[Any]:
    return sorted(descriptor.fields, key=attrgetter("number"))


def _message_field(descriptor: Any, known: dict[str, Field]) -> Field:
    """For the transcoder, to the same effect as `_plain`. `known` gathers the messages."""
    if (name := descriptor.full_name) not in known:
        wraps = descriptor.file.name == _WRAPPERS or descriptor.GetOptions().map_entry
        kind = Kind.TIMESTAMP if name == _TIMESTAMP else Kind.WRAPPER if wraps else Kind.RECORD
        children: list[Field] = []
        known[name] = Field(kind, children)
        children += [_member_field(one, known) for one in _by_number(descriptor)]
        if kind != Kind.RECORD:
            children[:] = [replace(one, name=None, flags=0) for one in children]
    return known[name]


def _member_field(field: Any, known: dict[str, Field]) -> Field:
    found = _SCALARS.get(field.type, Field(Kind.UNSUPPORTED))
    if field.type == FieldDescriptor.TYPE_MESSAGE:
        found = _message_field(field.message_type, known)
    elif field.enum_type and field.enum_type.is_closed:  # which drops the values that it lacks
        found = Field(Kind.UNSUPPORTED)
    repeats = not field.has_presence and (field.message_type or field.default_value == [])
    flags = Flag.OPTIONAL if field.has_presence else Flag.REPEATED if repeats else 0
    if field.message_type and field.message_type.GetOptions().map_entry:
        flags |= Flag.MAP
    oneof = field.containing_oneof
    shared = 1 << oneof.index % 63 if oneof and len(oneof.fields) > 1 else 0
    return replace(found, name=field.name, flags=flags, number=field.number, oneof=shared)


def _plain(message: Any) -> Any:
    """Not MessageToDict, which writes 64-bit integers as text and rounds floats."""
    descriptor = message.DESCRIPTOR
    if descriptor.full_name == _TIMESTAMP:
        return message.ToDatetime(UTC)
    if descriptor.file.name == _WRAPPERS:
        return message.value
    return {field.name: _field(message, field) for field in _by_number(descriptor)}


def _field(message: Any, field: Any) -> Any:
    if field.has_presence and not message.HasField(field.name):
        return None
    value = getattr(message, field.name)
    if field.message_type is None:
        return value if isinstance(value, int | float | str | bytes) else value[:]
    if field.has_presence:
        return _plain(value)
    if not field.message_type.GetOptions().map_entry:
        return [_plain(item) for item in value]
    nested = field.message_type.fields_by_name["value"].message_type
    return {key: _plain(item) if nested else item for key, item in value.items()}
