"""Data, and the whole algorithm in a few lines, for the tests of its parts."""

import numpy as np

from ksharp.core.params import choose_params
from ksharp.core.reduce.levels import Levels
from ksharp.core.reduce.reducers import reduce_points
from ksharp.core.solve.solver import solve
from ksharp.core.summary import Summary


def blobs(centers, size, seed=0, spread=1.0):
    """`size` points about each center, one blob after another."""
    points = np.repeat(np.asarray(centers, np.float64), size, axis=0)
    return points + spread * np.random.default_rng(seed).normal(size=points.shape)


def as_cells(points, weights=None):
    weights = np.ones(len(points)) if weights is None else weights
    return Summary(weights, np.asarray(points, np.float64), np.zeros(len(points)))


def cluster(partitions, k, seed=0, weights=None, **choices):
    """Each partition is cut into chunks of its own, as by a worker of its own."""
    params = choose_params(k, partitions[0].shape[1], **choices)
    rng, levels = np.random.default_rng(seed), Levels()
    for index, points in enumerate(partitions):
        for start in range(0, len(points), params.chunk_size):
            rows = slice(start, start + params.chunk_size)
            part = None if weights is None else weights[index][rows]
            summary = reduce_points(points[rows], part, params.cells, params, rng).summary
            levels.add(summary, params.cell_budget)
            levels.shrink(params.cell_budget, params, rng)
    return solve(levels.summary(), params, rng)


def true_cost(points, centers, weights=None):
    closest = np.full(len(points), np.inf)
    for center in centers:
        offsets = points - center
        closest = np.minimum(closest, np.vecdot(offsets, offsets))
    return closest.sum() if weights is None else weights @ closest


def moments(summary):
    """What reduction conserves: the weight, the mean and the scatter about it."""
    mean = np.average(summary.means, 0, summary.weights)
    scatter = summary.errors.sum() + true_cost(summary.means, [mean], summary.weights)
    return np.array([summary.weight, *mean, scatter])
