"""msgpack records, and the fixed layout that msgpack-numpy writes."""

import re
from collections.abc import Sequence
from typing import Any

import msgpack
import numpy as np

from ksharp.core.admit import Rows
from ksharp.decode.msgpack_syntax import parse_msgpack
from ksharp.decode.packed import Layout, read_packed
from ksharp.decode.ports import Format, Syntax
from ksharp.decode.rejects import MAX_RECORD_ROWS
from ksharp.runtime.records import Record

# What msgpack-numpy writes before an array's bytes.
_NUMPY_HEAD = re.compile(
    rb"\x85\xc4\x02nd\xc3\xc4\x04type\xa3(?P<type>[<>]f[248])\xc4\x04kind\xc4\x00"
    rb"\xc4\x05shape(?P<shape>.{2,11}?)\xc4\x04data(?P<data>\xc4.|\xc5..|\xc6....)",
    re.DOTALL,
)


class MsgpackFormat(Format):
    syntax: Syntax = "msgpack"

    def __init__(self, dim: int) -> None:
        self._dim = dim

    def parse(self, value: bytes, record: Record) -> Any:
        return parse_msgpack(value)

    def packed(self, values: Sequence[bytes]) -> list[Rows]:
        return read_packed(values, self._layout)

    def _layout(self, alike: Sequence[bytes]) -> Layout | None:
        if not (head := _NUMPY_HEAD.match(alike[0]) or _NUMPY_HEAD.match(alike[-1])):
            return None
        size_bytes = len(alike[0])
        dtype, data_bytes = np.dtype(head["type"].decode()), int.from_bytes(head["data"][1:])
        rows, rest = divmod(data_bytes, self._dim * dtype.itemsize)
        if rest or not 0 < rows <= MAX_RECORD_ROWS or head.end() + data_bytes != size_bytes:
            return None
        shapes = [[rows, self._dim], *([[self._dim]] if rows == 1 else [])]
        fits = head["shape"] in map(msgpack.packb, shapes)
        return Layout(dtype, self._dim, head[0]) if fits else None
