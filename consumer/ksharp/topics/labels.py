"""A label: one small JSON record for each vector, under the key of its source record."""

import json
from typing import Any

from ksharp.core.model.scoring import Cause, Label
from ksharp.runtime.records import Output, Record

SCHEMA = 1
_VALUE_BYTES = 8192  # above any label, with the longest names
_dumps = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def label_fields(label: Label) -> dict[str, Any]:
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
    }


def _cause_fields(cause: Cause) -> dict[str, Any]:
    name, value, expected, share = cause
    return {"name": name, "value": value, "expected": expected, "share": share}


def label_output(
    topic: str, partitions: int, limit_bytes: int, source: Record, label: Label
) -> Output:
    """Labels keep their source partition's order. A key that cannot fit is left out."""
    partition = source.partition()
    fields = {"schema": SCHEMA, "partition": partition, "offset": source.offset()}
    key = source.key()
    if key and len(key) > limit_bytes - _VALUE_BYTES:
        key = None
    value = _dumps(fields | label_fields(label)).encode()
    return Output(topic, key, value, partition=partition % partitions)
