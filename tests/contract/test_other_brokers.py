"""What only brokers that no test can start would show."""

from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException

from ksharp.kafka.config import member_config, reader_config
from ksharp.kafka.store import KafkaStore, MissingTopicError


class Admin:
    """Says in turn whether a topic exists."""

    def __init__(self, *answers):
        self._answers = iter(answers)

    def poll(self, timeout_s):
        pass

    def describe_topics(self, topics, **_):
        answer = Future()
        if next(self._answers):
            answer.set_result(SimpleNamespace(topic_id="id"))
        else:
            answer.set_exception(KafkaException(KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART)))
        return dict.fromkeys(topics.topic_names, answer)


def test_a_topic_that_a_restarted_broker_denies_for_a_moment_is_not_taken_for_deleted():
    store = KafkaStore({}, Admin(False, True, False, True))
    with pytest.raises(MissingTopicError):
        store.topic_id("state")
    assert store.topic_id("state") == store.topic_id("state") == "id"


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_fetch_of_input_leaves_tiered_storage_its_default_time(protocol):
    """Kafka 3.6 and 3.7 cancel a remote read after this wait."""
    assert "fetch.wait.max.ms" not in member_config({}, "group", protocol)


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_no_consumer_leaves_the_group_protocol_to_the_clients_default(protocol):
    assert member_config({}, "group", protocol)["group.protocol"] == protocol
    assert reader_config({}, "group")["group.protocol"] == "classic"
