"""What each field of a model has been, so that no field can hide what happens in another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ksharp.core.arrays import Float64s, Floats, Ints
from ksharp.core.space import Space

# Longer vectors are embeddings or images, in which one dimension alone means nothing.
_MOST_DIM = 128
# In scales. A field is compressed beyond its 10-90% range, or beyond these. The upper is that range
# of a normal distribution, so a flood cannot widen it. The lower keeps a mostly idle field linear.
_LEAST_WIDTH, _MOST_WIDTH = 1.0, 2.56
_QUANTILE_ROWS = 1024
# A field's extreme is one that it reached in this many periods, so an incident sets none.
_PERIODS_TO_BE_USUAL, _PERIODS_OF_FEW_ROWS = 3, 2
_FEW_ROWS = 512
_MOST_INCIDENT_SHARE = 1 / 8  # more than two periods hold: the data is sorted, not in incidents
# Over the logarithm of the rows: how far a limit lies past the extreme, in compressed ranges. For
# a normal field that is about 8 deviations out. Less flags the usual values of a long tail.
_MARGIN = 3.0
# A constant field may move by this much, which is more than float32 rounds it by.
_RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING = 1e-5, 1e-6
_LEAST_SPAN = 1e-6  # of the whole range; a 10-90% range below it is rounding
_TINY = 1e-30
_MOST_LOG = 40.0  # keeps a limit finite


@dataclass(frozen=True, eq=False)
class Ranges:
    """Each array has a value for each field, in the clustering space."""

    medians: Float64s
    lows: Float64s  # below the median; a value past it is far outside all that the field has been
    highs: Float64s
    widths: Float64s | None = None  # only with scales: without, the user's own units hold
    variance: float = 0.0  # the mean squared radius of the clusters, once compressed
    unit: float = 1.0  # the score of a typical vector, before it is divided by this

    @staticmethod
    def by_row(each: Sequence["Ranges"], sizes: Sequence[int]) -> "Ranges":
        """For a batch that has so many rows of each model in turn. All have widths, or none has."""
        if len(each) == 1:
            return each[0]
        names = ["medians", "lows", "highs", *["widths"] * (each[0].widths is not None)]
        stacked = (np.array([getattr(one, name) for one in each]) for name in names)
        medians, lows, highs, *widths = (one.repeat(sizes, axis=0) for one in stacked)
        return Ranges(medians, lows, highs, widths[0] if widths else None)

    def compressed(self, vectors: Floats) -> Floats:
        """Linear near the median and logarithmic far from it, which tames a long tail."""
        if self.widths is None:
            return vectors
        return asinh(((vectors - self.medians) / self.widths).astype(np.float32))

    def escapes(self, vectors: Floats) -> tuple[Ints, Float64s]:
        """The rows that pass a limit, and by how much each field does: 0 within, else from 1 up."""
        outside = (vectors < self.lows) | (vectors > self.highs)
        if not outside.any():
            return np.empty(0, np.int64), np.empty((0, vectors.shape[1]))
        rows = np.flatnonzero(outside.any(axis=1))
        limits = self.medians, self.lows, self.highs
        medians, lows, highs = (one if one.ndim == 1 else one[rows] for one in limits)
        gaps = vectors[rows] - medians
        ratios = gaps / (np.where(gaps > 0, highs, lows) - medians)
        return rows, np.where(outside[rows], 1 + np.log(np.fmax(ratios, 1)), 0)


def has_fields(space: Space) -> bool:
    """Whether a dimension may stand for a reading of its own."""
    return space.metric == "euclidean" and space.dim <= _MOST_DIM


def measure_ranges(vectors: Floats, weights: Float64s, periods: Ints, space: Space) -> Ranges:
    """From a sample, oldest first, with the period of the model's life that each row is from."""
    rank = _PERIODS_OF_FEW_ROWS if len(vectors) < _FEW_ROWS else _PERIODS_TO_BE_USUAL
    ranges = _measure(vectors, weights, periods, rank, space)
    if weights[ranges.escapes(vectors)[0]].sum() > _MOST_INCIDENT_SHARE * weights.sum():
        return _measure(vectors, weights, periods, 1, space)
    return ranges


def _measure(vectors: Floats, weights: Float64s, periods: Ints, rank: int, space: Space) -> Ranges:
    ordered = np.sort(vectors[even_draws(weights, min(len(vectors), _QUANTILE_ROWS))], axis=0)
    tenths, medians, ninths = ordered[np.array([1, 5, 9]) * len(ordered) // 10].astype(np.float64)
    starts = np.flatnonzero(np.diff(periods, prepend=-1))
    rank = min(rank, len(starts))
    lows = np.minimum(np.sort(np.minimum.reduceat(vectors, starts), axis=0)[rank - 1], tenths)
    highs = np.maximum(np.sort(np.maximum.reduceat(vectors, starts), axis=0)[-rank], ninths)

    rounding = np.where(medians == 0, _ABSOLUTE_ROUNDING, _RELATIVE_ROUNDING * np.abs(medians))
    constant = highs - lows <= np.where(medians == 0, _TINY, rounding / 10)
    middle = ninths - tenths
    spans = np.where(
        constant, 1, np.where(middle > _LEAST_SPAN * (highs - lows), middle, highs - lows)
    )
    extremes = np.arcsinh((np.array([lows, highs]) - medians) / spans)
    margins = (extremes[1] - extremes[0]) * _MARGIN / np.log(max(len(vectors) / rank, 2))
    sides = np.array([[-1], [1]])
    reaches = spans * np.sinh((extremes + sides * margins).clip(-_MOST_LOG, _MOST_LOG))
    least = np.where(constant, rounding, rounding / 10 * (medians != 0)).clip(min=_TINY)
    lows, highs = medians + sides * np.maximum(np.abs(reaches) * ~constant, least)
    widths = middle.clip(_LEAST_WIDTH, _MOST_WIDTH) if space.scales else None
    return Ranges(medians, lows, highs, widths)


def even_draws(weights: Float64s, count: int) -> Ints:
    """Rows at even steps of the weight, so that they stand for all of it alike."""
    steps = (np.arange(count) + 0.5) * (weights.sum() / count)
    rows: Ints = np.searchsorted(weights.cumsum(), steps)
    return rows


def asinh(values: Floats) -> Floats:
    """Several times as fast as numpy's own, which few processors have vector code for."""
    sizes = np.minimum(np.abs(values), 1e18)  # whose square fits float32
    roots = np.sqrt(sizes * sizes + 1)
    roots += sizes
    result: Floats = np.copysign(np.log(roots, out=roots), values, out=roots)
    return result
