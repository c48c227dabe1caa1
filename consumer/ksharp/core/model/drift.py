"""How much a model has changed since its last result."""

import numpy as np

from ksharp.core.arrays import Float64s, Ints, Mask
from ksharp.core.model.matching import NEW
from ksharp.core.solve.solver import Solution

# Costs far below that of most rows count alike, or a repeated vector's would outweigh all others.
_LEAST_COST_SHARE = 0.1
_MOST_ROWS_SHARE = 0.75
_MOST_LOG = 230.0  # keeps the ratio finite


def fit_ratio(costs: Float64s, scores: Float64s, weights: Float64s, new: Mask) -> float:
    """The new rows' cost over that of the rest, by the last result. Or the same of their squared
    outlier scores, if that is higher: a flood soon has a center, and then costs little.
    """
    if new.all():  # the rest have been forgotten, and their typical score was 1
        return float(np.exp(np.average(2 * np.log(scores), weights=weights)))
    usual = np.quantile(costs[~new], _MOST_ROWS_SHARE, weights=weights[~new], method="inverted_cdf")
    measures = [scores**2, costs + _LEAST_COST_SHARE * usual] if usual > 0 else [scores**2]
    # Means are geometric, since on heavy tails a plain mean is that of its few largest values.
    signed = np.where(new, weights / weights[new].sum(), -weights / weights[~new].sum())
    return float(np.exp(min((np.log(measures) @ signed).max(), _MOST_LOG)))


def center_shift(old: Solution, new: Solution, predecessors: Ints) -> float | None:
    """The root mean square move of the clusters that kept their ids, by weight."""
    kept = predecessors != NEW
    if not kept.any():
        return None
    moves = new.centers[kept] - old.centers[predecessors[kept]]
    return float(np.sqrt(np.average((moves**2).sum(axis=1), weights=new.weights[kept])))
