"""Each cluster's records by event time, from the counts on a model's cells."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from ksharp.core.arrays import Float64s, Ints, Rng, running_sums
from ksharp.core.kernels.nearest import affordable_nearest
from ksharp.core.reduce.levels import Levels
from ksharp.core.summary import Summary
from ksharp.core.time_counts import MOST_STEPS, WIDTHS, TimeCounts, step_edges, step_start
from ksharp.units import MINUTE_MS

# A model holds so many entries of counts for each cell. More follow a cluster that splits better.
ENTRIES_PER_CELL = 32
MOST_COUNTED_CELLS = 2**16  # further cells earn no more
# Thinning rewrites blocks, so it leaves room to grow.
_ENTRIES_AFTER_THINNING = 24


@dataclass(frozen=True, eq=False)
class Timeline:
    """Steps follow one another without a gap. Each step's total is exact."""

    edges_ms: Ints  # (steps + 1,)
    ids: Ints  # (k,)
    counts: Ints  # (k, steps): records, whatever their weight or age
    undated: int = 0  # records in no step: they had no time, or came before ksharp counted
    whole: bool = True  # False if earlier steps have been cut off

    def since(self, time_ms: int) -> "Timeline":
        """The steps that end after this time, if any."""
        first = int(np.searchsorted(self.edges_ms[1:], time_ms, "right"))
        edges_ms, counts = self.edges_ms[first:], self.counts[:, first:]
        return replace(self, edges_ms=edges_ms, counts=counts, whole=self.whole and not first)

    def uniform(self, most_steps: int) -> "Timeline":
        """In steps of one width: the least that serves, and fits into `most_steps`."""
        if not self.counts.size:
            return self
        starts = self.edges_ms[:-1] // MINUTE_MS
        widest = -(-int(np.diff(self.edges_ms).max()) // MINUTE_MS)
        widths = sorted({one * times for one in WIDTHS for times in (1, 2, 3, 4, 6, 12)})
        base = next(one for one in WIDTHS if one >= widest)
        for width in (one for one in widths if one % base == 0):
            first = step_start(int(starts[0]), width)
            if (starts[-1] - first) // width < most_steps:
                break
        return self.regrouped(np.arange(first, starts[-1] + width + 1, width) * MINUTE_MS)

    def regrouped(self, edges_ms: Ints) -> "Timeline":
        """Each step goes to the new one that holds its start. Those outside are left out."""
        totals = running_sums(self.counts)
        counts = np.diff(totals[:, np.searchsorted(self.edges_ms[:-1], edges_ms)], axis=1)
        return replace(self, edges_ms=edges_ms, counts=counts)


def timeline_of(blocks: Iterable[Summary], ids: Ints, centers: Float64s) -> Timeline | None:
    """A cell's records count for the center that is nearest to its mean."""
    dated = [block for block in blocks if block.time_counts]
    if not (entries := _all_counts(dated)):
        return None
    minutes = entries.minutes
    edges = step_edges(int(minutes.max()))
    edges = edges[np.searchsorted(edges, minutes.min(), "right") - 1 :]
    size = len(edges) - 1
    steps = np.searchsorted(edges, minutes, "right") - 1
    places = _clusters(dated, centers)[entries.cells] * size + steps
    counts = np.bincount(places, entries.counts, len(ids) * size).astype(np.int64)
    return Timeline(edges * MINUTE_MS, ids, counts.reshape(len(ids), size))


def bound_counts(
    panes: Collection[Levels], least_cells: int, centers: Float64s | None, rng: Rng
) -> None:
    """Thin a model's counts if they have outgrown its cells, which count as at least so many."""
    blocks = [block for pane in panes for block in pane.all_blocks()]
    entries = sum(len(block.time_counts or ()) for block in blocks)
    cells = min(max(least_cells, sum(map(len, blocks))), MOST_COUNTED_CELLS)
    if entries <= ENTRIES_PER_CELL * cells + MOST_STEPS + len(panes):
        return
    for pane in panes:
        own = pane.all_blocks()
        if counts := _all_counts(own):
            size = _ENTRIES_AFTER_THINNING * cells * len(counts) // entries
            parts = iter(counts.thinned(size, _clusters(own, centers), rng).split([*map(len, own)]))
            for level in pane.blocks:
                level[:] = [replace(block, time_counts=next(parts)) for block in level]


def _all_counts(blocks: list[Summary]) -> TimeCounts | None:
    return TimeCounts.concatenate([(block.time_counts, len(block)) for block in blocks])


def _clusters(blocks: list[Summary], centers: Float64s | None) -> Ints:
    if centers is None:
        return np.zeros(sum(map(len, blocks)), np.int64)
    return affordable_nearest(np.concatenate([block.means for block in blocks]), centers)[0]
