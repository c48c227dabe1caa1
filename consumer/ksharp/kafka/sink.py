"""Outputs and offsets in one transaction."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from threading import Thread

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from ksharp.errors import TransientError
from ksharp.kafka.config import Config
from ksharp.kafka.failures import attempt, new_client
from ksharp.kafka.writer import send
from ksharp.runtime.records import Checkpoint, Output

_OPEN_TIMEOUT_S = 15
_ABORT_TIMEOUT_S = 5
_OFFSETS_TIMEOUT_S = 5
_TRIES = 3


class KafkaSink:
    def __init__(self, config: Config, input_topic: str) -> None:
        self._config = config
        self._input_topic = input_topic
        # Past this the transaction is over anyway, and the next `open` settles how it ended.
        self._timeout_s = int(config["transaction.timeout.ms"]) / 1000
        self._producer: Producer | None = None

    def open(self) -> None:
        # A new epoch after every failure also shuts out that failure's delayed writes.
        self.close()
        producer = new_client(Producer, self._config)
        with attempt("start transactions"):
            producer.poll(0)  # serves the OAuth callback, if there is one
            producer.init_transactions(_OPEN_TIMEOUT_S)
        self._producer = producer

    def commit(self, checkpoint: Checkpoint, membership: object) -> None:
        producer = self._producer
        if producer is None or membership is None:
            raise TransientError("Cannot commit: this service has lost its place in the group.")
        offsets = [TopicPartition(self._input_topic, *at) for at in checkpoint.offsets.items()]
        with attempt("commit"):
            try:
                producer.poll(0)
                producer.begin_transaction()
                self._send(producer, checkpoint.outputs)
                self._send_offsets(producer, offsets, membership)
                _retrying(lambda: producer.commit_transaction(self._timeout_s))
            except KafkaException:
                # Only to free readers sooner. The next `open` or the timeout settles it anyway.
                with suppress(KafkaException):
                    producer.abort_transaction(_ABORT_TIMEOUT_S)
                self.close()
                raise

    def close(self) -> None:
        if self._producer is not None:
            self._producer.purge(blocking=False)
        self._producer = None

    def _send(self, producer: Producer, outputs: Iterable[Output]) -> None:
        send(producer, outputs)

    def _send_offsets(
        self, producer: Producer, offsets: list[TopicPartition], membership: object
    ) -> None:
        """If the group's coordinator restarts meanwhile, the call can ignore its timeout and never
        return (librdkafka issues 5456 and 5511). So it runs on a thread that can be left behind,
        which is safe: that thread never commits, and the next `open` fences its producer.
        """
        sent = _on_daemon_thread(
            lambda: _retrying(
                lambda: producer.send_offsets_to_transaction(offsets, membership, self._timeout_s)
            )
        )
        if wait([sent], _OFFSETS_TIMEOUT_S).not_done:
            producer.flush(self._timeout_s)  # on a slow link the request queues behind the outputs
            if wait([sent], _OFFSETS_TIMEOUT_S).not_done:
                reason = "the group's coordinator does not answer"
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, reason))
        sent.result()


def _on_daemon_thread(call: Callable[[], None]) -> Future[None]:
    """An executor's thread would keep the process from exiting."""
    future: Future[None] = Future()

    def run() -> None:
        try:
            call()
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(None)

    Thread(target=run, name="ksharp-offsets", daemon=True).start()
    return future


def _retrying(call: Callable[[], None]) -> None:
    for tries_left in reversed(range(_TRIES)):
        try:
            return call()
        except KafkaException as exception:
            error = exception.args[0]
            if not (tries_left and error.retriable()) or error.code() == KafkaError._TIMED_OUT:
                raise
    return None
