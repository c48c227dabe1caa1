"""A rejected record, with the reason and its source in headers."""

from dataclasses import dataclass
from itertools import groupby

from ksharp.core.rejects import Reject
from ksharp.runtime.records import Headers, Output, Record, headers_of

SCHEMA = 1
_PREFIX = "ksharp."
_DETAIL_BYTES = 400
_ROWS_BYTES = 4000
_TRUNCATED = f"{_PREFIX}truncated"
# Kafka frames each header with two lengths.
_HEADER_FRAMING_BYTES = 8


@dataclass(frozen=True)
class RejectedRecord:
    reason: str
    detail: str
    topic: str
    partition: int
    offset: int
    rows: str | None  # such as "0,4-7"; None if the whole record was refused
    truncated: tuple[str, ...]  # of key, value, headers and rows
    key: bytes | None
    value: bytes | None


def reject_output(topic: str, record: Record, reject: Reject, limit_bytes: int) -> Output:
    """The record's key, value and own headers are kept, in that order, as far as they fit."""
    rows = _row_ranges(reject.rows)
    rows_bytes = min(_ROWS_BYTES, limit_bytes // 4)
    kept_rows = rows if len(rows) <= rows_bytes else rows[:rows_bytes].rpartition(",")[0]
    notes = _notes(record, reject, kept_rows, min(_DETAIL_BYTES, limit_bytes // 8))
    room_bytes = limit_bytes - _size_bytes([*notes, (_TRUNCATED, b"key,value,headers,rows")])
    whole_key, whole_value = record.key(), record.value()
    key = whole_key and whole_key[: max(room_bytes, 0)]
    room_bytes -= len(key or b"")
    value = whole_value and whole_value[: max(room_bytes, 0)]
    room_bytes -= len(value or b"")
    # A record that was replayed from the rejects topic carries notes of its own.
    own = [header for header in headers_of(record) if not header[0].startswith(_PREFIX)]
    kept = own if _size_bytes(own) <= room_bytes else []
    parts = zip(
        ("key", "value", "headers", "rows"),
        (whole_key, whole_value, own, rows),
        (key, value, kept, kept_rows),
        strict=True,
    )
    if truncated := ",".join(name for name, whole, part in parts if whole != part):
        notes.append((_TRUNCATED, truncated.encode()))
    return Output(topic, key, value, [*kept, *notes])


def read_reject(record: Record) -> RejectedRecord | None:
    """None for a record that ksharp did not write."""
    notes = {
        name.removeprefix(_PREFIX): (value or b"").decode(errors="replace")
        for name, value in headers_of(record)
        if name.startswith(_PREFIX)
    }
    try:
        return RejectedRecord(
            notes["reason"],
            notes["detail"],
            notes["topic"],
            int(notes["partition"]),
            int(notes["offset"]),
            notes.get("rows"),
            tuple(filter(None, notes.get("truncated", "").split(","))),
            record.key(),
            record.value(),
        )
    except (KeyError, ValueError):
        return None


def _notes(
    record: Record, reject: Reject, rows: str, detail_bytes: int
) -> list[tuple[str, bytes | None]]:
    detail = reject.detail.encode(errors="replace")[:detail_bytes].decode(errors="ignore")
    notes = {
        "schema": SCHEMA,
        "reason": reject.reason,
        "detail": detail,
        "topic": record.topic(),
        "partition": record.partition(),
        "offset": record.offset(),
    }
    kind, time_ms = record.timestamp()
    if kind and time_ms >= 0:
        notes["timestamp"] = time_ms
    if reject.rows:
        notes["rows"] = rows
    return [(_PREFIX + name, str(value).encode()) for name, value in notes.items()]


def _row_ranges(rows: tuple[int, ...]) -> str:
    runs = (
        [row for _, row in run]
        for _, run in groupby(enumerate(rows), lambda pair: pair[1] - pair[0])
    )
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _size_bytes(headers: Headers) -> int:
    return sum(
        len(name.encode()) + len(value or b"") + _HEADER_FRAMING_BYTES for name, value in headers
    )
