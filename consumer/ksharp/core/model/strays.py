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

    Far cells lighter than `faded_weight` are forgotten. Of the rest, the farthest are trimmed, up
    to a share of the weight. `centers` are any that were solved for earlier.
    """
    if not params.trim and summary.weights.min() >= faded_weight:
        return summary, 0.0
    rough = solve_guide(summary, params, rng, None).centers if centers is None else centers
    faded, trimmed = _strays(summary, rough, params.trim, faded_weight)
    for _ in range(_ROUNDS - 1 if centers is None else 0):
        if not (strays := faded | trimmed).any():
            break
        rough = solve_guide(summary[~strays], params, rng, rough).centers
        faded, trimmed = _strays(summary, rough, params.trim, faded_weight)
        if not (~strays & (faded | trimmed)).any():
            break
    return summary[~(faded | trimmed)], float(summary.weights[trimmed].sum())


def _strays(
    summary: Summary, centers: Float64s, trim: float, faded_weight: float
) -> tuple[Mask, Mask]:
    """The cells to forget, and the cells to trim."""
    weights, budget = summary.weights, trim * summary.weight
    squared = _remoteness(summary, centers, max(budget, faded_weight))
    reach = np.quantile(squared, _NEARLY_ALL, weights=weights, method="inverted_cdf")
    faded = (weights < faded_weight) & (squared > _FAR**2 * reach)
    order = np.argsort(-squared, kind="stable")
    trimmed = np.empty(len(weights), bool)
    trimmed[order] = np.where(faded, 0, weights)[order].cumsum() <= budget
    return faded, trimmed & ~faded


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
