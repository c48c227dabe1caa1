"""What is new, spiking, rising and falling, in each period that a reader may choose."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy.special import xlogy

from ksharp.core.arrays import Float64s, Ints, Mask
from ksharp.core.model.spikes import Spike, find_spikes
from ksharp.core.model.timeline import Timeline
from ksharp.report.wording import RISING, emerging_groups, group_facts, percent, trend, trend_of
from ksharp.stored.document import Cluster, Document, Group, load_centers
from ksharp.text import time_text
from ksharp.units import DAY_MS, HOUR_MS

_PERIODS = {
    "Last 30 days": 30 * DAY_MS,
    "Last 7 days": 7 * DAY_MS,
    "Last 24 hours": DAY_MS,
    "Last hour": HOUR_MS,
}
_MOST_STEPS = 180
_MOST_OF_A_KIND = 6
# A new cluster had under this part of the records that its share since then would have given it,
# and those must be so many.
_NEW_PART, _LEAST_EXPECTED = 0.1, 20
# A later absence of this part of the first one's length repeats it.
_PART_OF_ABSENCE = 0.75
# Trends are judged on this part of the records: many clusters are tested, in several periods.
_PART_OF_RECORDS = 0.6

Kind = Literal["new", "spiking", "rising", "falling"]


class Change(NamedTuple):
    kind: Kind
    cluster: int | None  # its id; for an emerging group, that of the cluster it became, if any
    name: str
    detail: str
    quote: str


class Period(NamedTuple):
    label: str
    timeline: Timeline | None  # in steps of one width
    growth: dict[int, float]  # of each cluster's share, by id
    changes: list[Change]


def periods_of(document: Document, timeline: Timeline | None) -> list[Period]:
    """All time, then each shorter period. They end with the newest record."""
    groups = [
        Change("new", one.cluster, one.name or "An emerging group", group_facts(one), _quote(one))
        for one in emerging_groups(document)
    ]
    if timeline is None:
        return [_by_recent_shares(document, groups)]
    start_ms, end_ms = timeline.edges_ms[[0, -1]].tolist()
    starts = {label: end_ms - ms for label, ms in _PERIODS.items() if end_ms - 1.2 * ms > start_ms}
    spikes, arrivals = find_spikes(timeline), _arrivals(timeline)
    # An emerging group that has a cluster of its own by now is told of once.
    rows = np.reshape([group.center for group in emerging_groups(document)], (-1, document.dim))
    homes = load_centers(document).assign(rows / (document.scales or 1))[0].tolist()
    periods = []
    for label, since_ms in ({"All time": start_ms} | starts).items():
        found = [*_sudden(document, timeline, since_ms, spikes, arrivals)]
        calm = ~np.isin(timeline.ids, np.array([change.cluster for change in found], int))
        growth, trends = _trends(document, timeline, since_ms, calm)
        shown = timeline.since(since_ms).uniform(_MOST_STEPS)
        new = {change.cluster for change in found if change.kind == "new"}
        told = {change.cluster for change in found}
        apart = [
            one
            for one, home in zip(groups, homes, strict=True)
            if home not in new and one.cluster not in told
        ]
        periods.append(Period(label, shown, growth, _foremost([*found, *apart, *trends])))
    return periods


def _sudden(
    document: Document,
    timeline: Timeline,
    since_ms: int,
    spikes: Sequence[Spike],
    arrivals: dict[int, int],
) -> Iterator[Change]:
    clusters, told = {cluster.id: cluster for cluster in document.clusters}, set()
    for at, step in arrivals.items():
        if (start_ms := int(timeline.edges_ms[step])) >= since_ms:
            own, everyone = timeline.counts[at, step:].sum(), timeline.counts[:, step:].sum()
            detail = (
                f"{own:,} records since {time_text(start_ms)}: {percent(own / everyone)} of all"
            )
            told.add(document.clusters[at].id)
            yield _change("new", document.clusters[at], detail)
    for spike in spikes:
        if spike.end_ms > since_ms and spike.cluster not in told:
            usual = f"{spike.expected:,.0f} would be" if spike.expected >= 1 else "none is"
            times = f"from {time_text(spike.start_ms)} to {time_text(spike.end_ms)}"
            detail = f"{spike.records:,} records {times}, where {usual} usual"
            yield _change("spiking", clusters[spike.cluster], detail)


def _arrivals(timeline: Timeline) -> dict[int, int]:
    """The step at which each new cluster came, by its place, the largest first.

    It is the likeliest change in its share. One that has died down again is a spike.
    """
    own = np.pad(timeline.counts.cumsum(axis=1), ((0, 0), (1, 0)))
    everyone, places = own.sum(axis=0), np.arange(len(own))
    later, all_later = own[:, -1:] - own, everyone[-1] - everyone
    shares = later / np.maximum(all_later, 1)
    likelihoods = xlogy(own, own / np.maximum(everyone, 1)) + xlogy(later, shares)
    steps = likelihoods.argmax(axis=1)
    expected = shares[places, steps] * everyone[steps]
    new = (own[places, steps] < _NEW_PART * expected) & (expected >= _LEAST_EXPECTED)
    last_third = np.searchsorted(everyone, everyone[-1] - all_later[steps] / 3, "right") - 1
    new &= shares[places, last_third] >= shares[places, steps] / 3
    new &= later[places, steps] >= _LEAST_EXPECTED / 2
    return {
        at: int(steps[at])
        for at in np.argsort(-own[:, -1]).tolist()
        if new[at] and not _absent_again(own[at], everyone, steps[at])
    }


def _absent_again(own: Ints, everyone: Ints, step: int) -> bool:
    """True for a cycle: it later misses about as many records as before it came at `step`.

    `own` and `everyone` are running totals.
    """
    gap = _PART_OF_ABSENCE * everyone[step]
    starts = everyone[step:][everyone[step:] + gap <= everyone[-1]]
    within = np.interp(starts + gap, everyone, own) - np.interp(starts, everyone, own)
    share = (own[-1] - own[step]) / (everyone[-1] - everyone[step])
    return bool((within < _NEW_PART * share * gap).any())


def _trends(
    document: Document, timeline: Timeline, since_ms: int, calm: Mask
) -> tuple[dict[int, float], list[Change]]:
    """A period against the one before it. Without one, its last quarter against the rest."""
    start_ms, end_ms = timeline.edges_ms[[0, -1]].tolist()
    if (before_ms := 2 * since_ms - end_ms) < start_ms:
        quarter_ms = (end_ms - since_ms) // 4
        # Whole days, or the hour of the day would pass for a trend.
        recent_ms = round(quarter_ms / DAY_MS) * DAY_MS or quarter_ms
        before_ms, since_ms = since_ms, end_ms - recent_ms
    first, middle = np.searchsorted(timeline.edges_ms, [before_ms, since_ms], "right") - 1
    before = timeline.counts[:, first:middle].sum(axis=1)
    recent = timeline.counts[:, middle:].sum(axis=1)
    if not (before[calm].any() and recent[calm].any()):
        return {}, []
    growth = (recent + 1) / (before + 1) * before.sum() / recent.sum()
    # Among the calm clusters, or a flood would make every other one fall.
    calm_shares = _shares(recent * calm), _shares(before * calm)
    records = _PART_OF_RECORDS / (1 / recent[calm].sum() + 1 / before[calm].sum())
    shares, since = (_shares(recent), _shares(before)), time_text(int(timeline.edges_ms[middle]))
    changes = []
    for at in np.argsort(-np.abs(calm_shares[0] - calm_shares[1])).tolist():
        now, then = shares[0][at], shares[1][at]
        mark = trend_of(calm_shares[0][at], calm_shares[1][at], records)
        if mark and (mark == RISING) == (now > then):
            changes.append(_trend(document.clusters[at], now, then, f"since {since}"))
    return dict(zip(timeline.ids.tolist(), growth.round(3).tolist(), strict=True)), changes


def _by_recent_shares(document: Document, groups: list[Change]) -> Period:
    """Where records have no counts by time, the sample still has an order."""
    shares = [
        (one, one.recent_share or 0, one.weight / document.weight) for one in document.clusters
    ]
    shares.sort(key=lambda row: -abs(row[1] - row[2]))
    trends = [_trend(*row, "of late") for row in shares if trend(row[0], document)]
    growth = {cluster.id: round(now / then, 3) for cluster, now, then in shares}
    return Period("All time", None, growth, _foremost([*groups, *trends]))


def _trend(cluster: Cluster, now: float, then: float, when: str) -> Change:
    detail = f"{'Up' if now > then else 'Down'} from {percent(then)} to {percent(now)} of records"
    return _change("rising" if now > then else "falling", cluster, f"{detail} {when}")


def _change(kind: Kind, cluster: Cluster, detail: str) -> Change:
    return Change(kind, cluster.id, cluster.name, detail, _quote(cluster))


def _quote(group: Group) -> str:
    return group.examples[0].line if group.examples else ""


def _foremost(changes: list[Change]) -> list[Change]:
    kinds = ([one for one in changes if one.kind == kind] for kind in get_args(Kind))
    return [change for kind in kinds for change in kind[:_MOST_OF_A_KIND]]


def _shares(counts: Ints) -> Float64s:
    shares: Float64s = counts / counts.sum()
    return shares
