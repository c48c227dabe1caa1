"""Labels, a batch of columns at a time, as JSON Lines, CSV or Parquet."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from ksharp.core.admit import as_number
from ksharp.core.deferred import objects
from ksharp.core.distinct import map_distinct
from ksharp.core.kept import fields_of, plain_values
from ksharp.errors import KsharpError
from ksharp.files.fields import as_texts
from ksharp.files.saving import spreadsheet_text
from ksharp.files.streams import display_name
from ksharp.stored.json_columns import Cells, interleaved, json_cells, json_lines

# By name: an array, or one value for all rows. `fields` is a dict of the kept columns.
Columns = dict[str, Any]

_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')  # A spreadsheet may split at any of these.


class LabelWriter(Protocol):
    def encode(self, columns: Columns, count: int) -> Any:
        """On any thread."""

    def write(self, encoded: Any) -> None:
        """In the rows' order."""

    def close(self) -> None:
        return


class _JsonLines(LabelWriter):
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def encode(self, columns: Columns, count: int) -> bytes:
        kept = {"fields": fields_of(columns["fields"])} if "fields" in columns else {}
        lines = json_lines(columns | kept, count)
        if self._file.isatty() and not lines.isascii():  # A terminal obeys some of the others.
            return "".join(f"{_ascii(line)}\n" for line in lines.splitlines()).encode()
        return lines

    def write(self, encoded: bytes) -> None:
        self._file.write(encoded)
        self._file.flush()


class _Csv(LabelWriter):
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def encode(self, columns: Columns, count: int) -> tuple[list[str], bytes]:
        kept = {name: _kept_cells(one) for name, one in flat_fields(columns).items()}
        cells = {name: _csv_cells(one) for name, one in columns.items() if name != "fields"} | kept
        row = [piece for column in cells.values() for piece in (column, Cells(b","))]
        return list(cells), interleaved([*row[:-1], Cells(b"\r\n")], count)

    def write(self, encoded: tuple[list[str], bytes]) -> None:
        names, lines = encoded
        if not self._file.tell():
            self._file.write(b",".join(map(_csv_cell, names)) + b"\r\n")
        self._file.write(lines)


def _parquet(file: IO[bytes]) -> LabelWriter:
    from ksharp.files.formats.parquet_labels import ParquetLabels  # pyarrow loads slowly

    return ParquetLabels(file)


_WRITERS: dict[str, Callable[[IO[bytes]], LabelWriter]] = {
    ".parquet": _parquet,
    ".csv": _Csv,
    ".jsonl": _JsonLines,
}


@contextmanager
def label_writer(path: Path | None) -> Iterator[LabelWriter]:
    """To standard output, or to a file, which takes its name only when it is whole."""
    if path is None:
        yield _JsonLines(sys.stdout.buffer)
        return
    if (suffix := path.suffix.lower()) not in _WRITERS:
        raise KsharpError(
            f"Cannot write {display_name(path)}: end its name in .parquet, .csv or .jsonl."
        )
    draft = path.with_name(f".{path.name}.{np.random.default_rng().integers(10**9)}")
    try:
        with draft.open("xb") as file:
            writer = _WRITERS[suffix](file)
            try:
                yield writer
            finally:
                writer.close()
        draft.replace(path)
    except OSError as error:
        raise KsharpError(f"Cannot write {display_name(path)}: {error.strerror}.") from error
    finally:
        draft.unlink(missing_ok=True)


def flat_fields(columns: Columns) -> dict[str, NDArray[Any]]:
    """Each kept column by itself, for a table: numbers if it is stored as such, or else text."""
    return {
        f"fields.{name}": column if column.dtype.kind in "iuf" else _as_words(column)
        for name, column in columns.get("fields", {}).items()
    }


def _as_words(column: NDArray[Any]) -> NDArray[np.object_]:
    if column.dtype == object and set(map(type, column.tolist())) <= {str, type(None)}:
        return as_texts(column)
    values = plain_values(column)
    return as_texts(objects([json.dumps(v) if type(v) in (list, dict) else v for v in values]))


def _kept_cells(column: NDArray[Any]) -> Cells:
    """Unlike a label's own, its negative integers are values."""
    if column.dtype == object:
        return _csv_cells(column)
    return Cells(msgspec.json.encode(column.tolist())[1:-1].replace(b"null", b""), ord(","))


def _csv_cells(column: Any) -> Cells:
    if not isinstance(column, np.ndarray):
        return Cells(_csv_cell(column))
    if column.dtype != object:
        text, separator = json_cells(column)
        return Cells(text.replace(b"null", b""), separator)
    values = column.tolist()
    if values and values.count(values[0]) == len(values):
        return Cells(_csv_cell(values[0]))
    return Cells(b"\0".join(map_distinct(_csv_cell, values, object).tolist()), 0)


def _csv_cell(value: Any) -> bytes:
    if value is None:
        return b""
    text: str = value if type(value) is str else msgspec.json.encode(value).decode()
    if not text.isalnum() and as_number(text) is None:
        text = spreadsheet_text(text)
    quoted = '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
    return quoted.encode()


def _ascii(line: bytes) -> str:
    return json.dumps(json.loads(line), separators=(",", ":"))
