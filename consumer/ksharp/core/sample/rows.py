"""Real records that stand for a stream, and how they are drawn from a chunk and thinned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Float64s, Floats, Ints, Mask, Rng, ranks_in_groups
from ksharp.core.columns import Columnar
from ksharp.core.forgetting import Forgetting
from ksharp.core.kernels.loops import as_points, sums
from ksharp.core.kernels.nearest import affordable_nearest
from ksharp.core.points import Points
from ksharp.core.reduce.partition import partition
from ksharp.core.reduce.pieces import Piece
from ksharp.core.summary import Summary

# With text or fields, each group keeps this many rows however small it is. More cost memory.
ROWS_PER_GROUP = 4
# Where the clusters are not known, rows are grouped this much finer, so that none is overlooked.
GROUPS_PER_CLUSTER = 2
# A record's chance falls as this power of its age. Higher keeps the newest whole for longer, and
# leaves fewer rows between them and the distant past.
_AGE_POWER = 1.5
_BISECTIONS = 16
_LEAST_DECAY = 1e-30


@dataclass(frozen=True, eq=False)
class Sample(Columnar):
    """Immutable. Whether a row with a count was kept depends on its age, never on its content."""

    vectors: Floats  # (n, dim), in the clustering space
    times_ms: Ints  # (n,); all 0 where records have no time, and then their order tells their age
    counts: Float64s  # (n,), the records that each stands for; 0 if it is only an example
    weights: Float64s | None = None  # (n,), each record's own, before forgetting
    texts: NDArray[np.object_] | None = None  # (n,), as in Points
    fields: NDArray[np.object_] | None = None
    sources: NDArray[np.object_] | None = None

    @property
    def readable(self) -> bool:
        """Whether rows hold anything that a person could read as an example."""
        return self.texts is not None or self.fields is not None

    def oldest_first(self) -> "Sample":
        if (np.diff(self.times_ms) >= 0).all():
            return self
        return self[np.argsort(self.times_ms, kind="stable")]

    def decays(self, forgetting: Forgetting) -> Float64s:
        """What a half-life leaves of each row, as of the newest. Never zero."""
        ages_ms = self.times_ms.max() - self.times_ms
        halvings = ages_ms / (forgetting.half_life_ms or np.inf)
        decays: Float64s = np.exp2(-np.minimum(halvings, -np.log2(_LEAST_DECAY)))
        return decays

    def shares(self, forgetting: Forgetting) -> Float64s:
        """The share of the model's weight that each row stands for. There must be a row."""
        weights = self.counts * self.decays(forgetting) * self.filled("weights")
        shares: Float64s = weights / (weights.sum() or 1)
        return shares

    def _default(self, name: str) -> NDArray[Any]:
        return np.ones(len(self)) if name == "weights" else np.full(len(self), None)


class Quota(NamedTuple):
    """How many of a model's rows in a chunk are drawn."""

    size: int  # of the older rows
    newest: int = 0  # the rows that are not among those
    newest_size: int = 0


def draw(
    points: Points, rows: Ints, quota: Quota, k: int, rng: Rng, pieces: Sequence[Piece]
) -> Sample:
    """One of these rows from each of as many equal stretches as the quota allows.

    `pieces` are those that the rows were just reduced to, if any. They make grouping quick.
    """
    older = max(0, len(rows) - quota.newest)
    edges = _stretch_edges(older, quota.size)
    if quota.newest:
        edges = np.append(edges, older + _stretch_edges(len(rows) - older, quota.newest_size)[1:])
    picks, counts = rng.integers(edges[:-1], edges[1:]), np.diff(edges).astype(np.float64)
    if quota.newest and points.times_ms is not None and len(picks) < len(rows):
        # At a worker, a chunk's last rows are only those of the partition that was read last.
        picks = np.argsort(points.times_ms[rows], kind="stable")[picks]
    if len(picks) < len(rows) and (points.texts is not None or points.fields is not None):
        all_counts = sums(picks, counts, len(rows))
        if pieces:
            groups = _groups_by_cell(pieces, rows, k, rng)
        else:
            groups = _groups(points.vectors[rows], k, rng)
        picks = np.flatnonzero(_topped_up(all_counts > 0, groups))
        counts = all_counts[picks]
    drawn = points[rows[picks]].map(np.asarray)  # which reads the deferred columns
    details = drawn.weights, drawn.texts, drawn.fields, drawn.sources
    return Sample(drawn.vectors, drawn.filled("times_ms"), counts, *details)


