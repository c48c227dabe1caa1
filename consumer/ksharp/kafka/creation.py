"""Creating a topic with the best settings that its cluster allows."""

import logging
from dataclasses import dataclass
from itertools import product

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType
from confluent_kafka.cimpl import NewTopic

from ksharp.errors import KsharpError, TransientError
from ksharp.kafka.failures import failure
from ksharp.kafka.store import TIMEOUT_S, KafkaStore
from ksharp.units import HOUR_MS

log = logging.getLogger(__name__)

REPLICAS = 3
SEGMENT_MS = HOUR_MS // 6
COMPACTION_LAG_MS = HOUR_MS // 3

_Settings = dict[str, object]
# In each list the best comes first, and the second is the least that Confluent Cloud allows.
# The newest segment is never compacted, so small segments keep a restore short.
_SEGMENTS: list[_Settings] = [
    {"segment.bytes": 16 * 2**20, "segment.ms": SEGMENT_MS, "min.cleanable.dirty.ratio": 0.3},
    {"segment.bytes": 50 * 2**20},
    {},
]
# Without a deadline for compaction, an erased value can stay on disk for ever.
_LAGS: list[_Settings] = [
    {"max.compaction.lag.ms": COMPACTION_LAG_MS},
    {"max.compaction.lag.ms": 6 * HOUR_MS},
    {},
]
# Trimmed records leave the disk only with their whole segment.
_ENDLESS: list[_Settings] = [
    {"retention.ms": -1, "retention.bytes": -1, "segment.ms": SEGMENT_MS},
    {"retention.ms": -1, "retention.bytes": -1, "segment.ms": 4 * HOUR_MS},
    {"retention.ms": -1, "retention.bytes": -1},
    {"retention.ms": -1},
]
_SETTINGS_REFUSED = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG)


@dataclass(frozen=True)
class TopicSetup:
    name: str
    compacted: bool = False
    partitions: int | None = None  # to create; None where there must be exactly one
    endless: bool = False  # to create it with no retention, rather than the broker's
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


def lift_retention(store: KafkaStore, topic: str) -> None:
    """For a topic that was just created, if this user may change its settings."""
    for settings in _ENDLESS:
        entries = [
            ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
            for name, value in settings.items()
        ]
        resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=entries)
        with store.admin(f"lift the retention of topic {topic}") as admin:
            futures = admin.incremental_alter_configs([resource], request_timeout=TIMEOUT_S)
            if futures[resource].exception() is None:
                return


def _create(
    store: KafkaStore, setup: TopicSetup, replicas: int, dry_run: bool
) -> KafkaError | None:
    """None once the topic is there; else the cluster's last refusal."""
    for settings in _choices(setup, replicas):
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


def _choices(setup: TopicSetup, replicas: int) -> list[_Settings]:
    """The best first. Managed services refuse some settings, and only the policy is a must."""
    policy: _Settings = {"cleanup.policy": setup.cleanup_policy}
    durabilities: list[_Settings] = [{"min.insync.replicas": max(1, replicas - 1)}, {}]
    if setup.compacted:
        ranked = product(durabilities, _LAGS, _SEGMENTS)
        return [policy | durable | lag | segments for durable, lag, segments in ranked]
    retentions = _ENDLESS if setup.endless else []
    kept = [policy | durable | one for durable, one in product(durabilities, retentions)]
    return [*kept, *(policy | durable for durable in durabilities)]


def _brokers_seen(store: KafkaStore) -> int:
    """Those that are up, and those that hold a replica of a topic which this user can see."""
    with store.admin("count the brokers") as admin:
        cluster = admin.list_topics(timeout=TIMEOUT_S)
    partitions = [one for topic in cluster.topics.values() for one in topic.partitions.values()]
    return len(set(cluster.brokers).union(*(partition.replicas for partition in partitions)))
