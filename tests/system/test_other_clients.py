"""What users read opens in a client that has no optional codec."""

import json
from contextlib import closing

from kafka import KafkaConsumer, TopicPartition, codec

from tests.support.pipeline import Pipeline
from tests.support.waiting import wait_until


def read(kafka, topic):
    settings = {"isolation_level": "read_committed", "fetch_max_wait_ms": 20}
    ends = {TopicPartition(topic, partition): end for partition, end in kafka.ends(topic).items()}
    records = []
    with closing(KafkaConsumer(bootstrap_servers=kafka.bootstrap, **settings)) as consumer:
        consumer.assign(list(ends))
        consumer.seek_to_beginning()

        def at_the_end():
            records.extend(one for batch in consumer.poll(100).values() for one in batch)
            return all(consumer.position(where) >= end for where, end in ends.items())

        wait_until(at_the_end, f"the end of {topic}", interval_s=0)
    return records


def test_kafka_python_reads_every_output_of_a_large_model(kafka, start_ksharp, monkeypatch):
    for name in ("zstd", "lz4", "snappy"):
        monkeypatch.setattr(codec, f"has_{name}", lambda: False)
    pipeline = Pipeline(kafka, start_ksharp, k=40, dim=512, partitions=1)
    names = pipeline.names
    kafka.produce(pipeline.topic, [b"\xc1 is rejected"])
    services = [pipeline.start("run")]
    for count in (1000, 2000):  # which sample enough records for percentiles
        pipeline.send(1000)
        document = pipeline.await_document(count=count, rejected=1)
    services.append(pipeline.start("label", "--outliers=50"))
    wait_until(lambda: len(pipeline.labels()) == 2001, "the labels", interval_s=0.3)
    assert [service.stop() for service in services] == [0, 0]

    assert document in [json.loads(record.value) for record in read(kafka, names.centers)]
    for topic in names.history, names.events, names.labels, names.outliers, names.rejects:
        values = [record.value for record in read(kafka, topic)]
        assert values == [record.value() for record in kafka.read(topic)] != [], topic
