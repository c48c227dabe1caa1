"""The records of the progress topic: small JSON values, under keys that compaction keeps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import UNSET, UnsetType

from ksharp.errors import KsharpError
from ksharp.names import Names
from ksharp.runtime.records import Offsets, Output, Record
from ksharp.stored.codec import Count, Unreadable, Versioned, from_json, to_json
from ksharp.stored.merger_status import MergerStatus

SCHEMA = 1
Settings = Mapping[str, object]
# What a broker without topic ids reports. An upgrade then gives the same topic an id.
UNKNOWN_TOPIC_ID = "A" * 22


class ProgressRecord(Versioned):
    """JSON on NAME.progress. As it is, under skip/TOPIC/PARTITION/OFFSET: a summary to skip."""

    NEWEST = SCHEMA


class SettingsRecord(ProgressRecord):
    """Under claim/ID, where the first in the log holds; under `proven` once a vector is read."""

    settings: dict[str, Any]  # The fixed settings, by their flags' names


class OriginRecord(ProgressRecord):
    """Under origin/GROUP/ID: where a group's first run began. The first in the log holds."""

    topic: str
    topic_id: str
    starts: dict[int, Count]  # An offset by partition
    replaces: tuple[str, str] | UnsetType = UNSET  # The topic and id of an origin that is void


class OffsetRecord(ProgressRecord):
    """Under offset/GROUP/PARTITION."""

    next: Count
    absent: list[str] | UnsetType = UNSET  # Flags and their paths, which no record has had


class MergedRecord(ProgressRecord):
    """Under `merged`: how far the published results reach."""

    covered: dict[int, Count]  # An input offset by partition
    models: Count
    full: bool  # No further model will be made
    newest: tuple[str, Count] | UnsetType = UNSET  # The last document's model and version
    status: MergerStatus | UnsetType = UNSET
    # While models wait for a solve: an input offset by partition, below which each has a result
    known: dict[int, Count] | UnsetType = UNSET


@dataclass(frozen=True)
class Origin:
    """Which topic a group set out to read, and from where."""

    topic: str
    topic_id: str
    starts: Offsets
    # The topic and id of the group's origin so far, if that is void, and its offsets with it.
    replaces: tuple[str, str] | None = None


@dataclass(frozen=True)
class Merged:
    """All input below `covered` is in the published results, which number `models`."""

    covered: Offsets
    models: int
    full: bool  # no further model will be made
    newest: tuple[str, int] | None = None  # the model and version of the last document before it
    known: Offsets | None = None  # if some results are behind: the input below these has a model


@dataclass
class Progress:
    """What the topic says, once read to its end."""

    origins: dict[str, Origin] = field(default_factory=dict)  # by group; the first claim wins
    claims: dict[bytes, Settings] = field(default_factory=dict)  # by key, oldest first
    proven: Settings | None = None  # the settings under which a vector has been accepted
    offsets: dict[str, dict[int, int]] = field(default_factory=dict)  # by group
    absent: dict[str, list[str]] = field(default_factory=dict, compare=False)  # by group
    skips: set[tuple[str, int, int]] = field(default_factory=set)  # topic, partition, offset
    merged: Merged | None = None
    status: MergerStatus | None = None  # None until a merger of 0.2 or later has committed
    read_to: int = field(default=0, compare=False)  # the offset after the last record

    @property
    def settings(self) -> Settings | None:
        """The first claim, with the further settings of each later one that agrees with it."""
        fixed = dict(self.proven or {})
        for claim in self.claims.values():
            known = with_defaults(fixed)
            if all(known.get(flag, value) == value for flag, value in claim.items()):
                fixed |= claim
        return fixed or None

    def follow(self, records: Iterable[Record]) -> bool:
        """Apply the records that have not been seen yet. True if there were any."""
        unseen = [record for record in records if record.offset() >= self.read_to]
        for record in unseen:
            _take(self, record)
        return bool(unseen)


