"""Schemas from a Schema Registry."""

import ssl

from cachetools import TTLCache
from confluent_kafka import schema_registry

# Importing this makes Google's and Confluent's well-known Protobuf files available.
from confluent_kafka.schema_registry import protobuf  # noqa: F401

from ksharp.decode.ports import Schema
from ksharp.errors import KsharpError, TransientError
from ksharp.kafka.security import read_password, tls_files
from ksharp.settings.input import InputSettings

_PASSWORD_VARIABLE = "KSHARP_REGISTRY_PASSWORD"
_TIMEOUT_S = 5.0
_SCHEMA_NOT_FOUND = 40403
_LARGEST_ID = 2**31 - 1
_TRY_AGAIN = (408, 429)
_WELL_KNOWN = ("confluent/", "google/protobuf/", "google/type/")


class SchemaRegistry:
    def __init__(self, client: schema_registry.SchemaRegistryClient, url: str) -> None:
        self._client = client
        self._url = url
        # A run of bad records costs one request, and a schema that comes later is still found.
        self._unknown: TTLCache[int | str, bool] = TTLCache(maxsize=1024, ttl=1.0)

    def schema(self, schema_id: int | str) -> Schema | None:
        if schema_id in self._unknown or (isinstance(schema_id, int) and schema_id > _LARGEST_ID):
            return None
        try:
            return self._fetch(schema_id)
        except schema_registry.SchemaRegistryError as error:
            status, code = error.http_status_code, error.error_code
        except Exception as error:  # the client lets its HTTP library's errors through
            raise self._outage(error) from None
        if code != _SCHEMA_NOT_FOUND:
            if status != 404 or isinstance(schema_id, int):
                raise self._refusal(status, schema_id)
            # An older registry has no GUIDs. This raises if what answered is no registry at all.
            self.schema(0)
        self._unknown[schema_id] = True
        return None

    def _fetch(self, schema_id: int | str) -> Schema:
        found = self._get(schema_id, None)
        # Protobuf's text is slow to compile, so ask again for the compiled form.
        form = "serialized" if found.schema_type == "PROTOBUF" else None
        if form:
            found = self._get(schema_id, form)
        if found.schema_str is None:
            raise ValueError("the answer holds no schema")
        imports: dict[str, str] = {}
        self._collect(found, form, imports)
        return Schema(found.schema_type or "AVRO", found.schema_str, list(imports.items()))

    def _get(self, schema_id: int | str, form: str | None) -> schema_registry.Schema:
        # The caches do not tell one form from another.
        self._client.clear_caches()
        if isinstance(schema_id, int):
            return self._client.get_schema(schema_id, fmt=form)
        return self._client.get_schema_by_guid(schema_id, fmt=form)

    def _collect(
        self, schema: schema_registry.Schema, form: str | None, imports: dict[str, str]
    ) -> None:
        for reference in schema.references or ():
            name, subject = str(reference.name), str(reference.subject)
            if name not in imports and not name.startswith(_WELL_KNOWN):
                found = self._client.get_version(subject, reference.version or 1, True, form).schema
                self._collect(found, form, imports)
                imports[name] = str(found.schema_str)

    def _refusal(self, status: int, schema_id: int | str) -> Exception:
        # The registry's own words are left out: a proxy may echo the request's credentials.
        answer = f"The registry at {self._url} answered HTTP {status} for schema {schema_id}."
        if status >= 500 or status in _TRY_AGAIN:
            return TransientError(answer)
        if status in (401, 403):
            return KsharpError(
                f"{answer} Check --registry-username, its password and its right to read schemas."
            )
        return KsharpError(f"{answer} Check --registry-url.")

    def _outage(self, error: Exception) -> Exception:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return KsharpError(
                f"The certificate of the registry at {self._url} is not trusted for that name. "
                "Check --registry-tls-ca."
            )
        return TransientError(
            f"The registry at {self._url} gave no usable answer ({type(error).__name__}). "
            "Check that it is up, and --registry-url."
        )


def open_registry(input: InputSettings) -> SchemaRegistry:
    """Makes no request."""
    url = str(input.registry_url)
    if not all(one.strip().startswith(("http://", "https://")) for one in url.split(",")):
        raise KsharpError(f"--registry-url must start with http:// or https://, found {url!r}.")
    if input.registry_tls_key and not input.registry_tls_cert:
        raise KsharpError("--registry-tls-key needs --registry-tls-cert.")
    config = {
        "url": url,
        "timeout": _TIMEOUT_S,
        "max.retries": 1,
        "retries.wait.ms": 100,
        **tls_files(input.registry_tls_ca, input.registry_tls_cert, input.registry_tls_key),
        **_credentials(input),
    }
    try:
        return SchemaRegistry(schema_registry.SchemaRegistryClient(config), url)
    except ssl.SSLError as error:
        raise KsharpError(f"The --registry-tls files must be PEM that match: {error}") from None


def _credentials(input: InputSettings) -> dict[str, str]:
    password = read_password(input.registry_password_file, _PASSWORD_VARIABLE)
    if bool(password) != bool(input.registry_username):
        raise KsharpError(
            "The registry needs both --registry-username and a password, or neither. "
            f"The password comes from --registry-password-file or {_PASSWORD_VARIABLE}."
        )
    return {"basic.auth.user.info": f"{input.registry_username}:{password}"} if password else {}
