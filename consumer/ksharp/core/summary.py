"""Weighted cells that stand for many vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Float64s, Ints, Mask
from ksharp.core.columns import Columnar
from ksharp.core.time_counts import TimeCounts


@dataclass(frozen=True, eq=False)
class Summary(Columnar):
    """Immutable. Each cell has a positive weight, its true mean and the squared error about it."""

    weights: Float64s  # (m,)
    means: Float64s  # (m, dim)
    errors: Float64s  # (m,)
    # The sampled points that the papers' reducers keep beside the means, (m, dim).
    sites: Float64s | None = None
    # A bound on Σw‖μ-μ̂‖², by which rounding in transit has moved the means. Cells that
    # are taken from a summary keep the bound of them all.
    rounding: float = 0.0
    time_counts: TimeCounts | None = None  # of the records that had an event time

    def __getitem__(self, rows: slice | Ints | Mask) -> Self:
        part = super().__getitem__(rows)
        if self.time_counts is None:
            return part
        counts = self.time_counts.selected(np.arange(len(self))[rows], len(self))
        return replace(part, time_counts=counts)

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    def scaled(self, factor: float, least_weight: float = 0.0) -> "Summary":
        """The same cells after decay."""
        return replace(
            self,
            weights=np.maximum(self.weights * factor, least_weight),
            errors=self.errors * factor,
            rounding=self.rounding * factor,
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self], *, dated: bool = True) -> Self:
        """A solver has no use for the counts by time, and saves their copy with `dated=False`."""
        whole = super().concatenate(parts)
        if len(parts) == 1 and dated:
            return whole
        counts = [(part.time_counts, len(part.weights)) for part in parts if dated]
        rounding = sum(part.rounding for part in parts)
        return replace(whole, rounding=rounding, time_counts=TimeCounts.concatenate(counts))

    def _default(self, name: str) -> NDArray[Any]:
        return self.means if name == "sites" else super()._default(name)
