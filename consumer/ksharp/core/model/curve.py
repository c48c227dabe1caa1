"""Clusterings at many values of k, from one summary: what `-k auto` and `elbow` choose from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ksharp.core.arrays import Float64s, Ints, Rng
from ksharp.core.divergences import squared_euclidean
from ksharp.core.kernels.loops import join_points
from ksharp.core.model.matching import as_centers, means, variances
from ksharp.core.model.silhouette import Probes
from ksharp.core.params import Params
from ksharp.core.solve.solver import Solution, settle, solve_guide
from ksharp.core.solve.ward import MOST_POINTS, Dendrogram, ward
from ksharp.core.space import Metric
from ksharp.core.summary import Summary

_EVERY_K_UP_TO = 30
_GROWTH = 1.2  # from one k to the next, past that
_NEAR, _FAR_GROWTH = 2, 1.5  # steps are longer beyond this factor from the k in use
_SHARPEST_STEPS = 2  # of those that the growing steps skip, so many are tried as well
# The reference has at most so many rows and dimensions. More follow the data closer, more slowly.
_REFERENCE_ROWS, _REFERENCE_DIM = 4096, 384
_MEDIAN_ROWS = 256
_INLIERS = 0.99  # rows beyond this quantile of distance do not stretch the reference


@dataclass(frozen=True, eq=False)
class Curve:
    """Each array has one value for each k that was tried."""

    ks: Ints  # rising
    solutions: list[Solution]
    costs: Float64s  # upper bounds, never rising
    silhouettes: Float64s  # 0 at k=1
    references: Float64s  # the silhouettes of one bell curve that is shaped like the data
    gaps: Float64s  # the least, over pairs of clusters, of squared distance over summed variance
    records: float


def trace(
    summary: Summary,
    probes: Probes,
    params: Params,
    held: Solution | None = None,
    also: Iterable[int] = (),
) -> Curve:
    """From k=1 to `params.max_k`, at `also`, and beside the k of the clusters `held`.

    It starts from those, and the same data gives the same curve.
    """
    rng = np.random.default_rng(0)
    top = max(1, min(params.max_k, len(summary), int(probes.records) // 2))
    warm = held.centers if held else None
    near = () if warm is None else range(len(warm) - 1, len(warm) + 2)
    ks = {*_steps(top, None if warm is None else len(warm)), *also, *near}
    solutions = list(_descending(summary, top, ks, params, rng, warm, find_steps=True))[::-1]
    found = np.array([len(one.centers) for one in solutions])
    return Curve(
        found,
        solutions,
        # What fewer centers reach, more centers can reach too.
        np.minimum.accumulate([one.cost_bound for one in solutions]),
        np.array([probes.silhouette(one, params.metric) or 0.0 for one in solutions]),
        _references(probes, found, params, rng),
        np.array([_least_gap(one, params.metric) for one in solutions]),
        probes.records,
    )


def _steps(top: int, held: int | None) -> Iterator[int]:
    k = 1
    while k < top:
        yield k
        if held and not held / _NEAR <= k <= held * _NEAR:
            k = round(k * _FAR_GROWTH)
        else:
            k = k + 1 if k < _EVERY_K_UP_TO else round(k * _GROWTH)


def _descending(
    summary: Summary,
    top: int,
    ks: set[int],
    params: Params,
    rng: Rng,
    warm: Float64s | None = None,
    *,
    find_steps: bool = False,
) -> Iterator[Solution]:
    """Only the top is searched for. Each lower k joins the clusters above it, and descends."""
    centers = solve_guide(summary, replace(params, k=top), rng, warm).centers
    while True:
        yield (solution := settle(summary, centers, params))
        if (count := len(solution.centers)) == 1:
            return
        middles = means(solution, params.metric)
        tree = ward(middles, solution.weights) if count <= MOST_POINTS else None
        if tree and find_steps:
            ks, find_steps = ks | _sharpest_steps(tree, ks), False
        k = max((k for k in ks if 1 < k < count), default=1)
        if tree:
            joined = join_points(middles, solution.weights, tree.cut(k)).means
            centers = as_centers(joined, params.metric)
        else:
            centers = solve_guide(summary, replace(params, k=k), rng, solution.centers).centers


def _sharpest_steps(tree: Dendrogram, ks: set[int]) -> set[int]:
    """Each k below which a merge costs far more than the one before, and the k just below."""
    costs = tree.costs[::-1]  # from k=2 to 1, from 3 to 2, and so on
    ratios = np.divide(costs[1:], costs[:-1], out=np.ones(len(costs) - 1), where=costs[:-1] > 0)
    sharpest = np.argsort(ratios, kind="stable") + 2
    skipped = [k for k in sharpest.tolist() if not {k - 1, k} <= ks]
    return {near for k in skipped[:_SHARPEST_STEPS] for near in (k - 1, k)}


def _least_gap(solution: Solution, metric: Metric) -> float:
    if not 1 < len(solution.centers) <= MOST_POINTS:
        return 0.0
    middles, spreads = means(solution, metric), variances(solution, metric)
    pairs = np.triu_indices(len(middles), 1)
    squared = squared_euclidean(middles)(middles)[pairs]
    with np.errstate(divide="ignore", over="ignore"):
        return float((squared / np.add.outer(spreads, spreads)[pairs]).min())


def _references(probes: Probes, ks: Ints, params: Params, rng: Rng) -> Float64s:
    """As in the gap statistic: a long cloud with no groups still cuts well at a small k."""
    if ks[-1] == 1 or not (spectrum := _spectrum(probes, rng)).any():
        return np.zeros(len(ks))
    size = max(int(ks[-1]), min(_REFERENCE_ROWS, int(probes.records)))
    rows, weights = rng.normal(size=(size, len(spectrum))) * np.sqrt(spectrum), np.ones(size)
    summary, own = Summary(weights, rows, np.zeros(size)), Probes.of(rows, weights, size)
    params = replace(params, dim=len(spectrum), metric="euclidean", seeding="auto")
    few = {3, 6, *(2**power for power in range(int(ks[-1]).bit_length()))}
    solutions = list(_descending(summary, int(ks[-1]), few, params, rng))[::-1]
    log_ks = np.log([len(one.centers) for one in solutions])
    scores = [own.silhouette(one, "euclidean") or 0.0 for one in solutions]
    references: Float64s = np.interp(np.log(ks), log_ks, scores)
    return references


def _spectrum(probes: Probes, rng: Rng) -> Float64s:
    """The fraction of the variance along each principal component, the greatest first."""
    rows, shares = probes.points[:, :-1], probes.shares
    offsets = rows - np.median(rows[:: len(rows) // _MEDIAN_ROWS + 1], axis=0).astype(np.float64)
    lengths = np.linalg.norm(offsets, axis=1)
    reach = np.quantile(lengths, _INLIERS)
    offsets[lengths > reach] *= reach / lengths[lengths > reach, None]
    offsets = (offsets - shares @ offsets) * np.sqrt(shares)[:, None]
    if (dim := offsets.shape[1]) > _REFERENCE_DIM:
        # A count sketch keeps the large components, and the total.
        signed = (offsets * rng.choice([-1, 1], dim))[:, rng.permutation(dim)]
        offsets = np.add.reduceat(signed, np.arange(_REFERENCE_DIM) * dim // _REFERENCE_DIM, 1)
    spectrum: Float64s = np.linalg.eigvalsh(offsets.T @ offsets)[::-1].clip(0)
    return spectrum / (float(spectrum.sum()) or 1)
