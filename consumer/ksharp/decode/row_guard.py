"""Tells several vectors in one record from one longer vector.

Bare bytes have no shape: 768 floats are two vectors of 384, or one from a producer's new model.
"""

import logging
from dataclasses import replace

import numpy as np

from ksharp.core.admit import Rows
from ksharp.core.arrays import Ints, Mask
from ksharp.core.rejects import Reject

log = logging.getLogger(__name__)

# Embedding models differ by up to this factor, from 384 to 3,072. More rows are surely a batch.
_LARGEST_FACTOR = 8
# From here up a vector is taken for an embedding, which mostly has a record to itself.
_EMBEDDING_DIM = 64
# This many records in a row of one size show what the producer means to send.
_STEADY_RECORDS = 100


class RowGuard:
    """Rejects by a record's own size alone, so that every reader and every replay agrees."""

    def __init__(self, dim: int, most_rows: int | None) -> None:
        """With `most_rows`, only larger records are rejected."""
        self._dim = dim
        self._most_rows = most_rows
        self._last_size = self._last_run = 0  # only for warnings
        self._warned: set[tuple[int, int]] = set()

    def check(self, batch: Rows) -> Rows:
        firsts = np.flatnonzero(np.diff(batch.indices, prepend=-1))
        sizes = np.diff(firsts, append=len(batch.indices))
        over = self._refused(sizes)
        if not self._most_rows:
            self._watch(sizes[~over])
        if not over.any():
            return batch
        refused = dict(zip(batch.indices[firsts[over]].tolist(), sizes[over].tolist(), strict=True))
        rejects = [one for one in batch.rejects if one.index not in refused]
        rejects += [self._reject(size).at(index) for index, size in refused.items()]
        kept = ~over.repeat(sizes)
        return replace(
            batch,
            vectors=batch.vectors[kept],
            indices=batch.indices[kept],
            rows=batch.rows[kept],
            values={name: values[kept] for name, values in batch.values.items()},
            rejects=sorted(rejects, key=lambda one: one.index),
        )

    def _refused(self, sizes: Ints) -> Mask:
        if self._most_rows:
            return sizes > self._most_rows
        return (sizes > 1) & (sizes <= _LARGEST_FACTOR) & (self._dim >= _EMBEDDING_DIM)

    def _watch(self, sizes: Ints) -> None:
        starts = np.flatnonzero(np.diff(sizes, prepend=0))
        runs = np.diff(starts, append=len(sizes))
        for size, run in zip(sizes[starts].tolist(), runs.tolist(), strict=True):
            if size != self._last_size:
                if self._last_run >= _STEADY_RECORDS:
                    self._warn_of_change(size)
                self._last_size, self._last_run = size, 0
            self._last_run += run

    def _warn_of_change(self, size: int) -> None:
        low, high = pair = min(size, self._last_size), max(size, self._last_size)
        if high % low == 0 and high <= _LARGEST_FACTOR * low and pair not in self._warned:
            self._warned.add(pair)
            log.warning(
                "records went from %d to %d vectors of %d numbers. If it is the dimension "
                "that changed, stop the pipeline: its vectors are being cut wrongly",
                *(self._last_size, size, self._dim),
            )

    def _reject(self, size: int) -> Reject:
        most = (self._most_rows or 1) * self._dim
        return Reject(
            "wrong_dimension",
            f"expected at most {most} numbers, found {size * self._dim}; if they are {size} "
            f"vectors, set --rows-per-record to {size} or more",
        )
