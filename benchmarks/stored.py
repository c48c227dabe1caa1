"""The bytes that the broker stores for one record a second, at the default intervals.

It skips the waiting: each emit follows the flushes that ten seconds would hold. It starts a broker
unless TEST_KAFKA_BOOTSTRAP names one. The data is generated.
"""

import json
from contextlib import closing

import numpy as np
from confluent_kafka import Consumer, TopicPartition

from benchmarks.datasets import mixture
from benchmarks.measure import parser, print_table
from benchmarks.streams import broker
from ksharp.client import CentersClient
from ksharp.core.arrays import Floats
from ksharp.settings.service import ServiceSettings
from ksharp.stored.vectors import pack_vectors
from tests.support.clients import Kafka, fresh_name
from tests.support.pipeline import Pipeline, own_pipeline
from tests.support.waiting import wait_until

K, DIM = 256, 768
FIRST_ROWS = 6000
EMIT_S = int(ServiceSettings().emit_interval_s)
FLUSHES = round(EMIT_S / ServiceSettings().flush_interval_s)
EMITS_A_DAY = 86_400 / EMIT_S
_UNCOMPACTED = {"cleanup.policy": "compact", "min.compaction.lag.ms": 3_600_000}


def _bytes_from(kafka: Kafka, topic: str, starts: dict[int, int]) -> int:
    """A broker sends batches as it stores them, so this is what a reader receives."""
    reports: list[dict] = []
    settings = {"group.id": fresh_name(), "enable.partition.eof": True}
    settings |= {"statistics.interval.ms": 50, "stats_cb": lambda s: reports.append(json.loads(s))}
    with closing(Consumer(kafka.config(settings))) as consumer:
        consumer.assign([TopicPartition(topic, *start) for start in starts.items()])
        for _ in starts:
            while not consumer.poll().error():
                pass
        reports.clear()
        while not reports:
            consumer.poll(0.05)
    return reports[-1]["rx_bytes"]


def _trickle(pipeline: Pipeline, rows: Floats) -> dict[str, float]:
    """Each topic's bytes for one emit, after the first rows."""
    kafka, names = pipeline.kafka, pipeline.names
    # What was written is to be read back, so nothing may be trimmed or compacted meanwhile.
    pipeline.keep_summaries()
    for topic in (names.state, names.centers):
        kafka.create_topic(topic, config=_UNCOMPACTED)
    pipeline.start("worker")
    pipeline.start("merger", "--emit-interval=500ms")
    with CentersClient(kafka.bootstrap, pipeline.topic) as client:

        def await_count(count: int) -> int:
            wait_until(lambda: client.document()["count"] == count, "centers", timeout_s=300)
            return client.document()["version"]

        kafka.produce(pipeline.topic, pack_vectors(rows[:FIRST_ROWS]))
        first = last = await_count(FIRST_ROWS)
        topics = [one for one in kafka.admin.list_topics().topics if names.pipeline + "." in one]
        starts = {topic: kafka.ends(topic) for topic in sorted(topics)}
        for start in range(FIRST_ROWS, len(rows), EMIT_S):
            for flush in np.split(rows[start : start + EMIT_S], FLUSHES):
                kafka.produce(pipeline.topic, pack_vectors(flush))
                pipeline.await_no_lag()
            last = await_count(start + EMIT_S)
    return {
        topic.rpartition(".")[2]: _bytes_from(kafka, topic, offsets) / (last - first)
        for topic, offsets in starts.items()
        if kafka.ends(topic) != offsets
    }


def main() -> None:
    emits = 4 if parser(__doc__).parse_args().quick else 24
    rows = mixture(FIRST_ROWS + emits * EMIT_S, DIM, 3 * K)
    with broker() as kafka, own_pipeline(kafka, k=K, dim=DIM, partitions=1) as pipeline:
        sizes = _trickle(pipeline, rows)
    sizes["All"] = sum(sizes.values())
    # As a document prints them, and as the state's float64.
    plain = len(json.dumps(rows[:K].astype(float).tolist(), separators=(",", ":"))) + 8 * K * DIM
    print_table(
        f"One record a second, k={K}, {DIM} dimensions",
        [
            "Topic",
            "kB an emit",
            "GB a day",
            "Share of the centers alone, unrounded and uncompressed",
        ],
        (
            [name, f"{size / 1e3:,.0f}", f"{size * EMITS_A_DAY / 1e9:.1f}", f"{size / plain:.0%}"]
            for name, size in sizes.items()
        ),
    )


if __name__ == "__main__":
    main()
