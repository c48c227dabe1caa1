"""A summary's cells as little-endian arrays."""

import math
from typing import Annotated

import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType

from ksharp.core.summary import Summary
from ksharp.core.time_counts import TimeCounts
from ksharp.limits import MAX_MAGNITUDE
from ksharp.stored.codec import Positive, Unreadable, array, binary

# Means are stored as float32 only if that adds at most this fraction to the cells' own error.
_ROUNDING_SHARE = 1e-10
# With fewer cells, the origin takes more room than float32 saves.
_LEAST_CELLS_TO_NARROW = 3

MOST_COORDINATE = 4 * MAX_MAGNITUDE
MOST_WEIGHT = 1e40
MOST_ERROR = 1e80
_LEAST_WEIGHT = 1e-60
_MOST_MINUTES = 2**30
_MOST_RECORDS = 2**53


class Cells(Struct):
    """msgpack: part of a summary, or a block/N entry of the state. It has means or offsets."""

    size: Positive
    weights: bytes  # float64[size], positive
    errors: bytes  # float64[size]: each cell's squared error about its mean
    # A bound on the weighted squared distance by which rounding has moved the means
    rounding: Annotated[float, Meta(ge=0, le=MOST_ERROR)]
    means: bytes | UnsetType = UNSET  # float64[size][dim]
    origin: bytes | UnsetType = UNSET  # float64[dim]. A mean is the origin plus its offset
    offsets: bytes | UnsetType = UNSET  # float32[size][dim]
    sites: bytes | UnsetType = UNSET  # float64[size][dim]: the points that k-means# sampled
    # uint32[entries][2]: a cell's place, and a minute since 1970. Only where records have times
    time_keys: bytes | UnsetType = UNSET
    time_counts: bytes | UnsetType = UNSET  # int64[entries]: its records in that minute's step

    @property
    def size_bytes(self) -> int:
        arrays = self.weights, self.errors, self.means, self.origin, self.offsets, self.sites
        return sum(len(data or b"") for data in (*arrays, self.time_keys, self.time_counts))


def pack_cells(summary: Summary, *, exact: bool = False) -> Cells:
    weights, errors = binary(summary.weights), binary(summary.errors)
    cells = Cells(len(summary), weights, errors, float(summary.rounding))
    if not exact and (narrow := _narrow_means(summary)):
        cells.origin, cells.offsets, cells.rounding = narrow
    else:
        cells.means = binary(summary.means)
    cells.sites = UNSET if summary.sites is None else binary(summary.sites)
    if own := summary.time_counts:
        cells.time_keys, cells.time_counts = binary(own.keys, "<i8"), binary(own.counts, "<i8")
    return cells


def unpack_cells(cells: Cells, dim: int) -> Summary:
    shape = cells.size, dim
    weights = array(cells.weights, "weights", shape[:1], MOST_WEIGHT)
    errors = array(cells.errors, "errors", shape[:1], MOST_ERROR)
    if weights.min() < _LEAST_WEIGHT or errors.min() < 0:
        raise Unreadable("expected positive weights, and no negative error")
    if cells.origin:
        origin = array(cells.origin, "origin", (dim,), MOST_COORDINATE)
        means = origin + array(cells.offsets or b"", "offsets", shape, MOST_COORDINATE, "<f4")
    else:
        means = array(cells.means or b"", "means", shape, MOST_COORDINATE)
    sites = array(cells.sites, "sites", shape, MOST_COORDINATE) if cells.sites else None
    return Summary(weights, means, errors, sites, cells.rounding, _unpack_counts(cells))


def _unpack_counts(cells: Cells) -> TimeCounts | None:
    keys, counts = cells.time_keys or b"", cells.time_counts or b""
    if len(keys) != len(counts) or len(keys) % 8:
        raise Unreadable("expected 8 bytes of 'time_keys' for each 8 of 'time_counts'")
    if not keys:
        return None
    own = TimeCounts(np.frombuffer(keys, "<i8"), np.frombuffer(counts, "<i8"))
    # As unsigned, a negative number is huge, so one comparison checks both ends.
    wrong = own.keys.view("<u8") >= _MOST_MINUTES << 32
    wrong |= (own.cells >= cells.size) | ((own.counts - 1).view("<u8") >= _MOST_RECORDS)
    if wrong.any():
        raise Unreadable("expected positive counts by time, each of a cell and a minute")
    return own


def cell_bytes(summary: Summary, narrow: bool) -> int:
    """What one more cell adds to the packed size, without its counts by time."""
    dim: int = summary.means.shape[1]
    return 16 + dim * (4 if narrow else 8) + (0 if summary.sites is None else 8 * dim)


def _narrow_means(summary: Summary) -> tuple[bytes, bytes, float] | None:
    """The origin, float32 offsets and new rounding bound; None if float32 loses too much."""
    allowance = _ROUNDING_SHARE * float(summary.errors.sum())
    if len(summary) < _LEAST_CELLS_TO_NARROW:
        return None
    origin = summary.weights @ summary.means / summary.weight
    if not allowance:
        # Cells without error are single vectors, which float32 often holds exactly as they are.
        origin[:] = 0
    residues = summary.means - origin
    offsets = residues.astype("<f4")
    residues -= offsets
    rounding = float(summary.weights @ np.einsum("ij,ij->i", residues, residues))
    if rounding > allowance:
        return None
    bound = (math.sqrt(summary.rounding) + math.sqrt(rounding)) ** 2
    return binary(origin), binary(offsets, "<f4"), bound