def _stretch_edges(rows: int, size: int) -> Ints:
    stretches = min(size, rows)
    return np.arange(stretches + 1) * rows // max(1, stretches)


def thin(
    sample: Sample,
    size: int,
    k: int,
    forgetting: Forgetting,
    rng: Rng,
    centers: Float64s | None = None,
    unseen: int = 0,
) -> Sample:
    """At most `size` rows that stand for the same records, and examples for small groups.

    About half of them are spread over all that is remembered, and half favour the newest.
    The last `unseen` records, which no result has described yet, are favoured alike.
    """
    sample = sample.oldest_first()
    counted = np.flatnonzero(sample.counts)
    counts = sample.counts.copy()
    if len(counted) > size:
        chances = _chances(counts[counted], sample.decays(forgetting)[counted], size, unseen)
        counts[counted] *= _drawn(chances, rng) / chances
    kept = counts > 0
    if sample.readable and not kept.all():
        vectors = sample.vectors
        groups = (
            _groups(vectors, k, rng) if centers is None else affordable_nearest(vectors, centers)[0]
        )
        kept = _topped_up(kept, groups)
    return replace(sample, counts=counts)[kept]


def _chances(counts: Float64s, decays: Float64s, size: int, unseen: int) -> Float64s:
    """Each row's chance to stay, oldest first. They add up to `size`, or just under."""
    ages = np.cumsum(counts[::-1])[::-1]
    remembered = counts * decays
    even = remembered / remembered.sum()
    # The newest rows would take all, were their age not counted from some way back.
    recent = counts * np.maximum(ages, max(ages[-(size // 6 + 1)], unseen)) ** -_AGE_POWER
    wanted = even + recent / recent.sum()
    low, high = np.log(size / 2), -np.log(wanted.min())
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        fits = np.minimum(wanted * np.exp(middle), 1).sum() <= size
        low, high = (middle, high) if fits else (low, middle)
    chances: Float64s = np.minimum(wanted * np.exp(low), 1)
    return chances


def _drawn(chances: Float64s, rng: Rng) -> Mask:
    """Each row by its chance, and as many rows as the chances add up to."""
    order = rng.permutation(len(chances))
    drawn = np.empty(len(chances), bool)
    drawn[order] = np.diff(np.floor(np.cumsum(chances[order]) + rng.random()), prepend=0) > 0
    return drawn


def _groups(vectors: Floats, k: int, rng: Rng, weights: Float64s | None = None) -> Ints:
    weights = np.ones(len(vectors)) if weights is None else weights
    return partition(as_points(vectors), weights, GROUPS_PER_CLUSTER * k, rng, fill=True)


def _groups_by_cell(pieces: Sequence[Piece], rows: Ints, k: int, rng: Rng) -> Ints:
    """Each row gets its cell's group, since cells are far fewer. One in no cell gets -1."""
    cells, first = np.full(len(rows), -1), 0
    for piece in pieces:
        if members := piece.members:
            every = len(members.rows) == len(rows)
            cells[... if every else rows.searchsorted(members.rows)] = first + members.cells
            first += len(piece.summary)
    means = Summary.concatenate([piece.summary for piece in pieces], dated=False).means
    sizes = np.bincount(cells + 1)[1:].astype(np.float64)
    groups: Ints = np.append(_groups(means, k, rng, sizes), -1)[cells] if first else cells
    return groups


def _topped_up(kept: Mask, groups: Ints) -> Mask:
    """Those kept, and the last rows of each group that has too few among them. -1 is no group."""
    lacking = ROWS_PER_GROUP - np.bincount(groups + 1, kept)
    lacking[0] = 0
    spare = np.flatnonzero((lacking > 0)[groups + 1] & ~kept)[::-1]
    spare = spare[np.argsort(groups[spare], kind="stable")]
    owners = groups[spare]
    topped_up = kept.copy()
    topped_up[spare[ranks_in_groups(owners) < lacking[owners + 1]]] = 1
    return topped_up
