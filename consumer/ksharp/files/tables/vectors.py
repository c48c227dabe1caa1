"""A table's cells as blocks of vectors."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.admit import Rows
from ksharp.core.arrays import Floats
from ksharp.core.rejects import Reject, RejectReason
from ksharp.errors import KsharpError
from ksharp.files.blocks import ColumnUse, Reader, block_rows, ms_per_time_unit, numbered_rows
from ksharp.files.columns import Choice, choose_columns, wanted_extras
from ksharp.files.tables.ambiguity import bad_cell, refuse_ids
from ksharp.files.tables.cells import Cells, Column, holds_lists
from ksharp.files.tables.table import Table, TableRows
from ksharp.settings.files import FileSettings

Faults = dict[int, RejectReason]


def read_table(table: Table, cells: Cells, settings: FileSettings) -> Reader:
    lists = {index for index, column in table.sample.columns.items() if holds_lists(column)}
    choice = choose_columns(table.file, table.names, settings, wanted_extras(settings), lists)
    unused = sorted(table.blank.intersection(choice.vector)) if not settings.columns else []
    choice = replace(choice, vector=[index for index in choice.vector if index not in unused])
    if not choice.vector:
        raise KsharpError(f"{table.file}: only empty columns are left. Check --exclude.")
    dim = _list_length(table, cells, choice.vector[0]) if choice.is_list else len(choice.vector)
    rows = _Rows(table, cells, settings, choice, unused, dim)
    if not choice.is_list:
        sample, faults = rows.from_cells(table.sample)
        if not settings.columns:
            refuse_ids(table, choice.vector, np.delete(sample, list(faults), axis=0))
    rows.require_times()
    names = tuple(table.names[index] for index in choice.vector)
    return Reader(dim, names, rows.blocks(), table.unit, table.total_rows, table.notes)


def _list_length(table: Table, cells: Cells, column: int) -> int:
    """The usual one, so that a wrong first row does not condemn the rest."""
    *_, lengths = cells.lists(table.sample.columns[column])
    usual = Counter(lengths[lengths > 0].tolist()).most_common(1)
    if not usual:
        raise KsharpError(
            f"{table.cell(table.sample, 0, column)}: expected lists of numbers, found none in the "
            f"first {len(lengths)} rows. Name the column that holds the vectors with --columns."
        )
    return int(usual[0][0])


@dataclass(frozen=True)
class _Rows:
    table: Table
    cells: Cells
    settings: FileSettings
    choice: Choice
    unused: list[int]  # blank in the sample
    dim: int

    def blocks(self) -> Iterator[Rows]:
        choice, table = self.choice, self.table
        for whole in table.read(sorted({*choice.vector, *choice.extras.values(), *self.unused})):
            self._require_blank(whole)
            # A short line may stand for a long row of NaN, so the text's size is no bound.
            for part in _cut(whole, block_rows(2 * self.dim)):
                vectors, faults = (self.from_lists if choice.is_list else self.from_cells)(part)
                extras = {
                    use: self._extra(use, part.columns[index])
                    for use, index in choice.extras.items()
                }
                bad = {row: Reject(reason, "") for row, reason in faults.items()}
                yield numbered_rows(vectors, part.places, extras, bad)

    def from_cells(self, part: TableRows) -> tuple[Floats, Faults]:
        vectors, bad = self.cells.matrix([part.columns[index] for index in self.choice.vector])
        rows = np.flatnonzero(bad.any(axis=1)).tolist()
        if rows and not self.settings.reject_bad_rows:
            at = int(bad[rows[0]].argmax())
            raise bad_cell(self.table, part, rows[0], self.choice.vector[at], bad[:, at].mean())
        vectors = np.array(vectors, order="C")
        vectors[rows] = np.nan
        return vectors, {**dict.fromkeys(rows, "not_numeric"), **part.faults}

    def from_lists(self, part: TableRows) -> tuple[Floats, Faults]:
        values, bad, lengths = self.cells.lists(part.columns[self.choice.vector[0]])
        owners = np.repeat(np.arange(len(lengths)), np.maximum(lengths, 0))
        fits = lengths == self.dim
        vectors = np.full((len(lengths), self.dim), np.nan, values.dtype)
        vectors[fits] = values[fits[owners]].reshape(-1, self.dim)
        faults: Faults = dict.fromkeys(np.flatnonzero(~fits).tolist(), "wrong_dimension")
        faults.update(dict.fromkeys(np.flatnonzero(lengths < 0).tolist(), "not_numeric"))
        faults.update(dict.fromkeys(owners[bad].tolist(), "not_numeric"))
        vectors[list(faults)] = np.nan
        return vectors, faults | part.faults

    def _extra(self, use: ColumnUse, column: Column) -> NDArray[Any]:
        if use not in ("weight", "time"):
            return self.cells.texts(column, trim=self.table.padded)
        numbers = self.cells.numbers(column)[0].astype(np.float64)
        if use == "weight":
            return numbers
        bad = ~np.isfinite(numbers)  # 'NaN' among dates does not make them a column of numbers
        if bad.all():
            return self.cells.times_ms(column)
        numbers *= ms_per_time_unit(self.table.file, self.settings)
        return np.where(bad, self.cells.times_ms(column), numbers) if bad.any() else numbers

    def require_times(self) -> None:
        """01/02/2024 is never guessed at."""
        if (index := self.choice.extras.get("time")) is None:
            return
        column = self.table.sample.columns[index]
        if np.isnan(self._extra("time", column)).all():
            raise KsharpError(
                f"{self.table.cell(self.table.sample, 0, index)}: expected a time such as "
                f"2024-03-05T10:00:00Z or a number since 1970, found {column[0].as_py()!r:.40}. "
                "Convert the column, or check --time-column."
            )

    def _require_blank(self, part: TableRows) -> None:
        for index in self.unused:
            if (row := part.columns[index].is_valid().index(True).as_py()) >= 0:
                raise KsharpError(
                    f"{self.table.cell(part, row, index)}: found a value in a column that has no "
                    f"name and starts empty. Mend the line, or give --exclude {index + 1}."
                )


def _cut(part: TableRows, step: int) -> Iterator[TableRows]:
    for start in range(0, len(part.places), step):
        rows = slice(start, start + step)
        yield TableRows(
            part.places[rows],
            {index: column[rows] for index, column in part.columns.items()},
            {row - start: why for row, why in part.faults.items() if 0 <= row - start < step},
        )
