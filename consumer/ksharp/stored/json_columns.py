"""JSON objects written a column at a time, which is several times as fast as a row at a time."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from ksharp.stored.codec import to_json


def json_lines(columns: Mapping[str, Any], count: int) -> bytes:
    """A line for each of `count` rows. No line holds another newline, so `splitlines` parts them.

    A column is an array, or one value for all rows. A negative integer and NaN are written as
    null. Bytes are taken to be JSON already.
    """
    row: list[Any] = [b"{"]  # text that all rows share, and between it a list for each column
    for place, (name, column) in enumerate(columns.items()):
        row[-1] += b"," * bool(place) + to_json(name) + b":"
        cells = json_cells(column) if isinstance(column, np.ndarray) else _cell(column)
        if isinstance(cells, bytes):
            row[-1] += cells
        else:
            row += [cells, b""]
    row[-1] += b"}\n"
    pieces = row * count
    for place in range(1, len(row), 2):
        pieces[place :: len(row)] = row[place]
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
    with suppress(TypeError):  # Lists cannot be told apart in this way.
        cells = {value: _cell(value) for value in set(values)}
        return list(map(cells.__getitem__, values))
    return [b"null" if value is None else _cell(value) for value in values]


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
