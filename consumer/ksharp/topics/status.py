"""The merger's short account of itself. It lies in the progress topic, which is quick to read."""

from dataclasses import dataclass, field
from typing import Any

from ksharp.topics.commands import Answer, pack_answer, unpack_answer
from ksharp.topics.fields import Fields
from ksharp.topics.tally import OMISSION_KEYS, Tally

# Of pins and of emerging groups. More would not fit the smallest record that a topic may have.
MOST_LISTED = 5
# The omissions that are no fault of a record's own.
LOSSES = tuple(key for key in OMISSION_KEYS if key not in ("rejected", "skipped"))


@dataclass(frozen=True)
class ResultStatus:
    model: str
    version: int
    made_ms: int
    count: int
    clusters: int
    center_shift: float | None
    fit_ratio: float | None


@dataclass(frozen=True)
class PinStatus:
    model: str
    version: int
    since_ms: int


@dataclass(frozen=True)
class GroupStatus:
    """An emerging group."""

    model: str
    count: int
    first_seen_ms: int
    caption: str


@dataclass(frozen=True)
class MergerStatus:
    offset: int  # of the next summary
    count: int  # over all models
    omissions: Tally
    newest: ResultStatus | None
    worst_fit: ResultStatus | None  # among the recent results of other models
    pinned: int  # models, of which `pins` lists the first
    pins: list[PinStatus]
    emerging: list[GroupStatus]  # the largest
    answers: list[Answer]  # to the last commands
    lost_ms: dict[str, int] = field(default_factory=dict)  # when each of LOSSES last grew


def pack_status(status: MergerStatus) -> dict[str, Any]:
    return {
        "offset": status.offset,
        "count": status.count,
        "omissions": status.omissions.pack(OMISSION_KEYS),
        "newest": status.newest and _pack_result(status.newest),
        "worst_fit": status.worst_fit and _pack_result(status.worst_fit),
        "pinned": status.pinned,
        "pins": [
            {"model": pin.model, "version": pin.version, "since_ms": pin.since_ms}
            for pin in status.pins
        ],
        "emerging": [pack_group(group) for group in status.emerging],
        "answers": [pack_answer(answer) for answer in status.answers],
        "lost_ms": status.lost_ms,
    }


def unpack_status(packed: Fields) -> MergerStatus:
    lost = packed.map("lost_ms") if packed.has("lost_ms") else None
    return MergerStatus(
        packed.integer("offset"),
        packed.integer("count"),
        Tally.unpack(packed.map("omissions"), OMISSION_KEYS),
        _unpack_result(packed.map("newest")) if packed.has("newest") else None,
        _unpack_result(packed.map("worst_fit")) if packed.has("worst_fit") else None,
        packed.integer("pinned"),
        [
            PinStatus(pin.model_name(), pin.integer("version"), pin.time_ms("since_ms"))
            for pin in packed.maps("pins")
        ],
        [unpack_group(group) for group in packed.maps("emerging")],
        [unpack_answer(answer) for answer in packed.maps("answers")],
        {name: lost.time_ms(name) for name in LOSSES if lost is not None and lost.has(name)},
    )


def pack_group(group: GroupStatus) -> dict[str, Any]:
    return {
        "model": group.model,
        "count": group.count,
        "first_seen_ms": group.first_seen_ms,
        "caption": group.caption,
    }


def unpack_group(packed: Fields) -> GroupStatus:
    return GroupStatus(
        packed.model_name(),
        packed.integer("count"),
        packed.time_ms("first_seen_ms"),
        packed.take("caption", str),
    )


def _pack_result(result: ResultStatus) -> dict[str, Any]:
    return {
        "model": result.model,
        "version": result.version,
        "made_ms": result.made_ms,
        "count": result.count,
        "clusters": result.clusters,
        "center_shift": result.center_shift,
        "fit_ratio": result.fit_ratio,
    }


def _unpack_result(packed: Fields) -> ResultStatus:
    return ResultStatus(
        packed.model_name(),
        packed.integer("version"),
        packed.time_ms("made_ms"),
        packed.integer("count"),
        packed.integer("clusters"),
        packed.number("center_shift") if packed.has("center_shift") else None,
        packed.number("fit_ratio") if packed.has("fit_ratio") else None,
    )
