"""What a result or a pin adds to the centers and events topics, and what is kept of that."""

import json
from typing import NamedTuple

from ksharp.core.model.result import Result
from ksharp.core.sample.description import Description
from ksharp.core.space import Space
from ksharp.errors import KsharpError
from ksharp.roles.merger.status import group_statuses
from ksharp.runtime.records import ClusterStats, ResultStats
from ksharp.topics.centers import Document, dump_json, load_centers, part_key, split_document
from ksharp.topics.descriptions import pack_profiles, unpack_profiles
from ksharp.topics.events import Event, events_of
from ksharp.topics.state.entries import Write
from ksharp.topics.state.model import Publication
from ksharp.topics.state.pin import Pin

# Each adds two series to a model's metrics.
CLUSTERS_WITH_METRICS = 10


class Published(NamedTuple):
    parts: list[tuple[bytes, bytes]]  # the document's keys and values
    events: list[Event]
    publication: Publication


def publish(
    document: Document, description: Description, last: Publication | None, limit_bytes: int
) -> Published:
    parts = split_document(document, limit_bytes)
    last_profiles = unpack_profiles(last.profiles) if last and document["retired"] else {}
    news = [group.news for group in description.emerging]
    heaviest = sorted(document["clusters"], key=lambda one: -one["weight"])[:CLUSTERS_WITH_METRICS]
    publication = Publication(
        document["made_ms"],
        len(parts),
        {one["id"]: one["recent_share"] for one in heaviest if "recent_share" in one},
        group_statuses(document),
        pack_profiles(document),
    )
    return Published(parts, list(events_of(document, news, last_profiles)), publication)


def replacing(model: str, parts: list[tuple[bytes, bytes]], last_parts: int) -> list[Write]:
    """A document's records, and tombstones for those that its predecessor had beyond them."""
    return [*parts, *((part_key(model, part), None) for part in range(len(parts), last_parts))]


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
        emerging=len(publication.emerging),
        heaviest=[
            ClusterStats(cluster_id, share, publication.recent_shares.get(cluster_id))
            for cluster_id, share in zip(
                result.ids[heaviest].tolist(), shares.tolist(), strict=True
            )
        ],
    )


def make_pin(sent: bytes, last: Result, space: Space, wall_ms: int, *, from_file: bool) -> Pin:
    """The document that a user sent, as it is to be published.

    A file takes the model's next version, so that a label's version means one thing.
    """
    try:
        centers = load_centers(document := json.loads(sent))
        if centers.space != space:
            raise KsharpError("the centers have another dim, metric or scales than the pipeline")
        if from_file:
            document |= {"model": last.model, "version": last.version + 1, "made_ms": wall_ms}
        elif centers.model != last.model or not 1 <= centers.version <= last.version:
            raise KsharpError(f"the model never had version {centers.version}")
        # Nothing was born or is emerging just now, whatever the document said in its day.
        document |= {"born": [], "retired": [], "emerging": [], "pinned_ms": wall_ms}
        text = dump_json(document)
    except (ValueError, RecursionError) as error:
        raise KsharpError(f"the centers are not valid JSON: {error}") from error
    return Pin(document["version"], wall_ms, text)


def pin_parts(pin: Pin, limit_bytes: int) -> list[tuple[bytes, bytes]]:
    return split_document(json.loads(pin.document), limit_bytes)
