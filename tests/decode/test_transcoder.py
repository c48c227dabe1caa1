"""Avro and Protobuf of every type read alike on the compiled path and on the general one."""

import random
from datetime import UTC, date, datetime, time
from decimal import Decimal

import numpy as np
import pytest
from google.protobuf import descriptor_pool, message_factory, timestamp_pb2, wrappers_pb2

from ksharp.decode.protobuf import _add_imports
from ksharp.decode.protoc import compile_text
from tests.decode.fuzzing import ROUNDS, check, damage, read_slowly
from tests.support.records import decoder, record
from tests.support.registry_writers import write_avro, write_protobuf

native = pytest.importorskip("ksharp.core._native", reason="install with a C compiler")

AT = datetime(2024, 5, 6, 7, 8, 9, 123_000, UTC)
PLACE = {"type": "record", "name": "Place", "fields": [{"name": "x", "type": ["null", "double"]}]}
AVRO = {  # by name, a type and a value
    "v": ({"type": "array", "items": "float"}, [1.5, -2.0]),
    "wide": ({"type": "array", "items": ["double", "long"]}, [0.1, 2**40]),
    "place": (PLACE, {"x": 0.25}),
    "places": ({"type": "map", "values": "Place"}, {"é": {"x": None}, "b": {"x": 1.0}}),
    "on": ("boolean", True),
    "count": ("int", -70_000),
    "text": (["null", "string"], "süß"),
    "data": ("bytes", b"\xffa"),
    "hash": ({"type": "fixed", "name": "Hash", "size": 2}, b"ab"),
    "kind": ({"type": "enum", "name": "Kind", "symbols": ["test", "live"]}, "live"),
    "id": ({"type": "string", "logicalType": "uuid"}, "123e4567-e89b-12d3-a456-426614174000"),
    "at": ({"type": "long", "logicalType": "timestamp-millis"}, AT),
    "exact": ({"type": "long", "logicalType": "timestamp-micros"}, AT),
}
OPAQUE = {
    "day": ({"type": "int", "logicalType": "date"}, date(1950, 1, 2)),
    "noon": ({"type": "int", "logicalType": "time-millis"}, time(12)),
    "price": ({"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}, Decimal(3)),
}
INTEGERS = [
    f"{sign}{kind}{bits}"
    for bits in (32, 64)
    for sign, kind in [("", "int"), ("u", "int"), ("s", "int"), ("", "fixed"), ("s", "fixed")]
]
PROTO = f"""
    syntax = "proto3";
    import "google/protobuf/timestamp.proto";
    import "google/protobuf/wrappers.proto";
    enum Kind {{ test = 0; live = 1; }}
    message Event {{
      message Place {{ optional double x = 1; Place within = 2; }}
      Place place = 40; repeated float v = 1; repeated double wide = 2 [packed = false];
      map<string, Place> places = 3; bool on = 4; repeated sint32 counts = 5; string text = 6;
      bytes data = 7; Kind kind = 8; google.protobuf.Timestamp at = 9; int32 count = 10;
      google.protobuf.FloatValue weight = 11; oneof id {{ string name = 12; int64 serial = 13; }}
      {" ".join(f"{kind} a_{kind} = {number};" for number, kind in enumerate(INTEGERS, 20))}
    }}
"""
SETTINGS = [
    {"field": "v", "time_field": "at", "text_field": "text"},
    {"field": "wide", "model_by": "field:kind", "where": ("on=true",)},
    {"fields": ("place.x", "count")},
]


def avro_records(registry):
    types = AVRO | OPAQUE
    fields = [{"name": name, "type": kind} for name, (kind, _) in types.items()]
    schema = {"type": "record", "name": "Event", "fields": fields}
    event = {name: value for name, (_, value) in types.items()}
    events = [event, event | {"text": None, "places": {}, "count": 2**31 - 1}]
    return [write_avro(registry, one, schema, header) for one in events for header in (0, 1)], [
        *AVRO
    ]


def protobuf_records(registry):
    files, pool = {}, descriptor_pool.DescriptorPool()
    _add_imports([one.DESCRIPTOR.name for one in (timestamp_pb2, wrappers_pb2)], files)
    for file in (*files.values(), compile_text(PROTO, files.values())):
        pool.Add(file)
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("Event"))
    least = {"v": [1.5, -2], "wide": [0.1, 3], "on": True, "place": {"x": 0}, "at": {}}
    full = least | {"places": {"é": {"within": {"x": 1}}}, "counts": [-1, 300], "text": "süß"}
    full |= {"data": b"\xffa", "kind": 1, "at": {"seconds": 1_700_000_000, "nanos": 123_456_789}}
    full |= {"count": -7, "weight": {"value": 2}, "serial": 5}
    full |= {f"a_{kind}": 2 ** int(kind[-2:]) - 1 if kind[0] in "uf" else -5 for kind in INTEGERS}
    records = [
        write_protobuf(registry, message(**one), at) for one in (least, full) for at in (0, 1)
    ]
    return records, [field.name for field in message.DESCRIPTOR.fields]


RECORDS = {"avro": avro_records, "protobuf": protobuf_records}


@pytest.mark.parametrize("format", RECORDS)
@pytest.mark.parametrize("settings", SETTINGS)
def test_the_two_paths_agree_and_sound_records_need_only_one(registry, format, settings):
    sound, names = RECORDS[format](registry)
    keep = tuple(name for name in names if name != settings.get("field"))
    subject = decoder(format=format, registry_url=registry.url, keep=keep, **settings)
    assert len(check(subject, sound).points) == len(sound)
    assert read_slowly(subject, sound) == []

    rng = random.Random(str(settings))
    for _ in range(ROUNDS):
        records = [
            record(one.value()[:6] + damage(rng, one.value()[6:], 0.6), headers=one.headers() or ())
            for one in rng.choices(sound, k=100)
        ]
        assert check(subject, records).rejects


@pytest.mark.parametrize("name", OPAQUE)
def test_a_path_to_a_type_that_is_only_checked_gets_its_value(registry, name):
    subject = decoder(format="avro", registry_url=registry.url, field="v", keep=(name,))
    [fields, *_] = check(subject, avro_records(registry)[0]).points.fields
    assert str(OPAQUE[name][1]) in fields.decode()


def test_protobuf_fields_out_of_order_or_repeated_are_merged_as_the_format_says(registry):
    [least, _, full, _], _ = protobuf_records(registry)
    name = b"\x62\x01n"  # the other field of the oneof
    values = [
        full.value() + b"\x50\x01",
        least.value()[:6] + name + b"\x68\x05" + least.value()[6:],
    ]
    values.append(full.value().replace(b"\x68\x05", name + b"\x68\x05"))
    subject = decoder(
        format="protobuf", registry_url=registry.url, field="v", keep=("count", "name")
    )
    assert len(check(subject, [*map(record, values)]).points) == 3


@pytest.mark.parametrize(("place", "wrong"), [(0, 1), (1, 1), (2, -1), (3, 2), (4, 9), (6, -1)])
def test_a_schema_that_points_outside_itself_is_refused(place, wrong):
    fields = np.zeros((1, 12), np.int64)
    fields[0, 4] = 2
    assert native.to_msgpack((b"\x01", b"\x02"), False, 99, b"", fields) == [b"\xc3", None]
    fields[0, place] = wrong
    with pytest.raises(ValueError, match="wrong type, shape or indices"):
        native.to_msgpack((b"\x01",), False, 99, b"", fields)
