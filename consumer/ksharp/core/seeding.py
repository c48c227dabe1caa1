"""First centers for k-means, drawn from weighted points.

D(x) is the distance from x to the nearest center drawn so far, in the unit of the cost.
"""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from ksharp.core.arrays import Float64s, Floats, Ints, Rng
from ksharp.core.divergences import Distance, Measure, squared_euclidean
from ksharp.core.params import Seeding

_SLICE_VALUES = 2**22
# A chain that meets only centers would repeat one. After this many, an exact draw takes over,
# which also tells when no distinct point is left.
_CHAIN_ATTEMPTS = 3


def seed(
    points: Floats,
    weights: Float64s,
    k: int,
    method: Seeding,
    rng: Rng,
    *,
    chain_length: int = 200,
    distance: Distance = squared_euclidean,
) -> Ints:
    """Indices of k distinct points (n, dim) in the order drawn, or of all if there are fewer.

    There is at least one point, and weights (n,) are positive.
    """
    if method == "auto":
        # Chains take n + m·k²/2 evaluations: from n = m·k on, about half of k-means++'s or fewer.
        method = "afkmc2" if len(points) >= chain_length * k else "greedy"
    if method == "random":
        picks = _by_weight(points, weights, rng)
    elif method in ("kmeans++", "greedy"):
        candidates = 2 + int(math.log(k)) if method == "greedy" else 1
        picks = _by_distance(distance(points), points, weights, candidates, rng)
    else:
        picks = _by_chains(distance, points, weights, chain_length, method == "afkmc2", rng)
    return np.fromiter(islice(picks, k), np.int64)


def draw(mass: Float64s, count: int, rng: Rng) -> Ints:
    """Independent draws in proportion to mass. One of no mass is never drawn."""
    return _draw_cumulative(np.cumsum(mass), count, rng)


def _draw_cumulative(cumulative: Float64s, count: int, rng: Rng) -> Ints:
    thresholds: Float64s = (1 - rng.random(count)) * cumulative[-1]
    return np.searchsorted(cumulative, thresholds)


def _by_weight(points: Floats, weights: Float64s, rng: Rng) -> Iterator[int]:
    """Draws without replacement: points in the order of exponential variates of rate w."""
    seen = set()
    for index in np.argsort(rng.exponential(size=len(weights)) / weights):
        value = (points[index] + 0.0).tobytes()  # the sum turns -0.0 into 0.0
        if value not in seen:
            seen.add(value)
            yield int(index)


def _by_distance(
    measure: Measure, points: Floats, weights: Float64s, candidates: int, rng: Rng
) -> Iterator[int]:
    """k-means++: draw candidates by w·D, and keep the one that leaves the lowest cost."""
    first = draw(weights, 1, rng)
    yield int(first[0])
    closest = measure(points[first])[0]
    while (cumulative := np.cumsum(weights * closest))[-1] > 0:
        picks = _draw_cumulative(cumulative, candidates, rng)
        outcomes = measure(points[picks])
        np.minimum(outcomes, closest, out=outcomes)
        best = (outcomes @ weights).argmin() if candidates > 1 else 0
        closest = outcomes[best]
        yield int(picks[best])


def _by_chains(
    distance: Distance, points: Floats, weights: Float64s, length: int, informed: bool, rng: Rng
) -> Iterator[int]:
    """K-MC², or AFK-MC² if the proposal is informed by the distance to the first center."""
    chosen = [int(draw(weights, 1, rng)[0])]
    yield chosen[0]
    exact = _LazyClosest(distance, points)
    proposal = weights / weights.sum()
    if informed and (mass := weights * exact.to(chosen)).any():
        proposal = (proposal + mass / mass.sum()) / 2
    cumulative = np.cumsum(proposal)
    while True:
        for _ in range(_CHAIN_ATTEMPTS):
            states = _draw_cumulative(cumulative, length, rng)
            closest = distance(points[states])(points[chosen]).min(axis=0)
            if closest.any():
                pick = states[_walk(weights[states] * closest / proposal[states], rng)]
                break
        else:
            if not (mass := weights * exact.to(chosen)).any():
                return
            pick = draw(mass, 1, rng)[0]
        chosen.append(int(pick))
        yield chosen[-1]


def _walk(importances: Float64s, rng: Rng) -> int:
    """Where a Metropolis-Hastings chain ends, given target over proposal for each state offered."""
    thresholds = rng.random(len(importances)).tolist()
    end, held = 0, 0.0
    for step, offered in enumerate(importances.tolist()):
        if offered > held * thresholds[step]:
            end, held = step, offered
    return end


class _LazyClosest:
    """D for all points, paid for only when it is asked for, and once for each center."""

    def __init__(self, distance: Distance, points: Floats) -> None:
        self._distance = distance
        self._points = points
        self._closest = np.full(len(points), np.inf)
        self._measured = 0

    def to(self, chosen: list[int]) -> Float64s:
        """`chosen` only ever grows."""
        centers = self._points[chosen[self._measured :]]
        self._measured = len(chosen)
        if len(centers):
            step = max(1, _SLICE_VALUES // max(centers.shape))
            for start in range(0, len(self._points), step):
                part = self._closest[start : start + step]
                distances = self._distance(self._points[start : start + step])(centers)
                np.minimum(part, distances.min(axis=0), out=part)
        return self._closest
