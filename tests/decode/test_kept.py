"""--text-field and --keep: values come through as they are, bounded, and cost no record."""

import json

import msgpack
import numpy as np
import pytest

from ksharp.errors import KsharpError
from ksharp.limits import MAX_FIELDS_BYTES, MAX_TEXT_BYTES
from tests.support.records import decode, decoder, record

WRITERS = {"msgpack": msgpack.packb, "json": lambda value: json.dumps(value).encode()}


def fields(decoded):
    return [json.loads(one) for one in decoded.points.fields]


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("value", [2**63 + 1, 1.5, "süß", True, None, ["a"], [], {"b": [1, 2]}])
def test_a_value_is_kept_as_it_is(format, value):
    events = [{"v": [1.0, 2.0], "m": {"a": one}} for one in (value, -1)]
    decoded = decode(map(WRITERS[format], events), format=format, field="v", keep=("m.a", "no"))
    assert fields(decoded) == [{"m.a": value, "no": None}, {"m.a": -1, "no": None}]


def test_headers_and_the_key_serve_records_without_fields():
    value = np.ones(2, "<f4").tobytes()
    records = [record(value, b"k1", [("by", b"\xffann"), ("t", "é".encode())]), record(value)]
    settings = {"keep": ("header:by", "key:"), "text_field": "header:t"}
    decoded = decode(records, format="raw", dtype="float32le", **settings)
    assert fields(decoded)[0] == {"header:by": r"\xffann", "key:": "k1"}
    assert decoded.points.texts.tolist() == ["é".encode(), None]


def test_each_row_of_a_record_has_its_own():
    items = [{"v": [1.0, 2.0], "id": 1}, {"v": [1.0], "id": 2}, {"v": [3.0, 4.0], "id": 3}]
    value = msgpack.packb({"data": items, "tags": list("xyz"), "input": list("abc")})
    decoded = decode([value], field="data.*.v", text_field="input", keep=("data.*.id", "tags"))
    assert decoded.points.texts.tolist() == [b"a", b"c"]
    assert fields(decoded) == [{"data.*.id": n, "tags": list("xyz")} for n in (1, 3)]


def test_long_values_are_cut_and_short_ones_stay_whole():
    event = {"v": [1.0, 2.0], "text": "語" * 9000, "id": "ticket-1", "log": ["\0"] * 9000}
    decoded = decode(
        [msgpack.packb(event)], field="v", text_field="text", keep=("text", "id", "log")
    )
    [text], [kept] = decoded.points.texts, decoded.points.fields
    assert MAX_TEXT_BYTES - 3 <= len(text) <= MAX_TEXT_BYTES
    assert text.decode().endswith("語…")
    assert len(kept) <= MAX_FIELDS_BYTES
    assert json.loads(kept)["id"] == "ticket-1"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"field": "a.v", "keep": ("a",)}, "overlaps the vector"),
        ({"field": "v", "keep": tuple(f"field{n}" for n in range(99))}, "Name fewer"),
        ({"text_field": "text"}, "Set --field or --fields"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(KsharpError, match=message):
        decoder(**settings)
