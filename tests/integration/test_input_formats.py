"""Formats, codecs and rejects, through real services on a real broker."""

import base64
import json
import math

import msgpack
import pytest

from tests.support.pipeline import Pipeline
from tests.support.registry import serve_registry
from tests.support.registry_writers import write_event

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")


@pytest.fixture
def pipeline(kafka, start_ksharp):
    """One cluster, so that the center is the mean of all that was accepted."""
    return Pipeline(kafka, start_ksharp, partitions=1, k=1)


def test_every_compression_codec(kafka, pipeline):
    topic = pipeline.topic
    for number, codec in enumerate(CODECS):
        values = [msgpack.packb([float(number), -2.5])] * 200
        kafka.produce(topic, values, config={"compression.type": codec, "linger.ms": 100})
    pipeline.start("run")
    document = pipeline.await_document(count=1000)
    assert document["clusters"][0]["center"] == pytest.approx([2.0, -2.5])


def test_rejects_keep_their_records_and_the_command_sums_them_up(kafka, pipeline):
    topic = pipeline.topic
    good = [1.0, -2.5]
    hostile = {"value": b"\x1b[2J\xff", "key": b"\x1b]0;k", "headers": [("trace", b"abc")]}
    values = [good, [good, [math.nan, 0.0]], [1.0]]
    kafka.produce(topic, [*map(msgpack.packb, values), hostile, None, b""])
    pipeline.start("run")
    pipeline.await_document(count=2, rejected=4, skipped=1)

    kept = kafka.read(f"ksharp-{topic}.rejects")[2]
    assert (kept.key(), kept.value()) == (hostile["key"], hostile["value"])
    assert dict(kept.headers()).items() >= {("trace", b"abc"), ("ksharp.offset", b"3")}

    text = pipeline.command("rejects").stdout
    assert text.startswith(f"4 rejected records in ksharp-{topic}.rejects\n\nmalformed: 2 (50%)")
    assert "offset 1 rows 1: row 1: expected finite numbers" in text
    assert "offset 2: expected 2 numbers, found 1" in text
    assert "\x1b" not in text

    flags = ("--json", "--reason", "wrong_dimension")
    [group] = json.loads(pipeline.command("rejects", *flags).stdout)["reasons"]
    assert base64.b64decode(group["examples"][0]["value"]) == msgpack.packb([1.0])


def test_worker_and_labeller_wait_out_a_registry_outage(kafka, pipeline):
    topic = pipeline.topic
    with serve_registry() as registry:
        records = [write_event(registry, "avro", [x, -2.5], in_header=x > 0) for x in (0.0, 2.0)]
        kafka.produce(topic, [{"value": one.value(), "headers": one.headers()} for one in records])
        registry.credentials, registry.failure = "user:s3cret", 503
        flags = ("--format", "avro", "--field", "embedding", "--registry-url", registry.url)
        login = {"KSHARP_REGISTRY_USERNAME": "user", "KSHARP_REGISTRY_PASSWORD": "s3cret"}
        service = pipeline.start("run", *flags, env=login)
        service.wait_until(lambda: service.log.count("answered HTTP 503") >= 2, "two attempts")
        labeller = pipeline.start("label", *flags, env=login)
        labeller.wait_until(labeller.address, "the labeller's start")

        registry.failure = None
        document = pipeline.await_document(count=2, rejected=0)
        labeller.wait_until(lambda: len(pipeline.labels()) == 2, "labels")
    assert document["clusters"][0]["center"] == pytest.approx([1.0, -2.5])
    assert [label["distance"] for label in pipeline.labels()] == pytest.approx([1.0, 1.0])
    assert "s3cret" not in service.log + labeller.log