def with_defaults(settings: Settings) -> Settings:
    """Settings that give a space and name no model have no --embed. That one goes first."""
    return {"embed": None, **settings} if "dim" in settings else settings


def origin_output(names: Names, group: str, claim_id: str, origin: Origin) -> Output:
    starts, replaces = dict(origin.starts), origin.replaces or UNSET
    record = OriginRecord(SCHEMA, origin.topic, origin.topic_id, starts, replaces)
    return _output(names, f"origin/{group}/{claim_id}", record)


def claim_output(names: Names, claim_id: str, settings: Settings) -> Output:
    return _output(names, f"claim/{claim_id}", SettingsRecord(SCHEMA, dict(settings)))


def proven_output(names: Names, settings: Settings) -> Output:
    return _output(names, "proven", SettingsRecord(SCHEMA, dict(settings)))


def offset_output(
    names: Names, group: str, partition: int, offset: int, absent: Sequence[str] = ()
) -> Output:
    record = OffsetRecord(SCHEMA, offset, list(absent) or UNSET)
    return _output(names, f"offset/{group}/{partition}", record)


def skip_output(names: Names, topic: str, partition: int, offset: int) -> Output:
    return _output(names, f"skip/{topic}/{partition}/{offset}", ProgressRecord(SCHEMA))


def merged_output(names: Names, merged: Merged, status: MergerStatus | None = None) -> Output:
    fields = dict(merged.covered), merged.models, merged.full, merged.newest or UNSET
    known = UNSET if merged.known is None else dict(merged.known)
    return _output(names, "merged", MergedRecord(SCHEMA, *fields, status or UNSET, known))


def _output(names: Names, key: str, record: ProgressRecord) -> Output:
    return Output(names.progress, key.encode(), to_json(record), partition=0)


def decode_progress(records: Iterable[Record]) -> Progress:
    progress = Progress()
    for record in records:
        _take(progress, record)
    return progress


def _take(progress: Progress, record: Record) -> None:
    try:
        _apply(progress, record.key() or b"", record.value())
    except (ValueError, Unreadable) as error:
        raise KsharpError(
            f"Offset {record.offset()} of {record.topic()} is damaged, or from a newer ksharp "
            f"({error!s:.200}). Upgrade, or start over under a new --name."
        ) from error
    progress.read_to = record.offset() + 1


def _apply(progress: Progress, key: bytes, value: bytes | None) -> None:
    if value is None:
        progress.claims.pop(key, None)
        return
    match key.decode().split("/"):
        case ["origin", group, _]:
            _add_origin(progress, group, from_json(value, OriginRecord))
        case ["claim", _]:
            progress.claims[key] = from_json(value, SettingsRecord).settings
        case ["proven"]:
            progress.proven = from_json(value, SettingsRecord).settings
        case ["offset", group, partition]:
            commit = from_json(value, OffsetRecord)
            progress.offsets.setdefault(group, {})[int(partition)] = commit.next
            progress.absent[group] = commit.absent or []
        case ["skip", topic, partition, skipped]:
            from_json(value, ProgressRecord)
            progress.skips.add((topic, int(partition), int(skipped)))
        case ["merged"]:
            record = from_json(value, MergedRecord)
            newest, progress.status = record.newest or None, record.status or None
            known = None if record.known is UNSET else record.known
            progress.merged = Merged(record.covered, record.models, record.full, newest, known)
        case _:
            raise ValueError(f"unknown key {key!r}")


def _add_origin(progress: Progress, group: str, record: OriginRecord) -> None:
    origin = Origin(record.topic, record.topic_id, record.starts)
    first = progress.origins.setdefault(group, origin)
    if record.replaces == (first.topic, first.topic_id):
        progress.origins[group] = origin
        progress.offsets.pop(group, None)
    elif (first.topic, first.topic_id) == (origin.topic, UNKNOWN_TOPIC_ID):
        progress.origins[group] = Origin(first.topic, origin.topic_id, first.starts, first.replaces)
