"""The array types that the core passes around, and rows grouped by their labels."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Float32s = NDArray[np.float32]
Float64s = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Rng = np.random.Generator


def members_of(labels: Ints, count: int) -> list[Ints]:
    """The rows of each label below `count`, ascending."""
    sizes = np.bincount(labels, minlength=count).tolist() or [0]
    # numpy sorts 16 bits by radix, which is several times as fast.
    order = (labels.astype(np.uint16) if len(sizes) <= 2**16 else labels).argsort(kind="stable")
    return [order[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
