"""How much a model has changed since its last result."""

from dataclasses import dataclass, replace

import numpy as np

from ksharp.core.arrays import Float64s, Ints, Rng
from ksharp.core.model.matching import NEW
from ksharp.core.solve.solver import Solution, price
from ksharp.core.space import Metric
from ksharp.core.summary import Summary

# Pricing every cell would take a quarter of a busy merger's time.
_CELLS_PER_THINNING = 8192
_MOST_THINNING = 32


@dataclass(frozen=True)
class Fit:
    """What the vectors since a result weigh, and what they cost under its centers."""

    weight: float = 0.0
    cost: float = 0.0
    cells: int = 0

    def plus(self, summary: Summary, centers: Float64s, metric: Metric, rng: Rng) -> "Fit":
        """The first cells are all priced, and later ones by an ever thinner, unbiased sample."""
        thinning = min(1 + self.cells // _CELLS_PER_THINNING, _MOST_THINNING)
        sample = summary if thinning == 1 else _sample(summary, len(summary) // thinning + 1, rng)
        cost = price(sample, centers, metric).cost_bound
        return Fit(self.weight + summary.weight, self.cost + cost, self.cells + len(summary))

    def scaled(self, factor: float) -> "Fit":
        return Fit(self.weight * factor, self.cost * factor, self.cells)

    def ratio(self, solved: Solution) -> float | None:
        """Their cost per weight, over that of the data which the centers were solved for."""
        expected = self.weight * solved.cost_bound / float(solved.weights.sum())
        ratio = self.cost / expected if expected > 0 else np.inf
        return ratio if np.isfinite(ratio) else None


def _sample(summary: Summary, size: int, rng: Rng) -> Summary:
    """A cell from each of `size` equal parts of the weight, standing for that part."""
    totals = np.cumsum(summary.weights)
    share = totals[-1] / size
    picks = np.searchsorted(totals[:-1], share * (np.arange(size) + rng.random(size)))
    cells = summary[picks]
    errors = share * cells.errors / cells.weights
    return replace(cells, weights=np.full(size, share), errors=errors, rounding=0.0)


def center_shift(old: Solution, new: Solution, predecessors: Ints) -> float | None:
    """The root mean square move of the clusters that kept their ids, by weight."""
    kept = predecessors != NEW
    if not kept.any():
        return None
    moves = new.centers[kept] - old.centers[predecessors[kept]]
    return float(np.sqrt(np.average((moves**2).sum(axis=1), weights=new.weights[kept])))
