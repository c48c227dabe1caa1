"""The versions and ids of removed models, so that a name never gets one of them again."""

import zlib
from dataclasses import dataclass, field, replace

from ksharp.core.model.result import Result

# Names share slots, which bounds the memory. Fewer slots make more new models start above 1.
SLOTS = 1024


@dataclass
class UsedNumbers:
    by_slot: dict[int, tuple[int, int]] = field(default_factory=dict)  # last version, next id

    def add(self, last: Result) -> None:
        version, next_id = self.by_slot.get(slot := _slot(last.model), (0, 0))
        self.by_slot[slot] = max(version, last.version), max(next_id, last.next_id)

    def renumber(self, first: Result) -> Result:
        """A model's first result, with a version and ids that its name cannot have had."""
        version, next_id = self.by_slot.get(_slot(first.model), (0, 0))
        return replace(
            first,
            version=first.version + version,
            ids=first.ids + next_id,
            next_id=first.next_id + next_id,
            born=tuple(born + next_id for born in first.born),
        )


def _slot(model: str) -> int:
    return zlib.crc32(model.encode()) % SLOTS
