"""Converts a column of Python values, with one conversion for each value that differs."""

from collections.abc import Callable
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.deferred import objects

# Among these, and unlike among 1, 1.0 and True, values that are equal convert alike.
_COMPARABLE = frozenset({str, bytes, int, NoneType})


def once_each(convert: Callable[[list[Any]], list[Any]], values: list[Any]) -> NDArray[np.object_]:
    """The rows of a record often share one value, which may be large. It is converted once."""
    identities = np.fromiter(map(id, values), np.int64, len(values))
    starts = np.flatnonzero(np.diff(identities, prepend=0))
    if len(starts) == len(values):
        return objects(convert(values))
    converted = objects(convert([values[start] for start in starts.tolist()]))
    return converted.repeat(np.diff(starts, append=len(values)))


def map_distinct(convert: Callable[[Any], Any], values: list[Any], dtype: type) -> NDArray[Any]:
    """For columns in which few values recur, such as names."""
    if not _COMPARABLE.issuperset(map(type, values)):
        return once_each(lambda some: list(map(convert, some)), values).astype(dtype)
    converted = {value: convert(value) for value in set(values)}
    return np.fromiter(map(converted.__getitem__, values), object, len(values)).astype(dtype)
