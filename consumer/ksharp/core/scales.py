"""Scales learned from a sample, so that columns in any units weigh alike."""

from typing import Final

import numpy as np

from ksharp.core.arrays import Float64s, Floats
from ksharp.limits import MAX_MAGNITUDE

AUTO: Final = "auto"
# Scales are fixed for good, so a stream is given time to show this many vectors. One that has
# stopped needs only the least.
AMPLE_ROWS = 1000
LEAST_ROWS = 100

# A larger sample sees rarer values, for memory and time before the first result.
_MOST_ROWS = 2**14
_MOST_VALUES = 2**22
# The farthest values of a column count as if they lay at this quantile. Lower withstands more
# wild readings; higher keeps a column with a long tail from drowning the others.
_CLIPPED_QUANTILE = 0.98
# A column that differs in less than this share of rows is scaled as if it differed in that, which
# puts a rare flag 7 scales out. Lower lets the rare flags of usual data fill the top percentile.
_LEAST_VARYING_SHARE = 0.02
# Differences below this share of a column's size are rounding.
_LEAST_RELATIVE_SCALE = 1e3 / MAX_MAGNITUDE
_DIGITS = 4


class ScaleSample:
    """A fair sample of any number of vectors. It does not depend on how they are batched."""

    def __init__(self, dim: int) -> None:
        self.capacity = max(AMPLE_ROWS, min(_MOST_ROWS, _MOST_VALUES // dim))
        self._rows = np.empty((self.capacity, dim))
        self._seen = 0
        self._rng = np.random.default_rng(0)

    def __len__(self) -> int:
        return min(self._seen, self.capacity)

    def add(self, vectors: Floats) -> None:
        """Vitter's algorithm R."""
        numbers = self._seen + np.arange(len(vectors))
        draws = (self._rng.random(len(vectors)) * (numbers + 1)).astype(np.int64)
        slots = np.where(numbers < self.capacity, numbers, draws)
        self._rows[slots[slots < self.capacity]] = vectors[slots < self.capacity]
        self._seen += len(vectors)

    def scales(self) -> tuple[float, ...]:
        return learn_scales(self._rows[: len(self)]) if len(self) else (1.0,) * self._rows.shape[1]


def learn_scales(sample: Floats) -> tuple[float, ...]:
    """Each column's root mean square distance from its median, with the farthest pulled in."""
    return tuple(float(f"{_scale(column.astype(np.float64)):.{_DIGITS}g}") for column in sample.T)


def _scale(column: Float64s) -> float:
    median = float(np.median(column))
    gaps = np.abs(column - median)
    # One value, written by some as float32 and by others as float64, is still one value.
    with np.errstate(over="ignore"):
        gaps[
            (column == float(np.float32(median))) | (column.astype("f4").astype("f8") == median)
        ] = 0
    # A column that is mostly one value, such as a count of errors, is judged by its other values.
    gaps = gaps[gaps > _LEAST_RELATIVE_SCALE * abs(median)]
    if not len(gaps):
        return abs(median) or 1.0  # so that a later change counts in proportion
    most = float(np.quantile(gaps, _CLIPPED_QUANTILE, method="lower"))
    rows = min(len(column), len(gaps) / _LEAST_VARYING_SHARE)
    return most * float(np.sqrt(np.square(gaps.clip(max=most) / most).sum() / rows))
