"""Stable ids: the next clusters, with as little change of ids as the data allows."""

import math

from ksharp.core.arrays import Float64s, Rng
from ksharp.core.model.matching import NEW, Matched, first_match, match
from ksharp.core.model.result import Result
from ksharp.core.model.swaps import swap
from ksharp.core.params import Params
from ksharp.core.solve.solver import Solution, settle, solve
from ksharp.core.summary import Summary

# The share of the whole cost that the solver's search must save if it rearranges clusters. A live
# model may cost this much more than a fresh one.
_LEAST_GAIN = 0.008
# Over more clusters than this, chance gains average out, and so less is asked, down to a floor.
_FEW_CLUSTERS, _LEAST_GAIN_OF_MANY = 25, 0.003
# A cluster whose share of the weight changes by this factor has been rearranged, id or no id.
_RESHAPED = 1.4


def solve_next(
    last: Result | None, summary: Summary, params: Params, rng: Rng, guide: Float64s | None
) -> Matched:
    """`guide` holds the centers that the cells were cut by, if those are newer than the last."""
    if last is None:
        return first_match(solve(summary, params, rng, guide=guide), params.metric)

    def matched(solution: Solution) -> Matched:
        return match(last.solution, last.anchors, solution, summary, params.metric)

    best = matched(solve(summary, params, rng, last.centers, guide))
    if len(best.anchors) != len(last.anchors):
        return best
    searched = best
    if any(_changes(last, searched)):
        settled = settle(summary, last.centers, params)
        if len(settled.centers) == len(last.anchors):
            best = matched(settled)
    if swapped := swap(best, summary, params):
        best = matched(swapped)
    saving = 1 - searched.solution.cost_bound / (best.solution.cost_bound or 1)
    rearranges = _changes(last, searched) > _changes(last, best)
    return searched if saving > (_least_gain(params.k) if rearranges else 0) else best


def _changes(last: Result, matched: Matched) -> tuple[int, int]:
    """How many clusters are new, and how many others have gained or lost many members."""
    kept, weights = matched.predecessors != NEW, matched.solution.weights
    before = last.solution.weights[matched.predecessors[kept]] / last.solution.weights.sum()
    after = weights[kept] / weights.sum()
    return matched.births, int(((after > _RESHAPED * before) | (before > _RESHAPED * after)).sum())


def _least_gain(k: int) -> float:
    return max(_LEAST_GAIN_OF_MANY, _LEAST_GAIN * math.sqrt(min(1, _FEW_CLUSTERS / k)))
