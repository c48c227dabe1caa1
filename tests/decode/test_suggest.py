import base64
import shlex

import msgpack
import msgpack_numpy
import numpy as np
import pytest
from orjson import dumps

from ksharp.decode.suggest import suggest
from tests.support.records import decode, record
from tests.support.registry_writers import write_event

VECTOR = [0.1, -2.5, 3.0]
BASE64 = base64.b64encode(np.array(VECTOR, "<f4")).decode()
CHANGE = {"before": {"v": VECTOR}, "after": {"v": "[1,2,3]"}, "op": "u"}


@pytest.mark.parametrize(
    ("value", "flags"),
    [
        (msgpack.packb(VECTOR), "--format msgpack --dim 3"),
        (msgpack.packb([VECTOR] * 5), "--format msgpack --dim 3"),
        (msgpack_numpy.packb({"x": np.ones((5, 3))}), "--format msgpack --field x --dim 3"),
        (dumps({"box": [1, 2], "a.b": VECTOR}), r"--format json --field 'a\.b' --dim 3"),
        (dumps({"id": "0123456789abcdef" * 2, "v": VECTOR}), "--format json --field v --dim 3"),
        (dumps({"data": [{"e": BASE64}]}), "--format json --field 'data.*.e' --dim 3"),
        (dumps({"schema": {}, "payload": CHANGE}), "--format json --field payload.after.v --dim 3"),
        (dumps({"on": True, "a": 1, "b": {"c": 0.5}}), "--format json --fields a,b.c --dim 2"),
        (b"\0\0\0\0\1" + dumps({"v": VECTOR}), "--format json-schema --field v --dim 3"),
    ],
    ids=lambda one: one if isinstance(one, str) else "",
)
def test_the_suggestion_decodes_the_sample(value, flags):
    found = suggest([record(one) for one in (None, b"\xff\xfe", value, value)])
    assert found.flags == flags
    settings = {"format": found.format, "field": found.field, "fields": found.fields}
    assert decode([value], found.dim, **settings).rejects == []


def test_deletes_do_not_outvote_a_vector():
    values = [dumps({**CHANGE, "after": None})] * 5 + [dumps(CHANGE)]
    assert suggest([record(value) for value in values]).field == "after.v"


def test_a_binary_format_is_never_guessed(registry):
    raw = suggest([record(bytes.fromhex("0000803f000020c0"))])
    assert (raw.format, raw.flags) == (None, "")
    assert "--dim 2 as float32" in raw.note
    assert "--format avro" in raw.note
    avro = suggest([write_event(registry, "avro", VECTOR)])
    assert avro.format is None
    assert "schema id, such as 1" in avro.note


def test_a_field_name_stays_text_in_a_shell_and_a_terminal():
    found = suggest([record(dumps({"\x1b[2J": [1] * 9, "$(x) 'y'": VECTOR}))])
    assert shlex.split(found.flags)[3] == "$(x) 'y'"


def test_tombstones_suggest_nothing():
    assert suggest([record(None)]) is None
