"""Moves one center to where it is needed, judged against the clusters involved.

A small new group saves next to nothing of a model's whole cost, but much of its neighbours'.
"""

import numpy as np

from ksharp.core.arrays import Float64s, Ints, members_of
from ksharp.core.divergences import squared_euclidean
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.kernels.loops import as_points, measure, sums
from ksharp.core.model.matching import Matched, as_centers, means
from ksharp.core.params import Params
from ksharp.core.solve.solver import Solution, evaluate, settle
from ksharp.core.summary import Summary

# The share of the involved clusters' cost that a swap must save. Less finds new groups sooner,
# and replaces more ids for gains that come and go with the sample.
_LEAST_GAIN = 0.015
_INVOLVED = 3  # clusters: the one that gives most to the new center, and the two that merge
# The clusters that are tried for a split, by each of two rankings. It bounds the time at any k.
_SPLITS = 16
_STEPS = 3  # of Lloyd's rule for a proposed center alone
_TRIALS = 3  # in a result; more follow a sudden change faster
_WORST_SHARE = 0.02  # of the cells, whose mean points to a group that no cluster has gathered
# The neighbours of a new center add as much again, so this share of a merge's cost earns a trial.
_PROMISE = 0.35
_NEIGHBOURS = 6  # of each changed center, which may adjust to the swap


def swap(matched: Matched, summary: Summary, params: Params) -> Solution | None:
    """The solution after merging two clusters to free a center, wherever that pays."""
    solution = matched.solution
    count = len(solution.centers)
    if count < _INVOLVED:
        return None
    index = CenterIndex(solution.centers)
    labels = index.assign(summary.means)
    members, near = members_of(labels, count), index.neighbours(min(_NEIGHBOURS, count))
    middles = means(solution, params.metric)
    losses, partners = _merges(middles, solution.weights, near)
    proposals, savings = _proposals(matched, middles, summary, labels, members, params)
    centers, free = solution.centers.copy(), np.ones(count, bool)
    for at in np.argsort(-savings.sum(axis=1))[:_TRIALS]:
        given = sums(labels, savings[at], count)
        givers = np.argsort(-given)[:_NEIGHBOURS]
        mergeable = free & free[partners] & (partners != givers[0])
        mergeable[givers[0]] = False
        dropped = int(np.where(mergeable, losses, np.inf).argmin())
        if not (mergeable[dropped] and free[givers[0]]) or given.sum() < _PROMISE * losses[dropped]:
            continue
        around = np.union1d(givers[given[givers] > 0], near[dropped])
        around = around[free[around]]
        cells = summary[np.concatenate([members[cluster] for cluster in around])]
        trial = centers.copy()
        trial[dropped] = proposals[at]
        before, after = (settle(cells, start[around], params) for start in (centers, trial))
        involved = solution.costs[[givers[0], dropped, partners[dropped]]].sum()
        earned = before.cost_bound - after.cost_bound > _LEAST_GAIN * involved
        if earned and len(after.centers) == len(around):
            centers[around], free[around] = after.centers, False
    if free.all():
        return None
    swapped = evaluate(summary, centers, params.metric)
    return swapped if swapped.weights.all() and swapped.cost_bound < solution.cost_bound else None


def _merges(middles: Float64s, weights: Float64s, near: Ints) -> tuple[Float64s, Ints]:
    """What each cluster's cheapest merge with a neighbour costs, by Ward's rule, and with which."""
    each = np.arange(len(middles))
    squared = np.column_stack([measure(middles, each, middles, other.copy()) for other in near.T])
    losses = squared / (1 / weights[:, None] + 1 / weights[near])
    losses[near == each[:, None]] = np.inf
    return losses.min(axis=1), near[each, losses.argmin(axis=1)]


def _proposals(
    matched: Matched,
    middles: Float64s,
    summary: Summary,
    labels: Ints,
    members: list[Ints],
    params: Params,
) -> tuple[Float64s, Float64s]:
    """A few places for one more center (p, dim), and what each would save of each cell (p, m)."""
    solution, weights = matched.solution, summary.weights
    own = measure(as_points(summary.means), np.arange(len(labels)), solution.centers, labels)
    usual = sums(labels, weights * own, len(middles)) / solution.weights
    worst = np.argsort(usual[labels] - own)[: int(_WORST_SHARE * len(own)) + 1]
    proposals = np.array(
        [
            *_best_halves(solution, middles - matched.anchors, summary, members),
            np.average(summary.means[worst], axis=0, weights=weights[worst]),
        ]
    )
    distances = squared_euclidean(summary.means)
    for _ in range(_STEPS):
        places = as_centers(proposals, params.metric)
        savings = weights * np.maximum(own - distances(places), 0)
        taken = weights * (savings > 0)
        totals = taken.sum(axis=1, keepdims=True)
        np.divide(taken @ summary.means, totals, out=proposals, where=totals > 0)
    return places, savings


def _best_halves(
    solution: Solution, pulls: Float64s, summary: Summary, members: list[Ints]
) -> list[Float64s]:
    """The newcomers' half of each best split, among the costliest clusters and the most pulled."""
    rankings = solution.weights * np.vecdot(pulls, pulls), solution.costs
    tried = np.unique([np.argsort(-rank)[:_SPLITS] for rank in rankings]).tolist()
    splits = [_split(summary[members[one]], pulls[one]) for one in tried if len(members[one]) > 1]
    return [half for _, half in sorted(splits, key=lambda split: -split[0])[:_TRIALS]]


def _split(cells: Summary, pull: Float64s) -> tuple[float, Float64s]:
    """Two-means, first cut across the pull. Returns the gain, and the mean of the far half."""
    mean = cells.weights @ cells.means / cells.weight
    offsets = cells.means - mean
    if not pull.any():
        pull = offsets[(cells.weights * np.vecdot(offsets, offsets)).argmax()]
    gain, halves, far = 0.0, np.zeros((2, len(pull))), offsets @ pull > 0
    for _ in range(_STEPS):
        sides = np.stack([~far, far]) * cells.weights
        if not (totals := sides.sum(axis=1)).all():
            break
        halves = sides @ offsets / totals[:, None]
        gain = float(totals @ np.vecdot(halves, halves))
        far = (offsets - halves.mean(axis=0)) @ (halves[1] - halves[0]) > 0
    return gain, mean + halves[1]
