"""What one result adds to the centers and events topics, and what the merger keeps of that."""

from typing import NamedTuple

from ksharp.core.model.result import Result
from ksharp.core.sample.description import Description
from ksharp.runtime.records import ClusterStats, ResultStats
from ksharp.topics.centers import Document, part_key, split_document
from ksharp.topics.descriptions import pack_profiles, unpack_profiles
from ksharp.topics.events import Event, events_of
from ksharp.topics.state.entries import Write
from ksharp.topics.state.model import Publication

# Each adds two series to a model's metrics.
CLUSTERS_WITH_METRICS = 10


class Published(NamedTuple):
    writes: list[Write]  # the document's parts, and tombstones for those that the last had beyond
    events: list[Event]
    publication: Publication


def publish(
    document: Document, description: Description, last: Publication | None, limit_bytes: int
) -> Published:
    parts = split_document(document, limit_bytes)
    stale = range(len(parts), last.parts if last else 0)
    writes: list[Write] = [*parts, *((part_key(document["model"], part), None) for part in stale)]
    last_profiles = unpack_profiles(last.profiles) if last and document["retired"] else {}
    news = [group.news for group in description.emerging]
    heaviest = sorted(document["clusters"], key=lambda one: -one["weight"])[:CLUSTERS_WITH_METRICS]
    publication = Publication(
        document["made_ms"],
        len(parts),
        {one["id"]: one["recent_share"] for one in heaviest if "recent_share" in one},
        len(description.emerging),
        pack_profiles(document),
    )
    return Published(writes, list(events_of(document, news, last_profiles)), publication)


def result_stats(result: Result, publication: Publication) -> ResultStats:
    heaviest = (-result.weights).argsort(kind="stable")[:CLUSTERS_WITH_METRICS]
    shares = result.weights[heaviest] / result.weight
    return ResultStats(
        model=result.model,
        version=result.version,
        made_ms=publication.made_ms,
        count=result.count,
        weight=result.weight,
        cost_bound=result.cost_bound,
        clusters=len(result.ids),
        center_shift=result.center_shift,
        fit_ratio=result.fit_ratio,
        emerging=publication.emerging,
        heaviest=[
            ClusterStats(cluster_id, share, publication.recent_shares.get(cluster_id))
            for cluster_id, share in zip(
                result.ids[heaviest].tolist(), shares.tolist(), strict=True
            )
        ],
    )
