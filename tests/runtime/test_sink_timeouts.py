"""The client can wait for ever on a dead coordinator, which no test can bring about at will."""

from threading import Event
from unittest.mock import Mock

import pytest
from confluent_kafka import KafkaError, KafkaException

from ksharp.errors import TransientError
from ksharp.kafka import sink
from ksharp.kafka.config import transaction_config
from ksharp.runtime.records import Checkpoint


@pytest.mark.parametrize("call", ["send_offsets_to_transaction", "commit_transaction"])
def test_a_call_ends_with_the_transactions_timeout_and_is_not_repeated(monkeypatch, call):
    producer = Mock()
    hanging = getattr(producer, call)
    hanging.side_effect = KafkaException(KafkaError(KafkaError._TIMED_OUT, retriable=True))
    monkeypatch.setattr(sink, "Producer", lambda _: producer)
    kafka_sink = sink.KafkaSink(transaction_config({"transaction.timeout.ms": "7000"}, "id"), "in")
    kafka_sink.open()

    with pytest.raises(TransientError):
        kafka_sink.commit(Checkpoint([], {0: 1}), b"member")

    assert [one.args[-1] for one in hanging.call_args_list] == [7]


@pytest.fixture
def stuck(monkeypatch):
    """A sink, its producer, and the event without which sending offsets never returns."""
    producer, answered = Mock(), Event()
    producer.send_offsets_to_transaction.side_effect = lambda *_: answered.wait(60)
    monkeypatch.setattr(sink, "Producer", lambda _: producer)
    monkeypatch.setattr(sink, "_OFFSETS_TIMEOUT_S", 0.5)
    kafka_sink = sink.KafkaSink(transaction_config({}, "id"), "in")
    kafka_sink.open()
    yield kafka_sink, producer, answered
    answered.set()


def test_a_call_that_ignores_its_timeout_is_left_behind(stuck):
    kafka_sink, producer, _ = stuck

    with pytest.raises(TransientError, match="coordinator does not answer"):
        kafka_sink.commit(Checkpoint([], {0: 1}), b"member")

    producer.commit_transaction.assert_not_called()


def test_offsets_that_only_queue_behind_slow_outputs_are_committed(stuck):
    kafka_sink, producer, answered = stuck
    producer.flush.side_effect = lambda _: answered.set()

    kafka_sink.commit(Checkpoint([], {0: 1}), b"member")

    producer.commit_transaction.assert_called_once()
