"""Files and folders as one stream of rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ksharp.core.kept import TEXT
from ksharp.core.rejects import Reject
from ksharp.errors import KsharpError
from ksharp.files.columns import listing
from ksharp.files.formats.arrays import read_fvecs, read_npy, read_npz
from ksharp.files.formats.delimited import read_delimited
from ksharp.files.formats.json_lines import read_json
from ksharp.files.reader import FileRows, Reader
from ksharp.files.streams import STDIN, Stream, display_name, reading
from ksharp.files.table import NoRows, Table
from ksharp.settings.files import FileFormat, FileSettings
from ksharp.text import count_text

_REUSED_BYTES = 31 * 2**20
_EXAMPLES = 3  # of each reason
_DESCRIPTIONS = (".json", ".md", ".txt", ".yaml", ".yml")  # that lie beside a data set's parts


class VectorFiles:
    """Rows of equal width, to be read once. Only one file is open at a time."""

    def __init__(
        self, paths: Sequence[Path], settings: FileSettings, threads: int, partial: bool
    ) -> None:
        self._threads, self._partial = threads, partial
        self._empty: set[str] | None = None  # texts and kept columns, in all files so far
        self._paths = paths
        self._settings = settings
        self._resources = ExitStack()
        self._files_done = 0
        self._rows_done = 0  # of the open file
        self.rows_read = 0
        self.skipped = 0  # rows that --where does not match, and deletes
        self.notes: list[str] = []  # what was passed over in the files read so far
        self.rejected = Counter[str]()  # rows, by reason
        self._examples: dict[str, list[str]] = {}
        if not self._open_next():
            raise KsharpError(self.notes[0] if len(paths) == 1 else "None of the files holds rows.")
        self._reference = self.file  # what gave `dim` and `columns`
        self.dim = self._reader.dim
        self.columns = self._reader.columns

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def line_up_with(self, reference: str, dim: int, columns: Sequence[str]) -> None:
        """Require rows of this width, and put columns that have these names in this order."""
        self._reference, self.dim = reference, dim
        if are_named(columns, dim):
            self.columns = tuple(columns)
        self._column_order()

    @property
    def file(self) -> str:
        """The name of the file that the latest batch came from."""
        return self._reader.table.file

    @property
    def is_pipe(self) -> bool:
        return self._stream.is_pipe

    @property
    def unit(self) -> str:
        """What that batch's indices count, from 1: "line" or "row"."""
        return self._reader.table.unit

    def note_rejects(self, rejects: Sequence[Reject]) -> None:
        """Count the latest batch's rejects, and remember where the first of each reason are."""
        for reject in rejects:
            self.rejected[reject.reason] += len(reject.rows) or 1
            places = self._examples.setdefault(reject.reason, [])
            if len(places) <= _EXAMPLES:
                place = f"{self.file}, {self.unit} {reject.index}"
                place += "" if places else f" ({reject.detail})"
                places.append(place if len(places) < _EXAMPLES else "...")

    def outcome_lines(self) -> list[str]:
        """Columns that were named in vain, and what became of the rows that gave no vector."""
        return (
            [
                f"Warning: {name!r} holds no {'text' if use == TEXT else 'value'} in any row. "
                f"Check {flag}."
                for use, (name, flag) in self._settings.beside().items()
                if use in (self._empty or ())
            ]
            + [f"Skipped {count_text(self.skipped, 'row')}."] * bool(self.skipped)
            + [
                f"Rejected {count_text(n, 'row')} as {reason}: {'; '.join(self._examples[reason])}"
                for reason, n in self.rejected.most_common()
            ]
        )

    def vectors(self) -> Iterator[NDArray[Any]]:
        """Matrices (n, dim) of the numbers as stored, for a caller that checks none of them."""
        for batch in self.batches():
            self.note_rejects(batch.rejects)
            yield batch.vectors

    def batches(self) -> Iterator[FileRows]:
        # Once glibc has freed this much at once, it reuses each batch's memory for the next.
        np.empty(_REUSED_BYTES, np.uint8)
        with self:
            while self._files_done < len(self._paths):
                order = self._column_order()
                with reading(self._paths[self._files_done]):
                    for batch in self._reader.batches(self._stream.threads):
                        refused = sum(len(reject.rows) or 1 for reject in batch.rejects)
                        self._rows_done += len(batch.vectors) + refused
                        self.rows_read += len(batch.vectors) + refused
                        yield replace(batch, vectors=batch.vectors[:, order]) if order else batch
                self._finish_file()
                self._open_next()

    def share_read(self) -> float | None:
        """From 0 to 1, or None for a pipe."""
        if self._files_done == len(self._paths):
            return 1.0
        total_rows = self._reader.table.total_rows
        share = self._rows_done / total_rows if total_rows else self._stream.share_read()
        return None if share is None else (self._files_done + share) / len(self._paths)

    def _open_next(self) -> bool:
        """Move to the next file that holds rows, if there is one."""
        for path in self._paths[self._files_done :]:
            self._resources.close()
            self._rows_done = 0
            try:
                with ExitStack() as resources, reading(path):
                    self._stream = stream = Stream(path, resources, self._threads)
                    if not stream.start:
                        raise NoRows(f"{stream.name} is empty.")
                    read = _reader_of(self._settings.file_format or stream.format())
                    table = read(stream, self._settings)
                    self._skip(table.skipped)
                    self._reader = Reader(table, self._settings, self._skip, partial=self._partial)
                    self._resources = resources.pop_all()
                return True
            except NoRows as empty:
                self.notes.append(str(empty))
                self._files_done += 1
        return False

    def _finish_file(self) -> None:
        self._files_done += 1
        self.notes += self._reader.table.notes
        empty = self._reader.beside.empty
        self._empty = empty if self._empty is None else empty & self._empty

    def _skip(self, rows: int) -> None:
        self.skipped += rows
        self._rows_done += rows

    def _column_order(self) -> list[int] | None:
        """How to line the open file's columns up with `columns`, if they are not already."""
        columns, dim = self._reader.columns, self._reader.dim
        if dim != self.dim:
            raise KsharpError(
                f"{self.file}: expected rows of {self.dim} numbers, as in "
                f"{self._reference}, found {dim}. Pick the same ones with --columns."
            )
        if columns == self.columns or not (
            are_named(columns, dim) and are_named(self.columns, dim)
        ):
            return None
        indices = {name: index for index, name in enumerate(columns)}
        if len(indices) < dim or indices.keys() != set(self.columns):
            raise KsharpError(
                f"{self.file}: expected the columns {listing(self.columns)}, as in "
                f"{self._reference}, found {listing(columns)}. Pick them with --columns."
            )
        return [indices[name] for name in self.columns]


