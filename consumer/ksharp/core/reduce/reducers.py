"""Many points or cells in, fewer cells out. Calls share nothing, so threads may make them."""

import numpy as np

from ksharp.core.arrays import Float64s, Floats, Ints, Rng
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.kernels.loops import as_float64, as_points, join_cells, join_points
from ksharp.core.params import Params
from ksharp.core.reduce.paper_reducers import kmeans_plus_plus, kmeans_sharp
from ksharp.core.reduce.partition import partition
from ksharp.core.summary import Summary

_SCARCE_PER_CLUSTER = 8  # with fewer cells than this for each cluster, every one is used


def reduce_points(
    vectors: Floats,
    weights: Float64s | None,
    cells: int,
    params: Params,
    rng: Rng,
    guide: CenterIndex | None = None,
) -> Summary:
    """Summarise vectors (n, dim) in at most `cells` cells, which share no memory with them."""
    weights = np.ones(len(vectors)) if weights is None else weights.astype(np.float64)
    if len(vectors) <= cells or params.reducer != "adaptive":
        means = vectors.astype(np.float64, order="C")
        return reduce_summary(Summary(weights, means, np.zeros(len(means))), cells, params, rng)
    points = as_points(vectors)
    return join_points(points, weights, _labels(points, weights, cells, params, rng, guide))


def reduce_summary(
    summary: Summary, cells: int, params: Params, rng: Rng, guide: CenterIndex | None = None
) -> Summary:
    """Join cells until at most `cells` are left. A summary that fits is returned itself."""
    if len(summary) <= cells:
        return summary
    if params.reducer == "kmeans#":
        return kmeans_sharp(summary, cells, params, rng)
    if params.reducer == "kmeans++":
        return kmeans_plus_plus(summary, cells, params, rng)
    points, weights = as_points(summary.means), as_float64(summary.weights)
    return join_cells(summary, _labels(points, weights, cells, params, rng, guide))


def _labels(
    points: Floats,
    weights: Float64s,
    cells: int,
    params: Params,
    rng: Rng,
    guide: CenterIndex | None,
) -> Ints:
    scarce = cells < _SCARCE_PER_CLUSTER * params.k
    return partition(points, weights, cells, rng, fill=scarce, guide=guide)
