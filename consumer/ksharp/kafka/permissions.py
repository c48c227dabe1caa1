"""Whether the broker would let a service do its work, found out without doing it."""

from collections.abc import Collection

from ksharp.errors import KsharpError
from ksharp.kafka.failures import GRANT
from ksharp.kafka.store import TIMEOUT_S, KafkaStore


def check_topic_access(store: KafkaStore, topic: str, needed: Collection[str]) -> None:
    _require(f"topic {topic}", store.describe(topic).authorized_operations, needed)


def check_group_access(store: KafkaStore, group: str) -> None:
    with store.admin(f"look up group {group}") as admin:
        futures = admin.describe_consumer_groups(
            [group], include_authorized_operations=True, request_timeout=TIMEOUT_S
        )
        allowed = futures[group].result().authorized_operations
    _require(f"group {group}", allowed, ["READ"])


def _require(resource: str, allowed: Collection[object] | None, needed: Collection[str]) -> None:
    # A broker does not say what is allowed on a group that has never had a member.
    if allowed:
        names = {getattr(operation, "name", "") for operation in allowed}
        if missing := [operation for operation in needed if operation not in names]:
            raise KsharpError(f"Not allowed on {resource}: {', '.join(missing)}. {GRANT}")
