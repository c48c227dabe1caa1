"""Stable ids: which clusters of a result carry on those of the result before."""

import math
from dataclasses import dataclass

import numpy as np

from ksharp.core.arrays import Float64s, Ints, Rng
from ksharp.core.kernels.nearest import nearest
from ksharp.core.params import Params
from ksharp.core.solve.solver import Solution, settle, solve
from ksharp.core.space import Metric
from ksharp.core.summary import Summary

NEW = -1
# The share of the cost that a rearrangement must save. Smaller gains come and go with the sample.
_LEAST_GAIN = 0.015
_MOST_GAIN = 0.03
_STANDARD_ERRORS = 3
_STEADY_FIT = (0.8, 1.25)


def predecessors(old: Solution, new: Solution, metric: Metric) -> Ints:
    """For each new cluster, the index of the old one that it carries on, or NEW.

    Two clusters may pair if either is the other's nearest and the move is within reach. The
    shortest moves pair first, so a split leaves the id with the nearer half.
    """
    nearest_old, to_old = nearest(new.centers, old.centers)
    nearest_new, to_new = nearest(old.centers, new.centers)
    pairs = [
        *zip(to_old.tolist(), nearest_old.tolist(), range(len(new.centers)), strict=True),
        *zip(to_new.tolist(), range(len(old.centers)), nearest_new.tolist(), strict=True),
    ]
    old_radii, new_radii = _radii(old, metric), _radii(new, metric)
    found = np.full(len(new.centers), NEW, dtype=np.int64)
    taken: set[int] = set()
    for squared_move, before, after in sorted(pairs):
        if before in taken or found[after] != NEW:
            continue
        move = squared_move**0.5
        if move <= old_radii[before] + new_radii[after] or move <= _clearance(old.centers, before):
            found[after] = before
            taken.add(before)
    return found


def _radii(solution: Solution, metric: Metric) -> Float64s:
    """Each cluster's root mean square distance from its center."""
    squared = solution.costs / solution.weights
    return np.sqrt(2 * squared if metric == "cosine" else squared)


def _clearance(centers: Float64s, index: int) -> float:
    """Half the way to the nearest other center: a move so short cannot be mistaken."""
    distances = np.linalg.norm(centers - centers[index], axis=1)
    distances[index] = np.inf
    return float(distances.min()) / 2


@dataclass(frozen=True, eq=False)
class Matched:
    solution: Solution
    predecessors: Ints  # for each cluster, its index in the previous solution, or NEW

    @property
    def births(self) -> int:
        return int((self.predecessors == NEW).sum())


def required_gain(summary: Summary, count: int, fit_ratio: float | None) -> float:
    """While new data fits as the old did, a small sample must show more than its own noise."""
    if fit_ratio is None or not _STEADY_FIT[0] <= fit_ratio <= _STEADY_FIT[1]:
        return _LEAST_GAIN
    remembered_vectors = max(len(summary), min(count, summary.weight))
    return min(max(_STANDARD_ERRORS / math.sqrt(remembered_vectors), _LEAST_GAIN), _MOST_GAIN)


def solve_next(
    previous: Solution | None, summary: Summary, least_gain: float, params: Params, rng: Rng
) -> Matched:
    """The next solution: clusters that keep their ids in the old order, then new ones by weight."""
    if previous is None:
        solution = solve(summary, params, rng)
        return _ordered(solution, np.full(len(solution.centers), NEW))
    searched = _match(previous, solve(summary, params, rng, previous.centers), params)
    clusters = len(searched.solution.centers)
    if not searched.births or clusters != len(previous.centers):
        return searched
    settled = _match(previous, settle(summary, previous.centers, params), params)
    earned = searched.solution.cost_bound < (1 - least_gain) * settled.solution.cost_bound
    as_good = len(settled.solution.centers) == clusters and settled.births < searched.births
    return settled if as_good and not earned else searched


def _match(previous: Solution, solution: Solution, params: Params) -> Matched:
    return _ordered(solution, predecessors(previous, solution, params.metric))


def _ordered(solution: Solution, found: Ints) -> Matched:
    order = np.lexsort((-solution.weights, found, found == NEW))
    ordered = Solution(solution.centers[order], solution.weights[order], solution.costs[order])
    return Matched(ordered, found[order])
