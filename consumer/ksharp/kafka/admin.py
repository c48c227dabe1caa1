"""The first contact with a cluster."""

import time
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from ksharp.errors import KsharpError
from ksharp.kafka.config import Config
from ksharp.kafka.failures import new_client

_REFUSALS = {
    KafkaError._AUTHENTICATION: "Check --sasl-mechanism, the user and the password.",
    KafkaError._SSL: "Check --security-protocol, --tls-ca and the client certificate.",
}
_UNREACHABLE = "Check --bootstrap-servers and --security-protocol, and that Kafka is running."


def connect(base: Config, timeout_s: float) -> AdminClient:
    """An admin client that has reached a broker, or the reason why none can be."""
    causes: dict[int, str] = {}

    def note(error: KafkaError) -> None:
        # Under TLS 1.3 a broker refuses a certificate after the handshake, so a read fails.
        if "SSL alert" in error.str():
            causes[KafkaError._SSL] = error.str()
        elif error.code() != KafkaError._ALL_BROKERS_DOWN:
            causes[error.code()] = error.str()

    admin = new_client(AdminClient, {**base, "error_cb": note})
    deadline_s = time.monotonic() + timeout_s
    while True:
        try:
            admin.describe_cluster(request_timeout=1.0).result()
        except KafkaException as exception:
            admin.poll(0.1)
            refusal = next((code for code in _REFUSALS if code in causes), None)
            if refusal is None and time.monotonic() < deadline_s:
                # The client waits for the broker that it was first told is the controller, even
                # a dead one. Any broker answers this call, and names the controller anew.
                with suppress(KafkaException):
                    admin.list_topics(timeout=1.0)
                continue
            servers = base["bootstrap.servers"]
            if refusal:
                message = f"Kafka at {servers} refused: {causes[refusal]}. {_REFUSALS[refusal]}"
            else:
                cause = next(reversed(causes.values()), exception.args[0].str())
                message = f"No broker answers at {servers}: {cause}. {_UNREACHABLE}"
            raise KsharpError(message) from exception
        return admin
