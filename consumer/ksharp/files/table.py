"""What every format gives: named columns, and their rows a batch at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ksharp.core.admit import Rows
from ksharp.core.arrays import Ints, Mask
from ksharp.core.deferred import objects
from ksharp.core.rejects import Reject
from ksharp.decode.decoder import interleaved
from ksharp.decode.paths import Path
from ksharp.decode.rejects import Skip
from ksharp.decode.scanner import Scanner
from ksharp.decode.vectors import VectorReader
from ksharp.errors import KsharpError

BATCH_BYTES = 8 * 2**20
# Narrow rows cost more in bookkeeping than in bytes.
MAX_BATCH_ROWS = 65_536
# The first rows, which show what the columns hold.
SAMPLE_ROWS = 200
# What a path finds in a change event that deletes its row.
DELETED = Reject("missing_field", "expected a row, found a delete")


class NoRows(KsharpError):
    """A sound file with nothing in it. Among others, it is passed over."""


class Needs(NamedTuple):
    """The columns that will be read, by their index."""

    vector: list[int]
    dim: int | None  # if one column holds whole vectors
    others: set[int]


@dataclass(frozen=True)
class TableRows(ABC):
    """Rows as they are stored. A row that cannot be split has a Reject in each column."""

    places: Ints  # each row's line or row in the file, from 1
    data: Any

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: slice | Ints | Mask) -> Self:
        return replace(self, places=self.places[rows], data=self.data[rows])

    @abstractmethod
    def column(self, index: int) -> NDArray[Any]:
        """One value for each row."""

    def parsed(self) -> "TableRows":
        """With the work done that all columns share, for a format that puts it off."""
        return self

    def deferred(self, index: int) -> Any:
        """Like `column`, but it may be a `Deferred`."""
        return self.column(index)

    def cells(self, rows: Ints, columns: Ints) -> NDArray[Any]:
        """The field at each of these rows and columns, as objects."""
        distinct, places = np.unique(rows, return_inverse=True)
        some, fields = self[distinct], np.empty(len(rows), object)
        for index in set(columns.tolist()):
            column = some.column(index)
            column = column.astype(str) if column.dtype.kind in "Mm" else column
            fields[columns == index] = column[places[columns == index]]
        return fields

    def plain_numbers(self, indices: Sequence[int]) -> NDArray[Any]:
        """Columns side by side, with NaN where a field is not stored as a number."""
        return np.column_stack([stored_numbers(self.column(index)) for index in indices])

    def vectors(self, index: int, dim: int, dtype: np.dtype[Any] | None) -> Rows:
        """A column of whole vectors, in any spelling that a topic may use. Rows count from 0."""
        values = self.column(index)
        reader = VectorReader(dim, Path(None), (), dtype)
        lists = [
            one.encode(errors="replace") if type(one) is str and one.startswith("[") else None
            for one in values.tolist()
        ]
        scanned = Scanner("json", reader).scan(lists)
        others = np.flatnonzero(scanned.counts == 0)
        general = reader.read_all(range(len(others)), values[others].__getitem__)
        return joined(scanned.rows(), general, others)


@dataclass(frozen=True)
class Table:
    file: str
    unit: Literal["line", "row"]
    names: Sequence[str]  # a column that has none goes by its position
    parts: Iterator[TableRows]
    aside: frozenset[int] = frozenset()  # in the vector only on request, such as pandas' index
    blank: frozenset[int] = frozenset()  # with no name and no value in the sample
    spreading: frozenset[int] = frozenset()  # paths with a *
    total_rows: int | None = None
    skipped: int = 0  # rows before `parts`, which --where does not match
    notes: Iterable[str] = ()  # what was passed over, for the user to see after the last row
    narrow: Callable[[Needs], None] = lambda _: None  # lets later parts leave out the other columns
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
        return objects([follow(path, one) for one in fields])

    def plain_numbers(self, indices: Sequence[int]) -> NDArray[Any]:
        outer: TableRows = self.data
        return (outer.plain_numbers if max(indices) < self.width else super().plain_numbers)(
            indices
        )

    def vectors(self, index: int, dim: int, dtype: np.dtype[Any] | None) -> Rows:
        outer: TableRows = self.data
        return (outer.vectors if index < self.width else super().vectors)(index, dim, dtype)


def follow(path: Path, document: Any) -> Any:
    """The value at the path, or a Reject."""
    try:
        return document if type(document) is Reject else path.find(document)
    except Reject as reject:
        return reject.at()
    except Skip:
        return DELETED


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

    def narrow(needs: Needs) -> None:
        used = {at if at < width else inner[at - width][0] for at in (*needs.vector, *needs.others)}
        table.narrow(Needs([], None, used))

    spreading = {width + at for at, (_, path) in enumerate(inner) if path.spreads}
    return replace(
        table,
        narrow=narrow,
        spreading=table.spreading | spreading,
        names=[*table.names, *paths],
        parts=(_WithPaths(part.places, part, width, inner) for part in table.parts),
        aside=table.aside | set(range(width, width + len(paths))),
    )


def joined(plain: Rows, general: Rows, others: Ints) -> Rows:
    """What a fast path read, with what the general one made of the `others`, in their order."""
    rejects = [replace(one, index=int(others[one.index])) for one in general.rejects]
    indices, skipped = others[general.indices], others[general.skipped].tolist()
    return interleaved([plain], replace(general, indices=indices, rejects=rejects, skipped=skipped))


def stored_numbers(column: NDArray[Any]) -> NDArray[Any]:
    if column.dtype.kind in "biuf":
        return column.astype(np.float32) if column.dtype == bool else column
    fields = column.tolist() if column.dtype == object else [None] * len(column)
    with suppress(OverflowError):
        if set(map(type, fields)) <= {float, int}:
            return np.array(fields, np.float64)
    plain = (one if type(one) is float else np.nan for one in fields)
    return np.fromiter(plain, np.float64, len(fields))


def batch_rows(row_bytes: int) -> int:
    return max(1, min(MAX_BATCH_ROWS, BATCH_BYTES // row_bytes))
