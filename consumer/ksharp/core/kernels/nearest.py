"""Searches of centers that are used only once."""

from ksharp.core.arrays import Float64s, Floats, Ints
from ksharp.core.kernels.index import CenterIndex


def nearest(points: Floats, centers: Floats) -> tuple[Ints, Float64s]:
    """See `CenterIndex.nearest`."""
    return CenterIndex(centers).nearest(points)


def neighbours(centers: Float64s, count: int) -> Ints:
    """See `CenterIndex.neighbours`."""
    return CenterIndex(centers).neighbours(count)
