"""How much a model has changed since its last result."""

from typing import NamedTuple

import numpy as np

from ksharp.core.arrays import Float64s, Ints, Mask, effective_size
from ksharp.core.model.matching import NEW
from ksharp.core.solve.solver import Solution

# Costs far below that of most rows count alike, or a repeated vector's would outweigh all others.
_LEAST_COST_SHARE = 0.1
_MOST_ROWS_SHARE = 0.75
_MOST_LOG = 230.0  # keeps the ratio finite


class Fit(NamedTuple):
    ratio: float
    error: float  # the standard error of its logarithm
    rows: float  # the new ones, counted as if they had equal weights


def fit_of(
    costs: Float64s, scores: Float64s, weights: Float64s, new: Mask, last_cost: float
) -> Fit:
    """The new rows' cost over that of the rest, by the last result. Or the same of their squared
    outlier scores, if that is higher: a flood soon has a center, and then costs little.
    """
    rows = effective_size(weights[new])
    if new.all():  # the rest are forgotten: their mean cost was `last_cost`, and their score 1
        logs = 2 * np.log(scores)
        by_cost = np.average(costs, weights=weights) / last_cost if last_cost else 0
        by_score = np.average(logs, weights=weights)
        return _fit(max(by_score, np.log(by_cost)) if by_cost else by_score, logs.std(), rows)
    usual = np.quantile(costs[~new], _MOST_ROWS_SHARE, weights=weights[~new], method="inverted_cdf")
    measures = [scores**2, costs + _LEAST_COST_SHARE * usual] if usual > 0 else [scores**2]
    # Means are geometric, since on heavy tails a plain mean is that of its few largest values.
    signed = np.where(new, weights / weights[new].sum(), -weights / weights[~new].sum())
    logs = np.log(measures)
    return _fit((logs @ signed).max(), logs[:, ~new].std(axis=1).max(), rows)


def _fit(log_ratio: float, deviation: float, rows: float) -> Fit:
    ratio = np.exp(np.clip(log_ratio, -_MOST_LOG, _MOST_LOG))
    return Fit(float(ratio), float(deviation / np.sqrt(rows)), rows)


def center_shift(old: Solution, new: Solution, predecessors: Ints) -> float | None:
    """The root mean square move of the clusters that kept their ids, by weight."""
    kept = predecessors != NEW
    if not kept.any():
        return None
    moves = new.centers[kept] - old.centers[predecessors[kept]]
    return float(np.sqrt(np.average((moves**2).sum(axis=1), weights=new.weights[kept])))
