"""What separates a CSV file's cells, and where its rows end."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import duckdb

from ksharp.errors import KsharpError
from ksharp.files.tables.cells import Cells
from ksharp.files.tables.lines import Line
from ksharp.limits import MAX_RECORD_BYTES
from ksharp.settings.files import FileSettings

MAX_LINE_BYTES = 4 * MAX_RECORD_BYTES  # as UTF-8

_SNIFF = """SELECT Delimiter FROM sniff_csv(
    $path, quote = '', escape = '', comment = '', all_varchar = true, ignore_errors = true,
    max_line_size = $limit)"""

csv.field_size_limit(MAX_RECORD_BYTES)


@dataclass(frozen=True)
class Dialect:
    file: str
    delimiter: str

    def split(self, text: str) -> list[str]:
        return next(csv.reader([text], delimiter=self.delimiter, skipinitialspace=True))

    def join(self, cells: list[str]) -> str:
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self.delimiter, quoting=csv.QUOTE_ALL)
        writer.writerow(cells)
        return text.getvalue().removesuffix("\r\n")

    def records(self, lines: Iterator[Line]) -> Iterator[Line]:
        """The rows that hold anything, each whole even if a quoted cell spans lines."""
        column_reader = f'{self.delimiter} \t"'
        for number, text in lines:
            if text.count('"') % 2:
                text = self._complete(number, text, lines)
            if text.strip(column_reader):
                yield number, text

    def _complete(self, number: int, start: str, lines: Iterator[Line]) -> str:
        texts = (f"{text}\n" for _, text in chain([(number, start)], lines))
        try:
            return self.join(next(csv.reader(texts, delimiter=self.delimiter, strict=True)))
        except csv.Error as error:
            raise KsharpError(
                f"{self.file}, line {number}: a quoted cell is not closed ({error}). Mend the line."
            ) from error


def find_dialect(file: str, head: list[Line], cells: Cells, settings: FileSettings) -> Dialect:
    if settings.delimiter is None:
        return Dialect(file, _sniff(file, head, cells, settings.decimal))
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(settings.delimiter, settings.delimiter)
    if len(delimiter) != 1 or delimiter in '"\r\n' or not delimiter.isascii():
        raise KsharpError(
            f"--delimiter takes one ASCII character, 'tab' or 'space', found {delimiter!r}."
        )
    return Dialect(file, delimiter)


def _sniff(file: str, head: list[Line], cells: Cells, decimal: str) -> str:
    # The sample may start or end inside a quoted cell, so those are taken out.
    unquoted = re.sub(r'"[^"]*"|"', "x", "\n".join(text for _, text in head))
    filled = [text for text in unquoted.split("\n") if text.strip()]
    sample = filled[len(filled) // 2 :]  # A title has no part in the dialect.
    # DuckDB prefers the most columns, so it would cut '1,5;2,5' at the commas.
    hidden = [re.sub(r"(?<=\d),(?=\d)", ".", text) for text in sample]
    if decimal == "," or not any("," in text for text in hidden):
        sample = hidden
    parameters = {"path": cells.copy_of(sample), "limit": MAX_LINE_BYTES}
    try:
        delimiter: str = cells.database.execute(_SNIFF, parameters).fetchall()[0][0]
    except duckdb.Error as error:
        raise KsharpError(f"{file}: cannot tell what separates cells. Give --delimiter.") from error
    if any(delimiter in text for text in sample):
        return delimiter
    return ";" if decimal == "," else ","
