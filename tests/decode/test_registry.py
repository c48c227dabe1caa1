"""Avro, Protobuf and JSON Schema, as Confluent's serializers write them."""

import io
import json
import ssl
import traceback
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference

from ksharp.core.forgetting import Forgetting
from ksharp.errors import KsharpError, TransientError
from tests.support.certificates import Authority
from tests.support.records import NOW_MS, decode, decoder, reasons, record
from tests.support.registry import serve_registry
from tests.support.registry_writers import (
    AVRO_EVENT,
    PROTO_TEXTS,
    Reading,
    write_avro,
    write_event,
    write_protobuf,
)

VECTOR = [1.0, -2.5]
MOMENT = datetime(2024, 1, 1, tzinfo=UTC)
TIMED = {"forgetting": Forgetting(half_life_ms=1000), "time_field": "at"}
SECRET = "s3cret: with a colon"


def read(registry, records, format_name="avro", **settings):
    settings = settings if "fields" in settings else {"field": "embedding", **settings}
    return decode(records, format=format_name, **{"registry_url": registry.url, **settings})


def avro_record(name, **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return {"type": "record", "name": name, "fields": fields}


def framed(registry, schema, payload):
    entry = registry.register("by-hand", {"schema": json.dumps(schema)})
    return b"\0" + entry["id"].to_bytes(4) + payload


@pytest.mark.parametrize("in_header", [False, True], ids=["prefix", "header"])
@pytest.mark.parametrize("format_name", ["avro", "protobuf", "json-schema"])
def test_good_records_count_and_bad_ones_are_rejected(registry, format_name, in_header):
    good = write_event(registry, format_name, VECTOR, in_header)
    assert bool(good.headers()) == in_header
    damaged = [record(value, headers=good.headers() or ()) for value in (good.value()[:-2], b"\7")]
    short = write_event(registry, format_name, [1.0], in_header)
    decoded = read(registry, [good, *damaged, short, None, good], format_name)
    assert (decoded.points.vectors.tolist(), decoded.skipped) == ([VECTOR] * 2, [4])
    assert reasons(decoded) == ["malformed", "malformed", "wrong_dimension"]


def test_each_record_is_read_with_its_own_schema_which_is_fetched_once(registry):
    newer = avro_record("Event", id="string", embedding={"type": "array", "items": "double"})
    old = write_avro(registry, {"embedding": VECTOR})
    new = write_avro(registry, {"id": "a", "embedding": [0.1, 0.2]}, newer)
    registry.requests = 0
    assert read(registry, [old, new] * 50).points.vectors.tolist() == [VECTOR, [0.1, 0.2]] * 50
    assert registry.requests == 2


def test_debezium_in_avro_with_a_referenced_schema(registry):
    registry.register("row", {"schema": json.dumps(AVRO_EVENT)})
    stamp = {"type": "long", "logicalType": "timestamp-micros"}
    row = ["null", "Event"]
    envelope = avro_record("Envelope", before=row, after=row, op="string", at=stamp)
    schema = Schema(json.dumps(envelope), "AVRO", [SchemaReference("Event", "row", 1)])
    event = {"embedding": VECTOR}
    changes = [("c", None, event), ("d", event, None)]
    records = [
        write_avro(registry, {"op": op, "before": before, "after": after, "at": MOMENT}, schema)
        for op, before, after in changes
    ]
    decoded = read(registry, records, field="after.embedding", **TIMED)
    assert (decoded.points.vectors.tolist(), decoded.skipped) == ([VECTOR], [1])
    assert decoded.points.times_ms.tolist() == [MOMENT.timestamp() * 1000]


def test_avro_unions_of_referenced_types_and_types_that_are_used_twice(registry):
    registry.register("row", {"schema": json.dumps(AVRO_EVENT)})
    union = Schema('["string", "Event"]', "AVRO", [SchemaReference("Event", "row", 1)])
    event = {"embedding": VECTOR}
    decoded = read(registry, [write_avro(registry, one, union) for one in (event, "text")])
    assert (decoded.points.vectors.tolist(), reasons(decoded)) == ([VECTOR], ["missing_field"])
    twice = avro_record("Change", before=["null", AVRO_EVENT], after=["null", "Event"])
    change = write_avro(registry, {"before": event, "after": event}, twice)
    assert read(registry, [change], field="after.embedding").points.vectors.tolist() == [VECTOR]


def test_avro_fields_from_fastavro(registry):
    money = {"type": "bytes", "logicalType": "decimal", "precision": 8, "scale": 2}
    schema = avro_record("Sale", price=money, count="long")
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, schema, {"price": Decimal("12.25"), "count": 3})
    value = framed(registry, schema, stream.getvalue())
    decoded = read(registry, [value, value + b"\0"], fields=("price", "count"))
    assert (decoded.points.vectors.tolist(), reasons(decoded)) == ([[12.25, 3]], ["malformed"])


def test_avro_that_would_exhaust_the_stack_or_memory_is_refused(registry):
    chain = framed(registry, avro_record("Link", next=["null", "Link"]), b"\2" * 10**6 + b"\0")
    nulls = framed(registry, {"type": "array", "items": "null"}, b"\xfe" * 8 + b"\1\0")
    assert reasons(read(registry, [chain, nulls, bytes(3 * 2**20)])) == ["too_large"] * 3


