"""The records of the progress topic: small JSON values, under keys that compaction keeps."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ksharp.errors import KsharpError
from ksharp.names import Names
from ksharp.runtime.records import Offsets, Output, Record

SCHEMA = 1
MERGED_KEY = b"merged"
Settings = Mapping[str, object]


@dataclass(frozen=True)
class Origin:
    """Which topic a group set out to read, and from where."""

    topic: str
    topic_id: str
    starts: Offsets


@dataclass(frozen=True)
class Merged:
    """All input below `covered` is in the published results, which number `models`."""

    covered: Offsets
    models: int
    full: bool  # no further model will be made


@dataclass
class Progress:
    """What the topic says, once read to its end."""

    origins: dict[str, Origin] = field(default_factory=dict)  # by group; the first claim wins
    claims: dict[bytes, Settings] = field(default_factory=dict)  # by key, oldest first
    proven: Settings | None = None  # the settings under which a vector has been accepted
    offsets: dict[str, dict[int, int]] = field(default_factory=dict)  # by group
    skips: set[tuple[str, int, int]] = field(default_factory=set)  # topic, partition, offset
    merged: Merged | None = None

    @property
    def settings(self) -> Settings | None:
        return self.proven or next(iter(self.claims.values()), None)


def origin_output(names: Names, group: str, claim_id: str, origin: Origin) -> Output:
    key = f"origin/{group}/{claim_id}"
    return _output(names, key, topic=origin.topic, topic_id=origin.topic_id, starts=origin.starts)


def claim_output(names: Names, claim_id: str, settings: Settings) -> Output:
    return _output(names, f"claim/{claim_id}", settings=settings)


def proven_output(names: Names, settings: Settings) -> Output:
    return _output(names, "proven", settings=settings)


def offset_output(names: Names, group: str, partition: int, offset: int) -> Output:
    return _output(names, f"offset/{group}/{partition}", next=offset)


def skip_output(names: Names, topic: str, partition: int, offset: int) -> Output:
    return _output(names, f"skip/{topic}/{partition}/{offset}")


def merged_output(names: Names, covered: Offsets, models: int, full: bool) -> Output:
    return _output(names, MERGED_KEY.decode(), covered=dict(covered), models=models, full=full)


def _output(names: Names, key: str, **fields: object) -> Output:
    value = json.dumps({"schema": SCHEMA, **fields}, separators=(",", ":"))
    return Output(names.progress, key.encode(), value.encode(), partition=0)


def decode_progress(records: Iterable[Record]) -> Progress:
    progress = Progress()
    for record in records:
        try:
            _apply(progress, record.key() or b"", record.value())
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise KsharpError(
                f"Offset {record.offset()} of {record.topic()} is damaged, or from a newer ksharp "
                f"({error!r:.200}). Upgrade, or start over under a new --name."
            ) from error
    return progress


def _apply(progress: Progress, key: bytes, value: bytes | None) -> None:
    if value is None:
        progress.claims.pop(key, None)
        return
    fields = json.loads(value)
    if fields["schema"] != SCHEMA:
        raise ValueError(f"expected schema {SCHEMA}, found {fields['schema']}")
    match key.decode().split("/"):
        case ["origin", group, _]:
            origin = Origin(fields["topic"], fields["topic_id"], _offsets(fields["starts"]))
            progress.origins.setdefault(group, origin)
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
            progress.merged = Merged(covered, _whole(fields["models"]), bool(fields["full"]))
        case _:
            raise ValueError(f"unknown key {key!r}")


def _offsets(by_partition: Any) -> Offsets:
    return {int(partition): _whole(offset) for partition, offset in by_partition.items()}


def _whole(number: object) -> int:
    if type(number) is not int or not 0 <= number < 2**63:
        raise ValueError(f"expected a whole number, found {number!r}")
    return number
