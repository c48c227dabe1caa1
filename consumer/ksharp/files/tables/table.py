"""What the three kinds of table have in common."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ksharp.core.arrays import Ints
from ksharp.core.rejects import RejectReason
from ksharp.files.tables.cells import Column

SAMPLE_ROWS = 200


@dataclass(frozen=True)
class TableRows:
    """Consecutive rows, as cells."""

    places: Ints  # each row's line or row in the file, from 1
    columns: dict[int, Column]  # by index in the table
    faults: dict[int, RejectReason] = field(default_factory=dict)  # rows that could not be split up


@dataclass(frozen=True)
class Table:
    file: str
    unit: Literal["line", "row"]
    names: Sequence[str]  # a column that has none goes by its position
    sample: TableRows  # the first rows, with every column
    read: Callable[[Sequence[int]], Iterator[TableRows]]  # all rows, with at least these columns
    # Columns with no name and no cell in the sample, as a spreadsheet leaves them.
    blank: frozenset[int] = frozenset()
    total_rows: int | None = None
    notes: tuple[str, ...] = ()
    headerless: bool = False
    padded: bool = False  # spaces around a cell's text are layout

    def cell(self, part: TableRows, row: int, column: int) -> str:
        """Where a cell is, for a message."""
        name = self.names[column]
        called = "" if name == str(column + 1) else f" ({name[:40]!r})"
        return f"{self.file}, {self.unit} {part.places[row]}, column {column + 1}{called}"
