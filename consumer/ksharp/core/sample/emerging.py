"""Groups of recent records that resemble one another and little that came before.

In a steady stream a row's age says nothing about where it lies. So among the nearest neighbours of
any point that is chosen without regard to age, the number of recent rows is at most as spread as a
binomial. A group is where that number is far too high, for some meaning of "recent".
"""

import math
from dataclasses import dataclass

import numpy as np

from ksharp.core.arrays import Float32s, Float64s, Floats, Ints, Mask, Rng

# -log10 of the chance that one neighbourhood is so recent by luck. Each step up makes false alarms
# ten times rarer, and takes about three more of a group's records.
_EVIDENCE = 8.5
_NEIGHBOURS = np.array([8, 10, 12, 14, 17, 20, 24, 28, 34, 40, 48, 56, 64])
_COUNTS = np.arange(_NEIGHBOURS[-1] + 1)
_WAYS = np.array([[math.comb(size, count) for count in _COUNTS] for size in _NEIGHBOURS], float)
_LEAST_MEMBERS = 8
# Recent rows are at least this share of a neighbourhood, or it is a known group that has grown.
_LEAST_PURITY = 0.65
# A group reaches further out where it gains this many recent rows for each older one.
_RECENT_PER_OLD = 4
# A group is not new if more than this share of the older rows lie within it.
_MOST_OLD_SHARE = 0.02
# "Recent" is tried from this share of the rows down, in steps of this factor.
RECENT_SHARE = 0.6
_WINDOW_STEP = 1.2
_LEAST_WINDOW = 24
# The search starts from so many rows, and moves the best of them to the mean of so many
# neighbours. More starts find a rarer group, for time.
_STARTS = 512
_SHIFTS = ((128, 8), (128, 16))
# In this many dimensions, the main directions are damped: they are what is already known.
_LEAST_DIM_TO_DAMP = 64
_DAMPED_DIRECTIONS = 48
_DAMPING_FLOOR = 2.0  # in mean variances


@dataclass(frozen=True)
class _Neighbourhoods:
    """Around each of some points, and for each the size and window that tell most."""

    scores: Float32s  # (points, rows), which rise with the distance
    nearest: Ints  # (points, most neighbours), nearest first
    evidence: Float64s  # (points,)
    sizes: Ints
    windows: Ints


def new_groups(vectors: Floats) -> list[Ints]:
    """The rows of each group, ascending, with the surest group first. Vectors are oldest first."""
    count = len(vectors)
    if count <= _NEIGHBOURS[-1]:
        return []
    # Shuffled, so that equal vectors tie without regard to age.
    rng = np.random.default_rng(count)
    rows = rng.permutation(count)
    search = _Search(_coordinates(vectors[rows], rng), ages=count - 1 - rows)
    found = search.around(search.points[np.argsort(search.ages)[_starts(count)]])
    for kept, size in _SHIFTS:
        best = np.argsort(-found.evidence, kind="stable")[:kept]
        found = search.around(search.points[found.nearest[best, :size]].mean(axis=1))
    return [np.sort(rows[members]) for members in _groups(found, search.ages)]


