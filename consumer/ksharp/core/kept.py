"""A record's text and kept fields, as bounded bytes. No value of theirs is ever refused."""

import json
import math
from collections.abc import Mapping
from datetime import date, time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.params import fair_share
from ksharp.core.rejects import Reject
from ksharp.errors import KsharpError
from ksharp.limits import MAX_FIELDS_BYTES, MAX_NESTING, MAX_TEXT_BYTES

# Names in `Rows.values`: the text, and what comes before each kept field's own name.
TEXT = "text"
KEPT = "keep:"
_CUT = "…"
_LEAST_VALUE_BYTES = 24

_dumps = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


def check_kept_names(names: tuple[str, ...] | None) -> None:
    if names and _room_bytes(names) < _LEAST_VALUE_BYTES * len(names):
        raise KsharpError(
            f"--keep names {len(names)} fields, too many to fit the {MAX_FIELDS_BYTES} bytes "
            "that a record may keep. Name fewer."
        )


def texts_of(values: NDArray[Any]) -> NDArray[np.object_]:
    """UTF-8, cut to its limit. A row has None where the record holds no text."""
    return np.array([_text(value) for value in values.tolist()], object)


def fields_of(columns: Mapping[str, NDArray[Any]]) -> NDArray[np.object_]:
    """For each row a JSON object, with null for what the record lacks."""
    rows = zip(*map(plain_values, columns.values()), strict=True)
    return np.array([_object(dict(zip(columns, row, strict=True))) for row in rows], object)


def plain_values(column: NDArray[Any]) -> list[Any]:
    """As values that JSON can hold."""
    # `tolist` would turn times in nanoseconds into integers.
    values = column.astype(str) if column.dtype.kind in "Mm" else column
    return list(map(_plain, values.tolist()))


def _text(value: Any) -> bytes | None:
    text = _plain(value)
    if text is None or isinstance(text, dict | list):
        return None
    encoded = _encoded(str(text).strip())
    if len(encoded) > MAX_TEXT_BYTES:
        encoded = _encoded(_start(encoded, MAX_TEXT_BYTES - len(_CUT.encode())) + _CUT)
    return encoded or None


def _object(fields: dict[str, Any]) -> bytes:
    """If it is too long, the longest values are cut, so that ids stay whole."""
    if len(encoded := _encoded(_dumps(fields))) <= MAX_FIELDS_BYTES:
        return encoded
    sizes = {name: _size_bytes(value) for name, value in fields.items()}
    share = fair_share(sizes.values(), _room_bytes(tuple(fields)))
    cut = {name: _cut(fields[name], share) for name, size in sizes.items() if size > share}
    return _encoded(_dumps(fields | cut))


def _cut(value: Any, limit_bytes: int) -> str:
    text = _start(_encoded(value if isinstance(value, str) else _dumps(value)), limit_bytes)
    while text and (excess := _size_bytes(text + _CUT) - limit_bytes) > 0:
        text = text[: -math.ceil(excess / 6)]  # JSON spells a character in at most 6 bytes
    return text + _CUT


def _plain(value: Any, depth: int = 0) -> Any:
    """What JSON can hold."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, Reject) or depth > MAX_NESTING:
        return None
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist(), depth + 1)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {str(_plain(name)): _plain(item, depth + 1) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value[:MAX_FIELDS_BYTES]]
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _room_bytes(names: tuple[str, ...]) -> int:
    return MAX_FIELDS_BYTES - _size_bytes(dict.fromkeys(names, 0))


def _size_bytes(value: Any) -> int:
    return len(_encoded(_dumps(value)))


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def _start(encoded: bytes, limit_bytes: int) -> str:
    return encoded[:limit_bytes].decode(errors="ignore")
