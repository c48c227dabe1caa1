"""The columns beside a file's vector: weights, times, names, texts and kept values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.admit import MILLISECONDS, Rows, as_times_ms
from ksharp.core.kept import KEPT, TEXT, text_of
from ksharp.decode.columns import by_row, is_text_or_kept, one_row_each
from ksharp.decode.paths import EVERY
from ksharp.errors import KsharpError
from ksharp.files.fields import as_floats, as_text, as_texts
from ksharp.files.table import Table, TableRows
from ksharp.settings.files import FileSettings


def is_copied(use: str) -> bool:
    """Whether a label repeats the column, that of a rejected row too."""
    return use == "key" or use.startswith(KEPT)


class Beside:
    """`columns` holds their indices in the table, by their names in `Rows.values`."""

    def __init__(self, table: Table, columns: dict[str, int], settings: FileSettings) -> None:
        self._table, self._columns, self._settings = table, columns, settings
        # Texts and kept columns that have held nothing so far.
        self.empty = set(filter(is_text_or_kept, columns))

    def check(self, sample: TableRows) -> None:
        """Refuse a column with no readable time, such as one of ambiguous dates like 01/02/2024."""
        if (index := self._columns.get("time")) is None:
            return
        column = sample.column(index)
        if type(column[0]) is not list and np.isnan(self._converted("time", column)).all():
            raise KsharpError(
                f"{self._table.where(sample.places[0], index)}: expected a time such as "
                f"2024-03-05T10:00:00Z or a number since 1970, found {column[0]!r:.40}. "
                "Convert the column, or check --time-column."
            )

    def read(self, part: TableRows, batch: Rows) -> tuple[dict[str, Any], dict[str, Any]]:
        """Each column with a value for each vector, and those that are copied for each record."""
        values, copied = {}, {}
        for use, index in self._columns.items():
            column = (
                part.deferred(index) if is_text_or_kept(use) else self._column(use, part, index)
            )
            if use in self.empty and _holds_anything(use, column):
                self.empty.discard(use)
            if is_copied(use):
                copied[use] = as_texts(column) if use == "key" else column
            if is_copied(use) and EVERY not in use.split("."):
                values[use] = copied[use][batch.indices]
            elif column.dtype != object or (use == TEXT and one_row_each(batch)):
                values[use] = self._converted(use, column[batch.indices])
            else:  # A record of several vectors may hold an array with a value for each.
                spread = by_row(column.tolist(), batch, joins=use == TEXT)
                values[use] = self._converted(use, spread)
        return values, copied

    def _column(self, use: str, part: TableRows, index: int) -> NDArray[Any]:
        if use == "weight" or (use == "time" and self._settings.time_column_unit):
            numbers = part.plain_numbers([index])[:, 0]
            if not np.isnan(numbers).any():
                return numbers
        return part.column(index)

    def _converted(self, use: str, column: NDArray[Any]) -> NDArray[Any]:
        """Weights as floats, times as milliseconds, and names as text."""
        if is_text_or_kept(use) or (use == "label" and column.dtype.kind in "iu"):
            return column
        if use == "weight":
            return as_floats(column, self._settings)[0].astype(np.float64)
        return self._times_ms(column) if use == "time" else as_texts(column)

    def _times_ms(self, column: NDArray[Any]) -> NDArray[np.float64]:
        if column.dtype.kind == "M":
            return as_times_ms(column, "ms")
        unit = self._settings.time_column_unit
        rows = np.flatnonzero(~_are_dates(column))
        numbers = np.full(len(column), np.nan)
        numbers[rows] = as_floats(column[rows], self._settings)[0]
        numeric = np.isfinite(numbers)
        if unit is None and numeric.any():
            raise KsharpError(
                f"{self._table.file}: the time column {self._settings.time_column!r} holds "
                "numbers. Give their unit with --time-column-unit s, ms, us or ns."
            )
        numbers *= MILLISECONDS[unit or "ms"]
        numbers[~numeric] = as_times_ms(column[~numeric], "ms")
        return numbers


def _are_dates(column: NDArray[Any]) -> NDArray[np.bool_]:
    """A quick test, which spares trying each as a number."""
    if column.dtype != object:
        return np.zeros(len(column), bool)
    return np.array([type(one) is str and ":" in one for one in column.tolist()], bool)


def _holds_anything(use: str, column: Any) -> bool:
    """The first row nearly always settles it."""
    words = text_of if use == TEXT else as_text
    return any(any(map(words, some.tolist())) for some in (column[:1], column))
