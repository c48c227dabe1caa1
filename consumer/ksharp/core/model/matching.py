"""Which clusters of a result carry on those of the result before, judged by their members.

Each id has an anchor: the mean of the members that it stands for. A new cluster is compared with
anchors and not only with the last centers, so that many small steps cannot add up to other
members. An anchor moves only when its group itself does.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ksharp.core.arrays import Float64s, Ints, Mask, members_of
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.kernels.loops import sums
from ksharp.core.solve.solver import Solution
from ksharp.core.space import Metric
from ksharp.core.summary import Summary

NEW = -1

# A squared move under so many times a mean's sampling variance is noise. More keeps ids longer.
_NOISE = 6
# A move of this many standard deviations in one step leaves a group behind. Fewer would retire
# the id of one that wanders fast.
_JUMP = 4
# A cut that explains this share of the variance along a line parts two groups. One bell curve
# gives 0.64, and an even smear 0.75.
_TWO_GROUPS = 0.85
# Clusters that trade this share of their weight lie in one stretch of data, and wander together.
_LEAST_TRADE = 0.01

_Move = Literal["noise", "stayed", "wandered", "left"]


@dataclass(frozen=True, eq=False)
class Matched:
    """Clusters that keep their ids come first, in their old order, and then new ones by weight."""

    solution: Solution
    predecessors: Ints  # for each cluster, its index in the previous solution, or NEW
    anchors: Float64s  # (k, dim)

    @property
    def births(self) -> int:
        return int((self.predecessors == NEW).sum())


def first_match(solution: Solution, metric: Metric) -> Matched:
    return _ordered(solution, np.full(len(solution.centers), NEW), means(solution, metric))


def match(
    old: Solution, anchors: Float64s, new: Solution, summary: Summary, metric: Metric
) -> Matched:
    """`anchors` are those of the old clusters, and `new` was solved for the summary."""
    places = as_centers(anchors, metric)
    index = CenterIndex(new.centers)
    homes, labels = CenterIndex(places).assign(summary.means), index.assign(summary.means)
    # Most of a group's members go to the center that is nearest to their mean.
    heirs = index.assign(places)
    shared = sums(homes, summary.weights * (labels == heirs[homes]), len(places))
    # Weight that has come to a place since the last result was never the old cluster's.
    had = np.minimum(sums(homes, summary.weights, len(places)), old.weights)
    has = sums(labels, summary.weights, len(new.centers))
    paired = np.flatnonzero((2 * shared > has[heirs]) & (2 * shared >= had))

    old_means, old_variances = means(old, metric), variances(old, metric)
    found, new_anchors = np.full(len(new.centers), NEW), means(new, metric)
    # A growing model knows its means ever better, and its anchors learn at that pace.
    growth = max(0.0, 1 - old.weights.sum() / summary.weight)
    moves = np.zeros_like(new_anchors)
    wandered = np.zeros(len(found), bool)
    members = members_of(labels, len(found))
    for before, after in zip(paired.tolist(), heirs[paired].tolist(), strict=True):
        cluster = _Cluster(summary[members[after]])
        if cluster.jumped(old_means[before], old_variances[before]):
            continue
        if (move := cluster.move_from(anchors[before])) != "left":
            found[after], wandered[after] = before, move == "wandered"
            moves[after], new_anchors[after] = cluster.mean - anchors[before], anchors[before]
            if move == "noise":
                new_anchors[after] += growth * moves[after]
    if wandered.any():
        stretches = _stretches(heirs[homes], labels, summary.weights, has)
        own, common = moves[wandered], _common_moves(moves, has, stretches, wandered)
        # Only towards its own mean, or an anchor would make up for its neighbours' trades.
        shares = np.clip(np.vecdot(own, common) / np.vecdot(own, own), 0, 1)
        new_anchors[wandered] += shares[:, None] * own
    return _ordered(new, found, new_anchors)


def means(solution: Solution, metric: Metric) -> Float64s:
    """Each cluster's mean. Under cosine it is shorter than the center, by the mean cost."""
    lengths = 1 - solution.costs / solution.weights if metric == "cosine" else np.ones(1)
    scaled: Float64s = solution.centers * lengths[:, None]
    return scaled


