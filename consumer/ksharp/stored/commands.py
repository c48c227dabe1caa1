"""What `pin`, `unpin`, `name` and `drop` ask of the merger, and what it answers.

A command travels in the summaries topic. So it is carried out once, in the transaction that moves
the merger's offset past it, and after every summary that was written before it.
"""

from dataclasses import dataclass, replace
from typing import Literal

from msgspec import Struct, field

from ksharp.runtime.records import Record
from ksharp.stored.codec import Count, ModelName, Versioned, from_msgpack, to_msgpack

SCHEMA = 1
KEY = b"command"  # a summary has no key

Action = Literal["pin", "pin-file", "unpin", "name", "drop"]

_NUMBERING_BYTES = 24


@dataclass(frozen=True)
class Command:
    id: str
    action: Action
    model: str
    document: bytes = b""  # JSON: the centers to pin, or a cluster's Name


class CommandRecord(Versioned):
    """msgpack on NAME.summaries, under the key `command`. A large one takes several records."""

    NEWEST = SCHEMA
    id: str
    action: Action
    model: ModelName
    start: Count  # Where this record's slice lies in the document
    size_bytes: Count = field(name="bytes")  # Of the whole document
    document: bytes  # A slice of JSON: the centers to pin, or {id, text} to name a cluster


class Answer(Struct):
    """The reply to a command. It names no model, since it outlives a dropped one."""

    id: str
    version: Count = 0  # That was pinned, unpinned, or the last of a dropped model
    refusal: str | None = None


def is_command(record: Record) -> bool:
    return record.key() == KEY


def encode_command(command: Command, limit_bytes: int) -> list[bytes]:
    """One or more records' values, each with a slice of the document."""
    document = command.document

    def encode(start: int, end: int) -> bytes:
        head = SCHEMA, command.id, command.action, command.model
        return to_msgpack(CommandRecord(*head, start, len(document), document[start:end]))

    step = limit_bytes - len(KEY) - len(encode(0, 0)) - _NUMBERING_BYTES
    return [encode(start, start + step) for start in range(0, len(document) or 1, step)]


class CommandJoiner:
    """Holds the slices of one command at a time, which bounds the memory."""

    def __init__(self) -> None:
        self._id = ""
        self._document = bytearray()

    def add(self, value: bytes | None) -> Command | Answer | None:
        """The command that this record ends, or its refusal if a slice is missing.

        Raises Unreadable.
        """
        record = from_msgpack(value, CommandRecord)
        command = Command(record.id, record.action, record.model)
        start, size_bytes, part = record.start, record.size_bytes, record.document
        if len(part) == size_bytes:
            return replace(command, document=part)
        if start == 0:
            self._id, self._document = command.id, bytearray()
        if whole_so_far := (self._id, len(self._document)) == (command.id, start):
            self._document += part
        if start + len(part) < size_bytes:
            return None
        if not whole_so_far:
            return Answer(command.id, refusal="a restart or another pin came between. Try again")
        document, self._document = bytes(self._document), bytearray()
        return replace(command, document=document)
