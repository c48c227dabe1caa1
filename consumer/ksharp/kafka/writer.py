"""Plain, idempotent writes."""

from collections.abc import Callable, Iterable
from typing import Any

from confluent_kafka import KafkaError, Message, Producer

from ksharp.errors import KsharpError
from ksharp.kafka.config import Config, writer_config
from ksharp.kafka.failures import attempt, failure, new_client
from ksharp.runtime.records import Output


def send(
    producer: Producer,
    outputs: Iterable[Output],
    on_delivery: Callable[[Any, Any], None] | None = None,
) -> None:
    """Queue the outputs, waiting while the queue is full."""
    produce = producer.produce
    for topic, key, value, headers, partition in outputs:
        partition = -1 if partition is None else partition
        while True:
            try:
                if headers:
                    produce(topic, value, key, partition, on_delivery, headers=list(headers))
                else:  # labels, for which the keyword would take a third longer
                    produce(topic, value, key, partition, on_delivery)
                break
            except BufferError as error:
                if not len(producer):
                    raise KsharpError(
                        f"A record of {len(value or b''):,} bytes for {topic} does not fit the "
                        "client's queue. Raise -X queue.buffering.max.kbytes to 1024 or more."
                    ) from error
                producer.poll(0.01)


class KafkaWriter:
    def __init__(self, base: Config) -> None:
        config = {"message.timeout.ms": 30_000, **writer_config(base)}
        self._producer = new_client(Producer, config)
        self._failures: list[Exception] = []

    def write(self, outputs: Iterable[Output]) -> None:
        """Return once all are stored. After an error some may be."""
        self._failures = []
        try:
            for output in outputs:
                with attempt(f"write to {output.topic}"):
                    send(self._producer, [output], self._delivered)
                if self._failures:
                    break
        finally:
            self._producer.flush()
        if self._failures:
            raise self._failures[0]

    def _delivered(self, error: KafkaError | None, message: Message) -> None:
        if error and not self._failures:
            self._failures.append(failure(error, f"write to {message.topic()}"))
