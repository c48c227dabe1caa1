"""The first contact with a cluster, just after one of its brokers has died."""

from concurrent.futures import Future

from confluent_kafka import KafkaError, KafkaException

from ksharp.kafka import admin


class Client:
    """As librdkafka's: it sends to the controller that it last heard of, dead or not."""

    def __init__(self, _config):
        self._controllers_alive = iter([False, False, True])
        self.list_topics(timeout=0)

    def list_topics(self, timeout):
        self._alive = next(self._controllers_alive)

    def describe_cluster(self, request_timeout):
        answer = Future()
        if self._alive:
            answer.set_result(None)
        else:
            answer.set_exception(KafkaException(KafkaError(KafkaError._TIMED_OUT)))
        return answer

    def poll(self, timeout):
        pass


def test_a_service_starts_though_the_first_controller_that_it_hears_of_is_dead(monkeypatch):
    monkeypatch.setattr(admin, "AdminClient", Client)
    client = admin.connect({"bootstrap.servers": "brokers"}, timeout_s=10)
    assert client.describe_cluster(1).exception() is None
