"""Named values of any size on a compacted topic, replaced together or not at all.

Entry NAME lies under the keys NAME/0, NAME/1, and so on. Every write ends with a manifest, whose
checksum covers all live records, so a reader knows when it holds one whole generation.
"""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ksharp.runtime.records import Record
from ksharp.stored.codec import Count, Unreadable, Versioned, from_msgpack, to_msgpack

SCHEMA = 3  # of the whole state: the manifest and every entry
MANIFEST_KEY = b"manifest"
_KEY_BYTES = 40
# An entry that changes only in places is cut this fine. Smaller parts mean more records.
_LEAST_FINE_BYTES, _MOST_FINE_PARTS = 4096, 1024

Write = tuple[bytes, bytes | None]


class Manifest(Versioned):
    """msgpack on NAME.state, under the key `manifest`. It ends each commit."""

    NEWEST = SCHEMA
    records: Count  # The live records, without this one
    checksum: Count  # The sum of their CRC-32s, each over its key and value


class _Stored(NamedTuple):
    parts: int
    size_bytes: int
    checksum: int
    digests: Sequence[bytes] = ()  # of each part, once `patch` has written them


class EntryWriter:
    """Knows what the topic holds, to tombstone what is left over and to sign the whole."""

    def __init__(self, limit_bytes: int, held: dict[str, list[bytes]]) -> None:
        self._part_bytes = limit_bytes - _KEY_BYTES
        self._stored = {name: _stored(name, parts) for name, parts in held.items()}
        self._writes: dict[bytes, bytes | None] = {}

    @property
    def size_bytes(self) -> int:
        return sum(entry.size_bytes for entry in self._stored.values())

    def put(self, name: str, value: bytes) -> None:
        self.delete(name)
        parts = _cut(value, self._part_bytes)
        self._writes.update((_key(name, index), part) for index, part in enumerate(parts))
        self._stored[name] = _stored(name, parts)

    def patch(self, name: str, value: bytes) -> None:
        """As `put`, for a value much like the last: only the parts that differ are written."""
        fine_bytes = max(_LEAST_FINE_BYTES, 1 << (len(value) // _MOST_FINE_PARTS).bit_length())
        parts = _cut(value, min(fine_bytes, self._part_bytes))
        digests = [hashlib.sha256(part).digest() for part in parts]
        last = self._stored.get(name, _Stored(0, 0, 0))
        for index, (part, digest) in enumerate(zip(parts, digests, strict=True)):
            if index >= len(last.digests) or digest != last.digests[index]:
                self._writes[_key(name, index)] = part
        self._writes.update((_key(name, index), None) for index in range(len(parts), last.parts))
        self._stored[name] = _stored(name, parts)._replace(digests=digests)

    def delete(self, name: str) -> None:
        if entry := self._stored.pop(name, None):
            self._writes.update((_key(name, index), None) for index in range(entry.parts))

    def flush(self) -> list[Write]:
        """The records since the last flush. They belong in one transaction, in this order."""
        writes, self._writes = self._writes, {}
        records, checksum = _totals(self._stored.values())
        manifest = to_msgpack(Manifest(SCHEMA, records, checksum))
        return [*writes.items(), (MANIFEST_KEY, manifest)]


def read_entries(records: Iterable[Record], *, fenced: bool) -> dict[str, list[bytes]]:
    """Each entry's parts as of the last manifest. Unless the writer is fenced, more may follow."""
    live: dict[bytes, bytes] = {}
    unsigned: dict[bytes, bytes | None] = {}
    for record in records:
        key = record.key() or b""
        unsigned[key] = record.value()
        if key == MANIFEST_KEY:
            _apply(unsigned, live)
            unsigned = {}
    if unsigned and fenced:
        raise Unreadable(f"{len(unsigned)} of its records belong to no manifest")
    if not live:
        return {}
    manifest = from_msgpack(live.pop(MANIFEST_KEY, None), Manifest)
    entries = _by_name(live)
    expected = manifest.records, manifest.checksum
    found = _totals(_stored(name, parts) for name, parts in entries.items())
    if found != expected or len(live) != expected[0]:
        raise Unreadable(
            f"its manifest lists {expected[0]} records with checksum {expected[1]}, "
            f"and there are {len(live)} with checksum {found[1]}"
        )
    return entries


def _apply(writes: dict[bytes, bytes | None], live: dict[bytes, bytes]) -> None:
    for key, value in writes.items():
        if value is None:
            live.pop(key, None)
        else:
            live[key] = value


def _by_name(live: dict[bytes, bytes]) -> dict[str, list[bytes]]:
    entries: dict[str, list[bytes]] = defaultdict(list)
    for first_key in live:
        if first_key.endswith(b"/0"):
            name = first_key[:-2].decode(errors="replace")
            while (part := live.get(_key(name, len(entries[name])))) is not None:
                entries[name].append(part)
    return dict(entries)


def _cut(value: bytes, step: int) -> list[bytes]:
    return [value[start : start + step] for start in range(0, len(value), step)]


def _key(name: str, index: int) -> bytes:
    return f"{name}/{index}".encode()


def _stored(name: str, parts: list[bytes]) -> _Stored:
    checksum = sum(zlib.crc32(part, zlib.crc32(_key(name, at))) for at, part in enumerate(parts))
    return _Stored(len(parts), sum(map(len, parts)), checksum)


def _totals(entries: Iterable[_Stored]) -> tuple[int, int]:
    """The number of records, and the sum of their CRC-32s."""
    listed = list(entries)
    return sum(entry.parts for entry in listed), sum(entry.checksum for entry in listed)
