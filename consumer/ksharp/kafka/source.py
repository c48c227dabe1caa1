"""A group member on the input topic."""

import math
import struct
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate, chain, islice
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from ksharp.errors import KsharpError
from ksharp.kafka.config import Config
from ksharp.kafka.failures import attempt, failure, new_client
from ksharp.kafka.unreadable import BadBatchSkipper, is_unreadable, stand_in
from ksharp.runtime.ports import Assignment
from ksharp.runtime.records import Batch, Offsets

# librdkafka's serialised group metadata starts with a format name and the generation.
_METADATA_HEAD = struct.Struct("=7si")
# While paused. A parked partition whose offset 0 is gone leaves an error in the queue.
_DRAINED_EVENTS = 1000


class KafkaSource:
    def __init__(
        self,
        config: Config,
        topic: str,
        batch_bytes: float = math.inf,
        batch_records: Callable[[], int] | None = None,
    ) -> None:
        """A batch's values add up to at most `batch_bytes`, unless it is a single record.

        `batch_records` gives a further limit, for records that are slow to decode.
        """
        self._batch_records = batch_records
        self.assignment = Assignment(frozenset(), 0)
        self._topic = topic
        self._consumer = new_client(Consumer, config)
        self._skipper = BadBatchSkipper(self._consumer, config)
        self._batch_bytes = batch_bytes
        self._paused = True
        self._starts: Offsets = {}
        # Fetched and not yet delivered, in this order.
        self._rest = Batch()
        self._stand_ins: Iterator[Message] = iter(())
        self._join()

    def poll(self, max_records: int, timeout_s: float) -> Batch:
        if self._batch_records:
            max_records = min(max_records, self._batch_records())
        wanted = _DRAINED_EVENTS if self._paused else max_records
        fetched = self._rest if self._rest.records else self._fetch(wanted, timeout_s)
        if self._paused:
            return Batch()
        batch, self._rest = _split(fetched, max_records, self._batch_bytes)
        return batch

    def resume(self, offsets: Offsets) -> None:
        partitions = [TopicPartition(self._topic, p, offset) for p, offset in offsets.items()]
        with attempt(f"seek in {self._topic}"):
            # Not `seek`, which fails on a partition that has stopped at an offset out of range.
            self._consumer.incremental_unassign(partitions)
            self._consumer.resume(partitions)
            self._consumer.incremental_assign(partitions)
        self._paused, self._starts = False, dict(offsets)
        self._rest, self._stand_ins = Batch(), iter(())

    def pause(self) -> None:
        self._paused = True
        self._rest, self._stand_ins = Batch(), iter(())
        with attempt(f"pause {self._topic}"):
            self._consumer.pause(self._consumer.assignment())

    def membership(self) -> object:
        with attempt("read the group's state"):
            metadata = self._consumer.consumer_group_metadata()
        # A member that has just timed out has generation -1, which the broker does not check.
        _, generation = _METADATA_HEAD.unpack_from(metadata)
        return metadata if generation >= 0 else None

    def ends(self) -> Offsets:
        ends = {
            p: self._consumer.get_watermark_offsets(TopicPartition(self._topic, p), cached=True)[1]
            for p in self.assignment.partitions
        }
        return {partition: end for partition, end in ends.items() if end >= 0}

    def close(self) -> None:
        # Closing revokes the partitions, and by then the client may refuse to pause them.
        self.assignment = Assignment(frozenset(), self.assignment.epoch + 1)
        self._consumer.close()

    def _join(self) -> None:
        self._consumer.subscribe(
            [self._topic], on_assign=self._gain, on_revoke=self._lose, on_lost=self._lose
        )

    def _gain(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        # Parked until the role says where to start. Never at a logical offset such as the end:
        # its lookup can finish after `resume`, and would then move the position.
        for partition in partitions:
            partition.offset = 0
        consumer.incremental_assign(partitions)
        self._change(self.assignment.partitions | {p.partition for p in partitions})

    def _lose(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._change(self.assignment.partitions - {p.partition for p in partitions})

    def _change(self, partitions: frozenset[int]) -> None:
        if partitions != self.assignment.partitions:
            self.assignment = Assignment(partitions, self.assignment.epoch + 1)
            self.pause()

    def _fetch(self, max_records: int, timeout_s: float) -> Batch:
        if stand_ins := list(islice(self._stand_ins, max_records)):
            return _plain(stand_ins)
        with attempt(f"read {self._topic}"):
            messages = consume_queued(self._consumer, max_records, timeout_s)
        return self._sift(messages) if any(map(Message.error, messages)) else _plain(messages)

    def _sift(self, messages: list[Any]) -> Batch:
        records = []
        positions = {}
        unreadable = {}  # by partition, since the error repeats
        for message in messages:
            error = message.error()
            if error is None:
                records.append(message)
                positions[message.partition()] = message.offset() + 1
            elif error.code() == KafkaError._PARTITION_EOF:
                # This steps past a last transaction marker, so that lag can reach 0.
                positions[message.partition()] = message.offset()
            elif is_unreadable(message) and not self._paused:
                if message.partition() in self._starts:  # A held one meets it again later.
                    unreadable[message.partition()] = message
            else:
                problem = failure(error, f"read {self._topic}")
                if error.code() == KafkaError._FATAL:
                    raise KsharpError(str(problem))
                if isinstance(problem, KsharpError) or not self._paused:
                    raise problem
        self._stand_ins = chain(*map(self._step_over, unreadable.values()))
        return Batch(records, positions)

    def _step_over(self, failure: Any) -> Iterator[Message]:
        batch = self._skipper.step_over(failure)
        first = max(batch.start, self._starts[failure.partition()])
        return (stand_in(failure, offset, batch) for offset in range(first, batch.stop))


def consume_queued(consumer: Consumer, max_records: int, timeout_s: float) -> list[Message]:
    """Taking only what is queued bounds a batch in bytes, whatever the records' size."""
    messages = consumer.consume(max_records, 0)
    return consumer.consume(1, timeout_s) if timeout_s and not messages else messages


def _split(batch: Batch, max_records: int, max_bytes: float) -> tuple[Batch, Batch]:
    """As much as is within both limits, or the first record; and the rest."""
    records: Any = batch.records
    if len(records) <= max_records and sum(map(len, records)) <= max_bytes:
        return batch, Batch()
    count = max(1, bisect_right(list(accumulate(map(len, records[:max_records]))), max_bytes))
    if count == len(records):
        return batch, Batch()
    return _plain(records[:count]), Batch(records[count:], batch.positions)


def _plain(messages: list[Any]) -> Batch:
    # Built in C: this runs once a record.
    last: dict[Any, Any] = dict(zip(map(Message.partition, messages), messages, strict=True))
    return Batch(messages, {partition: record.offset() + 1 for partition, record in last.items()})
