"""A label: one small JSON record for each vector, under the key of its source record."""

import json
from typing import Any

import orjson

from ksharp.core.model.scoring import Cause, Label
from ksharp.runtime.records import Output, Record

SCHEMA = 1
_VALUE_BYTES = 12_288  # above any label, with the longest names and fields


def label_fields(label: Label, kept: bytes | None = None) -> dict[str, Any]:
    """`kept` is the row's kept fields, as in Points."""
    row, model, version, cluster, distance, score, percentile, why, reason = label
    fields = {
        "row": row,
        "model": model,
        "version": version,
        "cluster": cluster,
        "distance": distance,
        "outlier_score": score,
        "outlier_percentile": percentile,
        "why": why and [_cause_fields(cause) for cause in why],
        "reason": reason,
    }
    return fields | {"fields": json.loads(kept)} if kept else fields


def _cause_fields(cause: Cause) -> dict[str, Any]:
    name, value, expected, share = cause
    return {"name": name, "value": value, "expected": expected, "share": share}


def label_output(
    topic: str, partitions: int, limit_bytes: int, source: Record, label: Label, kept: bytes | None
) -> Output:
    """Labels keep their source partition's order. A key that cannot fit is left out."""
    partition, key = source.partition(), source.key()
    if key and len(key) > limit_bytes - _VALUE_BYTES:
        key = None
    kind, time_ms = source.timestamp()
    # Spliced, since this runs once a vector. That also frees orjson's buffer of 4 kB.
    value = b'{"schema":%d,"partition":%d,"offset":%d,"timestamp_ms":%b,%b%b}' % (
        SCHEMA,
        partition,
        source.offset(),
        b"%d" % time_ms if kind and time_ms >= 0 else b"null",
        orjson.dumps(label_fields(label))[1:-1],
        b',"fields":' + kept if kept else b"",
    )
    return Output(topic, key, value, (), partition % partitions)
