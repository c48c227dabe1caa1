"""The two reducers of Ailon, Jaiswal and Monteleoni's one-pass algorithm (NIPS 2009).

Both sample sites from their input and give each site the weight of what is nearest to it. The next
level samples from those sites in turn. Each cell's true mean is kept too, for the cost bound.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ksharp.core.arrays import Float64s, Ints, Rng
from ksharp.core.divergences import Measure, squared_euclidean
from ksharp.core.kernels.loops import join_cells
from ksharp.core.kernels.nearest import nearest
from ksharp.core.params import Params, draws_per_round
from ksharp.core.seeding import draw, seed
from ksharp.core.summary import Summary


class SharpRun(NamedTuple):
    picks: Ints  # the points drawn, round by round
    cost: float


def repetitions(params: Params) -> int:
    """3·log₂n runs, for the stream length n at which the chunk size is the paper's √(nk)."""
    stream_length = max(params.chunk_size**2 / params.max_k, params.chunk_size, 2)
    return math.ceil(3 * math.log2(stream_length))


def kmeans_sharp(summary: Summary, cells: int, params: Params, rng: Rng) -> Summary:
    """The cheapest of several runs of k-means#. Rounds are thinned only if `cells` demands it."""
    points, rounds = _sites(summary), min(params.max_k, cells)
    draws = min(draws_per_round(params.max_k), cells // rounds)
    run = partial(sharp_run, squared_euclidean(points), points, summary.weights, rounds, draws)
    cheapest = min((run(rng) for _ in range(repetitions(params))), key=lambda one: one.cost)
    return _gather(summary, points[np.unique(cheapest.picks)])


def kmeans_plus_plus(summary: Summary, cells: int, params: Params, rng: Rng) -> Summary:
    """The k sites of one run of k-means++, or `cells` of them if that is fewer."""
    points = _sites(summary)
    picks = seed(points, summary.weights, min(params.max_k, cells), "kmeans++", rng)
    return _gather(summary, points[picks])


def sharp_run(
    measure: Measure, points: Float64s, weights: Float64s, rounds: int, draws: int, rng: Rng
) -> SharpRun:
    """One run of k-means#: independent draws by w in the first round, by w·D² in the others."""
    closest = np.full(len(points), np.inf)
    mass = weights
    drawn: list[Ints] = []
    while len(drawn) < rounds and mass.any():
        drawn.append(draw(mass, draws, rng))
        np.minimum(closest, measure(points[drawn[-1]]).min(axis=0), out=closest)
        mass = weights * closest
    return SharpRun(np.concatenate(drawn), float(mass.sum()))


def _sites(summary: Summary) -> Float64s:
    return summary.means if summary.sites is None else summary.sites


def _gather(summary: Summary, sites: Float64s) -> Summary:
    """A cell for each site, but for those that repeat another."""
    used, labels = np.unique(nearest(_sites(summary), sites)[0], return_inverse=True)
    return replace(join_cells(summary, labels), sites=sites[used])
