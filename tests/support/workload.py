"""A stream of good and bad records, and what each must come to, worked out without ksharp."""

from typing import NamedTuple

import msgpack
import numpy as np

MODELS = (b"alpha", b"beta", b"gamma/1")
MOST_ROWS = 3  # in a record
_BLOBS = 3


class Expected(NamedTuple):
    vectors: dict  # those to accept, by row
    refused_rows: tuple = ()  # (None,) for the whole record
    skipped: bool = False


class Workload:
    def __init__(self, seed, dim):
        self._rng = np.random.default_rng(seed)
        self._dim = dim
        self._blobs = self._rng.normal(5, 10, (_BLOBS, dim))

    def shift(self):
        """A new group begins, and the oldest may end."""
        blobs = np.vstack([self._blobs, self._rng.normal(5, 10, self._dim)])
        self._blobs = blobs[-self._rng.integers(2, 6) :]

    def next(self):
        """A key and a value: mostly one vector, else a matrix, a tombstone or something bad."""
        key = MODELS[self._rng.integers(len(MODELS))]
        rows = self._blobs[self._rng.integers(len(self._blobs), size=MOST_ROWS)]
        rows = (rows + self._rng.normal(size=rows.shape)).tolist()
        match self._rng.integers(30):
            case 0:
                return key, None
            case 1:
                return key, b"\xc1 is not msgpack"
            case 2:
                value = [*rows[0], 1.0]
            case 3:
                value = [rows[0], [np.nan] * self._dim, rows[2]]
            case 4 | 5:
                value = rows
            case _:
                value = rows[0]
        return key, msgpack.packb(value, use_single_float=True)


def expected_of(record, space):
    if record.value() is None:
        return Expected({}, skipped=True)
    try:
        rows = np.array(msgpack.unpackb(record.value()), ndmin=2)
    except ValueError:
        return Expected({}, (None,))
    if rows.shape[1] != space.dim:
        return Expected({}, (None,))
    rows = rows / np.array(space.scales or 1)
    if space.metric == "cosine":
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    finite = np.isfinite(rows).all(axis=1).tolist()
    refused = tuple(row for row, good in enumerate(finite) if not good)
    return Expected({row: rows[row] for row, good in enumerate(finite) if good}, refused)
