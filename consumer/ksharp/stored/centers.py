"""The centers topic: documents split into records, and the one reader that joins them again."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast
from urllib.parse import unquote

import numpy as np
from msgspec import UNSET, Raw
from msgspec.structs import replace

from ksharp.core.model.rounding import margin
from ksharp.errors import KsharpError
from ksharp.runtime.records import Record
from ksharp.stored.baselines import BaselinePart
from ksharp.stored.codec import (
    Count,
    TimeMs,
    Unreadable,
    UpToMaxK,
    Versioned,
    from_json,
    reading,
    runs_within,
    to_json,
)
from ksharp.stored.document import SCHEMA, Cluster, Document

# Room for `part`, `parts`, the key's suffix, and more digits in `cost_bound`.
_NUMBERING_BYTES = 60
_MOST_DIGITS, _LEAST_DIGITS = 15, 3
_LEAST_NUMBER_BYTES = len("-1.23e-100,")
_OTHER_FIELDS_BYTES = 8192  # of a document and one cluster, beside its center and the scales
# A part of no model. Its tombstone makes a broker close an idle segment, and readers skip it.
SWEEP_KEY = b"/1"
_BASELINES = b"/baselines/"


class Header(Versioned):
    """The fields of a document's record that are read without parsing its numbers."""

    NEWEST = SCHEMA
    version: Count
    made_ms: TimeMs = 0
    part: Count = 0
    parts: UpToMaxK = 1


class Update(NamedTuple):
    """A model's new document, not parsed yet. It has no parts if the model was removed."""

    model: str
    parts: Sequence[bytes]

    def document(self) -> Document:
        with reading(f"The centers of model {self.model!r:.80}"):
            parts = [from_json(part, Document) for part in self.parts]
        clusters = [cluster for part in parts for cluster in part.clusters]
        for theme in parts[0].themes:
            theme.clusters = theme.clusters or [one.id for one in clusters if one.theme == theme.id]
        return replace(parts[0], part=UNSET, parts=UNSET, clusters=clusters)


class DocumentFollower:
    """Joins parts in any order, and ignores records that it has been given before."""

    def __init__(
        self, wanted: Callable[[str], bool] = lambda _: True, *, baselines: bool = False
    ) -> None:
        """Records of models that are not `wanted` are skipped by their key, like baselines."""
        self.baselines_revision = 0  # rises when they change
        self._baselines: dict[bytes, BaselinePart] | None = {} if baselines else None
        self._wanted = wanted
        self._parts: dict[str, dict[int, tuple[int, bytes]]] = {}  # version and value
        self._seen: dict[int, int] = {}

    def catch_up(self, records: Iterable[Record]) -> list[Document]:
        """Each model's latest document, from the whole topic."""
        latest = {record.key(): record for record in records}
        return list(self.documents(sorted(latest.values(), key=lambda record: record.offset())))

    def documents(self, records: Iterable[Record]) -> Iterator[Document]:
        return (update.document() for update in self.follow(records) if update.parts)

    def follow(self, records: Iterable[Record]) -> Iterator[Update]:
        for record in records:
            if record.offset() > self._seen.get(record.partition(), -1):
                self._seen[record.partition()] = record.offset()
                if update := self.add(record.key(), record.value()):
                    yield update

    def add(self, key: bytes | None, value: bytes | None) -> Update | None:
        """The update that this record completes, if any."""
        model, is_first = _parse_key(key)
        if not self._wanted(model):
            return None
        if key and _BASELINES in key:
            self._add_baselines(key, value)
            return None
        if value is None:
            return Update(model, ()) if is_first else None
        with reading(f"The centers record with key {key!r:.80}"):
            header = from_json(value, Header)
        held = self._parts.setdefault(model, {})
        held[header.part] = header.version, value
        if not all(at in held and held[at][0] == header.version for at in range(header.parts)):
            return None
        del self._parts[model]
        return Update(model, [held[at][1] for at in range(header.parts)])

    def baselines(self, model: str) -> list[BaselinePart]:
        """They are written just before the document that they go with."""
        parts = sorted((self._baselines or {}).items())
        return [part for key, part in parts if _parse_key(key)[0] == model]

    def _add_baselines(self, key: bytes, value: bytes | None) -> None:
        if self._baselines is not None:
            self.baselines_revision += 1
            self._baselines.pop(key, None)
            if value is not None:
                with reading(f"The centers record with key {key!r:.80}"):
                    self._baselines[key] = from_json(value, BaselinePart)


