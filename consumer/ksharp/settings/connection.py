"""Which cluster and pipeline to talk to, and how."""

import re
from dataclasses import dataclass
from pathlib import Path

import click

from ksharp.errors import KsharpError
from ksharp.names import Names
from ksharp.settings.define import Duration, file_setting, setting


@dataclass(frozen=True, kw_only=True)
class ConnectionSettings:
    bootstrap_servers: str = setting("Brokers, as HOST:PORT,...", str, "127.0.0.1:9092")
    topic: str | None = setting("The topic of vectors.", str, None)
    name: str | None = setting(
        "Prefix of the pipeline's topics, groups and transactional ids.",
        str,
        None,
        default_text="ksharp-TOPIC",
    )
    connect_timeout_s: float = setting("How long to wait for a broker at start.", Duration(), 10.0)
    kafka_option: tuple[str, ...] = setting(
        "Any librdkafka setting, as key=value. Repeatable.",
        str,
        (),
        flags=("-X", "--kafka-option"),
        multiple=True,
    )
    kafka_config: Path | None = file_setting("A file of librdkafka key=value lines.")
    security_protocol: str | None = setting(
        "How to connect.",
        click.Choice(["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"], case_sensitive=False),
        None,
        default_text="TLS if any TLS or SASL setting is given",
    )
    tls_ca: Path | None = file_setting("CA certificates to trust, as PEM.")
    tls_cert: Path | None = file_setting("Client certificate for mutual TLS, as PEM.")
    tls_key: Path | None = file_setting("Client key for mutual TLS, as PEM.")
    sasl_mechanism: str | None = setting(
        "How to log in.",
        click.Choice(
            ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"],
            case_sensitive=False,
        ),
        None,
    )
    sasl_username: str | None = setting("User name, or OAuth client id.", str, None)
    sasl_password_file: Path | None = file_setting(
        "File with the password or OAuth client secret. Or set KSHARP_SASL_PASSWORD."
    )
    oauth_token_url: str | None = setting("Token endpoint for OAUTHBEARER.", str, None)
    aws_region: str | None = setting("Region for AWS_MSK_IAM.", str, None)

    @property
    def names(self) -> Names:
        if self.topic is None:
            raise KsharpError("--topic is missing. Name the topic that holds the vectors.")
        names = Names(self.name or f"ksharp-{self.topic}", self.topic)
        for flag, value, longest in (("--topic", self.topic, 249), ("--name", names.pipeline, 200)):
            if not re.fullmatch(rf"[A-Za-z0-9._-]{{1,{longest}}}", value):
                raise KsharpError(
                    f"{flag} must be 1 to {longest} letters, digits, '.', '_' or '-', "
                    f"found {value!r}."
                )
        return names
