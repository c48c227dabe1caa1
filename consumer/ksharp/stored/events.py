"""The events topic: a JSON record when a cluster is born, retires or spikes, or a group emerges."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import asdict, replace

from ksharp.core.model.names import ClusterName, plain_name
from ksharp.core.model.result import Result
from ksharp.core.sample.profiles import Example, Profile
from ksharp.runtime.records import Output
from ksharp.stored.codec import Count, ModelName, NonNegative, TimeMs, Versioned, to_json
from ksharp.stored.document import Document, profile_of

SCHEMA = 1

EventKind = Literal["born", "retired", "emerged", "spiked", "stale"]


class SuccessorShare(Struct):
    cluster: Count
    share: NonNegative  # Of the retired cluster's members, by weight


class Event(Versioned):
    """JSON on NAME.events, under the model's name, committed with the result that it is about."""

    NEWEST = SCHEMA
    event: EventKind
    model: ModelName
    version: Count  # Of the centers document that has the rest, or a removed model's last
    made_ms: TimeMs
    # The id that was born, retired or spiked; or that a group has become already
    cluster: Count | UnsetType = UNSET
    group: Count | UnsetType = UNSET  # The id of the group that emerged, or that was born as this
    share: NonNegative | UnsetType = UNSET  # Of the weight, for a cluster that was born
    count: Count | UnsetType = UNSET  # Records of a group, estimated, or of a spike so far
    expected: NonNegative | UnsetType = UNSET  # Records of a spike at the cluster's usual share
    # The time of a group's oldest sampled record, or the start of a spike's first step
    first_seen_ms: TimeMs | UnsetType | None = UNSET
    # Where the members of a retired cluster are now, the greatest share first
    successors: list[SuccessorShare] | UnsetType = UNSET
    staleness: NonNegative | UnsetType = UNSET  # Of pinned or --init centers that became stale
    keywords: list[str] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    name: ClusterName = ""  # Of the cluster or group. Empty if it has none, or was erased


def event_output(topic: str, limit_bytes: int, event: Event) -> Output:
    """Keyed by the model's name, so that a model's events stay in order."""
    key = event.model.encode()
    if len(key) + len(value := to_json(event)) > limit_bytes:
        value = to_json(replace(event, keywords=[], examples=[]))
    return Output(topic, key, value)


def events_of(
    document: Document, result: Result, last_profiles: Mapping[int, Profile]
) -> Iterator[Event]:
    """What changed with this result, which the document was made from.

    A retired cluster's records may be forgotten by now, so it is described as last published.
    """

    def event(kind: EventKind, profile: Profile, **facts: Any) -> Event:
        event = Event(SCHEMA, kind, document.model, document.version, document.made_ms or 0)
        return replace(event, **facts, **asdict(profile))

    for cluster_id in document.retired:
        shares = result.successors.get(cluster_id, ())
        successors = [SuccessorShare(one.cluster, round(one.share, 4)) for one in shares]
        profile = last_profiles.get(cluster_id, Profile(name=plain_name(cluster_id)))
        yield event("retired", profile, cluster=cluster_id, successors=successors)
    clusters = {cluster.id: cluster for cluster in document.clusters}
    groups = {result.cluster_of_group(group): group for group in result.description.became}
    for cluster in (clusters[one] for one in document.born):
        facts = {"share": cluster.weight / document.weight, "group": groups.get(cluster.id, UNSET)}
        yield event("born", profile_of(cluster), cluster=cluster.id, **facts)
    for group, found in zip(document.emerging, result.description.emerging, strict=True):
        if found.is_new:
            ids = {"group": group.id, "cluster": UNSET if group.cluster is None else group.cluster}
            size = {"count": group.count, "first_seen_ms": group.first_seen_ms}
            yield event("emerged", profile_of(group), **ids, **size)
    for spike in reversed(result.spikes):
        size = {"count": spike.records, "first_seen_ms": spike.start_ms}
        profile, expected = profile_of(clusters[spike.cluster]), round(spike.expected, 1)
        yield event("spiked", profile, cluster=spike.cluster, expected=expected, **size)
    if result.staleness and result.staleness.stale_since == result.version:
        yield event("stale", Profile(), staleness=result.staleness.ratio)


def removal_events(last: Result, made_ms: int) -> list[Event]:
    """A removed model's clusters retire. It may have been erased, so no text is written again."""
    head = last.model, last.version, made_ms
    return [Event(SCHEMA, "retired", *head, one, successors=[]) for one in last.ids.tolist()]
