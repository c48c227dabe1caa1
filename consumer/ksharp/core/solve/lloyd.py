"""Lloyd's descent on weighted points, looking only where something is likely to change."""

from dataclasses import dataclass

import numpy as np

from ksharp.core.arrays import Float64s, Floats, Ints
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.kernels.loops import Nearest, Shortlists, close_gaps, measure, pool, reassign, sums
from ksharp.core.summary import Summary

# The centers that a point may move to. More find rarer moves, and slow every step.
_SHORTLIST = 16
_RIVALS = 32  # the same after a survey, which knows the borders that are really contested
_MAX_STEPS = 50  # a backstop: the tolerance nearly always ends a descent first
# Steps that save less than this share of the cost end a descent. A large problem's steps are dear.
_TOLERANCE, _LARGE_TOLERANCE = 3e-4, 1e-3
_LARGE_VALUES = 10**7
# Past this ratio of weights, taking the lighter's remainder by subtraction loses too many digits.
_LOPSIDED = 1e3
# A center's move seldom points straight at a point, so it uses up only part of that point's lead.
_CAUTION = 0.3


@dataclass(frozen=True)
class Problem:
    points: Floats  # (n, dim)
    weights: Float64s
    on_sphere: bool  # centers are unit vectors
    fixed_cost: float  # the cells' own errors, which no center changes
    rough: bool = False  # a survey may take the quick route, which misses some nearest centers

    @property
    def tolerance(self) -> float:
        """The share of the cost below which a gain is not worth another pass over the points."""
        return _TOLERANCE if self.points.size < _LARGE_VALUES else _LARGE_TOLERANCE

    def clusters(self, labels: Ints, count: int) -> Summary:
        return pool(self.points, np.arange(len(labels)), self.weights, labels, count)

    def centers_for(self, means: Float64s) -> Float64s:
        if not self.on_sphere:
            return means
        # Dividing by the largest value first keeps the squares of a tiny mean from underflowing.
        largest = np.abs(means).max(axis=1, keepdims=True)
        # Points that cancel out are served equally by every direction.
        centers: Float64s = np.divide(means, largest, out=np.ones_like(means), where=largest > 0)
        centers /= np.sqrt(np.vecdot(centers, centers))[:, None]
        return centers


@dataclass(frozen=True)
class Clustering:
    centers: Float64s
    nearest_to: Nearest  # with rivals
    cost: float

    def utilities(self, weights: Float64s) -> Float64s:
        """By how much the cost would rise if each center alone were gone."""
        at = self.nearest_to
        losses = weights * (at.rival_distances - at.distances)
        return sums(at.labels, losses, len(self.centers))


@dataclass(frozen=True)
class Survey:
    """What a look at all the centers finds. Centers that no point chose are left out."""

    labels: Ints
    clusters: int
    lists: Shortlists | None  # for each center, those that its points might move to
    cost: float  # approximate


def survey(problem: Problem, centers: Float64s) -> Survey:
    """In many dimensions a point's rival is often not among its center's nearest neighbours."""
    index = CenterIndex(centers)
    search = index.route if problem.rough else index.rank
    found, distances = search(problem.points, min(2, len(centers)))
    at = Nearest(found[:, 0], distances[:, 0], found[:, -1])
    labels, count = close_gaps(at.labels)
    cost = problem.fixed_cost + float(problem.weights @ at.distances)
    if count <= _SHORTLIST:
        return Survey(labels, count, None, cost)
    renumbered = np.full(len(centers), -1)
    renumbered[at.labels] = labels
    rivals = renumbered[at.rivals]
    return Survey(labels, count, _borders(labels[rivals >= 0], rivals[rivals >= 0], count), cost)


def descend(
    problem: Problem, labels: Ints, tolerance: float, lists: Shortlists | None = None
) -> Clustering:
    """Improve the clusters until a step saves less than `tolerance` of the cost."""
    descent = _Descent(problem, *close_gaps(labels), lists)
    enough = tolerance * descent.first_cost
    for _ in range(_MAX_STEPS):
        if descent.step() <= enough:
            break
    descended = descent.finish()
    # Moves that each pay can lose when they are made together. A plain step never does.
    lost = descended.cost > (1 + tolerance) * descent.first_cost
    return _Descent(problem, *close_gaps(labels), lists).finish() if lost else descended


def _shortlists(centers: Float64s) -> Shortlists:
    """For each center, itself and its nearest neighbours."""
    count, width = len(centers), min(len(centers), _SHORTLIST)
    everyone = width == count
    near = np.arange(count * count) % count if everyone else CenterIndex(centers).neighbours(width)
    return Shortlists(np.arange(count + 1) * width, near.ravel())


