"""Many points or cells in, fewer cells out. Calls share nothing, so threads may make them."""

from typing import NamedTuple

import numpy as np

from ksharp.core.arrays import Float64s, Floats, Ints, Rng
from ksharp.core.kernels.loops import as_float64, as_points, close_gaps, join_cells, pool
from ksharp.core.kernels.nearest import nearest
from ksharp.core.params import CELLS_PER_CLUSTER, Params
from ksharp.core.reduce.guide import Guide
from ksharp.core.reduce.paper_reducers import kmeans_plus_plus, kmeans_sharp
from ksharp.core.reduce.partition import Roots, partition
from ksharp.core.summary import Summary


class Cut(NamedTuple):
    summary: Summary  # which shares no memory with the vectors
    labels: Ints  # each vector's cell


def reduce_points(
    vectors: Floats,
    weights: Float64s | None,
    cells: int,
    params: Params,
    rng: Rng,
    guide: Guide | None = None,
) -> Cut:
    """Summarise vectors (n, dim) in at most `cells` cells."""
    weights = np.ones(len(vectors)) if weights is None else weights.astype(np.float64, order="C")
    if len(vectors) <= cells or params.reducer != "adaptive":
        each = Summary(weights, vectors.astype(np.float64, order="C"), np.zeros(len(vectors)))
        summary = reduce_summary(each, cells, params, rng)
        if summary.sites is None:
            return Cut(summary, np.arange(len(vectors)))
        return Cut(summary, nearest(each.means, summary.sites)[0])
    points = as_points(vectors)
    roots = _roots(points, cells, guide, carefully=False)
    if guide and roots:
        roots = roots._replace(whole=guide.left_whole(roots.nearest, weights, params, rng))
    labels, count = close_gaps(_labels(points, weights, cells, params, rng, roots))
    return Cut(pool(points, np.arange(len(points)), weights, labels, count), labels)


def reduce_summary(
    summary: Summary, cells: int, params: Params, rng: Rng, guide: Guide | None = None
) -> Summary:
    """Join cells until at most `cells` are left. A summary that fits is returned itself."""
    if len(summary) <= cells:
        return summary
    if params.reducer == "kmeans#":
        return kmeans_sharp(summary, cells, params, rng)
    if params.reducer == "kmeans++":
        return kmeans_plus_plus(summary, cells, params, rng)
    points, weights = as_points(summary.means), as_float64(summary.weights)
    # A misassignment is permanent, and matters most where these cells are most of the model.
    most = guide is not None and 2 * summary.weight > guide.weights.sum()
    roots = _roots(points, cells, guide, carefully=most)
    return join_cells(summary, _labels(points, weights, cells, params, rng, roots))


def _roots(points: Floats, cells: int, guide: Guide | None, *, carefully: bool) -> Roots | None:
    # A guide that left no cells for the draws would leave none for outliers and new groups.
    if guide is None or 2 * len(guide.centers) > cells:
        return None
    return Roots(guide.assign(points, carefully=carefully), np.zeros(len(guide.centers), bool))


def _labels(
    points: Floats, weights: Float64s, cells: int, params: Params, rng: Rng, roots: Roots | None
) -> Ints:
    scarce = cells < CELLS_PER_CLUSTER * params.max_k  # and so every one is used
    return partition(points, weights, cells, rng, fill=scarce, roots=roots)
