"""Reads records that are one block of numbers, raw floats among them, many at a time."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ksharp.core.admit import Rows
from ksharp.core.arrays import Ints
from ksharp.decode.ports import Format
from ksharp.decode.rejects import MAX_RECORD_ROWS
from ksharp.decode.spellings import from_bytes
from ksharp.limits import MAX_RECORD_BYTES
from ksharp.runtime.records import Record


class Layout(NamedTuple):
    """`head`, and then rows of `dim` numbers."""

    dtype: np.dtype[Any]
    dim: int
    head: bytes = b""


def read_packed(
    values: Sequence[bytes], layout_of: Callable[[Sequence[bytes]], Layout | None]
) -> list[Rows]:
    """`layout_of` proposes a layout for values of one length. Those that match it are read."""
    parts = []
    for members in _by_length(values):
        alike = values if len(members) == len(values) else [values[i] for i in members.tolist()]
        if len(alike[0]) <= MAX_RECORD_BYTES and (layout := layout_of(alike)):
            records = np.frombuffer(bytearray().join(alike), np.uint8).reshape(len(alike), -1)
            heads, data = np.hsplit(records, [len(layout.head)])
            matches = (heads == np.frombuffer(layout.head, np.uint8)).all(axis=1)
            if layout.head:
                members, data = members[matches], data[matches]
            parts.append(Rows.of(from_bytes(data, layout.dtype).reshape(-1, layout.dim), members))
    return parts


def _by_length(values: Sequence[bytes]) -> list[Ints]:
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    order = np.argsort(lengths, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1) if values else []


class RawFormat(Format):
    syntax = None

    def __init__(self, dim: int, dtype: np.dtype[Any]) -> None:
        self._dim = dim
        self._dtype = dtype

    def parse(self, value: bytes, record: Record) -> bytes:
        return value

    def packed(self, values: Sequence[bytes]) -> list[Rows]:
        return read_packed(values, self._layout)

    def _layout(self, alike: Sequence[bytes]) -> Layout | None:
        size_bytes = len(alike[0])
        rows, rest = divmod(size_bytes, self._dim * self._dtype.itemsize)
        if rest or not 0 < rows <= MAX_RECORD_ROWS:
            return None
        return Layout(self._dtype, self._dim)
