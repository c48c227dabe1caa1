"""A label: one small JSON record for each vector, under the key of its source record."""

from collections.abc import Sequence
from itertools import repeat
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType
from numpy.typing import NDArray

from ksharp.core.arrays import Ints
from ksharp.core.deferred import objects
from ksharp.core.model.labels import Cause, Label, Labels
from ksharp.runtime.records import Output, Record
from ksharp.stored.codec import Count, NonNegative, Positive, TimeMs
from ksharp.stored.json_columns import json_lines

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
    source: str | UnsetType | None = UNSET  # With --baseline-by. Null if the record names none
    fields: dict[str, Any] | UnsetType = UNSET  # With --keep, by their names there


def label_fields(label: Label) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(label._asdict())
    return fields


class LabelRows(NamedTuple):
    """Labels, and what they are of."""

    indices: Ints  # each one's record
    rows: Ints  # each one's row in its record, or -1 for all of it
    labels: Labels
    fields: NDArray[np.object_] | None = None  # as in Points

    def at(self, places: slice | Ints) -> "LabelRows":
        fields = None if self.fields is None else self.fields[places]
        return LabelRows(self.indices[places], self.rows[places], self.labels[places], fields)


class LabelWriter:
    """Writes the labels of one batch of records, a column at a time."""

    def __init__(self, records: Sequence[Record], stamps_ms: Ints) -> None:
        self._keys = objects([record.key() for record in records])
        self._longest_key = max(map(len, filter(None, self._keys)), default=0)
        self._sources = {
            "partition": np.array([record.partition() for record in records], np.int64),
            "offset": np.array([record.offset() for record in records], np.int64),
            "timestamp_ms": stamps_ms,
        }

    def outputs(
        self, found: LabelRows, topic: str, partitions: int, limit_bytes: int
    ) -> list[Output]:
        """Labels keep their source partition's order. A key that cannot fit is left out."""
        sources = {name: column[found.indices] for name, column in self._sources.items()}
        columns = {"schema": SCHEMA, **sources, "row": found.rows, **found.labels.columns()}
        if found.fields is not None:
            columns["fields"] = np.asarray(found.fields)
        values = json_lines(columns, len(found.rows)).split(b"\n")[:-1]
        keys, room_bytes = self._keys[found.indices].tolist(), limit_bytes - _VALUE_BYTES
        if self._longest_key > room_bytes:
            keys = [None if key and len(key) > room_bytes else key for key in keys]
        parts = zip(
            repeat(topic), keys, values, repeat(()), (sources["partition"] % partitions).tolist()
        )
        # A named tuple's own constructor takes several times as long.
        return list(map(tuple.__new__, repeat(Output), parts))
