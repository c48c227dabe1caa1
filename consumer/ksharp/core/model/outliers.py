"""The outlier score: how far a vector lies from the weight that is nearest to it.

It is the distance to measure (Chazal, Cohen-Steiner and Mérigot): the mean squared distance to the
nearest share of a model's weight. A center that a few outliers have earned holds too little weight
to hide them. Each vector borrows the neighbourhood of its nearest center, as in Brécheteau and
Levrard's k-PDTM, so that a score takes one pass over the vector, whatever k is.
"""

from functools import cached_property

import numpy as np

from ksharp.core.arrays import Float64s, Floats, Ints
from ksharp.core.divergences import squared_euclidean
from ksharp.core.kernels import loops
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.kernels.numpy_loops import huber_losses
from ksharp.core.model.ranges import even_draws

# The shares of the weight that make a neighbourhood. The narrowest sees a vector that strays from
# a tight cluster, and the widest sees a flood that has filled the others.
_REACHES = (0.01, 0.1, 0.5)
# Their parts in the score. More for the narrowest lets a small, tight group of outliers pass.
_BLEND = (0.1, 1.0, 1.0)
# Beyond this many usual deviations, a column counts in proportion and no longer squared (Huber's
# loss). Less lets many odd columns outrank one with a long tail; more does the opposite.
_KNEE_DEVIATIONS = 3.0
# This many centers, drawn by weight, stand for a larger model. More is finer, and slower.
_PROXIES = 512
# The members of an ordinary cluster score no more than this.
_ORDINARY_SCORE = 1.5
# Variances below these shares of the widest reach's, and of a center's squared length, are noise.
_LEAST_SHARE_OF_WIDEST = 1e-6
_LEAST_SHARE_OF_LENGTH = 1e-24
_LEAST_VARIANCE = 1e-60


class Scorer:
    """Scores by clusters alone: centers (k, dim), weights and mean squared radii."""

    def __init__(self, centers: Float64s, weights: Float64s, variances: Float64s) -> None:
        self._centers = centers
        self._shares = weights / weights.sum()
        means, scatters = _neighbourhoods(centers, self._shares, variances)
        noises = _LEAST_VARIANCE + _LEAST_SHARE_OF_LENGTH * np.vecdot(centers, centers)
        widest = self._usual(scatters[-1])
        if widest <= self._usual(noises):  # Most weight has no spread, so the rest sets the scale.
            widest = float(self._shares @ np.maximum(scatters[-1], noises))
        self._knee = _KNEE_DEVIATIONS * np.sqrt(widest / centers.shape[1])
        floors = self._spread_loss(np.maximum(scatters, _LEAST_SHARE_OF_WIDEST * widest))
        own = self._spread_loss(variances)

        # A sum of squared distances to three means is one squared distance to a point between
        # them, and a constant.
        reaches = list(zip(means, floors, strict=True))
        usuals = [self._usual(self._loss(centers - m) + f + own) for m, f in reaches]
        blend = np.divide(_BLEND, usuals)
        blend /= blend.sum()
        self._targets: Float64s = np.tensordot(blend, means, 1)
        self._floors: Float64s = blend @ [self._loss(m - self._targets) + f for m, f in reaches]
        self._members = self._loss(centers - self._targets) + self._floors + own
        self._typical = self._usual(self._members)

    def scores(self, vectors: Floats, nearest: Ints) -> Float64s:
        """Near 1 for a typical member. `nearest` holds the index of each vector's center."""
        losses, labels = np.empty(len(vectors)), np.ascontiguousarray(nearest)
        loops.backend.huber(loops.as_points(vectors), self._targets, labels, self._knee, losses)
        return np.sqrt((losses + self._floors[nearest]) / self._typical)

    def explain(self, vectors: Floats) -> tuple[Ints, Float64s]:
        """The index of each vector's nearest ordinary center, and each column's loss from it."""
        places, index = self._ordinary
        expected = places[index.nearest(vectors)[0]]
        return expected, huber_losses(vectors - self._centers[expected], self._knee)

    @cached_property
    def _ordinary(self) -> tuple[Ints, CenterIndex]:
        places = np.flatnonzero(self._members <= _ORDINARY_SCORE**2 * self._typical)
        return places, CenterIndex(self._centers[places])

    def _loss(self, gaps: Float64s) -> Float64s:
        """Huber's loss, summed over the last axis."""
        loss: Float64s = huber_losses(gaps, self._knee).sum(axis=-1)
        return loss

    def _spread_loss(self, variances: Float64s) -> Float64s:
        """The loss of a variance that all columns share alike."""
        dim = self._centers.shape[1]
        return self._loss(np.sqrt(variances / dim)[..., None]) * int(dim)

    def _usual(self, values: Float64s) -> float:
        """The median by weight, which a flood cannot move until it is half of the model."""
        order = values.argsort()
        return float(values[order[self._shares[order].cumsum().searchsorted(0.5)]])


def _neighbourhoods(
    centers: Float64s, shares: Float64s, variances: Float64s
) -> tuple[Float64s, Float64s]:
    """For each reach and center, the mean of the nearest weight and the variance about it."""
    picks, masses = _proxies(shares)
    proxies = centers[picks]
    measure = squared_euclidean(proxies)
    means = np.empty((len(_REACHES), *centers.shape))
    scatters = np.empty((len(_REACHES), len(centers)))
    for start in range(0, len(centers), _PROXIES):
        rows = slice(start, start + _PROXIES)
        distances = measure(centers[rows]) + variances[picks]
        order = distances.argsort(axis=1)
        nearer = np.empty_like(distances)  # the weight that comes before each proxy
        np.put_along_axis(nearer, order, masses[order].cumsum(axis=1) - masses[order], axis=1)
        for index, reach in enumerate(_REACHES):
            taken = (reach - nearer).clip(0, masses)
            taken /= taken.sum(axis=1, keepdims=True)
            means[index, rows] = taken @ proxies
            shifts = means[index, rows] - centers[rows]
            scatters[index, rows] = np.vecdot(taken, distances) - np.vecdot(shifts, shifts)
    return means, scatters.clip(min=0)


def _proxies(shares: Float64s) -> tuple[Ints, Float64s]:
    """The centers that stand for all, and the share of the weight that each stands for."""
    if len(shares) <= _PROXIES:
        return np.arange(len(shares)), shares
    picks, counts = np.unique(even_draws(shares, _PROXIES), return_counts=True)
    return picks, counts / _PROXIES
