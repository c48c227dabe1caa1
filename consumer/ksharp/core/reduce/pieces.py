"""A chunk of points as summaries, one for each model and pane."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ksharp.core.arrays import Ints, Rng
from ksharp.core.forgetting import NEGLIGIBLE_WEIGHT, Forgetting, faded
from ksharp.core.params import Params, fair_share
from ksharp.core.points import Points
from ksharp.core.reduce.guide import Guide
from ksharp.core.reduce.reducers import reduce_points, reduce_summary
from ksharp.core.spec import Spec
from ksharp.core.summary import Summary

Guides = Mapping[str, Guide]  # by model; any centers, or none, give a valid summary
NO_GUIDES: Guides = {}


@dataclass(frozen=True, eq=False)
class Piece:
    """One model's summary for one pane."""

    model: str
    time_ms: int  # of its newest vector, and weights are as of then; 0 without forgetting
    count: int  # vectors accepted, those already forgotten included
    summary: Summary


def summarize(
    points: Points, spec: Spec, params: Params, rng: Rng, guides: Guides = NO_GUIDES
) -> list[Piece]:
    """The pieces share `params.cells`, down to a floor for each. Their counts add up to all."""
    panes = [
        (model, *pane)
        for model, rows in _by_model(points)
        for pane in _by_pane(rows, spec.forgetting)
    ]
    cells = _share([len(rows) for *_, rows in panes], params)
    return [
        Piece(
            model,
            time_ms,
            count,
            reduce_points(rows.vectors, rows.weights, cells, params, rng, guides.get(model)),
        )
        for model, time_ms, count, rows in panes
    ]


def condense(
    pieces: Sequence[Piece], spec: Spec, params: Params, rng: Rng, guides: Guides = NO_GUIDES
) -> list[Piece]:
    """Pieces that stand for the same vectors, in as many cells as one chunk's."""
    alike: dict[tuple[str, int], list[Piece]] = defaultdict(list)
    for piece in pieces:
        alike[piece.model, spec.forgetting.pane_start_ms(piece.time_ms)].append(piece)
    joined = [_join(group, spec.forgetting) for group in alike.values()]
    cells = _share([len(piece.summary) for piece in joined], params)
    return [
        replace(
            piece,
            summary=reduce_summary(piece.summary, cells, params, rng, guides.get(piece.model)),
        )
        if len(piece.summary) > cells
        else piece
        for piece in joined
    ]


def _share(sizes: list[int], params: Params) -> int:
    return max(fair_share(sizes, params.cells), params.least_cells)


def _join(pieces: list[Piece], forgetting: Forgetting) -> Piece:
    now_ms = max(piece.time_ms for piece in pieces)
    parts = [faded(piece.summary, forgetting.decay(piece.time_ms, now_ms)) for piece in pieces]
    count = sum(piece.count for piece in pieces)
    return Piece(pieces[0].model, now_ms, count, Summary.concatenate(parts))


def _by_model(points: Points) -> Iterator[tuple[str, Points]]:
    for model, rows in points.rows_by_model().items():
        yield model, points if len(rows) == len(points) else points[rows]


def _by_pane(points: Points, forgetting: Forgetting) -> list[tuple[int, int, Points]]:
    """Each pane's time, count and points, oldest first. The newest counts the forgotten too."""
    if not forgetting:
        return [(0, len(points), points)]
    now_ms = int(_times_ms(points).max())
    kept = _remembered(points, now_ms, forgetting)
    panes = _split(kept, _times_ms(kept) // forgetting.pane_ms) if forgetting.pane_ms else [kept]
    *older, newest = panes
    groups = [(int(_times_ms(pane).max()), len(pane), pane) for pane in older]
    return [*groups, (now_ms, len(newest) + len(points) - len(kept), newest)]


def _remembered(points: Points, now_ms: int, forgetting: Forgetting) -> Points:
    """The points that still have weight at `now_ms`, with that weight."""
    times_ms = _times_ms(points)
    if window := forgetting.window_at(now_ms):
        kept = times_ms >= window[0]
    else:
        with np.errstate(under="ignore"):
            weights = np.exp2((times_ms - now_ms) / (forgetting.half_life_ms or np.inf))
            if points.weights is not None:
                weights *= points.weights
        points = replace(points, weights=weights)
        kept = weights >= NEGLIGIBLE_WEIGHT
    return points if kept.all() else points[kept]


def _times_ms(points: Points) -> Ints:
    if points.times_ms is None:
        raise ValueError("Forgetting needs a time for every vector.")
    return points.times_ms


def _split(points: Points, labels: Ints) -> list[Points]:
    """The points of each label that occurs, by ascending label."""
    if not len(labels):
        return []
    if labels.min() == labels.max():
        return [points]
    order = np.argsort(labels, kind="stable")
    edges = np.flatnonzero(np.diff(labels[order])) + 1
    return [points[rows] for rows in np.split(order, edges)]
