"""From a summary to k centers."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ksharp.core.arrays import Float64s, Ints, Rng
from ksharp.core.columns import Columnar
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.kernels.loops import as_float64, as_points, close_gaps, sums
from ksharp.core.kernels.nearest import affordable_nearest
from ksharp.core.params import Params
from ksharp.core.reduce.guide import Guide
from ksharp.core.reduce.partition import partition, spread_draws
from ksharp.core.seeding import seed
from ksharp.core.solve.breathing import RUGGED, Improved, breathe, focus, improve, resize
from ksharp.core.solve.lloyd import SHORTLIST, Clustering, Problem, descend, survey
from ksharp.core.space import Metric
from ksharp.core.summary import Summary

# Work is counted in values read, never in seconds, so that a seed gives the same result anywhere.
# More of any allowance trades time for a lower cost.
_SEARCH_VALUES = 10**8  # for a local search
_GREEDY_VALUES = 2 * 10**7  # for k-means++, past which the reducer's tree seeds in its place
_PROBE_VALUES = 2 * 10**6  # for finding out whether a warm start is trapped
_RACE_VALUES = 2 * 10**9  # in one look at all centers, past which no cold start is tried as well
# Past this many values or centers a breath takes seconds, so a search gets only a few.
_HUGE_VALUES, _HUGE_CENTERS = 3 * 10**7, 2048
_HUGE_BREATHS = 2
_RESTART_VALUES = 2 * 10**8  # the same, up to which a first result tries one more start
_MANY_DIMENSIONS = 64
_MOST_CHAINED = 256  # centers that chains may seed unasked: their work grows as k²
_MOST_BREATHS, _MOST_PROBES = 60, 4
_POINTS_PER_BREATH = 10  # few points have few arrangements, and tiny models can be many
_CENTERS_PER_PROBE = 25  # a probe moves one center in this many
_LAST_DESCENT_PRECISION = 5  # times finer than the descents inside a search
_SEED_ROUGHNESS = 5  # times coarser: the neighbours of fresh seeds are soon out of date
# A breath's bookkeeping costs as much as so many more dimensions, and a center as so many points.
_OVERHEAD_DIM, _POINTS_PER_CENTER = 32, 40
# Shares of the cost: a saving that shows a warm start to be stale, and one that is worth a change.
_STALE_GAIN = 1e-2
_WORTHY_GAIN = 2e-3
_GUIDE_GAIN = 4e-3  # that earns a guide another breath
_SUM_ERROR = 1e-12  # added to each cost, so that the order of its sums cannot break the bound


@dataclass(frozen=True, eq=False)
class Solution(Columnar):
    """Each cluster's weight and cost are those of the cells that are nearest to its center."""

    centers: Float64s  # (k, dim)
    weights: Float64s  # (k,)
    costs: Float64s  # (k,)

    @property
    def cost_bound(self) -> float:
        """No less than the centers' true cost on all the vectors that were summarised."""
        return float(self.costs.sum())


def solve(
    summary: Summary,
    params: Params,
    rng: Rng,
    warm: Float64s | None = None,
    guide: Float64s | None = None,
) -> Solution:
    """k distinct centers, each with weight; fewer only if there are fewer distinct cells.

    `warm` holds the last result's centers, and `guide` any that `solve_guide` has given since.
    """
    problem = _problem(summary, params)
    # Clusters that have ids change only for a gain that is worth it.
    least_gain = 0.0 if warm is None else _WORTHY_GAIN
    if (start := warm if guide is None else guide) is None:
        best, swing = _cold(summary, problem, params, rng)
    else:
        settled, moved = _resume(problem, start, params.k, rng)
        best, swing = settled, 0.0
        # A guide has had little search, so it gets more even if the data stands still.
        if _needs_search(problem, settled, moved or guide is not None, rng):
            searched, swing = _search(problem, settled, params.k, rng)
            best = _better(settled, searched, least_gain)
            # Cells that were cut by a guide often leave nothing to find, from any start.
            promising = moved or guide is None or swing > _WORTHY_GAIN
            if promising and problem.points.size * params.k <= _RACE_VALUES:
                best = _better(best, _cold(summary, problem, params, rng).best, least_gain)
    if warm is None and swing > RUGGED and problem.points.size * params.k <= _RESTART_VALUES:
        best = _better(best, _cold(summary, problem, params, rng).best, least_gain)
    labels = resize(problem, best.nearest_to.labels, params.k, rng)
    return _finish(summary, problem, labels, params.metric)


