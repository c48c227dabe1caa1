"""Lloyd's descent on weighted points, looking only where something is likely to change."""

from dataclasses import dataclass

import numpy as np

from ksharp.core.arrays import Float64s, Floats, Ints, ranks_in_groups
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.kernels.loops import Nearest, Shortlists, close_gaps, descend_on_lists, pool, sums
from ksharp.core.kernels.numpy_loops import directions
from ksharp.core.summary import Summary

# The centers that a point may move to. More find rarer moves, and slow every step.
SHORTLIST = 16
_RIVALS = 32  # the same after a survey, which knows the borders that are really contested
_MAX_STEPS = 50  # a backstop: the tolerance nearly always ends a descent first
# Steps that save less than this share of the cost end a descent. A large problem's steps are dear.
_TOLERANCE, _LARGE_TOLERANCE = 3e-4, 1e-3
_LARGE_VALUES = 10**7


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
        return directions(means) if self.on_sphere else means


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
    if count <= SHORTLIST:
        return Survey(labels, count, None, cost)
    renumbered = np.full(len(centers), -1)
    renumbered[at.labels] = labels
    rivals = renumbered[at.rivals]
    return Survey(labels, count, _borders(labels[rivals >= 0], rivals[rivals >= 0], count), cost)


def descend(
    problem: Problem, labels: Ints, tolerance: float, lists: Shortlists | None = None
) -> Clustering:
    """Improve the clusters until a step saves less than `tolerance` of the cost."""
    labels, count = close_gaps(labels)
    for steps in _MAX_STEPS, 0:
        clusters = problem.clusters(labels, count)
        centers = problem.centers_for(clusters.means).copy()
        bias = centers - clusters.means
        errors = clusters.errors + clusters.weights * np.vecdot(bias, bias)
        first_cost = problem.fixed_cost + float(errors.sum())
        lists = lists or _shortlists(centers)
        at = descend_on_lists(
            *(problem.points, problem.weights, labels, clusters, centers, lists),
            on_sphere=problem.on_sphere,
            steps=steps,
            enough=tolerance * first_cost,
        )
        cost = problem.fixed_cost + float(problem.weights @ at.distances)
        # Moves that each pay can lose when they are made together. Taking no step never does.
        if cost <= (1 + tolerance) * first_cost:
            break
    return Clustering(centers, at, cost)


def _shortlists(centers: Float64s) -> Shortlists:
    """For each center, itself and its nearest neighbours."""
    count, width = len(centers), min(len(centers), SHORTLIST)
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
    kept = ranks_in_groups(owners) < _RIVALS
    return Shortlists(np.searchsorted(owners[kept], np.arange(count + 1)), members[kept])
