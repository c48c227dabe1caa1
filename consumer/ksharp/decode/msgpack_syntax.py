"""msgpack to plain values, with msgpack-numpy's arrays, in bounded memory."""

import math
import re
from collections.abc import Sequence
from typing import Any

import msgpack
import numpy as np

from ksharp.core.rejects import Reject
from ksharp.decode.ports import Layout
from ksharp.decode.rejects import MAX_RECORD_ROWS, MAX_RECORD_VALUES, too_deep, too_many

FLOAT_TAGS: dict[bytes, np.dtype[Any]] = {b"\xca": np.dtype(">f4"), b"\xcb": np.dtype(">f8")}
# Below this size, nothing that a record's headers can claim adds up to much.
_HARMLESS_BYTES = 2048
_NUMPY_KEY = msgpack.packb(b"nd")
_ARRAY_HEADER = rb"[\x90-\x9f]|\xdc..|\xdd...."
_MAP_TAGS = {*range(0x80, 0x90), 0xDE, 0xDF}
_NUMBER_TAGS = range(0xCA, 0xD4)
_BOOLEAN_TAGS = (0xC2, 0xC3)
_TEXT_HEADER_BYTES = {**dict.fromkeys(range(0xA0, 0xC0), 1), 0xD9: 2, 0xDA: 3}
# Under these names a value's content, and not just its type, decides what becomes of the record.
_TELLING_NAMES = (b"__deleted", b"\x02nd")


def array_header(length: int) -> bytes:
    header: bytes = msgpack.Packer().pack_array_header(length)
    return header


def parse_msgpack(value: bytes) -> Any:
    try:
        if len(value) > _HARMLESS_BYTES:
            return _parse_large(value)
        if _NUMPY_KEY in value:
            return msgpack.unpackb(value, strict_map_key=False, object_hook=_from_numpy)
        return msgpack.unpackb(value, strict_map_key=False)
    except msgpack.StackError:
        raise too_deep() from None
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        if len(value) > MAX_RECORD_ROWS and "exceeds max" in str(error):
            raise too_many("items in an array or map", MAX_RECORD_ROWS) from None
        raise Reject(
            "malformed",
            f"expected one msgpack value, found {len(value)} bytes from {value[:8].hex(' ')}",
        ) from None


def _parse_large(value: bytes) -> Any:
    # msgpack allocates what a header claims. A dry run shows that the items are really there.
    dry_run = msgpack.Unpacker(max_buffer_size=len(value), read_size=len(value))
    dry_run.feed(value)
    dry_run.skip()
    budget = _Budget()
    return msgpack.unpackb(
        value,
        strict_map_key=False,
        max_array_len=MAX_RECORD_ROWS,
        max_map_len=MAX_RECORD_ROWS,
        list_hook=budget.spend,
        object_hook=lambda fields: _from_numpy(budget.spend(fields)),
    )


class _Budget:
    def __init__(self) -> None:
        self._containers = 0
        self._values = 0

    def spend(self, container: Any) -> Any:
        self._containers += 1
        self._values += len(container)
        if self._containers > 2 * MAX_RECORD_ROWS:
            raise too_many("arrays and maps", 2 * MAX_RECORD_ROWS)
        if self._values > MAX_RECORD_VALUES:
            raise too_many("values", MAX_RECORD_VALUES)
        return container


def _from_numpy(fields: dict[Any, Any]) -> Any:
    """msgpack-numpy's own decoder unpickles object arrays. This leaves all but numbers as maps."""
    code, data, shape = fields.get(b"type"), fields.get(b"data"), fields.get(b"shape", [])
    if b"nd" not in fields or type(data) is not bytes or type(shape) is not list:
        return fields
    if type(code) is not str or not re.fullmatch(r"[<>|](?:f[248]|[iu][1248])", code):
        return fields
    if len(shape) > 8 or not all(type(side) is int and side >= 0 for side in shape):
        return fields
    numbers = np.frombuffer(data, code)
    if math.prod(shape) != len(numbers):
        raise ValueError("the shape does not fit the data")
    return numbers.reshape(shape) if shape else numbers.item()


class MsgpackSyntax:
    parse = staticmethod(parse_msgpack)

    def __init__(self, dim: int) -> None:
        self._dim = dim
        header = array_header(dim)
        self._row_bytes = {
            header + tag: len(header) + dim * (1 + dtype.itemsize)
            for tag, dtype in FLOAT_TAGS.items()
        }
        self._opening_bytes = len(header) + 1
        self._matrix = re.compile(b"(%b)(%b[\xca\xcb])" % (_ARRAY_HEADER, re.escape(header)), re.S)

    def literal(self, text: str) -> bytes:
        packed: bytes = msgpack.packb(text)
        return packed

    def extents(self, values: Sequence[bytes], key: str) -> list[tuple[int, int] | None]:
        name = self.literal(key)
        extents: list[tuple[int, int] | None] = []
        for value in values:
            start = value.find(name) + len(name)
            size_bytes = self._row_bytes.get(value[start : start + self._opening_bytes])
            extents.append((start, start + size_bytes) if size_bytes else self._rows(value, start))
        return extents

    def stencil(self, value: bytes, start: int, end: int) -> Layout | None:
        head, opening, tail = value[:start], value[start : start + self._opening_bytes], value[end:]
        if opening not in self._row_bytes or len(head + tail) > _HARMLESS_BYTES:
            return None
        mask = fixed_bits(head + msgpack.packb(None) + tail)
        if mask is None:
            return None
        header, tag = opening[:-1], opening[-1:]
        outer_mask = mask[:start] + mask[start + 1 :]
        return Layout(FLOAT_TAGS[tag], self._dim, 1, head, header, tag, tail, outer_mask)

    def _rows(self, value: bytes, start: int) -> tuple[int, int] | None:
        match = self._matrix.match(value, start)
        if not match:
            return None
        header, opening = match.groups()
        rows = int.from_bytes(header[1:]) if len(header) > 1 else header[0] & 0x0F
        return start, start + len(header) + rows * self._row_bytes[opening]


def fixed_bits(packed: bytes) -> bytes | None:
    """A mask that frees the content of numbers, booleans and ASCII text, in maps at any depth.

    Names, types and lengths stay fixed. `packed` must be valid; None if it is no such map.
    """
    if packed[0] not in _MAP_TAGS or any(name in packed for name in _TELLING_NAMES):
        return None
    mask = bytearray(b"\xff" * len(packed))
    reader = msgpack.Unpacker(max_buffer_size=len(packed), read_size=len(packed))
    reader.feed(packed)
    entries = reader.read_map_header()
    while entries:
        entries -= 1
        reader.skip()
        start = reader.tell()
        if packed[start] in _MAP_TAGS:
            entries += reader.read_map_header()
        else:
            reader.skip()
            mask[start : reader.tell()] = _value_mask(packed[start : reader.tell()])
    return bytes(mask)


def _value_mask(value: bytes) -> bytes:
    tag = value[0]
    if tag < 0x80:  # a small integer is its own tag
        return b"\x80"
    if tag in _BOOLEAN_TAGS:
        return b"\xfe"
    if tag in _NUMBER_TAGS:
        return b"\xff".ljust(len(value), b"\x00")
    header_bytes = _TEXT_HEADER_BYTES.get(tag)
    if header_bytes and value[header_bytes:].isascii():
        return (b"\xff" * header_bytes).ljust(len(value), b"\x80")
    return b"\xff" * len(value)
