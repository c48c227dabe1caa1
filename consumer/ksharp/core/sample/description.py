"""What a sample tells about a result: what each cluster is about, what grows and what is new."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ksharp.core.arrays import Float64s, Ints, effective_size, members_of
from ksharp.core.kernels.nearest import affordable_nearest
from ksharp.core.sample.copies import copied_fractions
from ksharp.core.sample.profiles import Profile, Profiler
from ksharp.core.sample.rows import Sample
from ksharp.core.sample.sightings import Emerging, Sighting, Watch
from ksharp.core.spec import Spec

# Recent shares are taken over one in this many of the rows. Fewer rows are newer, and noisier.
_ROWS_PER_RECENT = 4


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
    became: Mapping[int, int] = field(default_factory=dict)  # see `Watch.clusters`


def describe(
    sample: Sample,
    centers: Float64s,
    spec: Spec,
    sightings: Sequence[Sighting] = (),
    themes: Sequence[int] = (),
) -> Description:
    """The sample is oldest first. `themes` has each cluster's, if there are any."""
    profiler, profiles, theme_keywords = None, None, []
    labels = affordable_nearest(sample.vectors, centers)[0]
    if sample.readable:
        profiler = Profiler(sample, sample.decays(spec.forgetting), spec.space.metric)
        members = members_of(labels, len(centers))
        profiles = list(map(profiler.profile, members, centers))
        if themes:
            by_row = np.array(themes)[labels]
            rows = (np.flatnonzero(by_row == theme) for theme in sorted(set(themes)))
            theme_keywords = list(map(profiler.keywords, rows))
    if not sample.counts.any():
        return Description(profiles, sightings=tuple(sightings))
    shares, records = _recent_shares(sample, labels, len(centers))
    copies = copied_fractions(sample, sample.shares(spec.forgetting), centers)
    watch = Watch(sample, labels, spec.space.metric)
    emerging, seen = watch.emerging(sightings, profiler)
    became = watch.clusters(seen, centers)
    return Description(profiles, shares, records, emerging, seen, copies, theme_keywords, became)


def _recent_shares(sample: Sample, labels: Ints, k: int) -> tuple[Float64s, int]:
    counted = np.flatnonzero(sample.counts)
    recent = counted[-(len(counted) // _ROWS_PER_RECENT + 1) :]
    weights = sample.filled("weights")[recent]
    shares = np.bincount(labels[recent], weights, k) / weights.sum()
    return shares, round(effective_size(weights))
