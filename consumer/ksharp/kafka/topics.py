"""The topics that ksharp owns: made where missing, checked and left alone where present."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from ksharp.errors import KsharpError, MissingTopicError, TransientError
from ksharp.kafka.creation import REPLICAS, TopicSetup, create_topic, lift_retention
from ksharp.kafka.permissions import check_topic_access
from ksharp.kafka.store import TIMEOUT_S, KafkaStore

log = logging.getLogger(__name__)


def ensure_topics(store: KafkaStore, setups: Sequence[TopicSetup], replicas: int | None) -> None:
    for setup in setups:
        if setup.name in store.forgone:
            continue
        try:
            _ensure_topic(store, setup, replicas, setups[0].name)
        except KsharpError as error:
            if not setup.optional_for:
                raise
            store.forgone.add(setup.name)
            log.warning("going without %s until the next start: %s", setup.optional_for, error)


def _ensure_topic(store: KafkaStore, setup: TopicSetup, replicas: int | None, sibling: str) -> None:
    """A topic that its reader may trim gets no retention.

    A broker tells what is allowed only of a topic that exists. Delete on the `sibling` shows that
    it is allowed on the whole pipeline. A narrower grant shows once the topic is there.
    """
    if is_new := not exists(store, setup.name):
        setup = replace(setup, endless=setup.trimmed and store.may_delete(sibling))
        create_topic(store, setup, replicas)
    _check_once_ready(store, setup)
    if is_new and setup.trimmed and not setup.endless and store.may_delete(setup.name):
        lift_retention(store, setup.name)
    elif risk := risk_of_loss(store, setup):
        log.warning("%s", risk)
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


def risk_of_loss(store: KafkaStore, setup: TopicSetup) -> str | None:
    """What to say if a topic's size limit, which may be the broker's, can delete unread records."""
    limit_bytes = store.topic_config(setup.name).get("retention.bytes") if setup.trimmed else None
    if int(limit_bytes or -1) < 0:
        return None
    return (
        f"Topic {setup.name} has retention.bytes={limit_bytes}, so a backlog of that size loses "
        "summaries. Set it to -1."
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
