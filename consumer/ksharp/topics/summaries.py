"""What a worker sends to the merger, in records that each stand alone."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ksharp.core.reduce.pieces import Piece
from ksharp.core.sample.rows import Sample
from ksharp.core.spec import Spec
from ksharp.errors import KsharpError
from ksharp.topics.cells import cell_bytes, pack_cells, unpack_cells
from ksharp.topics.fields import Fields, Unreadable, naturals, pack, reading
from ksharp.topics.sample import sample_slices, unpack_sample
from ksharp.topics.tally import INPUT_KEYS, LOSS_KEYS, Tally

SCHEMA = 2

# Upper bounds on packed sizes: the frames of a piece and of a sample, a range, and the totals.
_PIECE_BYTES = 160
_MODEL_BYTES = 16
_RANGE_BYTES = 28
_TOTALS_BYTES = 128


@dataclass(frozen=True)
class SummaryMessage:
    """A chunk's pieces, with what became of the input that they came from."""

    pieces: Sequence[Piece] = ()
    tally: Tally = field(default_factory=Tally)
    # The input that it accounts for: partition, first offset, and the offset after the last.
    ranges: Sequence[tuple[int, int, int]] = ()
    samples: Sequence[tuple[str, Sample]] = ()  # by model


def encode_summary(message: SummaryMessage, spec: Spec, limit_bytes: int) -> list[bytes]:
    """One or more records. Tally and ranges come last, after the cells that they vouch for."""
    head = {"schema": SCHEMA, "meaning": _fingerprint(spec), "tally": Tally().pack(INPUT_KEYS)}
    records = _Records(head, limit_bytes)
    for piece in message.pieces:
        for packed, size_bytes in _slices(piece, records.capacity_bytes):
            records.add("pieces", packed, size_bytes)
    for model, sample in message.samples:
        frame_bytes = _MODEL_BYTES + len(model.encode())
        for rows, size_bytes in sample_slices(sample, records.capacity_bytes - frame_bytes):
            records.add("samples", {"model": model, "rows": rows}, frame_bytes + size_bytes)
    for offsets in message.ranges:
        records.add("ranges", offsets, _RANGE_BYTES)
    losses = {"losses": message.tally.pack(LOSS_KEYS)} if message.tally.lost_summaries else {}
    return records.finish({"tally": message.tally.pack(INPUT_KEYS), **losses})


def decode_summary(value: bytes | None, spec: Spec) -> SummaryMessage:
    with reading("The summary"):
        record = Fields.unpack(value)
        record.check_schema(SCHEMA)
        # Counts alone fit any spec, so a first run with wrong settings leaves no obstacle.
        pieces = record.maps("pieces")
        samples = record.maps("samples") if record.has("samples") else []
        if pieces or samples:
            _check_spec(record.take("meaning", dict), spec)
        tally = Tally.unpack(record.map("tally"), INPUT_KEYS)
        if record.has("losses"):
            tally += Tally.unpack(record.map("losses"), LOSS_KEYS)
        return SummaryMessage(
            [_unpack_piece(piece, spec.space.dim) for piece in pieces],
            tally,
            [_unpack_range(offsets) for offsets in record.take("ranges", list)],
            [(one.model_name(), unpack_sample(one.map("rows"), spec.space.dim)) for one in samples],
        )


def summary_ranges(value: bytes | None) -> list[tuple[int, int, int]]:
    """Only the input that a record accounts for, whatever its spec. Raises Unreadable."""
    return [_unpack_range(offsets) for offsets in Fields.unpack(value).take("ranges", list)]


class _Records:
    """Fills records one after another, none past the limit."""

    def __init__(self, head: dict[str, Any], limit_bytes: int) -> None:
        self._head = head
        self._done: list[bytes] = []
        self._start()
        self.capacity_bytes = limit_bytes - len(pack(self._open)) - _TOTALS_BYTES

    def add(self, section: str, item: object, size_bytes: int) -> None:
        if size_bytes > self.capacity_bytes:
            raise KsharpError(
                f"One cell of a summary needs {size_bytes} bytes, and a record has room for "
                f"{self.capacity_bytes}. Raise max.message.bytes on the pipeline's topics."
            )
        if self._used_bytes + size_bytes > self.capacity_bytes:
            self._done.append(pack(self._open))
            self._start()
        self._open[section].append(item)
        self._used_bytes += size_bytes

    def finish(self, totals: dict[str, Any]) -> list[bytes]:
        return [*self._done, pack(self._open | totals)]

    def _start(self) -> None:
        self._open: dict[str, Any] = self._head | {"pieces": [], "samples": [], "ranges": []}
        self._used_bytes = 0


def _slices(piece: Piece, capacity_bytes: int) -> Iterator[tuple[dict[str, Any], int]]:
    """The piece packed in slices that fit, each with its size. One cell is never split."""
    summary = piece.summary
    frame_bytes = _PIECE_BYTES + len(piece.model.encode())
    room_bytes = capacity_bytes - frame_bytes
    origin_bytes = 8 * summary.means.shape[1]
    narrow_cells = (room_bytes - origin_bytes) // cell_bytes(summary, narrow=True)
    wide_cells = max(1, room_bytes // cell_bytes(summary, narrow=False))
    step = max(narrow_cells, wide_cells)
    start = 0
    while start < len(summary):
        part = _slice(piece, start, min(start + step, len(summary)))
        cells = pack_cells(part.summary)
        size_bytes = frame_bytes + sum(len(v) for v in cells.values() if isinstance(v, memoryview))
        if size_bytes > capacity_bytes and step > wide_cells:
            step = wide_cells  # these means need float64
            continue
        head = {"model": part.model, "time_ms": part.time_ms, "count": part.count}
        yield head | {"cells": cells}, size_bytes
        start += step


def _slice(piece: Piece, start: int, end: int) -> Piece:
    """Some cells with their share of the count, which is exact where weights are counts."""
    if end - start == len(piece.summary):
        return piece
    totals = np.concatenate([[0], np.cumsum(piece.summary.weights)])
    before, through = (round(piece.count * float(totals[at] / totals[-1])) for at in (start, end))
    return replace(piece, count=through - before, summary=piece.summary[start:end])


def _unpack_piece(piece: Fields, dim: int) -> Piece:
    cells = unpack_cells(piece.map("cells"), dim)
    return Piece(piece.model_name(), piece.time_ms("time_ms"), piece.integer("count"), cells)


def _unpack_range(offsets: object) -> tuple[int, int, int]:
    partition, start, end = naturals(offsets, "ranges", length=3)
    if end < start:
        raise Unreadable(f"expected a range to end after its start {start}, found {end}")
    return partition, start, end


def _fingerprint(spec: Spec) -> dict[str, object]:
    """The settings, with a digest for the scales, which could fill a record."""
    settings = spec.by_setting()
    if spec.space.scales is not None:
        scales = np.asarray(spec.space.scales, "<f8").tobytes()
        settings["scales"] = hashlib.sha256(scales).hexdigest()[:16]
    return settings


def _check_spec(found: dict[str, object], spec: Spec) -> None:
    for name, expected in _fingerprint(spec).items():
        # Weights are as of their piece's time, so they still fit after a change of half-life.
        if name == "half-life" and expected and found.get(name):
            continue
        if found.get(name) != expected:
            raise Unreadable(f"expected --{name} {expected}, found {found.get(name)!r:.80}")
