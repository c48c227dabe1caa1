"""CSV and its kin. Every line is a row, a part of one, a title, a header or empty."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.rejects import Reject
from ksharp.errors import KsharpError
from ksharp.files.fields import LIST_START
from ksharp.files.formats.heading import NUMBER, find_heading
from ksharp.files.lines import Line, batches, first_rows, read_text, whole_lines
from ksharp.files.streams import FORMATS_READ, Stream
from ksharp.files.table import Table, TableRows, objects
from ksharp.limits import MAX_DIM, MAX_RECORD_BYTES
from ksharp.settings.files import FileSettings

Row = tuple[int, str, list[str]]  # its first line, its text and its fields

_TOTAL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum):?\s*")
_LIBSVM = re.compile(r"[-+.,\d]+( (qid|\d+):[-+.\deE]+){2,}\s*")
# Quoted text and lists. The sample may end inside a list that takes many lines.
_ENCLOSED = re.compile(
    r'(?<![^\n,;\t| ])(?:"[^"]*")+|"[\w(]*\[[^\]]*\Z|\[[^\[\]\n]*\]|\{[^{}\n]*\}'
)
_NUMBERS = re.compile(r"[-+−.,\deE ]*\d\.?\s*")
_BYTES = re.compile(r"[\w+/\\]{16,}=*|[\w+/]{10,}=+")  # in base64 or hex

csv.field_size_limit(MAX_RECORD_BYTES)


class _Fields(TableRows):
    """`data` is text, (rows, columns). Spaces around a field are layout."""

    def column(self, index: int) -> NDArray[Any]:
        fields = self.data[:, index].tolist()
        return objects([(one.strip() or None) if type(one) is str else one for one in fields])

    def matrix(self, indices: Sequence[int]) -> NDArray[Any]:
        return np.take(self.data, indices, axis=1)


def read_delimited(stream: Stream, settings: FileSettings) -> Table:
    file = stream.name
    lines = whole_lines(file, read_text(stream, settings))
    first_lines = first_rows(file, lines)
    if any(_LIBSVM.fullmatch(text) for _, text in first_lines[:9]):
        raise KsharpError(
            f"{file} seems to be in LIBSVM's format, which is not read. {FORMATS_READ}. "
            "Load it with scikit-learn's load_svmlight_file, and save it with scipy's save_npz."
        )
    rows = _Splitter(file, _delimiter(first_lines, settings)).rows(chain(first_lines, lines))
    head = first_rows(file, rows)
    heading = find_heading(file, [(at, [*map(str.strip, row)]) for at, _, row in head], settings)
    if heading.width > 2 * MAX_DIM:
        raise KsharpError(f"{file}: rows hold {heading.width} fields, and the limit is {MAX_DIM}.")
    body = head[heading.rows :]
    blank = frozenset(
        index
        for index, name in enumerate(heading.names)
        if not name and not any(row[index].strip() for *_, row in body if index < len(row))
    )
    index = frozenset(range(heading.index_columns)) - blank
    notes = [f"line {at} is taken for a title: {text.strip()[:60]!r}" for at, text, _ in head]
    notes[heading.titles :] = [f"column {at + 1} has no name: it is left out" for at in index]
    needed = max(set(range(heading.width)) - blank, default=0) + 1
    parts = chain([body], batches(_refuse_total(file, rows, body), stream))
    return Table(
        file,
        "line",
        [name or str(at) for at, name in enumerate(heading.names, 1)],
        (_even(file, part, heading.width, needed, settings) for part in parts),
        index,
        blank,
        notes=tuple(f"{file}, {note}" for note in notes),
        headerless=not heading.has_header,
    )


def _delimiter(head: list[Line], settings: FileSettings) -> str:
    """A tab, if most lines hold one. Otherwise whichever leaves the most numbers whole."""
    if (given := settings.delimiter) is not None:
        given = {"tab": "\t", "\\t": "\t", "space": " "}.get(given, given)
        if len(given) != 1 or given in '"\r\n' or not given.isascii():
            raise KsharpError(
                f"--delimiter takes one ASCII character, 'tab' or 'space', found {given!r}."
            )
        return given
    text = _ENCLOSED.sub("0", "".join(text for _, text in head))
    text = re.sub(r"(?<=\d),(?=\d)", ".", text) if settings.decimal == "," else text
    text = re.sub(r"(?<=\d)(,\t+| (?=\d{3}\b(?![.,]\d{3})))", lambda m: m[0].strip(), text)
    lines = [line.strip(" ") for line in text.split("\n") if line.strip()]
    lines = lines[len(lines) // 2 :][-20:]  # A title has no say.
    common = [mark for mark in "\t,;| " if 2 * sum(mark in line for line in lines) > len(lines)]
    marks = [mark for mark in common if mark != " "] or common

    def numeric_characters(mark: str) -> int:
        fields = chain.from_iterable(line.split(mark) for line in lines)
        return sum(len(field) for field in fields if _NUMBERS.fullmatch(field))

    is_one_column = not marks or (marks == [" "] and not numeric_characters(" "))
    return "\t" if is_one_column or "\t" in marks else max(marks, key=numeric_characters)


@dataclass(frozen=True)
class _Splitter:
    file: str
    delimiter: str

    def rows(self, lines: Iterator[Line]) -> Iterator[Row]:
        """Those that hold anything. A quote runs on over lines, unless those are rows."""
        if self.delimiter == " ":
            lines = ((number, " ".join(text.split()) + "\n") for number, text in lines)
        line, width = next(lines, None), 0
        while line:
            (number, text), following = line, None
            fields = self._split(text)
            if fields[-1].endswith("\n"):
                following = next(lines, None)
                while following and following[1].isspace():
                    following = next(lines, None)
                if following and not self._is_stray(text, following[1], width):
                    fields = self._run_on(number, chain([line, following], lines))
                    text, following = self.delimiter.join(fields), None
                else:
                    fields = text.rstrip("\n").split(self.delimiter)
            elif self.delimiter == "\t" and len(fields) <= text.count("\t"):
                plain = text.rstrip("\n").split("\t")  # Two stray quotes may have hidden a tab.
                hid_numbers = not width and _are_rows([plain]) and not _are_rows([fields])
                if len(plain) == width or hid_numbers:
                    fields = plain
            if any(map(str.strip, fields)):
                width = len(fields)
                yield number, text, fields
            line = following or next(lines, None)

    def _split(self, text: str) -> list[str]:
        """The last field keeps the line's end if its quote is still open."""
        if '"' not in text:
            return text.rstrip("\n").split(self.delimiter)
        line = text.rstrip("\n") + "\n"
        return next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))

    def _is_stray(self, text: str, following: str, width: int) -> bool:
        """Whether a line with an open quote, and the next, are both whole rows without it."""
        plain = text.split(self.delimiter)
        if len(plain) < width or _opens_list(self._split(text)[-1]):
            return False
        return any(
            _are_rows([plain, fields])
            for fields in (self._split(following), following.split(self.delimiter))
        )

    def _run_on(self, number: int, lines: Iterator[Line]) -> list[str]:
        texts = (text for _, text in lines)
        try:
            fields = next(
                csv.reader(texts, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            )
            for field in fields:
                inside = [text.split(self.delimiter) for text in field.split("\n")[1:]]
                rows = sum(_are_rows([fields, one]) for one in inside)
                if rows > max(1, len(inside) / 2) and not _opens_list(field):
                    raise csv.Error(f"it would take in {rows} rows")
        except csv.Error as error:
            raise KsharpError(
                f"{self.file}, line {number}: a quoted field is not closed ({error}). "
                "Mend the line."
            ) from error
        return fields


def _are_rows(rows: list[list[str]]) -> bool:
    """Whether they are as wide as each other, and each holds a number or a vector."""
    stripped = ([field.strip().lstrip('"') for field in row] for row in rows)
    return len(set(map(len, rows))) == 1 and all(
        any(NUMBER.fullmatch(one) or LIST_START.match(one) or _BYTES.fullmatch(one) for one in row)
        for row in stripped
    )


def _opens_list(field: str) -> bool:
    """Whether a printed list goes on past the field's first line, unlike `[1] A citation`."""
    line = field.partition("\n")[0]
    return line.count("[") > line.count("]") and "\t" not in line and bool(LIST_START.match(field))


def _refuse_total(file: str, rest: Iterator[Row], head: list[Row]) -> Iterator[Row]:
    """A spreadsheet's last row may sum up the others, under a word in a column that is left out."""
    last = head[-1]
    for last in rest:
        yield last
    words = [field for field in last[2] if _TOTAL.fullmatch(field)]
    if words and not any(words[0] in fields for *_, fields in head[:-1]):
        raise KsharpError(
            f"{file}, line {last[0]}: the last row says {words[0]!r}, so it seems to "
            "sum up the others. Remove it, or if it is data, move it up."
        )


def _even(file: str, rows: list[Row], width: int, needed: int, settings: FileSettings) -> _Fields:
    """Rows may differ in empty fields at their end, and in nothing else."""
    fields: list[Any] = []
    for number, _, row in rows:
        if len(row) == width:
            fields += row
        elif len(row) >= needed and not any(map(str.strip, row[width:])):
            fields += (row + [""] * width)[:width]
        else:
            detail = f"expected {width} fields, found {len(row)}"
            if not settings.reject_bad_rows:
                raise KsharpError(
                    f"{file}, line {number}: {detail}. Mend the line, or give --reject-bad-rows to "
                    "reject and count such rows. --skip-rows passes over lines above the table."
                )
            fields += [Reject("wrong_dimension", detail)] * width
    return _Fields(np.array([row[0] for row in rows]), objects(fields).reshape(-1, width))
