"""Splits a CSV file's first lines, and any line that is not plain, as with a stray quote."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from ksharp.errors import KsharpError
from ksharp.files.fields import LIST_START
from ksharp.files.formats.heading import NUMBER
from ksharp.files.lines import Line
from ksharp.limits import MAX_RECORD_BYTES

Row = tuple[int, str, list[str]]  # its first line, its text and its fields

_BYTES = re.compile(r"[\w+/\\]{16,}=*|[\w+/]{10,}=+")  # in base64 or hex

csv.field_size_limit(MAX_RECORD_BYTES)


@dataclass
class Splitter:
    file: str
    delimiter: str
    later_lines: Iterator[Line]  # for a quote that is still open at the end of those given
    width: int = 0  # of the last row, until it is `settled`
    settled: bool = False

    def rows(self, given: Iterable[Line]) -> Iterator[Row]:
        """Those that hold anything. A quote runs on over lines, unless those are rows."""
        own = map(self._tidied, given)
        lines = chain(own, map(self._tidied, self.later_lines))
        line = next(own, None)
        while line:
            (number, text), following = line, None
            fields = self._split(text)
            if fields[-1].endswith("\n"):
                following, empty = next(lines, None), []
                while following and following[1].isspace():
                    empty.append(following)
                    following = next(lines, None)
                if following and not self._is_stray(text, following[1]):
                    fields = self._run_on(number, chain([line, *empty, following], lines))
                    text, following = self.delimiter.join(fields), None
                else:
                    fields = text.rstrip("\n").split(self.delimiter)
            elif self.delimiter == "\t" and len(fields) <= text.count("\t"):
                plain = text.rstrip("\n").split("\t")  # Two stray quotes may have hidden a tab.
                hid_numbers = not self.width and _are_rows([plain]) and not _are_rows([fields])
                if len(plain) == self.width or hid_numbers:
                    fields = plain
            if any(map(str.strip, fields)):
                self.width = self.width if self.settled else len(fields)
                yield number, text, fields
            line = following or next(own, None)

    def _tidied(self, line: Line) -> Line:
        return (line[0], " ".join(line[1].split()) + "\n") if self.delimiter == " " else line

    def _split(self, text: str) -> list[str]:
        """The last field keeps the line's end if its quote is still open."""
        if '"' not in text:
            return text.rstrip("\n").split(self.delimiter)
        line = text.rstrip("\n") + "\n"
        return next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))

    def _is_stray(self, text: str, following: str) -> bool:
        """Whether a line with an open quote, and the next, are both whole rows without it."""
        plain = text.split(self.delimiter)
        if len(plain) < self.width or _opens_list(self._split(text)[-1]):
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
