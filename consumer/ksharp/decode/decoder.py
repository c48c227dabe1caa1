"""Turns a batch of input records into points, rejects and skips."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.admit import Admitted, EventClock, Rows, admit
from ksharp.core.arrays import Ints, Mask
from ksharp.core.deferred import Deferred
from ksharp.core.kept import KEPT, TEXT
from ksharp.core.rejects import Reject, RejectReason, without_text
from ksharp.core.space import Space
from ksharp.decode.columns import (
    Column,
    by_row,
    is_text_or_kept,
    kept_by_row,
    one_row_each,
    record_time_ms,
    timestamps_ms,
)
from ksharp.decode.paths import Path
from ksharp.decode.ports import Format
from ksharp.decode.registry_format import RegistryFormat
from ksharp.decode.rejects import Skip, too_many
from ksharp.decode.row_guard import RowGuard
from ksharp.decode.scanner import Scanned, Scanner
from ksharp.decode.vectors import VectorReader
from ksharp.decode.where import Condition
from ksharp.limits import MAX_RECORD_BYTES
from ksharp.runtime.records import UNREADABLE_HEADER, Record, last_header

_ByRecord = list[Any] | Deferred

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
            clock = self.clock._replace(now_ms=now_ms)
            return admit(self.read(records), self.space, clock, partial=self.reader.partial)

    def read(self, records: Sequence[Record]) -> Rows:
        """The records' vectors and columns, before any check of their values."""
        values = [record.value() for record in records]
        scanned = self._scan(values, records)
        wanted = self._wanted(records, values, scanned)
        columns = {name: _column(name, one, records, scanned) for name, one in self.columns.items()}
        taken = wanted & (scanned.counts > 0)
        for name in self._required:
            if NoneType in set(map(type, found := columns[name])):
                # Only the general path can say why a field is missing.
                taken &= [value is not None for value in found]
        parts = [scanned.rows(taken), *self._read_packed(values, wanted & ~taken)]
        for part in parts[1:]:
            taken[part.indices] = True

        general, fields = self._read_general(records, np.flatnonzero(wanted & ~taken).tolist())
        batch = interleaved(parts, general)
        batch.skipped[:] = sorted([*batch.skipped, *np.flatnonzero(~wanted).tolist()])
        may_defer = one_row_each(batch) and not len(general.vectors)
        for name, found in columns.items():
            if isinstance(found, np.ndarray):
                batch.values[name] = found[batch.indices]
                continue
            by_record = _overlaid(found, fields.get(name, {}))
            if may_defer and isinstance(found, Deferred):
                batch.values[name] = found[batch.indices]
            elif name.startswith(KEPT):
                batch.values[name] = kept_by_row(self.columns[name], list(by_record), batch)
            else:
                batch.values[name] = by_row(list(by_record), batch, joins=name == TEXT)
            if name.startswith(KEPT):
                batch.kept[name.removeprefix(KEPT)] = by_record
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
        advice = "`ksharp check` suggests settings from a sample of the topic."
        if not rejects:
            return advice
        [(reason, _)] = Counter(reject.reason for reject in rejects).most_common(1)
        detail = without_text(next(reject.detail for reject in rejects if reject.reason == reason))
        suspect = _SUSPECTS.get(reason, f"--format (now {self.format_name})")
        if self.format_name == "raw":
            suspect += ", or --format (now raw)"
        return f"The commonest reason is {reason} ({detail}), so check {suspect}. {advice}"

    @cached_property
    def _scanner(self) -> Scanner:
        columns = [*self.columns.values(), *(one.column for one in self.where)]
        paths = [column for column in columns if isinstance(column, Path)]
        return Scanner(self.form.syntax, self.reader, paths)

    @cached_property
    def _required(self) -> list[str]:
        """The columns that are fields without which a record is rejected."""
        names = "weight", "model", *["time"] * self.clock.required
        return [name for name in names if isinstance(self.columns.get(name), Path)]

    def _scan(self, values: list[bytes | None], records: Sequence[Record]) -> Scanned:
        return self._scanner.scan(self.form.payloads(values, records))

    def _wanted(
        self, records: Sequence[Record], values: list[bytes | None], scanned: Scanned
    ) -> Mask:
        """False for the records that are known by now to fail a condition."""
        wanted = np.ones(len(records), np.bool_)
        for one in self.where:
            if isinstance(one.column, Path):
                wanted &= one.holds_for(scanned.columns[one.column].tolist()) | ~scanned.parsed
            else:
                wanted &= one.holds_for(list(map(one.column, records)))
        if self.where and b"" in values:
            wanted |= [_unreadable(record) is not None for record in records]
        return wanted

    def _read_packed(self, values: list[bytes | None], unread: Mask) -> list[Rows]:
        if self.reader.fields or self.reader.path.steps or not unread.any():
            return []
        places = np.flatnonzero(unread)
        parts = self.form.packed([value or b"" for value in compress(values, unread.tolist())])
        return [replace(part, indices=places[part.indices]) for part in parts]

    def _read_general(
        self, records: Sequence[Record], indices: list[int]
    ) -> tuple[Rows, dict[str, dict[int, Any]]]:
        """These records' vectors, and their fields by column and record."""
        paths = {name: one for name, one in self.columns.items() if isinstance(one, Path)}
        fields: dict[str, dict[int, Any]] = {name: {} for name in paths}

        def document_of(index: int) -> Any:
            document = self._parse(records[index])
            if not all(one.holds(records[index], document) for one in self.where):
                raise Skip
            for name, path in paths.items():
                fields[name][index] = path.probe(document)
            return document

        return self.reader.read_all(indices, document_of), fields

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


def _column(
    name: str, column: Column, records: Sequence[Record], scanned: Scanned
) -> _ByRecord | Ints:
    if column is record_time_ms and (stamps_ms := timestamps_ms(records)).min(initial=0) >= 0:
        return stamps_ms
    if not isinstance(column, Path):
        return list(map(column, records))
    waits = is_text_or_kept(name) and not column.spreads
    return scanned.columns[column] if waits else scanned.columns[column].tolist()


def _overlaid(column: _ByRecord, others: dict[int, Any]) -> _ByRecord:
    """With the values that the general path found in place of the scanner's."""
    if isinstance(column, Deferred):
        read = column.__getitem__
        return Deferred.of(lambda at: list(map(others.get, at.tolist(), read(at))), len(column), 0)
    for index, value in others.items():
        column[index] = value
    return column


def _unreadable(record: Record) -> Reject | None:
    """For a record that stands for one which the Kafka client could not unpack."""
    detail = record.value() == b"" and last_header(record, UNREADABLE_HEADER)
    return Reject("too_large", detail.decode(errors="replace")) if detail else None


def interleaved(fast: list[Rows], general: Rows) -> Rows:
    """What both paths read, in the batch's order."""
    if not (fast := [part for part in fast if len(part.vectors)]):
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
    with np.errstate(over="ignore"):
        narrow = vectors.astype(np.float32)
    return narrow if np.array_equal(narrow, vectors, equal_nan=True) else vectors
