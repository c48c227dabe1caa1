"""The loops that touch every vector, compiled where a compiler was found at install."""

import logging
import platform
from dataclasses import dataclass, field, replace
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Float64s, Floats, Ints
from ksharp.core.kernels import numpy_loops
from ksharp.core.summary import Summary

backend: ModuleType
try:
    from ksharp.core import _native as backend
except ImportError:
    backend = numpy_loops

log = logging.getLogger(__name__)

FALLBACK = (
    "numpy, several times slower than the compiled ones, which this install lacks. "
    "Install ksharp from a wheel, or again with a C compiler and Python's headers"
)
_BUILDS = {
    "vnni": "AVX-512 VNNI",
    "avx512": "AVX-512",
    "avx2": "AVX2",
    "dotprod": "NEON with dot products",
    "baseline": "NEON" if platform.machine() in ("aarch64", "arm64") else "portable",
}
_REASSIGN_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Nearest:
    """Each point's center and squared distance; and the second nearest, where that is kept."""

    labels: Ints
    distances: Float64s
    rivals: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    rival_distances: Float64s = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True)
class Shortlists:
    """The points of center g may go to `candidates[starts[g]:starts[g + 1]]`."""

    starts: Ints
    candidates: Ints


def compiled_kernels() -> str | None:
    """The instruction set in use, or None if numpy does the work."""
    # No build has the empty name, so this only asks.
    return None if backend is numpy_loops else _BUILDS[backend.use_build("")]


@cache
def log_kernels() -> None:
    """Once a process. Where logging is not set up, only the warning shows, on standard error."""
    if name := compiled_kernels():
        log.info("kernels: %s", name)
    else:
        log.warning("kernels: %s.", FALLBACK)


def as_points(rows: Floats) -> Floats:
    """The layout that the loops take: aligned and contiguous, in float32 or float64."""
    return _laid_out(rows, np.float32 if rows.dtype == np.float32 else np.float64)


def as_float64(values: Floats) -> Float64s:
    return _laid_out(values, np.float64)


def _laid_out(values: Floats, dtype: type) -> NDArray[Any]:
    """As `np.require`, which takes as long as the search for one row."""
    contiguous: NDArray[Any] = np.ascontiguousarray(values, dtype)
    return contiguous if contiguous.flags.aligned else contiguous.copy()


def reassign(
    points: Floats, rows: Ints, centers: Float64s, lists: Shortlists, nearest_to: Nearest
) -> None:
    """Move each of the rows, in place, to the nearest center on its present center's list.

    A distance is good to 0.1%, and nearly always to five digits, wherever the points lie.
    """
    backend.reassign(
        points, rows, centers, **vars(lists), tolerance=_REASSIGN_TOLERANCE, **vars(nearest_to)
    )


def descend_on_lists(
    points: Floats,
    weights: Float64s,
    labels: Ints,
    clusters: Summary,
    centers: Float64s,
    lists: Shortlists,
    *,
    on_sphere: bool,
    steps: int,
    enough: float,
) -> Nearest:
    """Lloyd's steps, until one saves no more than `enough`. Clusters and centers move in place."""
    at = Nearest(labels.copy(), np.empty(len(labels)), labels.copy(), np.empty(len(labels)))
    rules = lists.starts, lists.candidates, _REASSIGN_TOLERANCE, steps, enough
    backend.descend(
        points, weights, on_sphere, *rules, clusters.weights, clusters.means, centers, **vars(at)
    )
    return at


def pool(points: Floats, rows: Ints, weights: Float64s, labels: Ints, count: int) -> Summary:
    """One cell for each label below `count`, in float64. It is all zeros if no row has it."""
    cells = Summary(np.empty(count), np.empty((count, points.shape[1])), np.empty(count))
    backend.pool(points, rows, weights, labels, cells.weights, cells.means, cells.errors)
    return cells


def measure(points: Floats, rows: Ints, centers: Float64s, labels: Ints) -> Float64s:
    """The squared distance from points[rows[i]] to centers[labels[i]], directly in float64."""
    distances = np.empty(len(rows))
    backend.measure(points, rows, centers, labels, distances)
    return distances


def unit(rows: Floats) -> Floats:
    """Each row divided by its length. None may be all zeros."""
    points = as_points(rows)
    units = np.empty_like(points)
    backend.unit(points, units)
    return units


def join_points(points: Floats, weights: Float64s, labels: Ints) -> Summary:
    """One cell for each label that occurs, in the labels' order."""
    labels, count = close_gaps(labels)
    rows = np.arange(len(points))
    return pool(as_points(points), rows, as_float64(weights), labels, count)


def join_cells(summary: Summary, labels: Ints) -> Summary:
    """One cell for each label that occurs, in the labels' order."""
    joined = join_points(summary.means, summary.weights, labels)
    labels, _ = close_gaps(labels)
    errors = joined.errors + sums(labels, summary.errors)
    counts = summary.time_counts and summary.time_counts.joined(labels)
    return replace(joined, errors=errors, rounding=summary.rounding, time_counts=counts)


def sums(labels: Ints, values: Float64s, count: int = 0) -> Float64s:
    """The sum of the values under each label, for at least `count` labels."""
    return np.bincount(labels, values, count).astype(np.float64, copy=False)


def close_gaps(labels: Ints) -> tuple[Ints, int]:
    """The labels renumbered from 0 in their order, and how many there are."""
    ranks = (np.bincount(labels) > 0).cumsum()
    return (ranks - 1)[labels], int(ranks[-1])