def _borders(labels: Ints, rivals: Ints, count: int) -> Shortlists:
    """For each center, itself and those with which it contests the most points."""
    selves = np.arange(count) * (count + 1)
    keys = np.concatenate([selves, labels * count + rivals, rivals * count + labels])
    pairs, contests = np.unique(keys, return_counts=True)
    owners, members = np.divmod(pairs, count)
    members = members[np.lexsort((-contests, members != owners, owners))]
    kept = np.arange(len(owners)) - np.searchsorted(owners, owners) < _RIVALS
    return Shortlists(np.searchsorted(owners[kept], np.arange(count + 1)), members[kept])


class _Descent:
    def __init__(
        self, problem: Problem, labels: Ints, count: int, lists: Shortlists | None
    ) -> None:
        size = len(labels)
        clusters = problem.clusters(labels, count)
        self._problem = problem
        self._totals, self._means = clusters.weights, clusters.means
        self._centers = problem.centers_for(self._means)
        bias = self._centers - self._means
        errors = clusters.errors + self._totals * np.vecdot(bias, bias)
        self.first_cost = problem.fixed_cost + float(errors.sum())
        self._lists = lists or _shortlists(self._centers)
        self._at = Nearest(labels, np.empty(size), np.empty(size, np.int64), np.empty(size))
        self._leads = np.zeros(size)  # by how much a point's center is thought to beat its rival
        self._unmoved = np.ones(size, bool)

    def step(self) -> float:
        """Reassign the points with no lead left and move the centers. Returns what that saved."""
        at, rows = self._at, np.flatnonzero(self._leads <= 0)
        before = at.labels.copy()
        reassign(self._problem.points, rows, self._centers, self._lists, at)
        self._weigh_rivals(rows, before[rows])
        moved = np.flatnonzero(at.labels != before)
        if not len(moved):
            return 0.0
        self._update_means(moved, before)
        previous, self._centers = self._centers, self._problem.centers_for(self._means)
        each = np.arange(len(previous))
        shifts = measure(self._centers, each, previous, each)
        strides = _CAUTION * np.sqrt(shifts)
        self._leads -= strides[at.labels] + strides[at.rivals]
        return float(self._totals @ shifts)

    def finish(self) -> Clustering:
        problem, at = self._problem, self._at
        reassign(problem.points, np.arange(len(at.labels)), self._centers, self._lists, at)
        cost = problem.fixed_cost + float(problem.weights @ at.distances)
        return Clustering(self._centers, at, cost)

    def _weigh_rivals(self, rows: Ints, homes: Ints) -> None:
        """Hartigan's rule: count how the point's own weight moves each of its two centers."""
        at, weights = self._at, self._problem.weights[rows]
        own, rival = at.labels[rows], at.rivals[rows]

        def price(labels: Ints, distances: Float64s) -> Float64s:
            parts = weights / np.maximum(self._totals[labels], weights / _LOPSIDED)
            ratios = np.where(labels == homes, np.maximum(1 - parts, 1 / _LOPSIDED), 1 + parts)
            prices: Float64s = np.sqrt(distances / ratios)
            return prices

        leads = price(rival, at.rival_distances[rows]) - price(own, at.distances[rows])
        # Points that move together can chase each other for ever, so each moves this way once.
        losing = np.flatnonzero((leads < 0) & self._unmoved[rows])
        self._unmoved[rows[losing]] = False
        at.labels[rows[losing]], at.rivals[rows[losing]] = rival[losing], own[losing]
        self._leads[rows] = np.abs(leads)

    def _update_means(self, moved: Ints, before: Ints) -> None:
        problem, labels, count = self._problem, self._at.labels, len(self._means)
        came = pool(problem.points, moved, problem.weights, labels, count)
        went = pool(problem.points, moved, problem.weights, before, count)
        self._totals = sums(labels, problem.weights, count)
        if (went.weights > _LOPSIDED * self._totals).any():
            # Subtracting nearly all of a cluster would leave only rounding.
            clusters = problem.clusters(labels, count)
            self._means = np.where(clusters.weights[:, None] > 0, clusters.means, self._means)
            return
        totals = np.where(self._totals > 0, self._totals, 1)
        means, pull = came.means, went.means
        for offsets, weights in ((means, came.weights), (pull, -went.weights)):
            offsets -= self._means
            offsets *= (weights / totals)[:, None]
        means += pull
        means += self._means
        self._means = means