def _starts(count: int) -> Ints:
    """Ages: all of the newest rows, and ever fewer of those before."""
    oldest = int(RECENT_SHARE * count)
    newest = np.arange(min(oldest, _STARTS * 3 // 4))
    older = np.geomspace(len(newest), oldest, _STARTS // 4).astype(np.int64)
    return np.union1d(newest, older)


def _coordinates(vectors: Floats, rng: Rng) -> Float32s:
    """Points whose distances tell groups apart well."""
    points = (vectors - np.median(vectors[:256], axis=0)).astype(np.float32)
    if points.shape[1] < _LEAST_DIM_TO_DAMP:
        return points
    lengths = _normalize(points)
    basis = rng.standard_normal((points.shape[1], _DAMPED_DIRECTIONS), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(points.T @ (points @ basis))[0]
    along = points @ basis
    variances, turn = np.linalg.eigh(along.T @ along / len(points))
    floor = _DAMPING_FLOOR / points.shape[1]
    points -= along @ ((turn * (1 - np.sqrt(floor / (floor + variances))) @ turn.T) @ basis.T)
    _normalize(points)
    return np.column_stack([points, np.log(lengths / np.median(lengths))])


def _normalize(points: Float32s) -> Float32s:
    """Make each a unit vector, in place. Returns the lengths that they had."""
    lengths: Float32s = np.sqrt(np.vecdot(points, points) + np.finfo(np.float32).tiny)
    points /= lengths[:, None]
    return lengths


class _Search:
    def __init__(self, points: Float32s, ages: Ints) -> None:
        self.points, self.ages = points, ages
        self._half_norms = np.vecdot(points, points) / 2
        widest = RECENT_SHARE * len(points)
        steps = np.arange(math.log(widest / _LEAST_WINDOW, _WINDOW_STEP))
        self._windows = (widest / _WINDOW_STEP**steps).astype(np.int64)
        self._evidence = _evidence_table(self._windows / len(points))

    def around(self, centers: Float32s) -> _Neighbourhoods:
        scores = -centers @ self.points.T
        scores += self._half_norms
        nearest = np.argpartition(scores, _NEIGHBOURS[-1], axis=1)[:, : _NEIGHBOURS[-1]]
        order = np.argsort(np.take_along_axis(scores, nearest, 1), axis=1, kind="stable")
        nearest = np.take_along_axis(nearest, order, 1)
        recent = self.ages[nearest][:, None] < self._windows[:, None]
        counts = recent.cumsum(axis=2, dtype=np.int8)[..., _NEIGHBOURS - 1]
        evidence = self._evidence[(*np.indices(counts.shape[1:]), counts)].reshape(len(centers), -1)
        window, size = np.divmod(evidence.argmax(axis=1), len(_NEIGHBOURS))
        sizes, windows = _NEIGHBOURS[size], self._windows[window]
        return _Neighbourhoods(scores, nearest, evidence.max(axis=1), sizes, windows)


def _evidence_table(shares: Float64s) -> Float64s:
    """By window, size and count: -log10 of the chance of at least that count.

    A count that could not make a group stays below the bar, but still guides the search.
    """
    sizes, share = _NEIGHBOURS[:, None], shares[:, None, None]
    chances = _WAYS * share**_COUNTS * (1 - share) ** np.maximum(sizes - _COUNTS, 0)
    tails = np.cumsum(chances[..., ::-1], axis=2)[..., ::-1]
    evidence: Float64s = -np.log10(tails + np.finfo(float).tiny)
    enough = np.maximum(_LEAST_MEMBERS, _LEAST_PURITY * sizes) <= _COUNTS
    return np.minimum(evidence, _EVIDENCE - 1, out=evidence, where=~enough)


def _groups(found: _Neighbourhoods, ages: Ints) -> list[Mask]:
    """Each neighbourhood that passes the test, grown, and joined with those that it overlaps."""
    groups: list[tuple[Mask, int]] = []  # the rows within, and the window
    for at in np.argsort(-found.evidence, kind="stable")[: (found.evidence >= _EVIDENCE).sum()]:
        if any(rows[found.nearest[at, 0]] for rows, _ in groups):
            continue
        window = int(found.windows[at])
        within = _grown(found.scores[at], int(found.sizes[at]), ages < window)
        touched = [index for index, (rows, _) in enumerate(groups) if (rows & within).any()]
        for index in reversed(touched):
            rows, other_window = groups.pop(index)
            within, window = within | rows, max(window, other_window)
        groups.insert(min(touched, default=len(groups)), (within, window))
    return [
        within & (ages < window)
        for within, window in groups
        if within[ages >= window].mean() <= _MOST_OLD_SHARE
    ]


def _grown(scores: Float32s, size: int, recent: Mask) -> Mask:
    """The nearest `size` rows, and more for as long as they are nearly all recent."""
    order = np.argsort(scores, kind="stable")
    gains = np.cumsum(np.where(recent[order], 1, -_RECENT_PER_OLD))
    within: Mask = scores <= scores[order[size - 1 + gains[size - 1 :].argmax()]]
    return within
