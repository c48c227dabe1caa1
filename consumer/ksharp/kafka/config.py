"""Settings for librdkafka: ksharp's defaults, then the user's, then those that a promise needs."""

import logging
import re
from typing import Any

from ksharp.errors import KsharpError
from ksharp.kafka.security import security_config
from ksharp.settings.connection import ConnectionSettings

Config = dict[str, Any]

QUEUE_BYTES = 16 * 2**20
FETCH_BYTES = 2 * 2**20
MESSAGE_BYTES = 2**20
# The broker's size limit applies to a whole batch, so batches stay below any limit in use.
BATCH_BYTES = 32_000

_ONCE = "every vector could no longer be counted exactly once"
_RESERVED = {
    "acks": _ONCE,
    "request.required.acks": _ONCE,
    "enable.idempotence": _ONCE,
    "isolation.level": _ONCE,
    "enable.auto.commit": _ONCE,
    "auto.commit.enable": _ONCE,
    "enable.auto.offset.store": _ONCE,
    "partition.assignment.strategy": _ONCE,
    "auto.offset.reset": "records could be passed over in silence; use --start",
    "transactional.id": "services would fence each other; use --name",
    "group.id": "each role needs a group of its own; use --name",
    "group.protocol": "other settings depend on it; use --group-protocol",
    "bootstrap.servers": "use --bootstrap-servers",
    "metadata.broker.list": "use --bootstrap-servers",
    "enable.partition.eof": "ksharp could not tell when it has read all its state",
    "allow.auto.create.topics": "a topic could be made without compaction",
    "message.max.bytes": "ksharp sizes its records by each topic's own limit",
    "test.mock.num.brokers": "nothing would be stored; use `ksharp demo`",
}


def base_config(connection: ConnectionSettings) -> Config:
    """What every client shares, the user's own settings included."""
    own = _user_config(connection)
    return {
        "bootstrap.servers": connection.bootstrap_servers,
        "client.id": "ksharp",
        "allow.auto.create.topics": False,
        "reconnect.backoff.max.ms": 2000,
        "enable.metrics.push": False,
        # Failures arrive as errors, which get a message of ksharp's own.
        "log_level": 7 if "debug" in own else 0,
        "logger": logging.getLogger("ksharp.librdkafka"),
        **security_config(connection),
        **own,
    }


def reader_config(base: Config, group: str) -> Config:
    return {
        "queued.max.messages.kbytes": QUEUE_BYTES // 1024,
        "queued.min.messages": 50_000,
        "fetch.max.bytes": FETCH_BYTES,
        "max.partition.fetch.bytes": FETCH_BYTES,
        "fetch.queue.backoff.ms": 5,
        "fetch.error.backoff.ms": 100,
        **base,
        "group.id": group,
        "group.protocol": "classic",  # librdkafka's default is to change
        "isolation.level": "read_committed",
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "error",
    }


def member_config(base: Config, group: str, protocol: str) -> Config:
    # The client's default would leave a new partition unread for five minutes.
    base = {"topic.metadata.refresh.interval.ms": 10_000, **base}
    if protocol == "consumer":
        return {**reader_config(base, group), "group.protocol": protocol}
    return {
        # Short enough that a standby takes over within 30 s of a kill.
        "session.timeout.ms": 12_000,
        "heartbeat.interval.ms": 1000,
        **reader_config(base, group),
        "partition.assignment.strategy": "cooperative-sticky",
    }


def writer_config(base: Config) -> Config:
    return {
        "batch.size": BATCH_BYTES,
        "queue.buffering.max.kbytes": QUEUE_BYTES // 1024,
        **base,
        "message.max.bytes": MESSAGE_BYTES,
        "enable.idempotence": True,
    }


def transaction_config(base: Config, transactional_id: str, timeout_ms: int = 60_000) -> Config:
    return {
        "transaction.timeout.ms": timeout_ms,
        "retry.backoff.ms": 20,
        **writer_config(base),
        "transactional.id": transactional_id,
    }


def _user_config(connection: ConnectionSettings) -> Config:
    entries = []
    if path := connection.kafka_config:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        entries += [
            (f"Line {number} of {path}", line)
            for number, line in enumerate(lines, 1)
            if line.strip() and not line.lstrip().startswith("#")
        ]
    entries += [(f"-X number {n}", entry) for n, entry in enumerate(connection.kafka_option, 1)]
    return dict(_parse(where, entry) for where, entry in entries)


def _parse(where: str, entry: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in entry.partition("="))
    # The entry is not shown, nor passed on to be quoted as an unknown key: it may be a secret.
    if not (equals and re.fullmatch(r"[a-z0-9._]+", key)):
        raise KsharpError(f"{where} is not of the form key=value.")
    if reason := _RESERVED.get(key.removeprefix("topic.")):
        raise KsharpError(f"The Kafka setting {key} is refused: {reason}.")
    return key, value
