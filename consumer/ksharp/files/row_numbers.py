"""Vectors that have a column for each dimension, and what to say of a field that is no number."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ksharp.core.admit import Rows
from ksharp.core.arrays import Mask
from ksharp.core.rejects import Reject
from ksharp.decode.paths import EVERY, Path
from ksharp.decode.rejects import Skip
from ksharp.decode.vectors import VectorReader
from ksharp.errors import KsharpError
from ksharp.files.columns import excluding, spread
from ksharp.files.fields import as_floats, as_text, is_broken, path_remedy, spelling_remedy
from ksharp.files.table import DELETED, Table, TableRows
from ksharp.settings.files import FileSettings

_REJECT = "--reject-bad-rows to reject and count such rows"
_GAPS = frozenset(
    {"", "na", "n/a", "#n/a", "null", "none", r"\n"}
)  # as R, Excel and databases write


@dataclass(frozen=True)
class RowNumbers:
    table: Table
    columns: list[int]
    settings: FileSettings
    first_place: int
    partial: bool

    def read(self, part: TableRows) -> Rows:
        """Rows count from 0. Only the fields that are not plainly numbers pass through Python."""
        if spread(self.table, self.columns):
            return self._from_arrays(part)
        numbers = part.plain_numbers(self.columns)
        if self.table.is_matrix and self.table.aside.isdisjoint(self.columns):
            return Rows.of(numbers)
        rows, places = np.divmod(np.flatnonzero(np.isnan(numbers)), len(self.columns))
        if not len(rows):
            return Rows.of(numbers)
        fields = part.cells(rows, np.array(self.columns)[places])
        numbers[rows, places], bad = as_floats(fields, self.settings)
        if bad is not None and self.partial and len(self.columns) > 1:
            bad &= np.array([not _is_gap(field) for field in fields.tolist()])
        if bad is None or not bad.any():
            return Rows.of(numbers)
        faulty, firsts = np.unique(rows[bad], return_index=True)
        rejects, skipped = [], []
        found = faulty.tolist(), places[bad][firsts].tolist(), fields[bad][firsts].tolist()
        for row, place, field in zip(*found, strict=True):
            if field is DELETED:
                skipped.append(row)
            elif self.settings.reject_bad_rows:
                rejects.append(_reject(field, row))
            else:
                all_bad = np.bincount(places[bad], minlength=len(self.columns)) == len(part)
                raise self._refusal(part.places[row], place, field, all_bad)
        good = np.delete(np.arange(len(part)), faulty)
        return replace(Rows.of(numbers[good], good), rejects=rejects, skipped=skipped)

    def _from_arrays(self, part: TableRows) -> Rows:
        """Each column holds a list, with an item for each of the record's vectors."""
        records = list(zip(*map(part.column, self.columns), strict=True))

        def vectors_of(row: int) -> list[list[Any]]:
            for field in records[row]:
                if is_broken(field) and not self.settings.reject_bad_rows:
                    raise broken_row(self.table, part.places[row], field)
                if type(field) is Reject:
                    raise Skip if field is DELETED else field.at()
            if len(lengths := set(map(len, records[row]))) > 1:
                raise Reject("missing_field", f"expected fields of one length, found {lengths}")
            items = zip(*records[row], strict=True)
            return [[float(one) if type(one) is bool else one for one in item] for item in items]

        return VectorReader(len(self.columns), Path(EVERY), (), None).read_all(
            range(len(part)), vectors_of
        )

    def _refusal(self, place: int, at: int, field: Any, all_bad: Mask) -> KsharpError:
        if is_broken(field):
            return broken_row(self.table, place, field)
        remedy = (
            path_remedy(self.table.names[self.columns[at]], field)
            or spelling_remedy((as_text(field) or "").strip())
            or self._remedy(place == self.first_place, at, all_bad)
        )
        where = self.table.where(place, self.columns[at])
        return KsharpError(f"{where}: {_reject(field, 0).detail}. {remedy}")

    def _remedy(self, in_first_row: bool, at: int, all_bad: Mask) -> str:
        table = self.table
        if all_bad[at]:
            exclude = excluding(table, np.compress(all_bad, self.columns).tolist(), self.settings)
            remedy = f"Leave out what holds no numbers with {exclude}, or give --columns."
            remedy = "No column holds numbers or vectors." if all_bad.all() else remedy
        else:
            exclude = excluding(table, [self.columns[at]], self.settings)
            remedy = f"Mend the field, give {_REJECT}, or give {exclude}."
            if in_first_row and table.unit == "line":
                remedy += " If the table starts further down, give --skip-rows."
        if in_first_row and table.headerless:
            remedy += " If this line names the columns, give --header."
        return remedy


def broken_row(table: Table, place: int, reject: Reject) -> KsharpError:
    return KsharpError(
        f"{table.file}, {table.unit} {place}: {reject.detail}. Mend it, or give {_REJECT}."
    )


def _reject(field: Any, row: int) -> Reject:
    if is_broken(field):
        return Reject(field.reason, field.detail, row)
    text = (as_text(field) or "").strip()
    found = repr(text[:40]) if text else "an empty field"
    return Reject("not_numeric", f"expected a number, found {found}", row)


def _is_gap(field: Any) -> bool:
    whole = field is not DELETED and not is_broken(field)
    return whole and (as_text(field) or "").strip().lower() in _GAPS
