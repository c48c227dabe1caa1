"""Groups of recent records that resemble one another and little that came before.

In a steady stream a row's age says nothing about where it lies. So take rows one after another,
each by where it lies and by the ages of those taken before: the number of recent ones is at most as
spread as a binomial. A group is where that number is far too high, for some meaning of "recent".
"""

import math
from dataclasses import dataclass

import numpy as np

from ksharp.core.arrays import Float32s, Float64s, Floats, Ints, Mask, Rng

# -log10 of the chance that one neighbourhood is so recent by luck. Each step up makes false alarms
# ten times rarer, and takes about three more of a group's records.
_EVIDENCE = 9.0
_NEIGHBOURS = np.array([8, 10, 12, 14, 17, 20, 24, 28, 34, 40, 48, 56, 64])
_COUNTS = np.arange(_NEIGHBOURS[-1] + 1)
_WAYS = np.array([[math.comb(size, count) for count in _COUNTS] for size in _NEIGHBOURS], float)
_LEAST_MEMBERS = 8
# A gap is where the next rows lie so many times as far away.
GAP = 3.0
# Recent rows are at least this share of a neighbourhood, or it is a known group that has grown.
_LEAST_PURITY = 0.65
# A group reaches further out where more than this share of the rows are recent.
_MEMBER_PURITY = 0.8
# A group is not new if more than this share of the older rows lie in the swelling around it.
_MOST_OLD_SHARE = 0.02
# "Recent" is tried from this share of the rows down, in steps of this factor.
RECENT_SHARE = 0.6
_WINDOW_STEP = 1.2
_LEAST_WINDOW = 24
# The search starts from one in so many rows, and follows the best: each grows to these sizes by
# the rows nearest to the mean of its recent ones. More of either find a rarer group, for time.
_LEAST_STARTS, _ROWS_PER_START = 512, 12
_FOLLOWED = 64
_CENTERS_AT_ONCE = 128  # whose scores stay in the cache
_STEPS = (12, 17, 24, 34, 48, 64)
# In this many dimensions, the main directions are damped: they are what is already known.
LEAST_EMBEDDING_DIM = 64
_DAMPED_DIRECTIONS = 48
_DAMPING_FLOOR = 2.0  # in mean variances


@dataclass(frozen=True)
class _Neighbourhoods:
    """Some sequences of rows, and for each the size and window that tell most."""

    rows: Ints  # (sequences, length)
    evidence: Float64s  # (sequences,)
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
    best = _to_follow(found, count)
    found = search.follow(found.rows[best, :_LEAST_MEMBERS], found.windows[best])
    return [np.sort(rows[members]) for members in _groups(found, search)]


def _to_follow(found: _Neighbourhoods, count: int) -> Ints:
    """The best, and others that pass the test elsewhere: one large group must not hide the rest."""
    order = np.argsort(-found.evidence, kind="stable")
    chosen, covered = order[:_FOLLOWED].tolist(), np.zeros(count, bool)
    covered[found.rows[chosen]] = True
    for at in order[_FOLLOWED : (found.evidence >= _EVIDENCE).sum()].tolist():
        if covered[found.rows[at, :_LEAST_MEMBERS]].mean() < 0.5:
            chosen.append(at)
            covered[found.rows[at]] = True
    return np.array(chosen)


