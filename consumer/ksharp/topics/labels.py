"""A label: one small JSON record for each vector, under the key of its source record."""

import json
from typing import Any

from ksharp.core.model.scoring import Cause, Label
from ksharp.runtime.records import Output, Record

SCHEMA = 1
_VALUE_BYTES = 12_288  # above any label, with the longest names and fields
_dumps = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def label_fields(label: Label, kept: bytes | None = None) -> dict[str, Any]:
    """`kept` is the row's kept fields, as in Points."""
    return {
        "row": label.row,
        "model": label.model,
        "version": label.version,
        "cluster": label.cluster,
        "distance": label.distance,
        "outlier_score": label.outlier_score,
        "outlier_percentile": label.outlier_percentile,
        "why": label.why and [_cause_fields(cause) for cause in label.why],
        "reason": label.reason,
        **({"fields": json.loads(kept)} if kept else {}),
    }


def _cause_fields(cause: Cause) -> dict[str, Any]:
    name, value, expected, share = cause
    return {"name": name, "value": value, "expected": expected, "share": share}


def label_output(
    topic: str, partitions: int, limit_bytes: int, source: Record, label: Label, kept: bytes | None
) -> Output:
    """Labels keep their source partition's order. A key that cannot fit is left out."""
    partition = source.partition()
    kind, time_ms = source.timestamp()
    fields = {
        "schema": SCHEMA,
        "partition": partition,
        "offset": source.offset(),
        "timestamp_ms": time_ms if kind and time_ms >= 0 else None,
    }
    key = source.key()
    if key and len(key) > limit_bytes - _VALUE_BYTES:
        key = None
    value = _dumps(fields | label_fields(label, kept)).encode()
    return Output(topic, key, value, partition=partition % partitions)
