"""--text-field and --keep: values come through as they are, bounded, and cost no record."""

import json
from unittest.mock import Mock

import msgpack
import numpy as np
import pytest

from ksharp.core import kept
from ksharp.errors import KsharpError
from ksharp.limits import MAX_FIELDS_BYTES, MAX_RECORD_BYTES, MAX_TEXT_BYTES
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


@pytest.mark.parametrize("keep", [("log",), ("log", "data.*.1")])
def test_the_rows_of_a_huge_record_share_its_fields_and_their_room(monkeypatch, keep):
    rows = 17_000
    event = {"data": [[[1.0], row] for row in range(rows)], "log": "x" * 400_000}
    monkeypatch.setattr(kept, "_start", cuts := Mock(wraps=kept._start))
    settings = {"field": "data.*.0", "text_field": "log", "keep": keep}
    points = decode([msgpack.packb(event)], 1, **settings).points
    assert cuts.call_count < 20
    assert len(points) == rows
    assert len(set(map(id, points.texts))) == 1
    assert sum(map(len, points.fields)) <= MAX_RECORD_BYTES
    assert json.loads(points.fields[-1]).get("data.*.1", rows - 1) == rows - 1


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("tags", b"late parcel"),
        ("messages.-1.content", b"Where is it?"),
        ("messages.-3.content", b"Hello"),
        ("messages.-4.content", None),
        ("messages.*.content", b"Hello Where is it?"),
    ],
)
def test_a_list_of_strings_is_joined_and_a_path_can_count_from_the_end(format, path, text):
    messages = [{"content": "Hello"}, {"tool": 1}, {"content": "Where is it?"}]
    event = {"v": [1.0, 2.0], "tags": ["late", " parcel", None], "messages": messages}
    decoded = decode([WRITERS[format](event)], format=format, field="v", text_field=path)
    assert decoded.points.texts.tolist() == [text]


def test_half_a_surrogate_pair_costs_no_record():
    decoded = decode([rb'{"v": [1, 2], "t": "a\ud83d"}'], format="json", field="v", keep=("t",))
    assert fields(decoded) == [{"t": "a?"}]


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
