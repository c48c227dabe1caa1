"""CSV and TSV. DuckDB splits the cells, and every line is accounted for."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import duckdb
import numpy as np

from ksharp.core.rejects import RejectReason
from ksharp.errors import KsharpError
from ksharp.files.blocks import Reader
from ksharp.files.streams import Stream
from ksharp.files.tables.cells import Cells
from ksharp.files.tables.dialect import MAX_LINE_BYTES, Dialect, find_dialect
from ksharp.files.tables.heading import Heading, find_heading
from ksharp.files.tables.lines import Line, batches, first_lines, read_lines
from ksharp.files.tables.table import Table, TableRows
from ksharp.files.tables.vectors import read_table
from ksharp.limits import MAX_DIM
from ksharp.settings.files import FileSettings

# With nothing left to detection, DuckDB skips no line and rounds no number.
_READ = """FROM read_csv(
    $path, columns = $columns, delim = $delimiter, quote = '"', escape = '"', new_line = '\\n',
    header = false, auto_detect = false, hive_partitioning = false, max_line_size = $limit,
    buffer_size = $limit)"""

_TOTAL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum):?\s*")


def read_delimited(stream: Stream, settings: FileSettings) -> Reader:
    cells = Cells(settings, stream.resources)
    lines = read_lines(stream, settings)
    if settings.delimiter in ("space", " "):
        lines = ((number, " ".join(text.split())) for number, text in lines)
    head = first_lines(stream.name, lines)
    dialect = find_dialect(stream.name, head, cells, settings)
    records = dialect.records(chain(head, lines))
    head = first_lines(stream.name, records)
    rows = [(number, [cell.strip() for cell in dialect.split(text)]) for number, text in head]
    heading = find_heading(stream.name, rows, settings)
    names = _names(stream.name, heading, rows)
    body = [row for _, row in rows[heading.rows :]]
    blank = frozenset(
        index
        for index, name in enumerate(names)
        if not name and not any(row[index] for row in body if index < len(row))
    )
    splitter = _Splitter(dialect, cells, heading.width, blank, settings.reject_bad_rows)
    data = _refuse_total(dialect, chain(head[heading.rows :], records), body)
    table = Table(
        stream.name,
        "line",
        [name or str(index + 1) for index, name in enumerate(names)],
        splitter.split(head[heading.rows :]),
        lambda _: map(splitter.split, batches(stream, data)),
        blank,
        notes=tuple(
            f"{stream.name}, line {number} is taken for a title: {text[:60]!r}"
            for number, text in head[: heading.titles]
        ),
        headerless=heading.header is None,
        padded=True,
    )
    return read_table(table, cells, settings)


def _refuse_total(
    dialect: Dialect, rows: Iterator[Line], sample: list[list[str]]
) -> Iterator[Line]:
    """A spreadsheet's last row may sum up the others, under a word in a column that is left out."""
    last = (0, "")
    for last in rows:
        yield last
    words = [cell for cell in dialect.split(last[1]) if _TOTAL.fullmatch(cell)]
    if words and not any(words[0].strip() in row for row in sample[:-1]):
        raise KsharpError(
            f"{dialect.file}, line {last[0]}: the last row says {words[0]!r}, so it seems to "
            "sum up the others. Remove it, or if it is data, move it up."
        )


def _names(file: str, heading: Heading, rows: list[tuple[int, list[str]]]) -> list[str]:
    """One for each column, empty where it has none."""
    width, header = heading.width, heading.header
    if width > 2 * MAX_DIM:
        raise KsharpError(f"{file}: the rows hold {width} cells, and the limit is {MAX_DIM}.")
    if header is None:
        return [""] * width
    unnamed = (row[len(header) : width] for _, row in rows[heading.rows :])
    if any(header[width:]) or any(map(any, unnamed)):
        raise KsharpError(
            f"{file}, line {rows[heading.titles][0]}: the header has {len(header)} cells, and the "
            f"rows below have {width}. Mend it, or pass over it with --skip-rows "
            f"{rows[heading.titles][0]}. If the commas are decimal marks, give --decimal ,"
        )
    return (header + [""] * width)[:width]


@dataclass(frozen=True)
class _Splitter:
    dialect: Dialect
    cells: Cells
    width: int
    blank: frozenset[int]
    reject_bad_rows: bool

    def split(self, records: list[Line]) -> TableRows:
        faults: dict[int, RejectReason] = {}
        table = self._read(records)
        if table is None:
            records, faults = self._even_out(records)
            table = self._read(records)
        if table is None:
            raise KsharpError(
                f"{self.dialect.file}: cannot split lines {records[0][0]} to {records[-1][0]} "
                "into cells. Check their quotes, and --delimiter."
            )
        columns = {index: column.combine_chunks() for index, column in enumerate(table.columns)}
        return TableRows(np.array([number for number, _ in records]), columns, faults)

    def _read(self, records: list[Line]) -> Any:
        """An Arrow table with one row for each record, or None."""
        parameters = {
            "path": self.cells.copy_of([text for _, text in records]),
            "columns": {f"c{index}": "VARCHAR" for index in range(self.width)},
            "delimiter": self.dialect.delimiter,
            "limit": MAX_LINE_BYTES,
        }
        with suppress(duckdb.InvalidInputException):
            table = self.cells.database.sql(_READ, params=parameters).to_arrow_table()
            if len(table) == len(records):
                return table
        return None

    def _even_out(self, records: list[Line]) -> tuple[list[Line], dict[int, RejectReason]]:
        """Rows may differ in empty cells at their end, and in nothing else."""
        needed = max(set(range(self.width)) - self.blank, default=0) + 1
        even, faults = [], dict[int, RejectReason]()
        for row, (number, text) in enumerate(records):
            found = self.dialect.split(text)
            if len(found) < needed or any(map(str.strip, found[self.width :])):
                if not self.reject_bad_rows:
                    raise self._ragged(number, len(found))
                found, faults[row] = [], "wrong_dimension"
            even.append((number, self.dialect.join((found + [""] * self.width)[: self.width])))
        return even, faults

    def _ragged(self, number: int, found: int) -> KsharpError:
        return KsharpError(
            f"{self.dialect.file}, line {number}: expected {self.width} cells, found {found}. Mend "
            "the line, or give --reject-bad-rows to reject and count such rows. --skip-rows "
            "passes over lines above the table."
        )
