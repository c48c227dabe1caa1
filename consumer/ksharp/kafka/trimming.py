"""Deletes the records that a topic's one reading group has committed."""

import logging
from concurrent.futures import Future

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, ConfigSource, ResourceType

from ksharp.runtime.records import Offsets

log = logging.getLogger(__name__)

_TIMEOUT_S = 8.0
# A leader on the move fails a request or two, and the next one makes up for them.
_FAILURES_TO_WARN = 10


class Trimmer:
    """Leaves alone a topic whose owner has given it a retention of its own."""

    def __init__(self, admin: AdminClient, topic: str, *, allowed: bool) -> None:
        resource = ConfigResource(ResourceType.TOPIC, topic)
        config = admin.describe_configs([resource], request_timeout=_TIMEOUT_S)[resource].result()
        retention = config.get("retention.ms")
        endless = retention is not None and retention.value == "-1"
        chosen = retention is not None and _set_on_topic(retention.source) and not endless
        self._topic = topic
        self._active = allowed and not chosen
        self._requests: list[Future[object]] = []
        self._failures = 0
        if endless and not allowed:
            log.warning(
                "topic %s will grow for ever. Allow Delete on it, or set a retention", topic
            )

    def trim(self, admin: AdminClient, offsets: Offsets) -> None:
        if not (self._active and all(request.done() for request in self._requests)):
            return
        error = next(filter(None, (request.exception() for request in self._requests)), None)
        self._failures = self._failures + 1 if error else 0
        if self._failures == _FAILURES_TO_WARN:
            log.warning("cannot trim topic %s, so give it a retention: %s", self._topic, error)
        below = [TopicPartition(self._topic, p, offset) for p, offset in offsets.items()]
        self._requests = list(admin.delete_records(below, request_timeout=_TIMEOUT_S).values())


def _set_on_topic(source: object) -> bool:
    return source in (ConfigSource.DYNAMIC_TOPIC_CONFIG, ConfigSource.DYNAMIC_TOPIC_CONFIG.value)
