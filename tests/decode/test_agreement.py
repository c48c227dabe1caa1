"""Properties of every decoder, on mixed, odd and damaged batches."""

import json
import random

import msgpack
import msgpack_numpy
import numpy as np
import pytest

from ksharp.core.forgetting import Forgetting
from ksharp.decode.suggest import suggest
from tests.decode.fuzzing import check, damage, random_value, read_slowly
from tests.support.records import decode, decoder, record
from tests.support.registry_writers import Reading, write_event, write_protobuf

COLUMNS = {
    "weight_field": "w",
    "time_field": "t",
    "forgetting": Forgetting(half_life_ms=1000),
    "model_by": "field:m",
}
SETTINGS = [
    {"format": "raw", "dtype": "float32le"},
    *(
        {"format": name, **more}
        for name in ("msgpack", "json")
        for more in ({}, {"field": "v"}, {"field": "after.v", **COLUMNS})
    ),
]


@pytest.mark.parametrize("dim", [1, 3, 16])
@pytest.mark.parametrize("settings", SETTINGS, ids=lambda one: f"{one['format']}-{len(one)}")
def test_fast_paths_agree_with_the_general_one(settings, dim):
    rng = random.Random(dim)
    for _ in range(8):
        values = (
            random_value(rng, settings["format"], dim, settings.get("field")) for _ in range(80)
        )
        records = [record(value) for value in values]
        decoded = check(decoder(dim, **settings), records)
        assert len(decoded.points)
        assert decoded.rejects
        assert suggest(records)


@pytest.mark.parametrize("format_name", ["avro", "protobuf", "json-schema"])
def test_damaged_registry_records_never_raise(registry, format_name):
    rng = random.Random(0)
    sound = [write_event(registry, format_name, [1.0, 2.0], header) for header in (False, True)]
    sound.append(write_protobuf(registry, Reading(rows=[{"values": [1]}], at={"seconds": 1})))
    records = [
        record(damage(rng, one.value(), share=0.6), headers=one.headers() or ())
        for one in rng.choices(sound, k=400)
    ]
    subject = decoder(format=format_name, field="embedding", registry_url=registry.url)
    decoded = check(subject, records)
    assert len(decoded.points)
    assert decoded.rejects


@pytest.mark.parametrize(
    ("value", "vectors"),
    [
        (b'{"v": [1, 2], "v": [3, 4]}', [[3, 4]]),
        (b'{"v": [1, 2], "\\u0076": [3, 4]}', [[3, 4]]),
        (b'{"a": {"v": [1, 2]}, "v": [3, 4]}', [[3, 4]]),
        (b'{"v": [1, 2].0}', []),
    ],
)
def test_a_decoy_does_not_fool_the_scanner(value, vectors):
    decoded = check(decoder(format="json", field="v"), [record(value)])
    assert decoded.points.vectors.tolist() == vectors


@pytest.mark.parametrize(
    ("settings", "write"),
    [
        ({}, lambda rows: msgpack.packb(rows, use_single_float=True)),
        ({}, msgpack.packb),
        ({}, lambda rows: msgpack_numpy.packb(np.array(rows))),
        ({"field": "v"}, lambda rows: msgpack.packb({"id": "x" * len(str(rows)), "v": rows})),
        ({"format": "json"}, lambda rows: json.dumps(rows).encode()),
        ({"format": "json", "field": "v"}, lambda rows: json.dumps({"v": rows}).encode()),
    ],
)
@pytest.mark.parametrize("shape", [(20,), (3, 20), (16, 20)])
def test_sound_records_need_no_general_reader(settings, write, shape):
    values = [write(rows) for rows in np.random.default_rng(0).normal(size=(50, *shape)).tolist()]
    values[0], values[30] = b"\xff", write([True] * 20)
    assert read_slowly(decoder(20, **settings), [*map(record, values)]) == [0, 30]


@pytest.mark.parametrize(
    "extra", [{}, {"__deleted": "nope"}, {"__deleted": False}, {"n": np.ones(1)}]
)
def test_no_flipped_bit_parts_the_two_paths(extra):
    fields = {"id": 7, "m": {"on": True, "v": [0.5, 2.0], "at": 2**40}, "a": "text", "é": "é"}
    sound = msgpack_numpy.packb({**fields, "w": [1], **extra}, use_single_float=True)
    flipped = [
        sound[:place] + bytes([sound[place] ^ 1 << bit]) + sound[place + 1 :]
        for place in range(len(sound))
        for bit in range(8)
    ]
    values = [sound, sound.replace(b"nope", b"true"), *flipped]
    check(decoder(field="m.v"), [record(value) for value in values])


def test_integers_do_not_widen_a_float32_batch():
    values = [msgpack.packb([x, 0.5], use_single_float=True) for x in (0.25, 1, 0.75)]
    values.append(msgpack_numpy.packb(np.ones(2, "f4")))
    assert decode(values).points.vectors.dtype == np.float32
