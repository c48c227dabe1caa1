"""Likely input settings, from a sample of a topic."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ksharp.core.rejects import Reject
from ksharp.decode.candidates import Candidate, as_candidate, leaves, plainly_meant
from ksharp.decode.json_format import parse_json
from ksharp.decode.msgpack_syntax import parse_msgpack
from ksharp.decode.paths import Path, path_text
from ksharp.decode.registry_format import read_frame
from ksharp.decode.shapes import Leaves, are_embeddings, is_prose, readings, text_path
from ksharp.decode.spellings import DTYPES
from ksharp.decode.vectors import VectorReader, decimal_hint
from ksharp.limits import MAX_DIM, MAX_RECORD_BYTES
from ksharp.runtime.records import Record

# Small, quick and English. The docs name others.
EMBEDDING_MODEL = "Xenova/all-MiniLM-L6-v2"

_MOST_OFFERED = 5
_MOST_READ = 100  # vectors, to judge the metric by
# With this few readings beside it, it is the text that a record is about.
_FEW_READINGS = 3


@dataclass(frozen=True)
class Suggestion:
    """Settings, by their names."""

    format: str | None = None  # None for binary records that do not describe themselves
    where: tuple[str, ...] = ()
    field: str | None = None
    fields: tuple[str, ...] | None = None
    dim: int | None = None
    dtype: str | None = None
    metric: str | None = None  # None for the default
    text_field: str | None = None
    embed: str | None = None
    note: str = ""

    @property
    def flags(self) -> str:
        """Ready to paste into a shell."""
        values = vars(self) | {"fields": ",".join(self.fields or ()), "note": None}
        return " ".join(
            f"--{name.replace('_', '-')} {shlex.quote(str(one))}"
            for name, value in values.items()
            for one in (value if isinstance(value, tuple) else [value])
            if one
        )


def suggest(records: Sequence[Record], dtype: str | None = None) -> Suggestion | None:
    """What fits the most records, or None if none has a value."""
    sample = [(value, record) for record in records if (value := record.value())]
    if not sample:
        return None
    by_format = defaultdict[str | None, list[Leaves]](list)
    for value, record in sample:
        format_name, document = _parse(value, record)
        by_format[format_name].append(_leaves_of(document))
    format_name = max(by_format, key=lambda name: len(by_format[name]))
    if format_name is not None:
        return replace(_locate(by_format[format_name], dtype), format=format_name)
    texts = [text for value, _ in sample if (text := _as_text(value))]
    if 2 * len(texts) > len(sample) and is_prose(texts):
        return Suggestion("text", embed=EMBEDDING_MODEL)
    return Suggestion(note=_binary_note(sample))


def _leaves_of(document: Any) -> Leaves:
    found = {path_text(steps): leaf for steps, leaf in leaves(document)}
    # As an array, a sample of long vectors takes a quarter of the room.
    return {
        path: np.array(leaf) if type(leaf) is list and set(map(type, leaf)) == {float} else leaf
        for path, leaf in found.items()
        if path.isprintable()
    }


def _as_text(value: bytes) -> str | None:
    text = value.decode(errors="replace")
    return None if "\ufffd" in text or "\0" in text else text


def _suggestion(found: Candidate) -> Suggestion:
    dim = found.dim if 0 < found.dim <= MAX_DIM else None
    return Suggestion(field=found.name or None, dim=dim, dtype=found.dtype, note=found.note)


def _parse(value: bytes, record: Record) -> tuple[str | None, Any]:
    parsers: dict[str, Callable[[], Any]] = {
        "json-schema": lambda: parse_json(read_frame(value, record).body),
        "json": lambda: parse_json(value),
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


def _locate(records: Sequence[Leaves], dtype: str | None) -> Suggestion:
    columns = defaultdict[str, list[Any]](list)
    for record in records:
        for path, leaf in record.items():
            columns[path].append(leaf)
    found = [one for path in columns if (one := as_candidate(path, columns[path], dtype))]
    found.sort(key=lambda one: one.rank)
    text = text_path(columns)
    # A text that starts like a list, as "[urgent] ..." does, is no vector.
    found = [one for one in found if one.name != text]
    numbers = readings(records)
    fields, where = numbers.fields, (numbers.where,) if numbers.where else ()
    of_fields = Suggestion(where=where, fields=fields, dim=len(fields))
    of_text = Suggestion(text_field=text or None, embed=EMBEDDING_MODEL)
    if meant := plainly_meant(found, len(fields) + len(numbers.left_out)):
        return _described(_suggestion(meant), columns[meant.name], text, dtype)
    if text is not None and len(fields) <= _FEW_READINGS and all(one.doubtful for one in found):
        return replace(of_text, note=f"Or, for the numbers: {of_fields.flags}" if fields else "")
    if found:
        offers = [_described(_suggestion(one), columns[one.name], text, dtype) for one in found]
        offers = offers[:_MOST_OFFERED] + [of_fields] * bool(fields) + [of_text] * bool(text)
        choices = "; or ".join(offer.flags for offer in offers)
        return Suggestion(note=f"No field is plainly the vector. Choose: {choices}")
    hint = decimal_hint(values[0] for values in columns.values())
    if not 0 < len(fields) <= MAX_DIM:
        but = f" but {', '.join(numbers.left_out)}" if numbers.left_out else ""
        return Suggestion(
            note=f"The sampled records hold no vector, no text and no numeric field{but}{hint}."
        )
    note = "These are the numeric fields" + " of the commonest kind of record" * bool(where)
    note += f", without {', '.join(numbers.left_out[:_MOST_OFFERED])}" if numbers.left_out else ""
    note += f". Leave out any id, time or counter, and lower --dim to match{hint}."
    if any(step.isdecimal() for path in fields for step in Path(path).steps):
        note += " A number in a path is a position, so the order in the records must not change."
    return replace(of_fields, note=note + f" Or, for the text: {of_text.flags}" * bool(text))


def _described(
    vector: Suggestion, values: list[Any], text: str | None, dtype: str | None
) -> Suggestion:
    """With the text beside the vector, and the metric that embeddings need."""
    if not vector.dim:
        return vector
    kind = DTYPES.get(dtype or vector.dtype or "")
    reader = VectorReader(vector.dim, Path(None), [], kind)
    with np.errstate(invalid="ignore", over="ignore"):
        rows = reader.read_all(range(min(len(values), _MOST_READ)), values.__getitem__)
    cosine = are_embeddings(rows.vectors, vector.field, text)
    return replace(vector, metric="cosine" if cosine else None, text_field=text)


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
