"""Checked reading of the maps that ksharp stores."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgpack
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ksharp.errors import KsharpError
from ksharp.limits import MAX_MODEL_NAME_BYTES

T = TypeVar("T")

MAX_INTEGER = 2**62


class Unreadable(Exception):
    """A stored value is not what its schema says. The message is a clause about that value."""


@contextmanager
def reading(subject: str, remedy: str = "") -> Iterator[None]:
    """Turn an Unreadable inside the block into an error for the user."""
    try:
        yield
    except Unreadable as error:
        raise KsharpError(f"{subject} cannot be read: {error}. {remedy}".strip()) from error


class Fields:
    """A map whose every value is checked as it is taken."""

    def __init__(self, value: object) -> None:
        if not isinstance(value, dict):
            raise Unreadable(f"expected a map, found {type(value).__name__}")
        self._values: dict[str, Any] = value

    @staticmethod
    def unpack(value: bytes | None) -> "Fields":
        # msgpack refuses any length that the value has not the bytes for.
        try:
            return Fields(msgpack.unpackb(value or b""))
        except (ValueError, TypeError) as error:
            raise Unreadable(f"expected msgpack ({type(error).__name__})") from error

    def check_schema(self, newest: int) -> int:
        """The value's schema number, which must be one that this release reads."""
        schema = self.integer("schema", least=1)
        if schema > newest:
            raise Unreadable(
                f"a newer ksharp wrote it (schema {schema}, and this one reads {newest}), so "
                "upgrade this one"
            )
        return schema

    def has(self, name: str) -> bool:
        return self._values.get(name) is not None

    def take(self, name: str, kind: type[T]) -> T:
        value = self._values.get(name)
        if type(value) is not kind:
            found = type(value).__name__ if name in self._values else "nothing"
            raise Unreadable(f"expected {kind.__name__} as {name!r}, found {found}")
        return value

    def integer(self, name: str, least: int = 0, most: int = MAX_INTEGER) -> int:
        value = self.take(name, int)
        if not least <= value <= most:
            raise Unreadable(f"expected {name!r} from {least} to {most}, found {value}")
        return value

    def number(self, name: str) -> float:
        """A finite number that is not negative. JSON writers may drop a fraction of zero."""
        whole = type(self._values.get(name)) is int
        value = float(self.integer(name, most=10**300)) if whole else self.take(name, float)
        if not 0 <= value < math.inf:
            raise Unreadable(f"expected {name!r} finite and not negative, found {value}")
        return value

    def choice(self, name: str, choices: tuple[str, ...]) -> str:
        value = self.take(name, str)
        if value not in choices:
            raise Unreadable(f"expected {name!r} among {choices}, found {value!r:.80}")
        return value

    def time_ms(self, name: str) -> int:
        return self.integer(name, least=-MAX_INTEGER)

    def model_name(self) -> str:
        name = self.take("model", str)
        if len(name.encode(errors="replace")) > MAX_MODEL_NAME_BYTES:
            raise Unreadable(f"expected a model name of at most {MAX_MODEL_NAME_BYTES} bytes")
        return name

    def map(self, name: str) -> "Fields":
        return Fields(self.take(name, dict))

    def maps(self, name: str) -> list["Fields"]:
        return [Fields(item) for item in self.take(name, list)]

    def integers(self, name: str) -> list[int]:
        return naturals(self.take(name, list), name)

    def array(self, name: str, dtype: str, shape: tuple[int, ...], most: float) -> NDArray[Any]:
        """A read-only view of binary values, none of them larger in size than `most`."""
        data = self.take(name, bytes)
        expected_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        if len(data) != expected_bytes:
            raise Unreadable(f"expected {expected_bytes} bytes as {name!r}, found {len(data)}")
        return bounded(np.frombuffer(data, dtype).reshape(shape), name, most)


def bounded(values: NDArray[Any], name: str, most: float) -> NDArray[Any]:
    # NaN fails both comparisons.
    if values.size and not (float(values.min()) >= -most and float(values.max()) <= most):
        raise Unreadable(f"expected {name!r} to hold finite values up to {most:g}")
    return values


def naturals(values: object, name: str, length: int | None = None) -> list[int]:
    """A list of whole numbers from zero up, of the given length if there is one."""
    if (
        not isinstance(values, list)
        or length not in (None, len(values))
        or not all(type(value) is int and 0 <= value <= MAX_INTEGER for value in values)
    ):
        raise Unreadable(f"expected {name!r} to hold {length or 'only'} whole numbers")
    return values


def binary(values: ArrayLike, dtype: str = "<f8") -> memoryview:
    """The array's bytes for msgpack, without a copy where it has the right layout."""
    return np.ascontiguousarray(values, dtype).reshape(-1).view(np.uint8).data


def pack(values: dict[str, Any]) -> bytes:
    packed: bytes = msgpack.packb(values)
    return packed
