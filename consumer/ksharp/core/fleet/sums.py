"""Readings summed by source and hour. They travel with a chunk's cells, and merge in any order."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Float64s, Floats, Ints
from ksharp.core.columns import Columnar
from ksharp.core.kernels.loops import as_points, pool
from ksharp.core.points import Points
from ksharp.units import HOUR_MS


@dataclass(frozen=True, eq=False)
class HourSums(Columnar):
    """Immutable. Each row stands for some readings of one source in one hour of event time."""

    sources: NDArray[np.object_]  # (m,), str
    last_ms: Ints  # (m,), the time of the newest reading; 0 without times
    counts: Float64s  # (m,)
    means: Floats  # (m, dim), in the clustering space
    variances: Float64s  # (m, dim)

    @property
    def hours(self) -> Ints:
        return self.last_ms // HOUR_MS

    @classmethod
    def of(cls, points: Points) -> Self | None:
        """Of the rows that name a source, and that have a time if any has."""
        if points.sources is None or not len(points):
            return None
        times_ms = points.filled("times_ms")
        sums = cls._grouped(points.sources, times_ms, np.ones(len(points)), points.vectors, None)
        kept = (sums.sources != "") & ((sums.last_ms > 0) | (not times_ms.any()))
        return sums[kept] if kept.any() else None

    @classmethod
    def join(cls, parts: Iterable[Self | None]) -> Self | None:
        """One row for each source and hour."""
        present = [part for part in parts if part]
        if not present:
            return None
        return cls._grouped(*cls.concatenate(present).columns().values())

    @classmethod
    def _grouped(
        cls,
        sources: NDArray[np.object_],
        times_ms: Ints,
        counts: Float64s,
        means: Floats,
        variances: Float64s | None,
    ) -> Self:
        firsts: dict[str, int] = {}
        rows = np.arange(len(sources))
        codes = np.fromiter(map(firsts.setdefault, sources.tolist(), rows.tolist()), np.int64)
        keys, groups = np.unique(times_ms // HOUR_MS * len(rows) + codes, return_inverse=True)
        pooled = pool(as_points(means), rows, counts, groups, len(keys))
        gaps = pooled.means[groups]
        gaps -= means
        gaps *= gaps
        if variances is not None:
            gaps += variances
        spreads = pool(gaps, rows, counts, groups, len(keys)).means
        last_ms = np.zeros(len(keys), np.int64)
        np.maximum.at(last_ms, groups, times_ms)
        return cls(sources[keys % len(rows)], last_ms, pooled.weights, pooled.means, spreads)
