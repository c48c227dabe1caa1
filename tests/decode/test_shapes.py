"""Every shape in which vectors arrive, from the libraries that write it."""

import base64
import json
import pickle

import msgpack
import msgpack_numpy
import numpy as np
import orjson
import pytest

from ksharp.decode.spellings import DTYPES
from ksharp.errors import KsharpError
from tests.support.records import decode, reasons

VECTOR = [1.0, -2.5]
MATRIX = [VECTOR, [3.0, 4.5], [0.0, 8.0]]
UNCHANGED = b"__debezium_unavailable_value"


def pack32(value):
    return msgpack.packb(value, use_single_float=True)


def to_base64(rows, dtype="<f4"):
    return base64.b64encode(np.array(rows, dtype).tobytes()).decode()


def debezium(operation, embedding):
    after = None if embedding is None else {"id": 1, "embedding": embedding}
    return {"before": {"id": 1, "embedding": [9.0, 9.0]}, "after": after, "op": operation}


WRITERS = [
    pytest.param("msgpack", pack32, id="msgpack32"),
    pytest.param("msgpack", msgpack.packb, id="msgpack64"),
    pytest.param("json", orjson.dumps, id="orjson"),
    pytest.param("json", lambda value: json.dumps(value, indent=2).encode(), id="indented"),
]
SHAPES = {
    "bare": (VECTOR, {}, [VECTOR]),
    "integers mixed in": ([1, -2.5], {}, [VECTOR]),
    "matrix": (MATRIX, {}, MATRIX),
    "map": ({"id": 7, "v": VECTOR, "tags": ["v"]}, {"field": "v"}, [VECTOR]),
    "matrix in a map": ({"v": MATRIX}, {"field": "v"}, MATRIX),
    "nested": ({"v": [7.0, 7.0], "a": {"b": {"v": VECTOR}}}, {"field": "a.b.v"}, [VECTOR]),
    "position": (["id", VECTOR], {"field": "1"}, [VECTOR]),
    "dotted name": ({"a.b": VECTOR}, {"field": r"a\.b"}, [VECTOR]),
    "unicode name": ({"größe": VECTOR}, {"field": "größe"}, [VECTOR]),
    "pgvector": ({"v": "[1,-2.5]"}, {"field": "v"}, [VECTOR]),
    "openai lists": ({"data": [{"e": row} for row in MATRIX]}, {"field": "data.*.e"}, MATRIX),
    "openai base64": ({"data": [{"e": "AACAPwAAIMA="}] * 2}, {"field": "data.*.e"}, [VECTOR] * 2),
    "base64 doubles": (to_base64(MATRIX, ">f8"), {"dtype": "float64be"}, MATRIX),
    "connect": ({"schema": {}, "payload": {"v": VECTOR}}, {"field": "payload.v"}, [VECTOR]),
    "debezium": (debezium("u", VECTOR), {"field": "after.embedding"}, [VECTOR]),
    "fields": ({"m": {"y": -2.5}, "x": 1, "z": "?"}, {"fields": ("x", "m.y")}, [VECTOR]),
    "fields of many": (
        {"r": [{"x": x, "y": y} for x, y in MATRIX]},
        {"fields": ("r.*.x", "r.*.y")},
        MATRIX,
    ),
}


@pytest.mark.parametrize(("format_name", "write"), WRITERS)
@pytest.mark.parametrize(("document", "settings", "rows"), SHAPES.values(), ids=SHAPES)
def test_a_shape_yields_its_rows(format_name, write, document, settings, rows):
    decoded = decode([write(document)] * 2, format=format_name, **settings)
    assert decoded.points.vectors.tolist() == rows * 2
    assert decoded.indices.tolist() == [0] * len(rows) + [1] * len(rows)
    assert decoded.rows.tolist() == [*range(len(rows))] * 2
    assert (decoded.rejects, decoded.skipped) == ([], [])


@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f4", "<f8", "u1", ">i2", "<i8"])
@pytest.mark.parametrize("shape", [(2,), (3, 2), (2000, 2)])
def test_msgpack_numpy(dtype, shape):
    array = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
    for value, field in ((array, None), ({"v": array}, "v"), (list(array), None)):
        decoded = decode([msgpack_numpy.packb(value)], field=field)
        assert decoded.points.vectors.tolist() == array.reshape(-1, 2).tolist()


