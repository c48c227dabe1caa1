"""Sources' baselines: as sums in a summary, in the merger's state, and beside a document."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from ksharp.core.deferred import objects
from ksharp.core.fleet.baselines import HOURS, Baselines, HourTable
from ksharp.core.fleet.learning import Fleet, most_sources
from ksharp.core.fleet.sums import HourSums
from ksharp.core.points import DEFAULT_MODEL
from ksharp.limits import MAX_K
from ksharp.stored.cells import MOST_COORDINATE
from ksharp.stored.codec import (
    MAX_INTEGER,
    Count,
    ModelName,
    Unreadable,
    Versioned,
    array,
    binary,
    runs_within,
    to_json,
)
from ksharp.units import HOUR_MS

SCHEMA = 1
# Upper bounds on packed sizes: a Struct's names, and a row but for its name and fields.
_FRAME_BYTES, _ROW_BYTES = 512, 24
_MOST_TIME_MS = MAX_INTEGER // 2**20


class StoredSums(Struct):
    """Readings by source and hour of event time. A row stands for one source and one hour."""

    sources: list[ModelName]
    last_ms: bytes  # int64[sources]: the time of the newest reading; 0 without times
    counts: bytes  # float64[sources]
    means: bytes  # float32[sources][dim], after scales
    deviations: bytes  # float32[sources][dim]


class StoredTable(Struct):
    """The baselines of one hour of the day. In the merger's state, an entry hour/N."""

    hour: Count  # Hours since 1970, as of which weights are given. Modulo 24, the hour in UTC
    weights: bytes  # float32[sources]: readings, after forgetting
    means: bytes  # float32[sources][dim], after scales
    deviations: bytes  # float32[sources][dim]


class BaselinePart(Versioned, kw_only=True):
    """JSON on NAME.centers, under the key MODEL/baselines/HOUR/N. Bytes are in base64."""

    NEWEST = SCHEMA
    # The next five make it the last part of a document that never comes. So a reader that knows
    # no baselines holds it, and goes on.
    model: ModelName = DEFAULT_MODEL
    version: Count = 0
    part: Count = MAX_K - 1
    parts: Count = MAX_K
    clusters: tuple[()] = ()
    sources: list[ModelName]
    table: StoredTable


class StoredFleet(Struct):
    sources: list[ModelName]
    tables: list[Count]  # Its hour/N entries, whose rows are those of the first sources
    first_ms: bytes  # int64[sources]
    last_ms: bytes  # int64[sources]
    counts: bytes  # int64[sources]
    waiting: StoredSums | None  # Not learned yet
    excess: Count  # Readings of sources past the limit
    incidents: bytes  # int64[]: hours since 1970 times 16,384, plus the source's place


def sums_slices(sums: HourSums, room_bytes: int) -> Iterator[tuple[StoredSums, int]]:
    """The sums packed in slices that fit, each with its size."""
    sizes = np.fromiter(map(len, map(str.encode, sums.sources)), np.int64)
    sizes += _ROW_BYTES + 8 * sums.means.shape[1]
    for rows, size_bytes in runs_within(sizes, room_bytes - _FRAME_BYTES):
        yield _pack_sums(sums[rows]), _FRAME_BYTES + size_bytes


def unpack_sums(stored: StoredSums, dim: int) -> HourSums:
    size = len(stored.sources)
    last_ms = array(stored.last_ms, "last_ms", (size,), _MOST_TIME_MS, "<i8")
    counts = array(stored.counts, "counts", (size,), 2.0**53)
    if (last_ms < 0).any() or (counts < 1).any():
        raise Unreadable("expected each source's sums to have a time and a count")
    means, deviations = _moments(stored, size, dim)
    variances = np.square(deviations, dtype=np.float64)
    return HourSums(objects(stored.sources), last_ms, counts, means.astype(np.float64), variances)


def pack_table(table: HourTable) -> StoredTable:
    return StoredTable(table.hour, *(binary(column, "<f4") for column in table.columns))


def unpack_table(stored: StoredTable, dim: int) -> HourTable:
    size = len(stored.weights) // 4
    weights = array(stored.weights, "weights", (size,), 2.0**64, "<f4")
    if (weights < 0).any() or stored.hour > _MOST_TIME_MS // HOUR_MS:
        raise Unreadable("expected each baseline to have an hour and a weight")
    return HourTable(stored.hour, weights, *_moments(stored, size, dim))


