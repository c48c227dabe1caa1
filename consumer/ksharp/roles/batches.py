"""How roles that read vectors size their batches, and a batch to try settings on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ksharp.core.admit import Admitted
from ksharp.core.arrays import Ints
from ksharp.runtime.ports import Extent, Store
from ksharp.runtime.records import Offsets, Record

BATCH_VALUES = 2**20
# A batch's records are passed over several times, so about this many numbers' worth keeps them in
# the processor's cache. With fewer records than the least, each turn of the loop costs more.
_CACHED_VALUES = 2**18
_LEAST_RECORDS, _MOST_RECORDS = 1024, 8192
_RECORDS = 1000
_BYTES = 16 * 2**20
_RECORD_OVERHEAD_BYTES = 200


class BatchSizer:
    """Asks for about `vectors` at a time, judging records by those of the last batch."""

    def __init__(self, dim: int, vectors: int) -> None:
        self._vectors = max(1, min(vectors, BATCH_VALUES // dim))
        self._most_records = max(_LEAST_RECORDS, min(_MOST_RECORDS, _CACHED_VALUES // dim))
        self.records = 1

    def saw(self, admitted: Admitted) -> None:
        rows_a_record = int(admitted.rows.max(initial=0)) + 1
        self.records = max(1, min(self._most_records, self._vectors // rows_a_record))


def dated(admitted: Admitted, stamps_ms: Ints, now_ms: int) -> Admitted:
    """Points that have no event time get that of their records, and none after now."""
    if admitted.points.times_ms is not None:
        return admitted
    stamps_ms = np.where((stamps_ms <= 0) | (stamps_ms > now_ms), now_ms, stamps_ms)
    points = replace(admitted.points, times_ms=stamps_ms[admitted.indices])
    return replace(admitted, points=points)


def positions_after(records: Sequence[Record]) -> Offsets:
    return {record.partition(): record.offset() + 1 for record in records}


def newest_records(store: Store, topic: str, starts: Offsets) -> Sequence[Record]:
    """Some from the end of each partition, and none from before its start."""
    extents = store.extents(topic)
    each = math.ceil(_RECORDS / max(1, sum(at.end > at.first for at in extents.values())))
    newest = {
        partition: Extent(max(first, starts.get(partition, 0), end - each), end)
        for partition, (first, end) in extents.items()
    }
    return read_stretch(store, topic, newest, _BYTES)[0]


def read_stretch(
    store: Store, topic: str, extents: Mapping[int, Extent], most_bytes: int
) -> tuple[list[Record], Offsets]:
    """The records in each partition's extent, or as many as first come to `most_bytes`.

    With them, the offset that each partition was read to.
    """
    records: list[Record] = []
    size_bytes = 0
    reached = {partition: min(at) for partition, at in extents.items()}
    behind = {partition for partition, at in extents.items() if at.first < at.end}
    for record in store.read_between(topic, extents):
        partition, offset = record.partition(), record.offset()
        reached[partition] = min(offset + 1, end := extents[partition].end)
        if offset < end:
            records.append(record)
            size_bytes += len(record.value() or b"") + _RECORD_OVERHEAD_BYTES
        if offset + 1 >= end:
            behind.discard(partition)
        if size_bytes >= most_bytes:
            return records, reached
        if not behind:
            break
    return records, {partition: at.end for partition, at in extents.items()}
