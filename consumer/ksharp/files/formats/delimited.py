"""CSV and its kin. Every line is a row, a part of one, a title, a header or empty."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ksharp.core.deferred import objects
from ksharp.core.rejects import Reject
from ksharp.errors import KsharpError
from ksharp.files.ahead import ahead
from ksharp.files.formats.csv_block import Body, Fields, scan
from ksharp.files.formats.heading import find_heading
from ksharp.files.formats.splitter import Row, Splitter
from ksharp.files.lines import Line, Text, first_rows, is_sample, whole_lines
from ksharp.files.streams import FORMATS_READ, Stream
from ksharp.files.table import NoRows, Table, TableRows
from ksharp.limits import MAX_DIM
from ksharp.settings.files import FileSettings

_TOTAL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum):?\s*")
_LIBSVM = re.compile(r"[-+.,\d]+( (qid|\d+):[-+.\deE]+){2,}\s*")
# Quoted text and lists. The sample may end inside a list that takes many lines.
_ENCLOSED = re.compile(
    r'(?<![^\n,;\t| ])(?:"[^"]*")+|"[\w(]*\[[^\]]*\Z|\[[^\[\]\n]*\]|\{[^{}\n]*\}'
)
_NUMBERS = re.compile(r"[-+−.,\deE ]*\d\.?\s*")


def read_delimited(stream: Stream, settings: FileSettings) -> Table:
    file = stream.name
    text = Text(stream, settings)
    lines = whole_lines(file, text)
    first_lines = first_rows(file, lines)
    if any(_LIBSVM.fullmatch(line) for _, line in first_lines[:9]):
        raise KsharpError(
            f"{file} seems to be in LIBSVM's format, which is not read. {FORMATS_READ}. "
            "Load it with scikit-learn's load_svmlight_file, and save it with scipy's save_npz."
        )
    splitter = Splitter(file, _delimiter(first_lines, settings), lines)
    head = list(splitter.rows(first_lines))
    while not is_sample(len(head), sum(len(row[1]) for row in head)) and (
        more := next(lines, None)
    ):
        head += splitter.rows([more])
    if not head:
        raise NoRows(f"{file} holds no rows.")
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
    notes = [f"line {at} is taken for a title: {line.strip()[:60]!r}" for at, line, _ in head]
    notes[heading.titles :] = [f"column {at + 1} has no name: it is left out" for at in index]
    needed = max(set(range(heading.width)) - blank, default=0) + 1

    even = partial(_even, file, heading.width, needed, settings)

    def parts() -> Iterator[TableRows]:
        yield even(body)
        scanning = partial(scan, splitter.delimiter, settings.decimal, heading.width)
        scanned = ahead(scanning, text.blocks(), stream.threads)
        yield from Body(scanned, replace(splitter, width=heading.width, settled=True)).parts(even)

    return Table(
        file,
        "line",
        [name or str(at) for at, name in enumerate(heading.names, 1)],
        _refuse_total(file, parts(), body, heading.width),
        index,
        blank,
        notes=[f"{file}, {note}" for note in notes],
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


def _refuse_total(
    file: str, parts: Iterator[TableRows], head: list[Row], width: int
) -> Iterator[TableRows]:
    """A spreadsheet's last row may sum up the others, under a word in a column that is left out."""
    for part in parts:
        yield part
    last = part[-1:]
    fields = last.cells(np.zeros(width, np.int64), np.arange(width))
    word = next((one for one in fields if type(one) is str and _TOTAL.fullmatch(one)), None)
    if word and not any(word in map(str.strip, row) for *_, row in head[:-1]):
        raise KsharpError(
            f"{file}, line {last.places[0]}: the last row says {word!r}, so it seems to "
            "sum up the others. Remove it, or if it is data, move it up."
        )


def _even(file: str, width: int, needed: int, settings: FileSettings, rows: list[Row]) -> Fields:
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
    return Fields.of(
        np.array([row[0] for row in rows], np.int64), objects(fields).reshape(-1, width)
    )
