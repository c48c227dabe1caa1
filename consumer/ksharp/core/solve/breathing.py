"""Local search: add centers where the error is high, then drop the least useful ones.

The idea is that of Fritzke's breathing k-means.
"""

import math
from typing import NamedTuple

import numpy as np

from ksharp.core.arrays import Float64s, Ints, Mask, Rng
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.kernels.loops import Nearest, Shortlists, close_gaps, measure, reassign, sums
from ksharp.core.solve.lloyd import Clustering, Problem, descend

_LEAST_LUCK = 0.3  # errors are ranked with this much noise, so that a second try differs
# The first breath moves one center in this many. Deeper breaths escape more, and fail more often.
_CENTERS_PER_BREATH = 10
_PATIENCE = 6  # shallow breaths that may fail in a row; more trade time for a lower cost
# Unless some breath changes the cost by this share, all local optima are taken to cost the same.
RUGGED = 1e-2
# A breath is level if it changes the cost by less than this share, or by a smaller one among many
# clusters, where small gains go on for longer. So many in a row end a search.
_LEVEL = 1e-3
_LEVEL_BREATHS, _LEVEL_BREATHS_IF_RUGGED = 2, 4
_WIDE_TOLERANCE = 3  # times the usual: the descent with extra centers need only rank them
_FEW_CENTERS = 48  # for which an index takes longer to build than it saves
_TWINS = 3  # a center and its nearest two, which make each other look useless
# A search is skipped unless some cluster's error is within this factor of the cheapest removal.
_ROOM = 8
_OUTLIER_PARTS = 10  # a point with over one part in this many of a cluster's error gets a center
_NUDGE = 0.05  # of the way to any other point: so short a step cuts the cluster through its mean


class Improved(NamedTuple):
    best: Clustering
    swing: float  # the greatest share by which a breath changed the cost, up or down


def improve(
    problem: Problem, best: Clustering, k: int, rng: Rng, *, tries: int, little: float
) -> Improved:
    """The best clustering from repeated breaths, which move fewer centers after each failure.

    It stops once `tries` of them have each saved less than the share `little` of the cost, or once
    they hardly change it.
    """
    depth, patience = k // _CENTERS_PER_BREATH + 2, min(_PATIENCE, k)
    slight = _LEVEL * min(1, math.sqrt(_CENTERS_PER_BREATH / k))
    failures, level, swing = 0, 0, 0.0
    while tries and failures < patience and _has_room(problem, best):
        trial = breathe(problem, best, depth, k, rng)
        gain = 1 - trial.cost / best.cost
        best = trial if gain > 0 else best
        tries -= gain < little
        swing, level = max(swing, abs(gain)), level + 1 if abs(gain) < slight else 0
        if level >= (_LEVEL_BREATHS if swing < RUGGED else _LEVEL_BREATHS_IF_RUGGED):
            break
        if gain > problem.tolerance:
            failures = 0
        elif depth > 2:
            depth = depth * 2 // 3
        else:
            failures, depth = failures + 1, 3 - depth
    return Improved(best, swing)


def breathe(problem: Problem, start: Clustering, depth: int, k: int, rng: Rng) -> Clustering:
    """Add `depth` centers, descend, drop as many, and descend. The cost may rise."""
    if not _has_room(problem, start):
        return start
    wide = descend(
        problem,
        _split(problem, start.nearest_to.labels, depth, rng),
        _WIDE_TOLERANCE * problem.tolerance,
    )
    return descend(problem, resize(problem, _prune(problem, wide, k), k, rng), problem.tolerance)


def focus(problem: Problem, whole: Clustering, depth: int) -> tuple[Problem, Clustering]:
    """The part of a problem that a breath would change most. The rest becomes a fixed cost."""
    at, count = whole.nearest_to, len(whole.centers)
    costs = sums(at.labels, problem.weights * at.distances, count)
    useless = np.argsort(whole.utilities(problem.weights))[:depth]
    chosen = np.zeros(count, bool)
    chosen[np.argsort(-costs)[:depth]] = True
    chosen[_twins(whole.centers)[useless]] = True
    rows = np.flatnonzero(chosen[at.labels])
    rest = problem.fixed_cost + float(costs[~chosen].sum())
    part = Problem(problem.points[rows], problem.weights[rows], problem.on_sphere, rest)
    return part, descend(part, at.labels[rows], 1)


