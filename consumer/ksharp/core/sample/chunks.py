"""A chunk reduced to cells and samples: the one step that workers and the Clusterer share."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ksharp.core.arrays import Rng
from ksharp.core.forgetting import Forgetting
from ksharp.core.params import Params, fair_share
from ksharp.core.points import Points
from ksharp.core.reduce.pieces import Guides, Piece, summarize
from ksharp.core.sample.reservoir import least_rows, model_rows, percentile_rows, row_budget
from ksharp.core.sample.rows import Quota, Sample, draw, thin
from ksharp.core.spec import Spec

Samples = list[tuple[str, Sample]]  # by model, which may occur more than once

# A summary carries one row for this many cells. More rows show a new group sooner in a busy stream.
_CELLS_PER_ROW = 2
# Short vectors are cheap, so up to this many values go. They place a high percentile sooner.
_CHEAP_VALUES = 2**16
_MOST_ROWS_PER_CELL = 2
# However fast a stream is, the newest fraction of it gets this fraction of a model's rows.
_NEWEST_RECORDS, _NEWEST_ROWS = 0.1, 0.375
_MOST_NEWEST_PER_CELL = 3


class Reduced(NamedTuple):
    pieces: Sequence[Piece]
    samples: Sequence[tuple[str, Sample]]


def reduce_chunk(
    chunk: Points, index: int, spec: Spec, params: Params, guides: Guides, rng: Rng, *, sent: bool
) -> Reduced:
    """`index` is the chunk's place in the stream. What is not `sent` to a topic keeps more rows."""
    params = params.for_chunk(index)
    pieces = summarize(chunk, spec, params, rng, guides)
    if sent or chunk.times_ms is not None or len(chunk) >= params.chunk_size:
        samples = draw_samples(chunk, params, rng, pieces, sent=sent, index=index)
    else:
        samples = _draw_latest(chunk, params, rng, pieces)
    return Reduced([replace(piece, members=None) for piece in pieces], samples)


def draw_samples(
    chunk: Points,
    params: Params,
    rng: Rng,
    pieces: Sequence[Piece] = (),
    *,
    sent: bool = True,
    index: int = 0,
) -> Samples:
    """Rows from all over the stream's chunk of this index, and more of the newest by event time.

    Rows that are not `sent` through a topic are cheap, so each model gets enough for percentiles.
    """
    sizes = list(map(len, chunk.rows_by_model().values()))
    size = _share(sizes, _rows_to_send(params), params)
    size = size if sent else max(size, _for_percentiles(sizes, params))
    most = _MOST_NEWEST_PER_CELL * params.cells * (chunk.times_ms is not None)
    wanted = min(most, _NEWEST_ROWS * model_rows(params))
    newest = max(1.0, wanted, _NEWEST_RECORDS * (index * params.chunk_size + len(chunk)))

    def quota(rows: int) -> Quota:
        if wanted * rows <= size * newest or rows <= size:
            return Quota(size)
        own = round(rows * min(1, newest / len(chunk)))
        return Quota(size, own, math.ceil(own * wanted / newest))

    return _draw_each(chunk, quota, params.max_k, rng, pieces)


def _draw_latest(chunk: Points, params: Params, rng: Rng, pieces: Sequence[Piece]) -> Samples:
    """For undated rows just before a result: as many as a model keeps, the newest among them."""
    sizes = list(map(len, chunk.rows_by_model().values()))
    share = max(_share(sizes, params.cell_budget // 2, params), _for_percentiles(sizes, params))
    half = min(share, model_rows(params, dated=False)) // 2
    return _draw_each(chunk, lambda _: Quota(half, half, half), params.max_k, rng, pieces)


def _draw_each(
    chunk: Points, quota: Callable[[int], Quota], k: int, rng: Rng, pieces: Sequence[Piece]
) -> Samples:
    by_model = defaultdict(list)
    for piece in pieces:
        by_model[piece.model].append(piece)
    return [
        (model, draw(chunk, rows, quota(len(rows)), k, rng, by_model[model]))
        for model, rows in chunk.rows_by_model().items()
    ]


def condense_samples(
    samples: Samples, forgetting: Forgetting, params: Params, rng: Rng, rows: int = 0
) -> Samples:
    """Samples that stand for the same records, in as many rows as one chunk's, or in `rows`."""
    parts: dict[str, list[Sample]] = defaultdict(list)
    for model, sample in samples:
        parts[model].append(sample)
    joined = {model: Sample.concatenate(group) for model, group in parts.items()}
    size = _share(map(len, joined.values()), max(rows, _rows_to_send(params)), params)
    return [
        (model, thin(one, size, params.max_k, forgetting, rng)) for model, one in joined.items()
    ]


def _rows_to_send(params: Params) -> int:
    cheap = min(_CHEAP_VALUES // params.dim, _MOST_ROWS_PER_CELL * params.cells)
    return min(max(params.cells // _CELLS_PER_ROW, cheap), model_rows(params, dated=False))


def _for_percentiles(sizes: Iterable[int], params: Params) -> int:
    """The rows that they need of each model, or none if that is too many in all."""
    rows = percentile_rows(params)
    return rows if sum(min(size, rows) for size in sizes) <= row_budget(params) else 0


def _share(sizes: Iterable[int], budget: int, params: Params) -> int:
    return max(fair_share(sizes, budget), least_rows(params))
