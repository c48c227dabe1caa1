"""One set of centers, prepared for many searches."""

import math
from functools import cached_property
from typing import Self

import numpy as np

from ksharp.core.arrays import Float64s, Floats, Ints
from ksharp.core.kernels.loops import Nearest, as_float64, as_points, close_gaps, join_points
from ksharp.core.kernels.packed import PackedCenters

# An estimate stands for a distance if it is this good at worst. Less means more measuring.
_TOLERANCE = 0.02
# Past so many centers they are grouped into about √k lists, and a point searches only the
# nearest few. More probes miss fewer centers, and take longer.
_MOST_FLAT_CENTERS = 4096
_PROBES = 24
_GROUPING_STEPS = 4
_BLOCK_ROWS = 8160  # whose probes are held at once


class CenterIndex:
    """Immutable, so threads may share it. A point's answer never depends on the other points."""

    def __init__(self, centers: Floats) -> None:
        self.centers = as_float64(centers)

    def __reduce__(self) -> tuple[type[Self], tuple[Float64s]]:
        # The packing suits one kind of CPU.
        return type(self), (self.centers,)

    def nearest(self, points: Floats) -> tuple[Ints, Float64s]:
        """The nearest center, exactly and with ties to the first, and the squared distance."""
        labels, distances, _ = self._flat.rank(points, 1, tolerance=0)
        return labels[:, 0], distances[:, 0]

    def assign(self, points: Floats) -> Ints:
        """For points (n, dim), the nearest center or one that is very nearly as near."""
        return self.estimate(points)[0]

    def estimate(self, points: Floats) -> tuple[Ints, Float64s]:
        """The labels of `assign`, and squared distances as `rank` gives them."""
        labels, distances = self.rank(points, 1)
        return labels[:, 0], distances[:, 0]

    def assign_two(self, points: Floats) -> Nearest:
        """As `rank` gives them, the nearest and its rival. A lone center is its own rival."""
        labels, distances = self.rank(points, min(2, len(self.centers)))
        first, last = (labels[:, at].copy() for at in (0, -1))
        return Nearest(first, distances[:, 0].copy(), last, distances[:, -1].copy())

    def neighbours(self, count: int) -> Ints:
        """For each center, itself and the others nearest to it, `count` in all, in no order."""
        found, each = self.rank(self.centers, count)[0], np.arange(len(self.centers))
        # Only equal centers can crowd a center out of its own row.
        absent = (found != each[:, None]).all(axis=1)
        found[absent, -1] = each[absent]
        return found

    def rank(self, points: Floats, count: int) -> tuple[Ints, Float64s]:
        """Very nearly each point's `count` nearest centers, in order, and squared distances.

        Both are (n, count). A distance is good to 2%, and most are ten times better.
        """
        if len(self.centers) <= _MOST_FLAT_CENTERS or count > self._lists[0].count:
            return self._flat.rank(points, count, _TOLERANCE)[:2]
        heads, lists = self._lists
        labels, distances = np.empty((len(points), count), np.int64), np.empty((len(points), count))
        for start in range(0, len(points), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            block = as_points(points[rows])
            probes = heads.rank(block, min(max(_PROBES, count), heads.count), _TOLERANCE).labels
            labels[rows], distances[rows], _ = lists.rank(block, count, _TOLERANCE, probes)
        return labels, distances

    @cached_property
    def _flat(self) -> PackedCenters:
        return PackedCenters(self.centers)

    @cached_property
    def _lists(self) -> tuple[PackedCenters, PackedCenters]:
        """Each list's mean, and the lists: a few steps of k-means on the centers themselves."""
        centers, weights = self.centers, np.ones(len(self.centers))
        means = as_float64(centers[:: math.isqrt(len(centers))])
        for _ in range(_GROUPING_STEPS):
            owners = close_gaps(PackedCenters(means).rank(centers, 1, _TOLERANCE).labels[:, 0])[0]
            means = join_points(centers, weights, owners).means
        return PackedCenters(means), PackedCenters(centers, owners)
