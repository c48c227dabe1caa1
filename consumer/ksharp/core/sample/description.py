"""What a sample tells about a result: what each cluster is about, what grows and what is new."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ksharp.core.arrays import Float64s, Floats, Ints, members_of
from ksharp.core.kernels.nearest import affordable_nearest, nearest
from ksharp.core.sample.copies import copied_fractions
from ksharp.core.sample.emerging import RECENT_SHARE, new_groups
from ksharp.core.sample.profiles import Profile, Profiler
from ksharp.core.sample.rows import Sample
from ksharp.core.spec import Spec

MOST_EMERGING = 5
MOST_SIGHTINGS = 32
# Recent shares are taken over one in this many of the rows. Fewer rows are newer, and noisier.
_ROWS_PER_RECENT = 4
# A group is one seen before if it has any of this many rows nearest to where that was.
_ROWS_TO_MATCH = 16


@dataclass(frozen=True, eq=False)
class Sighting:
    """A group that has been announced. It is remembered so as not to be announced again."""

    center: Float64s  # in the clustering space
    first_seen_ms: int  # the time of its oldest sampled record; 0 where records have none
    last_seen_ms: int  # the newest time in the sample when it was last found


@dataclass(frozen=True, eq=False)
class Emerging:
    sighting: Sighting
    count: int  # its recent records, estimated
    profile: Profile
    is_new: bool  # no earlier description has had it


@dataclass(frozen=True, eq=False)
class Description:
    """Clusters are in the result's order."""

    profiles: Sequence[Profile] | None = None  # None without text or kept fields
    recent_shares: Float64s | None = None
    recent_records: int = 0  # as many records of equal weight would give shares as steady
    emerging: Sequence[Emerging] = ()
    sightings: tuple[Sighting, ...] = ()  # for the next description
    copies: Mapping[int, float] = field(default_factory=dict)  # see `copied_fractions`
    theme_keywords: Sequence[list[str]] = ()  # in the order of the themes' ids


def describe(
    sample: Sample,
    centers: Float64s,
    spec: Spec,
    sightings: Sequence[Sighting] = (),
    themes: Sequence[int] = (),
) -> Description:
    """The sample is oldest first. `themes` has each cluster's, if there are any."""
    profiler, profiles, theme_keywords = None, None, []
    if sample.readable:
        profiler = Profiler(sample, sample.decays(spec.forgetting), spec.space.metric)
        labels = affordable_nearest(sample.vectors, centers)[0]
        members = members_of(labels, len(centers))
        profiles = list(map(profiler.profile, members, centers))
        if themes:
            by_row = np.array(themes)[labels]
            rows = (np.flatnonzero(by_row == theme) for theme in sorted(set(themes)))
            theme_keywords = list(map(profiler.keywords, rows))
    if not sample.counts.any():
        return Description(profiles, sightings=tuple(sightings))
    shares, records = _recent_shares(sample, centers)
    copies = copied_fractions(sample, sample.shares(spec.forgetting), centers)
    emerging = _emerging(sample, spec, sightings, profiler)
    return Description(profiles, shares, records, *emerging, copies, theme_keywords)


def _recent_shares(sample: Sample, centers: Float64s) -> tuple[Float64s, int]:
    counted = np.flatnonzero(sample.counts)
    recent = sample[counted[-(len(counted) // _ROWS_PER_RECENT + 1) :]]
    weights = np.ones(len(recent)) if recent.weights is None else recent.weights
    labels = affordable_nearest(recent.vectors, centers)[0]
    shares = np.bincount(labels, weights, len(centers)) / weights.sum()
    return shares, round(weights.sum() ** 2 / (weights @ weights))


def _emerging(
    sample: Sample, spec: Spec, sightings: Sequence[Sighting], profiler: Profiler | None
) -> tuple[list[Emerging], tuple[Sighting, ...]]:
    counted = np.flatnonzero(sample.counts)
    vectors, times_ms = sample.vectors[counted], sample.times_ms[counted]
    now_ms = int(times_ms[-1])
    # Once all of a group's rows count as old, it can only be found again if it has come back.
    recent_ms = times_ms[int((1 - RECENT_SHARE) * len(counted))]
    known = [sighting for sighting in sightings if sighting.last_seen_ms >= recent_ms]
    found: list[Emerging] = []
    matched: set[Sighting] = set()
    for members in new_groups(vectors)[:MOST_EMERGING]:
        center = _center(vectors[members], spec)
        earlier = [one for one in known if _is_near(one, members, vectors)]
        first_ms = min((one.first_seen_ms for one in earlier), default=int(times_ms[members[0]]))
        rows = counted[members]
        profile = profiler.profile(rows, center) if profiler else Profile()
        count = round(sample.counts[rows].sum())
        found.append(Emerging(Sighting(center, first_ms, now_ms), count, profile, not earlier))
        matched.update(earlier)
    unseen = [sighting for sighting in known if sighting not in matched]
    return found, (*(one.sighting for one in found), *unseen)[:MOST_SIGHTINGS]


def _center(vectors: Floats, spec: Spec) -> Float64s:
    mean: Float64s = vectors.mean(axis=0, dtype=np.float64)
    return mean / (np.linalg.norm(mean) or 1) if spec.space.metric == "cosine" else mean


def _is_near(sighting: Sighting, members: Ints, vectors: Floats) -> bool:
    squared = nearest(vectors, sighting.center[None])[1]
    return bool((squared < squared[members].min()).sum() < _ROWS_TO_MATCH)
