"""What a batch of input records decodes to: points, rejects and skips."""

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from ksharp.core.arrays import Ints
from ksharp.core.points import Points
from ksharp.runtime.records import Record

# These become metric labels, so the set stays small.
Reason = Literal[
    "malformed",
    "too_large",
    "missing_field",
    "wrong_dimension",
    "not_numeric",
    "not_finite",
    "out_of_range",
    "zero_vector",
    "bad_weight",
    "bad_time",
    "bad_model",
    "too_many_models",
]
# Parsed values take many times the room of their bytes, so a limit on bytes is not enough.
MAX_RECORD_ROWS = 2**18
MAX_RECORD_VALUES = 2**22


@dataclass(frozen=True)
class Reject:
    """A record that was refused, whole or in part. A record has at most one."""

    index: int  # of the record in its batch
    reason: Reason
    detail: str  # what was expected and what was found
    rows: tuple[int, ...] = ()  # the refused rows of a record of several; empty for a whole record


@dataclass(frozen=True)
class Decoded:
    """Every record of the batch appears in `indices`, `rejects` or `skipped`, each ascending."""

    points: Points
    indices: Ints  # (n,), each vector's record in the batch
    rows: Ints  # (n,), each vector's row in its record
    rejects: list[Reject]
    skipped: list[int]  # tombstones and deletes


class Decoder(Protocol):
    def decode(self, records: Sequence[Record], now_ms: int) -> Decoded:
        """Never raises for a bad record. Raises TransientError if a registry is away."""

    def hint(self, rejects: Sequence[Reject]) -> str:
        """Sentences that name the setting most likely to be wrong, if all records fare so."""


class Refusal(Exception):
    """A record, or one of its rows, is bad."""

    def __init__(self, reason: Reason, detail: str) -> None:
        self.reason = reason
        self.detail = detail

    def bare(self) -> "Refusal":
        """A copy to keep. One that was raised holds the parsed record through its traceback."""
        return Refusal(self.reason, self.detail)


class Skip(Exception):
    """A record is sound, and holds no new vector."""


def too_many(what: str, limit: int, found: int | None = None) -> Refusal:
    count = "more" if found is None else f"{found:,}"
    return Refusal("too_large", f"expected at most {limit:,} {what}, found {count}")


def too_deep() -> Refusal:
    return Refusal("too_large", "expected less nesting than the parser's limit, found more")


def wrong_dimension(dim: int, found: int) -> Refusal:
    return Refusal("wrong_dimension", f"expected {dim} numbers, found {found}")


def describe(value: object) -> str:
    """A few printable words for any parsed value, however large."""
    match value:
        case None:
            return "null"
        case bool():
            return "a boolean"
        case int() | float():
            return reprlib.repr(value)
        case str():
            return f"the text {value[:40]!r}"
        case bytes():
            return f"{len(value)} bytes"
        case list():
            return f"an array of {len(value)}"
        case dict():
            return "a map"
    return f"a value of type {type(value).__name__}"
