"""The chart's values schema. A service ignores a misspelt variable, so Helm must refuse it."""

from typing import Any

import click

from ksharp.settings.algorithm import ClusterCount
from ksharp.settings.define import CommaList, Duration, options
from ksharp.settings.pipeline import GROUPS

Schema = dict[str, Any]

_SET_BY_THE_CHART = {"bootstrap-servers", "topic", "k", "dim", "listen", "tier", "tiers"}
# These have a variable but no flag, and may only come from a Secret.
_PASSWORDS = ["registry-password", "sasl-password", "tls-key-password"]

_TEXT = {"type": "string"}
_NAME = {"type": "string", "minLength": 1}
_SWITCH = {"type": "boolean"}
_TEXT_MAP = {"type": "object", "additionalProperties": _TEXT}
_PEERS = {"from": {"type": "array", "items": {"type": "object"}}}
_KAFKA_NAME = {"type": "string", "pattern": "^[A-Za-z0-9._-]+$"}
_KAFKA_OPTION = {
    "description": "key=value, with no spaces or secrets: those go in secrets.files.kafka-config.",
    "type": "string",
    "pattern": r"^[^\s=]+=\S*$",
    "not": {"pattern": r"^[^=]*(password|secret|passphrase|key\.pem|oauthbearer\.config)"},
}


def _service_options() -> dict[str, click.Option]:
    """By the name that a setting has in `settings`."""
    found = (option for group in GROUPS.values() for option in options(group).values())
    return {str(option.name).replace("_", "-"): option for option in found}


def values_schema(alerts: list[str]) -> Schema:
    known = _service_options()
    free = {name: option for name, option in known.items() if name not in _SET_BY_THE_CHART}
    files = [name for name, option in free.items() if isinstance(option.type, click.Path)]
    settings = {name: _setting(option) for name, option in free.items()}
    values = _object(
        ["bootstrapServers", "topic", "k", "dim"],
        bootstrapServers=_NAME,
        topic=_KAFKA_NAME,
        k=_value(known["k"].type),
        dim=_value(known["dim"].type),
        settings=_object(**settings | {"name": _KAFKA_NAME, "kafka-option": _list(_KAFKA_OPTION)}),
        secrets=_object(
            files=_secrets(files), env=_secrets([*sorted(free.keys() - files), *_PASSWORDS])
        ),
        embed=_object(sizeMiB=_count_or_null(1), volume={"type": "object"}),
        **_workloads(),
        **_integrations(alerts),
    )
    # Helm adds this key to the values of a subchart.
    values["properties"]["global"] = {"type": "object"}
    return {"$schema": "http://json-schema.org/draft-07/schema#", **values}


def _workloads() -> dict[str, Any]:
    amounts = {
        "cpu": {
            "type": ["number", "string", "null"],
            "pattern": r"^\d+(\.\d+|m)?$",
            "exclusiveMinimum": 0,
        },
        "memory": {"type": ["string", "null"], "pattern": r"^\d+(\.\d+)?[MG]i?$"},
    }
    size = {**amounts, "requests": _object(**amounts)}
    return {
        "image": _object(
            repository=_NAME,
            tag=_TEXT,
            pullPolicy={"enum": ["Always", "IfNotPresent", "Never"]},
            pullSecrets=_list(_NAME),
        ),
        "worker": _object(replicas=_count(0), **size),
        "merger": _object(standby=_SWITCH, **size),
        "labeller": _object(replicas=_count_or_null(0), lagThreshold=_count_or_null(1), **size),
        "report": _object(enabled=_SWITCH, **_PEERS, **size),
        "tiers": {
            **_list(_object(["replicas"], replicas=_count(1), **size)),
            "maxItems": _value(_service_options()["tiers"].type)["maximum"] - 1,
        },
        "pod": _object(
            annotations=_TEXT_MAP,
            labels=_TEXT_MAP,
            nodeSelector=_TEXT_MAP,
            tolerations=_list({"type": "object"}),
            affinity={"type": "object"},
            priorityClassName=_TEXT,
            env=_list({"type": "object"}),
            user=_count_or_null(1),
            listenHost=_NAME,
            terminationGracePeriodSeconds=_count(1),
        ),
        "serviceAccount": _object(annotations=_TEXT_MAP),
    }


def _integrations(alerts: list[str]) -> dict[str, Any]:
    switch = {"enabled": _SWITCH, "labels": _TEXT_MAP}
    override = _object(**switch, expr=_NAME, annotations=_TEXT_MAP, **{"for": _NAME})
    return {
        "keda": _object(
            enabled=_SWITCH,
            maxReplicas=_count(1),
            lagThreshold=_count_or_null(1),
            authenticationRef=_TEXT,
            metadata=_TEXT_MAP,
        ),
        "strimzi": _object(
            cluster=_TEXT,
            topics=_object(enabled=_SWITCH, replicas=_count(1), partitions=_count(1)),
            user=_object(enabled=_SWITCH, authentication={"enum": ["scram-sha-512", "tls"]}),
        ),
        "podMonitor": _object(**switch),
        "alerts": _object(**switch, overrides=_map(alerts, override)),
        "dashboard": _object(**switch),
        "networkPolicy": _object(enabled=_SWITCH, egressPorts=_list(_count(1)), **_PEERS),
    }


def _setting(option: click.Option) -> Schema:
    value = _value(option.type)
    return {"anyOf": [value, _list(value)]} if option.multiple else value


def _value(kind: Any) -> Schema:
    match kind:
        case click.Choice():
            return {"enum": list(kind.choices)}
        case click.IntRange():
            bounds = {"minimum": kind.min, "maximum": kind.max}
            return {"type": "integer", **{key: n for key, n in bounds.items() if n is not None}}
        case ClusterCount():
            return {"anyOf": [_value(kind.number), {"const": "auto"}]}
        case Duration():
            return {"type": "string", "pattern": r"^\d+(\.\d+)?(ms|s|m|h|d)$"}
        case CommaList():
            return {"type": ["array", "string"], "items": {"type": ["string", "number"]}}
        case click.types.StringParamType() | click.Path():
            return _NAME
    return {"type": ["string", "number", "boolean"]}


def _object(required: list[str] | None = None, /, **properties: Any) -> Schema:
    schema = {"type": "object", "additionalProperties": False, "properties": properties}
    return {**schema, "required": required} if required else schema


def _map(keys: list[str], value: Schema) -> Schema:
    return {"type": "object", "propertyNames": {"enum": keys}, "additionalProperties": value}


def _secrets(settings: list[str]) -> Schema:
    return _map(settings, _object(["name", "key"], name=_NAME, key=_NAME))


def _list(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _count(least: int) -> Schema:
    return {"type": "integer", "minimum": least}


def _count_or_null(least: int) -> Schema:
    return {"type": ["integer", "null"], "minimum": least}
