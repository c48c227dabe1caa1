"""The values that pass between a log, the loop and a role."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

# The next offset to read, by partition of the input topic.
Offsets = Mapping[int, int]
Headers = Sequence[tuple[str, bytes | None]]
Report = Any  # A role's figures, which the loop hands to the observer unread.
# Marks an empty record that stands in for one that the client could not unpack, and says why.
UNREADABLE_HEADER = "ksharp.unreadable"


class Record(Protocol):
    """A record as read. The client's own messages fit, so the hot path wraps nothing."""

    def topic(self) -> str: ...
    def partition(self) -> int: ...
    def offset(self) -> int: ...
    def key(self) -> bytes | None: ...
    def value(self) -> bytes | None: ...
    def headers(self) -> Headers | None: ...
    def timestamp(self) -> tuple[int, int]:
        """Kafka's timestamp type (0 for none) and milliseconds since the epoch."""


class Now(NamedTuple):
    steady_s: float  # for intervals; it never steps back
    wall_ms: int  # for stamps


@dataclass(frozen=True)
class Batch:
    records: Sequence[Record] = ()
    # Where each partition that moved stands after `records`. A position can move with no record,
    # past transaction markers and aborted records.
    positions: Offsets = field(default_factory=dict)
    side: Sequence[Record] = ()  # from the topics that the role follows outside its group


class Output(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    headers: Headers = ()
    partition: int | None = None


@dataclass(frozen=True)
class Checkpoint:
    """Outputs, with the input offsets that they fully account for.

    `offsets` is never empty: the broker fences a deposed owner only through them.
    """

    outputs: Sequence[Output]
    offsets: Offsets
    report: Report = None


def system_clock() -> Now:
    return Now(time.monotonic(), time.time_ns() // 1_000_000)


def headers_of(record: Record) -> Headers:
    """None of them if a name is not UTF-8: the client then cannot list any."""
    try:
        return record.headers() or ()
    except (UnicodeDecodeError, SystemError):
        return ()


def last_header(record: Record, name: str) -> bytes | None:
    """A header may repeat, and by Kafka's convention the last one counts."""
    return dict(headers_of(record)).get(name)
