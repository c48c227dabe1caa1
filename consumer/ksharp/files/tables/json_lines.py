"""JSON Lines: on each line an array, or an object whose fields are the columns."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ksharp.core.rejects import RejectReason
from ksharp.errors import KsharpError
from ksharp.files.blocks import Reader
from ksharp.files.streams import Stream
from ksharp.files.tables.cells import Cells
from ksharp.files.tables.lines import Line, batches, first_lines, read_lines
from ksharp.files.tables.table import Table, TableRows
from ksharp.files.tables.vectors import read_table
from ksharp.limits import MAX_NESTING
from ksharp.settings.files import FileSettings

Keys = tuple[str, ...]  # the way to a field; empty for a line that is an array

_EXTRACT = "CASE WHEN json_valid(cell) THEN json_extract_string(cell, $pointers) END"


def read_json_lines(stream: Stream, settings: FileSettings) -> Reader:
    cells = Cells(settings, stream.resources)
    lines = (line for line in read_lines(stream, settings) if line[1].strip())
    head = first_lines(stream.name, lines)
    fields = list(dict.fromkeys(keys for _, text in head for keys in _fields_of(text)))
    if not fields:
        raise _not_json(stream.name, head[0])
    extractor = _Extractor(stream.name, cells, fields, settings.reject_bad_rows)
    table = Table(
        stream.name,
        "line",
        [".".join(keys) if keys else "vector" for keys in fields],
        extractor.extract(head, range(len(fields))),
        lambda wanted: (
            extractor.extract(batch, wanted) for batch in batches(stream, chain(head, lines))
        ),
    )
    return read_table(table, cells, settings)


def _fields_of(text: str) -> list[Keys]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return []  # The extractor deals with it.
    return list(_leaves(value, ())) if isinstance(value, list | dict) else []


def _leaves(value: Any, keys: Keys) -> Iterator[Keys]:
    if isinstance(value, dict) and len(keys) < MAX_NESTING:
        for key, inner in value.items():
            yield from _leaves(inner, (*keys, key.encode(errors="replace").decode()))
    else:
        yield keys


@dataclass(frozen=True)
class _Extractor:
    file: str
    cells: Cells
    fields: list[Keys]
    reject_bad_rows: bool

    def extract(self, lines: list[Line], wanted: Sequence[int]) -> TableRows:
        pointers = [_pointer(self.fields[index]) for index in wanted]
        rows = self.cells.select(_EXTRACT, pa.array(text for _, text in lines), pointers=pointers)
        broken = np.flatnonzero(rows.is_null().to_numpy(zero_copy_only=False)).tolist()
        if broken and not self.reject_bad_rows:
            raise _not_json(self.file, lines[broken[0]])
        columns = {index: pc.list_element(rows, at) for at, index in enumerate(wanted)}
        faults: dict[int, RejectReason] = dict.fromkeys(broken, "malformed")
        return TableRows(np.array([number for number, _ in lines]), columns, faults)


def _pointer(keys: Keys) -> str:
    """As in RFC 6901, where no character of a key is a wildcard."""
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys) or "$"


def _not_json(file: str, line: Line) -> KsharpError:
    return KsharpError(
        f"{file}, line {line[0]}: expected a whole JSON array or object, found {line[1][:40]!r}. "
        "Put one on each line, as `jq -c '.[]'` does, or give --reject-bad-rows to reject and "
        "count such lines."
    )
