"""JSON records."""

import json
from typing import Any

import msgspec

from ksharp.core.rejects import Reject
from ksharp.decode.ports import Format, Syntax
from ksharp.decode.rejects import MAX_RECORD_ROWS, MAX_RECORD_VALUES, too_deep, too_many
from ksharp.runtime.records import Record


def parse_json(value: bytes) -> Any:
    if len(value) > MAX_RECORD_ROWS:
        if value.count(b"[") + value.count(b"{") > 2 * MAX_RECORD_ROWS:
            raise too_many("arrays and maps", 2 * MAX_RECORD_ROWS)
        if len(value) > MAX_RECORD_VALUES and value.count(b",") >= MAX_RECORD_VALUES:
            raise too_many("values", MAX_RECORD_VALUES)
    return load_json(value)


def load_json(value: bytes) -> Any:
    """With no limit on its size."""
    try:
        return msgspec.json.decode(value)
    except (ValueError, RecursionError):
        return _parse_leniently(value)


def _parse_leniently(value: bytes) -> Any:
    """Python writes NaN and Infinity. They cost the row that holds them, not the whole record."""
    try:
        return json.loads(value.decode("utf-8-sig"))
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise Reject("malformed", f"expected JSON, found an error: {error}") from None


class JsonFormat(Format):
    syntax: Syntax = "json"

    def parse(self, value: bytes, record: Record) -> Any:
        return parse_json(value)
