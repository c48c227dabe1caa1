"""msgpack to plain values, with msgpack-numpy's arrays, in bounded memory."""

import math
import re
from typing import Any

import msgpack
import numpy as np

from ksharp.core.rejects import Reject
from ksharp.decode.rejects import MAX_RECORD_ROWS, MAX_RECORD_VALUES, too_deep, too_many

# Below this size, nothing that a record's headers can claim adds up to much.
_HARMLESS_BYTES = 2048
_NUMPY_KEY = msgpack.packb(b"nd")


def parse_msgpack(value: bytes) -> Any:
    try:
        if len(value) > _HARMLESS_BYTES:
            return _parse_large(value)
        if _NUMPY_KEY in value:
            return msgpack.unpackb(value, strict_map_key=False, object_hook=_from_numpy)
        return msgpack.unpackb(value, strict_map_key=False)
    except msgpack.StackError:
        raise too_deep() from None
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        if len(value) > MAX_RECORD_ROWS and "exceeds max" in str(error):
            raise too_many("items in an array or map", MAX_RECORD_ROWS) from None
        raise Reject(
            "malformed",
            f"expected one msgpack value, found {len(value)} bytes from {value[:8].hex(' ')}",
        ) from None


def _parse_large(value: bytes) -> Any:
    # msgpack allocates what a header claims. A dry run shows that the items are really there.
    dry_run = msgpack.Unpacker(max_buffer_size=len(value), read_size=len(value))
    dry_run.feed(value)
    dry_run.skip()
    budget = _Budget()
    return msgpack.unpackb(
        value,
        strict_map_key=False,
        max_array_len=MAX_RECORD_ROWS,
        max_map_len=MAX_RECORD_ROWS,
        list_hook=budget.spend,
        object_hook=lambda fields: _from_numpy(budget.spend(fields)),
    )


class _Budget:
    def __init__(self) -> None:
        self._containers = 0
        self._values = 0

    def spend(self, container: Any) -> Any:
        self._containers += 1
        self._values += len(container)
        if self._containers > 2 * MAX_RECORD_ROWS:
            raise too_many("arrays and maps", 2 * MAX_RECORD_ROWS)
        if self._values > MAX_RECORD_VALUES:
            raise too_many("values", MAX_RECORD_VALUES)
        return container


def _from_numpy(fields: dict[Any, Any]) -> Any:
    """msgpack-numpy's own decoder unpickles object arrays. This leaves all but numbers as maps."""
    code, data, shape = fields.get(b"type"), fields.get(b"data"), fields.get(b"shape", [])
    if b"nd" not in fields or type(data) is not bytes or type(shape) is not list:
        return fields
    if type(code) is not str or not re.fullmatch(r"[<>|](?:f[248]|[iu][1248])", code):
        return fields
    if len(shape) > 8 or not all(type(side) is int and side >= 0 for side in shape):
        return fields
    numbers = np.frombuffer(data, code)
    if math.prod(shape) != len(numbers):
        raise ValueError("the shape does not fit the data")
    return numbers.reshape(shape) if shape else numbers.item()