def open_vectors(
    paths: Sequence[Path | str], settings: FileSettings, threads: int = 1, *, partial: bool = False
) -> VectorFiles:
    """Open the first of the files. A path of '-' is standard input. For `partial`, see Reader."""
    if list(map(str, paths)).count(STDIN) > 1:
        raise KsharpError("Standard input can be read only once. Give '-' once.")
    return VectorFiles(
        [file for path in paths for file in _files_in(Path(path))], settings, threads, partial
    )


def _files_in(path: Path) -> list[Path]:
    """As in Spark, a name that starts with _ or . holds no rows."""
    if str(path) == STDIN:
        return [path]
    with reading(path):
        path.stat()  # A mistyped last name should not cost the time of reading the rest.
        if not path.is_dir():
            return [path]
        if (path / "_delta_log").exists():
            raise KsharpError(
                f"{display_name(path)} is a Delta table, whose files hold old rows too. "
                "Export its rows as Parquet."
            )
        entries = sorted(one for one in path.iterdir() if not one.name.startswith(("_", ".")))
    files = [file for entry in entries for file in _files_in(entry)]
    has_parts = any(file.suffix in (".parquet", ".arrow") for file in files)
    return [file for file in files if not (has_parts and file.suffix in _DESCRIPTIONS)]


def are_named(columns: Sequence[str], dim: int) -> bool:
    return len(columns) == dim > 1 and not all(name.isdecimal() for name in columns)


def _reader_of(file_format: FileFormat) -> Callable[[Stream, FileSettings], Table]:
    if file_format in ("parquet", "arrow"):
        from ksharp.files.formats.arrow import read_arrow, read_parquet  # pyarrow loads slowly

        return read_parquet if file_format == "parquet" else read_arrow
    others = {"csv": read_delimited, "jsonl": read_json, "npy": read_npy, "npz": read_npz}
    return others.get(file_format, read_fvecs)
