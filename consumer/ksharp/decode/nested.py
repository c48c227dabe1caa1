"""The fast path for a vector inside a map: cut its bytes out, and parse only what is left.

A search finds where the vector seems to be, and a mark takes its place. If the rest then parses
and the path leads to the mark, the search was right; if not, the general path decides. Where many
records are laid out alike, one is checked in this way and serves as a stencil for the others.
"""

import secrets
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ksharp.decode.outcomes import Refusal, Skip
from ksharp.decode.packed import read_packed
from ksharp.decode.paths import Path
from ksharp.decode.ports import Format, Layout, RecordRows, Syntax
from ksharp.decode.rows import RowCollector

# Random, so that no record holds it.
_MARK = secrets.token_hex(8)
# A stencil costs about as much as cutting up this many records.
_STENCIL_RECORDS = 32


def read_nested(
    values: Sequence[bytes], path: Path, form: Format, syntax: Syntax, collector: RowCollector
) -> None:
    """Add to the collector the records that plainly hold vectors at the path."""
    if not collector.fields:
        for block in read_packed(values, lambda alike: _stencil(alike, path, syntax)):
            collector.add_block(block)
    waiting = collector.waiting()
    members, arrays = [], []
    for place, start, end, document in _confirmed([values[i] for i in waiting], path, syntax):
        member = waiting[place]
        members.append(member)
        arrays.append(values[member][start:end])
        if collector.fields:
            collector.add_fields(member, document)
    places = np.array(members, np.int64)
    for block in form.plain(arrays):
        collector.add_block(RecordRows(places[block.members], block.vectors))


def _stencil(alike: Sequence[bytes], path: Path, syntax: Syntax) -> Layout | None:
    samples = alike[:3] if len(alike) >= _STENCIL_RECORDS else ()
    for place, start, end, _ in _confirmed(samples, path, syntax):
        return syntax.stencil(samples[place], start, end)
    return None


def _confirmed(
    values: Sequence[bytes], path: Path, syntax: Syntax
) -> Iterator[tuple[int, int, int, Any]]:
    """Wherever the search was right: the value's place, the span, and the rest, parsed."""
    mark = syntax.literal(_MARK)
    parse, find = syntax.parse, path.find
    for place, span in enumerate(syntax.spans(values, path.steps[-1])):
        if span is None:
            continue
        value, (start, end) = values[place], span
        try:
            document = parse(b"".join((value[:start], mark, value[end:])))
            found = find(document)
        except (Refusal, Skip):
            continue
        if type(found) is str and found == _MARK and end <= len(value):
            yield place, start, end, document
