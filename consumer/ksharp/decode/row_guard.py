"""Tells several vectors in one record from one longer vector.

Bare bytes have no shape: 768 floats are two vectors of 384, or one from a producer's new model.
"""

import logging
from dataclasses import replace

import numpy as np

from ksharp.core.admit import Rows
from ksharp.core.arrays import Ints
from ksharp.core.rejects import Reject
from ksharp.decode.where import without

log = logging.getLogger(__name__)

# Embedding models differ by up to this factor, from 384 to 3,072. More rows are surely a batch.
_LARGEST_FACTOR = 8
# From here up a vector is taken for an embedding, which mostly has a record to itself.
_EMBEDDING_DIM = 64
# This many records in a row of one size show what the producer means to send.
_STEADY_RECORDS = 100


class RowGuard:
    """Rejects records of a few rows where one is usual, until the producer is seen to batch."""

    def __init__(self, dim: int, most_rows: int | None) -> None:
        """With `most_rows` there is nothing to judge: only larger records are rejected."""
        self._dim = dim
        self._most_rows = most_rows
        self._expects_one = dim >= _EMBEDDING_DIM
        self._batched = False
        self._doubted: set[int] = set()  # the sizes, in rows, that might be one vector
        self._last_size = self._last_run = 0
        self._warned: set[tuple[int, int]] = set()

    def check(self, batch: Rows) -> Rows:
        firsts = np.flatnonzero(np.diff(batch.indices, prepend=-1))
        sizes = np.diff(firsts, append=len(batch.indices))
        most_rows = self._most_rows or self._judge(sizes)
        if most_rows is None or not (over := sizes > most_rows).any():
            return batch
        refused = dict(zip(batch.indices[firsts[over]].tolist(), sizes[over].tolist(), strict=True))
        rest = without(batch, refused)
        rejects = [self._reject(most_rows, size).at(index) for index, size in refused.items()]
        return replace(rest, rejects=sorted([*rest.rejects, *rejects], key=lambda one: one.index))

    def _judge(self, sizes: Ints) -> int | None:
        """The most rows to take from a record of this batch."""
        starts = np.flatnonzero(np.diff(sizes, prepend=0))
        runs = np.diff(starts, append=len(sizes))
        for size, run in zip(sizes[starts].tolist(), runs.tolist(), strict=True):
            if size != self._last_size:
                self._note_change(size)
                self._last_size, self._last_run = size, 0
            self._last_run += run
            self._expects_one |= size == 1 and self._last_run >= _STEADY_RECORDS
        return 1 if self._expects_one and not self._batched else None

    def _note_change(self, size: int) -> None:
        if not self._batched:
            self._doubted |= {size} - {1}
            # A new model has one size, so two sizes show batches as well as a large one does.
            plain = size > _LARGEST_FACTOR or len(self._doubted) > 1
            self._batched = plain or (size > 1 and not self._expects_one)
        elif self._last_run >= _STEADY_RECORDS:
            # Batches are often resized, so to reject them would cost more than it saves.
            low, high = pair = min(size, self._last_size), max(size, self._last_size)
            if high % low == 0 and high <= _LARGEST_FACTOR * low and pair not in self._warned:
                self._warned.add(pair)
                log.warning(
                    "records went from %d to %d vectors of %d numbers. If it is the dimension "
                    "that changed, stop the pipeline: its vectors are being cut wrongly",
                    *(self._last_size, size, self._dim),
                )

    def _reject(self, most_rows: int, size: int) -> Reject:
        return Reject(
            "wrong_dimension",
            f"expected at most {most_rows * self._dim} numbers, found {size * self._dim}; "
            f"if they are {size} vectors, set --rows-per-record {size}",
        )
