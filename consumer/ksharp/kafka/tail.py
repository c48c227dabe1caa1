"""Whole topics, read outside any group."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from confluent_kafka import Consumer, KafkaError, TopicPartition

from ksharp.errors import TransientError
from ksharp.kafka.config import Config, reader_config
from ksharp.kafka.failures import attempt, failure, new_client
from ksharp.kafka.source import consume_queued
from ksharp.kafka.unreadable import BadBatchSkipper, is_unreadable, stand_in
from ksharp.runtime.records import Record

_BATCH_RECORDS = 5000
# Longer than a worker's transaction timeout, for which a killed one holds readers back.
_STALL_S = 30.0
_SETTLE_S = 1.0


class KafkaTail:
    def __init__(self, base: Config, starts: Mapping[tuple[str, int], int]) -> None:
        """`starts` holds the first offset to read, by topic and partition."""
        # The client wants a group's name. The group is never joined, and needs no ACL.
        config = reader_config(base, "ksharp-reader")
        self._consumer = new_client(Consumer, config)
        self._skipper = BadBatchSkipper(self._consumer, config)
        self._consumer.assign([TopicPartition(*at, offset) for at, offset in starts.items()])

    def poll(self, timeout_s: float = 0.0) -> Sequence[Record]:
        return [message for message in self._take(timeout_s) if message.error() is None]

    def read_to(self, ends: Mapping[int, int]) -> Iterator[Record]:
        """The records of the one assigned topic, at least up to these offsets."""
        behind = set(ends)
        unsettled = set(behind)
        deadline_s = time.monotonic() + _STALL_S
        # An end-of-partition event falls between transactions, so read on briefly to meet one.
        while unsettled and time.monotonic() < deadline_s:
            for message in self._take(0.1):
                partition = message.partition()
                if behind:
                    if message.offset() >= ends[partition]:
                        behind.discard(partition)
                    deadline_s = time.monotonic() + (_STALL_S if behind else _SETTLE_S)
                if message.error() is None:
                    yield message
                elif message.offset() >= ends[partition]:
                    unsettled.discard(partition)
        if behind:
            raise TransientError(f"Cannot read a topic to its end: no progress in {_STALL_S:g} s.")

    def close(self) -> None:
        self._consumer.close()

    def _take(self, timeout_s: float) -> list[Any]:
        """Records and end-of-partition events."""
        with attempt("read the pipeline's topics"):
            messages = consume_queued(self._consumer, _BATCH_RECORDS, timeout_s)
        taken = []
        for message in messages:
            error = message.error()
            if error is None or error.code() == KafkaError._PARTITION_EOF:
                taken.append(message)
            elif is_unreadable(message):
                batch = self._skipper.step_over(message)
                taken.append(stand_in(message, batch[-1], batch))
            elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
                raise failure(error, f"read {message.topic()}")
        return taken
