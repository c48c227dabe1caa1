"""The fast path for JSON and msgpack: one compiled pass takes a batch's vectors and columns.

It takes only records that it is sure the general path would read alike, and leaves it the rest.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import msgpack
import numpy as np

from ksharp.core.admit import Rows
from ksharp.core.arrays import Floats, Ints, Mask
from ksharp.core.deferred import Deferred
from ksharp.core.kernels import loops, numpy_loops
from ksharp.decode.json_format import load_json
from ksharp.decode.paths import DELETED_FLAG, ENVELOPES, EVERY, Path, position
from ksharp.decode.ports import Syntax
from ksharp.decode.rejects import MAX_RECORD_ROWS, MAX_RECORD_VALUES
from ksharp.decode.spellings import DTYPES
from ksharp.decode.vectors import UNCHANGED, VectorReader
from ksharp.limits import MAX_RECORD_BYTES

# These are as in core/kernels/native/scan.h.
_IS_VECTOR, _IS_EVERY, _IS_DELETED_FLAG, _IS_CLOSED = 1, 2, 4, 8
_TAKES_BASE64, _TAKES_BYTES, _TAKES_GAPS = 1, 2, 4
_MUST_WIDEN = -2
_NO_POSITION = -(2**63)
_SPARE = bytes(8)  # after the names, which are compared a word at a time
_AS_DATETIMES = 3  # msgpack's option
_LIMITS = MAX_RECORD_BYTES, MAX_RECORD_ROWS, MAX_RECORD_VALUES


class Scanned(NamedTuple):
    vectors: Floats  # (sum of counts, dim)
    counts: Ints  # (records,), the vectors of each; 0 if it has none that are plain
    parsed: Mask  # (records,), whether it is valid, so that its columns hold
    columns: dict[Path, Deferred]  # (records,), None for a value that is missing

    def rows(self, taken: Mask | None = None) -> Rows:
        """The vectors of the records that are taken, by default of all that have any."""
        vectors, counts = self.vectors, self.counts
        if taken is not None and counts[~taken].any():
            vectors, counts = vectors[taken.repeat(counts)], counts * taken
        indices = np.arange(len(counts)).repeat(counts)
        return Rows(vectors, indices, np.arange(len(indices)) - (counts.cumsum() - counts)[indices])


class Scanner:
    """Threads may share one: a scan changes nothing but a guess, and releases the GIL."""

    def __init__(
        self,
        syntax: Syntax | None,
        reader: VectorReader,
        columns: Sequence[Path] = (),
        keys: Collection[Sequence[str]] = (),
    ) -> None:
        """Given `keys`, the steps to each known value, it is unsure of a record with another."""
        self._syntax = syntax
        self._reader = reader
        root = _Node(roles=_IS_CLOSED * bool(keys))
        for known in keys:
            root.at(known)
        # A column with a * is cut out at its array, and followed from there when it is read.
        self._steps = {path: _before_star(path) for path in columns}
        self._slots = list(dict.fromkeys(self._steps.values()))
        for slot, steps in enumerate(self._slots):
            root.at(steps).column = slot
        for dimension, path in enumerate(reader.fields):
            root.at(path.steps).dimension = dimension
        if not reader.fields:
            root.at(reader.path.steps).roles |= _IS_VECTOR
        arrays = {_before_star(path) for path in reader.fields if path.spreads}
        self._usable = syntax and reader.dim and root.is_plain() and len(arrays) <= 1
        self._names, self._tree = _flattened(root)
        self._options = _options(reader)
        self._rows_a_record = 1

    def scan(self, values: Sequence[bytes | None]) -> Scanned:
        """Without the compiled loops, or for paths that overlap, it is sure of no record."""
        size, dim = len(values), self._reader.dim
        counts, ends = np.full(size, -1), np.zeros((len(self._slots), size), np.int64)
        if not (size and self._usable) or loops.backend is numpy_loops:
            nothing = Deferred.of(lambda places: [None] * len(places), size, 0)
            columns = dict.fromkeys(self._steps, nothing)
            return Scanned(np.empty((0, dim), np.float32), counts + 1, counts >= 0, columns)
        job = tuple(values), self._syntax == "json", self._options, _LIMITS, self._names, self._tree
        vectors: Floats = np.empty((size * self._rows_a_record, dim), np.float32)
        while True:
            rows, data = loops.backend.scan(*job, vectors, counts, ends)
            if 0 <= rows <= len(vectors):
                break
            wider = rows == _MUST_WIDEN
            vectors = np.empty(
                (len(vectors) if wider else rows, dim), "f8" if wider else vectors.dtype
            )
        self._rows_a_record = _guess(rows, size, dim)
        columns = {path: self._column(path, data, ends) for path in self._steps}
        scanned = Scanned(vectors[:rows], counts.clip(min=0), counts >= 0, columns)
        return _less_placeholders(scanned) if dim == len(UNCHANGED) else scanned

    def _column(self, path: Path, data: list[bytes], ends: Ints) -> Deferred:
        slot = self._slots.index(self._steps[path])
        read = partial(
            _values_at,
            partial(_load, self._syntax),
            data[slot],
            ends[slot],
        )
        source = (lambda at: [_spread(path, one) for one in read(at)]) if path.spreads else read
        return Deferred.of(source, ends.shape[1], len(data[slot]))


@dataclass
class _Node:
    """A step that one or more paths take."""

    children: dict[str, "_Node"] = field(default_factory=dict)
    dimension: int = -1
    column: int = -1
    roles: int = 0

    def at(self, steps: Sequence[str]) -> "_Node":
        node = self
        for step in steps:
            node = node.children.setdefault(step, _Node(roles=_IS_EVERY * (step == EVERY)))
        return node

    def is_plain(self) -> bool:
        """Whether each value has one use, and each item of an array one name."""
        places = [place for step in self.children if (place := position(step)) is not None]
        return (
            not (self.children and (self.dimension >= 0 or self.roles & _IS_VECTOR))
            and not (EVERY in self.children and len(self.children) > 1)
            and len(set(places)) == len(places)
            and all(child.is_plain() for child in self.children.values())
        )


def _flattened(root: _Node) -> tuple[bytes, Ints]:
    """The names in a row, and a table of the nodes in which siblings are neighbours."""
    names, table, queue = bytearray(), [], [("", root)]
    for step, node in queue:
        if node.children:
            node.at([DELETED_FLAG]).roles |= _IS_DELETED_FLAG
        name, place = step.encode(errors="surrogatepass"), position(step)
        found_by = len(names), len(name), _NO_POSITION if place is None else place
        uses = node.dimension, node.column, node.roles
        table.append((*found_by, len(queue), len(node.children), *uses))
        names += name
        queue += node.children.items()
    return bytes(names) + _SPARE, np.array(table, np.int64)


def _options(reader: VectorReader) -> int:
    if reader.fields:  # An envelope that is null marks a delete.
        return _TAKES_GAPS * (
            reader.partial and not any(one.steps[-1] in ENVELOPES for one in reader.fields)
        )
    if 4 * reader.dim == len(UNCHANGED):
        return 0
    if reader.dtype is None:
        return _TAKES_BASE64
    return (_TAKES_BASE64 | _TAKES_BYTES) * (reader.dtype == DTYPES["float32le"])


def _guess(rows: int, records: int, dim: int) -> int:
    """Too few rows cost a second scan. Many are not allocated on a guess."""
    return max(1, min(-(-rows // records), MAX_RECORD_VALUES // (records * dim)))


def _less_placeholders(scanned: Scanned) -> Scanned:
    """Debezium's mark of a column that did not change can be an array of numbers."""
    vectors, counts = scanned.vectors, scanned.counts
    taken = np.ones(len(counts), np.bool_)
    taken[np.arange(len(counts)).repeat(counts)[(vectors == list(UNCHANGED)).all(axis=1)]] = False
    return scanned._replace(vectors=scanned.rows(taken).vectors, counts=counts * taken)


