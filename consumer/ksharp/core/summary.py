"""Weighted cells that stand for many vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from numpy.typing import NDArray

from ksharp.core.arrays import Float64s
from ksharp.core.columns import Columnar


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

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    def scaled(self, factor: float) -> "Summary":
        """The same cells after decay by a positive factor."""
        return replace(
            self,
            weights=self.weights * factor,
            errors=self.errors * factor,
            rounding=self.rounding * factor,
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        whole = super().concatenate(parts)
        rounding = sum(part.rounding for part in parts)
        return whole if rounding == whole.rounding else replace(whole, rounding=rounding)

    def _default(self, name: str) -> NDArray[Any]:
        return self.means if name == "sites" else super()._default(name)
