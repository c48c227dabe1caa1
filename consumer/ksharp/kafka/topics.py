"""The topics that ksharp owns: made where missing, checked where present, never altered."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from ksharp.errors import KsharpError, MissingTopicError, TransientError
from ksharp.kafka.creation import REPLICAS, TopicSetup, create_topic
from ksharp.kafka.permissions import check_topic_access
from ksharp.kafka.store import TIMEOUT_S, KafkaStore

log = logging.getLogger(__name__)


def ensure_topics(store: KafkaStore, setups: Sequence[TopicSetup], replicas: int | None) -> None:
    for setup in setups:
        if setup.name in store.forgone:
            continue
        try:
            _ensure_topic(store, _with_retention(store, setup, setups[0]), replicas)
        except KsharpError as error:
            if not setup.optional_for:
                raise
            store.forgone.add(setup.name)
            log.warning("going without %s until the next start: %s", setup.optional_for, error)


def _with_retention(store: KafkaStore, setup: TopicSetup, first: TopicSetup) -> TopicSetup:
    """No retention for a topic that its reader may trim, judged by the ACLs on the first topic."""
    endless = setup.trimmed and store.may_delete(first.name)
    return replace(setup, retention_ms=-1) if endless else setup


def _ensure_topic(store: KafkaStore, setup: TopicSetup, replicas: int | None) -> None:
    if not exists(store, setup.name):
        create_topic(store, setup, replicas)
    _check_once_ready(store, setup)
    if setup.optional_for:  # found out later, a refusal would stop the service
        check_topic_access(store, setup.name, setup.needs)
    if lack := lack_of_replicas(store, setup.name, replicas):
        log.warning("%s", lack)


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
    expected = setup.cleanup_policy
    if config["cleanup.policy"] != expected:
        raise KsharpError(
            f"Topic {setup.name} must have cleanup.policy={expected}, found "
            f"{config['cleanup.policy']}, which would lose records. Change the topic's setting."
        )
    store.record_limit_bytes(setup.name)


def lack_of_replicas(store: KafkaStore, topic: str, replicas: int | None) -> str | None:
    """What to say if the topic has fewer replicas than it would be made with today."""
    with store.admin("count the brokers") as admin:
        brokers = len(admin.describe_cluster(request_timeout=TIMEOUT_S).result().nodes)
    expected = replicas or min(REPLICAS, brokers)
    found = min(len(partition.replicas) for partition in store.describe(topic).partitions)
    if found >= expected:
        return None
    return (
        f"Topic {topic} should have {expected} replicas, found {found}. Add the others with "
        f"kafka-reassign-partitions.sh, or accept it with --replication-factor {found}."
    )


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
