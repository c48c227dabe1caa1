"""JSON Lines, and a JSON array of rows. Each row is read as a topic's record would be."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ksharp.core.admit import EventClock, Rows
from ksharp.core.rejects import Reject
from ksharp.core.space import Space
from ksharp.decode.candidates import as_candidate, leaves
from ksharp.decode.decoder import BatchDecoder
from ksharp.decode.json_format import JsonFormat, JsonSyntax
from ksharp.decode.paths import EVERY, Path, path_text
from ksharp.decode.spellings import is_matrix
from ksharp.decode.vectors import VectorReader
from ksharp.errors import KsharpError
from ksharp.files.lines import Line, Text, batches, first_rows, whole_lines
from ksharp.files.streams import Stream
from ksharp.files.table import Table, TableRows, objects
from ksharp.limits import MAX_RECORD_BYTES
from ksharp.settings.files import FileSettings

_ARRAY_OF_ROWS = re.compile(r'\s*\[(?=\s*(?:[\[{]|"\[))')
_BETWEEN = re.compile(r"[\s,]*")


class _Record(bytes):
    """All that the decoder asks of a record with no key, header or time."""

    def value(self) -> bytes:
        return bytes(self)


@dataclass(frozen=True)
class _Records(TableRows):
    """`data` holds a record for each row."""

    paths: Sequence[Path] = ()

    @cached_property
    def documents(self) -> list[Any]:
        syntax = JsonSyntax()
        return [_parsed(syntax, record.value()) for record in self.data]

    def column(self, index: int) -> NDArray[Any]:
        probe, steps = self.paths[index].probe, self.paths[index].steps
        if len(steps) == 1:
            with suppress(KeyError, TypeError):  # Most often, every row is an object that has it.
                return objects([one[steps[0]] for one in self.documents])
        return objects([one if type(one) is Reject else probe(one) for one in self.documents])

    def vectors(self, index: int, dim: int, dtype: np.dtype[Any] | None) -> Rows:
        reader = VectorReader(dim, self.paths[index], (), dtype)
        decoder = BatchDecoder("json", JsonFormat(dim), reader, Space(dim), {}, EventClock())
        return decoder.read(self.data.tolist())


def read_json(stream: Stream, settings: FileSettings) -> Table:
    file = stream.name
    unit, rows = _rows(file, (line for line in Text(stream, settings) if line[1].strip()))
    head = first_rows(file, rows)
    sample = _records(head, ())
    documents = [one for one in sample.documents if type(one) is not Reject]
    if not documents:
        raise KsharpError(
            f"{file}, {unit} {head[0][0]}: {sample.documents[0].detail}. "
            "Mend it, or if the file is a table, give --file-format csv."
        )
    if len(head) == 1 and not settings.columns and _is_by_column(documents[0]):
        raise KsharpError(
            f"{file} is one JSON object that seems to hold a whole table. Write a JSON object for "
            "each row, as pandas' to_json(orient='records') does."
        )
    paths = _columns(documents)
    found = len(paths)
    for name in settings.names():  # Any other path that leads somewhere is a column on request.
        if name not in paths and not name.isdecimal():
            path = Path(name)
            if any(type(path.probe(one)) is not Reject for one in documents):
                paths[name] = path
    ordered = list(paths.values())
    rest = batches(rows, stream if unit == "line" else None)
    parts = chain([replace(sample, paths=ordered)], (_records(part, ordered) for part in rest))
    return Table(file, unit, list(paths), parts, frozenset(range(found, len(paths))))


def _columns(documents: list[Any]) -> dict[str, Path]:
    """An array of objects is one column, unless the path leads to vectors in it."""
    values: dict[tuple[str, ...], list[Any]] = {}
    for steps, value in chain.from_iterable(map(leaves, documents)):
        values.setdefault(steps, []).append(value)
    paths = {}
    for steps, found in values.items():
        if EVERY in steps and not as_candidate(".".join(steps), found, None):
            steps = steps[: steps.index(EVERY)]
        # A stray value where other rows have an object is those rows' fault, not a column.
        if steps or len(found) * 2 > len(documents):
            paths[".".join(steps) or "vector"] = Path(path_text(steps) or None)
    return paths


def _is_by_column(document: Any) -> bool:
    """As pandas writes a frame by default, with its index for keys; or a list for each column."""
    columns = list(document.values()) if type(document) is dict else []
    if columns and {"columns", "data"} <= document.keys():  # as split, which may hold a matrix
        rows = document["data"]
        return not (
            is_matrix(rows) and type(rows[0]) is list and not {str, list} & {*map(type, rows[0])}
        )
    if columns and all(type(one) is dict and one.keys() == columns[0].keys() for one in columns):
        return len(columns) > 1 or _is_by_column(columns[0])
    if columns and all(map(str.isdecimal, document)):
        return True
    lengths = {len(one) if type(one) is list and not is_matrix(one) else 0 for one in columns}
    return len(columns) > 1 and len(lengths) == 1 and min(lengths) > 1


def _rows(file: str, lines: Iterator[Line]) -> tuple[Literal["line", "row"], Iterator[Line]]:
    start = list(islice(lines, 2))
    first = start[0][1] if start else ""
    is_one_line = len({number for number, _ in start}) == 1
    if first.rstrip().endswith(("[", "{", ",")) or (is_one_line and _ARRAY_OF_ROWS.match(first)):
        return "row", enumerate(_items(file, chain(start, lines)), 1)
    return "line", whole_lines(file, chain(start, lines))


def _items(file: str, lines: Iterator[Line]) -> Iterator[str]:
    """JSON values in any layout. An array of rows gives its items, and may be of any size."""
    parts = ("".join(text for _, text in batch) for batch in batches(lines, None))
    parse = json.JSONDecoder().raw_decode
    text, at, inside, count = next(parts), 0, False, 0
    while True:
        at = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        if text.startswith("]", at) if inside else _ARRAY_OF_ROWS.match(text, at):
            at, inside = at + 1, not inside
            continue
        try:
            end = parse(text, at)[1]
        except (ValueError, RecursionError):
            more = next(parts, "")
            if not (more or inside or text[at:]):
                return
            if not more or len(text) - at > MAX_RECORD_BYTES:
                raise KsharpError(
                    f"{file}, row {count + 1}: expected whole JSON of at most "
                    f"{MAX_RECORD_BYTES // 2**20} MiB, found {text[at : at + 40]!r}. "
                    "Mend it, or put each row on a line of its own."
                ) from None
            text, at = text[at:] + more, 0
        else:
            yield text[at:end]
            at, count = end, count + 1


def _records(rows: list[Line], paths: Sequence[Path]) -> _Records:
    values = objects([_Record(text.strip().encode()) for _, text in rows])
    return _Records(np.array([number for number, _ in rows]), values, paths)


def _parsed(syntax: JsonSyntax, value: bytes) -> Any:
    try:
        return syntax.parse(value)
    except Reject as reject:
        return reject.at()
