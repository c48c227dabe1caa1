"""What the roles need of a decoder, and what it needs of a format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ksharp.core.admit import Admitted, Rows
from ksharp.core.rejects import Reject
from ksharp.runtime.records import Record


class Decoder(Protocol):
    def prepare(self, records: Sequence[Record]) -> None:
        """Fetch the schemas that these records name. Raises TransientError in an outage."""

    def decode(self, records: Sequence[Record], now_ms: int) -> Admitted:
        """Any of the records last prepared. It does no I/O, and never raises for a bad record."""

    def hint(self, rejects: Sequence[Reject]) -> str:
        """Sentences that name the setting most likely to be wrong, if all records fare so."""


@dataclass(frozen=True)
class Layout:
    """`head`, then `rows` times: `row_head`, then `dim` times: `tag` and a number; `tail`."""

    dtype: np.dtype[Any]
    dim: int
    rows: int = 1
    head: bytes = b""
    row_head: bytes = b""
    tag: bytes = b""
    tail: bytes = b""
    mask: bytes | None = None  # the bits of `head + tail` that must match, if not all

    @property
    def item_bytes(self) -> int:
        return len(self.tag) + self.dtype.itemsize

    @property
    def row_bytes(self) -> int:
        return len(self.row_head) + self.dim * self.item_bytes

    @property
    def size_bytes(self) -> int:
        return len(self.head) + self.rows * self.row_bytes + len(self.tail)


class Syntax(Protocol):
    """A format that describes itself, so that a vector can be cut out of a record's bytes."""

    def parse(self, value: bytes) -> Any: ...
    def literal(self, text: str) -> bytes: ...
    def extents(self, values: Sequence[bytes], key: str) -> list[tuple[int, int] | None]:
        """Where each value seems to hold an array under this key. A guess may be wrong."""

    def stencil(self, value: bytes, start: int, end: int) -> Layout | None:
        """A layout that only matches records with a vector at this confirmed extent."""


class Format(Protocol):
    def parse(self, value: bytes, record: Record) -> Any:
        """The general path: plain dicts, lists and scalars, or a Reject."""

    def plain(self, values: Sequence[bytes]) -> list[Rows]:
        """The fast path: those values that are nothing but numbers in the right shape."""

    @property
    def syntax(self) -> Syntax | None: ...


@dataclass(frozen=True)
class Schema:
    kind: str  # AVRO, PROTOBUF or JSON
    text: str  # for Protobuf, a serialized file descriptor in base64, or else its source
    imports: Sequence[tuple[str, str]] = ()  # name and text, each after those that it needs


class Registry(Protocol):
    def schema(self, schema_id: int | str) -> Schema | None:
        """By number or GUID; None if there is none. Raises TransientError in an outage."""
