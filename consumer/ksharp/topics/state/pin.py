"""A pinned document as an entry of the merger's state."""

from dataclasses import dataclass
from typing import Any

from ksharp.topics.fields import Fields


@dataclass(frozen=True)
class Pin:
    version: int
    since_ms: int
    document: bytes  # as JSON, to publish again if the centers topic loses it


def pack_pin(pin: Pin) -> dict[str, Any]:
    return {"version": pin.version, "since_ms": pin.since_ms, "document": pin.document}


def unpack_pin(packed: Fields) -> Pin:
    version = packed.integer("version", least=1)
    return Pin(version, packed.time_ms("since_ms"), packed.take("document", bytes))
