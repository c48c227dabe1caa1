"""One set of centers, prepared for many searches."""

from ksharp.core.arrays import Float64s, Floats, Ints
from ksharp.core.kernels.loops import as_float64
from ksharp.core.kernels.nearest import nearest, neighbours


class CenterIndex:
    """Immutable, so threads may share it. A point's answer never depends on the other points."""

    def __init__(self, centers: Floats) -> None:
        self.centers = as_float64(centers)

    def assign(self, points: Floats) -> Ints:
        """For points (n, dim), the nearest center or one that is very nearly as near."""
        return self.nearest(points)[0]

    def nearest(self, points: Floats) -> tuple[Ints, Float64s]:
        """The nearest center, with ties to the first, and the squared distance to it."""
        return nearest(points, self.centers)

    def neighbours(self, count: int) -> Ints:
        """For each center, itself and the others nearest to it, `count` in all, in no order."""
        return neighbours(self.centers, count)
