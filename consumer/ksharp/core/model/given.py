"""A model that starts from centers trained elsewhere, and keeps their ids.

A search on little data would give up every center that no vector has reached yet. So until there
is enough, each result is Lloyd's descent from the given centers, and an empty cluster stays put.
"""

import numpy as np

from ksharp.core.arrays import Float64s
from ksharp.core.forgetting import NEGLIGIBLE_WEIGHT
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.kernels.loops import join_points
from ksharp.core.model.matching import Matched, as_centers, means
from ksharp.core.model.result import Result
from ksharp.core.model.scoring import Centers
from ksharp.core.solve.solver import Solution, evaluate
from ksharp.core.space import Metric
from ksharp.core.summary import Summary

# Vectors a cluster before the search may move ids, and before it may do so though some cluster is
# still empty. More keeps the given ids for longer, and a poor start too.
_ENOUGH_VECTORS, _PLENTY_OF_VECTORS = 40, 1000
_MOST_STEPS = 50


def given_result(centers: Centers, k: int) -> Result:
    """The centers as version 0 of their model, which has seen no vector."""
    order = np.argsort(centers.ids)
    solution = Solution(centers.centers, centers.weights, centers.costs)[order]
    return Result(
        model=centers.model,
        version=0,
        k=k,
        count=0,
        time_ms=0,
        ids=centers.ids[order],
        solution=solution,
        anchors=means(solution, centers.space.metric),
        first_seen_ms=np.zeros(len(order), np.int64),
        next_id=int(centers.ids.max()) + 1,
    )


def is_early(last: Result, k: int) -> bool:
    """Whether the next result must still come from the given centers."""
    empty = last.weights.min() <= NEGLIGIBLE_WEIGHT
    needed = _PLENTY_OF_VECTORS if empty else _ENOUGH_VECTORS
    return len(last.ids) == k and last.count < k * needed


def descend_from(given: Float64s, summary: Summary, metric: Metric) -> Matched:
    """Cluster i carries on given center i. An empty one gets a weight too small to count."""
    centers, labels = given.copy(), None
    for _ in range(_MOST_STEPS):
        last_labels, labels = labels, CenterIndex(centers).assign(summary.means)
        if last_labels is not None and np.array_equal(labels, last_labels):
            break
        middles = as_centers(join_points(summary.means, summary.weights, labels).means, metric)
        placed = middles.any(axis=1) | (metric != "cosine")  # opposite directions may cancel
        centers[np.unique(labels)[placed]] = middles[placed]
    evaluated = evaluate(summary, centers, metric)
    solution = Solution(centers, np.maximum(evaluated.weights, NEGLIGIBLE_WEIGHT), evaluated.costs)
    return Matched(solution, np.arange(len(centers)), means(solution, metric))
