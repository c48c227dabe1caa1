"""JSON Lines, and a JSON array of rows. Each row is read as a topic's record would be."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain, islice
from typing import Any, Literal

import numpy as np

from ksharp.core.rejects import Reject
from ksharp.decode.candidates import as_candidate, leaves
from ksharp.decode.paths import EVERY, Path, path_text
from ksharp.decode.spellings import is_matrix
from ksharp.errors import KsharpError
from ksharp.files.columns import listing
from ksharp.files.fields import matching
from ksharp.files.formats.json_records import Plan, Records
from ksharp.files.lines import Line, Text, first_rows, is_sample, sample_of, whole_lines
from ksharp.files.streams import Stream
from ksharp.files.table import NoRows, Table
from ksharp.limits import MAX_RECORD_BYTES
from ksharp.settings.files import FileSettings

_ARRAY_OF_ROWS = re.compile(r'\s*\[(?=\s*(?:[\[{]|"\[))')
_BETWEEN = re.compile(r"[\s,]*")


def read_json(stream: Stream, settings: FileSettings) -> Table:
    file, text = stream.name, Text(stream, settings)
    unit, rows = _rows(file, (line for line in text if line[1].strip()))
    sample = Records.of(first_rows(file, rows))
    if not (documents := sample.valid_documents()):
        raise KsharpError(
            f"{file}, {unit} {sample.places[0]}: {sample.documents[0].detail}. "
            "Mend it, or if the file is a table, give --file-format csv."
        )
    if len(sample) == 1 and not settings.columns and _is_by_column(documents[0]):
        raise KsharpError(
            f"{file} is one JSON object that seems to hold a whole table. Write a JSON object for "
            "each row, as pandas' to_json(orient='records') does."
        )
    has_more = is_sample(len(sample), sum(map(len, sample.data)))
    sample, skipped = _first_matches(file, sample, rows, settings)
    paths = _columns(sample.valid_documents())
    found = len(paths)
    paths |= _on_request(sample, paths, settings, has_more=has_more)
    plan = Plan(list(paths.values()), sample.documents, settings)
    if unit == "line":
        later = map(Records.of_block, text.blocks())
    else:
        later = map(Records.of, iter(lambda: sample_of(rows), []))
    parts = (replace(part, plan=plan) for part in chain([sample], later) if len(part))
    return Table(
        file,
        unit,
        list(paths),
        parts,
        frozenset(range(found, len(paths))),
        spreading=frozenset(at for at, path in enumerate(plan.paths) if path.spreads),
        skipped=skipped,
        notes=plan.notes(f"{file}, {unit}"),
        narrow=plan.narrow,
    )


def _first_matches(
    file: str, sample: Records, rows: Iterator[Line], settings: FileSettings
) -> tuple[Records, int]:
    """The rows that show the columns, and how many others --where has passed over till then.

    Records of other kinds have other fields, and may fill the start of the file.
    """
    known = _columns(sample.valid_documents())
    by_name = {name.casefold(): path for name, path in known.items()} | known
    conditions = [
        (by_name.get(name) or by_name.get(name.casefold()) or Path(name), value)
        for name, value in settings.wanted
        if name in known or not name.isdecimal()
    ]
    taken, skipped, seen = list[Line](), 0, set()
    while len(sample):
        matches = np.ones(len(sample), bool)
        for path, value in conditions:
            column = sample.found(path)
            matches &= matching(column, value)
            if any(type(one) is not Reject for one in column):
                seen.add(path)
        taken += sample[matches].lines()
        skipped += int((~matches).sum())
        if sample[matches].valid_documents():
            return (Records.of(taken) if skipped else sample), skipped
        sample = Records.of(sample_of(rows))
    for path in (path for path, _ in conditions if path not in seen):
        raise KsharpError(
            f"{file} has no column {path.text!r} for --where. It has {listing([*known])}."
        )
    raise NoRows(f"{file} holds no rows that --where matches.")


def _on_request(
    sample: Records, found: dict[str, Path], settings: FileSettings, *, has_more: bool
) -> dict[str, Path]:
    """Any other path that leads somewhere. A text or kept field may also begin further down."""
    optional = [settings.text_column, *(settings.keep or ())] if has_more else []
    paths = {}
    for name in settings.names():
        if name not in found and not name.isdecimal():
            path = Path(name)
            if any(type(one) is not Reject for one in sample.found(path)) or (
                name in optional
                and not get_close_matches(name.lower(), [*map(str.lower, found)], cutoff=0.75)
            ):
                paths[name] = path
    return paths


def _columns(documents: list[Any]) -> dict[str, Path]:
    """An array of objects is one column, unless the path leads to vectors in it."""
    values: dict[tuple[str, ...], list[Any]] = {}
    for steps, value in chain.from_iterable(map(leaves, documents)):
        values.setdefault(steps, []).append(value)
    paths = {}
    outer = {steps[:end] for steps in values for end in range(1, len(steps))}
    for steps, found in values.items():
        if steps in outer and all(one is None for one in found):  # as in a delete
            continue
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
    parts = ("".join(text for _, text in batch) for batch in iter(lambda: sample_of(lines), []))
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
