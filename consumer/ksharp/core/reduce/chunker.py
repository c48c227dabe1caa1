"""Batches of any size, gathered into chunks."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ksharp.core.arrays import Floats
from ksharp.core.points import Points

# A chunk of the default size is allocated at once; a larger one grows as its rows come.
_FIRST_VALUES = 2**25


class PointBuffer:
    """Collects a chunk's rows. It copies them, so the caller may change its arrays afterwards.

    Its memory serves chunk after chunk, which saves the time to map fresh pages.
    """

    def __init__(self, expected_rows: int, dim: int) -> None:
        self._expected_rows = expected_rows
        self._vectors: Floats = np.empty((0, dim), np.float32)
        self._details: list[Points] = []  # each batch's columns, but for its vectors
        self.rows = 0

    def append(self, points: Points) -> None:
        dtype = np.promote_types(self._vectors.dtype if self.rows else "f4", points.vectors.dtype)
        needed, dim = self.rows + len(points), self._vectors.shape[1]
        if len(self._vectors) < needed or dtype != self._vectors.dtype:
            capacity = max(needed, min(self._expected_rows, max(2 * needed, _FIRST_VALUES // dim)))
            vectors = np.empty((capacity, dim), dtype)
            vectors[: self.rows] = self._vectors[: self.rows]
            self._vectors = vectors
        self._vectors[self.rows : needed] = points.vectors
        self.rows = needed
        self._details.append(replace(points, vectors=points.vectors[:, :0]).map(np.copy))

    def points(self) -> Points:
        """All rows so far. What is appended after `clear` overwrites them."""
        if not self.rows:
            return Points(self._vectors[:0])
        return replace(Points.concatenate(self._details), vectors=self._vectors[: self.rows])

    def clear(self) -> None:
        self._details, self.rows = [], 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_vectors": self._vectors[: self.rows]}


class Chunker:
    """Cuts chunks of one size. Under `reuse` each is overwritten by the next."""

    def __init__(self, chunk_size: int, dim: int, *, reuse: bool) -> None:
        self._chunk_size = chunk_size
        self._dim = dim
        self._reuse = reuse
        self._buffer = PointBuffer(chunk_size, dim)

    def add(self, points: Points) -> Iterator[Points]:
        """The chunks that these points complete. The iterator must be run to its end."""
        while len(points):
            room = self._chunk_size - self._buffer.rows
            self._buffer.append(points[:room])
            points = points[room:]
            if self._buffer.rows == self._chunk_size:
                chunk = self.rest()
                if self._reuse:
                    self._buffer.clear()
                else:
                    self._buffer = PointBuffer(self._chunk_size, self._dim)
                yield chunk

    def rest(self) -> Points:
        """The rows that fill no chunk yet. They stay here."""
        return self._buffer.points()
