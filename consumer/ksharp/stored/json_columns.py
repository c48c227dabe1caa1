"""JSON objects written a column at a time, which is several times as fast as a row at a time."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import orjson

from ksharp.core.kernels import loops, numpy_loops
from ksharp.stored.codec import to_json

_ENCODER = msgspec.json.Encoder()
_SHARED = -1


class Cells(NamedTuple):
    """A column's text, with a byte between its cells. Without that, one text for all rows."""

    text: bytes
    separator: int = _SHARED


def json_lines(columns: Mapping[str, Any], count: int) -> bytes:
    """A line for each of `count` rows. No line holds another newline.

    A column is an array, or one value for all rows. A negative integer and NaN are written as
    null. Bytes are taken to be JSON already.
    """
    row = [Cells(b"{")]
    for place, (name, column) in enumerate(columns.items()):
        row += [Cells(b"," * bool(place) + to_json(name) + b":"), json_cells(column)]
    return interleaved([*row, Cells(b"}\n")], count)


def interleaved(row: Sequence[Cells], count: int) -> bytes:
    """`count` rows, each made of its cell from every column in turn."""
    joined = [Cells(b"")]
    for cells in row:
        if cells.separator == joined[-1].separator == _SHARED:
            cells = Cells(joined.pop().text + cells.text)
        joined.append(cells)
    if count and loops.backend is not numpy_loops:
        return bytes(loops.backend.interleave(tuple(joined), count))
    pieces = [text for text, _ in joined] * count
    for place, (text, separator) in enumerate(joined):
        if count and separator != _SHARED:
            pieces[place :: len(joined)] = text.split(bytes([separator]))
    return b"".join(pieces)


def json_cells(column: Any) -> Cells:
    if not isinstance(column, np.ndarray):
        return Cells(_cell(column))
    if not len(column):
        return Cells(b"")
    if column.dtype != object:
        alike = column[0] == column[-1] and (column == column[0]).all()
        numbers, whole = column[:1] if alike else column, column.dtype.kind == "i"
        numbers = np.ascontiguousarray(numbers.clip(min=-1) if whole else numbers)
        text = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
        text = text.replace(b"-1", b"null") if whole else text
        return Cells(text, _SHARED if alike else ord(","))
    values = column.tolist()
    if values[-1] is values[0] and values.count(values[0]) == len(values):
        return Cells(_cell(values[0]))
    kinds = set(map(type, values))
    if bytes not in kinds:
        return Cells(_ENCODER.encode_lines(values)[:-1], ord("\n"))
    return Cells(b"\n".join(values if len(kinds) == 1 else map(_cell, values)), ord("\n"))


def _cell(value: Any) -> bytes:
    return value if type(value) is bytes else to_json(value)
