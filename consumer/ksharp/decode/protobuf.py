"""Protobuf payloads to plain values."""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from ksharp.core.rejects import Reject
from ksharp.decode.ports import Schema
from ksharp.decode.protoc import compile_text
from ksharp.decode.registry_format import Frame, Reader

# Room for the list of positions that names a message, however deeply it is declared.
_INDEX_BYTES = 128
_FILE_NAME = re.compile(r"[\w/.-]{1,200}\.proto")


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

    return read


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


def _plain(message: Any) -> Any:
    """Not MessageToDict, which writes 64-bit integers as text and rounds floats."""
    descriptor = message.DESCRIPTOR
    if descriptor.full_name == "google.protobuf.Timestamp":
        return message.ToDatetime(UTC)
    if descriptor.file.name == "google/protobuf/wrappers.proto":
        return message.value
    return {field.name: _field(message, field) for field in descriptor.fields}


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
