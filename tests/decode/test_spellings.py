"""What only a topic can hold. tests/test_admission.py has the spellings that all inputs share."""

import json

import msgpack
import numpy as np
import pytest

from tests.support.records import decode, reasons
from tests.support.spellings import PACKED, VECTOR, packed


def decode_json(*documents, dim=5, **settings):
    return decode([json.dumps(one).encode() for one in documents], dim, format="json", **settings)


@pytest.mark.parametrize(("dtype", "name"), [("bfloat16",) * 2, ("i1", "int8"), ("u1", "uint8")])
def test_narrow_types_are_read_raw_and_from_a_field(dtype, name):
    vector = [3, 100] if name == "uint8" else [3, -100]
    data = packed(dtype, vector)
    assert decode([data], format="raw", dtype=name).points.vectors.tolist() == [vector]
    assert decode([msgpack.packb([data])], field="0", dtype=name).points.vectors.tolist() == [
        vector
    ]


def test_a_path_leads_into_json_that_is_held_as_text():
    inner = json.dumps({"data": json.dumps([{"v": VECTOR}])})
    decoded = decode_json(json.dumps({"payload": inner}), field="payload.data.*.v")
    assert decoded.points.vectors.tolist() == [VECTOR]


def test_named_fields_may_be_text_or_flags():
    decoded = decode_json({"a": " 1.5", "b": True}, dim=2, fields=("a", "b"))
    assert decoded.points.vectors.tolist() == [[1.5, 1]]


def test_connects_decimal_is_named():
    [reject] = decode_json({"a": "A+g="}, dim=1, fields=("a",)).rejects
    assert "decimal.format" in reject.detail


def test_a_buffers_bytes_are_never_taken_for_numbers():
    [reject] = decode_json(PACKED["Node's Buffer"][0], dim=20).rejects
    assert "--dtype" in reject.detail


def test_a_number_with_commas_is_no_vector():
    assert reasons(decode_json("1,5", "(1,234.50)", "1 234", dim=2)) == ["not_numeric"] * 3


@pytest.mark.slow
def test_a_few_bytes_cannot_claim_a_large_matrix():
    empty = {"size": 65_536, "indices": [], "values": []}
    decoded = decode_json([empty] * 1000, dim=65_536, field="*")
    assert (reasons(decoded), len(decoded.points)) == (["too_large"], 0)
    assert reasons(decode_json(empty | {"size": 10**12})) == ["wrong_dimension"]
    assert not np.any(decode_json(empty, dim=65_536).points.vectors)
