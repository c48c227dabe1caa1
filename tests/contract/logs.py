"""The two logs behind one face: the ports, and what a test does to a log from outside."""

import time
from concurrent.futures import wait

from confluent_kafka import TopicPartition

from ksharp.kafka.config import member_config, transaction_config
from ksharp.kafka.sink import KafkaSink
from ksharp.kafka.source import KafkaSource
from ksharp.kafka.store import open_store
from ksharp.runtime.records import Output
from ksharp.settings.connection import ConnectionSettings
from tests.support.clients import fresh_name
from tests.support.memory_log import MemoryLog
from tests.support.waiting import wait_until


class InMemory:
    def __init__(self):
        self._log = MemoryLog()
        self.store = self._log.store
        self.produce = self._log.produce
        self.delete_records = self._log.delete_records
        self.compact = self._log.compact
        self.idle = self._log.advance

    def create_topic(self, partitions=1, compacted=False):
        return self._log.create_topic(fresh_name(), partitions)

    def recreate_topic(self, topic):
        self._log.create_topic(topic)

    def source(self, group, topic, fragile=False):
        return self._log.source(group, topic)

    def silence(self, source):
        source.expire()

    def sink(self, transactional_id, input_topic):
        return self._log.sink(transactional_id)

    def begin(self, transactional_id, topic, value, offsets=None):
        """Leave a transaction open. The function returned ends it."""
        self._log.fence(transactional_id)
        transaction = self._log.begin(transactional_id)
        self._log.append(Output(topic, None, value, partition=0), transaction)
        if offsets:
            (group, input_topic, _, _), by_partition = offsets
            transaction.offsets = {(group, input_topic, p): at for p, at in by_partition.items()}
        return lambda commit: self._log.end(transaction, commit=commit)

    def while_waiting(self, action, call):
        """The result of `call`, with `action` done once it has had to wait."""
        self._log.sleep = lambda _: action()
        return call()

    def close(self):
        pass


class OnKafka:
    def __init__(self, kafka, protocol, executor):
        self._kafka = kafka
        self._protocol = protocol
        self._executor = executor
        self._clients = []
        self._input_topic = None
        self.store = open_store(ConnectionSettings(bootstrap_servers=kafka.bootstrap, topic="any"))
        self.produce = kafka.produce
        self.delete_records = kafka.delete_records
        self.idle = time.sleep

    def create_topic(self, partitions=1, compacted=False):
        eager = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
        return self._kafka.create_topic(None, partitions, eager if compacted else None)

    def recreate_topic(self, topic):
        self._kafka.delete_topic(topic)
        self._kafka.create_topic(topic)

    def compact(self, topic):
        def each_key_is_there_once():
            keys = [record.key() for record in self._kafka.read(topic)]
            return len(keys) == len(set(keys))

        wait_until(each_key_is_there_once, "compaction")

    def source(self, group, topic, fragile=False):
        config = member_config(self.store.config, group, self._protocol)
        if self._protocol == "classic":
            config["heartbeat.interval.ms"] = 100
        if fragile:
            config["max.poll.interval.ms"] = 3000
            config |= {"session.timeout.ms": 3000} if self._protocol == "classic" else {}
        self._input_topic = topic
        return self._keep(KafkaSource(config, topic))

    def silence(self, source):
        """A fragile member that is not polled loses its place by itself."""

    def sink(self, transactional_id, input_topic):
        return self._keep(
            KafkaSink(transaction_config(self.store.config, transactional_id), input_topic)
        )

    def begin(self, transactional_id, topic, value, offsets=None):
        producer = self._kafka.producer({"transactional.id": transactional_id})
        producer.init_transactions(60)
        producer.begin_transaction()
        producer.produce(topic, value, partition=0)
        producer.flush()
        if offsets:
            membership, by_partition = offsets
            positions = [TopicPartition(self._input_topic, *at) for at in by_partition.items()]
            producer.send_offsets_to_transaction(positions, membership)
        return lambda commit: (
            producer.commit_transaction() if commit else producer.abort_transaction()
        )

    def while_waiting(self, action, call):
        # A call that fails to wait answers within this time, and its answer lacks the action.
        future = self._executor.submit(call)
        wait([future], timeout=1.0)
        action()
        return future.result()

    def close(self):
        for client in self._clients:
            client.close()

    def _keep(self, client):
        self._clients.append(client)
        return client
