"""Records that once stopped a stream, or were counted as something that they are not."""

import time
from contextlib import closing
from itertools import chain

import numpy as np
import pytest

from ksharp.kafka.config import member_config
from ksharp.kafka.source import KafkaSource
from ksharp.stored.vectors import pack_vectors
from tests.support.clients import fresh_name
from tests.support.waiting import wait_until

ONE_BATCH = {"message.max.bytes": 10**9, "batch.size": 10**9, "linger.ms": 5000}


def test_a_batch_that_cannot_be_unpacked_is_rejected_and_the_stream_goes_on(pipeline):
    kafka, topic = pipeline.kafka, pipeline.topic
    pipeline.send(10, partition=0)
    batch = [*pack_vectors(pipeline.vectors(4)), bytes(110 * 10**6)]
    kafka.produce(topic, batch, partition=0, config=ONE_BATCH | {"compression.type": "zstd"})
    pipeline.send(20)

    pipeline.start("run")
    labeller = pipeline.start("label")

    pipeline.await_document(count=30, rejected=5, gap_offsets=0)
    rejects = pipeline.rejects()
    assert [int(reject["offset"]) for reject in rejects] == [*range(10, 15)]
    assert {reject["reason"] for reject in rejects} == {"too_large"}
    assert rejects[0]["detail"].endswith("offsets 10 to 14")
    labeller.wait_until(lambda: len(pipeline.labels()) == 35, "a label for each record")


def test_a_record_past_the_limit_is_rejected_under_each_codec(new_pipeline):
    pipeline = new_pipeline(partitions=1)
    for codec in "gzip", "snappy", "lz4", "zstd":
        config = ONE_BATCH | {"compression.type": codec}
        pipeline.kafka.produce(pipeline.topic, [bytes(17 * 2**20)], config=config)
        pipeline.send(3, config=config)

    pipeline.start("run")

    pipeline.await_document(count=12, rejected=4)
    assert [reject["reason"] for reject in pipeline.rejects()] == ["too_large"] * 4


def test_a_batch_stays_within_its_bytes_when_records_grow(kafka):
    topic = kafka.create_topic()
    sizes = [10] * 500 + [10_000] * 50 + [200_000] + [10] * 5
    kafka.produce(topic, map(bytes, sizes))
    config = member_config(kafka.config(), fresh_name(), "classic")
    batches = []

    def assigned():
        source.poll(1, 0.1)
        return source.assignment.partitions

    def read_all():
        batches.append([len(record.value()) for record in source.poll(8192, 0.1).records])
        return sum(map(len, batches)) >= len(sizes)

    with closing(KafkaSource(config, topic, batch_bytes=50_000)) as source:
        wait_until(assigned, "the partition")
        source.resume({0: 0})
        wait_until(read_all, "all records", interval_s=0)

    assert [*chain(*batches)] == sizes
    assert [batch for batch in batches if sum(batch) > 50_000] == [[200_000]]


@pytest.mark.parametrize("forgetting", ["--half-life", "--window"])
def test_timestamps_in_seconds_are_rejected(new_pipeline, forgetting):
    # To the broker these records are of 1970, and its next check of retention would delete them.
    pipeline = new_pipeline(forgetting, "1h", topic_config={"retention.ms": -1})
    pipeline.send(6, timestamp=int(time.time()))
    pipeline.send(30)

    pipeline.start("run")

    pipeline.await_document(count=30, rejected=6)
    assert {reject["reason"] for reject in pipeline.rejects()} == {"bad_time"}


def test_raw_records_of_twice_the_dimension_are_rejected(new_pipeline):
    pipeline = new_pipeline("--format", "raw", "--dtype", "float32le", dim=384, partitions=1)
    vectors = pipeline.vectors(30).astype("<f4")
    service = pipeline.start("run")
    pipeline.kafka.produce(pipeline.topic, map(np.ndarray.tobytes, vectors))
    pipeline.await_document(count=30)

    pipeline.kafka.produce(pipeline.topic, map(np.ndarray.tobytes, vectors.reshape(-1, 768)))

    pipeline.await_document(count=30, rejected=15)
    assert "wrong_dimension" in service.log
