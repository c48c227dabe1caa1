"""Summaries at rest, in levels that keep an endless stream within a budget of cells."""

from dataclasses import dataclass, field
from fractions import Fraction

from ksharp.core.arrays import Rng
from ksharp.core.params import Params
from ksharp.core.reduce.guide import Guide
from ksharp.core.reduce.reducers import reduce_summary
from ksharp.core.summary import Summary

# A lower level shrinks by this on its way up. More takes fewer reductions, each of them coarser.
_RATIO = 8
# Blocks under this part of the budget are joined. Larger ones mean fewer records, rewritten more.
_SMALL_BLOCKS_PER_BUDGET = 32
# The top level's share of the budget. More keeps old data finer, and reduces new data sooner.
_TOP_SHARE = Fraction(3, 10)
# Under a tight budget the top takes up to this many times the least cells, if within that share.
_TIGHT_TOPS = ((3, Fraction(1, 2)), (1, Fraction(3, 4)))


@dataclass
class Levels:
    """Immutable blocks by level, the newest level first.

    A block keeps its identity while it stands still, so that only changes need to be stored.
    """

    blocks: list[list[Summary]] = field(default_factory=list)

    @property
    def cells(self) -> int:
        return sum(map(_cells, self.blocks))

    def all_blocks(self) -> list[Summary]:
        return [block for level in self.blocks for block in level]

    def summary(self) -> Summary:
        """All the cells. There must be a block."""
        return Summary.concatenate(self.all_blocks())

    def add(self, summary: Summary, budget_cells: int) -> None:
        """Take in cells as they are. `shrink` restores the budget."""
        if not len(summary):
            return
        if not self.blocks:
            self.blocks.append([])
        newest = self.blocks[0]
        # Small blocks join like the digits of a counter, so that a trickle makes few of them.
        while newest and len(newest[-1]) <= min(
            2 * len(summary), budget_cells // _SMALL_BLOCKS_PER_BUDGET
        ):
            summary = Summary.concatenate([newest.pop(), summary])
        newest.append(summary)

    def shrink(
        self, budget_cells: int, params: Params, rng: Rng, guide: Guide | None = None
    ) -> None:
        """Reduce crowded levels, lowest first, for as long as the budget is exceeded."""
        least = params.least_cells
        top_cells = _top_cells(budget_cells, least)
        # A small budget gets fewer levels, rather than levels too coarse for k clusters.
        top = max(0, min(params.levels - 1, (budget_cells - top_cells) // (2 * least)))
        share = (budget_cells - top_cells) // max(1, top)
        last = max(0, top - 1)  # this level goes into the top, which is reduced along with it
        while self.cells > budget_cells:
            sizes = [_cells(level) for level in self.blocks[:last]]
            crowded = next((level for level, size in enumerate(sizes) if size > share), None)
            if crowded is None:
                start, end, target, cells = last, len(self.blocks), top, top_cells
            else:
                start, end, target = crowded, crowded + 1, crowded + 1
                cells = max(least, min(share, sizes[crowded] // _RATIO))
            self._put(target, reduce_summary(self._take(start, end), cells, params, rng, guide))

    def _take(self, start: int, end: int) -> Summary:
        taken = Summary.concatenate([block for level in self.blocks[start:end] for block in level])
        self.blocks[start:end] = [[] for _ in range(start, end)]
        return taken

    def _put(self, level: int, block: Summary) -> None:
        self.blocks += [[] for _ in range(level + 1 - len(self.blocks))]
        self.blocks[level].append(block)


def _top_cells(budget: int, least: int) -> int:
    """The top holds nearly all of a long stream, so it gets more of a budget that is tight."""
    tight = (min(times * least, int(budget * share)) for times, share in _TIGHT_TOPS)
    return max(1, int(budget * _TOP_SHARE), *tight)


def _cells(level: list[Summary]) -> int:
    return sum(map(len, level))