def _starts(count: int) -> Ints:
    """Ages: all of the newest rows, and ever fewer of those before."""
    oldest, starts = int(RECENT_SHARE * count), max(_LEAST_STARTS, count // _ROWS_PER_START)
    newest = np.arange(min(oldest, starts * 3 // 4))
    older = np.geomspace(len(newest), oldest, starts // 4).astype(np.int64)
    return np.union1d(newest, older)


def _coordinates(vectors: Floats, rng: Rng) -> Float32s:
    """Points whose distances tell groups apart well."""
    points = (vectors - np.median(vectors[:256], axis=0)).astype(np.float32)
    if points.shape[1] < LEAST_EMBEDDING_DIM:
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

    def scores(self, centers: Float32s) -> Float32s:
        """(centers, rows), which rise with the distance."""
        scores = -centers @ self.points.T
        scores += self._half_norms
        return scores

    def around(self, centers: Float32s) -> _Neighbourhoods:
        parts = np.split(centers, range(_CENTERS_AT_ONCE, len(centers), _CENTERS_AT_ONCE))
        return self._judge(np.vstack([_lowest(self.scores(one), _NEIGHBOURS[-1]) for one in parts]))

    def follow(self, rows: Ints, windows: Ints) -> _Neighbourhoods:
        """A topic is rarely a ball around one of its rows, and this finds its shape."""
        for size in _STEPS:
            scores = self.scores(self.recent_means(rows, windows))
            np.put_along_axis(scores, rows, np.inf, axis=1)
            found = self._judge(np.hstack([rows, _lowest(scores, size - rows.shape[1])]))
            rows, windows = found.rows, found.windows
        return found

    def recent_means(self, rows: Ints, windows: Ints) -> Float32s:
        """For each sequence the mean of its recent rows, or of all if none is recent."""
        counted = self.ages[rows] < windows[:, None]
        counted |= ~counted.any(axis=1, keepdims=True)
        weights = (counted / counted.sum(axis=1, keepdims=True)).astype(np.float32)
        means: Float32s = (weights[:, None] @ self.points[rows])[:, 0]
        return means

    def island(self, row: int, known: list[Mask]) -> list[Mask]:
        """The rows around this one up to a gap, if they are a group alone and in none yet.

        Where a whole stream moves, a search from such a group runs on into the other recent rows.
        """
        if self.points.shape[1] >= LEAST_EMBEDDING_DIM or any(rows[row] for rows in known):
            return []
        offsets = self.points - self.points[row]
        members = before_gap(np.vecdot(offsets, offsets))
        evidence = members.sum() * np.log10(len(self.ages) / (self.ages[members].max() + 1))
        return [members] if evidence >= _EVIDENCE else []

    def _judge(self, rows: Ints) -> _Neighbourhoods:
        sizes = _NEIGHBOURS[: np.searchsorted(_NEIGHBOURS, rows.shape[1], "right")]
        recent = self.ages[rows][:, None] < self._windows[:, None]
        counts = recent.cumsum(axis=2, dtype=np.int8)[..., sizes - 1]
        evidence = self._evidence[(*np.indices(counts.shape[1:]), counts)].reshape(len(rows), -1)
        window, size = np.divmod(evidence.argmax(axis=1), len(sizes))
        return _Neighbourhoods(rows, evidence.max(axis=1), sizes[size], self._windows[window])


def before_gap(squared: Floats) -> Mask:
    """Of rows at these squared distances, those before the first gap; all if there is none."""
    ranked = np.sort(squared)[_LEAST_MEMBERS - 1 :]
    gaps = np.flatnonzero(ranked[1:] > GAP**2 * ranked[:-1])
    within: Mask = squared <= ranked[gaps[0] if len(gaps) else -1]
    return within


def _lowest(scores: Float32s, count: int) -> Ints:
    """The places of the lowest in each row, lowest first."""
    places = np.argpartition(scores, count, axis=1)[:, :count]
    order = np.argsort(np.take_along_axis(scores, places, 1), axis=1, kind="stable")
    return np.take_along_axis(places, order, 1)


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


def _groups(found: _Neighbourhoods, search: _Search) -> list[Mask]:
    """Each neighbourhood that passes the test, grown, and joined with those that it overlaps."""
    groups: list[Mask] = []
    islands: list[Mask] = []
    judged = np.zeros(len(search.ages), bool)
    for at in np.argsort(-found.evidence, kind="stable")[: (found.evidence >= _EVIDENCE).sum()]:
        taken, recent = found.rows[at, : found.sizes[at]], search.ages < found.windows[at]
        if judged[taken].mean() > 0.5:
            islands += search.island(taken[0], groups + islands)
            continue
        [scores] = search.scores(search.recent_means(taken[None], found.windows[[at]]))
        swelling = _grown(scores, taken, recent, (recent.mean() + _LEAST_PURITY) / 2)
        if swelling[~recent].mean() > _MOST_OLD_SHARE:
            judged |= swelling
            islands += search.island(taken[0], groups + islands)
            continue
        members = _grown(scores, taken, recent, _MEMBER_PURITY) & recent
        judged |= members
        touched = [index for index, rows in enumerate(groups) if (rows & members).any()]
        for index in reversed(touched):
            members |= groups.pop(index)
        groups.insert(min(touched, default=len(groups)), members)
    return groups + [one for one in islands if not any((one & rows).any() for rows in groups)]


def _grown(scores: Float32s, taken: Ints, recent: Mask, purity: float) -> Mask:
    """The rows taken, and the nearest others for as long as this share of them is recent."""
    order, size = np.argsort(scores, kind="stable"), len(taken)
    gains = np.cumsum(recent[order] - purity)
    within: Mask = scores <= scores[order[size - 1 + gains[size - 1 :].argmax()]]
    within[taken] = True
    return within
