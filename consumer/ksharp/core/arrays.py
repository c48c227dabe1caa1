"""The array types that the core passes around, and small operations on them."""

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


def ranks_in_groups(groups: Ints) -> Ints:
    """For ascending labels, how many equal ones come before each."""
    return np.arange(len(groups)) - groups.searchsorted(groups)


def running_sums(values: NDArray[Any]) -> NDArray[Any]:
    """The sum before each place along the last axis, and after the last."""
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1), values.dtype)
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return sums


def effective_size(weights: Float64s) -> float:
    """Kish's: as many rows of equal weight would say as much."""
    return float(weights.sum() ** 2 / (weights @ weights))