def resize(problem: Problem, labels: Ints, k: int, rng: Rng) -> Ints:
    """Labels of k clusters, or of as many as there are distinct points."""
    labels, count = close_gaps(labels)
    while count > k:
        labels, count = close_gaps(_prune(problem, descend(problem, labels, 1), k))
    while count < k:
        labels, grown = close_gaps(_split(problem, labels, k - count, rng))
        if grown == count:
            break
        count = grown
    return labels


def _has_room(problem: Problem, clustering: Clustering) -> bool:
    """False for clusters so far apart that no center could earn more elsewhere than it saves."""
    at = clustering.nearest_to
    errors = np.bincount(at.labels, problem.weights * at.distances)
    least_loss = max(0.0, clustering.utilities(problem.weights).min())
    return len(clustering.centers) > 1 and bool(errors.max() > least_loss / _ROOM)


def _split(problem: Problem, labels: Ints, most: int, rng: Rng) -> Ints:
    """Labels after cutting in two up to `most` clusters, mostly those of the highest error."""
    labels, count = close_gaps(labels)
    clusters = problem.clusters(labels, count)
    ranked = np.argsort(-clusters.errors * rng.uniform(_LEAST_LUCK, 1, count))[:most]
    chosen = np.sort(ranked[clusters.errors[ranked] > 0])
    if not len(chosen):
        return labels
    is_chosen = np.bincount(chosen, minlength=count) > 0
    rows = np.flatnonzero(is_chosen[labels])
    mass = problem.weights[rows] * measure(problem.points, rows, clusters.means, labels[rows])
    picks = _draw_in_each(labels[rows], mass, rng)
    reach = np.where(mass[picks] > clusters.errors[chosen] / _OUTLIER_PARTS, 1, _NUDGE)[:, None]
    means = clusters.means[chosen]
    sites = np.concatenate([clusters.means, means + reach * (problem.points[rows[picks]] - means)])
    pairs = np.column_stack([chosen, count + np.arange(len(chosen))])
    lists = Shortlists(np.append(0, 2 * np.cumsum(is_chosen)), pairs.ravel())
    reassign(problem.points, rows, sites, lists, Nearest(labels, np.empty(len(labels))))
    return labels


def _prune(problem: Problem, clustering: Clustering, k: int) -> Ints:
    """Labels after dropping the centers that would be missed least: down to k, or towards it."""
    at, centers = clustering.nearest_to, clustering.centers
    if len(centers) <= k:
        return at.labels
    twins = _twins(centers)
    dropped = _least_useful(clustering.utilities(problem.weights), twins, len(centers) - k)
    rows, kept = np.flatnonzero(dropped[at.labels]), np.flatnonzero(~dropped)
    labels = at.labels.copy()
    if len(kept) > _FEW_CENTERS:
        labels[rows] = kept[CenterIndex(centers[kept]).assign(problem.points[rows])]
    else:
        starts = np.append(0, len(kept) * dropped.cumsum())
        lists = Shortlists(starts, np.resize(kept, starts[-1]))
        reassign(problem.points, rows, centers, lists, Nearest(labels, np.empty(len(labels))))
    return labels


def _twins(centers: Float64s) -> Ints:
    return CenterIndex(centers).neighbours(min(_TWINS, len(centers)))


def _least_useful(utilities: Float64s, twins: Ints, count: int) -> Mask:
    """A center seems useless beside a twin, so the neighbours of a dropped one are spared."""
    dropped = np.zeros(len(utilities), bool)
    spared = np.zeros(len(utilities), bool)
    for center in np.argsort(utilities).tolist():
        if count and not spared[center]:
            dropped[center] = True
            spared[twins[center]] = True
            count -= 1
    return dropped


def _draw_in_each(groups: Ints, mass: Float64s, rng: Rng) -> Ints:
    """One index from each group that occurs, in the groups' order, drawn by mass."""
    order = np.lexsort((-mass / rng.exponential(size=len(mass)), groups))
    firsts: Ints = order[np.flatnonzero(np.diff(groups[order], prepend=-1))]
    return firsts
