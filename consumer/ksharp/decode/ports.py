"""What the roles need of a decoder, and what it needs of a format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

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


Syntax = Literal["json", "msgpack", "transcoded"]  # The last is msgpack whose times are datetimes.


class Format(Protocol):
    def parse(self, value: bytes, record: Record) -> Any:
        """The general path: plain dicts, lists and scalars, or a Reject."""

    @property
    def syntax(self) -> Syntax | None:
        """What the scanner reads the payloads as, if it can read them."""

    def payloads(self, values: list[bytes | None], records: Sequence[Record]) -> list[bytes | None]:
        """The values without their framing. None leaves a record to the general path."""
        return values

    def packed(self, values: Sequence[bytes]) -> list[Rows]:
        """The other fast path: those values that are one block of numbers in the right shape."""
        return []


@dataclass(frozen=True)
class Schema:
    kind: str  # AVRO, PROTOBUF or JSON
    text: str  # for Protobuf, a serialized file descriptor in base64, or else its source
    imports: Sequence[tuple[str, str]] = ()  # name and text, each after those that it needs


class Registry(Protocol):
    def schema(self, schema_id: int | str) -> Schema | None:
        """By number or GUID; None if there is none. Raises TransientError in an outage."""
