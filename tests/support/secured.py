"""A broker that checks ACLs, with a listener for SASL over TLS and one for mutual TLS.

Its plain listener is the administrator's way in: anonymous clients there may do anything.
"""

import secrets
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from tests.support.certificates import Authority
from tests.support.cluster import Cluster, Extras, free_port, java_cluster
from tests.support.token_endpoint import AUDIENCE, Issuer, token_endpoint
from tests.support.waiting import wait_until

USER = "ksharp"
_SECURITY = "org.apache.kafka.common.security"


@dataclass(frozen=True)
class Secured:
    kafka: Cluster
    sasl_bootstrap: str
    mutual_bootstrap: str
    password: str  # USER's, under every mechanism
    password_path: Path
    authority: Authority
    issuer: Issuer
    token_url: str

    def grant(self, resource_type, name, prefixed, operation):
        pattern = ResourcePatternType.PREFIXED if prefixed else ResourcePatternType.LITERAL
        fields = (resource_type, name, pattern, f"User:{USER}", "*")
        fields += (AclOperation[operation], AclPermissionType.ALLOW)
        (created,) = self.kafka.admin.create_acls([AclBinding(*fields)]).values()
        created.result(60)
        wait_until(
            lambda: self.kafka.admin.describe_acls(AclBindingFilter(*fields)).result(60),
            "the broker to learn of an ACL",
            interval_s=0.01,
        )

    def revoke_all(self):
        fields = (ResourceType.ANY, None, ResourcePatternType.ANY, f"User:{USER}", None)
        everything = AclBindingFilter(*fields, AclOperation.ANY, AclPermissionType.ANY)
        self.kafka.admin.delete_acls([everything])[everything].result(60)
        wait_until(
            lambda: not self.kafka.admin.describe_acls(everything).result(60),
            "the broker to forget the ACLs",
            interval_s=0.01,
        )


@contextmanager
def secured_broker(folder, sasl_advertised=None):
    """Its certificate also holds for the host `kafka`, which the SASL listener may advertise."""
    password = secrets.token_hex(12)
    password_path = folder / "password"
    password_path.write_text(f"{password}\n")
    authority, issuer = Authority(folder), Issuer()
    key_set_path = folder / "keys.json"
    key_set_path.write_text(issuer.key_set())
    port, sasl_port, mutual_port = free_port(), free_port(), free_port()
    plain, sasl, mutual = (f"127.0.0.1:{one}" for one in (port, sasl_port, mutual_port))
    advertised = f"PLAINTEXT://{plain},SASL://{sasl_advertised or sasl},MUTUAL://{mutual}"
    extras = Extras(
        listeners={"SASL": ("SASL_SSL", sasl_port), "MUTUAL": ("SSL", mutual_port)},
        settings={
            "advertised.listeners": advertised,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            **_tls_settings(authority, folder),
            **_sasl_settings(password, key_set_path),
        },
        format_arguments=tuple(
            f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={password}]" for bits in (256, 512)
        ),
        java_properties=(
            f"org.apache.kafka.sasl.oauthbearer.allowed.urls={key_set_path.as_uri()}",
        ),
    )
    with token_endpoint(issuer, {USER: password}) as url, java_cluster(1, port, extras) as kafka:
        yield Secured(kafka, sasl, mutual, password, password_path, authority, issuer, url)


def _tls_settings(authority, folder):
    keystore_path = folder / "keystore.pem"
    keystore_path.write_text("".join(path.read_text() for path in authority.issue("kafka")))
    return {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keystore_path,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": authority.path,
        "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
        "listener.name.mutual.ssl.client.auth": "required",
    }


def _sasl_settings(password, key_set_path):
    scram = f"{_SECURITY}.scram.ScramLoginModule required;"
    settings = {
        "sasl.enabled.mechanisms": "SCRAM-SHA-256,SCRAM-SHA-512,PLAIN,OAUTHBEARER",
        "scram-sha-256.sasl.jaas.config": scram,
        "scram-sha-512.sasl.jaas.config": scram,
        "plain.sasl.jaas.config": (
            f'{_SECURITY}.plain.PlainLoginModule required user_{USER}="{password}";'
        ),
        "oauthbearer.sasl.jaas.config": f"{_SECURITY}.oauthbearer.OAuthBearerLoginModule required;",
        "oauthbearer.sasl.server.callback.handler.class": (
            f"{_SECURITY}.oauthbearer.OAuthBearerValidatorCallbackHandler"
        ),
        "oauthbearer.sasl.oauthbearer.jwks.endpoint.url": key_set_path.as_uri(),
        "oauthbearer.sasl.oauthbearer.expected.audience": AUDIENCE,
    }
    return {f"listener.name.sasl.{key}": value for key, value in settings.items()}
