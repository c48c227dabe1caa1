"""What every format gives: named columns, and their rows a batch at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from ksharp.core.admit import Rows
from ksharp.core.arrays import Ints
from ksharp.core.rejects import Reject
from ksharp.decode.paths import Path
from ksharp.decode.vectors import VectorReader
from ksharp.errors import KsharpError

BATCH_BYTES = 8 * 2**20
# Narrow rows cost more in bookkeeping than in bytes.
MAX_BATCH_ROWS = 65_536
# The first rows, which show what the columns hold.
SAMPLE_ROWS = 200


class NoRows(KsharpError):
    """A sound file with nothing in it. Among others, it is passed over."""


@dataclass(frozen=True)
class TableRows(ABC):
    """Rows as they are stored. A row that cannot be split has a Reject in each column."""

    places: Ints  # each row's line or row in the file, from 1
    data: Any

    def __getitem__(self, rows: slice | Ints) -> Self:
        return replace(self, places=self.places[rows], data=self.data[rows])

    @abstractmethod
    def column(self, index: int) -> NDArray[Any]:
        """One value for each row."""

    def matrix(self, indices: Sequence[int]) -> NDArray[Any]:
        """Columns side by side: numbers if all are stored as such, or else objects."""
        columns = [self.column(index) for index in indices]
        if any(column.dtype.kind not in "biuf" for column in columns):
            columns = [c.astype(str) if c.dtype.kind in "Mm" else c for c in columns]
            columns = [column.astype(object) for column in columns]
        return np.column_stack(columns)

    def vectors(self, index: int, dim: int, dtype: np.dtype[Any] | None) -> Rows:
        """A column of whole vectors, in any spelling that a topic may use. Rows count from 0."""
        values = self.column(index)
        reader = VectorReader(dim, Path(None), (), dtype)
        return reader.read_all(range(len(values)), values.__getitem__)


@dataclass(frozen=True)
class Table:
    file: str
    unit: Literal["line", "row"]
    names: Sequence[str]  # a column that has none goes by its position
    parts: Iterator[TableRows]
    aside: frozenset[int] = frozenset()  # in the vector only on request, such as pandas' index
    blank: frozenset[int] = frozenset()  # with no name and no value in the sample
    total_rows: int | None = None
    notes: tuple[str, ...] = ()  # what was passed over, for the user to see
    headerless: bool = False
    is_matrix: bool = False  # an array of numbers, in which no column is suspect
    array: str | None = None  # that array's name

    def where(self, place: int | None, column: int) -> str:
        """A field or a whole column, for a message."""
        name = self.names[column]
        called = "" if name == str(column + 1) else f" ({name[:40]!r})"
        row = "" if place is None else f" {self.unit} {place},"
        return f"{self.file},{row} column {column + 1}{called}"


@dataclass(frozen=True)
class _WithPaths(TableRows):
    """`data` is other rows. After their `width` columns comes one for each path into a column."""

    width: int
    paths: Sequence[tuple[int, Path]]

    def column(self, index: int) -> NDArray[Any]:
        if index < self.width:
            return np.asarray(self.data.column(index))
        outer, path = self.paths[index - self.width]
        fields = self.data.column(outer).tolist()
        return objects([one if type(one) is Reject else path.probe(one) for one in fields])


def with_paths(table: Table, wanted: Sequence[str]) -> Table:
    """Make a column of each name that leads into another's JSON text or array, as `doc.vector`."""
    paths = {
        name: (index, Path(name.removeprefix(f"{outer}.")))
        for name in wanted
        if "." in name and name not in table.names
        for index, outer in enumerate(table.names)
        if name.startswith(f"{outer}.")
    }
    if not paths:
        return table
    width, inner = len(table.names), list(paths.values())
    return replace(
        table,
        names=[*table.names, *paths],
        parts=(_WithPaths(part.places, part, width, inner) for part in table.parts),
        aside=table.aside | set(range(width, width + len(paths))),
    )


def batch_rows(row_bytes: int) -> int:
    return max(1, min(MAX_BATCH_ROWS, BATCH_BYTES // row_bytes))


def objects(values: Sequence[Any]) -> NDArray[np.object_]:
    """One item for each value, even if the values are lists."""
    return np.fromiter(values, object, len(values))
