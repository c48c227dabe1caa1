"""Turns a batch of input records into points, rejects and skips."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.admit import Admitted, EventClock, Rows, admit
from ksharp.core.kept import KEPT, TEXT
from ksharp.core.rejects import Reject, RejectReason, without_text
from ksharp.core.space import Space
from ksharp.decode.columns import Column, by_row, kept_by_row
from ksharp.decode.nested import KeepFields, read_nested, unread
from ksharp.decode.paths import Path
from ksharp.decode.ports import Format
from ksharp.decode.registry_format import RegistryFormat
from ksharp.decode.rejects import Skip, too_many
from ksharp.decode.row_guard import RowGuard
from ksharp.decode.vectors import VectorReader
from ksharp.decode.where import Condition, skipping
from ksharp.limits import MAX_RECORD_BYTES
from ksharp.runtime.records import UNREADABLE_HEADER, Record, last_header

_SUSPECTS: dict[RejectReason, str] = {
    "missing_field": "--field or --fields",
    "wrong_dimension": "--dim",
    "not_numeric": "--field or --format",
    "not_finite": "--dtype",
    "out_of_range": "--dtype or --scales",
    "zero_vector": "--metric",
    "bad_weight": "--weight-field",
    "bad_time": "--time-field, --time-unit or the producer's timestamps",
    "bad_model": "--model-by",
}


@dataclass(frozen=True)
class BatchDecoder:
    """Fast paths take the records that they are sure of, and the general path takes the rest."""

    format_name: str
    form: Format
    reader: VectorReader
    space: Space
    columns: dict[str, Column]  # by their names in `Rows.values`
    clock: EventClock
    where: Sequence[Condition] = ()
    guard: RowGuard | None = None

    def prepare(self, records: Sequence[Record]) -> None:
        if isinstance(self.form, RegistryFormat):
            self.form.fetch_schemas(records)

    def decode(self, records: Sequence[Record], now_ms: int) -> Admitted:
        # Arbitrary bytes hold signalling NaNs, and a cast warns of those.
        with np.errstate(invalid="ignore", over="ignore"):
            return admit(self.read(records), self.space, self.clock._replace(now_ms=now_ms))

    def read(self, records: Sequence[Record]) -> Rows:
        """The records' vectors and columns, before any check of their values."""
        paths = [column for column in self.columns.values() if isinstance(column, Path)]
        fields: dict[Path, list[Any]] = {path: [None] * len(records) for path in paths}

        on_fields = [one for one in self.where if one.in_value]
        others = {
            index
            for one in self.where
            if not one.in_value
            for index, record in enumerate(records)
            if not one.holds(record) and not _unreadable(record)
        }

        def keep_fields(index: int, document: Any) -> None:
            if on_fields and not all(one.holds(records[index], document) for one in on_fields):
                others.add(index)
            for path, values in fields.items():
                values[index] = path.probe(document)

        def document_of(index: int) -> Any:
            document = self._parse(records[index])
            keep_fields(index, document)
            return document

        parts = self._read_fast(records, keep_fields if fields or on_fields else None)
        batch = _interleaved(parts, self.reader.read_all(unread(len(records), parts), document_of))
        for name, column in self.columns.items():
            found = fields[column] if isinstance(column, Path) else list(map(column, records))
            if name.startswith(KEPT):
                batch.values[name] = kept_by_row(column, found, batch)
                batch.kept[name.removeprefix(KEPT)] = found
            else:
                batch.values[name] = by_row(found, batch, joins=name == TEXT)
        batch = skipping(batch, others) if others else batch
        return self.guard.check(batch) if self.guard else batch

    def written_vectors(self, records: Sequence[Record]) -> list[Any]:
        """What the settings lead to in each record, of whatever dimension and spelling."""
        self.prepare(records)
        found = []
        for record in records:
            with suppress(Reject, Skip):
                document = self._parse(record)
                if all(one.holds(record, document) for one in self.where):
                    found.append(self.reader.first_value(document))
        return found

    def hint(self, rejects: Sequence[Reject]) -> str:
        """Names the setting that is most likely to be wrong."""
        return hint(rejects, self.format_name)

    def _read_fast(self, records: Sequence[Record], keep_fields: KeepFields | None) -> list[Rows]:
        path = self.reader.plain_path
        if path is None:
            return []
        values = [record.value() or b"" for record in records]
        if max(map(len, values), default=0) > MAX_RECORD_BYTES:
            values = [value if len(value) <= MAX_RECORD_BYTES else b"" for value in values]
        if not path.steps:
            return self.form.plain(values)
        syntax = self.form.syntax
        return read_nested(values, path, self.form, syntax, keep_fields) if syntax else []

    def _parse(self, record: Record) -> Any:
        value = record.value()
        if value is None:
            raise Skip
        if not value:
            raise _unreadable(record) or Reject(
                "malformed", "expected a vector, found an empty value"
            )
        if len(value) > MAX_RECORD_BYTES:
            raise too_many("bytes", MAX_RECORD_BYTES, len(value))
        return self.form.parse(value, record)


def _unreadable(record: Record) -> Reject | None:
    """For a record that stands for one which the Kafka client could not unpack."""
    detail = record.value() == b"" and last_header(record, UNREADABLE_HEADER)
    return Reject("too_large", detail.decode(errors="replace")) if detail else None


def _interleaved(fast: list[Rows], general: Rows) -> Rows:
    """What both paths read, in the batch's order."""
    if not fast:
        return general
    parts = [*fast, replace(general, vectors=_narrowed(general.vectors, fast))]
    parts = [part for part in parts if len(part.vectors)]
    if len(parts) == 1:
        return replace(parts[0], rejects=general.rejects, skipped=general.skipped)
    indices = np.concatenate([part.indices for part in parts])
    order = np.argsort(indices, kind="stable")
    dtype = np.result_type(np.float32, *(part.vectors for part in parts))
    vectors = np.empty((len(indices), general.vectors.shape[1]), dtype)
    ends = np.cumsum([len(part.vectors) for part in parts])
    for part, places in zip(parts, np.split(np.argsort(order), ends), strict=False):
        vectors[places] = part.vectors
    rows = np.concatenate([part.rows for part in parts])
    return replace(general, vectors=vectors, indices=indices[order], rows=rows[order])


def _narrowed(vectors: NDArray[Any], fast: list[Rows]) -> NDArray[Any]:
    """A few odd records need not widen a float32 batch, if float32 holds them exactly."""
    if any(part.vectors.itemsize > 4 for part in fast):
        return vectors
    narrow = vectors.astype(np.float32)
    return narrow if np.array_equal(narrow, vectors, equal_nan=True) else vectors


def hint(rejects: Sequence[Reject], format_name: str) -> str:
    advice = "`ksharp check` suggests settings from a sample of the topic."
    if not rejects:
        return advice
    [(reason, _)] = Counter(reject.reason for reject in rejects).most_common(1)
    detail = without_text(next(reject.detail for reject in rejects if reject.reason == reason))
    suspect = _SUSPECTS.get(reason, f"--format (now {format_name})")
    if format_name == "raw":
        suspect += ", or --format (now raw)"
    return f"The commonest reason is {reason} ({detail}), so check {suspect}. {advice}"
