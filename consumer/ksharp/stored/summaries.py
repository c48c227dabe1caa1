"""What a worker sends to the merger, in records that each stand alone."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET, Struct, UnsetType

from ksharp.core.arrays import running_sums
from ksharp.core.fleet.sums import HourSums
from ksharp.core.points import DEFAULT_MODEL
from ksharp.core.reduce.pieces import Piece
from ksharp.core.sample.rows import Sample
from ksharp.core.spec import Spec
from ksharp.core.summary import Summary
from ksharp.core.time_counts import ENTRY_BYTES
from ksharp.errors import KsharpError
from ksharp.stored.baselines import StoredSums, sums_slices, unpack_sums
from ksharp.stored.cells import Cells, cell_bytes, pack_cells, unpack_cells
from ksharp.stored.codec import (
    Count,
    ModelName,
    TimeMs,
    Unreadable,
    Versioned,
    binary,
    from_msgpack,
    reading,
    runs_within,
    to_msgpack,
)
from ksharp.stored.sample import SampleRows, sample_slices, unpack_sample
from ksharp.stored.tally import InputCounts, LostSummaries, Tally

SCHEMA = 2

# Upper bounds on packed sizes: the frames of a piece and of a sample, a range, and the totals.
_PIECE_BYTES = 192
_MODEL_BYTES = 16
_RANGE_BYTES = 28
_TOTALS_BYTES = 128


class StoredPiece(Struct):
    """One model's cells for one pane."""

    model: ModelName
    time_ms: TimeMs  # The newest event time, as of which weights are given; 0 without times
    count: Count  # Vectors accepted. The slices of a split piece share them by weight
    cells: Cells


class ModelSample(Struct):
    model: ModelName
    rows: SampleRows


class SummaryRecord(Versioned, kw_only=True):
    """msgpack, with no key, on NAME.summaries and NAME.tier-N. Each record stands alone."""

    NEWEST = SCHEMA
    # The fixed settings, with a digest for the scales. They bind only a record that has rows
    meaning: dict[str, int | str | None]
    tally: InputCounts  # Zero on all but a split summary's last record
    losses: LostSummaries | UnsetType = UNSET  # Summaries that a later tier went on without
    pieces: list[StoredPiece]
    samples: list[ModelSample] = msgspec.field(default_factory=list)  # Since schema 2
    sums: list[StoredSums] | UnsetType = UNSET  # Under --baseline-by, for the default model
    # The input accounted for: partition, first offset, and the offset after the last
    ranges: list[tuple[Count, Count, Count]]

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(end < start for _, start, end in self.ranges):
            raise Unreadable("expected each range to end after its start")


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
    records = _Records(spec, limit_bytes)
    for piece in message.pieces:
        for packed, size_bytes in _piece_slices(piece, records.capacity_bytes):
            records.with_room(size_bytes).pieces.append(packed)
    for model, sample in message.samples:
        frame_bytes = _MODEL_BYTES + len(model.encode())
        for rows, size_bytes in sample_slices(sample, records.capacity_bytes - frame_bytes):
            records.with_room(frame_bytes + size_bytes).samples.append(ModelSample(model, rows))
    for whole in filter(None, (piece.sums for piece in message.pieces)):
        for sums, size_bytes in sums_slices(whole, records.capacity_bytes):
            record = records.with_room(size_bytes)
            record.sums = [*(record.sums or ()), sums]
    for offsets in message.ranges:
        records.with_room(_RANGE_BYTES).ranges.append(offsets)
    return records.finish(message.tally)


def decode_summary(value: bytes | None, spec: Spec) -> SummaryMessage:
    with reading("The summary"):
        record, dim = from_msgpack(value, SummaryRecord), spec.space.dim
        # Counts alone fit any spec, so a first run with wrong settings leaves no obstacle.
        if record.pieces or record.samples or record.sums:
            _check_spec(record.meaning, spec)
        pieces = [
            Piece(p.model, p.time_ms, p.count, unpack_cells(p.cells, dim)) for p in record.pieces
        ]
        if sums := HourSums.join(unpack_sums(one, dim) for one in record.sums or ()):
            no_cells = Summary(np.empty(0), np.empty((0, dim)), np.empty(0))
            pieces.append(Piece(DEFAULT_MODEL, 0, 0, no_cells, sums=sums))
        return SummaryMessage(
            pieces,
            Tally.of(record.tally) + (Tally.of(record.losses) if record.losses else Tally()),
            record.ranges,
            [(one.model, unpack_sample(one.rows, dim)) for one in record.samples],
        )


