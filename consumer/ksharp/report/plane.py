"""The summary and the centers in two dimensions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import svds

from ksharp.core.arrays import Float64s
from ksharp.core.kernels.nearest import nearest
from ksharp.core.model.result import Result
from ksharp.core.reduce.reducers import reduce_summary
from ksharp.core.summary import Summary
from ksharp.report.axes import Axis
from ksharp.report.captions import Caption, Place, place_captions
from ksharp.report.study import Study
from ksharp.report.wording import emerging_groups, group_name
from ksharp.stored.document import Document, Group

_MOST_CELLS = 4000
_MOST_MARKS = 200
# So that a few far outliers do not squeeze all else into one dot.
_WEIGHT_OFF_EACH_EDGE = 0.002
_MARGIN = 0.06


@dataclass(frozen=True)
class Plane:
    x: Axis
    y: Axis
    cells: dict[int, list[tuple[float, float, float]]]  # x, y and radius, by cluster id
    centers: list[tuple[int, float, float]]  # id, x and y, the heaviest last
    emerging: list[Place]
    captions: list[Caption]
    clipped: bool
    projected: bool


def draw_plane(study: Study, result: Result, document: Document, names: Sequence[str]) -> Plane:
    summary, space = study.summary, study.spec.space
    if len(summary) > _MOST_CELLS:
        rng = np.random.default_rng(study.seed)
        summary = reduce_summary(summary, _MOST_CELLS, study.params, rng)
    groups = emerging_groups(document)
    news = np.reshape([group.center for group in groups], (-1, space.dim)) / (space.scales or 1)
    centers = result.centers
    if space.metric == "cosine":
        # A unit center lies far outside its members in the plane, so their mean is drawn instead.
        lengths = 1 - result.costs / result.weights
        centers, news = centers * lengths[:, None], news * np.median(lengths)
    points = np.concatenate([summary.means, centers, news])
    if space.dim <= 2:
        flat = np.pad(space.original_units(points), ((0, 0), (0, 2 - space.dim)))
        titles = [*names, ""][:2]
    else:
        flat, titles = _principal_plane(summary, points)
    cells, centers, news = np.split(flat, np.cumsum([len(summary), len(result.ids)]))
    x = Axis(*_extent(cells[:, 0], summary.weights), 64, 708, titles[0])
    y = Axis(*_extent(cells[:, 1], summary.weights), 456, 12, titles[1])
    inside = ((flat >= [x.low, y.low]) & (flat <= [x.high, y.high])).all()

    owners = result.ids[nearest(summary.means, result.centers)[0]].tolist()
    radii = np.clip(2.6 * np.sqrt(summary.weights / summary.weights.mean()), 1.3, 14).round(1)
    dots: dict[int, list[tuple[float, float, float]]] = {}
    for owner, *dot in zip(owners, x.place(cells[:, 0]), y.place(cells[:, 1]), radii, strict=True):
        dots.setdefault(owner, []).append((dot[0], dot[1], float(dot[2])))
    marked = np.argsort(result.weights)[-_MOST_MARKS:]
    places = x.place(centers[marked, 0]), y.place(centers[marked, 1])
    marks = list(zip(result.ids[marked].tolist(), *places, strict=True))
    rings = list(zip(x.place(news[:, 0]), y.place(news[:, 1]), strict=True))
    named: list[Group] = [*groups, *(document.clusters[at] for at in marked[::-1])]
    spots = [*rings, *(mark[1:] for mark in reversed(marks))]
    captions = place_captions(list(zip(map(group_name, named), spots, strict=True)), x, y)
    return Plane(x, y, dots, marks, rings, captions, clipped=not inside, projected=space.dim > 2)


def _principal_plane(summary: Summary, points: Float64s) -> tuple[Float64s, list[str]]:
    """The points along the two directions in which the summary varies most."""
    shares = summary.weights / summary.weight
    mean = shares @ summary.means
    spread = (summary.means - mean) * np.sqrt(shares)[:, None]
    variance = (spread**2).sum() + summary.errors.sum() / summary.weight
    if len(summary) <= 3 or not spread.any():
        directions = np.linalg.svd(np.pad(spread[:3], ((0, 2), (0, 0))), full_matrices=False)[2][:2]
    else:
        start = np.random.default_rng(0).normal(size=min(spread.shape))
        directions = svds(spread / np.abs(spread).max(), k=2, v0=start)[2]
    explained = ((spread @ directions.T) ** 2).sum(axis=0) / (variance or 1)
    order = np.argsort(-explained)
    titles = [
        f"Principal axis {rank} · {explained[axis]:.0%} of the variance"
        for rank, axis in enumerate(order, start=1)
    ]
    return (points - mean) @ directions[order].T, titles


def _extent(values: Float64s, weights: Float64s) -> tuple[float, float]:
    """All the values, unless the bulk of them would then fill little of the chart."""
    edges = [_WEIGHT_OFF_EACH_EDGE, 1 - _WEIGHT_OFF_EACH_EDGE]
    low, high = np.quantile(values, edges, weights=weights, method="inverted_cdf")
    if low == high or np.ptp(values) < 2 * (high - low):
        low, high = values.min(), values.max()
    margin = max(_MARGIN * (high - low), 1e-12 * max(abs(low), abs(high)))
    margin = margin if margin > 1e-300 else 1
    return float(low - margin), float(high + margin)
