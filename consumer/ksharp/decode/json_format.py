"""JSON records."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ksharp.core.admit import Rows
from ksharp.core.rejects import Reject
from ksharp.decode.rejects import MAX_RECORD_ROWS, MAX_RECORD_VALUES, too_deep, too_many
from ksharp.runtime.records import Record

# pysimdjson, which reads an array of numbers without making an object of each, has no newer wheels.
_HAS_SIMDJSON = sys.version_info < (3, 14)
if _HAS_SIMDJSON:
    import simdjson
else:
    import orjson

# simdjson reserves 14 times the size of its largest input, and keeps it.
_SIMD_BYTES = 2 * 2**20
_MATRIX_END = re.compile(rb"\]\s*\]")


class JsonSyntax:
    """Not for use on two threads at once: it reuses the parser's buffers."""

    def __init__(self) -> None:
        self._parser = simdjson.Parser(_SIMD_BYTES) if _HAS_SIMDJSON else None

    def parse(self, value: bytes) -> Any:
        if len(value) > MAX_RECORD_ROWS:
            _check_counts(value)
        try:
            return self._parser.parse(value, True) if self._parser else orjson.loads(value)
        except (ValueError, RuntimeError):
            return _parse_leniently(value)

    def literal(self, text: str) -> bytes:
        return json.dumps(text, ensure_ascii=False).encode()

    def extents(self, values: Sequence[bytes], key: str) -> list[tuple[int, int] | None]:
        search = re.compile(re.escape(self.literal(key)) + rb"\s*:\s*(\[)(\s*\[)?").search
        extents: list[tuple[int, int] | None] = []
        for value in values:
            end = 0
            if opening := search(value):
                start = opening.start(1)
                if not opening[2]:
                    end = value.find(b"]", start) + 1
                elif closing := _MATRIX_END.search(value, start):
                    end = closing.end()
            extents.append((start, end) if end else None)
        return extents

    def stencil(self, value: bytes, start: int, end: int) -> None:
        """JSON's numbers have no fixed width."""


def _check_counts(value: bytes) -> None:
    if value.count(b"[") + value.count(b"{") > 2 * MAX_RECORD_ROWS:
        raise too_many("arrays and maps", 2 * MAX_RECORD_ROWS)
    if len(value) > MAX_RECORD_VALUES and value.count(b",") >= MAX_RECORD_VALUES:
        raise too_many("values", MAX_RECORD_VALUES)


def _parse_leniently(value: bytes) -> Any:
    """Python writes NaN and Infinity. They cost the row that holds them, not the whole record."""
    try:
        return json.loads(value.decode("utf-8-sig"))
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise Reject("malformed", f"expected JSON, found an error: {error}") from None


class JsonFormat:
    def __init__(self, dim: int) -> None:
        self._json = JsonSyntax()
        self.syntax = self._json if _HAS_SIMDJSON else None
        self._dim = dim
        self._parser: Any = simdjson.Parser(_SIMD_BYTES) if _HAS_SIMDJSON else None

    def parse(self, value: bytes, record: Record) -> Any:
        return self._json.parse(value)

    def plain(self, values: Sequence[bytes]) -> list[Rows]:
        if not _HAS_SIMDJSON:
            return []
        by_size: defaultdict[int, dict[int, Any]] = defaultdict(dict)
        for member, value in enumerate(values):
            try:
                numbers = self._numbers(value) if value.startswith(b"[") else None
            except (ValueError, TypeError, RuntimeError, Reject):
                continue
            if numbers is not None:
                by_size[numbers.size][member] = numbers
        return [
            Rows.of(
                np.frombuffer(bytearray().join(alike.values())).reshape(-1, self._dim),
                np.fromiter(alike, np.int64, len(alike)),
            )
            for alike in by_size.values()
        ]

    def _numbers(self, value: bytes) -> Any:
        """`as_buffer` flattens whatever it is given, so the brackets vouch for the shape."""
        if len(value) > MAX_RECORD_ROWS:
            _check_counts(value)
        array = self._parser.parse(value)
        if value.find(b"[", 1) < 0:
            return array.as_buffer(of_type="d") if len(array) == self._dim else None
        if len(array) != value.count(b"[") - 1 or len(array) > MAX_RECORD_ROWS:
            return None
        regular = all(type(row) is simdjson.Array and len(row) == self._dim for row in array)
        return array.as_buffer(of_type="d") if regular else None
