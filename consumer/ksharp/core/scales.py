"""Scales learned from a sample, so that columns in any units weigh alike."""

import numpy as np

from ksharp.core.arrays import Float64s, Floats
from ksharp.limits import MAX_MAGNITUDE

# The farthest values of a column count as if they lay at this quantile. Lower withstands more
# wild readings; higher keeps a column with a long tail from drowning the others.
_CLIPPED_QUANTILE = 0.98
# Differences below this share of a column's size are rounding.
_LEAST_RELATIVE_SCALE = 1e3 / MAX_MAGNITUDE
_DIGITS = 4


def learn_scales(sample: Floats) -> tuple[float, ...]:
    """Each column's root mean square distance from its median, with the farthest pulled in."""
    return tuple(float(f"{_scale(column.astype(np.float64)):.{_DIGITS}g}") for column in sample.T)


def _scale(column: Float64s) -> float:
    median = float(np.median(column))
    gaps = np.abs(column - median)
    # A column that is mostly one value, such as a count of errors, is judged by its other values.
    gaps = gaps[gaps > _LEAST_RELATIVE_SCALE * abs(median)]
    if not len(gaps):
        return abs(median) or 1.0  # so that a later change counts in proportion
    most = float(np.quantile(gaps, _CLIPPED_QUANTILE, method="lower"))
    return most * float(np.sqrt(np.square(gaps.clip(max=most) / most).sum() / len(column)))
