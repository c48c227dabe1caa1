"""Turns a batch of input records into points, rejects and skips."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ksharp.core.points import Points
from ksharp.core.space import Fault, Space
from ksharp.decode.columns import Column, ColumnReader
from ksharp.decode.nested import read_nested
from ksharp.decode.outcomes import Decoded, Reason, Refusal, Reject, Skip, too_many
from ksharp.decode.paths import Path
from ksharp.decode.ports import Format
from ksharp.decode.rows import RowCollector
from ksharp.decode.vectors import VectorReader
from ksharp.limits import MAX_MAGNITUDE, MAX_RECORD_BYTES
from ksharp.runtime.records import Record

_FAULTS: dict[Fault, Refusal] = {
    "not_finite": Refusal("not_finite", "expected finite numbers, found NaN or infinity"),
    "out_of_range": Refusal(
        "out_of_range", f"expected numbers within ±{MAX_MAGNITUDE:g}, found a larger one"
    ),
    "zero_vector": Refusal("zero_vector", "expected a direction for cosine, found only zeros"),
}
_SUSPECTS: dict[Reason, str] = {
    "missing_field": "--field or --fields",
    "wrong_dimension": "--dim",
    "not_numeric": "--field or --format",
    "not_finite": "--dtype",
    "out_of_range": "--dtype or --scales",
    "zero_vector": "--metric",
    "bad_weight": "--weight-field",
    "bad_time": "--time-field or --time-unit",
    "bad_model": "--model-by",
}


@dataclass(frozen=True)
class BatchDecoder:
    """Fast paths take the records that they are sure of, and the general path takes the rest."""

    format_name: str
    form: Format
    reader: VectorReader
    space: Space
    columns: dict[str, Column]  # by their names in Points

    def decode(self, records: Sequence[Record], now_ms: int) -> Decoded:
        paths = [one.source for one in self.columns.values() if isinstance(one.source, Path)]
        collector = RowCollector(len(records), self.space.dim, paths)
        # Arbitrary bytes hold signalling NaNs, and a cast warns of those.
        with np.errstate(invalid="ignore", over="ignore"):
            self._read_fast(records, collector)
            for index in collector.waiting():
                self._read_record(records[index], index, collector)
            return self._admit(records, collector, now_ms)

    def hint(self, rejects: Sequence[Reject]) -> str:
        """Names the setting that is most likely to be wrong."""
        return hint(rejects, self.format_name)

    def _read_fast(self, records: Sequence[Record], collector: RowCollector) -> None:
        path = self.reader.plain_path
        if path is None:
            return
        values = [record.value() or b"" for record in records]
        if max(map(len, values), default=0) > MAX_RECORD_BYTES:
            values = [value if len(value) <= MAX_RECORD_BYTES else b"" for value in values]
        if not path.steps:
            for block in self.form.plain(values):
                collector.add_block(block)
        elif self.form.syntax is not None:
            read_nested(values, path, self.form, self.form.syntax, collector)

    def _read_record(self, record: Record, index: int, collector: RowCollector) -> None:
        try:
            document = self._parse(record)
            collector.add_record(index, self.reader.read(document))
            collector.add_fields(index, document)
        except Skip:
            collector.skipped.append(index)
        except Refusal as refusal:
            collector.refuse_record(index, refusal)

    def _parse(self, record: Record) -> Any:
        value = record.value()
        if value is None:
            raise Skip
        if not value:
            raise Refusal("malformed", "expected a vector, found an empty value")
        if len(value) > MAX_RECORD_BYTES:
            raise too_many("bytes", MAX_RECORD_BYTES, len(value))
        return self.form.parse(value, record)

    def _admit(self, records: Sequence[Record], collector: RowCollector, now_ms: int) -> Decoded:
        found, indices, rows = collector.gather()
        vectors, faults = self.space.admit(found)
        for place, fault in faults.items():
            collector.refuse_row(int(indices[place]), int(rows[place]), _FAULTS[fault])
        if faults:
            indices, rows = np.delete(indices, list(faults)), np.delete(rows, list(faults))
        column_reader = ColumnReader(records, collector, indices, rows, now_ms)
        points = Points(
            vectors, **{name: column_reader.fill(one) for name, one in self.columns.items()}
        )
        if not column_reader.good.all():
            points, indices, rows = (
                points[column_reader.good],
                indices[column_reader.good],
                rows[column_reader.good],
            )
        return Decoded(points, indices, rows, collector.rejects(), collector.skipped)


def hint(rejects: Sequence[Reject], format_name: str) -> str:
    advice = "`ksharp check` suggests settings from a sample of the topic."
    if not rejects:
        return advice
    [(reason, _)] = Counter(reject.reason for reject in rejects).most_common(1)
    detail = next(reject.detail for reject in rejects if reject.reason == reason)
    suspect = _SUSPECTS.get(reason, f"--format (now {format_name})")
    if format_name == "raw":
        suspect += ", or --format (now raw)"
    return f"The commonest reason is {reason} ({detail}), so check {suspect}. {advice}"
