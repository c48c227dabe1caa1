"""Stable ids: the next clusters, with as little change of ids as the data allows."""

from ksharp.core.arrays import Float64s, Rng
from ksharp.core.model.matching import Matched, first_match, match
from ksharp.core.model.result import Result
from ksharp.core.model.swaps import swap
from ksharp.core.params import Params
from ksharp.core.solve.solver import Solution, settle, solve
from ksharp.core.summary import Summary

# The share of the whole cost that the solver's search must save if it replaces ids. A live model
# may cost this much more than a fresh one.
_LEAST_GAIN = 0.008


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
    if searched.births:
        settled = settle(summary, last.centers, params)
        if len(settled.centers) == len(last.anchors):
            best = matched(settled)
    if swapped := swap(best, summary, params):
        best = matched(swapped)
    saving = 1 - searched.solution.cost_bound / (best.solution.cost_bound or 1)
    earned = saving > (_LEAST_GAIN if searched.births > best.births else 0)
    return searched if earned else best