def as_centers(middles: Float64s, metric: Metric) -> Float64s:
    """Means as centers, which under cosine are unit vectors."""
    lengths = np.linalg.norm(middles, axis=1) if metric == "cosine" else np.ones(1)
    centers: Float64s = middles / np.where(lengths > 0, lengths, 1)[:, None]
    return centers


class _Cluster:
    """One cluster's cells, seen along the line from an earlier mean to the present one."""

    def __init__(self, cells: Summary) -> None:
        self._shares = cells.weights / cells.weight
        self.mean = self._shares @ cells.means
        self._offsets = cells.means - self.mean
        between = float(self._shares @ np.vecdot(self._offsets, self._offsets))
        within = float(cells.errors.sum()) / cells.weight
        self._variance = between + within
        self._hidden = within / len(self.mean)  # along any one line, inside the cells
        rounding = np.finfo(np.float32).eps ** 2 * float(self.mean @ self.mean)
        self._noise = _NOISE * (between * float(self._shares @ self._shares) + rounding)

    def jumped(self, earlier: Float64s, earlier_variance: float) -> bool:
        """Whether the members lie elsewhere, by more than the loss of a minority would explain."""
        squared = float(np.sum((self.mean - earlier) ** 2))
        if squared <= self._noise:
            return False
        along = self._shares @ self._along(earlier) ** 2 + self._hidden
        return bool(squared > _JUMP**2 * along + max(0.0, earlier_variance - self._variance))

    def move_from(self, anchor: Float64s) -> _Move:
        """One group wanders. Between two, the mean tells how much weight has changed sides."""
        squared = float(np.sum((self.mean - anchor) ** 2))
        if squared <= self._noise:
            return "noise"
        along = self._along(anchor)
        order = np.argsort(along)
        below = np.cumsum(self._shares[order])[:-1]
        above = np.cumsum(self._shares[order][::-1])[-2::-1]
        gaps = np.cumsum((self._shares * along)[order])[:-1] / (below * above)
        explained = below * above * gaps**2
        if explained.max(initial=0) <= _TWO_GROUPS * (self._shares @ along**2 + self._hidden):
            return "wandered"
        return "left" if squared > (gaps[explained.argmax()] / 2) ** 2 else "stayed"

    def _along(self, start: Float64s) -> Float64s:
        step = self.mean - start
        along: Float64s = self._offsets @ (step / np.linalg.norm(step))
        return along


def _stretches(sources: Ints, targets: Ints, weights: Float64s, totals: Float64s) -> Ints:
    """A number for each cluster, which is the same for those that have traded members."""
    from scipy.sparse import coo_array, csgraph

    trade = coo_array((weights, (sources, targets)), shape=(len(totals), len(totals)))
    trade.sum_duplicates()
    trade.data = trade.data >= _LEAST_TRADE * totals[trade.col]
    trade.eliminate_zeros()
    stretches: Ints = csgraph.connected_components(trade, directed=False)[1]
    return stretches


def _common_moves(moves: Float64s, weights: Float64s, stretches: Ints, chosen: Mask) -> Float64s:
    """The mean move of each chosen cluster's stretch. Trades of members mostly cancel in it."""
    totals = np.zeros((stretches.max() + 1, moves.shape[1]))
    np.add.at(totals, stretches, weights[:, None] * moves)
    return totals[stretches[chosen]] / sums(stretches, weights)[stretches[chosen], None]


def variances(solution: Solution, metric: Metric) -> Float64s:
    costs = solution.costs / solution.weights
    return costs * (2 - costs) if metric == "cosine" else costs


def _ordered(solution: Solution, found: Ints, anchors: Float64s) -> Matched:
    order = np.lexsort((-solution.weights, found, found == NEW))
    return Matched(solution[order], found[order], anchors[order])
