"""Likely input settings, from a sample of a topic."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ksharp.core.admit import as_number
from ksharp.core.rejects import Reject
from ksharp.decode.candidates import Candidate, as_candidate, leaves, plainly_meant
from ksharp.decode.json_format import JsonSyntax
from ksharp.decode.msgpack_syntax import parse_msgpack
from ksharp.decode.paths import path_text
from ksharp.decode.registry_format import read_frame
from ksharp.decode.vectors import decimal_hint
from ksharp.limits import MAX_DIM, MAX_RECORD_BYTES
from ksharp.runtime.records import Record

_MOST_OFFERED = 5


@dataclass(frozen=True)
class Suggestion:
    format: str | None = None  # None for binary records that do not describe themselves
    field: str | None = None
    fields: tuple[str, ...] | None = None
    dim: int | None = None
    dtype: str | None = None
    note: str = ""

    @property
    def flags(self) -> str:
        """Ready to paste into a shell."""
        values = {
            "--format": self.format,
            "--field": self.field,
            "--fields": self.fields and ",".join(self.fields),
            "--dim": self.dim,
            "--dtype": self.dtype,
        }
        return " ".join(f"{flag} {shlex.quote(str(one))}" for flag, one in values.items() if one)


def suggest(records: Sequence[Record], dtype: str | None = None) -> Suggestion | None:
    """What fits the most records, or None if none has a value."""
    sample = [(value, record) for record in records if (value := record.value())]
    if not sample:
        return None
    json, formats = JsonSyntax(), Counter[str | None]()
    columns: defaultdict[str | None, defaultdict[str, list[Any]]]
    columns = defaultdict(lambda: defaultdict(list))
    for value, record in sample:
        format_name, document = _parse(value, record, json)
        formats[format_name] += 1
        for steps, leaf in leaves(document):
            if (path := path_text(steps)).isprintable():
                # As an array, a sample of long vectors takes a quarter of the room.
                is_floats = type(leaf) is list and set(map(type, leaf)) == {float}
                columns[format_name][path].append(np.array(leaf) if is_floats else leaf)
    [(format_name, _)] = formats.most_common(1)
    if format_name is None:
        return Suggestion(note=_binary_note(sample))
    return replace(_locate(columns[format_name], dtype), format=format_name)


def _suggestion(found: Candidate) -> Suggestion:
    dim = found.dim if 0 < found.dim <= MAX_DIM else None
    return Suggestion(field=found.name or None, dim=dim, dtype=found.dtype, note=found.note)


def _parse(value: bytes, record: Record, json: JsonSyntax) -> tuple[str | None, Any]:
    parsers: dict[str, Callable[[], Any]] = {
        "json-schema": lambda: json.parse(read_frame(value, record).body),
        "json": lambda: json.parse(value),
        "msgpack": lambda: parse_msgpack(value),
    }
    for name, parse in parsers.items():
        with suppress(Reject):
            document = parse() if len(value) <= MAX_RECORD_BYTES else None
            # Raw bytes often pass for a lone msgpack number or text.
            is_text = type(document) is str and (
                name != "msgpack" or as_candidate("", [document], None)
            )
            if is_text or type(document) in (dict, list, np.ndarray):
                return name, document
    return None, None


def _locate(columns: dict[str, list[Any]], dtype: str | None) -> Suggestion:
    found = [one for path in columns if (one := as_candidate(path, columns[path], dtype))]
    found.sort(key=lambda one: one.rank)
    fields = tuple(
        path
        for path, values in columns.items()
        if path and "," not in path and any(as_number(one) is not None for one in values[:9])
    )
    if meant := plainly_meant(found, len(fields)):
        return _suggestion(meant)
    if found:
        offers = [_suggestion(one).flags for one in found[:_MOST_OFFERED]]
        offers += [Suggestion(fields=fields, dim=len(fields)).flags] if fields else []
        return Suggestion(note=f"No field is plainly the vector. Choose: {'; or '.join(offers)}")
    hint = decimal_hint(values[0] for values in columns.values())
    if not 0 < len(fields) <= MAX_DIM:
        return Suggestion(note=f"The sampled records hold no vector and no numeric field{hint}.")
    note = "These are all the numeric fields. Leave out ids and times, and lower --dim to match"
    return Suggestion(fields=fields, dim=len(fields), note=f"{note}{hint}.")


def _binary_note(sample: list[tuple[bytes, Record]]) -> str:
    note = "The records are neither JSON nor msgpack, and a binary format cannot be guessed."
    with suppress(Reject):
        ids = {read_frame(value, record).schema_id for value, record in sample}
        note += (
            f" They may carry a schema id, such as {min(ids, key=str)}:"
            " if so, use --format avro or --format protobuf with --registry-url."
        )
    size_bytes = int(np.gcd.reduce([len(value) for value, _ in sample]))
    readings = [
        f"--dim {size_bytes // width} as float{8 * width}"
        for width in (4, 8, 2)
        if size_bytes % width == 0
    ]
    if readings:
        note += (
            f" If they are bare floats, use --format raw with --dtype: {size_bytes} bytes"
            f" would be {' or '.join(readings)}."
        )
    return note
