import json

import msgpack
import numpy as np
import pytest

from ksharp.errors import KsharpError
from tests.support.records import decode, decoder, reasons, record

WRITERS = {"msgpack": msgpack.packb, "json": lambda value: json.dumps(value).encode()}


@pytest.mark.parametrize("format", WRITERS)
def test_other_records_are_skipped_whatever_their_vectors(format):
    events = [
        {"by": "new", "v": [1.0, 2.0], "w": 3},
        {"by": "old", "v": [5.0, 5.0], "w": 1},
        {"by": "old", "v": [5.0, 5.0, 5.0]},
        {"v": "before the field was added"},
        {"by": "new", "v": [5.0, 5.0, 5.0], "w": 1},
        {"by": "new", "v": [[3.0, 4.0]], "w": 7},
    ]
    values = [*map(WRITERS[format], events), b"\xc1", None]
    decoded = decode(values, format=format, field="v", weight_field="w", where=("by=new",))
    assert decoded.points.vectors.tolist() == [[1, 2], [3, 4]]
    assert decoded.points.weights.tolist() == [3, 7]
    assert (decoded.skipped, reasons(decoded)) == ([1, 2, 3, 7], ["wrong_dimension", "malformed"])


@pytest.mark.parametrize(
    ("wanted", "taken"), [("2", [0, 1, 2]), ("true", [3]), (str(2**60), [4]), ("", [6])]
)
def test_a_value_is_compared_as_it_is_written(wanted, taken):
    found = [2, "2", 2.0, True, 2**60, 2**60 + 1, "", None, [2]]
    values = [msgpack.packb({"m": {"n": one}, "v": [0.0, 1.0]}) for one in found]
    assert decode(values, field="v", where=(f"m.n={wanted}",)).indices.tolist() == taken


def test_every_condition_must_hold_and_headers_serve_raw_records():
    value, new = np.ones(2, "<f4").tobytes(), [("model", b"new")]
    records = [record(value, b"a", new), record(value, b"b", new), record(b"odd", b"a")]
    decoded = decode(records, format="raw", dtype="float32le", where=("header:model=new", "key:=a"))
    assert (decoded.indices.tolist(), decoded.skipped, decoded.rejects) == ([0], [1, 2], [])


def test_the_dimension_is_suggested_from_the_records_that_are_taken():
    events = [{"by": "old", "v": [1.0] * 3}] * 5 + [{"by": "new", "v": [1.0] * 7}]
    records = [record(msgpack.packb(event)) for event in events]
    assert {
        len(vector) for vector in decoder(field="v", where=("by=new",)).written_vectors(records)
    } == {7}


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"field": "v", "where": ("by",)}, "FIELD=VALUE"),
        ({"field": "v", "where": ("data.*.by=a",)}, "whole records"),
        ({"where": ("by=a",)}, "--field"),
    ],
)
def test_a_condition_that_cannot_work_is_refused(settings, complaint):
    with pytest.raises(KsharpError, match=complaint):
        decoder(**settings)
