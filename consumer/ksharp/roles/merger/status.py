"""What the merger says of itself for `ksharp status`. It stays small however many models exist."""

import heapq
import json
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

from ksharp.core.model.result import Result
from ksharp.topics.centers import Document
from ksharp.topics.state.ledger import Ledger
from ksharp.topics.state.model import Publication
from ksharp.topics.state.pin import Pin
from ksharp.topics.status import (
    LOSSES,
    MOST_LISTED,
    GroupStatus,
    MergerStatus,
    PinStatus,
    ResultStatus,
)
from ksharp.topics.tally import Tally

_CAPTION_CHARACTERS = 60
_WORDS, _DIMENSIONS = 5, 3
# An idle model keeps its last drift and its last groups, which are then no longer news.
_RECENT_MS = 300_000


def merger_status(
    ledger: Ledger,
    omissions: Tally,
    results: Mapping[str, Result],
    publications: Mapping[str, Publication],
    pins: Mapping[str, Pin],
) -> MergerStatus:
    """`publications` end with the newest."""
    lines = [_result_status(results[name], one) for name, one in publications.items()]
    recent = [line for line in lines if line.made_ms >= lines[-1].made_ms - _RECENT_MS]
    groups = (group for line in recent for group in publications[line.model].emerging)
    return MergerStatus(
        offset=ledger.offset,
        count=sum(line.count for line in lines),
        omissions=omissions,
        newest=lines[-1] if lines else None,
        worst_fit=max(recent[:-1], key=lambda line: line.fit_ratio or 0, default=None),
        pinned=len(pins),
        pins=[
            PinStatus(name, pin.version, pin.since_ms)
            for name, pin in islice(pins.items(), MOST_LISTED)
        ],
        emerging=heapq.nlargest(MOST_LISTED, groups, key=lambda group: group.count),
        answers=ledger.answers,
    )


def with_loss_times(status: MergerStatus, last: MergerStatus | None, wall_ms: int) -> MergerStatus:
    """A loss that has not grown since the last status keeps its time."""
    before, times_ms = (last.omissions.pack(LOSSES), last.lost_ms) if last else ({}, {})
    lost_ms = {
        name: wall_ms if count > before.get(name, 0) else times_ms.get(name, wall_ms)
        for name, count in status.omissions.pack(LOSSES).items()
        if count
    }
    return replace(status, lost_ms=lost_ms)


def group_statuses(document: Document) -> tuple[GroupStatus, ...]:
    return tuple(
        GroupStatus(document["model"], group["count"], group["first_seen_ms"] or 0, _caption(group))
        for group in document["emerging"]
    )


def _caption(group: Document) -> str:
    example: Document = next(iter(group["examples"]), {})
    center = [f"{value:.4g}" for value in group["center"][:_DIMENSIONS]]
    caption = (
        ", ".join(group["keywords"][:_WORDS])
        or example.get("text")
        or (example.get("fields") and json.dumps(example["fields"], ensure_ascii=False))
        or "near " + ", ".join(center + ["..."] * (len(group["center"]) > _DIMENSIONS))
    )
    return caption[:_CAPTION_CHARACTERS].encode(errors="replace").decode()


def _result_status(result: Result, publication: Publication) -> ResultStatus:
    return ResultStatus(
        result.model,
        result.version,
        publication.made_ms,
        result.count,
        len(result.ids),
        result.center_shift,
        result.fit_ratio,
    )
