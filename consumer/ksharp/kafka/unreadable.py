"""Record batches that the client refuses to unpack, and the way past them.

The client unpacks zstd only up to `receive.message.max.bytes`. For a larger batch it reports the
first offset, again and again, and never says where the batch ends.
"""

from bisect import bisect_left
from collections.abc import Callable
from contextlib import closing
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from ksharp.errors import TransientError
from ksharp.kafka.config import Config
from ksharp.kafka.failures import attempt, new_client
from ksharp.runtime.records import UNREADABLE_HEADER

_PROBE_TIMEOUT_S = 15.0


def is_unreadable(message: Message) -> bool:
    error = message.error()
    return error is not None and error.code() == KafkaError._BAD_COMPRESSION


class BadBatchSkipper:
    """Takes a consumer past such batches."""

    def __init__(self, consumer: Consumer, config: Config) -> None:
        self._consumer = consumer
        self._config = config
        # A reader that pauses meets its partition's last such batch again.
        self._known: dict[tuple[str, int], range] = {}

    def step_over(self, failure: Any) -> range:
        """Move on to the next batch, and return the offsets of the one that failed."""
        at, first = (failure.topic(), failure.partition()), failure.offset()
        with attempt(f"pass a batch that cannot be unpacked in {failure.topic()}"):
            if at not in self._known or self._known[at].start != first:
                self._known[at] = range(first, self._find_end(*at, first))
            self._consumer.seek(TopicPartition(*at, self._known[at].stop))
        return self._known[at]

    def _find_end(self, topic: str, partition: int, first: int) -> int:
        one_batch = {"max.partition.fetch.bytes": 1, "isolation.level": "read_uncommitted"}
        with closing(new_client(Consumer, {**self._config, **one_batch})) as probe:

            def inside(offset: int) -> bool:
                probe.assign([TopicPartition(topic, partition, offset)])
                if (message := probe.poll(_PROBE_TIMEOUT_S)) is None:
                    raise TransientError(f"Cannot read {topic}: no answer at offset {offset}.")
                # Another error passes for the batch's end. That costs one more search, no record.
                return is_unreadable(message) and message.offset() == first

            return _first_outside(first, inside)


def stand_in(failure: Any, offset: int, batch: range) -> Message:
    """An empty record in the place of one that was in the batch, for the decoder to reject."""
    detail = (
        "expected a batch that unpacks within the client's receive.message.max.bytes, found "
        f"a larger or damaged one at offsets {batch[0]} to {batch[-1]}"
    )
    headers: Any = [(UNREADABLE_HEADER, detail.encode())]
    return Message(failure.topic(), failure.partition(), offset, value=b"", headers=headers)


def _first_outside(first: int, inside: Callable[[int], bool]) -> int:
    """Doubling steps, then halving ones: each look costs a fetch, and a batch may be long."""
    low, high = first, first + 1
    while inside(high):
        low, high = high, 2 * high - first
    return bisect_left(range(high), True, low + 1, key=lambda offset: not inside(offset))
