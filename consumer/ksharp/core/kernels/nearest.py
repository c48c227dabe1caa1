"""Nearest centers, right at any offset and scale."""

import numpy as np

from ksharp.core.arrays import Float64s, Floats, Ints
from ksharp.core.kernels.loops import as_float64, as_points, measure

_BLOCK_VALUES = 2**18
_LEAST_BLOCK_ROWS = 512
_FLOAT32 = np.finfo(np.float32)


def nearest(points: Floats, centers: Floats) -> tuple[Ints, Float64s]:
    """For points (n, dim), the nearest of centers (k, dim) and the squared distance to it.

    float32 proposes, and float64 decides wherever rounding could have changed the answer.
    Ties go to the first center.
    """
    points = as_points(points)
    labels, distances = np.empty(len(points), np.int64), np.empty(len(points))
    step = max(_LEAST_BLOCK_ROWS, _BLOCK_VALUES // max(centers.shape))
    search = _Search(as_float64(centers), points.dtype, min(step, len(points)))
    for start in range(0, len(points), step):
        rows = slice(start, start + step)
        labels[rows], distances[rows] = search.block(points[rows])
    return labels, distances


def neighbours(centers: Float64s, count: int) -> Ints:
    """For each center, itself and then the others nearest to it, `count` in all, in no order."""
    shifted = centers - _origin(centers)
    half_norms = np.vecdot(shifted, shifted) / 2
    found = np.empty((len(centers), count), np.int64)
    for start in range(0, len(centers), _LEAST_BLOCK_ROWS):
        rows = slice(start, start + _LEAST_BLOCK_ROWS)
        scores = half_norms - shifted[rows] @ shifted.T
        np.fill_diagonal(scores[:, start:], -np.inf)
        found[rows] = np.argpartition(scores, count - 1, axis=1)[:, :count]
    return found


def _origin(centers: Float64s) -> Float64s:
    """A median of a few centers: near most of them, whatever outliers there are."""
    few = np.sort(centers[:: len(centers) // 9 + 1], axis=0)
    middle: Float64s = few[len(few) // 2]
    return middle


class _Search:
    """Scores ‖c‖² - 2x·c by one float32 matrix product, about an origin among the centers."""

    def __init__(self, centers: Float64s, dtype: np.dtype[np.floating], rows: int) -> None:
        self._centers = centers
        self._origin = _origin(centers).astype(dtype)
        shifted = (centers - self._origin).astype(np.float32)
        self._norms = np.vecdot(shifted, shifted)
        self._columns = (-2 * shifted).T
        # Reused, because fresh memory costs about as much as the product that fills it.
        self._shifted = np.empty((rows, centers.shape[1]), np.float32)
        self._scores = np.empty((rows, len(centers)), np.float32)

    def block(self, points: Floats) -> tuple[Ints, Float64s]:
        shifted, scores = self._shifted[: len(points)], self._scores[: len(points)]
        np.subtract(points, self._origin, out=shifted, casting="same_kind")
        np.matmul(shifted, self._columns, out=scores)
        scores += self._norms
        rows, labels = np.arange(len(points)), scores.argmin(axis=1)
        distances = measure(points, rows, self._centers, labels)
        limits = scores[rows, labels] + self._rounding_margin(labels, distances)
        scores[rows, labels] = np.inf
        unsure = np.flatnonzero(scores[rows, scores.argmin(axis=1)] <= limits)
        if len(unsure):
            scores[unsure, labels[unsure]] = -np.inf
            close = np.flatnonzero(scores[unsure] <= limits[unsure, None])
            places, choices = np.divmod(close, len(self._centers))
            exact = np.full((len(unsure), len(self._centers)), np.inf)
            exact[places, choices] = measure(points, unsure[places], self._centers, choices)
            labels[unsure], distances[unsure] = exact.argmin(axis=1), exact.min(axis=1)
        return labels, distances

    def _rounding_margin(self, labels: Ints, distances: Float64s) -> Float64s:
        """The most by which rounding can lift a nearer center's score above the chosen one's."""
        distance = np.sqrt(distances)
        point = distance + np.sqrt(self._norms[labels])  # bounds the point's norm
        center = point + distance  # bounds the norm of any center that is as near
        rounding = _FLOAT32.eps * center * (2 * point + center) + _FLOAT32.tiny
        doubt: Float64s = (len(self._origin) + 8) * rounding
        return doubt