def pack_fleet(fleet: Fleet, slot_of: Callable[[HourTable], int]) -> StoredFleet:
    tables = list(map(slot_of, fleet.baselines.tables.values()))
    first_ms, last_ms, counts, incidents = (
        binary(one, "<i8") for one in (fleet.first_ms, fleet.last_ms, fleet.counts, fleet.incidents)
    )
    waiting = _pack_sums(fleet.waiting) if fleet.waiting else None
    sources = list(fleet.baselines.sources)
    return StoredFleet(sources, tables, first_ms, last_ms, counts, waiting, fleet.excess, incidents)


def unpack_fleet(stored: StoredFleet, dim: int, table_at: Callable[[int], HourTable]) -> Fleet:
    sources, tables = tuple(stored.sources), list(map(table_at, stored.tables))
    first_ms, last_ms, counts = (
        array(getattr(stored, name), name, (len(sources),), MAX_INTEGER // 2, "<i8")
        for name in ("first_ms", "last_ms", "counts")
    )
    waiting = unpack_sums(stored.waiting, dim) if stored.waiting else None
    unknown = waiting and not set(sources).issuperset(waiting.sources)
    if unknown or (counts < 1).any() or any(len(table) > len(sources) for table in tables):
        raise Unreadable("expected baselines and sums only of sources that have been heard from")
    baselines = Baselines(sources, {table.hour % HOURS: table for table in tables})
    size = len(stored.incidents) // 8
    incidents = array(stored.incidents, "incidents", (size,), MAX_INTEGER, "<i8")
    return Fleet(baselines, first_ms, last_ms, counts, waiting, stored.excess, incidents)


def table_parts(sources: Sequence[str], table: HourTable, room_bytes: int) -> list[BaselinePart]:
    """Each stands alone. A new source changes only the last."""
    sizes = np.array([len(to_json(source)) for source in sources[: len(table)]], np.int64)
    sizes += _ROW_BYTES + 11 * table.means.shape[1]  # two float32 in base64
    return [
        BaselinePart(
            SCHEMA,
            sources=list(sources[rows]),
            table=pack_table(HourTable(table.hour, *(column[rows] for column in table.columns))),
        )
        for rows, _ in runs_within(sizes, room_bytes - _FRAME_BYTES)
    ]


def whole_parts(baselines: Baselines) -> list[BaselinePart]:
    """For a file, in which a part may have any size."""
    tables = (table for _, table in sorted(baselines.tables.items()))
    return [part for one in tables for part in table_parts(baselines.sources, one, MAX_INTEGER)]


def join_parts(parts: Iterable[BaselinePart], dim: int) -> Baselines:
    listed = list(parts)
    baselines = Baselines(tuple(dict.fromkeys(name for part in listed for name in part.sources)))
    if (size := len(baselines.sources)) > most_sources(dim):
        raise Unreadable(f"expected baselines of at most {most_sources(dim)} sources, found {size}")
    tables: dict[int, HourTable] = {}
    for part in listed:
        if len(own := unpack_table(part.table, dim)) != len(part.sources):
            raise Unreadable("expected a baseline for each source")
        if (slot := own.hour % HOURS) not in tables:
            tables[slot] = HourTable.empty(own.hour, size, dim)
        rows = baselines.rows_of(part.sources)
        for whole, column in zip(tables[slot].columns, own.columns, strict=True):
            whole[rows] = column
    return Baselines(baselines.sources, tables)


def _pack_sums(sums: HourSums) -> StoredSums:
    moments = binary(sums.means, "<f4"), binary(np.sqrt(sums.variances), "<f4")
    heard = binary(sums.last_ms, "<i8"), binary(sums.counts)
    return StoredSums(sums.sources.tolist(), *heard, *moments)


def _moments(stored: StoredSums | StoredTable, size: int, dim: int) -> tuple[Any, Any]:
    return (
        array(stored.means, "means", (size, dim), MOST_COORDINATE, "<f4"),
        array(stored.deviations, "deviations", (size, dim), 2 * MOST_COORDINATE, "<f4"),
    )
