"""Blocking reads and writes on a cluster."""

import math
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from copy import copy
from functools import cached_property
from typing import Self

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (
    AclOperation,
    AdminClient,
    ConfigResource,
    OffsetSpec,
    ResourceType,
    TopicDescription,
)

from ksharp.errors import KsharpError, MissingTopicError, TransientError
from ksharp.kafka.admin import connect
from ksharp.kafka.config import BATCH_BYTES, MESSAGE_BYTES, Config, base_config, reader_config
from ksharp.kafka.failures import attempt, failure, has_failed_with, new_client
from ksharp.kafka.tail import KafkaTail
from ksharp.kafka.trimming import Trimmer
from ksharp.kafka.writer import KafkaWriter
from ksharp.runtime.ports import Extent
from ksharp.runtime.records import Offsets, Output, Record
from ksharp.settings.connection import ConnectionSettings

TIMEOUT_S = 8.0
_PENDING_S = 15.0
_REFUSAL_S = 2.0
# Under ZooKeeper, a broker that has just started denies its topics until it is told of them.
_RELEARNING_S = 5.0
_FRAMING_BYTES = 512
# A read learns of a topic's end from an empty fetch, so a short wait makes restores quick. It is
# not for the input: Kafka 3.6 and 3.7 give up a read from tiered storage after the same time.
_PROMPT: Config = {"fetch.wait.max.ms": 20}


