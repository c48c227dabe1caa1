"""Emerging groups from one result to the next: their ids, and which of them are no news."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ksharp.core.arrays import Float64s, Floats, Ints
from ksharp.core.kernels.nearest import nearest
from ksharp.core.sample.emerging import (
    GAP,
    LEAST_EMBEDDING_DIM,
    RECENT_SHARE,
    before_gap,
    new_groups,
)
from ksharp.core.sample.profiles import Profile, Profiler
from ksharp.core.sample.rows import Sample
from ksharp.core.space import Metric
from ksharp.units import DAY_MS, HOUR_MS

MOST_EMERGING = 5
MOST_SIGHTINGS = 32
# A group is one seen before if it has any of this many rows nearest to where that was.
_ROWS_TO_MATCH = 16
# A group that comes back at its hours of the day, give or take the second, is part of a cycle.
_REMEMBERED_MS, _LEEWAY_MS = 8 * DAY_MS, 2 * HOUR_MS
# Readings move as a whole once this fraction of them has changed clusters, beyond chance.
_MOVED_SHARE = 0.1
# A group stands apart if there is a gap between its own rows and this many earlier ones.
_NEAREST_EARLIER_ROWS = 4


@dataclass(frozen=True, eq=False)
class Sighting:
    """A group that has been announced. It is remembered so as not to be announced again."""

    center: Float64s  # in the clustering space
    first_seen_ms: int  # the time of its oldest sampled record; 0 where records have none
    last_seen_ms: int  # the newest time in the sample when it was last found
    id: int = 0  # a model numbers its groups in turn, apart from its clusters


@dataclass(frozen=True, eq=False)
class Emerging:
    sighting: Sighting
    count: int  # its recent records, estimated
    profile: Profile
    is_new: bool  # no earlier description has had it


class Watch:
    """Looks at one sample, which is oldest first. `labels` has each row's nearest center."""

    def __init__(self, sample: Sample, labels: Ints, metric: Metric) -> None:
        self._rows = np.flatnonzero(sample.counts)
        self._vectors, self._times_ms = sample.vectors[self._rows], sample.times_ms[self._rows]
        self._counts, self._labels = sample.counts[self._rows], labels[self._rows]
        self._metric = metric
        self._now_ms = int(self._times_ms[-1])
        # Once all of a group's rows count as old, it can only be found again if it has come back.
        self._recent_ms = int(self._times_ms[int((1 - RECENT_SHARE) * len(self._rows))])

    def emerging(
        self, sightings: Sequence[Sighting], profiler: Profiler | None
    ) -> tuple[list[Emerging], tuple[Sighting, ...]]:
        """The groups, the surest first, and the sightings for the next call."""
        found: list[Emerging] = []
        others = list(sightings)
        next_id = max((one.id + 1 for one in sightings), default=0)
        for rows in new_groups(self._vectors):
            drifts = self._drifts(rows)
            members = self._farthest_part(rows) if drifts else rows
            center, first_ms = self._center(members), int(self._times_ms[members[0]])
            near = [one for one in others if self._is_at(one, members)]
            same = [one for one in near if one.last_seen_ms >= self._recent_ms]
            # Readings that rise and fall by the hour always have an edge where none has just been.
            # Among them a group must stand apart, and at an hour when no other day had one.
            is_due = any(map(self._is_due, others if drifts else near))
            if not same and (is_due or (drifts and not self._stands_apart(members, center))):
                continue
            earliest = min(same, key=lambda one: one.id, default=None)
            sighting = earliest or Sighting(center, first_ms, self._now_ms, next_id)
            sighting = replace(sighting, center=center, last_seen_ms=self._now_ms)
            profile = profiler.profile(self._rows[members], center) if profiler else Profile()
            found.append(Emerging(sighting, round(self._counts[members].sum()), profile, not same))
            others, next_id = [one for one in others if one is not earliest], next_id + (not same)
            if len(found) == MOST_EMERGING:
                break
        return found, self._remembered([*(one.sighting for one in found), *others])

    def clusters(self, sightings: Sequence[Sighting], centers: Float64s) -> dict[int, int]:
        """By a recent group's id, the place of the cluster that it has become, if it has one.

        That is a cluster centered on it, most of whose records came with it or later.
        """
        became = {}
        for one in (one for one in sightings if one.last_seen_ms >= self._recent_ms):
            [cluster], [squared] = nearest(one.center[None], centers)
            own = np.flatnonzero(self._labels == cluster)
            since = self._times_ms[own] >= one.first_seen_ms
            mostly = 2 * self._counts[own[since]].sum() > self._counts[own].sum()
            if mostly and squared <= np.median(_squared(self._vectors[own], centers[cluster])):
                became[one.id] = int(cluster)
        return became

    def _remembered(self, sightings: list[Sighting]) -> tuple[Sighting, ...]:
        """The one with the highest id always stays, so that no id is used again."""
        last_id = max((one.id for one in sightings), default=0)
        since_ms = min(self._recent_ms, self._now_ms - _REMEMBERED_MS)
        kept = [one for one in sightings if one.last_seen_ms >= since_ms or one.id == last_id]
        return tuple(sorted(kept, key=lambda one: one.id != last_id)[:MOST_SIGHTINGS])

    def _center(self, members: Ints) -> Float64s:
        mean: Float64s = self._vectors[members].mean(axis=0, dtype=np.float64)
        return mean / (np.linalg.norm(mean) or 1) if self._metric == "cosine" else mean

    def _is_at(self, sighting: Sighting, members: Ints) -> bool:
        squared = _squared(self._vectors, sighting.center)
        closest = squared[members].min()
        # An old group's place may be empty by now, and then any rows are the nearest to it.
        if sighting.last_seen_ms < self._recent_ms:
            own = self._vectors[members]
            if closest > _squared(own, own.mean(axis=0)).max():
                return False
        return bool((squared < closest).sum() < _ROWS_TO_MATCH)

    def _is_due(self, sighting: Sighting) -> bool:
        """Whether it was there at this time on an earlier day."""
        since_ms = self._now_ms - sighting.first_seen_ms + _LEEWAY_MS
        lasted_ms = sighting.last_seen_ms - sighting.first_seen_ms + 2 * _LEEWAY_MS
        return DAY_MS <= since_ms <= _REMEMBERED_MS + lasted_ms and since_ms % DAY_MS <= lasted_ms

    def _farthest_part(self, members: Ints) -> Ints:
        """From the member that is farthest from all earlier rows, up to the first gap."""
        own = self._vectors[members]
        seed = nearest(own, self._vectors[: max(1, members[0])])[1].argmax()
        return members[before_gap(_squared(own, own[seed]))]

    def _stands_apart(self, members: Ints, center: Float64s) -> bool:
        squared = _squared(self._vectors, center)
        earlier = np.sort(squared[: members[0]])[:_NEAREST_EARLIER_ROWS]
        return bool(earlier.max(initial=0) > GAP**2 * np.median(squared[members]))

    def _drifts(self, members: Ints) -> bool:
        """Whether the other readings since the group's first are few, or unlike those before it."""
        if self._vectors.shape[1] >= LEAST_EMBEDDING_DIM:
            return False
        before, size = self._labels[: members[0]], self._labels.max() + 1
        since = np.delete(self._labels[members[0] :], members - members[0])
        if min(len(since), len(before)) < len(members):
            return True
        shares = [np.bincount(labels, minlength=size) / len(labels) for labels in (before, since)]
        # The mean absolute difference that chance gives is 0.8 standard deviations.
        chance = 0.8 * np.sqrt(np.mean(shares, axis=0) * (1 / len(before) + 1 / len(since)))
        return bool((np.abs(shares[0] - shares[1]) - chance).sum() / 2 > _MOVED_SHARE)


def _squared(vectors: Floats, center: Floats) -> Float64s:
    return nearest(vectors, center[None])[1]
