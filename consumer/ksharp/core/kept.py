"""A record's text and kept fields, as bounded bytes. No value of theirs is ever refused."""

import json
import math
from collections.abc import Mapping
from datetime import date, time
from functools import lru_cache, partial
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Ints
from ksharp.core.deferred import Deferred
from ksharp.core.distinct import once_each
from ksharp.core.params import fair_share
from ksharp.core.rejects import Reject
from ksharp.errors import KsharpError
from ksharp.limits import MAX_FIELDS_BYTES, MAX_NESTING, MAX_RECORD_BYTES, MAX_TEXT_BYTES

# Names in `Rows.values`: the text, and what comes before each kept field's own name.
TEXT = "text"
KEPT = "keep:"
_CUT = "…"
_LEAST_VALUE_BYTES = 24
_SCALARS = frozenset({str, int, float, bool, type(None)})

_JSON = msgspec.json.Encoder()


def check_kept_names(names: tuple[str, ...] | None) -> None:
    if names and _least_bytes(names) > MAX_FIELDS_BYTES:
        raise KsharpError(
            f"--keep names {len(names)} fields, too many to fit the {MAX_FIELDS_BYTES} bytes "
            "that a record may keep. Name fewer."
        )


def texts_of(values: NDArray[Any], *, defer: bool = False) -> Any:
    """UTF-8, cut to its limit. A row has None where the record holds no text.

    Under `defer` a deferred column stays so, unless it would hold more memory than its texts may.
    """
    if defer and _may_wait([values], MAX_TEXT_BYTES):
        return Deferred.of(lambda rows: texts_of(values[rows]), len(values), values.nbytes)
    return once_each(_texts, values.tolist())


def fields_of(
    columns: Mapping[str, NDArray[Any]], records: Ints | None = None, *, defer: bool = False
) -> Any:
    """For each row a JSON object, with null for what the record lacks. `defer` is as for texts.

    `records` holds each row's record, ascending. The rows of one share MAX_RECORD_BYTES.
    """
    names, rows = tuple(columns), len(next(iter(columns.values())))
    limits_bytes = _limits_bytes(names, np.arange(rows) if records is None else records)
    uncut = limits_bytes.min(initial=MAX_FIELDS_BYTES) == MAX_FIELDS_BYTES
    if defer and uncut and _may_wait([*columns.values()], MAX_FIELDS_BYTES):
        nbytes = sum(column.nbytes for column in columns.values())
        return Deferred.of(partial(_fields_at, columns), rows, nbytes)
    encoded = [once_each(_json_values, _values(column)).tolist() for column in columns.values()]
    sizes_bytes = sum(np.fromiter(map(len, column), np.int64, rows) for column in encoded)
    rooms_bytes = limits_bytes - _frame_bytes(names)
    by_row: Any = zip(*encoded, strict=True)
    if (sizes_bytes > rooms_bytes).any():
        by_row = map(_fitted, by_row, rooms_bytes.tolist())
    return np.fromiter(map(_template(names).__mod__, by_row), object, rows)


def text_of(value: Any) -> str | None:
    """The whole text that a value holds, if any. A list's strings are joined."""
    if type(value) is str:
        return value.strip() or None
    plain = _plain(value)
    if isinstance(plain, list) and len(plain) == 1:  # as if it were the one row's own value
        return text_of(plain[0])
    if isinstance(plain, list):
        return " ".join(filter(None, (text_of(one) for one in plain if type(one) is str))) or None
    return None if plain is None or isinstance(plain, dict) else text_of(str(plain))


def plain_values(column: NDArray[Any]) -> list[Any]:
    """As values that JSON can hold."""
    return list(map(_plain, _values(column)))


def _may_wait(columns: list[Any], row_bytes: int) -> bool:
    deferred = all(isinstance(column, Deferred) for column in columns)
    return deferred and sum(column.nbytes for column in columns) <= row_bytes * len(columns[0])


def _fields_at(columns: Mapping[str, NDArray[Any]], rows: Ints) -> Any:
    return fields_of({name: column[rows] for name, column in columns.items()})


def _values(column: NDArray[Any]) -> list[Any]:
    # `tolist` would turn times in nanoseconds into integers.
    values: list[Any] = (column.astype(str) if column.dtype.kind in "Mm" else column).tolist()
    return values


def _texts(values: list[Any]) -> list[bytes | None]:
    return list(map(_text, values))


def _text(value: Any) -> bytes | None:
    encoded = (text_of(value) or "").encode(errors="replace")
    if len(encoded) > MAX_TEXT_BYTES:
        encoded = (_start(encoded, MAX_TEXT_BYTES - len(_CUT.encode())) + _CUT).encode()
    return encoded or None


def _json_values(values: list[Any]) -> list[bytes]:
    """Each as JSON of at most MAX_FIELDS_BYTES."""
    plain = values if _SCALARS.issuperset(map(type, values)) else list(map(_plain, values))
    try:
        encoded = _JSON.encode_lines(plain).splitlines()
    except UnicodeEncodeError:
        encoded = list(map(_json, plain))
    if max(map(len, encoded), default=0) <= MAX_FIELDS_BYTES:
        return encoded
    return [_cut(one, MAX_FIELDS_BYTES) for one in encoded]


def _json(plain: Any) -> bytes:
    """Half a surrogate pair has no UTF-8, and becomes a question mark."""
    try:
        return _JSON.encode(plain)
    except UnicodeEncodeError:
        return _JSON.encode(
            json.loads(json.dumps(plain, ensure_ascii=False).encode(errors="replace"))
        )


@lru_cache(maxsize=1)
def _fitted(values: tuple[bytes, ...], room_bytes: int) -> tuple[bytes, ...]:
    """If they are too long together, the longest are cut, so that ids stay whole."""
    share = fair_share(map(len, values), room_bytes)
    return tuple(value if len(value) <= share else _cut_again(value, share) for value in values)


def _cut(value: bytes, limit_bytes: int) -> bytes:
    """JSON that is past the limit becomes a string of its start."""
    if len(value) <= limit_bytes:
        return value
    whole = msgspec.json.decode(value).encode() if value.startswith(b'"') else value
    text = _start(whole, limit_bytes)
    while text and (excess := len(_json(text + _CUT)) - limit_bytes) > 0:
        text = text[: -math.ceil(excess / 6)]  # JSON spells a character in at most 6 bytes
    return _json(text + _CUT)


_cut_again = lru_cache(maxsize=64)(_cut)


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


def _limits_bytes(names: tuple[str, ...], records: Ints) -> Ints:
    """Of each row's object."""
    sizes = np.diff(np.flatnonzero(np.diff(records, prepend=-1)), append=len(records))
    limits: Ints = np.minimum(
        np.maximum(MAX_RECORD_BYTES // sizes, _least_bytes(names)), MAX_FIELDS_BYTES
    )
    return limits.repeat(sizes)


@lru_cache(maxsize=8)
def _template(names: tuple[str, ...]) -> bytes:
    return b"{%b}" % b",".join(_json(name).replace(b"%", b"%%") + b":%b" for name in names)


def _frame_bytes(names: tuple[str, ...]) -> int:
    return len(_template(names) % ((b"",) * len(names)))


def _least_bytes(names: tuple[str, ...]) -> int:
    return _frame_bytes(names) + _LEAST_VALUE_BYTES * len(names)


def _start(encoded: bytes, limit_bytes: int) -> str:
    return encoded[:limit_bytes].decode(errors="ignore")
