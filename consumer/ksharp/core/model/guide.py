"""The centers that a model's cells are cut by, so that none of them straddles two clusters."""

from dataclasses import dataclass, replace

from ksharp.core.arrays import Float64s

# A guide is renewed once this share of the weight is new to it. Less trades time for a lower cost.
_STALE_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class Guide:
    centers: Float64s
    count: int  # of the vectors that the model had then
    new_weight: float = 0.0  # that has come since

    def plus(self, weight: float) -> "Guide":
        return replace(self, new_weight=self.new_weight + weight)

    def scaled(self, factor: float) -> "Guide":
        return replace(self, new_weight=self.new_weight * factor)

    def is_stale(self, total_weight: float) -> bool:
        return self.new_weight >= _STALE_SHARE * total_weight
