"""The client's errors, sorted into those that time mends and those that the user must."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException

from ksharp.errors import KsharpError, TransientError
from ksharp.kafka.config import Config

Client = TypeVar("Client")

GRANT = "Grant the ACLs in docs/reference/security.md; `ksharp check` tests them."
_NEEDS = (
    "Use a broker with transactions and compacted topics, and Kafka 4 for --group-protocol "
    "consumer: see docs/guides/install.md."
)
_REMEDIES = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: GRANT,
    KafkaError.GROUP_AUTHORIZATION_FAILED: GRANT,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: GRANT,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: GRANT,
    KafkaError.INVALID_SESSION_TIMEOUT: "Set -X session.timeout.ms within the broker's range.",
    KafkaError.INVALID_TRANSACTION_TIMEOUT: "Lower -X transaction.timeout.ms.",
    KafkaError.INCONSISTENT_GROUP_PROTOCOL: "Another program uses this group. Use a new --name.",
    KafkaError.INVALID_REPLICATION_FACTOR: "Lower --replication-factor.",
    KafkaError.MSG_SIZE_TOO_LARGE: "Raise the topic's max.message.bytes, and start again.",
    KafkaError.RECORD_LIST_TOO_LARGE: "Raise the topic's segment.bytes, and start again.",
    KafkaError.TOPIC_EXCEPTION: "Use a --name that differs from others in more than '.' and '_'.",
    KafkaError.INVALID_PARTITIONS: "Create the topic by hand, with fewer partitions.",
    KafkaError.INVALID_TIMESTAMP: "Set this machine's clock right.",
    KafkaError.UNSUPPORTED_COMPRESSION_TYPE: "Set -X compression.type=none.",
    KafkaError.UNSUPPORTED_ASSIGNOR: "Drop -X group.remote.assignor.",
    KafkaError.INVALID_CONFIG: _NEEDS,
    KafkaError.POLICY_VIOLATION: _NEEDS,
    KafkaError.UNSUPPORTED_FOR_MESSAGE_FORMAT: _NEEDS,
    KafkaError.UNSUPPORTED_VERSION: _NEEDS,
    KafkaError._UNSUPPORTED_FEATURE: _NEEDS,
}


def failure(error: KafkaError, action: str) -> KsharpError | TransientError:
    message = f"Cannot {action}: {error.str().rstrip('.')}."
    if remedy := _REMEDIES.get(error.code()):
        return KsharpError(f"{message} {remedy}")
    return TransientError(message)


@contextmanager
def attempt(action: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        raise failure(exception.args[0], action) from exception


def has_failed_with(future: Future[Any], code: int) -> bool:
    """Wait for an admin call's answer."""
    exception = future.exception()
    return isinstance(exception, KafkaException) and exception.args[0].code() == code


def new_client(kind: Callable[[Config], Client], config: Config) -> Client:
    try:
        return kind(config)
    except KafkaException as exception:
        reason = exception.args[0].str().rstrip(".")
        raise KsharpError(f"The Kafka client refuses its settings: {reason}.") from exception
    except (TypeError, ValueError) as error:
        raise KsharpError(f"The Kafka client refuses its settings: {error}.") from error
