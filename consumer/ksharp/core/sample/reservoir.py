"""One model's sample at rest, and the sizes that bound it."""

from dataclasses import dataclass, field

from ksharp.core.forgetting import Forgetting
from ksharp.core.params import Params
from ksharp.core.sample.rows import GROUPS_PER_CLUSTER, ROWS_PER_GROUP, Sample

# More rows notice a rarer group and place a higher percentile, for memory and time at each result.
# Short vectors are cheap, so they get more.
_ROWS = 4096
_DATED_ROWS = 12_288  # about the least that show a group which is 1% of the recent records
_VALUES = 2**20
_ROWS_PER_CLUSTER = 4
_LEAST_ROWS = 16
# About half of a thinned sample's rows count towards percentiles, so they need this many.
_PERCENTILE_ROWS = 3072
# To keep those, short rows may outnumber the cell budget: so many times, or as many as make up
# one row of this many values. More gives more models percentiles, for memory.
_MOST_ROWS_PER_CELL = 12
_VALUES_PER_CELL = 384
# Thinning rewrites every row, so it waits until the sample has grown by this factor.
_GROWTH = 1.5
# Blocks up to this size are joined. Larger ones mean fewer records, rewritten more often.
_SMALL_BLOCK_ROWS = 32


def model_rows(params: Params, *, dated: bool = True) -> int:
    """What a model's sample is thinned to, unless many models share the budget."""
    rows = _DATED_ROWS if dated else _ROWS
    wanted = max(rows, _VALUES // params.dim, _ROWS_PER_CLUSTER * params.max_k)
    return max(_LEAST_ROWS, min(wanted, params.cell_budget // 2))


def percentile_rows(params: Params) -> int:
    """What it is thinned to at the least, while all samples stay within `row_budget`."""
    return max(least_rows(params), min(model_rows(params), _PERCENTILE_ROWS))


def row_budget(params: Params) -> int:
    return params.cell_budget * max(1, min(_MOST_ROWS_PER_CELL, _VALUES_PER_CELL // params.dim))


def least_rows(params: Params) -> int:
    """What it is thinned to however many share the budget."""
    return min(model_rows(params), max(_LEAST_ROWS, _ROWS_PER_CLUSTER * params.max_k))


def most_rows(size: int, k: int, *, readable: bool) -> int:
    """The most rows at rest in a sample that is thinned to `size`."""
    return int(_GROWTH * (size + readable * ROWS_PER_GROUP * GROUPS_PER_CLUSTER * k))


@dataclass
class Reservoir:
    """Immutable blocks, in the order that they came. Only a new block needs to be stored."""

    blocks: list[Sample] = field(default_factory=list)
    _horizon_ms: int | None = None  # no row is older

    @property
    def rows(self) -> int:
        return sum(map(len, self.blocks))

    def sample(self, forgetting: Forgetting, now_ms: int) -> Sample | None:
        """The rows that are still remembered, oldest first, if there are any."""
        if not self.blocks:
            return None
        whole = Sample.concatenate(self.blocks)
        if forgetting:
            whole = _since(whole, forgetting.horizon_ms(now_ms))
        return whole.oldest_first() if len(whole) else None

    def add(self, sample: Sample) -> None:
        if self._horizon_ms is not None and not len(sample := _since(sample, self._horizon_ms)):
            return
        while self.blocks and len(self.blocks[-1]) <= min(len(sample), _SMALL_BLOCK_ROWS):
            sample = Sample.concatenate([self.blocks.pop(), sample])
        self.blocks.append(sample)

    def expire(self, forgetting: Forgetting, now_ms: int) -> None:
        """Erase the rows that have left the window or faded, with their text."""
        if forgetting and (horizon_ms := forgetting.horizon_ms(now_ms)) != self._horizon_ms:
            self._horizon_ms = horizon_ms
            self.blocks = [kept for block in self.blocks if len(kept := _since(block, horizon_ms))]

    def outgrows(self, size: int, k: int) -> bool:
        readable = any(block.readable for block in self.blocks)
        return self.rows > most_rows(size, k, readable=readable)


def _since(sample: Sample, time_ms: int) -> Sample:
    """The sample itself if all its rows are that new, so that it need not be stored again."""
    kept = sample.times_ms >= time_ms
    return sample if kept.all() else sample[kept]
