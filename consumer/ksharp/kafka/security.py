"""TLS and SASL settings, as librdkafka wants them."""

import logging
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ksharp.errors import KsharpError, needs_extra
from ksharp.settings.connection import ConnectionSettings

log = logging.getLogger(__name__)

# The client asks for a new token shortly before the expiry that it was told.
_SIGN_AGAIN_S = 10.0


def security_config(connection: ConnectionSettings) -> dict[str, Any]:
    config = tls_files(connection.tls_ca, connection.tls_cert, connection.tls_key)
    if key_password := os.environ.get("KSHARP_TLS_KEY_PASSWORD"):
        config["ssl.key.password"] = key_password
    sasl = _sasl_config(connection)
    # Credentials travel under TLS unless the user says otherwise.
    implied = "sasl_ssl" if sasl else "ssl" if config else "plaintext"
    return {"security.protocol": connection.security_protocol or implied, **config, **sasl}


def tls_files(ca: Path | None, cert: Path | None, key: Path | None) -> dict[str, str]:
    """Under the names that librdkafka and the registry's client share."""
    files = {"ssl.ca.location": ca, "ssl.certificate.location": cert, "ssl.key.location": key}
    return {name: str(path) for name, path in files.items() if path}


def read_password(path: Path | None, variable: str) -> str | None:
    if path:
        return path.read_text(encoding="utf-8-sig", errors="replace").rstrip("\r\n")
    return os.environ.get(variable)


def _sasl_config(connection: ConnectionSettings) -> dict[str, Any]:
    mechanism = connection.sasl_mechanism
    if mechanism is None:
        if connection.sasl_username or connection.sasl_password_file:
            raise KsharpError("A SASL user or password needs --sasl-mechanism.")
        return {}
    if mechanism == "AWS_MSK_IAM":
        region = _required(connection.aws_region, mechanism, "--aws-region")
        return {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": _msk_signer(region)}
    user = _required(connection.sasl_username, mechanism, "--sasl-username")
    password = read_password(connection.sasl_password_file, "KSHARP_SASL_PASSWORD")
    secret = _required(password, mechanism, "--sasl-password-file or KSHARP_SASL_PASSWORD")
    if mechanism != "OAUTHBEARER":
        return {"sasl.mechanism": mechanism, "sasl.username": user, "sasl.password": secret}
    return {
        "sasl.mechanism": mechanism,
        "sasl.oauthbearer.method": "oidc",
        "sasl.oauthbearer.client.id": user,
        "sasl.oauthbearer.client.secret": secret,
        "sasl.oauthbearer.token.endpoint.url": _required(
            connection.oauth_token_url, mechanism, "--oauth-token-url"
        ),
    }


def _required(value: str | None, mechanism: str, source: str) -> str:
    if not value:
        raise KsharpError(f"--sasl-mechanism {mechanism} needs {source}.")
    return value


def _msk_signer(region: str) -> Callable[[str], tuple[str, float]]:
    with needs_extra("msk", "AWS_MSK_IAM"):
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

    # The client would hide the signer's complaint behind a timeout of its own.
    try:
        token, _ = MSKAuthTokenProvider.generate_auth_token(region)
    except Exception as error:  # the signer lets its libraries' errors through
        raise KsharpError(
            f"Cannot get an MSK IAM token for {region}: {error}. Check the AWS credentials."
        ) from error

    def sign(_: str) -> tuple[str, float]:
        """It never raises: that would end whichever call of the client it happens to run in."""
        nonlocal token
        try:
            token, expiry_ms = MSKAuthTokenProvider.generate_auth_token(region)
        except Exception as error:
            log.warning("cannot renew the MSK IAM token, so the last one serves: %s", error)
            return token, time.time() + _SIGN_AGAIN_S
        return token, expiry_ms / 1000

    return sign
