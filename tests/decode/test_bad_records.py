"""A bad record or row is rejected by reason, and takes no neighbour with it."""

import json
import math

import msgpack
import pytest

from tests.support.records import decode, decoder, reasons

GOOD = [1.0, -2.5]
both_formats = pytest.mark.parametrize(
    ("format_name", "write"),
    [("msgpack", msgpack.packb), ("json", lambda value: json.dumps(value).encode())],
    ids=["msgpack", "json"],
)
bad_vectors = pytest.mark.parametrize(
    ("vector", "reason"),
    [
        ([1.0, math.nan], "not_finite"),
        ([-math.inf, 1.0], "not_finite"),
        ([1e30, 1.0], "out_of_range"),
        ([1.0, "two"], "not_numeric"),
        ([True, 1.0], "not_numeric"),
        ([1.0, None], "not_numeric"),
        ([1.0, [2.0]], "not_numeric"),
        (None, "not_numeric"),
        ("words", "not_numeric"),
        ([1.0, 2.0, 3.0], "wrong_dimension"),
        ([], "wrong_dimension"),
        ([0.0, 0.0], "zero_vector"),
    ],
)


@both_formats
@bad_vectors
@pytest.mark.parametrize("field", [None, "v"])
def test_a_bad_vector_is_rejected_alone(format_name, write, vector, reason, field):
    values = [write({field: one} if field else one) for one in (GOOD, vector, GOOD)]
    decoded = decode(values, format=format_name, field=field, metric="cosine")
    assert decoded.indices.tolist() == [0, 2]
    assert [(one.index, one.reason, one.rows) for one in decoded.rejects] == [(1, reason, ())]


@both_formats
@bad_vectors
def test_a_bad_row_is_rejected_alone(format_name, write, vector, reason):
    decoded = decode([write([vector, GOOD, vector, GOOD])], format=format_name, metric="cosine")
    assert decoded.rows.tolist() == [1, 3]
    [reject] = decoded.rejects
    assert (reject.reason, reject.rows) == (reason, (0, 2))
    assert reject.detail.startswith("row 0: expected")


@both_formats
def test_rows_that_are_bad_in_different_ways_make_one_reject(format_name, write):
    matrix = [GOOD, [math.nan, 0.0], [1.0], GOOD]
    decoded = decode([write(matrix), write(matrix[1:3])], format=format_name)
    assert [(one.reason, one.rows) for one in decoded.rejects] == [
        ("not_finite", (1, 2)),
        ("not_finite", ()),
    ]


@both_formats
def test_damaged_and_empty_values_are_rejects_and_tombstones_are_skips(format_name, write):
    good = write(GOOD)
    decoded = decode([good, b"\xff\xfe", good[:-1], b"", None, good * 2, good], format=format_name)
    assert (decoded.indices.tolist(), decoded.skipped) == ([0, 6], [4])
    assert reasons(decoded) == ["malformed"] * 4


@both_formats
def test_a_wrong_dimension_gives_expected_and_found(format_name, write):
    [reject] = decode([write([0.5] * 3)], dim=128, format=format_name).rejects
    assert reject.detail == "expected 128 numbers, found 3"


@both_formats
def test_a_missing_field_shows_what_is_there(format_name, write):
    [reject] = decode([write({"id": 1, "vec": GOOD})], format=format_name, field="v").rejects
    assert reject.reason == "missing_field"
    assert reject.detail == "expected 'v' for the field v, found a map of 'id', 'vec'"


@both_formats
def test_an_item_without_the_field_is_one_bad_row(format_name, write):
    items = {"data": [{"x": 1, "y": 2}, {"x": 1}, {"x": 1, "y": None}]}
    decoded = decode([write(items)], format=format_name, fields=("data.*.x", "data.*.y"))
    assert decoded.points.vectors.tolist() == [[1, 2]]
    assert [(one.reason, one.rows) for one in decoded.rejects] == [("missing_field", (1, 2))]


def test_json_numbers_beyond_floats():
    values = [b"[1, 1e999]", b"[1, 1%s]" % (b"0" * 30), b"[1, 1%s]" % (b"0" * 400)]
    assert reasons(decode(values, format="json")) == ["not_finite", "out_of_range", "out_of_range"]


def test_ragged_json_is_not_reshaped():
    decoded = decode([b"[[1,2,3],[4]]", b"[[1],2]", b"[[[1],[2]]]"], format="json")
    assert (len(decoded.points), len(decoded.rejects)) == (0, 3)


def test_an_empty_batch():
    decoded = decode([], model_by="key")
    assert (decoded.points.vectors.shape, len(decoded.points.models)) == ((0, 2), 0)


@pytest.mark.parametrize(
    ("value", "settings", "flag"),
    [
        (b"[1.0, 2.0]", {}, "--format (now msgpack)"),
        (msgpack.packb([1.0]), {}, "--dim"),
        (msgpack.packb({"v": GOOD}), {}, "--field"),
        (msgpack.packb(GOOD), {"model_by": "key"}, "--model-by"),
    ],
)
def test_the_hint_names_the_likely_setting(value, settings, flag):
    assert f"check {flag}" in decoder(**settings).hint(decode([value], **settings).rejects)
