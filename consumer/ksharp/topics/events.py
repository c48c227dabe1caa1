"""The events topic: one JSON record when a cluster is born or retired, or a group emerges."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from ksharp.core.model.result import Result
from ksharp.runtime.records import Output
from ksharp.topics.centers import Document, dump_json
from ksharp.topics.descriptions import profile_of, without_profile

SCHEMA = 1

EventKind = Literal["born", "retired", "emerged"]


class Event(NamedTuple):
    kind: EventKind
    fields: dict[str, Any]


def event_output(topic: str, limit_bytes: int, event: Event) -> Output:
    """Under its model's name, so that a model's events stay in order."""
    key = event.fields["model"].encode()
    if len(key) + len(value := dump_json(event.fields)) > limit_bytes:
        value = dump_json(without_profile(event.fields))
    return Output(topic, key, value)


def events_of(
    document: Document, news: Sequence[bool], last_profiles: Mapping[int, dict[str, Any]]
) -> Iterator[Event]:
    """What this document is the first to say.

    `news` tells which of its emerging groups are new. A retired cluster's records may be
    forgotten by now, so it is described as it was last published.
    """
    for cluster_id in document["retired"]:
        yield _event(
            "retired", document, {"cluster": cluster_id}, last_profiles.get(cluster_id, {})
        )
    born = set(document["born"])
    for cluster in document["clusters"]:
        if cluster["id"] in born:
            facts = {"cluster": cluster["id"], "share": cluster["weight"] / document["weight"]}
            yield _event("born", document, facts, cluster)
    for group, is_new in zip(document["emerging"], news, strict=True):
        if is_new:
            facts = {"count": group["count"], "first_seen_ms": group["first_seen_ms"]}
            yield _event("emerged", document, facts, group)


def removal_events(last: Result, made_ms: int) -> Iterator[Event]:
    """A removed model's clusters retire. It may have been erased, so no text is written again."""
    head = {"model": last.model, "version": last.version, "made_ms": made_ms}
    return (_event("retired", head, {"cluster": one}, {}) for one in last.ids.tolist())


def _event(
    kind: EventKind, document: Document, facts: dict[str, Any], group: dict[str, Any]
) -> Event:
    fields = {
        "schema": SCHEMA,
        "event": kind,
        "model": document["model"],
        "version": document["version"],
        "made_ms": document["made_ms"],
        **facts,
        "keywords": [],
        "examples": [],
    } | profile_of(group)
    return Event(kind, fields)
