"""The topics that ksharp owns: made where missing, checked where present, never altered."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass

from confluent_kafka import KafkaError
from confluent_kafka.cimpl import NewTopic

from ksharp.errors import KsharpError, TransientError
from ksharp.kafka.failures import has_failed_with
from ksharp.kafka.permissions import check_topic_access
from ksharp.kafka.store import TIMEOUT_S, KafkaStore, MissingTopicError

log = logging.getLogger(__name__)

_COMPACTED = {
    "cleanup.policy": "compact",
    # The newest segment is never compacted, so small segments keep a restore short.
    "segment.bytes": str(16 * 2**20),
    "segment.ms": str(10 * 60 * 1000),
    "min.cleanable.dirty.ratio": "0.3",
}


@dataclass(frozen=True)
class TopicSetup:
    name: str
    compacted: bool = False
    partitions: int | None = None  # to create; None where there must be exactly one
    retention_ms: int | None = None  # to create; None for the broker's default, -1 for ever
    optional_for: str | None = None  # the feature to go without, if the topic cannot be had
    needs: tuple[str, ...] = ("READ", "WRITE")  # the operations that a service does on it


def ensure_topics(store: KafkaStore, setups: Sequence[TopicSetup], replicas: int | None) -> None:
    required = [setup for setup in setups if not setup.optional_for]
    if missing := [setup for setup in required if not exists(store, setup.name)]:
        create_topics(store, missing, replicas)
    for setup in required:
        _check_once_ready(store, setup)
    for setup in setups:
        if setup.optional_for and setup.name not in store.forgone:
            _ensure_optional(store, setup, replicas)


def _ensure_optional(store: KafkaStore, setup: TopicSetup, replicas: int | None) -> None:
    try:
        if not exists(store, setup.name):
            create_topics(store, [setup], replicas)
        _check_once_ready(store, setup)
        check_topic_access(store, setup.name, setup.needs)
    except KsharpError as error:
        store.forgone.add(setup.name)
        log.warning("going without %s until the next start: %s", setup.optional_for, error)


def exists(store: KafkaStore, topic: str) -> bool:
    try:
        store.describe(topic)
    except MissingTopicError:
        return False
    return True


def check_topic(store: KafkaStore, setup: TopicSetup) -> None:
    found = len(store.partitions(setup.name))
    if setup.partitions is None and found != 1:
        raise KsharpError(
            f"Topic {setup.name} must have 1 partition, found {found}. "
            "Make it again with one, or use a new --name."
        )
    config = store.topic_config(setup.name)
    expected = "compact" if setup.compacted else "delete"
    if config["cleanup.policy"] != expected:
        raise KsharpError(
            f"Topic {setup.name} must have cleanup.policy={expected}, found "
            f"{config['cleanup.policy']}, which would lose records. Change the topic's setting."
        )
    store.record_limit_bytes(setup.name)


def create_topics(
    store: KafkaStore, setups: Sequence[TopicSetup], replicas: int | None, *, dry_run: bool = False
) -> None:
    if replicas is None:
        with store.admin("count the brokers") as admin:
            cluster = admin.describe_cluster(request_timeout=TIMEOUT_S).result()
        replicas = min(3, len(cluster.nodes))
    topics = [
        NewTopic(
            setup.name,
            setup.partitions or 1,
            replicas,
            config={
                "min.insync.replicas": str(max(1, replicas - 1)),
                **(_COMPACTED if setup.compacted else {"cleanup.policy": "delete"}),
                **({"retention.ms": str(setup.retention_ms)} if setup.retention_ms else {}),
            },
        )
        for setup in setups
    ]
    for topic in topics:
        with store.admin(f"create topic {topic.topic}") as admin:
            futures = admin.create_topics([topic], request_timeout=30, validate_only=dry_run)
            # Services that start together race to make the same topics.
            if not has_failed_with(futures[topic.topic], KafkaError.TOPIC_ALREADY_EXISTS):
                futures[topic.topic].result()
                if not dry_run:
                    log.info("created topic %s", topic.topic, extra={"replicas": replicas})


def _check_once_ready(store: KafkaStore, setup: TopicSetup) -> None:
    """A new topic takes a moment to reach every broker."""
    deadline_s = time.monotonic() + TIMEOUT_S
    while True:
        try:
            store.extents(setup.name)
            return check_topic(store, setup)
        except (MissingTopicError, TransientError):
            if time.monotonic() > deadline_s:
                raise
        time.sleep(0.1)
