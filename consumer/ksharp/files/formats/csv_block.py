"""A CSV file's body, a block at a time. C reads the plain rows, and the Splitter all others."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Float64s, Ints, Mask
from ksharp.core.deferred import Deferred, objects
from ksharp.core.kernels import loops
from ksharp.files.formats.splitter import Row, Splitter
from ksharp.files.lines import Block, Line
from ksharp.files.table import TableRows

_DELIMITERS = ",;\t| "  # that cannot be a part of a number
_PADDING = bytes(16)  # numbers are read a word at a time


class Scanned(NamedTuple):
    """A block's plain rows. `marks` has each one's line, and the line and offset that follow it."""

    block: Block
    numbers: Float64s  # (n, width), NaN where a field is not plainly a number
    starts: NDArray[np.int32]  # (n, width + 1), of each field, and of one after the last
    marks: Ints  # (n, 3)


@dataclass(frozen=True)
class Fields(TableRows):
    """`data` is `Scanned.numbers`. A row that the Splitter read has a place in `split`."""

    text: bytes
    starts: NDArray[np.int32]
    split_rows: Ints  # -1 for a plain row
    split: NDArray[np.object_]  # (m, width), text or a Reject

    @classmethod
    def of(cls, places: Ints, split: NDArray[np.object_]) -> Self:
        rows, width = split.shape
        starts = np.zeros((rows, width + 1), np.int32)
        return cls(places, np.full(split.shape, np.nan), b"", starts, np.arange(rows), split)

    def __getitem__(self, rows: slice | Ints | Mask) -> Self:
        taken = super().__getitem__(rows)
        return replace(taken, starts=self.starts[rows], split_rows=self.split_rows[rows])

    def column(self, index: int) -> NDArray[Any]:
        return self.cells(np.arange(len(self)), np.full(len(self), index))

    def deferred(self, index: int) -> Any:
        alone = Fields(
            self.places,
            np.empty((len(self), 0)),
            self.text,
            self.starts[:, index : index + 2].copy(),
            self.split_rows,
            self.split[:, index : index + 1],
        )
        return Deferred.of(lambda rows: alone[rows].column(0), len(self), len(self.text))

    def cells(self, rows: Ints, columns: Ints) -> NDArray[Any]:
        starts, ends = self.starts[rows, columns], self.starts[rows, columns + 1] - 1
        spans = np.column_stack([starts, np.maximum(starts, ends)])
        plain = loops.backend.csv_texts(self.text, spans) if spans.any() else [None] * len(rows)
        fields = objects(plain)
        if (odd := np.flatnonzero(self.split_rows[rows] >= 0)).size:
            found = self.split[self.split_rows[rows[odd]], columns[odd]].tolist()
            fields[odd] = [(one.strip() or None) if type(one) is str else one for one in found]
        return fields

    def plain_numbers(self, indices: Sequence[int]) -> NDArray[Any]:
        return np.take(self.data, indices, axis=1)


def scan(delimiter: str, decimal: str, width: int, block: Block) -> Scanned:
    """It finds no row where ksharp was installed without a C compiler."""
    scan_csv: Any = getattr(loops.backend, "scan_csv", None) if delimiter in _DELIMITERS else None
    most = min(block.lines, len(block.data) // width) if scan_csv else 0
    arrays = np.empty((most, width)), np.empty((most, width + 1), np.int32)
    marks = np.empty((most, 3), np.int64)
    marking = delimiter.encode(), decimal.encode(), block.first_line, width
    rows = scan_csv(block.data + _PADDING, len(block.data), *marking, *arrays, marks) if most else 0
    return Scanned(block, arrays[0][:rows], arrays[1][:rows], marks[:rows])


class Body:
    """Walks the scanned blocks. Where no plain row starts, the Splitter takes the next line.

    A quote that is open there may take further lines, even from the next block.
    """

    def __init__(self, blocks: Iterator[Scanned], splitter: Splitter) -> None:
        self._blocks = blocks
        self._splitter = replace(splitter, later_lines=self)
        self._scanned: Scanned | None = None
        self._at = self._line = 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Line:
        if not (scanned := self._open()):
            raise StopIteration
        start, self._at = self._at, scanned.block.data.index(b"\n", self._at) + 1
        self._line += 1
        return self._line - 1, scanned.block.data[start : self._at].decode()

    def parts(self, even: Callable[[list[Row]], Fields]) -> Iterator[Fields]:
        """`even` makes the Splitter's rows as wide as the table."""
        while scanned := self._open():
            taken, split = self._walk(scanned)
            if taken.any() or split:
                yield _joined(scanned, taken, even(split))

    def _open(self) -> Scanned | None:
        """The block that has the next line."""
        if not self._scanned or self._at == len(self._scanned.block.data):
            self._scanned, self._at = next(self._blocks, None), 0
            self._line = self._scanned.block.first_line if self._scanned else 0
        return self._scanned

    def _walk(self, scanned: Scanned) -> tuple[Mask, list[Row]]:
        """Which of the block's plain rows stand, and the rows of its other lines."""
        starts, marks = scanned.starts[:, 0].copy(), scanned.marks
        run_ends = [*(np.flatnonzero(starts[1:] != marks[:-1, 2]) + 1).tolist(), len(starts)]
        taken, split = np.zeros(len(starts), bool), list[Row]()
        while self._scanned is scanned and self._at < len(scanned.block.data):
            row = bisect_left(starts.data, self._at)
            if row < len(starts) and starts[row] == self._at:
                end = run_ends[bisect_right(run_ends, row)]
                taken[row:end] = True
                _, self._line, self._at = marks[end - 1].tolist()
            else:
                split += self._splitter.rows([next(self)])
        return taken, split


def _joined(scanned: Scanned, taken: Mask, others: Fields) -> Fields:
    block, numbers, starts, marks = scanned
    plain = Fields(marks[:, 0], numbers, block.data, starts, np.full(len(taken), -1), others.split)
    plain = plain if taken.all() else plain[taken]
    if not len(others):
        return plain
    places = np.concatenate([plain.places, others.places])
    return replace(
        plain,
        places=places,
        data=np.concatenate([plain.data, others.data]),
        starts=np.concatenate([plain.starts, others.starts]),
        split_rows=np.concatenate([plain.split_rows, others.split_rows]),
    )[np.argsort(places, kind="stable")]
