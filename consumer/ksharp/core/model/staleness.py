"""How well the centers that users still work with, pinned or given, fit today's data."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from ksharp.core.arrays import Float64s
from ksharp.core.solve.solver import evaluate
from ksharp.core.space import Metric
from ksharp.core.summary import Summary

# With fewer vectors for each cluster, the live centers fit their own few too well to compare with.
LEAST_VECTORS_PER_CLUSTER = 40
# Of the cost, and of the imbalance: the ratios at which centers become stale, and stop being so.
_STALE, _FRESH = (1.2, 2.0), (1.1, 1.5)
_MOST_RATIO = 1e30  # keeps it finite where the live centers have no cost

_Ratio = Annotated[float, Meta(ge=0, le=2 * _MOST_RATIO)]


class Staleness(Struct, frozen=True):
    ratio: _Ratio  # Today's cost under the old centers, over that under the live ones
    imbalance: _Ratio  # Of the old centers' clusters, on today's data
    live_imbalance: _Ratio
    stale_since: Annotated[int, Meta(ge=0)]  # A version of the model; 0 while they are not stale


def staleness_of(
    old: Float64s,
    live: Float64s,
    summary: Summary,
    metric: Metric,
    version: int,
    last: Staleness | None,
) -> Staleness:
    before, now = evaluate(summary, old, metric), evaluate(summary, live, metric)
    cost = before.cost_bound
    ratio = cost / max(now.cost_bound, cost / _MOST_RATIO) if cost else 1.0
    imbalance, live_imbalance = _imbalance(before.weights), _imbalance(now.weights)
    since = last.stale_since if last else 0
    most_ratio, most_imbalance = _FRESH if since else _STALE
    stale = ratio >= most_ratio or imbalance >= most_imbalance * live_imbalance
    return Staleness(ratio, imbalance, live_imbalance, (since or version) if stale else 0)


def _imbalance(weights: Float64s) -> float:
    """As faiss has it: how many times more vectors a query scans than if all lists were equal."""
    return float(len(weights) * np.square(weights / weights.sum()).sum())
