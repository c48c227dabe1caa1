"""Topics for the benchmarks on Kafka, and what it costs a process to read them."""

import gc
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

from ksharp.core.arrays import Float64s
from ksharp.core.params import choose_params
from ksharp.kafka.config import reader_config
from tests.support.clients import Kafka, fresh_name
from tests.support.kafka import start_kafka
from tests.support.pipeline import DEFAULT_INTERVALS, Pipeline, own_pipeline

K = 100
KEYS = 1000
PARTITIONS = 2
BATCH_RECORDS = 4096


@dataclass(frozen=True)
class Stream:
    kafka: Kafka
    topic: str
    dim: int
    records: int
    rows: int  # vectors in a record
    flags: Sequence[str] = ()
    k: int = K

    def send(self, values: Sequence[bytes], keyed: bool = False) -> None:
        """In one transaction, so that readers who are waiting get all of it at once."""
        settings = {"transactional.id": self.topic, "transaction.timeout.ms": 600_000}
        producer = self.kafka.producer(settings)
        producer.init_transactions()
        producer.begin_transaction()
        for index, value in enumerate(islice(cycle(values), self.records)):
            key = str(index % KEYS) if keyed else None
            producer.produce(self.topic, value, key, index % PARTITIONS)
            if index % (20_000 // self.rows) == 0:
                producer.flush()
        producer.commit_transaction()


@dataclass(frozen=True)
class Rate:
    """Vectors a second, at steady state."""

    per_cpu_s: float
    per_wall_s: float


def broker() -> AbstractContextManager[Kafka]:
    """The one that TEST_KAFKA_BOOTSTRAP names, or else one of its own."""
    bootstrap = os.environ.get("TEST_KAFKA_BOOTSTRAP")
    return nullcontext(Kafka(bootstrap)) if bootstrap else start_kafka()


@contextmanager
def new_topic(kafka: Kafka) -> Iterator[str]:
    topic = kafka.create_topic(partitions=PARTITIONS)
    try:
        yield topic
    finally:
        kafka.delete_topic(topic)


def loop_rate(stream: Stream, handle: Callable[[list[Message]], object]) -> float:
    """Vectors per CPU-second of a plain consumer: the median over thirds of the topic."""
    # The worker's own tuning of fetches and queues, which is faster than the client's defaults.
    settings = {**reader_config({}, fresh_name()), "enable.partition.eof": False}
    marks, read = [], 0
    with closing(Consumer(stream.kafka.config(settings))) as consumer, _no_collector():
        consumer.assign(
            [TopicPartition(stream.topic, p, OFFSET_BEGINNING) for p in range(PARTITIONS)]
        )
        while read < stream.records:
            wanted = min(max(1, BATCH_RECORDS // stream.rows), stream.records - read)
            if messages := consumer.consume(wanted, 10):
                handle(messages)
                read += len(messages)
                marks.append((read * stream.rows, time.process_time()))
    vectors, seconds = np.diff(np.array(marks)[np.linspace(0, len(marks) - 1, 4, dtype=int)].T)
    return float(np.median(vectors / seconds))


class Meter:
    """Measures the real processes of one pipeline."""

    def __init__(self, stream: Stream, pipeline: Pipeline) -> None:
        self._stream = stream
        self._names = pipeline.names
        self._pipeline = pipeline
        self.start = pipeline.start
        self.services: list[Any] = pipeline.services

    def start_workers(self, count: int) -> None:
        """Returns once each has its share of the partitions."""
        workers = [self.start("worker") for _ in range(count)]
        share = PARTITIONS // count
        workers[0].wait_until(lambda: all(len(_owned(one)) == share for one in workers), "shares")

    def rate(self) -> Rate:
        """Each worker from after its larger opening summaries, until one runs out of chunks."""
        stream = self._stream
        last = (
            stream.records * stream.rows // len(self.services)
            - choose_params(stream.k, stream.dim).chunk_size
        )
        marks: dict[Any, list[tuple[int, float, float]]] = {one: [] for one in self.services}
        for worker, vectors in self._commits(self.services, self._names.worker_group()):
            marks[worker].append((vectors, _cpu_s(worker.process.pid), time.monotonic()))
            if vectors > last and all(len(own) > 1 for own in marks.values()):
                break
        vectors, cpu_s, wall_s = np.array(
            [np.subtract(own[-1], own[:-1][:3][-1]) for own in marks.values()]
        ).T
        return Rate(vectors.sum() / cpu_s.sum(), (vectors / wall_s).sum())

    def centers(self, count: int) -> Float64s:
        """Of so many vectors, from a merger that starts only now."""
        self.start("merger", "--emit-interval", "1s")
        return _centers(self._pipeline.await_document(count=count))

    def settled_centers(self) -> Float64s:
        """One model's, once a worker has read the topic and a merger has published every model."""
        self._pipeline.await_no_lag()
        merger = self.start("merger", "--emit-interval", "1s")
        models = KEYS if "--model-by" in self._stream.flags else 1
        documents = self._pipeline.documents
        merger.wait_until(lambda: len({one["model"] for one in documents()}) >= models, "centers")
        return _centers(documents()[-1])

    def stop(self) -> None:
        for service in self.services:
            service.stop()

    def labeller_rate(self) -> float:
        """Vectors per CPU-second from its first commit on."""
        labeller = self.start("label")
        labeller.wait_until(lambda: len(_owned(labeller)) == PARTITIONS, "its partitions")
        marks = []
        for _, vectors in self._commits([labeller], self._names.labeller_group):
            marks.append((vectors, _cpu_s(labeller.process.pid)))
            if vectors >= self._stream.records * self._stream.rows:
                break
        vectors, cpu_s = np.subtract(marks[-1], marks[0])
        return float(vectors / cpu_s)

    def _commits(self, members: Sequence[Any], group: str) -> Iterator[tuple[Any, int]]:
        """A member and its vectors so far, at each commit. Asking the broker costs it nothing."""
        stream = self._stream
        settings = {"group.id": group, "isolation.level": "read_uncommitted"}
        shares = {
            worker: [TopicPartition(stream.topic, int(p)) for p in _owned(worker)]
            for worker in members
        }
        seen = dict.fromkeys(shares, 0)
        with closing(Consumer(stream.kafka.config(settings))) as onlooker:
            while all(worker.running for worker in shares):
                for worker, share in shares.items():
                    records = sum(max(at.offset, 0) for at in onlooker.committed(share, 60))
                    if records > seen[worker]:
                        seen[worker] = records
                        yield worker, records * stream.rows
                time.sleep(0.01)
        raise RuntimeError("".join(worker.log for worker in shares))


@contextmanager
def pipeline(stream: Stream) -> Iterator[Meter]:
    """A fresh pipeline on the stream, whose processes have one thread each."""
    flags = *DEFAULT_INTERVALS, "--threads=1", *stream.flags
    with own_pipeline(
        stream.kafka, *flags, k=stream.k, dim=stream.dim, topic=stream.topic
    ) as opened:
        yield Meter(stream, opened)


@contextmanager
def _no_collector() -> Iterator[None]:
    """The worker tunes Python's garbage collector, so its peers are spared it too."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _centers(document: dict[str, Any]) -> Float64s:
    return np.array([cluster["center"] for cluster in document["clusters"]])


def _owned(worker: Any) -> dict[str, int]:
    restored = [event for event in worker.events() if event.get("message") == "restored"]
    return restored[-1]["offsets"] if restored else {}


def _cpu_s(pid: int) -> float:
    """User and system time of all its threads, librdkafka's included."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