def solve_guide(summary: Summary, params: Params, rng: Rng, last: Float64s | None) -> Guide:
    """Clusters that are good enough for a guide, for a part of a solve's work."""
    problem, k = replace(_problem(summary, params), rough=True), params.k
    if last is None:
        best, moved = _start(summary, problem, params, rng), True
    else:
        best, moved = _resume(problem, last, k, rng)
    if _needs_search(problem, best, moved, rng):
        little = math.inf if _is_huge(problem, k) else _GUIDE_GAIN
        best = improve(problem, best, k, rng, tries=1, little=little).best
    at, count = best.nearest_to, len(best.centers)
    errors = sums(at.labels, summary.errors + summary.weights * at.distances, count)
    return Guide(CenterIndex(best.centers), sums(at.labels, summary.weights, count), errors)


def as_guide(solution: Solution, params: Params) -> Guide:
    return Guide.of(solution.centers, solution.weights, solution.costs, params.metric)


def settle(summary: Summary, centers: Float64s, params: Params) -> Solution:
    """Lloyd's descent alone from the given centers. Those left without weight are dropped."""
    problem = _problem(summary, params)
    found = survey(problem, centers)
    settled = descend(problem, found.labels, problem.tolerance, found.lists)
    return _finish(summary, problem, settled.nearest_to.labels, params.metric)


def evaluate(summary: Summary, centers: Float64s, metric: Metric) -> Solution:
    """The weight and cost that each of the given centers takes. Costs are rounded up."""
    labels, distances = affordable_nearest(summary.means, centers)
    weights = sums(labels, summary.weights, len(centers))
    costs = sums(labels, summary.errors + summary.weights * distances, len(centers))
    # Unit vectors may have been made in float32. Means are otherwise as good as float64 is.
    precision = float(np.finfo(np.float32 if metric == "cosine" else np.float64).eps)
    blur = precision * np.sqrt(np.vecdot(centers, centers))
    costs += _SUM_ERROR * costs + 2 * np.sqrt(costs) * np.sqrt(weights) * blur
    if summary.rounding:
        # By the triangle inequality, the true means cost at most (√total + √rounding)².
        total = costs.sum()
        margin = summary.rounding + 2 * np.sqrt(total) * np.sqrt(summary.rounding)
        costs = costs + margin * (costs / total if total else weights / weights.sum())
    # Between unit vectors, 1 - x·c is half of ‖x - c‖².
    return Solution(centers, weights, costs / 2 if metric == "cosine" else costs)


def _problem(summary: Summary, params: Params) -> Problem:
    points, weights = as_points(summary.means), as_float64(summary.weights)
    problem = Problem(points, weights, params.metric == "cosine", float(summary.errors.sum()))
    return replace(problem, rough=_is_huge(problem, params.k))


def _cold(summary: Summary, problem: Problem, params: Params, rng: Rng) -> Improved:
    return _search(problem, _start(summary, problem, params, rng), params.k, rng)


def _start(summary: Summary, problem: Problem, params: Params, rng: Rng) -> Clustering:
    labels = resize(problem, _first_labels(summary, problem, params, rng), params.k, rng)
    if params.k <= SHORTLIST:
        return descend(problem, labels, problem.tolerance)
    rough = descend(problem, labels, _SEED_ROUGHNESS * problem.tolerance)
    return _resume(problem, rough.centers, params.k, rng)[0]


def _resume(problem: Problem, centers: Float64s, k: int, rng: Rng) -> tuple[Clustering, bool]:
    """Descend from these centers, made k. Also returns whether the data has moved from them."""
    found = survey(problem, centers)
    if found.clusters == k:
        settled = descend(problem, found.labels, problem.tolerance, found.lists)
    else:
        settled = descend(problem, resize(problem, found.labels, k, rng), problem.tolerance)
    return settled, len(centers) != k or settled.cost < (1 - _STALE_GAIN) * found.cost


def _needs_search(problem: Problem, settled: Clustering, moved: bool, rng: Rng) -> bool:
    if _is_huge(problem, len(settled.centers)):
        return _is_trapped(problem, settled, _STALE_GAIN, rng)
    return moved or _is_trapped(problem, settled, _WORTHY_GAIN, rng)


