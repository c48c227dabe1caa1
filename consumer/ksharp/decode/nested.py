"""The fast path for a vector inside a map: cut its bytes out, and parse only what is left.

A search finds where the vector seems to be, and a mark takes its place. If the rest then parses
and the path leads to the mark, the search was right; if not, the general path decides. Where many
records are laid out alike, one is checked in this way and serves as a stencil for the others.
"""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ksharp.core.admit import Rows
from ksharp.core.rejects import Reject
from ksharp.decode.packed import read_packed
from ksharp.decode.paths import Path
from ksharp.decode.ports import Format, Layout, Syntax
from ksharp.decode.rejects import Skip

# Is given a record's index and all that it holds but its vector.
KeepFields = Callable[[int, Any], None]

# Random, so that no record holds it.
_MARK = secrets.token_hex(8)
# A stencil costs about as much as cutting up this many records.
_STENCIL_RECORDS = 32


def read_nested(
    values: Sequence[bytes],
    path: Path,
    form: Format,
    syntax: Syntax,
    keep_fields: KeepFields | None,
) -> list[Rows]:
    """The records that plainly hold vectors at the path."""
    parts = [] if keep_fields else read_packed(values, lambda alike: _stencil(alike, path, syntax))
    waiting = unread(len(values), parts)
    members, arrays = [], []
    for place, start, end, document in _confirmed([values[i] for i in waiting], path, syntax):
        member = waiting[place]
        members.append(member)
        arrays.append(values[member][start:end])
        if keep_fields:
            keep_fields(member, document)
    places = np.array(members, np.int64)
    return parts + [replace(part, indices=places[part.indices]) for part in form.plain(arrays)]


def unread(records: int, parts: list[Rows]) -> list[int]:
    """The records of a batch that none of the parts holds."""
    waiting = np.ones(records, np.bool_)
    for part in parts:
        waiting[part.indices] = False
    indices: list[int] = np.flatnonzero(waiting).tolist()
    return indices


def _stencil(alike: Sequence[bytes], path: Path, syntax: Syntax) -> Layout | None:
    samples = alike[:3] if len(alike) >= _STENCIL_RECORDS else ()
    for place, start, end, _ in _confirmed(samples, path, syntax):
        return syntax.stencil(samples[place], start, end)
    return None


def _confirmed(
    values: Sequence[bytes], path: Path, syntax: Syntax
) -> Iterator[tuple[int, int, int, Any]]:
    """Wherever the search was right: the value's place, the extent, and the rest, parsed."""
    mark = syntax.literal(_MARK)
    parse, find = syntax.parse, path.find
    for place, extent in enumerate(syntax.extents(values, path.steps[-1])):
        if extent is None:
            continue
        value, (start, end) = values[place], extent
        try:
            document = parse(b"".join((value[:start], mark, value[end:])))
            found = find(document)
        except (Reject, Skip):
            continue
        if type(found) is str and found == _MARK and end <= len(value):
            yield place, start, end, document
