"""Large results with fewer digits, because every emit stores all their centers twice."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ksharp.core.arrays import Float64s
from ksharp.core.solve.solver import Solution
from ksharp.core.space import Metric, Space

_MOST_EXACT_NUMBERS = 2**14  # about 450 kB an emit
# The most that a center moves, as a share of its cluster's spread. The cost grows by about the
# square of this, and its bound by twice it. Each digit more takes a quarter more bytes.
_SPREAD_SHARE = 0.002
# The most that a value moves, as a share of how its column varies among the centers. This keeps
# the meaning of a column whose units are too small to count in the cost.
_COLUMN_SHARE = 0.01
_MOST_DECIMALS = 22  # float64 holds no greater power of ten exactly
_POWERS_OF_TEN = 10.0 ** np.arange(_MOST_DECIMALS + 1)


def is_large(k: int, dim: int) -> bool:
    return k * dim > _MOST_EXACT_NUMBERS


def rounded(solution: Solution, space: Space) -> Solution:
    """Centers with short decimals in the original units, and costs that are still bounds."""
    centers, weights, costs = solution.centers, solution.weights, solution.costs
    if not is_large(*centers.shape):
        return solution
    cosine, scales = space.metric == "cosine", space.original_units(np.ones(space.dim))
    spreads = costs / weights if cosine else np.sqrt(costs / weights)
    deviations = np.median(np.abs(centers - np.median(centers, axis=0)), axis=0)
    moves = np.minimum(
        _SPREAD_SHARE / np.sqrt(space.dim) * spreads[:, None], _COLUMN_SHARE * deviations
    )
    short = _shortened(centers, scales, 2 * moves * scales)
    shifts = np.linalg.norm(short - centers, axis=1)
    return replace(
        solution, centers=short, costs=costs + margin(costs, weights, shifts, space.metric)
    )


def margin(cost: ArrayLike, weight: ArrayLike, shift: ArrayLike, metric: Metric) -> Any:
    """The most that a cluster's cost grows when its center moves this far."""
    moved = np.multiply(weight, shift)
    if metric == "cosine":
        return 2 * moved  # which also covers a reader who makes the center a unit vector again
    return np.multiply(shift, moved + 2 * np.sqrt(cost) * np.sqrt(weight))


def significant(values: Float64s, digits: int) -> Float64s:
    """Rounded to that many decimal digits, of which there are at most 15."""
    sizes = np.floor(np.log10(np.where(np.isfinite(values) & (values != 0), np.abs(values), 1)))
    decimals = (digits - 1 - sizes).astype(np.int64)
    factors = _POWERS_OF_TEN[np.abs(decimals).clip(max=_MOST_DECIMALS)]
    short: Float64s = np.where(
        decimals < 0, np.rint(values / factors) * factors, np.rint(values * factors) / factors
    )
    far = np.abs(decimals) > _MOST_DECIMALS
    short[far] = [float(f"{value:.{digits}g}") for value in values[far].tolist()]
    return short


def _shortened(centers: Float64s, scales: Float64s, steps: Float64s) -> Float64s:
    """Each value, times its scale, to the greatest power of ten within its step, or to 1."""
    fits = steps > 10.0**-_MOST_DECIMALS
    decimals = np.ceil(-np.log10(np.where(fits, steps, 1))).clip(0, _MOST_DECIMALS)
    factors = _POWERS_OF_TEN[decimals.astype(np.int64)]
    return np.where(fits, np.rint(centers * scales * factors) / factors / scales, centers)
