"""How many records each cell took in each step of event time. They are sums, so they merge."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ksharp.core.arrays import Ints, Rng, running_sums
from ksharp.units import MINUTE_MS

HOUR, DAY, WEEK = 60, 24 * 60, 7 * 24 * 60  # in minutes, like all that follows
# Each width of a step, and how far back from the newest record it reaches at the least. A width
# divides the next, so steps only ever join, and the order of arrival makes no difference.
REACHES = {1: HOUR, 10: 6 * HOUR, HOUR: 8 * DAY, DAY: 13 * WEEK, WEEK: 52 * WEEK}
_WIDEST = 52 * WEEK
_MONDAY = 4 * DAY  # the first since 1970
WIDTHS = (*REACHES, _WIDEST)
MOST_STEPS = 640  # until the year 2070
ENTRY_BYTES = 16
_CELL_BITS = 32
_CELL_MASK: int = 2**_CELL_BITS - 1
# Summing in a table of all cells and steps beats sorting, up to this many places for each entry.
_MOST_SPARSENESS = 8


def step_start(minute: int, width: int) -> int:
    return minute - (minute - _MONDAY) % width


@lru_cache(maxsize=64)
def step_edges(newest: int) -> Ints:
    """The start of every step up to the one that holds the newest minute, and that one's end."""
    parts, end = [], newest + 1
    for (width, reach), wider in zip(REACHES.items(), WIDTHS[1:], strict=True):
        start = step_start(newest - reach, wider)
        parts.append(np.arange(start, end, width))
        end = start
    parts.append(np.arange(_MONDAY - _WIDEST, end, _WIDEST))
    edges: Ints = np.unique(np.concatenate([*parts, [newest + 1]]).clip(0))
    edges.flags.writeable = False
    return edges


@dataclass(frozen=True, eq=False)
class TimeCounts:
    """Immutable entries, in any order. There is at least one."""

    keys: Ints  # a minute since 1970 in the high half, and a cell's place in the low half
    counts: Ints  # that cell's records in the step which holds that minute

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def cells(self) -> Ints:
        return self.keys & _CELL_MASK

    @property
    def minutes(self) -> Ints:
        return self.keys >> _CELL_BITS

    @staticmethod
    def of_rows(cells: Ints, times_ms: Ints, size: int) -> "TimeCounts | None":
        """For rows that went to these of `size` cells. A time of 0 stands for none."""
        if not times_ms.all():
            dated = np.flatnonzero(times_ms)
            cells, times_ms = cells[dated], times_ms[dated]
        if not len(cells):
            return None
        if len(cells) <= size:
            return _entries(cells, times_ms // MINUTE_MS, np.ones(len(cells), np.int64))
        return _summed(cells, times_ms // MINUTE_MS, None)

    @staticmethod
    def concatenate(parts: Sequence[tuple["TimeCounts | None", int]]) -> "TimeCounts | None":
        """For cells that are concatenated. Each part comes with its number of cells."""
        keys, counts, first = [], [], 0
        for part, size in parts:
            if part is not None:
                keys.append(part.keys + first if first else part.keys)
                counts.append(part.counts)
            first += size
        return TimeCounts(np.concatenate(keys), np.concatenate(counts)) if keys else None

    def selected(self, places: Ints, size: int) -> "TimeCounts | None":
        """For those of `size` cells that are at these distinct places."""
        renumbered = np.full(size, -1)
        renumbered[places] = np.arange(len(places))
        cells = renumbered[self.cells]
        kept = np.flatnonzero(cells >= 0)
        return _entries(cells[kept], self.minutes[kept], self.counts[kept]) if len(kept) else None

    def joined(self, labels: Ints) -> "TimeCounts":
        """After each cell has gone into the cell of its label."""
        return _summed(labels[self.cells], self.minutes, self.counts)

    def thinned(self, size: int, clusters: Ints, rng: Rng) -> "TimeCounts":
        """At most `size` entries, and one more for each step. `clusters` has each cell's.

        A run of entries goes to one of its cells, drawn by count. No run crosses a step, so totals
        stay exact. None crosses a cluster while there is room.
        """
        whole = _summed(self.cells, self.minutes, self.counts)
        if len(whole) <= size:
            return whole
        groups = (whole.minutes << _CELL_BITS) | clusters[whole.cells]
        order = np.argsort(groups, kind="stable")
        keys, totals = whole.keys[order], running_sums(whole.counts[order])
        firsts = np.diff(groups[order], prepend=-1) != 0
        if firsts.sum() > size:
            firsts = np.diff(keys >> _CELL_BITS, prepend=-1) != 0
        spare = max(0, size - int(firsts.sum()))
        firsts[np.arange(spare) * len(keys) // max(1, spare)] = True
        edges = totals[np.append(np.flatnonzero(firsts), len(keys))]
        drawn = np.searchsorted(totals, rng.integers(edges[:-1], edges[1:]), "right") - 1
        return TimeCounts(keys[drawn], np.diff(edges))

    def split(self, sizes: Sequence[int]) -> "list[TimeCounts | None]":
        """The reverse of `concatenate`."""
        edges = np.cumsum([0, *sizes]).tolist()
        return [self.selected(np.arange(*ends), edges[-1]) for ends in pairwise(edges)]


def _entries(cells: Ints, minutes: Ints, counts: Ints) -> TimeCounts:
    return TimeCounts((minutes << _CELL_BITS) | cells, counts)


def _summed(cells: Ints, minutes: Ints, counts: Ints | None) -> TimeCounts:
    """One entry for each cell and step that occur together. Without counts, each is 1."""
    oldest, newest, size = int(minutes.min()), int(minutes.max()), int(cells.max()) + 1
    starts = step_edges(newest)[:-1]
    starts = starts[np.searchsorted(starts, oldest, "right") - 1 :]
    if newest - oldest < len(minutes):  # A table of the minutes is quicker than a search for each.
        table = np.searchsorted(starts, np.arange(oldest, newest + 1), "right") - 1
        places = (table * size)[minutes - oldest] + cells
    else:
        places = (np.searchsorted(starts, minutes, "right") - 1) * size + cells
    if len(starts) * size <= _MOST_SPARSENESS * len(places):
        totals = np.bincount(places, counts)
        found = np.flatnonzero(totals > 0)
        totals = totals[found]
    else:
        found, inverse = np.unique(places, return_inverse=True)
        totals = np.bincount(inverse, counts)
    steps = found // size
    return _entries(found - steps * size, starts[steps], totals.astype(np.int64))
