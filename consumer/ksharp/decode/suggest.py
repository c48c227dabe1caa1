"""Likely input settings, from a sample of a topic."""

import base64
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ksharp.core.admit import NUMBERS
from ksharp.core.rejects import Reject
from ksharp.decode.json_format import JsonSyntax
from ksharp.decode.msgpack_syntax import parse_msgpack
from ksharp.decode.paths import EVERY, path_text
from ksharp.decode.registry_format import read_frame
from ksharp.limits import MAX_DIM, MAX_NESTING, MAX_RECORD_BYTES
from ksharp.runtime.records import Record

Steps = tuple[str, ...]


@dataclass(frozen=True)
class Suggestion:
    format: str | None = None  # None for binary records that do not describe themselves
    field: str | None = None
    fields: tuple[str, ...] | None = None
    dim: int | None = None
    note: str = ""

    @property
    def flags(self) -> str:
        """Ready to paste into a shell."""
        values = {
            "--format": self.format,
            "--field": self.field,
            "--fields": self.fields and ",".join(self.fields),
            "--dim": self.dim,
        }
        return " ".join(f"{flag} {shlex.quote(str(one))}" for flag, one in values.items() if one)


def suggest(records: Sequence[Record]) -> Suggestion | None:
    """What fits the most records, or None if none has a value."""
    sample = [(value, record) for record in records if (value := record.value())]
    if not sample:
        return None
    json = JsonSyntax()
    votes = Counter(_examine(value, record, json) for value, record in sample)
    formats = Counter(vote.format for vote in votes.elements())
    [(format_name, _)] = formats.most_common(1)
    if format_name is None:
        return Suggestion(note=_binary_note(sample))
    alike = [vote for vote in votes if vote.format == format_name]
    # A stream of deletes says less about the settings than one record with a vector does.
    return max(alike, key=lambda vote: (vote.dim is not None, vote.fields is None, votes[vote]))


def _examine(value: bytes, record: Record, json: JsonSyntax) -> Suggestion:
    parsers: dict[str, Callable[[], Any]] = {
        "json-schema": lambda: json.parse(read_frame(value, record).body),
        "json": lambda: json.parse(value),
        "msgpack": lambda: parse_msgpack(value),
    }
    for name, parse in parsers.items():
        with suppress(Reject):
            document = parse() if len(value) <= MAX_RECORD_BYTES else None
            if _is_structured(document, name, json):
                return replace(_locate(document, json), format=name)
    return Suggestion()


def _is_structured(document: Any, format_name: str, json: JsonSyntax) -> bool:
    """Raw bytes often pass for a lone msgpack number or text."""
    if type(document) is str:
        return format_name != "msgpack" or _width(document, json) > 0
    return type(document) in (dict, list, np.ndarray)


def _locate(document: Any, json: JsonSyntax) -> Suggestion:
    leaves = list(_leaves(document, (), json))
    steps, dim, _ = max(leaves, key=lambda leaf: leaf[1], default=((), 0, None))
    if 0 < dim <= MAX_DIM:
        return Suggestion(field=path_text(steps) or None, dim=dim)
    fields = tuple(path_text(steps) for steps, _, value in leaves if type(value) in NUMBERS)
    fields = tuple(field for field in fields if "," not in field)
    if not 0 < len(fields) <= MAX_DIM:
        return Suggestion(note="The sampled records hold no vector and no numeric field.")
    note = "These are all the numeric fields. Leave out ids and times, and lower --dim to match."
    return Suggestion(fields=fields, dim=len(fields), note=note)


def _leaves(node: Any, steps: Steps, json: JsonSyntax) -> Iterator[tuple[Steps, int, Any]]:
    """Each vector or scalar that a path can reach, with its width as a vector."""
    if len(steps) > MAX_NESTING:
        return
    if width := _width(node, json):
        yield steps, width, node
    elif type(node) is dict:
        for name, child in node.items():
            if _may_hold_vectors(name, node):
                yield from _leaves(child, (*steps, str(name)), json)
    elif type(node) is list and node and EVERY not in steps:
        yield from _leaves(node[0], (*steps, EVERY), json)
    else:
        yield steps, 0, node


def _may_hold_vectors(name: Any, parent: dict[Any, Any]) -> bool:
    if type(name) not in (str, int) or not str(name).isprintable() or name in ("", EVERY):
        return False
    if "payload" in parent and "schema" in parent:
        return bool(name == "payload")
    return name == "after" if "after" in parent and "op" in parent else True


def _width(node: Any, json: JsonSyntax) -> int:
    """The length of the vector, or of the first row of the matrix, that this is. Otherwise 0."""
    if type(node) is str and node.startswith("["):
        with suppress(Reject):
            node = json.parse(node.encode(errors="replace"))
    if type(node) is list and node and type(node[0]) is list:
        node = node[0]
    if type(node) is list:
        return len(node) if NUMBERS.issuperset(map(type, node)) else 0
    if type(node) is str:
        return _base64_width(node)
    return node.shape[-1] if type(node) is np.ndarray and node.ndim <= 2 else 0


def _base64_width(text: str) -> int:
    """Names and ids are often valid base64, but seldom of floats that all have a likely size."""
    try:
        sizes = np.abs(np.frombuffer(base64.b64decode(text, validate=True), "<f4"))
    except ValueError:
        return 0
    with np.errstate(invalid="ignore"):
        likely = (sizes == 0) | ((sizes > 1e-9) & (sizes < 1e5))
    return len(sizes) if len(sizes) > 1 and likely.all() else 0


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
