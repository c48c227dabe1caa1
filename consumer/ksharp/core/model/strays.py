"""Strays: far cells that are left out of a result, so that they take no center from the rest."""

import numpy as np

from ksharp.core.arrays import Float64s, Mask, Rng
from ksharp.core.kernels.nearest import affordable_nearest
from ksharp.core.params import Params
from ksharp.core.solve.solver import solve_guide
from ksharp.core.summary import Summary

# A faded cell is far at this many times the distance that nearly all of the weight stays within.
# Nearer ones cannot win a center, and keeping them keeps the weight and the bound exact.
_FAR = 2.0
_NEARLY_ALL = 0.99
# Strays pull first centers aside, and so hide lesser strays. Each round uncovers more, for a solve.
_ROUNDS = 4


def without_strays(
    summary: Summary, params: Params, faded_weight: float, centers: Float64s | None, rng: Rng
) -> tuple[Summary, float]:
    """The cells to solve for, and the weight that was trimmed from them.

    Far cells lighter than `faded_weight` are trimmed, and so are the farthest of the rest, up to a
    share of the weight. `centers` are any that were solved for earlier.
    """
    if not params.trim and summary.weights.min() >= faded_weight:
        return summary, 0.0
    rough = solve_guide(summary, params, rng, None).centers if centers is None else centers
    strays = _strays(summary, rough, params.trim, faded_weight)
    for _ in range(_ROUNDS - 1 if centers is None and strays.any() else 0):
        rough = solve_guide(summary[~strays], params, rng, rough).centers
        known, strays = strays, _strays(summary, rough, params.trim, faded_weight)
        if not (strays & ~known).any():
            break
    return summary[~strays] if strays.any() else summary, float(summary.weights[strays].sum())


def _strays(summary: Summary, centers: Float64s, trim: float, faded_weight: float) -> Mask:
    weights, budget = summary.weights, trim * summary.weight
    squared = _remoteness(summary, centers, max(budget, faded_weight))
    reach = np.quantile(squared, _NEARLY_ALL, weights=weights, method="inverted_cdf")
    strays = (weights < faded_weight) & (squared > _FAR**2 * reach)
    order = np.argsort(-squared, kind="stable")
    strays[order] |= np.where(strays, 0, weights)[order].cumsum() <= budget
    return strays


def _remoteness(summary: Summary, centers: Float64s, light_weight: float) -> Float64s:
    """Each cell's mean squared distance to a center that strays alone could not have earned."""
    labels, squared = affordable_nearest(summary.means, centers)
    held = np.bincount(labels, summary.weights, len(centers))
    # Among very many clusters all are light, and the heavier half must serve.
    heavy = (held > light_weight) | (
        held >= np.quantile(held, 0.5, weights=held, method="inverted_cdf")
    )
    if (moved := ~heavy[labels]).any():
        squared[moved] = affordable_nearest(summary.means[moved], centers[heavy])[1]
    return squared + summary.errors / summary.weights