class KafkaStore:
    _isolation = IsolationLevel.READ_UNCOMMITTED

    def __init__(self, config: Config, admin: AdminClient) -> None:
        self.config = config
        self._trimmers: dict[str, Trimmer] = {}
        self.forgone: set[str] = set()  # optional topics that this process goes without
        self._seen: set[str] = set()  # topics that existed when last asked for
        self._admin: AdminClient | None = admin

    def stable(self) -> Self:
        """A view whose topics end at the oldest open transaction, so that no read waits for one.

        It is for commands that only look: a killed service's transaction can stay for a minute.
        """
        view = copy(self)
        view._isolation = IsolationLevel.READ_COMMITTED
        return view

    @contextmanager
    def admin(self, action: str) -> Iterator[AdminClient]:
        """The admin client, for as long as its answers are awaited."""
        if (client := self._admin) is None:
            self._admin = client = new_client(AdminClient, self.config)
            self._trimmers.clear()  # they would wait for ever on the old client's answers
        try:
            with attempt(action):
                client.poll(0)  # drains its events, and renews an OAuth token
                yield client
        except TransientError:
            # After a broker's restart, a client may wait on its old coordinator for good.
            self._admin = None
            raise

    def describe(self, topic: str) -> TopicDescription:
        deadline_s = math.inf
        while True:
            try:
                description = self._describe(topic)
            except MissingTopicError:
                # From the first denial: the call may have spent seconds waiting for that broker.
                deadline_s = min(deadline_s, time.monotonic() + _RELEARNING_S)
                if topic not in self._seen or time.monotonic() > deadline_s:
                    self._seen.discard(topic)
                    raise
                time.sleep(0.2)
            else:
                self._seen.add(topic)
                return description

    def has_topic(self, topic: str) -> bool:
        if topic in self.forgone:
            return False
        try:
            self.describe(topic)
        except KsharpError:  # it is missing, or hidden from this user
            return False
        return True

    def topic_id(self, topic: str) -> str:
        return str(self.describe(topic).topic_id)

    def topic_config(self, topic: str) -> dict[str, str]:
        resource = ConfigResource(ResourceType.TOPIC, topic)
        with self.admin(f"read the settings of topic {topic}") as admin:
            futures = admin.describe_configs([resource], request_timeout=TIMEOUT_S)
            return {name: entry.value for name, entry in futures[resource].result().items()}

    def record_limit_bytes(self, topic: str) -> int:
        limit = int(self.topic_config(topic)["max.message.bytes"])
        if limit < BATCH_BYTES + _FRAMING_BYTES:
            raise KsharpError(
                f"Topic {topic} has max.message.bytes={limit}. Raise it to 32768 or more."
            )
        return min(limit, MESSAGE_BYTES) - _FRAMING_BYTES

    def partitions(self, topic: str) -> list[int]:
        return [partition.id for partition in self.describe(topic).partitions]

    def extents(self, topic: str) -> Mapping[int, Extent]:
        partitions = self.partitions(topic)
        firsts = self._offsets(topic, partitions, OffsetSpec.earliest())
        ends = self._offsets(topic, partitions, OffsetSpec.latest())
        return {p: Extent(firsts[p], ends[p]) for p in partitions}

    def offsets_at(self, topic: str, time_ms: int) -> Offsets:
        # The ends come first, so that a record that arrives meanwhile is not passed over.
        ends = self._offsets(topic, self.partitions(topic), OffsetSpec.latest())
        spec = OffsetSpec.for_timestamp(time_ms)
        found = self._list_offsets(topic, list(ends), spec)
        # "None so late" looks like the silence of a leader that has just died, so ask again.
        if empty := [partition for partition, offset in found.items() if offset < 0]:
            found = {**found, **self._list_offsets(topic, empty, spec)}
        return {p: end if found[p] < 0 else found[p] for p, end in ends.items()}

    def committed(self, group: str, topic: str, partitions: Collection[int]) -> Offsets:
        # The admin call for this crashes librdkafka when the coordinator has moved. A consumer
        # asks without joining, and under read_committed it waits for pending commits.
        action = f"read the offsets of group {group}"
        consumer = new_client(Consumer, reader_config(self.config, group))
        with closing(consumer), attempt(action):
            consumer.poll(0)  # serves the OAuth callback, if there is one
            wanted = [TopicPartition(topic, partition) for partition in partitions]
            try:
                found = consumer.committed(wanted, _REFUSAL_S)
            except KafkaException:
                # A missing ACL comes as an event, while the call itself only times out.
                for error in filter(None, map(Message.error, consumer.consume(100, 0))):
                    if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                        raise failure(error, action) from None
                found = consumer.committed(wanted, _PENDING_S - _REFUSAL_S)
        for partition in found:
            if partition.error:
                raise failure(partition.error, action)
        return {p.partition: p.offset for p in found if p.offset >= 0}

    def read(self, topic: str) -> Iterator[Record]:
        return _read(_PROMPT | self.config, topic, self.extents(topic))

    def read_between(self, topic: str, extents: Mapping[int, Extent]) -> Iterator[Record]:
        return _read(self.config, topic, extents)

    def tail(self, topics: Sequence[str]) -> KafkaTail:
        starts = {(topic, p): at.first for topic in topics for p, at in self.extents(topic).items()}
        return KafkaTail(_PROMPT | self.config, starts)

    def write(self, outputs: Sequence[Output]) -> None:
        try:
            self._writer.write(outputs)
        except TransientError:
            del self._writer  # an idempotent producer may not survive a failure
            raise

    def trim(self, topic: str, offsets: Offsets) -> None:
        with suppress(TransientError), self.admin(f"trim topic {topic}") as admin:
            if topic not in self._trimmers:
                self._trimmers[topic] = Trimmer(admin, topic, allowed=self.may_delete(topic))
            self._trimmers[topic].trim(admin, offsets)

    def may_delete(self, topic: str) -> bool:
        """False too if the broker does not say."""
        return AclOperation.DELETE in (self.describe(topic).authorized_operations or ())

    @cached_property
    def _writer(self) -> KafkaWriter:
        return KafkaWriter(self.config)

    def _describe(self, topic: str) -> TopicDescription:
        with self.admin(f"look up topic {topic}") as admin:
            future = admin.describe_topics(
                TopicCollection([topic]),
                include_authorized_operations=True,
                request_timeout=TIMEOUT_S,
            )[topic]
            if has_failed_with(future, KafkaError.UNKNOWN_TOPIC_OR_PART):
                raise MissingTopicError(
                    f"Topic {topic} does not exist. Check --topic and --name. "
                    "The services create their own topics when they start, but not their input."
                )
            description: TopicDescription = future.result()
        return description

    def _offsets(self, topic: str, partitions: list[int], spec: OffsetSpec) -> Offsets:
        found = self._list_offsets(topic, partitions, spec)
        # A leader that dies in mid-request can leave no error and no offset. Taken as an
        # offset, that would make the partition look empty.
        if unknown := [partition for partition, offset in found.items() if offset < 0]:
            self._admin = None
            raise TransientError(
                f"Cannot read the offsets of topic {topic}: no answer for partitions {unknown}."
            )
        return found

    def _list_offsets(self, topic: str, partitions: list[int], spec: OffsetSpec) -> Offsets:
        with self.admin(f"read the offsets of topic {topic}") as admin:
            futures = admin.list_offsets(
                {TopicPartition(topic, partition): spec for partition in partitions},
                isolation_level=self._isolation,
                request_timeout=TIMEOUT_S,
            )
            return {at.partition: future.result().offset for at, future in futures.items()}


def _read(config: Config, topic: str, extents: Mapping[int, Extent]) -> Iterator[Record]:
    if filled := {p: at for p, at in extents.items() if at.end > at.first}:
        starts = {(topic, partition): at.first for partition, at in filled.items()}
        with closing(KafkaTail(config, starts)) as tail:
            yield from tail.read_to({partition: at.end for partition, at in filled.items()})


def open_store(connection: ConnectionSettings) -> KafkaStore:
    config = base_config(connection)
    return KafkaStore(config, connect(config, connection.connect_timeout_s))
