"""Vectors as the records that a worker reads by default."""

from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

_FLOAT32, _FLOAT64 = 0xCA, 0xCB


def pack_vectors(vectors: NDArray[Any], rows_a_record: int = 1) -> list[bytes]:
    """msgpack arrays of floats, or arrays of those. float32 is used where it loses nothing."""
    with np.errstate(over="ignore"):
        narrow = np.array_equal(vectors.astype(np.float32), vectors, equal_nan=True)
    marker, dtype = (_FLOAT32, ">f4") if narrow else (_FLOAT64, ">f8")
    count, dim = vectors.shape
    array_head = msgpack.Packer().pack_array_header
    head = array_head(dim)
    number = np.dtype([("marker", "u1"), ("value", dtype)])
    rows = np.empty(count, [("head", f"V{len(head)}"), ("numbers", number, (dim,))])
    rows["head"] = head
    rows["numbers"]["marker"] = marker
    rows["numbers"]["value"] = vectors
    if rows_a_record == 1:
        packed: list[bytes] = rows.view(f"V{rows.itemsize}").tolist()
        return packed
    groups = (rows[first : first + rows_a_record] for first in range(0, count, rows_a_record))
    return [array_head(len(group)) + group.tobytes() for group in groups]
