"""Searches of centers that are used only once."""

import numpy as np

from ksharp.core.arrays import Float64s, Floats, Ints
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.kernels.loops import as_points, measure

_EXACT_VALUES = 10**11  # in a comparison of all points with all centers, which is about a second


def nearest(points: Floats, centers: Floats) -> tuple[Ints, Float64s]:
    """See `CenterIndex.nearest`."""
    return CenterIndex(centers).nearest(points)


def affordable_nearest(points: Floats, centers: Floats) -> tuple[Ints, Float64s]:
    """As `nearest`, but past a limit of work a center may be only very nearly the nearest.

    It is for points whose number grows with k. Each distance to the chosen center is exact.
    """
    index = CenterIndex(centers)
    if points.size * len(centers) <= _EXACT_VALUES:
        return index.nearest(points)
    labels = index.assign(points)
    return labels, measure(as_points(points), np.arange(len(points)), index.centers, labels)
