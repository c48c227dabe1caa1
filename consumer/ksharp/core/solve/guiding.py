"""When a guide is solved for again. Models, and workers that have no centers yet, share it."""

from collections.abc import Callable
from dataclasses import dataclass

from ksharp.core.arrays import Float64s, Rng
from ksharp.core.params import Params
from ksharp.core.reduce.guide import Guide
from ksharp.core.solve.solver import solve_guide
from ksharp.core.summary import Summary

# A guide is stale once this fraction of the weight came after it. Less costs more solves.
_STALE_SHARE = 0.4


@dataclass
class Guiding:
    guide: Guide | None = None  # the last that was solved here
    new_weight: float = 0.0  # that has come since

    def current(
        self,
        weight: float,
        cells: Callable[[Float64s | None], Summary],
        params: Params,
        rng: Rng,
        first: Guide | None = None,
    ) -> Guide:
        """The guide for data of this total weight. `first` serves until one is solved here.

        If it is stale, a new one is solved for `cells`, which is given the old one's centers.
        """
        guide = self.guide or first
        if guide and self.new_weight < _STALE_SHARE * weight:
            return guide
        centers = guide.centers if guide else None
        self.guide, self.new_weight = solve_guide(cells(centers), params, rng, centers), 0.0
        return self.guide
