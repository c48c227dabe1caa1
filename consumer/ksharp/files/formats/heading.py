"""What stands above a CSV file's data: titles and a header."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from ksharp.core.admit import as_number
from ksharp.core.arrays import Float64s
from ksharp.decode.candidates import as_candidate
from ksharp.errors import KsharpError
from ksharp.files.fields import LIST_START
from ksharp.files.table import NoRows
from ksharp.settings.files import FileSettings

# One number as any country writes it, or several with no brackets.
NUMBER = re.compile(r"[-+−]?[.,]?\d(?:[eE, ][-+]?\d|[\d.,' ])*+")
_MISSING = re.compile(r"(?i)|#?n/?a|[-+]?(nan|inf|infinity)|null|none|[-?.]|#[a-z/0]+[!?]")
# This many numbers are not in order by chance.
_LONG_SCALE = 10


@dataclass(frozen=True)
class Heading:
    titles: int  # rows above the header, or above the data
    has_header: bool
    names: list[str]  # one for each column, empty where it has none

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def rows(self) -> int:
        return self.titles + self.has_header

    @property
    def index_columns(self) -> int:
        """pandas and R leave the name of a row's index empty."""
        return len([*takewhile("".__eq__, self.names)]) if any(self.names) else 0


def find_heading(
    file: str, rows: Sequence[tuple[int, list[str]]], settings: FileSettings
) -> Heading:
    """`rows` are lines and their fields. A title or header holds no number, unless it is plain."""
    table = [_uncommented(fields) for _, fields in rows]
    titles = 0
    if settings.skip_rows is None:
        titles = _count_comments([fields for _, fields in rows])
        titles += _count_titles(table[titles:])
        titles = next((at for at in range(titles) if _is_encoded(table[at], table[-1:])), titles)
    line, first, below = rows[titles][0], table[titles], table[titles + 1 :]
    has_header = settings.header
    if has_header is None and first == ["", *map(str, range(len(first) - 1))]:
        has_header = True  # pandas' default
    if has_header is None:
        has_header = _is_words(first) and not _is_encoded(first, below)
        if (_may_be_row_of_gaps if has_header else _may_be_numbered_header)(first, below):
            raise KsharpError(
                f"{file}, line {line}: {', '.join(first[:4])[:60]!r} may name the columns, or be "
                "the first row. Say which with --header or --no-header."
            )
    if has_header and not below:
        raise NoRows(f"{file} holds a header and no rows.")
    [(width, _)] = Counter(map(len, [first, *below])).most_common(1)
    if not has_header:
        return Heading(titles, False, [""] * width)
    if first[0] == "#" and {len(fields) for fields in below} == {len(first) - 1}:
        first, width = first[1:], len(first) - 1  # savetxt's, split at spaces
    if any(first[width:]) or any(any(fields[len(first) : width]) for fields in below):
        raise KsharpError(
            f"{file}, line {line}: the header has {len(first)} fields, and the rows below have "
            f"{width}. Mend it, or pass over it with --skip-rows {line} --no-header. "
            "If the commas are decimal marks, give --decimal ,"
        )
    return Heading(titles, True, (first + [""] * width)[:width])


def _uncommented(fields: list[str]) -> list[str]:
    """numpy's savetxt starts its header with '# '."""
    return [fields[0].removeprefix("# "), *fields[1:]]


def _count_comments(table: list[list[str]]) -> int:
    """The first lines that start with '# ', and have not one field for each column."""
    for at, fields in enumerate(table[:-1]):
        fits = len(table[-1]) in (len(fields), len(fields) - (fields[0] == "#"))
        if fits or not f"{fields[0]} ".startswith("# "):
            return at
    return len(table) - 1


def _count_titles(table: list[list[str]]) -> int:
    """A title is words alone, and fills fewer fields than the table's first row."""
    wordy = next((at for at, fields in enumerate(table) if not _is_words(fields)), len(table))
    filled = [sum(map(bool, fields)) for fields in table[: wordy + 1]]
    if not wordy:
        return 0
    fullest = filled.index(max(filled[:wordy]))
    # One field at the left of a wider table is no header either.
    lone = filled[fullest] == 1 and table[wordy - 1][0] and filled[-1] > 1
    return wordy if lone else fullest


def _is_words(fields: list[str]) -> bool:
    has_number = any(NUMBER.fullmatch(one) or LIST_START.match(one) for one in fields)
    return not has_number and not all(map(_MISSING.fullmatch, fields))


def _is_encoded(fields: list[str], body: list[list[str]]) -> bool:
    """Whether a field is a vector like the one below it, as base64 can be."""
    for one, under in zip(fields, body[0] if body else (), strict=False):
        vector = as_candidate("vector", [under], None)
        if vector and vector[:2] == (as_candidate("vector", [one], None) or ())[:2]:
            return True
    return False


def _may_be_row_of_gaps(fields: list[str], body: list[list[str]]) -> bool:
    """As in `Oslo,NA,NA`: no word stands above any column of numbers."""
    below = body[0] if body else []
    above = [one for one, under in zip(fields, below, strict=False) if NUMBER.fullmatch(under)]
    return any(above) and all(map(_MISSING.fullmatch, above))


def _may_be_numbered_header(fields: list[str], body: list[list[str]]) -> bool:
    """pandas' 0,1,2, or years or wavelengths in order, where the rows below look different."""
    first = _numbers(fields)
    below = [numbers for row in body[:20] if len(numbers := _numbers(row))]
    if not below or not len(first):
        return False
    is_whole = _is_whole(fields)
    if is_whole and first.tolist() == list(range(len(first))):
        return True
    if len(first) < 3 or not _is_in_order(first):
        return False
    if is_whole and len(set(np.diff(first))) == 1 and first[0] < first[1]:
        return first[0] >= 100 or not any(map(_is_whole, body))
    is_apart = first.min() > 10 * max(np.abs(row).max() for row in below) and len(below) > 2
    return bool(is_apart or (len(first) >= _LONG_SCALE and not any(map(_is_in_order, below))))


def _numbers(fields: list[str]) -> Float64s:
    numbers = [as_number(one.replace(",", ".")) for one in fields]
    return np.array([one for one in numbers if one is not None and np.isfinite(one)])


def _is_whole(fields: list[str]) -> bool:
    return all(one.isdecimal() for one in fields if NUMBER.fullmatch(one))


def _is_in_order(numbers: Float64s) -> bool:
    return set(np.sign(np.diff(numbers))) in ({1}, {-1})
