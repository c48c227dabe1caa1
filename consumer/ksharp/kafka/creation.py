"""Creating a topic with the best settings that its cluster allows."""

import logging
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.cimpl import NewTopic

from ksharp.errors import KsharpError, TransientError
from ksharp.kafka.failures import failure
from ksharp.kafka.store import TIMEOUT_S, KafkaStore

log = logging.getLogger(__name__)

REPLICAS = 3
# The newest segment is never compacted, so small segments keep a restore short.
_SMALL_SEGMENTS = {
    "segment.bytes": 16 * 2**20,
    "segment.ms": 10 * 60 * 1000,
    "min.cleanable.dirty.ratio": 0.3,
}
_MODEST_SEGMENTS = {"segment.bytes": 50 * 2**20}  # Confluent Cloud's least
_SETTINGS_REFUSED = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG)


@dataclass(frozen=True)
class TopicSetup:
    name: str
    compacted: bool = False
    partitions: int | None = None  # to create; None where there must be exactly one
    retention_ms: int | None = None  # to create; None for the broker's default, -1 for ever
    trimmed: bool = False  # by its reader, so it needs no retention where that is allowed
    optional_for: str | None = None  # the feature to go without, if the topic cannot be had
    needs: tuple[str, ...] = ("READ", "WRITE")  # the operations that a service does on it

    @property
    def cleanup_policy(self) -> str:
        return "compact" if self.compacted else "delete"


def create_topic(
    store: KafkaStore, setup: TopicSetup, replicas: int | None, *, dry_run: bool = False
) -> None:
    """Without `replicas` it gets three, or as many as there are brokers, up or down."""
    fewest = replicas or min(REPLICAS, _brokers_seen(store))
    # KRaft also counts the brokers that are down, so asking for more finds out about those.
    for count in range(replicas or REPLICAS, fewest - 1, -1):
        if (error := _create(store, setup, count, dry_run)) is None:
            return
        if error.code() != KafkaError.INVALID_REPLICATION_FACTOR:
            break
    assert error is not None
    action, reason = f"create topic {setup.name}", error.str().rstrip(".")
    if error.code() == KafkaError.INVALID_REPLICATION_FACTOR and not replicas:
        raise TransientError(
            f"Cannot {action} while a broker is down: {reason}. "
            "Start that broker, or lower --replication-factor."
        )
    if error.code() in _SETTINGS_REFUSED:
        raise KsharpError(
            f"Cannot {action} with {setup.partitions or 1} partitions, {count} replicas and only "
            f"cleanup.policy={setup.cleanup_policy} set: {reason}. Give a --replication-factor or "
            "--name that the cluster allows, or have its owner create the topic."
        )
    raise failure(error, action)


def _create(
    store: KafkaStore, setup: TopicSetup, replicas: int, dry_run: bool
) -> KafkaError | None:
    """None once the topic is there; else the cluster's last refusal."""
    choices = _choices(setup, replicas)
    for settings in choices:
        config = {name: str(value) for name, value in settings.items()}
        topic = NewTopic(setup.name, setup.partitions or 1, replicas, config=config)
        with store.admin(f"create topic {setup.name}") as admin:
            futures = admin.create_topics([topic], request_timeout=30, validate_only=dry_run)
            try:
                futures[setup.name].result()
            except KafkaException as exception:
                error: KafkaError = exception.args[0]
                if error.code() in _SETTINGS_REFUSED:
                    continue
                if error.code() == KafkaError.INVALID_REPLICATION_FACTOR:
                    return error
                # Services that start together race to make the same topics.
                if error.code() == KafkaError.TOPIC_ALREADY_EXISTS:
                    return None
                raise
        if not dry_run:
            log.info("created topic %s", setup.name, extra={"replicas": replicas, "config": config})
        return None
    return error


def _choices(setup: TopicSetup, replicas: int) -> list[dict[str, object]]:
    """The best first. Managed services refuse some settings, and only the policy is a must."""
    policy: dict[str, object] = {"cleanup.policy": setup.cleanup_policy}
    kept = policy | ({"retention.ms": setup.retention_ms} if setup.retention_ms else {})
    durable = kept | {"min.insync.replicas": max(1, replicas - 1)}
    tuned = [durable | _SMALL_SEGMENTS, durable | _MODEST_SEGMENTS] if setup.compacted else []
    return [*tuned, durable, kept, *([policy] if setup.retention_ms else [])]


def _brokers_seen(store: KafkaStore) -> int:
    """Those that are up, and those that hold a replica of a topic which this user can see."""
    with store.admin("count the brokers") as admin:
        cluster = admin.list_topics(timeout=TIMEOUT_S)
    partitions = [one for topic in cluster.topics.values() for one in topic.partitions.values()]
    return len(set(cluster.brokers).union(*(partition.replicas for partition in partitions)))
