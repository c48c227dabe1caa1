"""Whether a cluster can run groups and transactions at all.

One that cannot answers "coordinator not available" for ever, just as a healthy one does for a
moment, and the client retries in silence.
"""

import time
import uuid
from collections.abc import Callable
from functools import partial
from itertools import chain

from confluent_kafka.admin import ConfigResource, ResourceType

from ksharp.errors import KsharpError, TransientError
from ksharp.kafka.config import transaction_config
from ksharp.kafka.sink import KafkaSink
from ksharp.kafka.store import TIMEOUT_S, KafkaStore

# A new cluster sets up a coordinator when it is first asked for one, which takes seconds.
_PATIENCE_S = 40.0
_RETRY_S = 0.2
_GROUPS, _TRANSACTIONS = "__consumer_offsets", "__transaction_state"
# The settings that say how many brokers each coordinator's own topic needs.
_BROKERS_NEEDED = {
    _GROUPS: ("offsets.topic.replication.factor",),
    _TRANSACTIONS: ("transaction.state.log.replication.factor", "transaction.state.log.min.isr"),
}


def check_group(store: KafkaStore, group: str, topic: str) -> None:
    """Through a consumer: an admin call that waits for a coordinator can abort the process."""
    _await_coordinator(store, partial(store.committed, group, topic, [0]), _GROUPS)


def check_transactions(store: KafkaStore, id_prefix: str) -> None:
    """Under a throwaway id: a service's own would fence that service."""
    sink = KafkaSink(transaction_config(store.config, f"{id_prefix}-{uuid.uuid4().hex}"), "")
    _await_coordinator(store, sink.open, _TRANSACTIONS)
    sink.close()


def _await_coordinator(store: KafkaStore, ask: Callable[[], object], topic: str) -> None:
    names = _BROKERS_NEEDED[topic]
    deadline_s = time.monotonic() + _PATIENCE_S
    while True:
        try:
            ask()
            return
        except TransientError as error:
            # If the whole cluster is away this raises too, and the caller tries again.
            brokers, settings = _broker_settings(store)
            unmet = {
                name: settings[name]
                for name in chain(*_BROKERS_NEEDED.values())
                if int(settings.get(name, 0)) > brokers
            }
            if unmet.keys() & names and not store.has_topic(topic):
                found = ", ".join(f"{name}={value}" for name, value in unmet.items())
                raise KsharpError(
                    f"{error} Kafka has {found}, but a broker count of {brokers}. "
                    f"Start more brokers, or set these to {brokers} and restart Kafka."
                ) from error
            if time.monotonic() > deadline_s:
                raise KsharpError(
                    f"{error} Kafka answers, but has had no coordinator for {_PATIENCE_S:g} s. "
                    "It must offer groups and transactions, and its broker count, "
                    f"{brokers}, must reach {' and '.join(names)}."
                ) from error
        time.sleep(_RETRY_S)


def _broker_settings(store: KafkaStore) -> tuple[int, dict[str, str]]:
    """How many brokers are up, and the settings of one, if this user may read them."""
    with store.admin("read the brokers' settings") as admin:
        nodes = admin.describe_cluster(request_timeout=TIMEOUT_S).result().nodes
        broker = ConfigResource(ResourceType.BROKER, str(nodes[0].id))
        answer = admin.describe_configs([broker], request_timeout=TIMEOUT_S)[broker]
        entries = {} if answer.exception() else answer.result()
    return len(nodes), {name: entry.value for name, entry in entries.items() if entry.value}
