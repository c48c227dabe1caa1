"""One set of centers, prepared for many searches."""

import math
from functools import cached_property
from typing import Self

import numpy as np

from ksharp.core.arrays import Float64s, Floats, Ints
from ksharp.core.kernels.loops import as_float64, close_gaps, join_points
from ksharp.core.kernels.packed import Lists, PackedCenters

# An estimate stands for a distance if it is this good at worst. Less means more measuring.
_TOLERANCE = 0.02
_ROUTE_TOLERANCE = 0.1
# Past this many centers they are grouped into about √k lists, and a point searches only the
# nearest few. More probes miss fewer centers, and take longer.
_MOST_FLAT_CENTERS = 4096
_PROBES = 24
_LEAST_SKIPPED = 0.25  # of the centers, or an exact search is quicker through them all
_GROUPING_STEPS = 4
# From this many centers on, a route searches one of about 2√k lists that overlap. A center in more
# lists is missed less often, and makes each list longer.
_LEAST_ROUTED_CENTERS = 200
_LISTS_PER_CENTER = 8
_LEAST_LIST = 16
# Lists take time to build. From this many centers on, they pay even for one search of the centers.
_LEAST_ROUTED_NEIGHBOURS = 2000
# Up to this many values in all pairs of centers, comparing them directly is quicker than packing.
_MOST_PAIRED_VALUES = 2**16


class CenterIndex:
    """Immutable, so threads may share it. A point's answer never depends on the other points."""

    def __init__(self, centers: Floats) -> None:
        self.centers = as_float64(centers)

    def __reduce__(self) -> tuple[type[Self], tuple[Float64s]]:
        # The packing suits one kind of CPU.
        return type(self), (self.centers,)

    def nearest(self, points: Floats) -> tuple[Ints, Float64s]:
        """The nearest center, exactly and with ties to the first, and the squared distance."""
        labels, distances, _ = self._exact.nearest(points)
        return labels[:, 0], distances[:, 0]

    def assign(self, points: Floats) -> Ints:
        """For points (n, dim), the nearest center or one that is very nearly as near."""
        return self.estimate(points)[0]

    def estimate(self, points: Floats) -> tuple[Ints, Float64s]:
        """The labels of `assign`, and squared distances as `rank` gives them."""
        labels, distances = self.rank(points, 1)
        return labels[:, 0], distances[:, 0]

    def neighbours(self, count: int) -> Ints:
        """For each center, itself and the others nearest to it, `count` in all, in no order."""
        if self.centers.size * len(self.centers) <= _MOST_PAIRED_VALUES:
            gaps = self.centers[:, None] - self.centers
            apart: Float64s = np.vecdot(gaps, gaps) - np.eye(len(gaps))
            return apart.argsort(axis=1, kind="stable")[:, :count]
        routed = len(self.centers) >= _LEAST_ROUTED_NEIGHBOURS and count <= _LEAST_LIST
        search = self.route if routed else self.rank
        found, each = search(self.centers, count)[0], np.arange(len(self.centers))
        # Only equal centers can crowd a center out of its own row.
        absent = (found != each[:, None]).all(axis=1)
        found[absent, -1] = each[absent]
        return found

    def rank(self, points: Floats, count: int) -> tuple[Ints, Float64s]:
        """Very nearly each point's `count` nearest centers, in order, and squared distances.

        Both are (n, count). A distance is good to 2%, and most are ten times better.
        """
        if len(self.centers) <= _MOST_FLAT_CENTERS or count > len(self._lists.heads):
            return self._flat.rank(points, count, _TOLERANCE)[:2]
        return self._lists.rank(points, count, _TOLERANCE, probes=count)[:2]

    def route(self, points: Floats, count: int) -> tuple[Ints, Float64s]:
        """As `rank` for up to 16 centers, and several times faster if there are many.

        In many dimensions about one point in twenty gets a center that is only nearly as near.
        A distance is good to 10%.
        """
        few = len(self.centers) < _LEAST_ROUTED_CENTERS
        packed = self._flat if few else self._overlapping_lists
        return packed.rank(points, count, _ROUTE_TOLERANCE)[:2]

    @cached_property
    def _exact(self) -> PackedCenters:
        many = len(self.centers) > _MOST_FLAT_CENTERS
        return self._lists if many and self._lists.skipped_share() >= _LEAST_SKIPPED else self._flat

    @cached_property
    def _flat(self) -> PackedCenters:
        return PackedCenters(self.centers)

    @cached_property
    def _lists(self) -> PackedCenters:
        means, owners = _group(self.centers, math.isqrt(len(self.centers)))
        return PackedCenters(self.centers, Lists(means, owners, np.arange(len(owners)), _PROBES))

    @cached_property
    def _overlapping_lists(self) -> PackedCenters:
        """A center is in the lists of its nearest heads, and a head lists its nearest centers."""
        centers, count = self.centers, len(self.centers)
        means, _ = _group(centers, math.isqrt(count) // 2)
        heads = PackedCenters(means)
        joined = heads.rank(centers, min(_LISTS_PER_CENTER, len(means)), _TOLERANCE).labels
        listed = self._flat.rank(means, _LEAST_LIST, _TOLERANCE).labels
        pairs = np.union1d(
            joined * count + np.arange(count)[:, None],
            np.arange(len(means))[:, None] * count + listed,
        )
        return PackedCenters(centers, Lists(means, pairs // count, pairs % count, probes=1))


def _group(centers: Float64s, size: int) -> tuple[Float64s, Ints]:
    """A few steps of k-means on the centers themselves: each group's mean, each center's group."""
    means, weights = as_float64(centers[::size]), np.ones(len(centers))
    for _ in range(_GROUPING_STEPS):
        owners = close_gaps(PackedCenters(means).rank(centers, 1, _TOLERANCE).labels[:, 0])[0]
        means = join_points(centers, weights, owners).means
    return means, owners
