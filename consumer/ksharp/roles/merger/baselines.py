"""The records that keep a model's baselines in the centers topic."""

import hashlib
from collections.abc import Sequence

from ksharp.core.fleet.baselines import Baselines, HourTable
from ksharp.stored.baselines import table_parts
from ksharp.stored.centers import baselines_key
from ksharp.stored.codec import to_json
from ksharp.stored.state.entries import Write


class PublishedBaselines:
    """Writes only the records that have changed. After a restart it writes each of them once."""

    def __init__(self, model: str, limit_bytes: int) -> None:
        self._model = model
        self._room_bytes = limit_bytes - len(baselines_key(model, 0, 0))
        self._hours: dict[int, tuple[HourTable, dict[bytes, bytes]]] = {}  # with digests by key

    @property
    def keys(self) -> list[bytes]:
        return [key for _, digests in self._hours.values() for key in digests]

    def update(self, baselines: Baselines, former_keys: Sequence[bytes]) -> list[Write]:
        """`former_keys` are those that the topic has."""
        writes: list[Write] = []
        for hour, table in baselines.tables.items():
            last, before = self._hours.get(hour, (None, {}))
            if table is not last:
                digests = {}
                for number, part in enumerate(
                    table_parts(baselines.sources, table, self._room_bytes)
                ):
                    key, value = baselines_key(self._model, hour, number), to_json(part)
                    digests[key] = hashlib.sha256(value).digest()
                    if digests[key] != before.get(key):
                        writes.append((key, value))
                self._hours[hour] = table, digests
        keys = set(self.keys)
        return [*writes, *((key, None) for key in former_keys if key not in keys)]