class _Records:
    """Fills records one after another, none past the limit."""

    def __init__(self, spec: Spec, limit_bytes: int) -> None:
        self._meaning = _fingerprint(spec)
        self._done: list[bytes] = []
        self._start()
        self.capacity_bytes = limit_bytes - len(to_msgpack(self._open)) - _TOTALS_BYTES

    def with_room(self, size_bytes: int) -> SummaryRecord:
        """The record to add an item of this size to."""
        if size_bytes > self.capacity_bytes:
            raise KsharpError(
                f"One cell of a summary needs {size_bytes} bytes, and a record has room for "
                f"{self.capacity_bytes}. Raise max.message.bytes on the pipeline's topics."
            )
        if self._used_bytes + size_bytes > self.capacity_bytes:
            self._done.append(to_msgpack(self._open))
            self._start()
        self._used_bytes += size_bytes
        return self._open

    def finish(self, tally: Tally) -> list[bytes]:
        self._open.tally = tally.to(InputCounts)
        self._open.losses = tally.to(LostSummaries) if tally.lost_summaries else UNSET
        return [*self._done, to_msgpack(self._open)]

    def _start(self) -> None:
        zero = InputCounts(0, 0, 0, 0)
        self._open = SummaryRecord(SCHEMA, meaning=self._meaning, tally=zero, pieces=[], ranges=[])
        self._used_bytes = 0


def _piece_slices(piece: Piece, capacity_bytes: int) -> Iterator[tuple[StoredPiece, int]]:
    """The piece packed in slices that fit, each with its size. One cell is never split."""
    summary = piece.summary
    frame_bytes = _PIECE_BYTES + len(piece.model.encode())
    room_bytes = capacity_bytes - frame_bytes
    start, narrow = 0, True
    while start < len(summary):
        part = _slice(piece, start, _slice_end(summary, start, room_bytes, narrow=narrow))
        cells = pack_cells(part.summary)
        size_bytes = frame_bytes + cells.size_bytes
        if size_bytes > capacity_bytes and narrow:
            narrow = False  # these means need float64
            continue
        yield StoredPiece(part.model, part.time_ms, part.count, cells), size_bytes
        start += cells.size


def _slice_end(summary: Summary, start: int, room_bytes: int, *, narrow: bool) -> int:
    room_bytes -= 8 * summary.means.shape[1] * narrow  # for the origin
    each_bytes, counts = cell_bytes(summary, narrow), summary.time_counts
    if each_bytes * len(summary) + ENTRY_BYTES * len(counts or ()) <= room_bytes:
        return len(summary)
    entries = np.bincount(counts.cells, minlength=len(summary)) if counts else 0
    sizes = np.broadcast_to(each_bytes + ENTRY_BYTES * entries, len(summary))
    return start + int(next(runs_within(sizes[start:], room_bytes))[0].stop)


def _slice(piece: Piece, start: int, end: int) -> Piece:
    """Some cells with their share of the count, which is exact where weights are counts."""
    if end - start == len(piece.summary):
        return piece
    totals = running_sums(piece.summary.weights)
    before, through = (round(piece.count * float(totals[at] / totals[-1])) for at in (start, end))
    return replace(piece, count=through - before, summary=piece.summary[start:end])


def _fingerprint(spec: Spec) -> dict[str, Any]:
    """The settings, with a digest for the scales, which could fill a record."""
    settings = spec.by_setting()
    if spec.space.scales is not None:
        settings["scales"] = hashlib.sha256(binary(spec.space.scales)).hexdigest()[:16]
    if spec.space.embedding:
        settings["embed"] = spec.space.embedding.digest
    return settings


def _check_spec(found: dict[str, Any], spec: Spec) -> None:
    for name, expected in ({"embed": None} | _fingerprint(spec)).items():
        # Weights are as of their piece's time, so they still fit after a change of half-life.
        if name == "half-life" and expected and found.get(name):
            continue
        if found.get(name) != expected:
            raise Unreadable(f"expected --{name} {expected}, found {found.get(name)!r:.80}")
