import base64
import shlex

import msgpack
import msgpack_numpy
import numpy as np
import pytest
from orjson import dumps

from ksharp.decode.suggest import EMBEDDING_MODEL, suggest
from tests.support.records import decode, record
from tests.support.registry_writers import write_event
from tests.support.spellings import PACKED, SPELLINGS, in_base64

VECTOR = [0.1, -2.5, 3.0]
BASE64 = base64.b64encode(np.array(VECTOR, "<f4")).decode()
UNIT = np.random.default_rng(0).normal(size=64) / 8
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
        (dumps({"input_ids": [1] * 9, "v": VECTOR}), "--format json --field v --dim 3"),
        (dumps({"size": [1.5, 2], "emb": VECTOR}), "--format json --field emb --dim 3"),
        (dumps({"f": SPELLINGS["Spark's sparse"]}), "--format json --field f --dim 5"),
        (dumps(dumps({"v": "{1,2.5}"}).decode()), "--format json --field v --dim 2"),
        (dumps(["id", VECTOR]), "--format json --field 1 --dim 3"),
        (dumps({"a": "1.5", "b": "2"}), "--format json --fields a,b --dim 2"),
        (dumps(PACKED["Node's Buffer"][0]), "--format json --dim 5 --dtype float32le"),
        (dumps(in_base64("bfloat16", UNIT)), "--format json --dim 64 --dtype bfloat16"),
        (dumps(in_base64("<f2", UNIT)), "--format json --dim 64 --dtype float16le"),
        (dumps(in_base64("<f4", UNIT)), "--format json --dim 64"),
        (dumps(in_base64("<f8", UNIT)), "--format json --dim 64 --dtype float64le"),
        (dumps(in_base64("<f8", [1, 2])), "--format json --dim 2 --dtype float64le"),
    ],
    ids=lambda one: one if isinstance(one, str) else "",
)
def test_the_suggestion_decodes_the_sample(value, flags):
    found = suggest([record(one) for one in (None, b"\xff\xfe", value, value)])
    assert found.flags == flags
    settings = {"format": found.format, "field": found.field, "fields": found.fields}
    assert decode([value], found.dim, dtype=found.dtype, **settings).rejects == []


@pytest.mark.parametrize(
    ("document", "offers"),
    [
        ({"a": VECTOR, "b": [0.5] * 9}, "--field b --dim 9; or --field a --dim 3"),
        ({"features": [7] * 9, "out": [0.5] * 8}, "--field out --dim 8; or --field features"),
        ({"at": [59.9, 10.7], **dict.fromkeys("abcde", 0.5)}, "--fields a,b,c,d,e --dim 5"),
        ({"title_emb": VECTOR, "body_emb": VECTOR}, "--field title_emb --dim 3; or --field body"),
        ({"price": "A+g="}, "decimal.format=NUMERIC"),
        ({"tokenIds": [1, 2], "x": 1.5}, "--field tokenIds --dim 2; or --fields x --dim 1"),
        ({"embedding": in_base64("i1", range(-128, 128, 8))}, "32 numbers as --dtype int8"),
    ],
)
def test_in_doubt_the_choices_are_offered_and_none_is_made(document, offers):
    found = suggest([record(dumps(document))])
    assert found.dim is None
    assert offers in found.note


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


def flags_for(documents):
    return suggest([record(dumps(document)) for document in documents]).flags


TEXT = "Where is my parcel?"
EMBEDDING = np.random.default_rng(1).normal(size=384)


@pytest.mark.parametrize(
    ("document", "more"),
    [
        ({"v": EMBEDDING.tolist(), "body": TEXT}, " --metric cosine --text-field body"),
        ({"v": (EMBEDDING / np.linalg.norm(EMBEDDING)).tolist()}, " --metric cosine"),
        ({"v": in_base64("<f4", EMBEDDING), "t": "包裹在哪里"}, " --metric cosine --text-field t"),
        ({"v": EMBEDDING.tolist(), "host": "db-1", "at": "2025-06-01 12:00"}, ""),
        ({"v": list(range(384)), "caption": TEXT}, " --text-field caption"),
    ],
    ids=["text", "unit", "base64", "readings", "pixels"],
)
def test_embeddings_get_cosine_and_their_text(document, more):
    assert flags_for([document]) == f"--format json --field v --dim 384{more}"


@pytest.mark.parametrize(
    ("document", "path"),
    [
        ({"id": 7, "priority": 2, "customer": "Ann Lee of Oslo and Bergen", "text": TEXT}, "text"),
        ({"tag_ids": [1, 2], "ticket": {"subject": "[urgent] " + TEXT}}, "ticket.subject"),
        ({"messages": [{"role": "user", "content": TEXT}]}, "'messages.*.content'"),
        ({"lines": [TEXT, TEXT]}, "lines"),
    ],
)
def test_records_of_text_get_a_model(document, path):
    assert flags_for([document]) == f"--format json --text-field {path} --embed {EMBEDDING_MODEL}"


def test_bare_text_gets_a_model():
    assert suggest([record(TEXT.encode())]).flags == f"--format text --embed {EMBEDDING_MODEL}"


def metric(name, **fields):
    return {"fields": fields, "name": name, "tags": {"host": "a"}, "timestamp": 1767225600}


def otlp(cpu):
    points = [{"timeUnixNano": "1767225600000000000", "asDouble": cpu}], [{"asInt": "5"}]
    metrics = [{"name": "m", "gauge": {"dataPoints": one}} for one in points]
    return {"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]}


@pytest.mark.parametrize(
    ("documents", "where", "vectors"),
    [
        ([metric("cpu", user=1, system=2), metric("mem", used=3)], ("name=cpu",), [[1, 2]]),
        ([metric("cpu", user=1, steal=2), metric("cpu", user=3)], (), [[1], [3]]),
        ([otlp(0.5), otlp(0.25)], (), [[0.5, 5], [0.25, 5]]),
    ],
    ids=["kinds", "optional", "otlp"],
)
def test_the_suggested_readings_reject_no_record(documents, where, vectors):
    values = list(map(dumps, documents))
    found = suggest(list(map(record, values)))

    decoded = decode(values, found.dim, format="json", fields=found.fields, where=found.where)

    assert found.where == where
    assert decoded.rejects == []
    assert decoded.points.vectors.tolist() == vectors


@pytest.mark.parametrize(
    ("name", "value_at", "fields"),
    [
        ("sent", lambda i: 37 * i, ("cpu",)),
        ("energy", lambda i: i // 4 * 0.3, ("cpu",)),
        ("sent", lambda i: 37 * i % 100, ("cpu", "sent")),
        ("errors_total", lambda _: 0, ("cpu", "errors_total")),
    ],
)
def test_a_field_that_only_rises_is_named_and_left_out(name, value_at, fields):
    found = suggest([record(dumps({"cpu": i % 7, name: value_at(i)})) for i in range(40)])
    assert found.fields == fields
    assert (f"without {name}" in found.note) == (name not in fields)
