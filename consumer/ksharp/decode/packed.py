"""Reads records whose numbers all sit at fixed offsets, raw floats among them, many at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.admit import Rows
from ksharp.core.arrays import Ints, Mask
from ksharp.core.kernels import loops, numpy_loops
from ksharp.decode.ports import Layout
from ksharp.decode.rejects import MAX_RECORD_ROWS
from ksharp.decode.spellings import BFLOAT16
from ksharp.runtime.records import Record

# Joining, checking and converting this much at a time stays within the processor's cache.
_STEP_BYTES = 2**18


def read_packed(
    values: Sequence[bytes], layout_of: Callable[[Sequence[bytes]], Layout | None]
) -> list[Rows]:
    """`layout_of` proposes a layout for values of one length. Those that match it are read."""
    parts = []
    for members in _by_length(values):
        alike = values if len(members) == len(values) else [values[i] for i in members.tolist()]
        if layout := layout_of(alike):
            vectors, matches = _read(alike, layout)
            if not matches.all():
                members, vectors = members[matches], vectors[matches]
            if len(members):
                parts.append(Rows.of(vectors.reshape(-1, layout.dim), members))
    return parts


def _by_length(values: Sequence[bytes]) -> list[Ints]:
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    order = np.argsort(lengths, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1) if values else []


def _read(values: Sequence[bytes], layout: Layout) -> tuple[NDArray[Any], Mask]:
    """Each value's numbers, and whether the rest of it is as the layout says."""
    vectors = np.empty((len(values), layout.rows, layout.dim), layout.dtype.newbyteorder("="))
    matches = np.empty(len(values), np.bool_)
    if layout.tag and loops.backend is not numpy_loops:
        outer = layout.head + layout.tail
        frame = outer, layout.mask or b"\xff" * len(outer), len(layout.head), layout.row_head
        shape = layout.rows, layout.dim, layout.dtype.itemsize
        loops.backend.unpack(list(values), *frame, layout.tag, shape, vectors, matches)
        return vectors, matches
    step = max(1, _STEP_BYTES // layout.size_bytes)
    for start in range(0, len(values), step):
        joined = b"".join(values[start : start + step])
        vectors[start : start + step] = _numbers(joined, layout)
        matches[start : start + step] = _framed(joined, layout)
    return vectors, matches


def _numbers(joined: bytes, layout: Layout) -> NDArray[Any]:
    return np.ndarray(
        (len(joined) // layout.size_bytes, layout.rows, layout.dim),
        layout.dtype,
        joined,
        offset=len(layout.head + layout.row_head + layout.tag),
        strides=(layout.size_bytes, layout.row_bytes, layout.item_bytes),
    )


def _framed(joined: bytes, layout: Layout) -> Mask:
    """Whether each record's bytes, other than its numbers, are the layout's."""
    records = np.frombuffer(joined, np.uint8).reshape(-1, layout.size_bytes)
    start, end = len(layout.head), layout.size_bytes - len(layout.tail)
    outer = np.hstack((records[:, :start], records[:, end:]))
    outer ^= np.frombuffer(layout.head + layout.tail, np.uint8)
    if layout.mask:
        outer &= np.frombuffer(layout.mask, np.uint8)
    matches = np.ones(len(records), np.bool_)
    if outer.any():
        matches &= ~outer.any(axis=1)
    if layout.tag:
        mask, frame = _row_frame(layout)
        rows = records[:, start:end].reshape(len(records), layout.rows, layout.row_bytes)
        wrong = rows & mask
        wrong ^= frame
        if wrong.max():
            matches &= ~wrong.any(axis=(1, 2))
    return matches


def _row_frame(layout: Layout) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """A row's framing bytes and a mask of them: whole rows compare faster than scattered bytes."""
    number = bytes(layout.dtype.itemsize)
    mask = b"\xff" * len(layout.row_head) + (b"\xff" + number) * layout.dim
    frame = layout.row_head + (layout.tag + number) * layout.dim
    return np.frombuffer(mask, np.uint8), np.frombuffer(frame, np.uint8)


class RawFormat:
    syntax = None

    def __init__(self, dim: int, dtype: np.dtype[Any]) -> None:
        self._dim = dim
        self._dtype = dtype

    def parse(self, value: bytes, record: Record) -> bytes:
        return value

    def plain(self, values: Sequence[bytes]) -> list[Rows]:
        return read_packed(values, self._layout)

    def _layout(self, alike: Sequence[bytes]) -> Layout | None:
        size_bytes = len(alike[0])
        rows, rest = divmod(size_bytes, self._dim * self._dtype.itemsize)
        if rest or self._dtype == BFLOAT16 or not 0 < rows <= MAX_RECORD_ROWS:
            return None
        return Layout(self._dtype, self._dim, rows)
