"""Who is in a consumer group."""

from collections.abc import Sequence
from typing import NamedTuple

from confluent_kafka import ConsumerGroupState, KafkaError

from ksharp.kafka.failures import has_failed_with
from ksharp.kafka.store import TIMEOUT_S, KafkaStore


class Members(NamedTuple):
    alive: int
    idle: int  # those of them that have no partition


def group_members(store: KafkaStore, groups: Sequence[str]) -> dict[str, Members]:
    """Of the groups that exist. A member that was killed counts until its session ends."""
    found = {}
    with store.admin(f"look up group {groups[0]}") as admin:
        futures = admin.describe_consumer_groups(list(groups), request_timeout=TIMEOUT_S)
        for group, future in futures.items():
            unknown = has_failed_with(future, KafkaError.GROUP_ID_NOT_FOUND)
            if not (unknown or future.result().state == ConsumerGroupState.DEAD):
                shares = [member.assignment.topic_partitions for member in future.result().members]
                found[group] = Members(len(shares), sum(not share for share in shares))
    return found
