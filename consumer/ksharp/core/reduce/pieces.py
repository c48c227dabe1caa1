"""A chunk of points as summaries, one for each model and pane."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ksharp.core.arrays import Float64s, Ints, Rng, members_of
from ksharp.core.fleet.sums import HourSums
from ksharp.core.forgetting import NEGLIGIBLE_WEIGHT, Forgetting, faded
from ksharp.core.params import Params, fair_share
from ksharp.core.points import Points
from ksharp.core.reduce.guide import Guide
from ksharp.core.reduce.reducers import reduce_points, reduce_summary
from ksharp.core.spec import Spec
from ksharp.core.summary import Summary
from ksharp.core.time_counts import TimeCounts

Guides = Mapping[str, Guide]  # by model; any centers, or none, give a valid summary
NO_GUIDES: Guides = {}


class Members(NamedTuple):
    """The rows of a chunk that a piece's cells hold: all but those before the window."""

    rows: Ints  # ascending
    cells: Ints  # each one's place in the summary


@dataclass(frozen=True, eq=False)
class Piece:
    """One model's summary for one pane."""

    model: str
    time_ms: int  # of its newest vector, and weights are as of then; 0 without times
    count: int  # vectors accepted, those already forgotten included
    summary: Summary
    members: Members | None = None  # known only while the chunk is being reduced
    sums: HourSums | None = None  # of readings by source, not only of this piece's own


def summarize(
    points: Points, spec: Spec, params: Params, rng: Rng, guides: Guides = NO_GUIDES
) -> list[Piece]:
    """The pieces share `params.cells`, down to a floor for each. Their counts add up to all."""
    panes = [
        (model, pane)
        for model, rows in points.rows_by_model().items()
        for pane in _by_pane(points, rows, spec.forgetting)
    ]
    cells = _share([len(pane.rows) for _, pane in panes], params)
    pieces = []
    for model, (time_ms, count, rows, weights) in panes:
        vectors = points.vectors if len(rows) == len(points) else points.vectors[rows]
        summary, labels = reduce_points(vectors, weights, cells, params, rng, guides.get(model))
        if (times_ms := points.times_ms) is not None:
            times_ms = times_ms if len(rows) == len(points) else times_ms[rows]
            counts = TimeCounts.of_rows(labels, times_ms, len(summary.weights))
            summary = replace(summary, time_counts=counts)
        pieces.append(Piece(model, time_ms, count, summary, Members(rows, labels)))
    if sums := HourSums.of(points):
        pieces[-1] = replace(pieces[-1], sums=sums)
    return pieces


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
    sums = HourSums.join(piece.sums for piece in pieces)
    return Piece(pieces[0].model, now_ms, count, Summary.concatenate(parts), sums=sums)


class _Pane(NamedTuple):
    time_ms: int
    accepted: int
    rows: Ints
    weights: Float64s | None  # of those rows, as of that time


def _by_pane(points: Points, rows: Ints, forgetting: Forgetting) -> list[_Pane]:
    """One model's rows by pane, oldest first. The newest pane counts the forgotten rows too."""
    weights = None if points.weights is None else points.weights[rows]
    if points.times_ms is None:
        if forgetting:
            raise ValueError("Forgetting needs a time for every vector.")
        return [_Pane(0, len(rows), rows, weights)]
    times_ms = points.times_ms if len(rows) == len(points) else points.times_ms[rows]
    now_ms = int(times_ms.max())
    if not forgetting:
        return [_Pane(now_ms, len(rows), rows, weights)]
    if not (window := forgetting.window_at(now_ms)):
        with np.errstate(under="ignore"):
            decays = np.exp2((times_ms - now_ms) / (forgetting.half_life_ms or np.inf))
            weights = decays if weights is None else decays * weights
        return [_Pane(now_ms, len(rows), rows, np.maximum(weights, NEGLIGIBLE_WEIGHT))]
    inside = np.flatnonzero(times_ms >= window[0])
    numbers = (times_ms[inside] - window[0]) // (forgetting.pane_ms or 1)
    *older, newest = (
        _Pane(int(times_ms[at].max()), len(at), rows[at], None if weights is None else weights[at])
        for part in members_of(numbers, 0)
        if len(at := inside[part])
    )
    return [*older, newest._replace(accepted=newest.accepted + len(rows) - len(inside))]
