"""A rejected record, with the reason and its source in headers."""

from dataclasses import dataclass
from itertools import groupby
from typing import Annotated, get_args

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from ksharp.core.rejects import Reject, RejectReason
from ksharp.runtime.records import Headers, Output, Record, headers_of
from ksharp.stored.codec import Unreadable, from_builtins

SCHEMA = 1
_PREFIX = "ksharp."
_DETAIL_BYTES = 400
_ROWS_BYTES = 4000
_TRUNCATED = f"{_PREFIX}truncated"
# Kafka frames each header with two lengths.
_HEADER_FRAMING_BYTES = 8


_Digits = Annotated[str, Meta(pattern=r"^[0-9]{1,19}$")]


class RejectHeaders(Struct, rename=lambda name: _PREFIX + name):
    """UTF-8 headers on NAME.rejects, after the rejected record's own key, value and headers."""

    schema: _Digits
    reason: Annotated[str, Meta(extra_json_schema={"enum": get_args(RejectReason)})]
    detail: str  # What was expected and what was found
    topic: str  # Where the record came from
    partition: _Digits
    offset: _Digits
    timestamp: _Digits | UnsetType = UNSET  # The record's, in milliseconds, if it had one
    # The rejected rows, from 0, as in 0,4-7. Absent if the whole record was rejected
    rows: str | UnsetType = UNSET
    truncated: str | UnsetType = UNSET  # Which of key, value, headers and rows did not fit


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
    texts = {name: (value or b"").decode(errors="replace") for name, value in headers_of(record)}
    try:
        notes = from_builtins(texts, RejectHeaders)
    except Unreadable:
        return None
    source = notes.topic, int(notes.partition), int(notes.offset)
    truncated = tuple(notes.truncated.split(",")) if notes.truncated else ()
    own = record.key(), record.value()
    return RejectedRecord(notes.reason, notes.detail, *source, notes.rows or None, truncated, *own)


def _notes(
    record: Record, reject: Reject, rows: str, detail_bytes: int
) -> list[tuple[str, bytes | None]]:
    detail = reject.detail.encode(errors="replace")[:detail_bytes].decode(errors="ignore")
    source = record.topic(), str(record.partition()), str(record.offset())
    kind, time_ms = record.timestamp()
    timestamp = str(time_ms) if kind and time_ms >= 0 else UNSET
    notes = RejectHeaders(str(SCHEMA), reject.reason, detail, *source, timestamp, rows or UNSET)
    return [(name, text.encode()) for name, text in msgspec.to_builtins(notes).items()]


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
