"""What `pin`, `unpin` and `drop` ask of the merger, and what it answers.

A command travels in the summaries topic. So it is carried out once, in the transaction that moves
the merger's offset past it, and after every summary that was written before it.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal, cast, get_args

from ksharp.runtime.records import Record
from ksharp.topics.fields import Fields, pack

SCHEMA = 1
KEY = b"command"  # a summary has no key

Action = Literal["pin", "pin-file", "unpin", "drop"]

_NUMBERING_BYTES = 24


@dataclass(frozen=True)
class Command:
    id: str
    action: Action
    model: str
    document: bytes = b""  # the centers to pin, as JSON


@dataclass(frozen=True)
class Answer:
    """It names no model, since it outlives a dropped one."""

    id: str
    version: int = 0  # that was pinned, unpinned, or the last of a dropped model
    refusal: str | None = None


def is_command(record: Record) -> bool:
    return record.key() == KEY


def encode_command(command: Command, limit_bytes: int) -> list[bytes]:
    """One or more records' values, each with a slice of the document."""
    head = {"schema": SCHEMA, "id": command.id, "action": command.action, "model": command.model}
    step = limit_bytes - len(KEY) - len(pack(head | {"start": 0, "bytes": 0, "document": b""}))
    step -= _NUMBERING_BYTES
    document = command.document
    return [
        pack(head | {"start": at, "bytes": len(document), "document": document[at : at + step]})
        for at in range(0, len(document) or 1, step)
    ]


class CommandJoiner:
    """Holds the slices of one command at a time, which bounds the memory."""

    def __init__(self) -> None:
        self._id = ""
        self._document = bytearray()

    def add(self, value: bytes | None) -> Command | Answer | None:
        """The command that this record ends, or its refusal if a slice is missing.

        Raises Unreadable.
        """
        fields = Fields.unpack(value)
        fields.check_schema(SCHEMA)
        action = cast(Action, fields.choice("action", get_args(Action)))
        command = Command(fields.take("id", str), action, fields.model_name())
        start, size_bytes = fields.integer("start"), fields.integer("bytes")
        part = fields.take("document", bytes)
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


def pack_answer(answer: Answer) -> dict[str, Any]:
    return {"id": answer.id, "version": answer.version, "refusal": answer.refusal}


def unpack_answer(packed: Fields) -> Answer:
    refusal = packed.take("refusal", str) if packed.has("refusal") else None
    return Answer(packed.take("id", str), packed.integer("version"), refusal)
