"""Batches of any size, gathered into chunks: for workers, `fit` and the estimator alike."""

from dataclasses import replace

import numpy as np

from ksharp.core.arrays import Floats, Ints
from ksharp.core.points import Points

# A chunk of the default size is allocated at once; a larger one grows as its rows come.
_FIRST_VALUES = 2**25


class Chunker:
    """Copies rows into the open chunk, so the caller may change its arrays afterwards."""

    def __init__(self, chunk_size: int, dim: int, spare_rows: int = 0) -> None:
        """`spare_rows` are allocated for a last record that holds more rows than fit."""
        self.size = chunk_size  # may change between chunks
        self._spare_rows = spare_rows
        self._vectors: Floats = np.empty((0, dim), np.float32)
        self._details: list[Points] = []  # each batch's columns, but for its vectors
        self.rows = 0

    @property
    def full(self) -> bool:
        return self.rows >= self.size

    def fitting(self, count: int, records: Ints | None = None) -> int:
        """How many of `count` rows belong in the open chunk, which must not be full.

        `records` holds each row's record, ascending. A record is never split between chunks.
        """
        rows = min(count, self.size - self.rows)
        if records is None or rows == count:
            return rows
        return int(np.searchsorted(records, records[rows - 1], "right"))

    def append(self, points: Points) -> None:
        dtype = np.promote_types(self._vectors.dtype if self.rows else "f4", points.vectors.dtype)
        needed, dim = self.rows + len(points), self._vectors.shape[1]
        if len(self._vectors) < needed or dtype != self._vectors.dtype:
            expected = self.size + self._spare_rows
            capacity = max(needed, min(expected, max(2 * needed, _FIRST_VALUES // dim)))
            vectors = np.empty((capacity, dim), dtype)
            vectors[: self.rows] = self._vectors[: self.rows]
            self._vectors = vectors
        self._vectors[self.rows : needed] = points.vectors
        self.rows = needed
        self._details.append(replace(points, vectors=points.vectors[:, :0]).map(np.copy))

    def points(self) -> Points:
        """The rows of the open chunk."""
        if not self.rows:
            return Points(self._vectors[:0])
        return replace(Points.concatenate(self._details), vectors=self._vectors[: self.rows])

    def take(self, *, reuse: bool = True) -> Points:
        """Close the chunk. Under `reuse` the next overwrites it, which saves mapping new pages."""
        chunk, self._details, self.rows = self.points(), [], 0
        if not reuse:
            self._vectors = self._vectors[:0].copy()
        return chunk
