"""The merger's status and metrics. They stay small however many models exist."""

import heapq
from collections.abc import Mapping
from itertools import islice

from ksharp.core.fleet.learning import Fleet
from ksharp.core.model.names import plain_name
from ksharp.core.model.result import Result
from ksharp.core.points import DEFAULT_MODEL
from ksharp.stats import RECENT_CHANGE_S, ClusterStats, FleetStats, ResultStats
from ksharp.stored.codec import to_json
from ksharp.stored.document import Document, EmergingGroup, profile_of
from ksharp.stored.merger_status import (
    MOST_LISTED,
    FleetStatus,
    GroupStatus,
    MergerStatus,
    PinStatus,
    ResultStatus,
    SilentSource,
)
from ksharp.stored.state.ledger import Ledger
from ksharp.stored.state.model import Publication, RecentShare
from ksharp.stored.state.state import Pin
from ksharp.stored.tally import Omissions

# Each adds two series to a model's metrics.
CLUSTERS_WITH_METRICS = 10
_CAPTION_CHARACTERS = 60
_WORDS, _DIMENSIONS = 5, 3
# An idle model keeps its last drift and emerging groups. After this long they are not shown.
_RECENT_MS = 300_000


def publication_of(document: Document, parts: int) -> Publication:
    """What status, metrics and later events need of a document, after a restart too."""
    heaviest = heapq.nlargest(CLUSTERS_WITH_METRICS, document.clusters, lambda one: one.weight)
    described = (one for one in document.clusters if one.examples or one.name != plain_name(one.id))
    profiles = {one.id: profile_of(one) for one in described}
    return Publication(
        document.made_ms or 0,
        parts,
        [RecentShare(one.id, one.recent_share or 0.0) for one in heaviest]
        if document.recent_records
        else [],
        [
            GroupStatus(document.model, group.count, group.first_seen_ms or 0, _caption(group))
            for group in document.emerging
        ],
        to_json(profiles) if profiles else b"",
    )


def result_stats(result: Result, publication: Publication) -> ResultStats:
    heaviest = (-result.weights).argsort(kind="stable")[:CLUSTERS_WITH_METRICS]
    ids, shares = result.ids[heaviest].tolist(), (result.weights[heaviest] / result.weight).tolist()
    recent = {one.id: one.share for one in publication.recent_shares}
    old, names = result.staleness, map(result.names.__getitem__, heaviest.tolist())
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
        change_point_s=result.usual.change_point_ms / 1000 or None,
        staleness=old.ratio if old else None,
        imbalance=old.imbalance if old else None,
        stale=bool(old.stale_since) if old else None,
        silhouette=result.silhouette,
        at_max_k=result.choice.verdict == "at_max_k" if result.choice else None,
        emerging=len(publication.emerging),
        fleet=_fleet_stats(result.fleet) if result.fleet else None,
        heaviest=list(map(ClusterStats, ids, shares, map(recent.get, ids), names)),
    )


def merger_status(
    ledger: Ledger,
    results: Mapping[str, Result],
    publications: Mapping[str, Publication],
    pins: Mapping[str, Pin],
    last: MergerStatus | None,
    wall_ms: int,
) -> MergerStatus:
    """`publications` end with the newest. A loss that has not grown since `last` keeps its time."""
    lines = [_result_status(results[name], one) for name, one in publications.items()]
    recent = [line for line in lines if line.made_ms >= lines[-1].made_ms - _RECENT_MS]
    groups = (group for line in recent for group in publications[line.model].emerging)
    status = MergerStatus(
        offset=ledger.offset,
        count=sum(line.count for line in lines),
        omissions=ledger.omissions().to(Omissions),
        newest=lines[-1] if lines else None,
        worst_fit=max(recent[:-1], key=lambda line: _misfit(line, wall_ms), default=None),
        stalest=max((line for line in lines[:-1] if line.staleness), key=_staleness, default=None),
        pinned=len(pins),
        pins=[
            PinStatus(name, pin.version, pin.since_ms)
            for name, pin in islice(pins.items(), MOST_LISTED)
        ],
        emerging=heapq.nlargest(MOST_LISTED, groups, key=lambda group: group.count),
        answers=ledger.answers,
        scored=sum(result.calibration is not None for result in results.values()),
    )
    if (only := results.get(DEFAULT_MODEL)) and only.fleet:
        sources, excess, silent_s = _fleet_stats(only.fleet)
        latest = [
            SilentSource(source[:_CAPTION_CHARACTERS], round(1000 * seconds))
            for source, seconds in islice(silent_s.items(), MOST_LISTED)
        ]
        status.fleet = FleetStatus(sources, excess, len(silent_s), latest)
    before, times_ms = (last.losses(), last.lost_ms) if last else ({}, {})
    status.lost_ms = {
        name: wall_ms if count > before.get(name, 0) else times_ms.get(name, wall_ms)
        for name, count in status.losses().items()
    }
    return status


def _misfit(line: ResultStatus, wall_ms: int) -> tuple[bool, float]:
    return wall_ms - (line.change_point_ms or 0) < RECENT_CHANGE_S * 1000, line.fit_ratio or 0


def _staleness(line: ResultStatus) -> tuple[bool, float]:
    old = line.staleness
    return (bool(old.stale_since), old.ratio) if old else (False, 0)


def _fleet_stats(fleet: Fleet) -> FleetStats:
    now_ms = fleet.now_ms
    silent_s = {source: (now_ms - last_ms) / 1000 for source, last_ms in fleet.silent()}
    return FleetStats(len(fleet.counts), fleet.excess, silent_s)


def _caption(group: EmergingGroup) -> str:
    center = [f"{value:.4g}" for value in group.center[:_DIMENSIONS]]
    caption = (
        ", ".join(group.keywords[:_WORDS])
        or (group.examples[0].line if group.examples else "")
        or "near " + ", ".join(center + ["..."] * (len(group.center) > _DIMENSIONS))
    )
    return caption[:_CAPTION_CHARACTERS]


def _result_status(result: Result, publication: Publication) -> ResultStatus:
    sizes = result.count, len(result.ids)
    drift = result.center_shift, result.fit_ratio
    line = ResultStatus(result.model, result.version, publication.made_ms, *sizes, *drift)
    line.change_point_ms, line.staleness = result.usual.change_point_ms or None, result.staleness
    line.k_verdict = result.choice.verdict if result.choice else None
    return line
