"""The algorithm's choices, the sizes that follow from k and dim, and how cells are shared."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from ksharp.core.space import Metric
from ksharp.limits import DEFAULT_MAX_K

Reducer = Literal["adaptive", "kmeans#", "kmeans++"]
Seeding = Literal["auto", "random", "kmeans++", "greedy", "kmc2", "afkmc2"]

# With fewer cells than this for each cluster, too many of them straddle a boundary.
CELLS_PER_CLUSTER = 8
_LEAST_CELLS = 2048
# Past 4,096 dimensions, as in TF-IDF, that floor drops to stay within so many values.
_LEAST_CELLS_VALUES = 2**23
# A vector index has so many clusters that each gets fewer, down to this, to keep within the values.
_LEAST_CELLS_PER_CLUSTER = 2
_CELL_VALUES = 2**24
# A stream's first cells have no guide to follow, so they are made fine enough to need none.
_OPENING_CELLS_PER_CLUSTER = 80
_LEVELS = 3
_MOST_CHUNK_ROWS = 2**17
_CHUNK_VALUES = 3 * 2**23  # 96 MiB of float32
_ROWS_PER_MODEL, _ROW_OVERHEAD_VALUES = 1024, 16
_BUDGET_VALUES = 3 * 2**22  # 96 MiB of float64


@dataclass(frozen=True)
class Params:
    """How clusters are computed. Unlike a Spec, these may change while a pipeline runs."""

    k: int  # the number of clusters to find; under `auto`, max_k
    max_k: int  # the number that cells and samples are sized for
    dim: int
    metric: Metric
    reducer: Reducer
    seeding: Seeding
    chain_length: int
    chunk_size: int  # vectors in a chunk
    cells: int  # most cells in a chunk's summary
    levels: int
    cell_budget: int  # most cells held at rest, over all models, panes and levels
    opening_cells: int  # in place of `cells` at the start of a stream: see `for_chunk`
    trim: float = 0.0  # the fraction of farthest points to exclude as outliers
    auto: bool = False  # each model chooses its own k, up to max_k

    @property
    def guided(self) -> bool:
        """Whether cells are cut by the model's centers. The papers' reducers take no guide."""
        return self.reducer == "adaptive"

    @property
    def least_cells(self) -> int:
        """The fewest cells that a level is worth reducing to."""
        if self.reducer != "adaptive":
            return self.cells
        return min(self.cells, CELLS_PER_CLUSTER * self.max_k)

    def for_chunk(self, index: int) -> "Params":
        """For a process that sees a stream from its start: the first chunks get more cells.

        They come before any guide, and the budget would otherwise lie unused by a short stream.
        """
        return replace(self, cells=max(self.cells, self.opening_cells >> index))

    def chunk_size_for(self, models: int) -> int:
        """Each model costs time in each chunk, so short vectors of many models get longer ones."""
        if self.chunk_size != _MOST_CHUNK_ROWS:
            return self.chunk_size
        most = _CHUNK_VALUES // (self.dim + _ROW_OVERHEAD_VALUES)
        return max(self.chunk_size, min(_ROWS_PER_MODEL * models, most))


def choose_params(
    k: int | Literal["auto"],
    dim: int,
    *,
    max_k: int = DEFAULT_MAX_K,
    metric: Metric = "euclidean",
    reducer: Reducer = "adaptive",
    seeding: Seeding = "auto",
    chain_length: int = 200,
    chunk_size: int | None = None,
    cells: int | None = None,
    levels: int | None = None,
    cell_budget: int | None = None,
    trim: float = 0.0,
) -> Params:
    """Fill in each size that is not given."""
    auto, max_k = k == "auto", max_k if k == "auto" else k
    adaptable = cells is None and reducer == "adaptive"
    cells = cells or _default_cells(max_k, dim, reducer)
    unit = max(cells, _default_cells(max_k, dim, "adaptive"))
    levels = levels or _LEVELS
    chunk_size = chunk_size or _default_chunk_size(unit, dim)
    roomy = max(4 * unit, min(12 * unit, _BUDGET_VALUES // dim))
    cell_budget = cell_budget or roomy * max(levels, _LEVELS) // _LEVELS
    unguided = min(chunk_size, _OPENING_CELLS_PER_CLUSTER * max_k, 4 * cell_budget)
    opening_cells = max(cell_budget // 2, unguided) if adaptable else cells
    sizes = chunk_size, cells, levels, cell_budget, opening_cells
    return Params(max_k, max_k, dim, metric, reducer, seeding, chain_length, *sizes, trim, auto)


def draws_per_round(k: int) -> int:
    """Of k-means#: 3·log₂k, rounded up. It would be 0 at k=1, which draws as k=2 does."""
    return math.ceil(3 * math.log2(max(k, 2)))


def _default_cells(k: int, dim: int, reducer: Reducer) -> int:
    if reducer == "kmeans#":
        return k * draws_per_round(k)
    if reducer == "kmeans++":
        return k
    affordable = max(_LEAST_CELLS_PER_CLUSTER, _CELL_VALUES // (k * dim))
    least = min(_LEAST_CELLS, _LEAST_CELLS_VALUES // dim)
    return max(least, min(CELLS_PER_CLUSTER, affordable) * k)


def _default_chunk_size(cells: int, dim: int) -> int:
    """Eight vectors a cell or more. Where that is over twice the usual memory, down to two."""
    least = max(2 * cells, min(8 * cells, 2 * _CHUNK_VALUES // dim))
    return max(least, min(_MOST_CHUNK_ROWS, _CHUNK_VALUES // dim))


def fair_share(sizes: Iterable[int], budget: int) -> int:
    """The highest cap under which the sizes add up to no more than the budget."""
    ascending = sorted(sizes)
    left = budget
    for index, size in enumerate(ascending):
        share = left // (len(ascending) - index)
        if size > share:
            return share
        left -= size
    return budget
