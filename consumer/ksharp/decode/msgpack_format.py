"""msgpack records, and the fixed layouts that their writers mostly produce."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgpack
import numpy as np

from ksharp.core.admit import Rows
from ksharp.decode.msgpack_syntax import FLOAT_TAGS, MsgpackSyntax, array_header
from ksharp.decode.packed import read_packed
from ksharp.decode.ports import Layout
from ksharp.decode.rejects import MAX_RECORD_ROWS
from ksharp.runtime.records import Record

# What msgpack-numpy writes before an array's bytes.
_NUMPY_HEAD = re.compile(
    rb"\x85\xc4\x02nd\xc3\xc4\x04type\xa3(?P<type>[<>]f[248])\xc4\x04kind\xc4\x00"
    rb"\xc4\x05shape(?P<shape>.{2,11}?)\xc4\x04data(?P<data>\xc4.|\xc5..|\xc6....)",
    re.DOTALL,
)


class MsgpackFormat:
    def __init__(self, dim: int) -> None:
        self._dim = dim
        self.syntax = MsgpackSyntax(dim)
        self._rows = [
            Layout(dtype, dim, row_head=array_header(dim), tag=tag)
            for tag, dtype in FLOAT_TAGS.items()
        ]
        self._vectors = {row.size_bytes: row for row in self._rows}

    def parse(self, value: bytes, record: Record) -> Any:
        return self.syntax.parse(value)

    def plain(self, values: Sequence[bytes]) -> list[Rows]:
        return read_packed(values, self._layout)

    def _layout(self, alike: Sequence[bytes]) -> Layout | None:
        size_bytes = len(alike[0])
        if head := _NUMPY_HEAD.match(alike[0]) or _NUMPY_HEAD.match(alike[-1]):
            return self._numpy(head, size_bytes)
        return self._vectors.get(size_bytes) or next(self._matrices(size_bytes), None)

    def _numpy(self, head: re.Match[bytes], size_bytes: int) -> Layout | None:
        dtype, data_bytes = np.dtype(head["type"].decode()), int.from_bytes(head["data"][1:])
        rows, rest = divmod(data_bytes, self._dim * dtype.itemsize)
        if rest or not 0 < rows <= MAX_RECORD_ROWS or head.end() + data_bytes != size_bytes:
            return None
        shapes = [[rows, self._dim], *([[self._dim]] if rows == 1 else [])]
        fits = head["shape"] in map(msgpack.packb, shapes)
        return Layout(dtype, self._dim, rows, head[0]) if fits else None

    def _matrices(self, size_bytes: int) -> Iterator[Layout]:
        for row in self._rows:
            for header_bytes in (1, 3, 5):
                rows, rest = divmod(size_bytes - header_bytes, row.row_bytes)
                if rest or not 0 < rows <= MAX_RECORD_ROWS:
                    continue
                if len(head := array_header(rows)) == header_bytes:
                    yield Layout(row.dtype, row.dim, rows, head, row.row_head, row.tag)
