"""The runtime's ports on librdkafka's mock cluster, for the demo.

The mock has no admin calls and no fencing, so it shows the pipeline and proves nothing about
delivery. It keeps only the last 5 MiB of a partition, so writers here wait for readers.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import groupby
from threading import Event, Lock

from confluent_kafka import Consumer, Producer, TopicPartition

from ksharp.errors import TransientError
from ksharp.kafka.config import reader_config, transaction_config
from ksharp.kafka.failures import attempt
from ksharp.kafka.sink import KafkaSink
from ksharp.kafka.source import KafkaSource
from ksharp.kafka.store import TIMEOUT_S, KafkaStore
from ksharp.kafka.writer import send
from ksharp.runtime.ports import Extent
from ksharp.runtime.records import Batch, Offsets, Output

RECORD_BYTES = 1_000_000
_RECORD_FRAMING_BYTES = 16
_UNREAD_BYTES = 3 * 2**20


class EmbeddedStore(KafkaStore):
    """Owns the mock cluster, whose topics appear on first use."""

    def __init__(self, vectors_topic: str, vector_partitions: int, stop: Event) -> None:
        quiet = {"log_level": 0, "logger": logging.getLogger("ksharp.librdkafka")}
        self._host = Producer({"test.mock.num.brokers": 1, **quiet})
        (broker,) = self._host.list_topics(timeout=TIMEOUT_S).brokers.values()
        self.config = {"bootstrap.servers": f"{broker.host}:{broker.port}", **quiet}
        self._watermarks = Consumer(reader_config(self.config, "watermarks"))
        self._partition_counts = {vectors_topic: vector_partitions}
        self._stop = stop
        self._asking = Lock()
        self._writing: defaultdict[str, Lock] = defaultdict(Lock)
        self._unread_bytes: Counter[tuple[str, int]] = Counter()
        self.read_to: dict[tuple[str, int], int] = {}  # for each partition that has a reader

    def has_topic(self, topic: str) -> bool:
        return ".tier-" not in topic  # any other appears on first use

    def topic_id(self, topic: str) -> str:
        return topic

    def record_limit_bytes(self, topic: str) -> int:
        return RECORD_BYTES

    def partitions(self, topic: str) -> list[int]:
        self._host.list_topics(topic, TIMEOUT_S)
        return list(range(self._partition_counts.get(topic, 1)))

    def extents(self, topic: str) -> Mapping[int, Extent]:
        return {partition: self._extent(topic, partition) for partition in self.partitions(topic)}

    def committed(self, group: str, topic: str, partitions: Collection[int]) -> Offsets:
        return {}  # the mock stores none; the progress topic has them

    def trim(self, topic: str, offsets: Offsets) -> None:
        pass  # the mock drops old records by itself

    def send_paced(self, producer: Producer, outputs: Iterable[Output]) -> None:
        """Write without pushing out what a reader has yet to see."""
        for topic, group in groupby(outputs, lambda output: output.topic):
            with self._writing[topic]:
                for output in group:
                    self._await_room(producer, output)
                    send(producer, [output])
                producer.flush()

    def feed(self, outputs: Iterable[Output]) -> None:
        self.send_paced(self._host, outputs)

    def _await_room(self, producer: Producer, output: Output) -> None:
        key = output.topic, output.partition or 0
        size_bytes = len(output.value or b"") + _RECORD_FRAMING_BYTES
        if self._unread_bytes[key] + size_bytes > _UNREAD_BYTES and key in self.read_to:
            producer.flush()
            end = self._extent(*key).end
            while self.read_to[key] < end:
                if self._stop.wait(0.005):
                    raise TransientError("The demo is stopping.")
            self._unread_bytes[key] = 0
        self._unread_bytes[key] += size_bytes

    def _extent(self, topic: str, partition: int) -> Extent:
        with self._asking, attempt(f"read the offsets of topic {topic}"):
            at = TopicPartition(topic, partition)
            return Extent(*self._watermarks.get_watermark_offsets(at, TIMEOUT_S))


class EmbeddedSource(KafkaSource):
    """Holds one partition for good: the mock keeps a group's second member waiting."""

    def __init__(self, store: EmbeddedStore, group: str, topic: str, partition: int) -> None:
        self._store = store
        self._partition = partition
        store.partitions(topic)
        store.read_to[topic, partition] = 0
        super().__init__(reader_config(store.config, group), topic)

    def poll(self, max_records: int, timeout_s: float) -> Batch:
        if not self.assignment.partitions:
            self._gain(self._consumer, [TopicPartition(self._topic, self._partition)])
        batch = super().poll(max_records, timeout_s)
        for partition, position in batch.positions.items():
            self._store.read_to[self._topic, partition] = position
        return batch

    def membership(self) -> object:
        return self._consumer.consumer_group_metadata()

    def _join(self) -> None:
        pass


class EmbeddedSink(KafkaSink):
    def __init__(self, store: EmbeddedStore, transactional_id: str, input_topic: str) -> None:
        super().__init__(transaction_config(store.config, transactional_id), input_topic)
        self._store = store

    def _send(self, producer: Producer, outputs: Iterable[Output]) -> None:
        self._store.send_paced(producer, outputs)
