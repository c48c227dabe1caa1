"""Cost against k, from a summary alone."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ksharp.core.arrays import Float64s, Rng
from ksharp.core.params import Params
from ksharp.core.reduce.reducers import reduce_summary
from ksharp.core.solve.solver import settle, solve
from ksharp.core.summary import Summary

# Without clusters, cost falls as a power of k: a straight line on log-log axes. A knee is a step
# that is this many times steeper than any fall after it. Even a uniform square reaches 2.2, at k=4.
_SHARPNESS = 3
# A smaller step than this may be the solver's luck.
_LEAST_FALL = 0.02
_LEAST_STEPS_AFTER = 2

_LEAST_SEARCHED_CELLS = 1024
_SEARCHED_CELLS_PER_CLUSTER = 32


@dataclass(frozen=True)
class Elbow:
    ks: list[int]  # rising
    costs: list[float]  # upper bounds, never rising
    suggested: int | None  # None where there is no clear knee


def elbow(summary: Summary, ks: Iterable[int], params: Params, rng: Rng) -> Elbow:
    """Solve for each k, and suggest the largest k at which the curve has a clear knee."""
    rising = sorted(set(ks))
    cells = max(_LEAST_SEARCHED_CELLS, _SEARCHED_CELLS_PER_CLUSTER * rising[-1])
    sketch = summary
    if len(summary) > cells:
        sketch = reduce_summary(summary, cells, replace(params, reducer="adaptive"), rng)
    bounds = [_cost_bound(summary, sketch, replace(params, k=k), rng) for k in rising]
    # What fewer centers reach, more centers can reach too.
    costs = np.minimum.accumulate(bounds)
    return Elbow(rising, costs.tolist(), _suggest(np.array(rising, float), costs, summary))


def _cost_bound(summary: Summary, sketch: Summary, params: Params, rng: Rng) -> float:
    """The search is the slow part, so it runs on the sketch. The cost is the whole summary's."""
    found = solve(sketch, params, rng)
    return (found if sketch is summary else settle(summary, found.centers, params)).cost_bound


def _suggest(ks: Float64s, costs: Float64s, summary: Summary) -> int | None:
    if not costs.all():
        exact = int(ks[costs == 0][0])
        # Copies of a few vectors are clusters. A center for each vector is not.
        if 2 * exact <= summary.weight:
            return exact
    # Past one center a cell, the curve is flat whatever the data.
    telling = (costs > 0) & (ks < len(summary))
    log_ks, log_costs = np.log(ks[telling]), np.log(costs[telling])
    steps = range(1, len(log_ks) - _LEAST_STEPS_AFTER)
    return max((int(ks[at]) for at in steps if _is_knee(log_ks, log_costs, at)), default=None)


def _is_knee(log_ks: Float64s, log_costs: Float64s, at: int) -> bool:
    fall = log_costs[at - 1] - log_costs[at]
    slope = fall / (log_ks[at] - log_ks[at - 1])
    later_slopes = (log_costs[at] - log_costs[at + 1 :]) / (log_ks[at + 1 :] - log_ks[at])
    return bool(fall >= _LEAST_FALL and slope >= _SHARPNESS * later_slopes.max())
