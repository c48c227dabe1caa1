"""Decoding with checks, and the field types that the formats share."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any, ClassVar, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import ArrayLike, NDArray

from ksharp.core.arrays import running_sums
from ksharp.errors import KsharpError
from ksharp.limits import MAX_DIM, MAX_K, MAX_MODEL_NAME_BYTES

T = TypeVar("T")

MAX_INTEGER = 2**62

Count = Annotated[int, Meta(ge=0, le=MAX_INTEGER)]
Positive = Annotated[int, Meta(ge=1, le=MAX_INTEGER)]
TimeMs = Annotated[int, Meta(ge=-MAX_INTEGER, le=MAX_INTEGER)]
Dim = Annotated[int, Meta(ge=1, le=MAX_DIM)]
UpToMaxK = Annotated[int, Meta(ge=1, le=MAX_K)]
NonNegative = Annotated[float, Meta(ge=0, le=sys.float_info.max)]
AboveZero = Annotated[float, Meta(gt=0, le=sys.float_info.max)]
ModelName = Annotated[str, Meta(max_length=MAX_MODEL_NAME_BYTES)]

to_msgpack = msgspec.msgpack.encode
to_json = msgspec.json.encode


class Unreadable(Exception):
    """A stored value does not match its format. The message is a clause that says how."""


class Versioned(Struct):
    """A format with a schema number. A subclass sets the newest that this release reads."""

    NEWEST: ClassVar[int] = MAX_INTEGER
    schema: Positive

    def __post_init__(self) -> None:
        self.check_schema(self.schema)

    @classmethod
    def check_schema(cls, schema: int) -> None:
        if schema > cls.NEWEST:
            raise Unreadable(
                f"a newer ksharp wrote it (schema {schema}, and this one reads {cls.NEWEST}), so "
                "upgrade this one"
            )


@contextmanager
def reading(subject: str, remedy: str = "") -> Iterator[None]:
    """Turn an Unreadable inside the block into an error for the user."""
    try:
        yield
    except Unreadable as error:
        raise KsharpError(f"{subject} cannot be read: {error}. {remedy}".strip()) from error


def from_msgpack(value: bytes | None, kind: type[T]) -> T:
    return _decode(msgspec.msgpack.decode, "msgpack", value or b"", kind)


def from_json(value: bytes | None, kind: type[T]) -> T:
    return _decode(msgspec.json.decode, "JSON", value or b"", kind)


def from_builtins(value: object, kind: type[T]) -> T:
    return _decode(msgspec.convert, "plain values", value, kind)


def _decode(decode: Callable[..., Any], form: str, value: object, kind: type[T]) -> T:
    try:
        decoded: T = decode(value, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        # A newer schema may have another shape, and is then the real cause.
        with suppress(msgspec.DecodeError, RecursionError):
            if isinstance(kind, type) and issubclass(kind, Versioned):
                kind.check_schema(decode(value, type=Versioned).schema)
        if isinstance(error, msgspec.ValidationError):
            raise Unreadable(str(error)[0].lower() + str(error)[1:200]) from error
        raise Unreadable(f"expected {form} ({error})") from error
    return decoded


def binary(values: ArrayLike, dtype: str = "<f8") -> bytes:
    return np.ascontiguousarray(values, dtype).tobytes()


def array(data: bytes, name: str, shape: tuple[int, ...], most: float, dtype: str = "<f8") -> Any:
    """A read-only view of a binary field, whose values must lie within ±`most`."""
    expected_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    if len(data) != expected_bytes:
        raise Unreadable(f"expected {expected_bytes} bytes as {name!r}, found {len(data)}")
    return bounded(np.frombuffer(data, dtype).reshape(shape), name, most)


def bounded(values: NDArray[Any], name: str, most: float) -> NDArray[Any]:
    # NaN fails both comparisons.
    if values.size and not (float(values.min()) >= -most and float(values.max()) <= most):
        raise Unreadable(f"expected {name!r} to hold finite values up to {most:g}")
    return values


def runs_within(sizes_bytes: ArrayLike, room_bytes: int) -> Iterator[tuple[slice, int]]:
    """Rows in the longest runs that fit, each with its size. A row that cannot is a run alone."""
    totals, start = running_sums(np.asarray(sizes_bytes, np.int64)), 0
    while start < len(totals) - 1:
        end = max(start + 1, int(totals.searchsorted(totals[start] + room_bytes, "right")) - 1)
        yield slice(start, end), int(totals[end] - totals[start])
        start = end
