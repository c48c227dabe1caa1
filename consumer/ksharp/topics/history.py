"""The history topic: past documents as the centers topic had them, under `VERSION/KEY`."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from urllib.parse import unquote

from ksharp.runtime.records import Record
from ksharp.topics.centers import Document, DocumentJoiner, part_key

KEY_PREFIX_BYTES = 20

_KEY = re.compile(rb"([0-9]{1,19})/([^/]*)(?:/([0-9]{1,9}))?", re.DOTALL)
_MADE_MS = re.compile(rb'"made_ms": ?([0-9]{1,19})')


@dataclass
class PastResult:
    model: str
    version: int
    made_ms: int
    sizes_bytes: dict[int, int] = field(default_factory=dict)  # by part
    values: list[bytes] = field(default_factory=list)  # only if they were asked for

    @property
    def size_bytes(self) -> int:
        return sum(self.sizes_bytes.values())

    def document(self) -> Document | None:
        """None if a part is missing: it was thinned out while the topic was read."""
        joiner = DocumentJoiner()
        key = history_key(self.model, self.version, 0)
        return next(filter(None, (joiner.add(key, value) for value in self.values)), None)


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
        model, version, part = (
            unquote(key[2].decode(errors="replace")),
            int(key[1]),
            int(key[3] or 0),
        )
        if not (value := record.value()):
            results.pop((model, version), None)
        elif made := _MADE_MS.search(value):
            if part == 0 or (model, version) not in results:
                results[model, version] = PastResult(model, version, int(made[1]))
            results[model, version].sizes_bytes[part] = len(value)
            if with_values(model):
                results[model, version].values.append(value)
    return [results[name] for name in sorted(results)]
