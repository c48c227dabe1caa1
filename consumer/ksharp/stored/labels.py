"""A label: one small JSON record for each vector, under the key of its source record."""

from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from ksharp.core.model.labels import Cause, Label
from ksharp.runtime.records import Output, Record
from ksharp.stored.codec import Count, NonNegative, Positive, TimeMs, to_json

SCHEMA = 1
_VALUE_BYTES = 12_288  # above any label, with the longest names and fields


class LabelRecord(Struct):
    """JSON on NAME.labels and NAME.outliers. Exactly one of cluster and reason is null."""

    schema: Positive
    partition: Count
    offset: Count
    timestamp_ms: TimeMs | None = None  # The source record's, if it has one
    row: Count | None = None  # The vector's place in its record
    model: str | None = None
    version: Count | None = None
    cluster: Count | None = None
    name: str | None = None  # The cluster's
    distance: NonNegative | None = None
    outlier_score: NonNegative | None = None
    # The percentage of the model's own data that scores lower
    outlier_percentile: Annotated[float, Meta(ge=0, le=100)] | None = None
    why: list[Cause] | None = None  # Of an unusual vector, the dimensions that contribute most
    reason: str | None = None  # Why there is no cluster
    time_ms: TimeMs | None = None  # Its event time: from --time-field, or else the timestamp
    fields: dict[str, Any] | UnsetType = UNSET  # With --keep, by their names there


def label_fields(label: Label, kept: bytes | None = None) -> dict[str, Any]:
    """`kept` is the row's kept fields, as in Points."""
    fields: dict[str, Any] = msgspec.to_builtins(label._asdict())
    return fields | {"fields": msgspec.json.decode(kept)} if kept else fields


def label_output(
    topic: str, partitions: int, limit_bytes: int, source: Record, label: Label, kept: bytes | None
) -> Output:
    """Labels keep their source partition's order. A key that cannot fit is left out."""
    partition, key = source.partition(), source.key()
    if key and len(key) > limit_bytes - _VALUE_BYTES:
        key = None
    kind, time_ms = source.timestamp()
    stamp_ms = time_ms if kind and time_ms >= 0 else None
    fields: Any = Raw(kept) if kept else UNSET
    value = to_json(LabelRecord(SCHEMA, partition, source.offset(), stamp_ms, *label, fields))
    return Output(topic, key, value, (), partition % partitions)
