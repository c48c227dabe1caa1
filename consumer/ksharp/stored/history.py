"""The history topic: past documents as the centers topic had them, under `VERSION/KEY`."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote

from ksharp.runtime.records import Record
from ksharp.stored.centers import Header, Update, part_key
from ksharp.stored.codec import Unreadable, from_json
from ksharp.stored.document import Document

KEY_PREFIX_BYTES = 20

_KEY = re.compile(rb"([0-9]{1,19})/([^/]*)(?:/[0-9]{1,9})?", re.DOTALL)


@dataclass
class PastResult:
    model: str
    version: int
    made_ms: int
    parts: int
    sizes_bytes: dict[int, int] = field(default_factory=dict)  # by part
    values: list[bytes] = field(default_factory=list)  # only if they were asked for
    oldest_example_ms: int | None = None  # only for the merger, under forgetting

    @property
    def size_bytes(self) -> int:
        return sum(self.sizes_bytes.values())

    def document(self) -> Document | None:
        """None if a part is missing: it was thinned out while the topic was read."""
        return (
            Update(self.model, self.values).document() if len(self.values) == self.parts else None
        )


def history_key(model: str, version: int, part: int) -> bytes:
    return b"%d/%s" % (version, part_key(model, part))


def read_history(
    records: Iterable[Record], with_values: Callable[[str], bool] = lambda _: False
) -> list[PastResult]:
    """What the topic holds, by model and version. It parses no document."""
    results: dict[tuple[str, int], PastResult] = {}
    for record in records:
        if not (key := _KEY.fullmatch(record.key() or b"")):
            continue
        model, version = name = unquote(key[2].decode(errors="replace")), int(key[1])
        if not (value := record.value()):
            results.pop(name, None)
            continue
        with suppress(Unreadable):
            header = from_json(value, Header)
            if header.part == 0 or name not in results:
                results[name] = PastResult(model, version, header.made_ms, header.parts)
            results[name].sizes_bytes[header.part] = len(value)
            if with_values(model):
                results[name].values.append(value)
    return [results[name] for name in sorted(results)]
