"""JSON objects written a column at a time, which is several times as fast as a row at a time."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray

from ksharp.stored.codec import to_json

_ENCODER = msgspec.json.Encoder()


def json_lines(columns: Mapping[str, Any], count: int) -> bytes:
    """A line for each of `count` rows. No line holds another newline, so `splitlines` parts them.

    A column is an array, or one value for all rows. A negative integer and NaN are written as
    null. Bytes are taken to be JSON already.
    """
    row: list[Any] = [b"{"]
    for place, (name, column) in enumerate(columns.items()):
        cells = json_cells(column) if isinstance(column, np.ndarray) else _cell(column)
        row += [b"," * bool(place) + to_json(name) + b":", cells]
    return interleaved([*row, b"}\n"], count)


def interleaved(row: list[bytes | list[bytes]], count: int) -> bytes:
    """`count` rows, each made of these pieces. A list holds a piece for each row."""
    joined: list[Any] = [b""]  # text that all rows share, and between it the lists
    for piece in row:
        if isinstance(piece, bytes):
            joined[-1] += piece
        else:
            joined += [piece, b""]
    pieces = joined * count
    for place in range(1, len(joined), 2):
        pieces[place :: len(joined)] = joined[place]
    return b"".join(pieces)


def json_cells(column: NDArray[Any]) -> list[bytes] | bytes:
    """Each value as JSON, or the one that they all have."""
    if not len(column):
        return []
    if column.dtype != object:
        return _number_cells(np.ascontiguousarray(column))
    values = column.tolist()
    if values[-1] is values[0] and values.count(values[0]) == len(values):
        return _cell(values[0])
    kinds = set(map(type, values))
    if bytes not in kinds:
        return _ENCODER.encode_lines(values).split(b"\n")[:-1]
    return values if len(kinds) == 1 else list(map(_cell, values))


def _number_cells(numbers: NDArray[Any]) -> list[bytes] | bytes:
    if numbers[0] == numbers[-1] >= 0 and (numbers == numbers[0]).all():
        return to_json(numbers[0].item())
    cells = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
    if numbers.dtype.kind == "i":
        for row in np.flatnonzero(numbers < 0).tolist():
            cells[row] = b"null"
    return cells


def _cell(value: Any) -> bytes:
    return value if type(value) is bytes else to_json(value)
