"""Centers laid out for the search: as bytes where those tell them apart, or else as float32."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ksharp.core.arrays import Float32s, Float64s, Floats, Ints, running_sums
from ksharp.core.kernels import loops
from ksharp.core.kernels.numpy_loops import PANEL

_CACHE_LINE = 64
# With fewer dimensions or centers, rounding a row to bytes takes longer than it saves.
_LEAST_BYTE_DIM, _LEAST_BYTE_CENTERS = 24, 48
# Measuring one distance costs about as much as bytes save on so many centers.
_CENTERS_PER_MEASURE = 10
_TRIAL_ROWS = 12
_MOST_EXPONENT = 100  # of the scale, which float32 must hold
_NO_RADII = np.empty(0)


class Ranking(NamedTuple):
    labels: Ints  # (n, count), nearest first
    distances: Float64s  # (n, count), squared
    measured: int  # distances for which an estimate would not do


class Lists(NamedTuple):
    """Center `members[i]` is in list `owners[i]`. Lists may overlap, and none is empty."""

    heads: Float64s  # a point searches the lists of its nearest heads
    owners: Ints
    members: Ints
    probes: int  # how many of them


class PackedCenters:
    """Centers (k, dim), which are searched whole or by lists."""

    def __init__(self, centers: Float64s, lists: Lists | None = None) -> None:
        count, dim = centers.shape
        lists = lists or Lists(centers[:0], np.zeros(count, np.int64), np.arange(count), 0)
        self._lists, self.heads, self._probes = lists, lists.heads, lists.probes
        self._centers, self._origin = centers, _origin(centers)
        reach = max(
            (centers.max(axis=0) - self._origin).max(), (self._origin - centers.min(axis=0)).max()
        )
        exponent = max(-_MOST_EXPONENT, min(_MOST_EXPONENT, math.frexp(reach)[1]))
        self._scale = 2.0**-exponent
        self._starts, self._members = _slots(lists, count)
        self.in_bytes = (
            dim >= _LEAST_BYTE_DIM and count >= _LEAST_BYTE_CENTERS and loops.backend.has_bytes()
        )
        self._pack()
        if self.in_bytes and self._too_coarse():
            self.in_bytes = False
            self._pack()

    def rank(self, points: Floats, count: int, tolerance: float, probes: int = 0) -> Ranking:
        """Each point's `count` nearest centers, in the usual number of lists or `probes` if more.

        A distance may be out by about `tolerance` of itself. At 0 it is exact.
        """
        return self._search(points, count, tolerance, max(probes, self._probes), _NO_RADII)

    def nearest(self, points: Floats) -> Ranking:
        """Each point's nearest center, exactly. It skips the lists that lie too far away."""
        return self._search(points, 1, 0, 1, self._radii)

    def skipped_share(self) -> float:
        """About how many of the centers `nearest` skips, for points that lie as centers do."""
        trial = self._trial()
        reaches = np.sqrt(self.rank(trial, 2, 0).distances[:, 1:]) + self._radii
        apart = np.array([np.linalg.norm(self.heads - row, axis=1) for row in trial])
        return float((apart > reaches)[:, self._lists.owners].mean())

    def _trial(self) -> Float64s:
        return self._centers[:: math.ceil(len(self._centers) / _TRIAL_ROWS)]

    @cached_property
    def _radii(self) -> Float64s:
        radii, (heads, owners, members, _) = np.zeros(len(self.heads)), self._lists
        if len(heads):
            np.maximum.at(radii, owners, loops.measure(self._centers, members, heads, owners))
        return np.sqrt(radii)

    def _search(
        self, points: Floats, count: int, tolerance: float, probes: int, radii: Float64s
    ) -> Ranking:
        shape = len(points), count
        labels, distances = np.empty(shape, np.int64), np.empty(shape)
        measured = loops.backend.rank(
            *self._packed(),
            self._starts,
            loops.as_points(points),
            min(probes, len(self.heads)),
            radii,
            tolerance,
            labels,
            distances,
        )
        return Ranking(labels, distances, measured)

    def _packed(self) -> tuple[Any, ...]:
        frame = self.heads, self._origin, self._scale
        return self._centers, *frame, self._members, self._panels, self._terms

    def _pack(self) -> None:
        slots, dim = len(self._members), len(self._origin)
        words = math.ceil(dim / 4) if self.in_bytes else dim
        self._panels = _aligned(slots // PANEL, words * PANEL)
        self._terms = _aligned(4, slots)
        loops.backend.pack(*self._packed())

    def _too_coarse(self) -> bool:
        """Whether finding a few centers' neighbours leaves too many distances in doubt."""
        trial = self._trial()
        measured = self.rank(trial, 2, 0).measured / len(trial) - 2 - self._probes
        widths = np.diff(self._starts)
        searched = widths[-1] + self._probes * widths.mean()
        return bool(measured * _CENTERS_PER_MEASURE > searched)


def _origin(centers: Float64s) -> Float64s:
    """The middle of a few centers: near most of them, whatever outliers there are."""
    few = np.sort(centers[:: len(centers) // 17 + 1], axis=0)
    quarter = len(few) // 4
    middle: Float64s = few[quarter : len(few) - quarter].sum(axis=0) / (len(few) - 2 * quarter)
    return middle


def _slots(lists: Lists, count: int) -> tuple[Ints, Ints]:
    """Where each list starts, and each slot's member. The heads make one more list.

    Gaps fill each list's last panel. A gap is member `count`, and the heads are numbered after it.
    """
    if not (heads := len(lists.heads)):
        slots = np.arange(count + -count % PANEL)
        return np.array([0, len(slots)]), np.minimum(slots, count)
    owners = np.append(lists.owners, np.full(heads, heads))
    members = np.append(lists.members, count + 1 + np.arange(heads))
    sizes = np.bincount(owners)
    gaps = -sizes % PANEL
    starts = running_sums(sizes + gaps)
    order = np.argsort(owners, kind="stable")
    slots = np.full(starts[-1], count)
    slots[np.arange(len(owners)) + running_sums(gaps)[owners[order]]] = members[order]
    return starts, slots


def _aligned(rows: int, columns: int) -> Float32s:
    room = np.empty(rows * columns + _CACHE_LINE // 4, np.float32)
    skip = -room.ctypes.data % _CACHE_LINE // 4
    return room[skip : skip + rows * columns].reshape(rows, columns)
