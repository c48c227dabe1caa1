"""The records of the progress topic: small JSON values, under keys that compaction keeps."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ksharp.errors import KsharpError
from ksharp.names import Names
from ksharp.runtime.records import Offsets, Output, Record
from ksharp.topics.fields import Fields, Unreadable
from ksharp.topics.status import MergerStatus, pack_status, unpack_status

SCHEMA = 1
Settings = Mapping[str, object]
# What a broker without topic ids reports. An upgrade then gives the same topic an id.
UNKNOWN_TOPIC_ID = "A" * 22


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


@dataclass
class Progress:
    """What the topic says, once read to its end."""

    origins: dict[str, Origin] = field(default_factory=dict)  # by group; the first claim wins
    claims: dict[bytes, Settings] = field(default_factory=dict)  # by key, oldest first
    proven: Settings | None = None  # the settings under which a vector has been accepted
    offsets: dict[str, dict[int, int]] = field(default_factory=dict)  # by group
    skips: set[tuple[str, int, int]] = field(default_factory=set)  # topic, partition, offset
    merged: Merged | None = None
    status: MergerStatus | None = None  # None until a merger of 0.2 or later has committed
    read_to: int = field(default=0, compare=False)  # the offset after the last record

    @property
    def settings(self) -> Settings | None:
        """The first claim, with the further settings of each later one that agrees with it."""
        pinned = dict(self.proven or {})
        for claim in self.claims.values():
            if all(pinned.get(flag, value) == value for flag, value in claim.items()):
                pinned |= claim
        return pinned or None

    def follow(self, records: Iterable[Record]) -> bool:
        """Take in those records that are news, and say whether there were any."""
        news = [record for record in records if record.offset() >= self.read_to]
        for record in news:
            _take(self, record)
        return bool(news)


def origin_output(names: Names, group: str, claim_id: str, origin: Origin) -> Output:
    key = f"origin/{group}/{claim_id}"
    fields = {"topic": origin.topic, "topic_id": origin.topic_id, "starts": origin.starts}
    return _output(names, key, **fields, **_if_any(replaces=origin.replaces))


def claim_output(names: Names, claim_id: str, settings: Settings) -> Output:
    return _output(names, f"claim/{claim_id}", settings=settings)


def proven_output(names: Names, settings: Settings) -> Output:
    return _output(names, "proven", settings=settings)


def offset_output(names: Names, group: str, partition: int, offset: int) -> Output:
    return _output(names, f"offset/{group}/{partition}", next=offset)


def skip_output(names: Names, topic: str, partition: int, offset: int) -> Output:
    return _output(names, f"skip/{topic}/{partition}/{offset}")


def merged_output(names: Names, merged: Merged, status: MergerStatus | None = None) -> Output:
    fields = {"covered": dict(merged.covered), "models": merged.models, "full": merged.full}
    more = _if_any(newest=merged.newest, status=status and pack_status(status))
    return _output(names, "merged", **fields, **more)


def _if_any(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


def _output(names: Names, key: str, **fields: object) -> Output:
    value = json.dumps({"schema": SCHEMA, **fields}, separators=(",", ":"))
    return Output(names.progress, key.encode(), value.encode(), partition=0)


def decode_progress(records: Iterable[Record]) -> Progress:
    progress = Progress()
    for record in records:
        _take(progress, record)
    return progress


def _take(progress: Progress, record: Record) -> None:
    try:
        _apply(progress, record.key() or b"", record.value())
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError, Unreadable) as error:
        raise KsharpError(
            f"Offset {record.offset()} of {record.topic()} is damaged, or from a newer ksharp "
            f"({error!r:.200}). Upgrade, or start over under a new --name."
        ) from error
    progress.read_to = record.offset() + 1


def _apply(progress: Progress, key: bytes, value: bytes | None) -> None:
    if value is None:
        progress.claims.pop(key, None)
        return
    fields = json.loads(value)
    if fields["schema"] != SCHEMA:
        raise ValueError(f"expected schema {SCHEMA}, found {fields['schema']}")
    match key.decode().split("/"):
        case ["origin", group, _]:
            _add_origin(progress, group, fields)
        case ["claim", _]:
            progress.claims[key] = dict(fields["settings"])
        case ["proven"]:
            progress.proven = dict(fields["settings"])
        case ["offset", group, partition]:
            progress.offsets.setdefault(group, {})[int(partition)] = _whole(fields["next"])
        case ["skip", topic, partition, offset]:
            progress.skips.add((topic, int(partition), int(offset)))
        case ["merged"]:
            covered = _offsets(fields["covered"])
            models, full, newest = _whole(fields["models"]), bool(fields["full"]), None
            if "newest" in fields:
                model, version = fields["newest"]
                newest = str(model), _whole(version)
            progress.merged = Merged(covered, models, full, newest)
            status = fields.get("status")
            progress.status = None if status is None else unpack_status(Fields(status))
        case _:
            raise ValueError(f"unknown key {key!r}")


def _add_origin(progress: Progress, group: str, fields: Any) -> None:
    origin = Origin(fields["topic"], fields["topic_id"], _offsets(fields["starts"]))
    first = progress.origins.setdefault(group, origin)
    if fields.get("replaces") == [first.topic, first.topic_id]:
        progress.origins[group] = origin
        progress.offsets.pop(group, None)
    elif (first.topic, first.topic_id) == (origin.topic, UNKNOWN_TOPIC_ID):
        progress.origins[group] = Origin(first.topic, origin.topic_id, first.starts, first.replaces)


def _offsets(by_partition: Any) -> Offsets:
    return {int(partition): _whole(offset) for partition, offset in by_partition.items()}


def _whole(number: object) -> int:
    if type(number) is not int or not 0 <= number < 2**63:
        raise ValueError(f"expected a whole number, found {number!r}")
    return number
