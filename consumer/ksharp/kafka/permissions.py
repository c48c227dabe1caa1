"""Whether the broker would let a service do its work, found out without doing it."""

from collections.abc import Collection
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from ksharp.errors import KsharpError
from ksharp.kafka.config import reader_config
from ksharp.kafka.failures import GRANT, new_client
from ksharp.kafka.store import KafkaStore

_NO_SUCH_PARTITION = 1_000_000


def check_topic_access(store: KafkaStore, topic: str, needed: Collection[str]) -> None:
    # Not every broker says what is allowed.
    if allowed := store.describe(topic).authorized_operations:
        names = {operation.name for operation in allowed}
        if missing := [operation for operation in needed if operation not in names]:
            raise KsharpError(f"Not allowed on topic {topic}: {', '.join(missing)}. {GRANT}")


def check_group_access(store: KafkaStore, group: str, topic: str) -> None:
    """Commits an offset for a partition that does not exist, so the broker stores nothing, but
    it tests the group's ACL first. The admin call that describes a group can abort the process.
    """
    with closing(new_client(Consumer, reader_config(store.config, group))) as consumer:
        consumer.poll(0)  # serves the OAuth callback, if there is one
        try:
            nowhere = TopicPartition(topic, _NO_SUCH_PARTITION, 0)
            consumer.commit(offsets=[nowhere], asynchronous=False)
        except KafkaException as exception:
            if exception.args[0].code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                raise KsharpError(f"Not allowed on group {group}: READ. {GRANT}") from exception