def _before_star(path: Path) -> tuple[str, ...]:
    return tuple(path.steps[: path.steps.index(EVERY)] if path.spreads else path.steps)


def _spread(path: Path, array: Any) -> Any:
    if array is None:
        return None
    for step in reversed(_before_star(path)):
        array = {step: array}
    return path.probe(array)


def _values_at(
    load: Callable[[bytes, int], list[Any]], data: bytes, ends: Ints, places: Ints
) -> list[Any]:
    """`data` holds each record's value as it was written, and `ends` says where each ends."""
    if 3 * len(places) > len(ends):
        values = load(data, len(ends))
        whole = np.array_equal(places, np.arange(len(ends)))
        return values if whole else list(map(values.__getitem__, places.tolist()))
    spans = zip(np.where(places, ends[places - 1], 0).tolist(), ends[places].tolist(), strict=True)
    return load(b"".join([data[start:end] for start, end in spans]), len(places))


def _load(syntax: Syntax | None, data: bytes, count: int) -> list[Any]:
    values: list[Any]
    if syntax == "json":
        values = load_json(b"[%b]" % data[:-1])  # Each is followed by a comma.
    else:
        times = _AS_DATETIMES if syntax == "transcoded" else 0
        values = msgpack.unpackb(b"\xdd" + count.to_bytes(4) + data, timestamp=times)
    return values
