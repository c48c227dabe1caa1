"""A saved estimator: its parameters, its fitted attributes and its Clusterer."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct
from scipy.sparse import csr_array, issparse

from ksharp.stored.codec import Count, Unreadable, Versioned
from ksharp.stored.snapshot import StoredSnapshot

SCHEMA = 1


class PlainValue(Struct, tag="plain"):
    value: Any


class ArrayValue(Struct, tag="array"):
    dtype: Annotated[str, Meta(pattern=r"^[<>|][biuf][0-9]{1,2}$")]  # As numpy spells it
    shape: list[Count]
    data: bytes


class SparseValue(Struct, tag="sparse"):
    """Compressed sparse rows."""

    shape: tuple[Count, Count]
    arrays: tuple[ArrayValue, ArrayValue, ArrayValue]  # Values, their columns, and row starts


class PathValue(Struct, tag="path"):
    path: bytes


class DurationValue(Struct, tag="duration"):
    seconds: float


class RandomStateValue(Struct, tag="random_state"):
    """Of numpy's Mersenne Twister."""

    key: ArrayValue
    rest: tuple[int, int, float]  # Its position, whether a normal draw is cached, and that draw


Value = PlainValue | ArrayValue | SparseValue | PathValue | DurationValue | RandomStateValue


class SavedEstimator(Versioned):
    """msgpack: the file of StreamingKMeans.save, and all that a pickle of it holds."""

    NEWEST = SCHEMA
    attributes: dict[str, Value]  # The parameters, and what fit has set beside the model
    order: list[Count] | None  # For each row of cluster_centers_, its index in the result
    clusterer: StoredSnapshot


def pack_value(value: Any) -> Value:
    if issparse(value):
        arrays = _pack_array(value.data), _pack_array(value.indices), _pack_array(value.indptr)
        return SparseValue(value.shape, arrays)
    if isinstance(value, os.PathLike):
        return PathValue(os.fsencode(value))
    if isinstance(value, timedelta):
        return DurationValue(value.total_seconds())
    if isinstance(value, np.random.RandomState):
        state: Any = value.get_state(legacy=False)
        if state["bit_generator"] != "MT19937":
            return PlainValue(None)
        rest = int(state["state"]["pos"]), int(state["has_gauss"]), float(state["gauss"])
        return RandomStateValue(_pack_array(state["state"]["key"]), rest)
    if isinstance(value, np.generic) or not hasattr(value, "__array__"):
        return PlainValue(value)
    values = np.asarray(value)
    return _pack_array(values) if values.dtype.kind in "biuf" else PlainValue(values.tolist())


def unpack_value(stored: Value) -> Any:
    try:
        match stored:
            case PlainValue(value):
                return value
            case ArrayValue(dtype, shape, data):
                return np.frombuffer(data, dtype).reshape(shape).copy()
            case SparseValue(size, arrays):
                matrix = csr_array(tuple(map(unpack_value, arrays)), size)
                matrix.check_format(full_check=True)
                return matrix
            case PathValue(path):
                return Path(os.fsdecode(path))
            case DurationValue(seconds):
                return timedelta(seconds=seconds)
            case RandomStateValue(key, rest):
                if not 0 <= rest[0] <= len(words := unpack_value(key)):
                    raise ValueError("the generator's position lies outside its key")
                generator = np.random.RandomState()
                generator.set_state(("MT19937", words, *rest))
                return generator
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        raise Unreadable(f"one of its attributes is damaged ({error})") from error


def _pack_array(values: Any) -> ArrayValue:
    return ArrayValue(values.dtype.str, list(values.shape), values.tobytes())
