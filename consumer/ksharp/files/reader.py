"""One file's table as the batches that a topic's decoder would give."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.admit import MILLISECONDS, Rows, as_times_ms
from ksharp.core.arrays import Mask
from ksharp.core.kept import KEPT, TEXT
from ksharp.core.rejects import Reject
from ksharp.decode.columns import by_row
from ksharp.decode.paths import EVERY
from ksharp.decode.spellings import DTYPES
from ksharp.decode.where import matches
from ksharp.errors import KsharpError
from ksharp.files.columns import Finder, choose_columns, excluding, refuse_ids
from ksharp.files.fields import as_floats, as_text, path_remedy, spelling_remedy
from ksharp.files.table import (
    SAMPLE_ROWS,
    NoRows,
    Table,
    TableRows,
    batch_rows,
    objects,
    with_paths,
)
from ksharp.limits import MAX_DIM
from ksharp.settings.files import FileSettings

_REJECT = "--reject-bad-rows to reject and count such rows"


class Reader:
    """Whatever the first rows show to be wrong is refused at once, before any row is used."""

    def __init__(
        self, table: Table, settings: FileSettings, count_skipped: Callable[[int], None]
    ) -> None:
        self.table = table = with_paths(table, list(settings.names()))
        self._settings, self._count_skipped = settings, count_skipped
        parts = self._matching()
        if (first := next(parts, None)) is None:
            condition = " that --where matches" if settings.where else ""
            raise NoRows(f"{table.file} holds no rows{condition}.")
        self._parts = chain([first], parts)
        self._first_place = first.places[0]
        sample = first[:SAMPLE_ROWS]
        self._choice = choice = choose_columns(table, sample, settings)
        self.dim = choice.whole.dim if choice.whole else len(choice.vector)
        if self.dim > MAX_DIM:
            raise KsharpError(
                f"{table.file}: the rows hold {self.dim} numbers, and the limit is {MAX_DIM}."
            )
        # A name for each dimension, or the one column or array that holds all.
        self.columns = tuple(table.names[index] for index in choice.vector)
        if table.array and self.dim == len(table.names) - len(table.aside):
            self.columns = (table.array,)
        if not (choice.whole or table.is_matrix):
            numbers = self._from_fields(sample).vectors.astype(np.float64)
            if not settings.columns:
                refuse_ids(table, choice.vector, numbers[np.isfinite(numbers).all(1)], settings)
        if "time" in choice.beside:
            self._require_times(sample, choice.beside["time"])

    def batches(self) -> Iterator[Rows]:
        """A record's index is its line or row, from 1."""
        step = batch_rows(8 * self.dim)  # A short line may stand for a long sparse vector.
        for part in self._parts:
            count = len(part.places)
            for start in range(0, count, step):
                yield self._read(part[start : start + step] if count > step else part)

    def _matching(self) -> Iterator[TableRows]:
        find = Finder(self.table)
        conditions = [(find.one(name, "--where"), value) for name, value in self._settings.wanted]
        for part in self.table.parts:
            for index, wanted in conditions:
                fields = part.column(index).tolist()
                taken = [_is_broken(field) or matches(field, wanted) for field in fields]
                self._count_skipped(taken.count(False))
                part = part[np.flatnonzero(taken)]
            if len(part.places):
                yield part

    def _read(self, part: TableRows) -> Rows:
        self._require_blank(part)
        batch = self._from_vectors(part) if self._choice.whole else self._from_fields(part)
        self._count_skipped(len(batch.skipped))
        values = {use: part.column(index) for use, index in self._choice.beside.items()}
        by_place = {
            use: dict(zip(part.places.tolist(), column.tolist(), strict=True))
            for use, column in values.items()
            if use == "key" or use.startswith(KEPT)
        }
        keys = {place: as_text(key) for place, key in by_place.pop("key", {}).items()}
        values.pop("key", None)
        for use, column in values.items():
            # A record of several vectors may hold an array with a value for each.
            spreads = column.dtype == object and (use not in by_place or EVERY in use.split("."))
            column = (
                by_row(column.tolist(), batch, joins=use == TEXT)
                if spreads
                else column[batch.indices]
            )
            values[use] = self._converted(use, column)
        return replace(
            batch,
            indices=part.places[batch.indices],
            values=values,
            rejects=[one.at(int(part.places[one.index]), one.rows) for one in batch.rejects],
            skipped=part.places[batch.skipped].tolist(),
            keys=keys,
            kept={use.removeprefix(KEPT): found for use, found in by_place.items()},
        )

    def _from_vectors(self, part: TableRows) -> Rows:
        dtype = DTYPES[self._settings.dtype] if self._settings.dtype else None
        batch = part.vectors(self._choice.vector[0], self.dim, dtype)
        for reject in batch.rejects:
            if reject.reason == "malformed" and not self._settings.reject_bad_rows:
                raise self._broken(part.places[reject.index], reject)
        return batch

    def _from_fields(self, part: TableRows) -> Rows:
        fields = part.matrix(self._choice.vector)
        numbers, bad = as_floats(fields, self._settings)
        if bad is None or not bad.any():
            return Rows.of(numbers)
        has_bad = bad.any(axis=1)
        rejects = []
        for row in np.flatnonzero(has_bad).tolist():
            at = int(bad[row].argmax())
            field, column = fields[row, at], self._choice.vector[at]
            text = (as_text(field) or "").strip()
            found = repr(text[:40]) if text else "an empty field"
            reject = Reject("not_numeric", f"expected a number, found {found}")
            rejects.append((field if _is_broken(field) else reject).at(row))
            if self._settings.reject_bad_rows:
                continue
            if _is_broken(field):
                raise self._broken(part.places[row], field)
            remedy = (
                path_remedy(self.table.names[column], field)
                or spelling_remedy(text)
                or self._remedy(part.places[row], at, bad)
            )
            raise KsharpError(
                f"{self.table.where(part.places[row], column)}: {reject.detail}. {remedy}"
            )
        return replace(Rows.of(numbers[~has_bad], np.flatnonzero(~has_bad)), rejects=rejects)

    def _remedy(self, place: int, at: int, bad: Mask) -> str:
        all_bad = np.asarray(bad.all(axis=0))
        table, vector, in_first_row = self.table, self._choice.vector, place == self._first_place
        if all_bad[at]:
            exclude = excluding(table, np.compress(all_bad, vector).tolist(), self._settings)
            remedy = f"Leave out what holds no numbers with {exclude}, or give --columns."
            remedy = "No column holds numbers or vectors." if all_bad.all() else remedy
        else:
            exclude = excluding(table, [vector[at]], self._settings)
            remedy = f"Mend the field, give {_REJECT}, or give {exclude}."
            if in_first_row and table.unit == "line":
                remedy += " If the table starts further down, give --skip-rows."
        if in_first_row and table.headerless:
            remedy += " If this line names the columns, give --header."
        return remedy

    def _broken(self, place: int, reject: Reject) -> KsharpError:
        return KsharpError(
            f"{self.table.file}, {self.table.unit} {place}: {reject.detail}. "
            f"Mend it, or give {_REJECT}."
        )

    def _converted(self, use: str, column: NDArray[Any]) -> NDArray[Any]:
        """Weights as floats, times as milliseconds, and names as text."""
        if use == TEXT or use.startswith(KEPT) or (use == "label" and column.dtype.kind in "iu"):
            return column
        if use in ("model", "label"):
            return objects([as_text(field) for field in column.tolist()])
        if use == "time" and column.dtype.kind == "M":
            return as_times_ms(column, "ms")
        numbers = as_floats(column, self._settings)[0].astype(np.float64)
        if use == "weight":
            return numbers
        unit, numeric = self._settings.time_column_unit, np.isfinite(numbers)
        if unit is None and numeric.any():
            raise KsharpError(
                f"{self.table.file}: the time column {self._settings.time_column!r} holds numbers. "
                "Give their unit with --time-column-unit s, ms, us or ns."
            )
        numbers *= MILLISECONDS[unit or "ms"]
        numbers[~numeric] = as_times_ms(column[~numeric], "ms")
        return numbers

    def _require_times(self, sample: TableRows, index: int) -> None:
        """Refuse a column with no readable time, such as one of ambiguous dates like 01/02/2024."""
        column = sample.column(index)
        if type(column[0]) is not list and np.isnan(self._converted("time", column)).all():
            raise KsharpError(
                f"{self.table.where(sample.places[0], index)}: expected a time such as "
                f"2024-03-05T10:00:00Z or a number since 1970, found {column[0]!r:.40}. "
                "Convert the column, or check --time-column."
            )

    def _require_blank(self, part: TableRows) -> None:
        for index in self._choice.blank:
            for place, field in zip(part.places, part.column(index), strict=True):
                if as_text(field):
                    raise KsharpError(
                        f"{self.table.where(place, index)}: found a value in a column that has no "
                        "name and starts empty. Mend the line, or give "
                        f"{excluding(self.table, [index], self._settings)}."
                    )


def _is_broken(field: Any) -> bool:
    """Whether the field's row could not be split."""
    return type(field) is Reject and field.reason != "missing_field"