def test_msgpack_numpy_takes_numbers_only_and_never_unpickles(monkeypatch):
    arrays = [np.array([1.0, 2.0], kind) for kind in (object, bool, complex, "U3", "f4,f4")]
    values = [msgpack_numpy.packb(array) for array in arrays]
    monkeypatch.setattr(pickle, "loads", lambda _: pytest.fail("unpickled"))
    assert reasons(decode(values)) == ["not_numeric"] * 5


@pytest.mark.parametrize("name", [name for name in DTYPES if name.startswith("float")])
def test_raw_floats_and_binary_fields(name):
    one, many = (np.array(rows, DTYPES[name]).tobytes() for rows in (VECTOR, MATRIX))
    decoded = decode([one, many, many[:-1], one], format="raw", dtype=name)
    assert decoded.points.vectors.tolist() == [VECTOR, *MATRIX, VECTOR]
    assert [(reject.index, reject.reason) for reject in decoded.rejects] == [(2, "wrong_dimension")]
    assert decode([pack32({"v": many})], field="v", dtype=name).points.vectors.tolist() == MATRIX


def test_the_width_of_binary_floats_is_never_guessed():
    doubles = np.array(VECTOR).tobytes()
    values = [pack32(doubles), pack32(to_base64(VECTOR, "<f8"))]
    assert reasons(decode(values)) == ["not_numeric", "wrong_dimension"]
    with pytest.raises(KsharpError, match="--dtype"):
        decode([doubles], format="raw")


def test_float64_is_never_narrowed():
    fine = [1 + 2**-40, 1e8 + 0.1]
    for value in (msgpack.packb(fine), msgpack.packb([fine]), msgpack_numpy.packb(np.array(fine))):
        assert decode([pack32(VECTOR), value]).points.vectors.tolist() == [VECTOR, fine]
    assert decode([pack32(VECTOR), pack32([2**24 + 1, 0.5])]).points.vectors[1, 0] == 2**24 + 1
    assert decode([orjson.dumps(fine)], format="json").points.vectors.tolist() == [fine]


@pytest.mark.parametrize(("format_name", "write"), WRITERS)
def test_deletes_and_unchanged_columns_are_skipped(format_name, write):
    placeholders = [UNCHANGED.decode(), base64.b64encode(UNCHANGED).decode(), list(UNCHANGED)]
    events = [debezium("d", None), *(debezium("u", one) for one in placeholders)]
    values = [write({"schema": {}, "payload": event}) for event in [*events, None]]
    for dim in (2, 7, 28):  # at 7 and 28, a placeholder has a vector's size
        decoded = decode([*values, None], dim, format=format_name, field="payload.after.embedding")
        assert (len(decoded.points), decoded.rejects) == (0, [])
        assert decoded.skipped == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(("format_name", "write"), WRITERS)
def test_a_null_vector_is_skipped_in_an_update_only(format_name, write):
    shapes = {
        "after.embedding": lambda operation: (
            debezium(operation, 0) | {"after": {"embedding": None}}
        ),
        "embedding": lambda operation: {"embedding": None, "__op": operation},
    }
    for field, event in shapes.items():
        decoded = decode([write(event(one)) for one in "uc"], format=format_name, field=field)
        assert (decoded.skipped, [reject.index for reject in decoded.rejects]) == ([0], [1])


@pytest.mark.parametrize(("format_name", "write"), WRITERS)
def test_a_flattened_delete_is_not_counted_again(format_name, write):
    values = [write({"v": VECTOR, "__deleted": flag}) for flag in ("true", "false", True)]
    decoded = decode(values, format=format_name, field="v")
    assert (decoded.indices.tolist(), decoded.skipped) == ([1], [0, 2])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"field": "a..b"}, "field path"),
        ({"field": "a.*.b.*"}, "at most one"),
        ({"field": "a", "fields": ("x", "y")}, "exclude each other"),
        ({"fields": ("x", "y", "z")}, "--dim is 2, but --fields names 3"),
        ({"fields": ("r.*.x", "y")}, "every path or in none"),
        ({"format": "raw", "dtype": "float32le", "field": "v"}, "has no fields"),
        ({"weight_field": "w"}, "Set --field"),
        ({"format": "avro"}, "needs --registry-url"),
        ({"format": "avro", "registry_url": "registry:8081"}, "must start with http"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(KsharpError, match=message):
        decode([], **settings)