def baselines_key(model: str, hour: int, number: int) -> bytes:
    return b"%b%b%d/%d" % (part_key(model, 0), _BASELINES, hour, number)


def part_key(model: str, part: int) -> bytes:
    name = model.replace("%", "%25").replace("/", "%2F")
    return (f"{name}/{part}" if part else name).encode()


def _parse_key(key: bytes | None) -> tuple[str, bool]:
    """The model, and whether the key is that of its first part."""
    name, slash, _ = (key or b"").decode(errors="replace").partition("/")
    return unquote(name), bool(name) and not slash


def published_versions(records: Iterable[Record]) -> dict[str, int]:
    """Each model's newest version, in the order written."""
    versions: dict[str, int] = {}
    for record in records:
        model, is_first = _parse_key(record.key())
        if is_first:
            versions.pop(model, None)
            with suppress(Unreadable):
                versions[model] = from_json(record.value(), Header).version
    return versions


def split_document(document: Document, limit_bytes: int) -> list[tuple[bytes, bytes]]:
    """Keys and values. Each part has every field, and some of the clusters.

    Optional fields are dropped to fit the record: examples, emerging groups, columns, ranges
    and themes.
    A center that is still too long loses digits, and the costs grow to remain bounds.
    """
    head = replace(document, emerging=[], clusters=[])
    unused_bytes = limit_bytes - least_record_bytes(head.dim, head.scales or ())
    if len(to_json(head.columns or [])) > min(limit_bytes // 2, unused_bytes):
        head.columns = UNSET
    if len(to_json(head.ranges or [])) > limit_bytes // 8:
        head.ranges = UNSET
    for fewer in ([replace(theme, clusters=[]) for theme in head.themes], []):
        if len(to_json(head.themes)) > min(limit_bytes, unused_bytes) // 8:
            head.themes = fewer
    key = part_key(head.model, 0)
    room_bytes = limit_bytes - len(key) - len(to_json(head)) - _NUMBERING_BYTES
    clusters = [_encoded(cluster, head, room_bytes) for cluster in document.clusters]
    # Every part repeats the groups, so they may take only half of it.
    spare_bytes = min(room_bytes // 2, room_bytes - 1 - max(map(len, clusters)))
    for group in document.emerging:
        if (size_bytes := len(to_json(group)) + 1) <= spare_bytes:
            head.emerging.append(group)
            spare_bytes, room_bytes = spare_bytes - size_bytes, room_bytes - size_bytes
    records, groups = [], _grouped(clusters, room_bytes)
    for part, members in enumerate(groups):
        if len(groups) > 1:
            head.part, head.parts = part, len(groups)
        head.clusters = cast(Any, members)
        records.append((part_key(head.model, part), to_json(head)))
    return records


def least_record_bytes(dim: int, scales: Sequence[float]) -> int:
    """A record of this size holds any one cluster. Short ones fit the least that a topic allows."""
    center_bytes = dim * _LEAST_NUMBER_BYTES
    return center_bytes + len(to_json(scales)) + min(center_bytes, _OTHER_FIELDS_BYTES)


def _encoded(cluster: Cluster, head: Document, room_bytes: int) -> Raw:
    """Adds to the `cost_bound` of `head` what it adds to the cluster's cost."""
    encoded = to_json(cluster)
    if len(encoded) >= room_bytes and cluster.examples:
        encoded = to_json(cluster := replace(cluster, keywords=[], examples=[]))
    added, digits = 0.0, min(_MOST_DIGITS, room_bytes // head.dim - 2)
    while len(encoded) >= room_bytes and digits >= _LEAST_DIGITS:
        numbers = [f"{value:.{digits}g}" for value in cluster.center]
        moves = (np.array(numbers, float) - cluster.center) / (head.scales or 1)
        added = float(margin(cluster.cost, cluster.weight, np.linalg.norm(moves), head.metric))
        center: Any = Raw(f"[{','.join(numbers)}]")
        encoded = to_json(replace(cluster, center=center, cost=cluster.cost + added))
        digits -= 1
    head.cost_bound += added
    return Raw(encoded)


def _grouped(clusters: list[Raw], room_bytes: int) -> list[list[Raw]]:
    sizes_bytes = [len(cluster) + 1 for cluster in clusters]
    if max(sizes_bytes) > room_bytes:
        raise KsharpError(
            f"One cluster needs {max(sizes_bytes)} bytes, and a record of the centers topic has "
            f"room for {room_bytes}. Raise max.message.bytes on that topic."
        )
    return [clusters[run] for run, _ in runs_within(sizes_bytes, room_bytes)]