def _is_huge(problem: Problem, k: int) -> bool:
    return problem.points.size > _HUGE_VALUES or k > _HUGE_CENTERS


def _is_trapped(problem: Problem, start: Clustering, gain: float, rng: Rng) -> bool:
    """Whether a shallow breath saves this share. A large problem is tried only in part."""
    depth = len(start.centers) // _CENTERS_PER_PROBE + 1
    most = 1 if problem.rough else _MOST_PROBES
    if problem.points.size > _PROBE_VALUES:
        problem, start = focus(problem, start, depth)
    k = len(start.centers)
    probes = _allowance(problem, k, _PROBE_VALUES, min(most, k))
    trials = (breathe(problem, start, depth, k, rng) for _ in range(probes))
    return any(trial.cost < (1 - gain) * start.cost for trial in trials)


def _better(incumbent: Clustering, challenger: Clustering, least_gain: float) -> Clustering:
    return challenger if challenger.cost < (1 - least_gain) * incumbent.cost else incumbent


def _search(problem: Problem, start: Clustering, k: int, rng: Rng) -> Improved:
    tries = _allowance(
        problem, k, _SEARCH_VALUES, min(_MOST_BREATHS, len(problem.points) // _POINTS_PER_BREATH)
    )
    tries, little = (_HUGE_BREATHS, math.inf) if _is_huge(problem, k) else (tries, _WORTHY_GAIN)
    best, swing = improve(problem, start, k, rng, tries=tries, little=little)
    return Improved(_finer(problem, best), swing)


def _finer(problem: Problem, start: Clustering) -> Clustering:
    """Breaths look only at neighbouring centers, so end with a look at all of them."""
    tolerance = problem.tolerance / _LAST_DESCENT_PRECISION
    if len(start.centers) <= SHORTLIST:
        return descend(problem, start.nearest_to.labels, tolerance)
    found = survey(problem, start.centers)
    return descend(problem, found.labels, tolerance, found.lists)


def _allowance(problem: Problem, k: int, values: int, most: int) -> int:
    """How many breaths fit an allowance of values."""
    size, dim = problem.points.shape
    breath_values = (size + _POINTS_PER_CENTER * k) * (dim + _OVERHEAD_DIM)
    return int(max(1, min(most, values // breath_values)))


def _first_labels(summary: Summary, problem: Problem, params: Params, rng: Rng) -> Ints:
    k, length = params.k, params.chain_length
    # Chains pay from m·k points on. Below that, k-means++ reads every point k times.
    chained = len(summary) >= length * k and k <= _MOST_CHAINED
    slow = not chained and problem.points.size * k > _GREEDY_VALUES
    # In many dimensions all distances are alike, so a careful seeding starts no better.
    slow |= problem.points.shape[1] >= _MANY_DIMENSIONS and problem.points.size * k > _PROBE_VALUES
    if params.seeding == "auto" and summary.sites is None and slow:
        return _quick_labels(problem, k, rng)
    points = problem.points if summary.sites is None else summary.sites
    picks = seed(points, problem.weights, k, params.seeding, rng, chain_length=length)
    return affordable_nearest(problem.points, points[picks])[0]


def _quick_labels(problem: Problem, k: int, rng: Rng) -> Ints:
    """The cheaper of two starts. Draws by distance suit heavy tails.

    In many dimensions all distances are alike, and draws by weight find the large groups.
    """
    points = problem.points
    by_distance = partition(points, problem.weights, k, rng, fill=True)
    if points.shape[1] < _MANY_DIMENSIONS:
        return by_distance
    index = CenterIndex(points[spread_draws(problem.weights, k, rng)])
    by_weight = index.route(points, 1)[0][:, 0] if _is_huge(problem, k) else index.assign(points)
    starts = by_distance, by_weight
    return min(starts, key=lambda labels: problem.clusters(*close_gaps(labels)).errors.sum())


def _finish(summary: Summary, problem: Problem, labels: Ints, metric: Metric) -> Solution:
    means = problem.clusters(*close_gaps(labels)).means
    evaluated = evaluate(summary, problem.centers_for(means), metric)
    return evaluated[evaluated.weights > 0]
