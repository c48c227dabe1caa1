"""The fast path for Avro and Protobuf: a compiled pass rewrites payloads for the scanner."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, IntFlag

import msgpack
import numpy as np

from ksharp.core.kernels import loops, numpy_loops
from ksharp.limits import MAX_RECORD_BYTES

# msgpack's tags
FLOAT32, FLOAT64, UINT32, UINT64, INT32, INT64 = 0xCA, 0xCB, 0xCE, 0xCF, 0xD2, 0xD3
_MOST_BYTES = 2 * MAX_RECORD_BYTES  # of one call's output, which repeats the fields' names


class Kind(IntEnum):
    """How a value is written. These and the flags are as in core/kernels/native/transcode.h."""

    UNSUPPORTED = 0  # A payload that has one goes to the general path.
    NULL = 1
    BOOLEAN = 2
    ZIGZAG = 3
    VARINT = 4
    LITTLE = 5  # a number of `size` bytes, little-endian
    TEXT = 6
    BYTES = 7
    FIXED = 8  # `size` bytes
    TIME = 9  # since 1970, in parts of a second, of which it has `size`
    ENUM = 10  # the name of one of its children
    UNION = 11  # one of its children
    LIST = 12  # Avro's blocks of its one child
    MAP = 13
    RECORD = 14
    WRAPPER = 15  # a message whose children have no names, and stand in its place
    TIMESTAMP = 16  # a wrapper of seconds and nanoseconds


class Flag(IntFlag):
    OPAQUE = 1  # It is only checked, so a path that leads to it needs the general path.
    OPTIONAL = 2  # If it is absent it is null, and not zero.
    REPEATED = 4
    MAP = 8  # It repeats as a key and a value.


@dataclass(frozen=True, eq=False)
class Field:
    """Fields of one named type share their list of children, so a type may hold itself."""

    kind: Kind
    children: Sequence["Field"] = ()
    name: str | None = None
    tag: int = INT64  # that a number gets
    size: int = 0
    low: int = -(2**63)  # of a varint
    high: int = 2**63 - 1  # of a varint, or of the size of text or bytes
    flags: int = 0
    number: int = 0  # Protobuf's
    oneof: int = 0  # a bit that the fields of one oneof share


class Transcoder:
    def __init__(self, root: Field, *, protobuf: bool) -> None:
        self._protobuf = protobuf
        keys, table, queue = bytearray(), [], [root]
        firsts: dict[int, int] = {}  # by a list of children
        for one in queue:
            if id(one.children) not in firsts:
                firsts[id(one.children)] = len(queue)
                queue += one.children
            key = (
                b"" if one.name is None else msgpack.packb(one.name, unicode_errors="surrogatepass")
            )
            place = len(keys), len(key), firsts[id(one.children)], len(one.children)
            value = one.kind, one.tag, one.size, one.low, one.high
            table.append((*place, *value, one.flags, one.number, one.oneof))
            keys += key
        self._schema = bytes(keys), np.array(table, np.int64)

    def to_msgpack(self, payloads: Sequence[bytes]) -> list[bytes | None]:
        """None for each that it is not sure of."""
        if loops.backend is numpy_loops:
            return [None] * len(payloads)
        packed: list[bytes | None] = loops.backend.to_msgpack(
            tuple(payloads), self._protobuf, _MOST_BYTES, *self._schema
        )
        return packed
