"""The reject record, and the schemas of what is read and rejected."""

import base64
import json
import math
from typing import get_args

import msgpack
import numpy as np
import pytest

from ksharp.core.rejects import Reject, RejectReason
from ksharp.stored.rejects import read_reject, reject_output
from ksharp.stored.vectors import pack_vectors
from tests.support.records import decode, record
from tests.support.schemas import SCHEMAS, validate

MALFORMED = Reject("malformed", "expected this, found that")


def as_json(output):
    key, value = (part and base64.b64encode(part).decode() for part in (output.key, output.value))
    headers = {name: text.decode() for name, text in output.headers}
    return {"key": key or None, "value": value or None, "headers": headers}


def ours(headers):
    return {name: text for name, text in headers.items() if name.startswith("ksharp.")}


def rejected(source, reject=MALFORMED, limit_bytes=10**6):
    """As it is read back, once it is shown to fit its limit and its schema."""
    output = reject_output("rejects", source, reject, limit_bytes)
    parts = [output.key, output.value, *(part for header in output.headers for part in header)]
    assert sum(len(part or b"") for part in parts) <= limit_bytes
    validate(ours(as_json(output)["headers"]), "reject")
    return read_reject(record(output.value, output.key, output.headers))


def example_reject():
    value = msgpack.packb([[1.0, -2.5], [1.0, math.nan]], use_single_float=True)
    source = record(value, b"sensor-1", [("trace", b"abc")], offset=42)
    return reject_output("rejects", source, decode([source]).rejects[0], 10**6)


@pytest.mark.parametrize(("key", "value"), [(b"\xffk", b"\xff\xfe"), (None, b""), (b"", b"x")])
def test_a_reject_keeps_the_record_and_says_why_and_whence(key, value):
    back = rejected(record(value, key, offset=7))
    assert (back.key, back.value, back.truncated, back.rows) == (key, value, (), None)
    assert (back.reason, back.detail) == (MALFORMED.reason, MALFORMED.detail)
    assert (back.topic, back.partition, back.offset) == ("vectors", 0, 7)


@pytest.mark.parametrize(
    ("key_bytes", "value_bytes", "truncated"),
    [
        (10, 700, ("headers",)),
        (10, 5000, ("value", "headers")),
        (5000, 9, ("key", "value", "headers")),
    ],
)
def test_what_does_not_fit_is_cut_and_named(key_bytes, value_bytes, truncated):
    source = record(b"v" * value_bytes, b"k" * key_bytes, [("own", b"h" * 500)])
    back = rejected(source, limit_bytes=1200)
    assert back.truncated == truncated
    assert source.value().startswith(back.value)
    assert len(back.key + back.value) > 700


def test_rows_are_ranges_and_a_long_list_is_cut_at_a_whole_row():
    assert rejected(record(b"v"), Reject("not_finite", "", 0, (0, 4, 5, 6, 9))).rows == "0,4-6,9"
    rows = tuple(range(0, 200_000, 2))
    back = rejected(record(b"v"), Reject("not_finite", "é" * 9000, 0, rows), limit_bytes=32_000)
    listed = tuple(map(int, back.rows.split(",")))
    assert (listed, back.truncated, back.value) == (rows[: len(listed)], ("rows",), b"v")


def test_a_replayed_reject_carries_only_its_new_notes():
    first = example_reject()
    again = reject_output("rejects", record(first.value, first.key, first.headers), MALFORMED, 9999)
    headers = as_json(again)["headers"]
    assert (headers["trace"], headers["ksharp.offset"]) == ("abc", "0")
    assert "ksharp.rows" not in headers


def test_a_foreign_record_is_no_reject():
    assert read_reject(record(b"v", headers=[("ksharp.reason", None)])) is None


def test_the_frozen_reject_is_what_is_written():
    frozen = json.loads((SCHEMAS / "examples/reject.v1.json").read_text())
    validate(ours(frozen["headers"]), "reject")
    assert frozen == as_json(example_reject())


def test_the_schema_and_the_docs_list_every_reason():
    schema = json.loads((SCHEMAS / "reject.schema.json").read_text())
    listed = schema["properties"]["ksharp.reason"]["enum"]
    assert tuple(listed) == get_args(RejectReason)
    page = (SCHEMAS.parent / "docs/reference/input-records.md").read_text()
    assert [reason for reason in listed if f"`{reason}`" not in page] == []


def test_the_frozen_vector_opens_and_produced_ones_fit_the_schema():
    frozen = (SCHEMAS / "examples/vector.v1.msgpack").read_bytes()
    assert decode([frozen]).points.vectors.tolist() == [[1.0, -2.5]]
    for value in (frozen, *pack_vectors(np.eye(2)), *pack_vectors(np.eye(2) / 3, 2)):
        validate(msgpack.unpackb(value), "vector")
