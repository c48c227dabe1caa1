"""One or more files as one stream of rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray

from ksharp.core.admit import Rows
from ksharp.core.rejects import Reject
from ksharp.errors import KsharpError, needs_extra
from ksharp.files.arrays import read_fvecs, read_npy, read_npz
from ksharp.files.blocks import Reader
from ksharp.files.columns import listing
from ksharp.files.streams import STDIN, Stream, reading
from ksharp.limits import MAX_DIM
from ksharp.settings.files import FileFormat, FileSettings

_EXAMPLES = 3  # of each reason


class VectorFiles:
    """Rows of equal width, to be read once. Only one file is open at a time."""

    def __init__(self, paths: Sequence[Path], settings: FileSettings) -> None:
        self._paths = paths
        self._settings = settings
        self._resources = ExitStack()
        self._files_done = 0
        self._rows_done = 0  # of the open file
        self.rows_read = 0
        self.notes: list[str] = []  # what was passed over in the files opened so far
        self.rejected = Counter[str]()  # rows, by reason
        self._examples: dict[str, list[str]] = {}
        self._open(paths[0])
        self._reference = self._stream.name  # what gave `dim` and `columns`
        self.dim = self._reader.dim
        self.columns = self._reader.columns

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def line_up_with(self, reference: str, dim: int, columns: Sequence[str]) -> None:
        """Require rows of this width, and put columns that have these names in this order."""
        self._reference, self.dim = reference, dim
        if _named(columns, dim):
            self.columns = tuple(columns)
        self._column_order()

    @property
    def file(self) -> str:
        """The name of the file that the latest batch came from."""
        return self._stream.name

    @property
    def unit(self) -> str:
        """What that batch's indices count, from 1: "line" or "row"."""
        return self._reader.unit

    def note_rejects(self, rejects: Sequence[Reject]) -> None:
        """Count the latest batch's rejects, and remember where the first of each reason are."""
        for reject in rejects:
            rows = len(reject.rows) or 1
            self.rejected[reject.reason] += rows
            places = self._examples.setdefault(reject.reason, [])
            if len(places) <= _EXAMPLES:
                place = f"{self.file}, {self.unit} {reject.index}"
                places.append(place if len(places) < _EXAMPLES else "...")

    def reject_lines(self) -> list[str]:
        return [
            f"Rejected {count:,} {'row' if count == 1 else 'rows'} as {reason}: "
            + "; ".join(self._examples[reason])
            for reason, count in self.rejected.most_common()
        ]

    def vectors(self) -> Iterator[NDArray[Any]]:
        """Matrices (n, dim) of the numbers as stored, for a caller that checks none of them."""
        for batch in self.batches():
            self.note_rejects(batch.rejects)
            yield batch.vectors

    def batches(self) -> Iterator[Rows]:
        with self:
            for index, path in enumerate(self._paths):
                if index:
                    self._open(path)
                order = self._column_order()
                with reading(path):
                    for batch in self._reader.blocks:
                        refused = sum(len(reject.rows) or 1 for reject in batch.rejects)
                        self._rows_done += len(batch.vectors) + refused
                        self.rows_read += len(batch.vectors) + refused
                        yield replace(batch, vectors=batch.vectors[:, order]) if order else batch
                self._files_done += 1
                self._rows_done = 0

    def share_read(self) -> float | None:
        """From 0 to 1, or None for a pipe."""
        if self._files_done == len(self._paths):
            return 1.0
        total_rows = self._reader.total_rows
        share = self._rows_done / total_rows if total_rows else self._stream.share_read()
        return None if share is None else (self._files_done + share) / len(self._paths)

    def _open(self, path: Path) -> None:
        self._resources.close()
        with ExitStack() as resources, reading(path):
            self._stream = stream = Stream(path, resources)
            if not stream.bytes.peek(1):
                raise KsharpError(f"{stream.name} is empty.")
            read = _reader_of(self._settings.file_format or stream.format())
            self._reader = read(stream, self._settings)
            if self._reader.dim > MAX_DIM:
                raise KsharpError(
                    f"{stream.name}: the rows hold {self._reader.dim} numbers, "
                    f"and the limit is {MAX_DIM}."
                )
            self.notes += self._reader.notes
            self._resources = resources.pop_all()

    def _column_order(self) -> list[int] | None:
        """How to line the open file's columns up with `columns`, if they are not already."""
        columns, dim = self._reader.columns, self._reader.dim
        if dim != self.dim:
            raise KsharpError(
                f"{self._stream.name}: expected rows of {self.dim} numbers, as in "
                f"{self._reference}, found {dim}. Pick the same ones with --columns."
            )
        if columns == self.columns or not (_named(columns, dim) and _named(self.columns, dim)):
            return None
        indices = {name: index for index, name in enumerate(columns)}
        if len(indices) < dim or indices.keys() != set(self.columns):
            raise KsharpError(
                f"{self._stream.name}: expected the columns {listing(self.columns)}, as in "
                f"{self._reference}, found {listing(columns)}. Pick them with --columns."
            )
        return [indices[name] for name in self.columns]


def open_vectors(paths: Sequence[Path | str], settings: FileSettings) -> VectorFiles:
    """Open the first of the files. A path of '-' is standard input."""
    files = [Path(path) for path in paths]
    if [str(file) for file in files].count(STDIN) > 1:
        raise KsharpError("Standard input can be read only once. Give '-' once.")
    for file in files:
        if str(file) != STDIN:
            with reading(file):
                file.stat()  # A mistyped last name should not cost the time of reading the rest.
    return VectorFiles(files, settings)


def _named(columns: Sequence[str], dim: int) -> bool:
    return len(columns) == dim > 1 and not all(name.isdecimal() for name in columns)


def _reader_of(file_format: FileFormat) -> Callable[[Stream, FileSettings], Reader]:
    binary = {"npy": read_npy, "npz": read_npz, "fvecs": read_fvecs}
    if file_format in binary:
        return binary[file_format]
    with needs_extra("tables", "Reading CSV, JSON Lines and Parquet"):
        from ksharp.files.tables.delimited import read_delimited
        from ksharp.files.tables.json_lines import read_json_lines
        from ksharp.files.tables.parquet import read_parquet
    return {"csv": read_delimited, "jsonl": read_json_lines, "parquet": read_parquet}[file_format]