@pytest.mark.parametrize("in_header", [False, True], ids=["prefix", "header"])
def test_a_nested_protobuf_message_with_imports(registry, in_header):
    rows = [{"values": VECTOR}, {"values": [0.1, 0.2]}]
    full = Reading(rows=rows, at=MOMENT, weight={"value": 2.0}, bytes=2**40, gauges={"a": 0.5})
    records = [write_protobuf(registry, one, in_header) for one in (full, Reading(rows=rows))]
    decoded = read(
        registry, records, "protobuf", field="rows.*.values", weight_field="weight", **TIMED
    )
    assert decoded.points.vectors.tolist() == [VECTOR, [0.1, 0.2]]
    assert (decoded.points.weights.tolist(), reasons(decoded)) == ([2, 2], ["bad_weight"])
    assert decoded.points.times_ms.tolist() == [MOMENT.timestamp() * 1000] * 2
    # Protobuf leaves a zero out of the bytes.
    decoded = read(registry, records[:1], "protobuf", dim=3, fields=("cpu", "bytes", "gauges.a"))
    assert decoded.points.vectors.tolist() == [[0, 2**40, 0.5]]


def test_a_registry_that_serves_protobuf_only_as_text(registry):
    reading = write_protobuf(registry, Reading(rows=[{"values": VECTOR}], at=MOMENT))
    registry.serve_as_text(PROTO_TEXTS)
    broken = {"schema": 'import "setup.proto"; message {', "schemaType": "PROTOBUF"}
    unusable = b"\0" + registry.register("broken", broken)["id"].to_bytes(4) + b"\0"

    decoded = read(registry, [reading, unusable], "protobuf", field="rows.*.values", **TIMED)

    assert (decoded.points.vectors.tolist(), reasons(decoded)) == ([VECTOR], ["malformed"])
    assert decoded.points.times_ms.tolist() == [MOMENT.timestamp() * 1000]


@pytest.mark.parametrize("has_guids", [True, False])
def test_an_id_that_names_no_schema_is_a_reject(registry, has_guids):
    registry.has_guids = has_guids
    values = [bytes.fromhex("0000803f000020c0"), b"\0\xff\xff\xff\xff\0", b"\1" * 20]
    assert reasons(read(registry, values * 100)) == ["malformed"] * 300
    assert registry.requests < 30


def test_a_schema_of_another_kind_is_named(registry):
    [reject] = read(registry, [write_event(registry, "protobuf", VECTOR)]).rejects
    assert reject.detail == f"expected schema {len(registry.schemas)} to be AVRO, found PROTOBUF"


@pytest.mark.parametrize("failure", [500, 503, 429, "hang up"])
def test_an_outage_is_a_reason_to_wait(registry, failure):
    records = [write_event(registry, "avro", VECTOR)]
    avro = decoder(format="avro", field="embedding", registry_url=registry.url)
    registry.failure = failure
    with pytest.raises(TransientError, match=registry.url):
        avro.prepare(records)
    registry.failure = None
    avro.prepare(records)
    registry.failure = failure
    assert len(avro.decode(records, NOW_MS).points) == 1


@pytest.mark.parametrize("in_header", [False, True], ids=["prefix", "header"])
def test_a_url_that_is_no_registry_stops_the_service(registry, in_header):
    records = [write_event(registry, "avro", VECTOR, in_header)]
    with pytest.raises(KsharpError, match="Check --registry-url"):
        read(registry, records, registry_url=f"{registry.url}/elsewhere")


def test_the_password_comes_from_a_file_or_the_environment(registry, tmp_path, monkeypatch):
    records = [write_event(registry, "avro", VECTOR)]
    registry.credentials = f"user:{SECRET}"
    with pytest.raises(KsharpError, match="KSHARP_REGISTRY_PASSWORD"):
        read(registry, records, registry_username="user")
    (path := tmp_path / "password").write_text(f"{SECRET}\n")
    assert read(registry, records, registry_username="user", registry_password_file=path).points
    monkeypatch.setenv("KSHARP_REGISTRY_PASSWORD", SECRET)
    assert read(registry, records, registry_username="user").points


def test_refused_credentials_stop_the_service_and_are_never_shown(registry, monkeypatch, caplog):
    records = [write_event(registry, "avro", VECTOR)]
    registry.credentials = "user:another"
    monkeypatch.setenv("KSHARP_REGISTRY_PASSWORD", SECRET)
    caplog.set_level("DEBUG")
    in_url = registry.url.replace("//", f"//user:{SECRET}@")
    for settings in ({"registry_username": "user"}, {"registry_url": in_url}):
        with pytest.raises(KsharpError, match="--registry-username") as caught:
            read(registry, records, **settings)
        assert SECRET not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_mutual_tls(tmp_path):
    authority = Authority(tmp_path)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.path)
    context.load_cert_chain(*authority.issue("registry"))
    context.verify_mode = ssl.CERT_REQUIRED
    certificate, key = authority.issue("client")
    client = {"registry_tls_cert": certificate, "registry_tls_key": key}
    with serve_registry(context) as registry:
        values = [framed(registry, avro_record("Point", x="int", y="int"), b"\2\4")]
        settings = {"fields": ("x", "y"), **client}
        with pytest.raises(KsharpError, match="--registry-tls-ca"):
            read(registry, values, **settings)
        decoded = read(registry, values, registry_tls_ca=authority.path, **settings)
    assert decoded.points.vectors.tolist() == [[1, 2]]
